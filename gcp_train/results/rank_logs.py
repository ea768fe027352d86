"""How each rank's log opens and closes, and what the logs together say about a failure."""

import os
import re
from pathlib import Path

from gcp_train.results.run_folder import RunFolder

STARTED = "Started"
# An attempt that ends by its own will says so in one of these ways.
FINISHED = "Finished"
STOPPED = "Stopped"
FAILED = "Failed:"
LOST_PEER = "Lost contact with another rank."

_HUNG = "Timeout ("  # faulthandler's first words
_TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3}"
_EVENT = re.compile(
    rf"^(?:({_TIME}) ({'|'.join(map(re.escape, (STARTED, FINISHED, STOPPED, FAILED, LOST_PEER)))})"
    rf"(.*)|({re.escape(_HUNG)}))",
    re.MULTILINE,
)


def tail(path: Path) -> str:
    """The end of a log, which may be missing."""
    if not path.exists():
        return ""
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - (1 << 16)))
        return file.read().decode(errors="replace")


def diagnose(folder: RunFolder, ranks: int) -> str | None:
    """Why the last attempt failed, or None if it was only stopped.

    One rank's fault brings all down, so the cause lies with the rank that failed first on its own,
    or else with the one that fell silent.
    """
    failures, silent, hung = [], [], []
    for rank in range(ranks):
        events = _EVENT.findall(tail(folder.log(rank)))
        time, event, detail, timeout = events[-1] if events else ("", STARTED, "", "")
        if event == FAILED:
            failures.append((time, f"Rank {rank}: {detail.strip()}"))
        elif event == STARTED:
            silent.append(rank)
        elif timeout:
            hung.append(rank)
    if failures:
        return min(failures)[1]
    if silent and hung:
        return f"Rank {silent[0]} hung or lost its node, and the others gave up waiting."
    if hung:
        return (
            f"Rank {hung[0]} made no progress within execution.hang_minutes. "
            f"Its stack is in {folder.log(hung[0])}."
        )
    if silent:
        # On GPUs, the survivors too are killed before they can say anything.
        who = f"Rank {silent[0]}" if len(silent) == 1 else f"One of {len(silent)} silent ranks"
        return (
            f"{who} was killed or lost its node. If it ran out of host memory, raise "
            "memory_gb_per_rank in the cluster profile."
        )
    return None
