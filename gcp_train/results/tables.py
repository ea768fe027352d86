"""A summary as tables and notes of plain text, which Markdown, LaTeX and HTML then mark up."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

from gcp_train.results.groups import Group, Run
from gcp_train.results.summary import Summary

EMPTY = "–"


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[tuple[str, str]]
    """For each column of figures, an upper heading, which may be empty, and its own."""
    rows: list[list[str]]
    """A label, then a cell for each column."""

    @property
    def spans(self) -> list[tuple[str, int]]:
        """The upper headings, each with its number of columns."""
        upper = groupby(above for above, _ in self.header if above)
        return [(heading, len(list(columns))) for heading, columns in upper]


def tables(summary: Summary) -> list[Table]:
    """A table for each measure or, with one backbone and data set, one table for them all."""
    groups = [group for *_, group in summary.cells()]
    counts = {count for group in groups for count in (len(group.finished), len(group.runs))}
    alike = len(counts) == 1
    seeds = f"seeds (n={counts.pop()})" if alike else "the n finished seeds"
    unreadable = f" Left out as unreadable: {len(summary.strays)} of the runs."

    measures: dict[str, tuple[str, Callable[[Group], str]]] = {}
    measures["Top-1 (%)"] = (
        f"Top-1 accuracy (%) at the last epoch, mean ± std over {seeds}."
        + (unreadable if summary.strays else ""),
        lambda group: _accuracy(group) if alike else _accuracy_and_count(group),
    )
    if summary.baseline:
        measures["Difference"] = (
            f"Difference in top-1 to {summary.baseline}, with its 95% Welch interval.",
            lambda group: _difference(summary, group),
        )
    measures["Time"] = ("Mean training time of a finished run.", _time)

    def table(caption: str, header: list[tuple[str, str]], *shown: Callable[[Group], str]) -> Table:
        def figures(group: Group | None) -> list[str]:
            return [show(group) if group else EMPTY for show in shown]

        rows = [
            [str(row), *(cell for c in summary.columns for cell in figures(c.groups.get(row)))]
            for row in summary.rows
        ]
        return Table(caption, header, rows)

    if len(summary.columns) == 1:
        captions, shown = zip(*measures.values(), strict=True)
        caption = " ".join([f"{summary.columns[0]}.", *captions[:-1]])
        return [table(caption, [("", name) for name in measures], *shown)]
    header = [(column.backbone, column.data) for column in summary.columns]
    return [table(caption, header, show) for caption, show in measures.values()]


def notes(summary: Summary) -> list[str]:
    """Each run that is in no mean, then the settings in which the columns differ."""
    lines = [_problem(run) for run in summary.strays]
    for row, column, group in summary.cells():
        lines += [_problem(run) for run in group.runs if run.status not in ("finished", "missing")]
        if missing := [str(run.seed) for run in group.runs if run.status == "missing"]:
            seeds = f"seed{'s' * (len(missing) > 1)} {', '.join(missing)}"
            lines.append(f"Missing: {seeds} of {row} on {column}.")
    return lines + [
        f"Settings of {column}: {', '.join(column.own_settings)}."
        for column in summary.columns
        if column.own_settings
    ]


def _problem(run: Run) -> str:
    seed = "" if run.seed is None else f" (seed {run.seed})"
    return f"{run.status.capitalize()}: {run.name}{seed}" + (f": {run.cause}" if run.cause else ".")


def _accuracy(group: Group) -> str:
    figures = (group.mean("top1"), group.std("top1"))
    return " ± ".join(f"{figure:.2f}" for figure in figures if figure is not None)


def _accuracy_and_count(group: Group) -> str:
    counts = Counter(run.status for run in group.runs)
    finished = counts.pop("finished", 0)
    others = [f"{count} {status}" for status, count in counts.items()]
    if not finished:
        return ", ".join(others)
    return f"{_accuracy(group)} ({', '.join([f'n={finished}', *others])})"


def _difference(summary: Summary, group: Group) -> str:
    if not (difference := summary.differences.get(group)):
        return EMPTY
    if difference.mean is None:
        return "baseline"
    interval = " to ".join(f"{end:+.2f}" for end in difference.interval or ()) or "no interval"
    return f"{difference.mean:+.2f} ({interval})".replace("-", "−")


def _time(group: Group) -> str:
    if (seconds := group.mean("training_seconds")) is None:
        return EMPTY
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
