"""Names and options of the heads."""

import json
import subprocess
import sys

import pytest

from gcp_train.errors import InputError
from gcp_train.settings import heads
from gcp_train.settings.heads import HEADS, head_name, head_options, parse_blocks


def test_names():
    assert head_name("LeGendre") == "legendre"
    with pytest.raises(InputError, match="Did you mean 'chebyshev'"):
        head_name("chebychev")


def test_only_the_options_that_the_head_reads():
    given = {"degree": 6, "eps": 1e-2, "interval": None}
    assert head_options("chebyshev", given) == {"degree": 6, "interval": [0, 1]}
    assert head_options("gap", given) == {}


@pytest.mark.parametrize("name", HEADS)
def test_defaults_survive_storage(name):
    options = head_options(name, {})
    assert json.loads(json.dumps(options)) == options == head_options(name, options)


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("legendre", {"degree": 0}, "between 1 and 32"),
        ("legendre", {"degree": 33}, "between 1 and 32"),
        ("legendre", {"degree": 8.5}, "whole number"),
        ("pade", {"degree": 7}, "even"),
        ("chebyshev", {"interval": (0, 0.5)}, "1 ≤ b"),
        ("chebyshev", {"interval": 1}, "two numbers"),
        ("laguerre", {"alpha": -1}, "above -1"),
        ("mln", {"eps": float("nan")}, "finite"),
        ("cascade", {"eps": 1e-9}, "between 1e-06"),
        ("mpn", {"power": 0}, "mln"),
        ("pcm", {"theta": 0}, "other than 0"),
        ("lcm", {"blocks": "spdnet"}, "spdnet:DIM"),
    ],
)
def test_bad_options(name, given, message):
    with pytest.raises(InputError, match=message):
        head_options(name, given)


def test_blocks():
    assert parse_blocks(" ") == []
    assert parse_blocks("SPDNet: 64, gyro") == [("spdnet", 64), ("gyro", None)]
    assert head_options("lcm", {"blocks": "SPDNet: 64, gyro"})["blocks"] == "spdnet:64,gyro"


def test_import_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(heads, "_OWN", {})
    (tmp_path / "Plain_heads.py").write_text("from math import sqrt\nLine = [0, 1]")
    (tmp_path / "broken_heads.py").write_text("1 / 0")
    assert head_name("Plain_heads:Line") == "Plain_heads:Line"
    assert head_options("Plain_heads:sqrt", {"degree": 4}) == {"degree": 4, "power": None}
    for path, message in {
        "Plain_heads:cube": "neither registers nor defines 'cube'",
        "absent_heads:f": "current directory",
        "broken_heads:f": "ZeroDivisionError",
        "./Plain_heads.py:sqrt": "not MODULE:NAME",
    }.items():
        with pytest.raises(InputError, match=message):
            head_name(path)


def test_needs_only_the_standard_library():
    heavy = {"numpy", "pydantic", "torch"}
    code = f"import sys, gcp_train.settings.heads; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
