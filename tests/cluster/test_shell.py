"""The end of the batch script, with stand-ins for the controller's worse moments."""

import subprocess

import pytest

from gcp_train.cluster.shell import teardown

# squeue answers from its second call on.
CONTROLLER = """
SLURM_JOB_ID=7
squeue() { [[ -e asked ]] && echo %s || ! touch asked; }
scontrol() { echo "$@"; }
sleep() { :; }
false
"""


def ending(folder, state="RUNNING"):
    script = CONTROLLER % state + "\n".join(teardown(folder, retries=2))
    return subprocess.run(["bash", "-c", script], cwd=folder, capture_output=True, text=True).stdout


def test_faults_are_retried_a_bounded_number_of_times(tmp_path):
    assert [ending(tmp_path) for _ in range(4)] == ["requeue 7\n", "requeue 7\n", "", ""]


@pytest.mark.parametrize("state", ["COMPLETING", "CANCELLED"])
def test_a_cancelled_job_stays_so(tmp_path, state):
    assert ending(tmp_path, state) == ""


def test_faults_that_cannot_be_counted_are_not_retried(tmp_path):
    (tmp_path / "7.faults").mkdir()
    assert ending(tmp_path) == ""
