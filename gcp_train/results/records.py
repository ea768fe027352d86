"""One record per group, unrounded, as JSON and CSV."""

import csv
import io
import json
from collections.abc import Iterable
from typing import Any

from gcp_train.results.groups import STATUSES, Group, Run
from gcp_train.results.run_folder import FORMAT, Record
from gcp_train.results.summary import Summary


def as_json(summary: Summary) -> str:
    return json.dumps(_records(summary), indent=2, ensure_ascii=False) + "\n"


def as_csv(summary: Summary) -> str:
    records = _records(summary)
    names = [name for name in records[0] if name not in ("settings", "runs")]
    return csv_text([names, *([record[name] for name in names] for record in records)])


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _records(summary: Summary) -> list[Record]:
    records = [_record(summary, str(row), c.data, group) for row, c, group in summary.cells()]
    return records + [
        _record(summary, run.name, None, Group({}, "", [run])) for run in summary.strays
    ]


def _record(summary: Summary, label: str, data: str | None, group: Group) -> Record:
    images = set(group.values("images"))
    record = {
        "label": label,
        "normalizer": group.settings.get("normalizer"),
        "degree": group.settings.get("degree"),
        "backbone": group.settings.get("backbone"),
        "data": data,
        "n": len(group.finished),
        "seeds": [run.seed for run in group.finished],
        "top1_mean": group.mean("top1"),
        "top1_std": group.std("top1"),
        "top5_mean": group.mean("top5"),
        "top5_std": group.std("top5"),
        "images": images.pop() if len(images) == 1 else None,
        "training_seconds": group.mean("training_seconds"),
    }
    if summary.baseline:
        difference = summary.differences.get(group)
        low, high = (difference and difference.interval) or (None, None)
        record |= {
            "baseline": difference and str(difference.baseline),
            "difference": difference and difference.mean,
            "difference_low": low,
            "difference_high": high,
        }
    record |= {status: sum(run.status == status for run in group.runs) for status in STATUSES[1:]}
    runs = [_run_record(run) for run in group.runs]
    return record | {"settings": group.settings, "runs": runs, "format": FORMAT}


def _run_record(run: Run) -> Record:
    outcome = {"cause": run.cause} if run.cause else {}
    return {"path": run.name, "seed": run.seed, "status": run.status, **outcome, **run.measures}


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        return " ".join(map(str, value))
    # A spreadsheet runs text that starts like a formula, unless an apostrophe precedes it.
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + value
    return value
