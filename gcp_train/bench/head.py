"""Time and peak memory of the normalizers, beside the published algorithms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil

import torch
from torch import Tensor

from gcp_train.bench.memory import peak_bytes
from gcp_train.bench.references import PlainPooling, eigh_log, legendre_recurrence, newton_schulz
from gcp_train.bench.timing import Name, Work, median_seconds
from gcp_train.errors import InputError
from gcp_train.model.pooling import CovariancePooling, covariance
from gcp_train.normalizers import normalize
from gcp_train.settings.heads import find_head, head_options

RECURRENCE, NEWTON_SCHULZ, EIGH = "plain recurrence", "plain Newton-Schulz", "plain eigh"

# An eigendecomposition makes the host wait for the GPU, which a CUDA graph cannot record.
_NOT_CAPTURABLE = {EIGH, "mln", "mpn"}

_TURN_SECONDS = 0.15
_MOST_VALUES = 1 << 30

Contender = tuple[str, int | None]  # a name and a degree


@dataclass(frozen=True)
class Shape:
    batch: int
    channels: int
    positions: int | None  # None for ready matrices

    def __post_init__(self) -> None:
        if self.batch * self.channels * max(self.channels, self.positions or 0) > _MOST_VALUES:
            raise InputError(
                f"At {self}, a tensor has over {_MOST_VALUES:,} values, and the references keep "
                "twenty of them. Lower --batch-size."
            )

    def __str__(self) -> str:
        source = f"N = {self.positions}" if self.positions else "ready matrices"
        return f"batch {self.batch}, d = {self.channels}, {source}"


@dataclass(frozen=True)
class Row:
    name: str
    degree: int | None
    cuda_graph: bool
    milliseconds: float
    peak_megabytes: float
    speedup: dict[str, float]  # over each reference at its fastest; the recurrence at this degree

    @property
    def label(self) -> str:
        return f"{self.name} {self.degree or ''}".strip() + (", graph" if self.cuda_graph else "")


def measure(
    shape: Shape,
    heads: Sequence[Contender],
    device: torch.device,
    backward: bool = True,
    rounds: int = 5,
) -> list[Row]:
    """One row for each reference and head. On a GPU, a second one for its CUDA graph."""
    inputs = _inputs(shape, device).requires_grad_(backward)
    works = {
        contender: _work(function, inputs)
        for contender, function in _contenders(shape, heads, device).items()
    }
    timed = {(contender, False): work for contender, work in works.items()}
    if device.type == "cuda":
        timed |= {(c, True): _graphed(w) for c, w in works.items() if c[0] not in _NOT_CAPTURABLE}
    seconds = _seconds(timed, device, rounds)
    peaks = {contender: peak_bytes(work, device) for contender, work in works.items()}

    def fastest(reference: Contender) -> float:
        return min(time for (contender, _), time in seconds.items() if contender == reference)

    rows = []
    for ((name, degree), graphed), time in seconds.items():
        references = [(RECURRENCE, degree or 8), (NEWTON_SCHULZ, None), (EIGH, None)]
        speedup = {reference[0]: fastest(reference) / time for reference in references}
        rows.append(Row(name, degree, graphed, time * 1e3, peaks[name, degree] / 1e6, speedup))
    return rows


def with_degrees(names: Sequence[str], degrees: Sequence[int]) -> list[Contender]:
    """Each head at each degree, or once if it has none."""
    pairs = [
        (name, head_options(name, {"degree": k}).get("degree")) for name in names for k in degrees
    ]
    return list(dict.fromkeys(pairs))


def _contenders(
    shape: Shape, heads: Sequence[Contender], device: torch.device
) -> Mapping[Contender, Callable[[Tensor], Tensor]]:
    degrees = sorted({degree or 8 for _, degree in heads} | {8})
    plain: dict[Contender, Callable[[Tensor], Tensor]] = {
        **{(RECURRENCE, k): partial(legendre_recurrence, degree=k) for k in degrees},
        (NEWTON_SCHULZ, None): newton_schulz,
        (EIGH, None): eigh_log,
    }
    if shape.positions is None:
        return plain | {
            (name, k): partial(normalize, name=name, degree=k)
            for name, k in heads
            if find_head(name).matrix_function
        }
    return {contender: PlainPooling(function) for contender, function in plain.items()} | {
        (name, k): CovariancePooling(name, channels=shape.channels, degree=k).to(device)
        for name, k in heads
    }


def _inputs(shape: Shape, device: torch.device) -> Tensor:
    """Rectified channels-last maps, as a network's reduction gives them, or their covariances."""
    size = (shape.batch, shape.positions or shape.channels, 1, shape.channels)
    maps = torch.randn(size, generator=torch.Generator().manual_seed(0)).relu().permute(0, 3, 1, 2)
    return (maps if shape.positions else covariance(maps)).to(device)


def _work(function: Callable[[Tensor], Tensor], inputs: Tensor) -> Work:
    if not inputs.requires_grad:
        return torch.no_grad()(lambda: function(inputs))
    with torch.no_grad():
        gradient = torch.randn_like(function(inputs))
    return lambda: torch.autograd.grad(function(inputs), inputs, gradient)


def _seconds(works: Mapping[Name, Work], device: torch.device, rounds: int) -> dict[Name, float]:
    """Seconds per call. Quick work repeats within its turn, or it would pay for the cold caches
    that the previous contender leaves, and on a GPU for the synchronization.
    """
    first = median_seconds(works, device, rounds=1, warmups=0)
    repeats = {name: min(100, ceil(_TURN_SECONDS / time)) for name, time in first.items()}

    def turn(name: Name) -> None:
        for _ in range(repeats[name]):
            works[name]()

    turns = median_seconds({name: partial(turn, name) for name in works}, device, rounds, warmups=0)
    return {name: time / repeats[name] for name, time in turns.items()}


def _graphed(work: Work) -> Work:
    # Libraries must set up their handles and workspaces before the capture, on a side stream.
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            work()
    with torch.cuda.graph(graph, stream=stream):
        work()
    return graph.replay
