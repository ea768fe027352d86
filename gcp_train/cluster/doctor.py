"""Checks what training needs. Each check returns a finding, or raises with the fix."""

import subprocess
import sys
from pathlib import Path

from gcp_train.cluster import resources, slurm
from gcp_train.errors import InputError
from gcp_train.settings import documents
from gcp_train.settings.profile import read_profile
from gcp_train.settings.schema import Settings


def check_profile(name: str) -> str:
    read_profile(name)
    path = documents.find("clusters", name)
    if path.is_relative_to(documents.SHIPPED):
        return f"The default. To change it, copy {path} to {documents.own_folder('clusters')}/."
    return str(path)


def check_slurm(name: str) -> str:
    if not slurm.is_present():
        return "No cluster, so `submit` trains on this machine."
    profile = read_profile(name)
    kinds = slurm.nodes(profile)
    gpus = sum(kind.count * kind.gpus for kind in kinds)
    asked = resources.for_training(Settings(gpus=1 if gpus else None), profile, kinds)
    flags = "account", "qos", "partition", "constraint", "gres", "mem", "time", "cpus_per_task"
    options = [f"--{flag.replace('_', '-')}={asked[flag]}" for flag in flags if asked[flag]]
    slurm.call("sbatch", "--test-only", *options, "--wrap=true")
    return f"{sum(kind.count for kind in kinds)} node(s) with {gpus} GPU(s) accept your jobs."


def check_gpus() -> str:
    import torch

    if count := torch.cuda.device_count():
        return f"{count} × {torch.cuda.get_device_name(0)}, with torch {torch.__version__}."
    if not Path("/proc/driver/nvidia/gpus").exists():
        return "None on this machine. Jobs use the cluster's; --processes N trains on CPUs."
    raise InputError(
        f"The NVIDIA driver is loaded, but torch {torch.__version__} sees no GPU. Check "
        "CUDA_VISIBLE_DEVICES, and install a torch whose CUDA version `nvidia-smi` allows."
    )


def check_ffcv() -> str:
    # In a process of its own, since a mismatched library may crash on import.
    command = [sys.executable, "-c", "import gcp_train.data.ffcv_runtime"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        reason = (done.stderr.splitlines() or ["Importing FFCV crashed."])[-1].split("Error: ", 1)
        raise InputError(f"{reason[-1]} `make` installs it; see docs/install.md.")
    return "Loads. Compute nodes need the same OpenCV and TurboJPEG libraries."


def check_data(path: Path) -> str:
    from gcp_train.data.dataset import open_dataset

    dataset = open_dataset(path)
    dataset.verify()
    how = "match their checksums" if dataset.files else "are not prepared, so were not read"
    return (
        f"{path}: {len(dataset.classes)} classes; {dataset.train_size:,} training and "
        f"{dataset.validation_size:,} validation images, which {how}."
    )
