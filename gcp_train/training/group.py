"""The ranks of one run, and what they do together besides reducing gradients."""

import os
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from gcp_train.errors import InputError
from gcp_train.training.place import LOOPBACK, Place

T = TypeVar("T")

# Nodes stage their data at different speeds. Once they train, the watchdog is the limit.
_TIMEOUT = timedelta(hours=1)


@dataclass(frozen=True)
class Group:
    """Its messages go from host to host, through gloo, and so never wait for a GPU."""

    rank: int
    ranks: int
    device: torch.device
    hosts: Any = None

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def start_sum(self, values: Sequence[float]) -> Callable[[], list[float]]:
        """Begin to add `values` over the ranks. The function returned waits for the totals."""
        totals = torch.tensor(values, dtype=torch.float64)
        work = dist.all_reduce(totals, group=self.hosts, async_op=True) if self.hosts else None

        def finish() -> list[float]:
            if work:
                work.wait()
            return totals.tolist()

        return finish

    def sum(self, values: Sequence[float]) -> list[float]:
        return self.start_sum(values)()

    def from_leader(self, work: Callable[[], T]) -> T:
        """Do `work` on rank 0 alone. Every rank gets its result, or its refusal."""
        message: list[Any] = [None]
        if self.leads:
            try:
                message = [work()]
            except InputError as refusal:
                message = [refusal]
        if self.hosts:
            dist.broadcast_object_list(message, src=0, group=self.hosts)
        if isinstance(message[0], InputError):
            raise message[0]
        return message[0]

    def leave(self) -> None:
        """Wait for all ranks, then part. Not after a fault, when some may be gone."""
        if self.hosts:
            self.sum([0])
            dist.destroy_process_group()


def join(place: Place, device: torch.device) -> Group:
    if place.ranks == 1:
        return Group(0, 1, device)
    if place.on_one_host:
        os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    elif interface := outward_interface():
        os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    dist.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        store=_store(place),
        rank=place.rank,
        world_size=place.ranks,
        timeout=_TIMEOUT,
    )
    return Group(place.rank, place.ranks, device, dist.new_group(backend="gloo", timeout=_TIMEOUT))


def outward_interface(routes: Path = Path("/proc/net/route")) -> str | None:
    """The default route's, if the host's name would have gloo give the others a loopback address.

    Debian and Ubuntu resolve it to 127.0.1.1.
    """
    with suppress(socket.gaierror):  # gloo takes loopback for a name that it cannot resolve
        if not socket.gethostbyname(socket.gethostname()).startswith("127."):
            return None
    rows = [line.split() for line in routes.read_text().splitlines()[1:]]
    # By destination, of which the default's is zero.
    return min(rows, key=lambda row: row[1])[0] if rows else None


def _store(place: Place) -> dist.Store | None:
    if place.meeting is None:
        return None
    host, port = place.meeting
    listener = None
    if place.on_one_host:
        host = LOOPBACK
        # Left to itself, torch's store listens on every interface.
        listener = socket.create_server((host, port)).detach() if place.rank == 0 else None
    return dist.TCPStore(
        host, port, place.ranks, place.rank == 0, _TIMEOUT, master_listen_fd=listener
    )
