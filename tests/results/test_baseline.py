import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ttest_ind

from gcp_train.results.baseline import welch_margin

SAMPLES = st.lists(st.integers(0, 10_000).map(lambda n: n / 100), min_size=2, unique=True)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(SAMPLES, SAMPLES)
def test_the_margin_is_scipys(ours, theirs):
    low, high = ttest_ind(ours, theirs, equal_var=False).confidence_interval(0.95)
    assert welch_margin(ours, theirs) == pytest.approx((high - low) / 2)


@pytest.mark.parametrize("ours", [[80.0], [80.0, 80.0]])
def test_no_interval_without_a_spread(ours):
    assert welch_margin(ours, [70.0, 70.0]) is None


def test_the_interval_in_the_table(add_run, report):
    for seed, top1 in enumerate([70.0, 71.0, 72.0]):
        add_run(top1, seed=seed, normalizer="gap")
        add_run(top1 + 1, seed=seed)
    # t(0.975, 4) = 2.776, times the root of 1/3 + 1/3.
    assert "+1.00 (−1.27 to +3.27)" in report("--baseline", "GAP")


def test_each_group_meets_the_baseline_of_its_column_and_settings(add_run, report):
    for top1, others in [(10, {"lr": 0.1}), (20, {"lr": 0.2}), (30, {"data": "cars"})]:
        add_run(top1, normalizer="gap", **others)
        add_run(top1 * 1.5, **others)
    add_run(90, data="planes")
    groups = json.loads(report("--format", "json", "--baseline", "gap"))
    found = {g["top1_mean"]: g["difference"] for g in groups if g["normalizer"] == "legendre"}
    assert found == {15: 5, 30: 10, 45: 15, 90: None}


def test_a_baseline_must_name_one_row(add_run, report):
    add_run(70.0, degree=6)
    add_run(72.0, degree=8)
    with pytest.raises(SystemExit, match="Give 'legendre, degree=6' or 'legendre, degree=8'"):
        report("--baseline", "legendre")
    with pytest.raises(SystemExit, match="No row is named 'gap'"):
        report("--baseline", "gap")
    assert "−2.00 (no interval)" in report("--baseline", "legendre degree=8")
