"""Finds and reads recipes, cluster profiles and sweeps, and words what is wrong with them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError

from gcp_train.errors import InputError, suggestion

Model = TypeVar("Model", bound=BaseModel)

MAX_BYTES = 1 << 20

_PACKAGE = Path(__file__).parents[1]
# A wheel holds `configs` inside the package, a checkout beside it.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def own_folder(kind: str) -> Path:
    """Where the user keeps `recipes`, `clusters` or `sweeps` to call them by name."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "gcp-train" / kind


def find(kind: str, name: str) -> Path:
    """The file at the path `name`, or else the user's own or the shipped one of that name."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if path.suffix in {".yaml", ".yml"} or os.sep in name:
        raise InputError(f"{path} is not a file. Check the path.")
    folders = SHIPPED / kind, own_folder(kind)
    known = {f.stem.lower(): f for folder in folders for f in sorted(folder.glob("*.yaml"))}
    if name.lower() not in known:
        raise InputError(f"Unknown {kind[:-1]} {name!r}. {suggestion(name, known)}")
    return known[name.lower()]


class _TextLoader(yaml.BaseLoader):
    """Leaves values as text for the schema to convert: YAML misreads 1e-4, 12:00:00 and 010."""

    def construct_scalar(self, node: Any) -> Any:
        return None if node.style is None and is_null(node.value) else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        mapping = {}
        for key, value in node.value:
            name = str(key.value).replace("-", "_").lower()
            if name in mapping:
                raise yaml.MarkedYAMLError(None, None, f"{name} is set twice", key.start_mark)
            mapping[name] = self.construct_object(value, deep)
        return mapping


def is_null(text: str) -> bool:
    return text.lower() in {"", "~", "null"}


def read(path: Path, *, may_be_empty: bool = False) -> dict[str, Any]:
    """The file's values by dotted name, whether it nests its keys or dots them."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over 1 MiB, the limit for settings. Give a YAML file.")
    try:
        with path.open("rb") as file:
            tree = yaml.load(file, _TextLoader) or {}
    except yaml.YAMLError as error:
        raise InputError(f"Correct {path}: {' '.join(str(error).split())}") from error
    if not isinstance(tree, dict):
        raise InputError(f"{path} must hold lines of the form `name: value`.")
    if not tree and not may_be_empty:
        raise InputError(f"{path} holds no settings. Fill it in, or leave it out.")
    values: dict[str, Any] = {}
    for name, value in dotted(tree):
        if name in values:
            raise InputError(f"Correct {path}: {name} is set twice.")
        values[name] = value
    return values


def dotted(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def fields(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting's dotted name and pydantic field."""
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from fields(type(field.default), f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", field


@cache
def pairs(model: type[BaseModel]) -> set[str]:
    """The settings whose one value is two numbers."""
    return {
        name
        for name, field in fields(model)
        if any(get_origin(kind) is tuple for kind in get_args(field.annotation))
    }


def check_names(
    model: type[BaseModel], values: Mapping[str, Any], source: object, also: Sequence[str] = ()
) -> None:
    known = [*dict(fields(model)), *also]
    for name, value in values.items():
        empty_section = value is None and name in model.model_fields
        if name not in known and not empty_section:
            in_a_section = [full for full in known if full.endswith(f".{name}")]
            hint = suggestion(in_a_section[0] if in_a_section else name, known)
            raise InputError(f"Unknown setting {name!r} in {source}. {hint}")


def build(model: type[Model], values: Mapping[str, Any]) -> Model:
    """The model from dotted values. A section that was left empty keeps its defaults."""
    tree: dict[str, Any] = {}
    known = dict(fields(model))
    for name, value in values.items():
        if value is not None or name in known:
            section, _, key = name.rpartition(".")
            (tree.setdefault(section, {}) if section else tree)[key] = value
    try:
        return model.model_validate(tree)
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "value_error":
            raise InputError(str(first["ctx"]["error"])) from None
        name = ".".join(part for part in first["loc"] if isinstance(part, str))
        given = "empty" if first["input"] is None else repr(first["input"])
        raise InputError(f"{name} cannot be {given}. {first['msg']}.") from None
