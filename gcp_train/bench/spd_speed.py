"""The time of an SPD classifier's training step (Table 14 of Chen et al.), and of the heads."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from gcp_train import spd
from gcp_train.bench.references import PlainPooling, eigh_log
from gcp_train.bench.timing import median_seconds
from gcp_train.model.pooling import CovariancePooling
from gcp_train.spd.classifier import CURVED, group_size

BATCH, CLASSES = 30, 200
HEAD_BATCH, HEAD_CHANNELS = 32, 256
HEAD_SIDES = (8, 16, 28)
LITERAL, EIGH = "literal pcm", "dense eigh"

# Seconds per step, on the authors' machine.
PUBLISHED = {
    "pcm": {32: 0.0040, 64: 0.0251, 128: 0.1013, 256: 0.3848, 512: 1.7553},
    "bwcm": {32: 0.0040, 64: 0.0225, 128: 0.1019, 256: 0.4077, 512: 1.7526},
    "lcm": {32: 0.0046, 64: 0.0303, 128: 0.1490, 256: 0.5833, 512: 2.5030},
    "lem": {32: 0.0077, 64: 0.0395, 128: 0.1832, 256: 0.7793, 512: 3.2948},
    "pem": {32: 0.0076, 64: 0.0473, 128: 0.1844, 256: 0.7853, 512: 3.4357},
    "aim": {32: 0.2380, 64: 1.0139, 128: 3.6256, 256: 14.5142, 512: 60.1918},
    "bwm": {32: 0.2377, 64: 1.1205, 128: 4.0674, 256: 16.5918, 512: 70.8647},
}


class LiteralPCM(nn.Module):
    """The `pcm` classifier as published, which factorizes every class's prototype at each step.

    Its inner products are matrix products, so the factorizations are all that it wastes.
    """

    def __init__(self, dim: int, num_classes: int, theta: float = 0.5) -> None:
        super().__init__()
        self.theta = theta
        self.prototypes = nn.Parameter(torch.eye(dim).repeat(num_classes, 1, 1))
        self.directions = nn.Parameter(torch.randn(num_classes, dim, dim) / dim)

    def forward(self, matrices: Tensor) -> Tensor:
        directions = self.directions.flatten(1)
        offsets = torch.linalg.vecdot(self._coordinates(self.prototypes), directions)
        return self._coordinates(matrices) @ directions.T - offsets

    def _coordinates(self, matrices: Tensor) -> Tensor:
        factors = torch.linalg.cholesky(matrices)
        powers = factors.diagonal(dim1=1, dim2=2) ** self.theta / (2 * self.theta)
        return factors.diagonal_scatter(powers, dim1=1, dim2=2).flatten(1)


@dataclass(frozen=True)
class StepTime:
    seconds: float
    estimated: bool = False


def step_times(
    dim: int, device: torch.device, rounds: int, all_classes: bool = False
) -> dict[str, StepTime]:
    """Forward, backward and AdamW, for each metric and for the literal `pcm`.

    `aim` and `bwm` take minutes a step on a CPU, in proportion to the classes. Unless
    `all_classes`, they are timed once, on fewer classes, and scaled up.
    """
    samples = torch.randn(BATCH, dim, 2 * dim, device=device)
    matrices = samples @ samples.mT / (2 * dim)
    flat = [metric for metric in spd.METRICS if metric not in CURVED]
    models: dict[str, nn.Module] = {metric: spd.Classifier(dim, CLASSES, metric) for metric in flat}
    models[LITERAL] = LiteralPCM(dim, CLASSES)
    steps = {name: _training_step(model, matrices, CLASSES) for name, model in models.items()}
    times = {name: StepTime(t) for name, t in median_seconds(steps, device, rounds, 1).items()}

    # At least two groups, since a single one is not recomputed in the backward pass.
    classes = CLASSES if all_classes else min(CLASSES, 2 * group_size(matrices))
    steps = {m: _training_step(spd.Classifier(dim, classes, m), matrices, classes) for m in CURVED}
    for name, seconds in median_seconds(steps, device, 1, int(device.type != "cpu")).items():
        times[name] = StepTime(seconds * CLASSES / classes, estimated=classes < CLASSES)
    return times


def _training_step(model: nn.Module, matrices: Tensor, classes: int) -> Callable[[], None]:
    labels = torch.randint(classes, matrices.shape[:1], device=matrices.device)
    # So small a rate keeps the literal form's prototypes positive definite.
    optimizer = torch.optim.AdamW(model.to(matrices.device).parameters(), lr=1e-6, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(matrices), labels).backward()
        optimizer.step()

    return step


def head_times(side: int, device: torch.device, rounds: int) -> dict[str, float]:
    """Seconds from a side×side feature map to the triangle and back, beside the dense `eigh`."""
    maps = torch.randn(HEAD_BATCH, HEAD_CHANNELS, side, side, device=device).relu().requires_grad_()
    gradient = torch.randn(HEAD_BATCH, HEAD_CHANNELS * (HEAD_CHANNELS + 1) // 2, device=device)
    heads: dict[str, Callable[[Tensor], Tensor]] = {
        name: CovariancePooling(name) for name in ("pcm", "bwcm", "lcm")
    }
    heads[EIGH] = PlainPooling(eigh_log)

    def both_passes(head: Callable[[Tensor], Tensor]) -> None:
        torch.autograd.grad(head(maps), maps, gradient)

    return median_seconds({n: partial(both_passes, h) for n, h in heads.items()}, device, rounds)
