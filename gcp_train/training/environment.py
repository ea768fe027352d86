"""The record of what a run ran on."""

import os
import platform
import socket
import time
from contextlib import suppress
from importlib import metadata
from typing import Any

import torch

from gcp_train.training.place import Place
from gcp_train.version import code_version

_LIBRARIES = "torch", "torchvision", "timm", "ffcv", "numpy", "pillow", "submitit"


def describe(place: Place, device: torch.device, dtype: torch.dtype) -> dict[str, Any]:
    libraries = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            libraries[name] = metadata.version(name)
    gpu = device.type == "cuda"
    return {
        "code": code_version(),
        "libraries": libraries,
        "hardware": torch.cuda.get_device_name(device) if gpu else f"{platform.machine()} CPU",
        "precision": str(dtype).removeprefix("torch."),
        "ranks": place.ranks,
        "nodes": place.ranks // place.local_ranks,
        "cores_per_rank": place.cores,
        "job_id": os.environ.get("SUBMITIT_LOCAL_JOB_ID") or os.environ.get("SLURM_JOB_ID"),
        "host": socket.gethostname(),
        "pid": os.getpid(),
        "started": time.time(),
    }
