"""Time a training step beside average pooling's, and whole training beside a plain script's.

Under torchrun, the steps are those of all its ranks, and the all-reduce is timed too.
"""

from argparse import ArgumentParser, Namespace

from gcp_train.cli.arguments import positive, user_path
from gcp_train.cli.flags import add_settings, given_settings
from gcp_train.cli.output import print_columns
from gcp_train.settings import documents
from gcp_train.settings.schema import Settings

TABLES = "step", "parts", "training"
_SETTINGS = (
    *("normalizer", "degree", "backbone", "image_size", "batch_size", "device", "model.channels"),
    *("numerics.precision", "execution.workers", "execution.compile"),
)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--only", nargs="+", choices=TABLES, default=TABLES, help="the tables to print")
    add("--classes", type=positive, default=200, help="the classifier's outputs (default: 200)")
    add("--data", dest="images", type=user_path, help="images (default: 500×375 JPEGs, made here)")
    add("--steps", type=positive, default=20, help="in a round of whole training (default: 20)")
    add("--rounds", type=positive, default=5, help="report the median of this many (default: 5)")
    add_settings(parser, only=_SETTINGS)


def run(args: Namespace) -> None:
    settings = documents.build(Settings, given_settings(args))

    from gcp_train.bench.step import BASELINE, StepBench
    from gcp_train.training.local import fit_to_torchrun
    from gcp_train.training.place import Place

    place = Place.from_torchrun() or Place()
    bench = StepBench(fit_to_torchrun(settings, place), max(args.classes, 2), place, args.rounds)

    def show(header: list[str], figures: dict[str, float], scale: float, base: float) -> None:
        rows = [[name, f"{scale * x:,.1f}", f"{x / base:.3f}"] for name, x in figures.items()]
        if bench.group.leads:
            print()
            print_columns([header, *rows], right={1, 2})

    if bench.group.leads:
        print(
            f"{settings.backbone} at {settings.image_size} px, batch {settings.batch_size}, "
            f"{args.classes} classes, {bench.learner.dtype}, on {place.ranks} × {bench.device} "
            f"with {place.cores} core(s). Gradients: {bench.gradient_bytes / 1e6:,.0f} MB a step."
        )
    if "step" in args.only:
        seconds = bench.steps()
        show(["step", "ms", "÷ gap"], seconds, 1e3, seconds["gap"])
    if "parts" in args.only:
        seconds = bench.parts()
        show(["part", "ms", "share"], seconds, 1e3, sum(seconds.values()))
    if "training" in args.only and place.ranks == 1:
        rates = bench.training(args.images, args.steps)
        show(["whole training", "images/s", f"÷ {BASELINE}"], rates, 1, rates[BASELINE])
    bench.group.leave()
