"""Expands lists of values into one set of settings per run."""

import itertools
import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from gcp_train.errors import InputError
from gcp_train.settings import documents
from gcp_train.settings.recipes import read_recipe, resolve
from gcp_train.settings.schema import Settings

# SLURM's default limit on a job array.
MAX_RUNS = 1000
SEEDS = [0, 1, 2]


def read_sweep(name: str) -> dict[str, Any]:
    """Settings, `recipe`, `seeds` and `max_concurrent`. All but the last may be lists."""
    path = documents.find("sweeps", name)
    values = documents.read(path)
    if "seed" in values:
        raise InputError(f"{path} sets seed. A sweep takes `seeds: [0, 1, 2]`.")
    documents.check_names(Settings, values, path, also=("recipe", "seeds", "max_concurrent"))
    return values


def expand(values: Mapping[str, Any], data_root: Path) -> list[Settings]:
    """Every combination. Seeds vary fastest, so that whole cells of the table finish first."""
    axes = {name: _choices(name, value) for name, value in values.items() if name != "seeds"}
    axes["seed"] = _choices("seeds", values.get("seeds", SEEDS))
    if "recipe" not in axes and "data" not in axes:
        axes["recipe"] = ["imagenet"]
    if (count := math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise InputError(
            f"The sweep has {count:,} runs, above the limit of {MAX_RUNS:,}. Split it."
        )
    if len(axes.get("out", [])) > 1:
        raise InputError("A sweep has one folder for its results. Give one value for out.")
    if "out" not in axes:
        named_after = axes.get("recipe", axes.get("data", []))
        axes["out"] = [Path("runs", "+".join(Path(str(name)).stem for name in named_after))]

    recipe = cache(read_recipe)
    runs = []
    for combination in itertools.product(*axes.values()):
        flags = dict(zip(axes, combination, strict=True))
        name = flags.pop("recipe", None)
        runs.append(resolve(recipe(str(name)) if name else {}, flags, data_root))
    return runs


def _choices(name: str, value: Any) -> list[Any]:
    if value == []:
        raise InputError(f"{name} is an empty list, which leaves no runs. Give it a value.")
    if not isinstance(value, list):
        return [value]
    one_pair = name in documents.pairs(Settings) and not isinstance(value[0], list)
    return [value] if one_pair else value
