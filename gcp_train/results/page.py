"""The report as one self-contained HTML page, with learning curves."""

from collections.abc import Mapping
from pathlib import Path

import jinja2

from gcp_train.results import charts
from gcp_train.results.groups import UNREADABLE, Run
from gcp_train.results.layout import Column, Row
from gcp_train.results.summary import Summary
from gcp_train.results.tables import notes, tables


def html(summary: Summary) -> str:
    source = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    places = {row: place for place, row in enumerate(summary.rows)}
    remarks = notes(summary)
    figures = [(column, _charts(column, places, remarks)) for column in summary.columns]
    return template.render(
        tables=tables(summary),
        notes=remarks,
        figures=figures,
        rows=summary.rows,
        width=charts.WIDTH,
        height=charts.HEIGHT,
    )


def _charts(column: Column, places: Mapping[Row, int], remarks: list[str]) -> list[charts.Chart]:
    """A band for each group's finished seeds, and a line for each of its other runs."""
    curves: dict[str, list[charts.Curve]] = {name: [] for name in charts.CURVES}
    for row, group in column.groups.items():
        lines = [(f"{row} (n={len(group.finished)})", True, group.finished)]
        lines += [
            (f"{row}, seed {run.seed} ({run.status})", False, [run])
            for run in group.runs
            if run.status not in ("finished", "duplicate")
        ]
        for label, finished, runs in lines:
            histories = [_history(run, remarks) for run in runs]
            for name in curves:
                seeds = [history[name] for history in histories]
                if curve := charts.curve(places[row], label, finished, seeds):
                    curves[name].append(curve)
    return [charts.chart(charts.CURVES[name], drawn) for name, drawn in curves.items() if drawn]


def _history(run: Run, remarks: list[str]) -> dict[str, Mapping[int, float]]:
    try:
        metrics = run.folder.metrics()
        if run.status == "finished" and not metrics:
            raise ValueError("a finished run has epochs")
        return {name: charts.by_epoch(metrics, name) for name in charts.CURVES}
    except UNREADABLE:
        remarks.append(f"No curve: the metrics.jsonl of {run.name} is missing or unreadable.")
        return {name: {} for name in charts.CURVES}
