"""Says what an exception means for the run, in words that a user can act on."""

import errno
import re

import torch
import torch.distributed as dist

from gcp_train.errors import InputError
from gcp_train.settings.schema import Settings
from gcp_train.training.outcome import DivergenceError, Outcome

_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_PEER_GONE = re.compile("by peer|Broken pipe|remote process exited", re.IGNORECASE)


def lost_peer(error: Exception) -> bool:
    """Whether this rank only suffers from another's fault."""
    return isinstance(error, dist.DistNetworkError) or (
        isinstance(error, RuntimeError) and bool(_PEER_GONE.search(str(error)))
    )


def explain(error: Exception, settings: Settings) -> tuple[Outcome, str]:
    if isinstance(error, DivergenceError):
        return Outcome.DIVERGED, f"{error} Lower --lr, or set --optimizer.clip."
    if isinstance(error, InputError):
        return Outcome.FAILED, str(error)
    if isinstance(error, torch.OutOfMemoryError | MemoryError) or "allocate memory" in str(error):
        return Outcome.FAILED, (
            f"Out of memory. Set --execution.accumulate {2 * settings.execution.accumulate}, "
            "which keeps the batch size, or spread the batch over more --gpus."
        )
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        return Outcome.FAILED, (
            f"There is no room left for {settings.out} ({error.strerror}). Free some, and the same "
            "command resumes from the last checkpoint."
        )
    return Outcome.CRASHED, f"{type(error).__name__}: {error}"
