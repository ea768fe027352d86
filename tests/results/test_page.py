import re
from xml.etree import ElementTree

import numpy as np
import pytest


def first_chart(html):
    return ElementTree.fromstring(re.search(r"<svg.*?</svg>\s*</svg>", html, re.DOTALL)[0])


def read_off(chart, shape):
    """A shape's values, as a reader takes them from the labels on the vertical axis."""
    labels = chart.findall("text[@text-anchor='end']")
    scale = np.polyfit([float(t.get("y")) for t in labels], [float(t.text) for t in labels], 1)
    return np.polyval(scale, [float(point.split(",")[1]) for point in shape.get("points").split()])


def test_the_band_is_mean_and_deviation_of_the_finished_seeds(add_run, report):
    for seed, curve in enumerate([[10.0, 60.0], [20.0, 62.0], [30.0, 64.0]]):
        add_run(curve[-1], seed=seed, curve=curve)
    add_run("diverged", seed=3, curve=[15.0, 40.0, float("nan")])
    chart = first_chart(report("--format", "html"))
    mean, diverged = chart.iter("polyline")
    assert read_off(chart, mean)[-2:] == pytest.approx([20, 62], abs=0.1)
    assert read_off(chart, chart.find(".//polygon")) == pytest.approx([30, 64, 60, 10], abs=0.1)
    assert read_off(chart, diverged)[-2:] == pytest.approx([15, 40], abs=0.1)
    assert "unfinished" in diverged.get("class")


@pytest.mark.parametrize("curve", [[0.0], [50.0, 50.0], np.linspace(1, 50, 2001).tolist()])
def test_short_flat_and_long_curves_end_at_their_last_epoch(add_run, report, curve):
    add_run(curve[-1], curve=curve)
    chart = first_chart(report("--format", "html"))
    values = read_off(chart, chart.find(".//polyline"))
    assert values[-1] == pytest.approx(curve[-1], abs=0.05)
    assert len(values) <= 201


def test_damaged_metrics_cost_only_their_curve(add_run, report):
    add_run(60.0, normalizer="gap")
    (add_run(70.0, "broken").path / "metrics.jsonl").write_text("{")
    html = report("--format", "html")
    assert "70.00" in html
    assert "metrics.jsonl of broken is missing or unreadable" in html
    assert [title.text for title in first_chart(html).iter("title")] == ["gap (n=1)"]
