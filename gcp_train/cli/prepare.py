"""Write a data set to FFCV files, the fastest way to read it."""

import argparse
import time

from rich import progress
from rich.console import Console
from rich.filesize import decimal

from gcp_train.cli.arguments import user_path
from gcp_train.data.dataset import Dataset
from gcp_train.data.prepare import MAX_SIZE, QUALITY, prepare
from gcp_train.data.samples import listed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=user_path,
        help="class folders, a CSV file, or ImageNet, CUB, Aircraft or Cars",
    )
    parser.add_argument("dest", type=user_path, help="a new or empty folder")
    parser.add_argument(
        "--max-size",
        type=int,
        default=MAX_SIZE,
        metavar="PIXELS",
        help="shrink images whose shorter side is above this (default: %(default)s)",
    )
    parser.add_argument(
        "--storage",
        type=str.lower,
        choices=["jpeg", "raw"],
        default="jpeg",
        help="raw is faster to read and about ten times as large (default: %(default)s)",
    )
    parser.add_argument(
        "--quality", type=int, default=QUALITY, help="JPEG quality (default: %(default)s)"
    )
    parser.add_argument(
        "--holdout",
        type=float,
        metavar="SHARE",
        help="validate on this share of each training class instead of the validation split",
    )
    parser.add_argument(
        "--skip-unreadable", action="store_true", help="leave out images that cannot be read"
    )
    parser.add_argument("--workers", type=int, help="processes (default: every core given)")


def run(args: argparse.Namespace) -> None:
    with _Progress(f"Reading {args.source}") as bar:
        dataset = prepare(
            args.source,
            args.dest,
            max_size=args.max_size,
            storage=args.storage,
            quality=args.quality,
            holdout=args.holdout,
            skip_unreadable=args.skip_unreadable,
            workers=args.workers,
            progress=bar.report,
        )
    print(_summary(dataset))


class _Progress(progress.Progress):
    """A bar on a terminal, and a line a minute in a job's log."""

    def __init__(self, description: str) -> None:
        console = Console(stderr=True)
        super().__init__(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            console=console,
            auto_refresh=False,  # its thread must not be running when the workers fork
            transient=True,
            disable=not console.is_terminal,
        )
        self.task = self.add_task(description, total=None)
        self.interval = 60 if self.disable else 0.1
        self.shown = time.monotonic()

    def report(self, done: int, total: int) -> None:
        if time.monotonic() - self.shown < self.interval and done < total:
            return
        self.shown = time.monotonic()
        if not self.disable:
            stage = "Writing" if done < total else "Computing checksums"
            self.update(self.task, description=stage, completed=done, total=total, refresh=True)
        elif done < total:
            self.console.print(f"{done:,} of {total:,} images")


def _summary(dataset: Dataset) -> str:
    names = ", ".join(dataset.classes[:5]) + (", ..." if dataset.classes[5:] else "")
    held = f" ({100 * dataset.holdout:g}% of each class, held out)" if dataset.holdout else ""
    text = (
        f"Prepared {dataset.name} in {dataset.path}\n"
        f"  classes      {len(dataset.classes):,} ({names})\n"
        f"  training     {dataset.train_size:,} images\n"
        f"  validation   {dataset.validation_size:,} images{held}\n"
        f"  size         {decimal(sum(file.stat().st_size for file in dataset.files))}\n"
        f"  fingerprint  {dataset.fingerprint}\n"
    )
    if dataset.manifest and (skipped := dataset.manifest.skipped):
        text += f"Skipped {len(skipped):,} unreadable, listed in the manifest:{listed(skipped)}"
    return f"{text}Give it to `train` or `submit` as --data."
