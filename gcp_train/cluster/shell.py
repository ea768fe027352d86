"""The shell text that surrounds a job. Users' paths enter it only quoted."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path
from shlex import join, quote

from gcp_train.errors import InputError
from gcp_train.settings.profile import Profile

STAGE_TO = "GCP_TRAIN_STAGE_TO"


def check_folder(out: Path) -> None:
    """SLURM and submitit read these characters in a log's path as patterns, with no escape."""
    if found := re.search(r"[%\\\n]", str(out)):
        raise InputError(f"Jobs cannot log to a path with {found[0]!r} in it: {out}. Change --out.")


def setup(profile: Profile) -> list[str]:
    lines = list(profile.setup)
    if profile.stage_to:
        # Variables such as $TMPDIR take their value in the job. All else is text.
        parts = re.split(r"\$\{?(\w+)\}?", profile.stage_to)
        words = (f'"${{{p}:?}}"' if i % 2 else p and quote(p) for i, p in enumerate(parts))
        lines.append(f"export {STAGE_TO}={''.join(words)}")
        if profile.container.image:  # a folder must exist before it is mounted
            each_node = "srun --ntasks=$SLURM_JOB_NUM_NODES --ntasks-per-node=1"
            lines.append(f'{each_node} mkdir -p "${STAGE_TO}"')
    return lines


def python(code: Path, profile: Profile, folders: Iterable[Path], gpus: bool) -> str:
    """What follows srun's options: Python, started in the snapshot to import from there."""
    container = profile.container
    interpreter = "python" if container.image else sys.executable
    command = join(["env", "-C", str(code), "-u", "PYTHONSAFEPATH", interpreter])
    if not container.image:
        return command

    paths = dict.fromkeys(str(path) for path in [*folders, *container.mounts])
    for path in paths:
        if found := re.search(r"""[,:"]""", path):
            raise InputError(f"A container cannot mount a path with {found[0]!r} in it: {path}.")
    words = [*map(quote, paths), *([f'"${STAGE_TO}"'] if profile.stage_to else [])]
    mounts = ",".join(f"{word}:{word}" for word in words)
    image = quote(container.image)
    if container.runtime == "pyxis":
        return f"--container-image={image} --container-mounts={mounts} {command}"
    return f"apptainer exec{' --nv' if gpus else ''} --bind {mounts} {image} {command}"


def teardown(folder: Path, retries: int) -> list[str]:
    """Requeues from the batch script, which outlives a dead rank and runs outside any container.

    The ranks say what they want through marks, since srun reports only the worst exit status.
    """
    return f"""\
status=$?
marks={quote(str(folder))}/$SLURM_JOB_ID
if [[ -e $marks.paused ]]; then
    rm "$marks.paused"
elif ((status == 0)) || [[ -e $marks.hopeless ]]; then
    exit $status
else
    echo "exit status $status" >> "$marks.faults" || exit $status
    (($(wc -l < "$marks.faults") <= {retries})) || exit $status
fi
# The plain id of an array's last job stands for the whole array.
job=${{SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}}${{SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}}
for _ in 1 2 3 4 5; do  # a busy controller may not answer
    if state=$(squeue --noheader --format=%T --jobs="$job"); then
        # Requeueing a cancelled job would revive it.
        [[ $state != RUNNING ]] || scontrol requeue "$job" && break
    fi
    sleep 5
done
exit $status
""".splitlines()
