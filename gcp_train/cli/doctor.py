"""Check the cluster profile, SLURM, GPUs, FFCV and data, and say how to fix what is missing."""

import argparse
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from gcp_train.cli.arguments import user_path
from gcp_train.cluster import doctor
from gcp_train.errors import InputError
from gcp_train.settings.profile import read_profile


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cluster", default="default", metavar="NAME_OR_YAML", help="the profile")
    parser.add_argument(
        "--data",
        type=user_path,
        nargs="+",
        metavar="PATH",
        help="by default, every prepared folder in the profile's data_root",
    )


def run(args: argparse.Namespace) -> None:
    checks: list[tuple[str, Callable[[], str]]] = [
        ("profile", partial(doctor.check_profile, args.cluster)),
        ("SLURM", partial(doctor.check_slurm, args.cluster)),
        ("GPUs", doctor.check_gpus),
        ("FFCV", doctor.check_ffcv),
    ]
    paths = args.data or _prepared_folders(args.cluster)
    checks += [("data", partial(doctor.check_data, path)) for path in paths]
    if not paths:
        checks.append(("data", lambda: "None is prepared in data_root. Name some with --data."))
    problems = 0
    for topic, check in checks:
        try:
            verdict, finding = "ok", check()
        except (InputError, OSError) as problem:
            verdict, finding, problems = "FIX", str(problem), problems + 1
        print(f"{verdict:4}{topic:9}{finding}", flush=True)
    sys.exit(1 if problems else 0)


def _prepared_folders(cluster: str) -> list[Path]:
    from gcp_train.data.prepared import is_prepared

    with suppress(InputError):  # the first check reports a bad profile
        return sorted(filter(is_prepared, read_profile(cluster).data_root.glob("*")))
    return []
