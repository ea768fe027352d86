"""A real SLURM cluster of two nodes on loopback."""

import os
import shutil
import subprocess
import tempfile
from ctypes.util import find_library
from pathlib import Path

import pytest

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "srun")


@pytest.fixture(scope="session")
def private_slurm():
    """The script that starts and stops a cluster."""
    path = os.environ["PATH"] + ":/usr/sbin"
    if missing := [name for name in PROGRAMS if not shutil.which(name, path=path)]:
        pytest.skip(f"SLURM is not installed: no {', '.join(missing)}")
    if not find_library("nss_wrapper"):
        pytest.skip("libnss-wrapper is not installed")
    return Path(__file__).with_name("private-slurm")


@pytest.fixture(scope="module")
def slurm(private_slurm):
    """The folder of a running cluster, which has `slurm.conf`, `jobcomp.txt` and the logs.

    Its nodes `127.0.0.1` and `localhost` each claim 16 CPUs, 64 GB and 4 GPUs. A job in the
    partition `urgent` preempts those in `main`.
    """
    # Not under TMPDIR: the path of a Unix socket must be short.
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as folder:
        subprocess.run([private_slurm, "start", folder], check=True, stdout=subprocess.DEVNULL)
        try:
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
                patch.setenv("PATH", f"{folder}/bin", prepend=os.pathsep)
                yield Path(folder)
        finally:
            subprocess.run([private_slurm, "stop", folder], check=True)
