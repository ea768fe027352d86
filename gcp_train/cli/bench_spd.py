"""Measure the stability and speed of the Cholesky geometries beside their published forms."""

import argparse
from typing import TYPE_CHECKING

import rich
from rich.table import Column, Table

from gcp_train.cli.arguments import add_device, chosen_device
from gcp_train.errors import InputError

if TYPE_CHECKING:
    import torch

TABLES = ("stability", "step", "head")
MAX_DIM, MAX_SAMPLES = 512, 100_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES, help="tables to print")
    parser.add_argument(
        "--dims",
        nargs="+",
        type=int,
        default=[32, 64, 128, 256],
        help="sizes of matrix in the step table (default: %(default)s); 512 needs 6 GB",
    )
    parser.add_argument(
        "--all-classes",
        action="store_true",
        help="time aim and bwm on all 200 classes, which takes minutes a step on a CPU",
    )
    parser.add_argument(
        "--samples", type=int, default=20_000, help="geodesics per rate (default: %(default)s)"
    )
    parser.add_argument("--rounds", type=int, default=3, help="(default: %(default)s)")
    add_device(parser)


def run(args: argparse.Namespace) -> None:
    import torch

    sizes_fit = all(1 <= dim <= MAX_DIM for dim in args.dims)
    if not sizes_fit or not 1 <= args.samples <= MAX_SAMPLES or args.rounds < 1:
        raise InputError(
            f"Give --dims of 1 to {MAX_DIM}, --samples of 1 to {MAX_SAMPLES} and --rounds from 1."
        )
    device = chosen_device(args.device)
    torch.manual_seed(0)

    if "stability" in args.only:
        _print_stability(args.samples)
    if {"step", "head"} & set(args.only):
        threads = f"the CPU, {torch.get_num_threads()} thread(s)"
        where = torch.cuda.get_device_name(device) if device.type == "cuda" else threads
        print(f"Times are in float32 on {where}: medians of {args.rounds} interleaved round(s).")
    if "step" in args.only:
        _print_steps(list(dict.fromkeys(args.dims)), device, args.rounds, args.all_classes)
    if "head" in args.only:
        _print_heads(device, args.rounds)


def _print_stability(samples: int) -> None:
    from gcp_train.bench.spd_stability import DIMS, EPSILONS, GEOMETRIES, failure_rates

    for dim in DIMS:
        rows = {epsilon: failure_rates(dim, epsilon, samples) for epsilon in EPSILONS}
        names = {(m, theta): f"{m} θ={theta}" if theta else m for m, theta in GEOMETRIES}
        failing = [key for key in names if any(any(row[key]) for row in rows.values())]
        table = _table(
            "ε",
            *(f"{names[key]}\n{form}" for key in failing for form in ("paper", "literal", "ours")),
            title=f"Failed geodesics on {dim}×{dim} factors, in % of {samples:,} (Table 5)",
            caption="No failure in the paper, the literal form or ours: "
            + ", ".join(name for key, name in names.items() if key not in failing),
        )
        for epsilon, row in rows.items():
            table.add_row(f"{epsilon:.0e}", *(f"{x:.2f}" for key in failing for x in row[key]))
        rich.print(table)


def _print_steps(dims: list[int], device: "torch.device", rounds: int, all_classes: bool) -> None:
    from gcp_train.bench.spd_speed import BATCH, CLASSES, LITERAL, PUBLISHED, step_times

    columns = [step_times(dim, device, rounds, all_classes) for dim in dims]
    table = _table(
        "Metric",
        *(f"d = {dim}" for dim in dims),
        title=f"Training step in ms: batch {BATCH}, {CLASSES} classes (Table 14)",
        caption="aim and bwm are timed once; ~ marks a time scaled up from fewer classes. "
        "The paper's times are from its authors' machine.",
    )
    for name in columns[0]:
        times = (column[name] for column in columns)
        table.add_row(name, *(f"{'~' * t.estimated}{1e3 * t.seconds:,.1f}" for t in times))
    ratios = (column[LITERAL].seconds / column["pcm"].seconds for column in columns)
    table.add_row("literal ÷ pcm", *(f"{ratio:.1f}×" for ratio in ratios), end_section=True)
    for name, seconds in PUBLISHED.items():
        cells = (f"{1e3 * seconds[dim]:,.1f}" if dim in seconds else "" for dim in dims)
        table.add_row(f"paper's {name}", *cells)
    rich.print(table)


def _print_heads(device: "torch.device", rounds: int) -> None:
    from gcp_train.bench.spd_speed import EIGH, HEAD_BATCH, HEAD_CHANNELS, HEAD_SIDES, head_times

    columns = [head_times(side, device, rounds) for side in HEAD_SIDES]
    table = _table(
        "Head",
        *(f"N = {side**2}" for side in HEAD_SIDES),
        title=f"Forward and backward in ms: batch {HEAD_BATCH}, d = {HEAD_CHANNELS}",
    )
    for name in columns[0]:
        table.add_row(name, *(f"{1e3 * column[name]:,.1f}" for column in columns))
    table.add_row(f"{EIGH} ÷ pcm", *(f"{times[EIGH] / times['pcm']:.1f}×" for times in columns))
    rich.print(table)


def _table(first: str, *rest: str, title: str, caption: str | None = None) -> Table:
    columns = (Column(name, justify="right") for name in rest)
    return Table(first, *columns, title=title, caption=caption)
