"""Queue one job per seed and combination of settings, then a report.

Submitting again queues only the runs that are missing, stopped or failed.
"""

import argparse
import shlex
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from gcp_train.cli.flags import NAMES, add_settings, given_settings
from gcp_train.cli.following import Follower, conclude, describe, wait_for_slurm
from gcp_train.cluster import slurm
from gcp_train.cluster.sweep import expand, read_sweep
from gcp_train.errors import InputError
from gcp_train.settings.profile import Profile, read_profile
from gcp_train.settings.recipes import overlay
from gcp_train.settings.schema import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add = parser.add_argument
    add("--recipe", metavar="NAME_OR_YAML", help="imagenet, unless --data is given", **several)
    add("--seeds", metavar="N", help="one run for each (default: 0 1 2)", **several)
    add("--sweep", metavar="NAME_OR_YAML", help="settings with lists of values; flags override it")
    add("--cluster", metavar="local|NAME_OR_YAML", help="by default, SLURM if there is one")
    add("--max-concurrent", metavar="N", help="the most runs of this submission at one time")
    add("--dry-run", action="store_true", help="check and print everything, and queue nothing")
    add("--wait", action="store_true", help="follow the runs, then print the report")
    swept = "normalizer", "degree", "backbone", "lr", "optimizer.head_lr_factor"
    add_settings(parser, swept, only={*NAMES} - {"seed"})


def run(args: argparse.Namespace) -> None:
    local = args.cluster == "local"
    profile = read_profile("default" if local else args.cluster or "default")
    values = (
        {"out": Path("runs", Path(args.sweep).stem), **read_sweep(args.sweep)} if args.sweep else {}
    )
    given = {name: getattr(args, name) for name in ("recipe", "seeds", "max_concurrent")}
    values = overlay(values, given_settings(args) | {k: v for k, v in given.items() if v})
    cap = _cap(values.pop("max_concurrent", None))
    sweep = expand(values, profile.data_root)

    reachable = not local and slurm.is_present()
    if args.cluster and not (local or reachable or args.dry_run):
        raise InputError("This machine has no SLURM cluster. Submit there, or use --cluster local.")
    if reachable or (args.cluster and not local):
        _submit_to_slurm(sweep, profile, cap, args, reachable)
    else:
        submit_here(sweep, cap, args.dry_run)


def _cap(text: Any) -> int | None:
    if text is not None and not (str(text).isdecimal() and int(text) > 0):
        raise InputError(f"max_concurrent cannot be {text!r}. Give a whole number from 1.")
    return text and int(text)


def _submit_to_slurm(
    sweep: list[Settings], profile: Profile, cap: int | None, args: argparse.Namespace, live: bool
) -> None:
    from gcp_train.cluster.on_slurm import JobArray, with_hardware
    from gcp_train.cluster.submission import check, claim

    nodes = slurm.nodes(profile) if live else slurm.assumed_nodes(profile)
    submission = check([with_hardware(settings) for settings in sweep])
    array = JobArray(submission, profile, nodes, cap)
    if live and submission.due:
        array.check()
    if args.dry_run:
        describe(submission)
        print(f"\n{array.script()}" if submission.due else "")
        print("" if live else "\n# No SLURM here: what the profile leaves out was assumed.")
        return
    with claim(submission) as submission:
        describe(submission)
        if submission.due:
            ids = JobArray(submission, profile, nodes, cap).submit()
            print("Queued as job {}. Job {} then writes the report.".format(*ids))
    out = shlex.quote(str(submission.out))
    print(f"Follow with `gcp-train status {out}`. `gcp-train report {out}` prints the table.")
    if args.wait:
        wait_for_slurm(submission)
        conclude(submission)


def submit_here(sweep: list[Settings], cap: int | None = None, dry_run: bool = False) -> None:
    from gcp_train.cluster.on_this_machine import LocalQueue, slots
    from gcp_train.cluster.submission import check, claim

    free = slots(sweep[0], cap)
    submission = check(sweep)
    place = f"on this machine's {'GPUs' if free[0] else 'CPUs'}, {len(free)} at a time"
    if dry_run:
        describe(submission)
        print(f"They would run {place}.")
        return
    with ExitStack() as held:
        with claim(submission) as submission:
            describe(submission)
            queue = LocalQueue(submission, free, held) if submission.due else None
        if queue:
            print(f"Running {place}. Ctrl-C saves and stops.", flush=True)
            queue.work(Follower(submission).tick)
    conclude(submission)
