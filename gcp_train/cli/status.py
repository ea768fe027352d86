"""Show each run's state, epoch, accuracy and time left, and the cause of each failure."""

import argparse
from collections import Counter
from datetime import timedelta
from pathlib import Path

from gcp_train.cli.arguments import user_path
from gcp_train.cli.output import print_columns
from gcp_train.cluster.status import Status, survey
from gcp_train.results.run_folder import find_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=user_path, metavar="OUT", help="the --out of train or submit"
    )


def run(args: argparse.Namespace) -> None:
    statuses = survey(find_runs(args.folder))
    header = "run", "state", "job", "epoch", "top-1", "left", ""
    print_columns([header, *(cells(status, args.folder) for status in statuses)])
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
