"""Train one run on this machine. The same command resumes it."""

import argparse
import sys

from gcp_train.cli.flags import add_settings, given_settings
from gcp_train.settings.profile import read_profile
from gcp_train.settings.recipes import read_recipe, resolve
from gcp_train.training.outcome import Outcome


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--recipe", metavar="NAME_OR_YAML", help="the settings to start from")
    add_settings(parser)


def run(args: argparse.Namespace) -> None:
    recipe = read_recipe(args.recipe) if args.recipe else {}
    settings = resolve(recipe, given_settings(args), read_profile().data_root)

    from gcp_train.training.local import train_here

    outcome, result = train_here(settings)
    if outcome is Outcome.FINISHED:
        if result:
            print("top-1 {top1:.2f}%, top-5 {top5:.2f}%, on {images:,} images.".format(**result))
        return
    if outcome in (Outcome.STOPPED, Outcome.PAUSED):
        print("The same command resumes the run.")
    elif result:
        print(f"gcp-train: The run {result['status']}. {result['cause']}", file=sys.stderr)
    sys.exit(outcome.value)
