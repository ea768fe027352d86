import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

# Rank 1 finds rank 0 under the first node's name, as with submitit's MASTER_ADDR.
RENDEZVOUS = """
import os, socket, subprocess, time
master = subprocess.getoutput('scontrol show hostnames "$SLURM_JOB_NODELIST"').split()[0]
if os.environ["SLURM_PROCID"] == "0":
    server = socket.create_server((master, 0))
    os.symlink(str(server.getsockname()[1]), "port")
    print(os.environ["SLURMD_NODENAME"], "heard", server.accept()[0].recv(99).decode())
    print("on", socket.gethostbyname(socket.gethostname()))
else:
    while not os.path.islink("port"):
        time.sleep(0.05)
    peer = socket.create_connection((master, int(os.readlink("port"))))
    peer.sendall(os.environ["SLURMD_NODENAME"].encode())
"""

UNDER_ANOTHER_NAME = """
set -eu
hostname workstation
mount --bind hosts /etc/hosts
cluster=$(mktemp -d /tmp/slurm-XXXXXX)
eval "$("$1" start "$cluster")"
trap '"$1" stop "$cluster"; rm -r "$cluster"' EXIT
sbatch --nodes=2 --output=output --wrap='srun "$PYTHON" rendezvous.py; touch done'
timeout 40 sh -c 'until [ -e done ]; do sleep 0.1; done'
"""


def listening_addresses(pid):
    """The addresses of a process's listening TCP sockets, in the kernel's hexadecimal."""
    held = {os.path.realpath(link) for link in Path(f"/proc/{pid}/fd").iterdir()}
    inodes = set(re.findall(r"socket:\[(\d+)]", " ".join(held)))
    tables = Path("/proc/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()]
    return {row[1].split(":")[0] for row in rows if row[3] == "0A" and row[9] in inodes}


def test_the_daemons_and_srun_listen_on_loopback_only(slurm):
    task = ["srun", "sh", "-c", "echo started; cat"]
    with subprocess.Popen(task, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as srun:
        srun.stdout.readline()
        pids = [srun.pid, *(int(file.read_text()) for file in slurm.glob("slurm*.pid"))]
        addresses = [listening_addresses(pid) for pid in pids]
    loopback = f"{socket.htonl(socket.INADDR_LOOPBACK):08X}"
    assert addresses == [{loopback}] * 4


def test_a_job_spans_two_nodes_where_the_host_name_resolves_to_127_0_1_1(private_slurm, tmp_path):
    unshare = ["unshare", "--uts", "--mount"]
    if os.geteuid() != 0:
        unshare += ["--map-current-user", "--keep-caps"]
    (tmp_path / "hosts").write_text("127.0.0.1 localhost\n127.0.1.1 workstation\n")
    (tmp_path / "rendezvous.py").write_text(RENDEZVOUS)
    probe = [*unshare, "sh", "-c", "hostname workstation && mount --bind hosts /etc/hosts"]
    if subprocess.run(probe, cwd=tmp_path).returncode:
        pytest.skip("this user may not make UTS and mount namespaces")

    script = [*unshare, "bash", "-c", UNDER_ANOTHER_NAME, "bash", private_slurm]
    subprocess.run(script, cwd=tmp_path, env={**os.environ, "PYTHON": sys.executable}, check=True)

    assert (tmp_path / "output").read_text() == "127.0.0.1 heard localhost\non 127.0.1.1\n"
