"""Where each group stands in the table: heads down, backbones and data sets across."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from gcp_train.results.groups import Group
from gcp_train.settings.heads import default_lr_factor

# A holdout share changes the validation images, so it makes another data set.
_ACROSS = ("backbone", "data", "dataset.holdout")
_DIGESTS = ("data", "model.weights")
# Each head has its own default, which goes without saying.
_RATE = "optimizer.head_lr_factor"


@dataclass(frozen=True)
class Row:
    head: tuple[str, ...]
    """The normalizer, then `option=value` for each of its options that varies."""
    rest: tuple[str, ...]
    """`setting=value` for each other setting that varies within the column."""

    def __str__(self) -> str:
        return ", ".join(self.head + self.rest)


@dataclass(frozen=True, eq=False)
class Column:
    backbone: str
    data: str
    own_settings: tuple[str, ...]
    """What all of its groups share, and another column's do not."""
    groups: dict[Row, Group]

    def __str__(self) -> str:
        return f"{self.backbone} / {self.data}"


def arrange(groups: Sequence[Group]) -> tuple[list[Row], list[Column]]:
    """The rows and columns, with just the labels that it takes to tell all groups apart."""
    by_head = _partition(groups, lambda group: group.settings["normalizer"])
    options = {name: _varying(members, head=True) for name, members in by_head.items()}
    anywhere = _varying(groups, head=False)
    data_names = _data_names(groups)

    columns = []
    for members in _partition(groups, _across).values():
        within = _varying(members, head=False)
        cells = {}
        for group in members:
            name = group.settings["normalizer"]
            cells[Row((name, *_terms(group, options[name])), _terms(group, within))] = group
        first = members[0]
        holdout = first.settings.get("dataset.holdout")
        data = data_names[first.settings["data"]] + (f", holdout={holdout}" if holdout else "")
        # Each backbone has its own weights, which goes without saying.
        own = _terms(first, [key for key in anywhere if key not in (*within, "model.weights")])
        columns.append(Column(first.settings["backbone"], data, own, cells))

    rows = sorted({row for column in columns for row in column.groups}, key=_order)
    return rows, sorted(columns, key=lambda column: (column.backbone, column.data))


def _across(group: Group) -> Hashable:
    return tuple(str(group.settings.get(key)) for key in _ACROSS)


def _partition(groups: Iterable[Group], key: Callable[[Group], Hashable]) -> dict[Any, list[Group]]:
    parts = defaultdict(list)
    for group in groups:
        parts[key(group)].append(group)
    return parts


def _varying(groups: Sequence[Group], head: bool) -> list[str]:
    """The head's options, or else the other settings, on which the groups disagree."""
    return [
        key
        for key in dict.fromkeys(key for group in groups for key in group.settings)
        if key not in ("normalizer", *_ACROSS)
        and head == (key == "degree" or key.startswith("head."))
        and len({_value(group, key) for group in groups}) > 1
        and not (key == _RATE and all(map(_has_its_heads_rate, groups)))
    ]


def _has_its_heads_rate(group: Group) -> bool:
    return group.settings.get(_RATE) == default_lr_factor(group.settings["normalizer"])


def _value(group: Group, key: str) -> str:
    value = group.settings.get(key, "unset")
    return str(value)[:8] if key in _DIGESTS else str(value)


def _terms(group: Group, keys: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"{key.removeprefix('head.')}={_value(group, key)}" for key in keys)


def _data_names(groups: Sequence[Group]) -> dict[str, str]:
    """A name for each fingerprint. Different data under one name also show their fingerprints."""
    one_each = {group.settings["data"]: group for group in groups}
    namesakes = _partition(one_each.values(), lambda group: group.data_name)
    return {
        group.settings["data"]: f"{name} ({_value(group, 'data')})" if len(members) > 1 else name
        for name, members in namesakes.items()
        for group in members
    }


def _order(row: Row) -> list[tuple[str, float, str]]:
    """By name, then by value, so that degree 8 comes before degree 10."""
    order = []
    for term in row.head + row.rest:
        key, _, value = term.partition("=")
        try:
            order.append((key, float(value), value))
        except ValueError:
            order.append((key, 0.0, value))
    return order
