from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from gcp_train.results.groups import Group, read_groups
from gcp_train.results.layout import arrange


def labels(root: Path):
    rows, columns = arrange(read_groups(root)[0])
    return list(map(str, rows)), list(map(str, columns))


def test_heads_go_down_and_backbones_and_data_across(add_run, tmp_path):
    for backbone in ("resnet50", "convnext"):
        for data in ("cars", "birds"):
            for head in ({"degree": 10}, {"degree": 8}, {"normalizer": "gap"}):
                add_run(70.0, backbone=backbone, data=data, **head)
    assert labels(tmp_path) == (
        ["gap", "legendre, degree=8", "legendre, degree=10"],
        ["convnext / birds", "convnext / cars", "resnet50 / birds", "resnet50 / cars"],
    )


def test_a_heads_own_rate_goes_without_saying_until_one_differs(add_run, tmp_path):
    add_run(70.0, normalizer="gap")
    add_run(70.0, normalizer="mln")
    assert labels(tmp_path)[0] == ["gap", "mln"]
    add_run(70.0, normalizer="mpn", optimizer={"head_lr_factor": 1})
    assert labels(tmp_path)[0][0] == "gap, optimizer.head_lr_factor=300.0"


def test_a_recipe_for_each_data_set_keeps_one_row_and_is_noted(add_run, report, tmp_path):
    add_run(70.0, backbone="net", data="birds", epochs=100)
    add_run(80.0, backbone="net", data="cars", epochs=30)
    assert labels(tmp_path)[0] == ["legendre"]
    assert "Settings of net / birds: epochs=100.\n- Settings of net / cars: epochs=30." in report()


def test_other_settings_label_the_rows(add_run, tmp_path):
    for lr in (1e-3, 1e-5):
        add_run(70.0, lr=lr)
    assert labels(tmp_path)[0] == ["legendre, lr=1e-05", "legendre, lr=0.001"]


def test_other_validation_images_get_another_column(add_run, tmp_path):
    add_run(70.0, backbone="net", fingerprint="aaaa")
    add_run(70.0, backbone="net", fingerprint="bbbb")
    add_run(70.0, backbone="net", fingerprint="bbbb", dataset={"holdout": 0.1})
    expected = ["net / birds (aaaa)", "net / birds (bbbb)", "net / birds (bbbb), holdout=0.1"]
    assert labels(tmp_path)[1] == expected


EXPERIMENTS = st.fixed_dictionaries(
    {key: st.sampled_from("ab") for key in ("normalizer", "backbone", "data", "model.weights")},
    optional={key: st.sampled_from([None, 1, 2]) for key in ("degree", "head.eps", "lr")},
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(EXPERIMENTS, max_size=12, unique_by=lambda each: frozenset(each.items())))
def test_every_group_has_a_cell_and_a_label_of_its_own(experiments):
    rows, columns = arrange([Group(experiment, "data", []) for experiment in experiments])
    cells = {(str(row), str(column)) for column in columns for row in rows if row in column.groups}
    assert len(cells) == len(experiments)
