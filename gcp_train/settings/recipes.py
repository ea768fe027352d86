"""Settings resolve as defaults, then recipe, then flags."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gcp_train.errors import InputError
from gcp_train.settings import documents
from gcp_train.settings.experiment import run_config
from gcp_train.settings.schema import Settings

_HARDWARE = ("gpus", "processes", "device")
_BY_HEAD = ("head.", "degree", "optimizer.head_lr_factor")


def read_recipe(name: str | Path) -> dict[str, Any]:
    path = documents.find("recipes", str(name))
    stored = documents.read(path)
    # A run's config.yaml is a recipe too, but for what it records besides the settings.
    values = {k: v for k, v in stored.items() if k != "format" and not k.startswith("inputs.")}
    documents.check_names(Settings, values, path)
    return _without_head_defaults(values) if "format" in stored else values


def _without_head_defaults(config: Mapping[str, Any]) -> dict[str, Any]:
    """A config spells out its head's defaults, which must not pass to another --normalizer."""

    def by_head(settings: Settings) -> dict[str, Any]:
        spelt = documents.dotted(run_config(settings, {}))
        return {name: value for name, value in spelt if name.startswith(_BY_HEAD)}

    settings = documents.build(Settings, config)
    chosen, defaults = by_head(settings), by_head(Settings(normalizer=settings.normalizer))
    return {k: v for k, v in config.items() if k not in chosen or chosen[k] != defaults[k]}


def from_recipe(name: str | Path, **changes: Any) -> Settings:
    """A recipe's settings. Change a section's with a dict, as in `model={"channels": 64}`."""
    flags = dict(documents.dotted(changes))
    documents.check_names(Settings, flags, "the arguments")
    return documents.build(Settings, overlay(read_recipe(name), flags))


def overlay(base: Mapping[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    """`flags` over `base`. Asking for GPUs or CPU ranks replaces the base's choice of hardware."""
    replaced = _HARDWARE if flags.get("gpus") or flags.get("processes") else ()
    return {**{key: value for key, value in base.items() if key not in replaced}, **flags}


def resolve(recipe: Mapping[str, Any], flags: Mapping[str, Any], data_root: Path) -> Settings:
    """The settings, with absolute paths, since a job starts in another folder."""
    values = overlay(recipe, flags)
    settings = documents.build(Settings, values)
    if settings.data is None:
        raise InputError("No data was given. Pass --data with a prepared folder or your images.")
    if settings.out is None:
        raise InputError("No folder for the results was given. Pass --out.")
    values["data"] = _find_data(settings.data, data_root).absolute()
    values["out"] = settings.out.absolute()
    values["model.weights"] = settings.model.weights and settings.model.weights.absolute()
    return documents.build(Settings, values)


def _find_data(data: Path, root: Path) -> Path:
    places = dict.fromkeys([data, root / data])
    for place in places:
        if place.exists():
            return place
    raise InputError(
        f"There is no data at {' or '.join(map(str, places))}. Give its path with --data "
        "(a named --recipe still applies), or set data_root in your cluster profile."
    )
