"""Draws which classes are taken for which."""

from pathlib import Path

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from gcp_train.inference.scoring import Evaluation

_MOST_NAMED = 200
# With more classes than this, neighbours share a cell.
_MOST_CELLS = 1000


def plot(evaluation: Evaluation, path: Path) -> None:
    classes = evaluation.classes
    count, named = len(classes), len(classes) <= _MOST_NAMED
    edges = np.linspace(-0.5, count - 0.5, min(count, _MOST_CELLS) + 1)
    counts, _, _ = np.histogram2d(evaluation.labels, evaluation.predictions, edges)
    percent = 100 * counts / counts.sum(1, keepdims=True).clip(min=1)

    inches = 5 + 0.11 * count if named else 12
    figure = Figure(figsize=(inches + 1, inches), layout="constrained")
    axes = figure.subplots()
    # The root brings out the rare mistakes.
    image = axes.imshow(
        percent,
        cmap="Blues",
        norm=PowerNorm(0.5, 0, 100),
        extent=(edges[0], edges[-1], edges[-1], edges[0]),
        interpolation="nearest",
    )
    figure.colorbar(image, label="% of the true class", shrink=0.5)
    scores = evaluation.scores
    title = f"Top-1 {scores.top1:.2f}% on {scores.images:,} images"
    axes.set(title=title, xlabel="predicted class", ylabel="true class")
    if named:
        names = [name if len(name) <= 32 else f"{name[:31]}…" for name in classes]
        axes.set_xticks(range(count), names, rotation=90, fontsize=7, parse_math=False)
        axes.set_yticks(range(count), names, fontsize=7, parse_math=False)
    figure.savefig(path, dpi=150)
