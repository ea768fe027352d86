"""SLURM's own commands. None of them needs accounting."""

import os
import re
import shutil
import subprocess
from collections.abc import Collection
from dataclasses import dataclass

from gcp_train.errors import InputError
from gcp_train.settings.profile import Profile, minutes

_SECONDS = 120


def is_present() -> bool:
    """Whether a cluster is configured. If it is only down, a login node must not do its work."""
    return bool(shutil.which("scontrol")) and "Slurmctld(" in _run("scontrol", "ping").stdout


def call(*command: str, script: str | None = None) -> str:
    done = _run(*command, script=script)
    if done.returncode:
        reason = " ".join(done.stderr.split()).rstrip(".")
        raise InputError(f"{command[0]} failed: {reason}. Check the cluster and your profile.")
    return done.stdout


def _run(*command: str, script: str | None = None) -> subprocess.CompletedProcess[str]:
    # A user's default filters would hide jobs, which would then be queued twice.
    filters = "SQUEUE_", "SCANCEL_", "SINFO_"
    variables = {name: value for name, value in os.environ.items() if not name.startswith(filters)}
    try:
        return subprocess.run(
            command, input=script, env=variables, capture_output=True, text=True, timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"{command[0]} gave no answer in {_SECONDS} s. Try again later.") from None


@dataclass(frozen=True)
class Queued:
    id: str
    state: str
    reason: str


def queue(names: Collection[str]) -> dict[tuple[str, int], Queued]:
    """The jobs of these names that have not ended, by name and place in their array."""
    listing = call(
        "squeue", "--noheader", "--array", "--all", "--format=%j|%K|%i|%T|%r",
        f"--name={','.join(names)}",
        # The default leaves out jobs that are suspended or being requeued.
        "--states=PD,R,S,CG,CF,RQ,RH,RF,RS,SI,ST,SO",
    )  # fmt: skip
    jobs = {}
    for line in listing.splitlines():
        name, index, *fields = line.split("|", 4)
        jobs[name, int(index) if index.isdigit() else 0] = Queued(*fields)
    return jobs


@dataclass(frozen=True)
class Nodes:
    """Nodes of one kind in the profile's partition."""

    count: int
    cpus: int
    gpus: int
    minutes: int | None


def nodes(profile: Profile) -> list[Nodes]:
    listing = call("sinfo", "--noheader", "--exact", "--format=%P|%D|%c|%l|%G")
    rows = [line.split("|") for line in listing.splitlines()]
    wanted = set((profile.partition or "").split(","))
    # A star marks the default partition.
    chosen = [r for r in rows if (r[0].rstrip("*") in wanted if profile.partition else "*" in r[0])]
    if not chosen:
        missing = f"partition {profile.partition!r}" if profile.partition else "default partition"
        known = ", ".join(dict.fromkeys(row[0].rstrip("*") for row in rows))
        raise InputError(f"The cluster has no {missing}. Set one in your cluster profile: {known}.")
    return [
        Nodes(int(count), int(cpus.rstrip("+")), _gpus(gres, profile.gpu_type), _limit(limit))
        for _, count, cpus, limit, gres in chosen
    ]


def assumed_nodes(profile: Profile) -> list[Nodes]:
    """For a dry run away from the cluster."""
    gpus = profile.gpus_per_node or 8
    return [Nodes(count=10**6, cpus=8 * gpus, gpus=gpus, minutes=None)]


def _gpus(gres: str, wanted: str | None) -> int:
    """From a list such as `gpu:a100:4(S:0-1),gpu:t4:2`, or `gpu:4`."""
    found = re.findall(r"(?:^|,)gpu:(?:([^:,(]+):)?(\d+)", gres)
    return sum(
        int(count) for kind, count in found if wanted is None or kind.lower() == wanted.lower()
    )


def _limit(text: str) -> int | None:
    if not text[0].isdigit():  # infinite, or n/a
        return None
    return minutes(f"0:{text}" if text.count(":") == 1 else text)
