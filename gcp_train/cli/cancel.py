"""Stop the jobs of the runs in a folder. They save first, and submitting again resumes them."""

import argparse

from gcp_train.cli.arguments import user_path
from gcp_train.cluster.cancel import cancel
from gcp_train.results.run_folder import find_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=user_path, metavar="OUT", help="an --out, or a folder in one"
    )


def run(args: argparse.Namespace) -> None:
    cancelled = cancel(find_runs(args.folder))
    print(f"Cancelled {len(cancelled)} run(s)." if cancelled else "No run is queued or running.")
