"""Print mean ± std top-1 over seeds, for every run in a folder."""

import argparse
import sys
from pathlib import Path

from gcp_train.cli.arguments import user_path
from gcp_train.errors import InputError
from gcp_train.results.report import FORMATS
from gcp_train.results.summary import summarize


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=user_path, metavar="OUT", help="the --out of train or submit"
    )
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=FORMATS,
        help="by default markdown, or what the suffix of --out says",
    )
    parser.add_argument(
        "--baseline",
        metavar="NAME",
        help="add the difference to this normalizer or row, with its 95%% interval",
    )
    parser.add_argument(
        "--out", type=user_path, metavar="FILE", help="write here instead of printing"
    )


def run(args: argparse.Namespace) -> None:
    name = args.format or (_format_of(args.out) if args.out else "markdown")
    text = FORMATS[name].render(summarize(args.folder, args.baseline))
    if args.out:
        args.out.parent.mkdir(parents=True, exist_ok=True)
        args.out.write_text(text, encoding="utf-8")
    else:
        sys.stdout.write(text)


def _format_of(file: Path) -> str:
    names = {suffix: name for name, (suffix, _) in FORMATS.items()}
    if file.suffix.lower() not in names:
        raise InputError(f"{file} ends in none of {', '.join(names)}. Give --format too.")
    return names[file.suffix.lower()]
