"""Time the normalizers, forward and backward in float32, beside the published algorithms."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from itertools import product
from typing import TYPE_CHECKING

from gcp_train.cli.arguments import add_device, add_format, chosen_device, figure_path, positive
from gcp_train.cli.output import print_columns
from gcp_train.settings.heads import HEADS, head_name

if TYPE_CHECKING:
    from gcp_train.bench.head import Row

PAPER_FAMILIES = ["taylor", "pade", "legendre", "chebyshev", "laguerre"]


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--normalizer", nargs="+", help="by default, every matrix function and dropcov")
    add(
        "--degree", nargs="+", type=int, help="8; in the full table also 6 and 10 for five families"
    )
    add("--batch-size", nargs="+", type=positive, default=[32], help="32 by default")
    add("--channels", nargs="+", type=positive, default=[256], help="d; 256 by default")
    add("--positions", nargs="+", type=positive, default=[64, 256], help="N; 64 and 256 by default")
    add(
        "--input",
        choices=["features", "matrices", "both"],
        default="both",
        help="what to start from",
    )
    add("--inference", action="store_true", help="time the forward pass alone")
    add_device(parser)
    add("--rounds", type=positive, default=5, help="report the median of this many; 5 by default")
    add_format(parser, "json")
    add(
        "--plot",
        type=figure_path,
        metavar="FILE",
        help="also draw the times, as .png, .svg or .pdf",
    )


def run(args: Namespace) -> None:
    import torch

    from gcp_train.bench.head import Shape, measure, with_degrees

    device = chosen_device(args.device)
    if args.plot:  # before the long wait, in case matplotlib is missing
        from gcp_train.bench.head_plot import plot

    everything = [name for name, head in HEADS.items() if head.matrix_function] + ["dropcov"]
    heads = with_degrees([head_name(n) for n in args.normalizer or everything], args.degree or [8])
    if not args.normalizer and not args.degree:
        heads += with_degrees(PAPER_FAMILIES, [6, 10])
    sources = {"features": args.positions, "matrices": [None], "both": [*args.positions, None]}
    shapes = [Shape(*size) for size in product(args.batch_size, args.channels, sources[args.input])]

    conditions = {
        "device": torch.cuda.get_device_name() if device.type == "cuda" else "cpu",
        "threads": torch.get_num_threads(),
        "torch": str(torch.__version__),
        "passes": "forward" if args.inference else "forward and backward",
    }
    if args.format == "table":
        print(", ".join(f"{key}: {value}" for key, value in conditions.items()))
    results = {}
    for shape in shapes:
        results[shape] = measure(shape, heads, device, not args.inference, args.rounds)
        if args.format == "table":
            print(f"\n{shape}")
            _print_table(results[shape])
    if args.format == "json":
        rows = [asdict(shape) | asdict(row) for shape in results for row in results[shape]]
        print(json.dumps({"format": 1, **conditions, "rows": rows}, indent=2))
    if args.plot:
        plot(results, args.plot)


def _print_table(rows: list[Row]) -> None:
    references = [name.replace("plain", "vs") for name in rows[0].speedup]
    lines = [["", "ms", "peak MB", *references]]
    for row in rows:
        ratios = [f"{ratio:.1f}×" for ratio in row.speedup.values()]
        lines.append([row.label, f"{row.milliseconds:.2f}", f"{row.peak_megabytes:.1f}", *ratios])
    print_columns(lines, right=range(1, len(lines[0])))
