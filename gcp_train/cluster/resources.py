"""What a run asks SLURM for."""

import math
from collections.abc import Sequence
from typing import Any

from gcp_train.cluster.slurm import Nodes
from gcp_train.errors import InputError
from gcp_train.settings.profile import Profile
from gcp_train.settings.schema import Settings

_DAY = 24 * 60
_MOST_CPUS_PER_GPU = 12
_MOST_CPUS_PER_PROCESS = 4


def for_training(settings: Settings, profile: Profile, kinds: Sequence[Nodes]) -> dict[str, Any]:
    """submitit's parameters: one task per rank, on as few nodes as share them equally."""
    ranks = settings.ranks
    node = max(kinds, key=lambda kind: (kind.gpus, kind.cpus))
    if settings.gpus:
        nodes = _nodes_for(ranks, profile, kinds)
        cpus = min(node.cpus // node.gpus, _MOST_CPUS_PER_GPU)
        gres = ":".join(filter(None, ["gpu", profile.gpu_type, str(ranks // nodes)]))
    else:
        nodes, gres = _dividing(ranks, math.ceil(ranks / node.cpus)), None
        cpus = min(node.cpus * nodes // ranks, _MOST_CPUS_PER_PROCESS)
    memory = profile.memory_gb_per_rank
    time = profile.time or min(node.minutes or _DAY, _DAY)
    return {
        **_whose(profile),
        "partition": profile.partition,
        "constraint": profile.constraint,
        "nodes": nodes,
        "ntasks_per_node": ranks // nodes,
        "cpus_per_task": profile.cpus_per_rank or max(cpus, 1),
        "gres": gres,
        "mem": memory and f"{memory * ranks // nodes}G",
        "time": time,
        # Time for a step and a checkpoint. SLURM may warn up to a minute earlier still.
        "signal_delay_s": min(120, time * 15),
    }


def for_report(profile: Profile, training_minutes: int) -> dict[str, Any]:
    partition = profile.report_partition or profile.partition
    return {**_whose(profile), "partition": partition, "time": min(10, training_minutes)}


def _whose(profile: Profile) -> dict[str, Any]:
    # No wckey: a cluster that enforces them refuses submitit's.
    return {"account": profile.account, "qos": profile.qos, "wckey": None, "stderr_to_stdout": True}


def _nodes_for(gpus: int, profile: Profile, kinds: Sequence[Nodes]) -> int:
    largest = max(kind.gpus for kind in kinds)
    what = f"{profile.gpu_type} GPUs" if profile.gpu_type else "GPUs"
    if largest == 0:
        raise InputError(
            f"The partition has no {what}. Name another in your cluster profile, or train on CPUs "
            "with --processes N."
        )
    nodes = _dividing(gpus, math.ceil(gpus / (profile.gpus_per_node or largest)))
    if (able := sum(kind.count for kind in kinds if kind.gpus >= gpus // nodes)) < nodes:
        raise InputError(
            f"--gpus {gpus} needs {nodes} node(s) with {gpus // nodes} {what} each, and the "
            f"partition has {able}. Lower --gpus, or correct your cluster profile."
        )
    return nodes


def _dividing(ranks: int, least: int) -> int:
    return next(nodes for nodes in range(least, ranks + 1) if ranks % nodes == 0)
