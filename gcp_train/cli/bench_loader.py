"""Time the loaders beside ImageFolder with PIL and FFCV's own decoder, on one core."""

import argparse

import rich
from rich.table import Column, Table

from gcp_train.cli.arguments import user_path
from gcp_train.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        type=user_path,
        help="images in a known layout (default: 500×375 JPEGs, made here)",
    )
    parser.add_argument("--image-size", type=int, default=256, help="(default: %(default)s)")
    parser.add_argument(
        "--images", type=int, default=1024, help="images per round (default: %(default)s)"
    )
    parser.add_argument("--rounds", type=int, default=5, help="(default: %(default)s)")


def run(args: argparse.Namespace) -> None:
    from gcp_train.bench.loader import BASELINE, BATCH, images_per_second

    if args.images < BATCH or not 16 <= args.image_size <= 2048 or args.rounds < 1:
        raise InputError(
            f"Give --images from {BATCH}, an --image-size of 16 to 2048 and --rounds from 1."
        )
    rates = images_per_second(args.data, args.images, args.image_size, args.rounds)
    table = Table(
        "Loader",
        Column("Images/s", justify="right"),
        Column("Against the first", justify="right"),
        title=f"Decode, crop to {args.image_size} px and flip, on one core",
        caption=f"Median of {args.rounds} interleaved rounds, warm cache",
    )
    for name, rate in rates.items():
        table.add_row(name, f"{rate:,.0f}", f"{rate / rates[BASELINE]:.2f}×")
    rich.print(table)
