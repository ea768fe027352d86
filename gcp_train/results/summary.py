"""What a report says, before it takes a format."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gcp_train.results.baseline import Difference, differences
from gcp_train.results.groups import Group, Run, read_groups
from gcp_train.results.layout import Column, Row, arrange


@dataclass(frozen=True)
class Summary:
    rows: list[Row]
    columns: list[Column]
    strays: list[Run]
    """Runs whose config is unreadable, and which therefore have no place in the table."""
    baseline: str | None
    differences: dict[Group, Difference]

    def cells(self) -> Iterator[tuple[Row, Column, Group]]:
        for row in self.rows:
            for column in self.columns:
                if row in column.groups:
                    yield row, column, column.groups[row]


def summarize(root: Path, baseline: str | None = None) -> Summary:
    groups, strays = read_groups(root)
    rows, columns = arrange(groups)
    compared = {} if baseline is None else differences(columns, baseline)
    return Summary(rows, columns, strays, baseline, compared)
