"""Learning curves as SVG coordinates. A plotting library would take seconds for a large sweep."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gcp_train.results.run_folder import Record

WIDTH, HEIGHT = 480, 260
CURVES = {"top1": "Validation top-1 (%)", "loss": "Training loss"}
_MOST_POINTS = 200


@dataclass(frozen=True)
class Curve:
    row: int
    """The place of its row in the table, which decides its colour."""
    label: str
    finished: bool
    epochs: np.ndarray
    mean: np.ndarray
    std: np.ndarray


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: list[float]

    def share(self, values: np.ndarray | float) -> np.ndarray | float:
        return (values - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    curves: list[Curve]

    def line(self, curve: Curve) -> str:
        # The first point comes twice, so that a single epoch shows as a dot.
        return self._points(np.r_[curve.epochs[0], curve.epochs], np.r_[curve.mean[0], curve.mean])

    def band(self, curve: Curve) -> str:
        outline = np.r_[curve.mean + curve.std, (curve.mean - curve.std)[::-1]]
        return self._points(np.r_[curve.epochs, curve.epochs[::-1]], outline)

    def _points(self, epochs: np.ndarray, values: np.ndarray) -> str:
        heights = np.clip(self.y.share(values), -100, 100)  # browsers draw far points wrongly
        points = np.c_[WIDTH * self.x.share(epochs), HEIGHT * (1 - heights)]
        return "%.1f,%.1f " * len(points) % tuple(points.ravel().tolist())


def by_epoch(metrics: Sequence[Record], name: str) -> dict[int, float]:
    """A run's finite values of one metric."""
    values = ((line["epoch"], line.get(name)) for line in metrics)
    return {int(epoch): v for epoch, v in values if v is not None and math.isfinite(v)}


def curve(row: int, label: str, finished: bool, seeds: list[Mapping[int, float]]) -> Curve | None:
    """Mean and sample deviation over the seeds, at the epochs that all of them have."""
    epochs = sorted(set.intersection(*map(set, seeds))) if seeds else []
    if not epochs:
        return None
    epochs = epochs[:: -math.ceil(len(epochs) / _MOST_POINTS)][::-1]
    values = np.array([[seed[epoch] for epoch in epochs] for seed in seeds], float)
    std = values.std(0, ddof=1) if len(seeds) > 1 else np.zeros(len(epochs))
    return Curve(row, label, finished, np.array(epochs), values.mean(0), std)


def chart(title: str, curves: list[Curve]) -> Chart:
    # A diverging loss would flatten every other curve, so finished runs set the scale.
    scale = [curve for curve in curves if curve.finished] or curves
    low = min((curve.mean - curve.std).min() for curve in scale)
    high = max((curve.mean + curve.std).max() for curve in scale)
    margin = 0.04 * ((high - low) or abs(high) or 1)
    last = max(2, *(curve.epochs[-1] for curve in curves))
    return Chart(title, _axis(1, last, finest=1), _axis(low - margin, high + margin), curves)


def _axis(low: float, high: float, finest: float = 0) -> Axis:
    """With at most 8 ticks, at multiples of 1, 2 or 5 times a power of ten."""
    least = max((high - low) / 7, finest)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
    multiples = range(math.ceil(low / step), math.floor(high / step) + 1)
    return Axis(low, high, [multiple * step for multiple in multiples])
