"""The flags that `train` and `submit` share: one for each setting."""

import argparse
from collections.abc import Collection
from typing import Any

from gcp_train.settings.documents import fields, is_null, pairs
from gcp_train.settings.schema import Settings

NAMES = [name for name, _ in fields(Settings)]


def add_settings(
    parser: argparse.ArgumentParser, several: Collection[str] = (), only: Collection[str] = NAMES
) -> None:
    """The settings in `several` take a list of values, to sweep over."""
    groups = {"": parser.add_argument_group("main settings")}
    for name, field in fields(Settings):
        if name not in only:
            continue
        section = name.rpartition(".")[0]
        if section not in groups:
            groups[section] = parser.add_argument_group(section)
        default = "" if field.default is None else f" (default: {field.default})"
        shape: dict[str, Any] = {"nargs": 2} if name in pairs(Settings) else {}
        if name in several:
            shape = {"nargs": "+", "action": "extend"}
        elif field.annotation is bool:
            shape = {"nargs": "?", "const": "true"}
        groups[section].add_argument(
            f"--{name.replace('_', '-')}",
            dest=name,
            metavar="true|false" if field.annotation is bool else "X",
            type=lambda text: None if is_null(text) else text,
            default=argparse.SUPPRESS,
            help=f"{field.description}{default}".replace("%", "%%"),
            **shape,
        )


def given_settings(args: argparse.Namespace) -> dict[str, Any]:
    """The settings that were given, by dotted name, as text."""
    return {name: getattr(args, name) for name in NAMES if hasattr(args, name)}
