"""Stop the jobs of the runs in a folder. They save first, and submitting again resumes them."""

import argparse
from pathlib import Path

from gcp_train.cluster.cancel import cancel
from gcp_train.results.run_folder import find_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="OUT", help="an --out, or a folder in one")


def run(args: argparse.Namespace) -> None:
    cancelled = cancel(find_runs(args.folder.expanduser()))
    print(f"Cancelled {len(cancelled)} run(s)." if cancelled else "No run is queued or running.")
