"""Show each run's state, epoch, accuracy and time left, and the cause of each failure."""

import argparse
from collections import Counter
from datetime import timedelta
from pathlib import Path

from gcp_train.cluster.status import Status, survey
from gcp_train.results.run_folder import find_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="OUT", help="the --out of train or submit")


def run(args: argparse.Namespace) -> None:
    out = args.folder.expanduser()
    statuses = survey(find_runs(out))
    header = "run", "state", "job", "epoch", "top-1", "left", ""
    print_columns([header, *(cells(status, out) for status in statuses)])
    counts = Counter(status.state for status in statuses)
    print("\n" + ", ".join(f"{count} {state}" for state, count in counts.items()))


def cells(status: Status, out: Path) -> tuple[str, ...]:
    progress, left = status.progress, status.seconds_left
    return (
        name(status.folder.path, out),
        status.state,
        status.job_id or "",
        "{epoch}/{epochs}".format(**progress) if progress else "",
        f"{progress['top1']:.2f}" if progress and progress["top1"] is not None else "",
        "" if left is None else str(timedelta(seconds=round(left))),
        status.note,
    )


def name(folder: Path, out: Path) -> str:
    return str(folder if folder == out else folder.relative_to(out))


def print_columns(rows: list[tuple[str, ...]]) -> None:
    """Plain text, which stays whole in a pipe and is quick for a thousand rows."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
