"""Where a rank stands among the ranks of its run."""

import os
from dataclasses import dataclass, field
from typing import Self

LOOPBACK = "127.0.0.1"


def available_cores() -> int:
    return len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Place:
    rank: int = 0
    ranks: int = 1
    local_rank: int = 0
    local_ranks: int = 1
    cores: int = field(default_factory=available_cores)
    # Where rank 0 awaits the others. None leaves the meeting to torchrun.
    meeting: tuple[str, int] | None = None

    @classmethod
    def from_torchrun(cls) -> Self | None:
        if "TORCHELASTIC_RUN_ID" not in os.environ:
            return None
        rank, ranks, local_rank, local_ranks = (
            int(os.environ[name])
            for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
        )
        return cls(rank, ranks, local_rank, local_ranks, max(1, available_cores() // local_ranks))

    @property
    def on_one_host(self) -> bool:
        named_loopback = self.meeting is not None and self.meeting[0] in {LOOPBACK, "localhost"}
        return self.ranks == self.local_ranks or named_loopback
