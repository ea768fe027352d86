"""Each normalizer's scalar function, drawn over the spectrum that it meets."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from gcp_train.bench.fidelity import Fidelity
from gcp_train.model.pooling import CovariancePooling

_SMALLEST = 1e-6


def plot(fidelity: Fidelity, heads: dict[str, CovariancePooling], eps: float, path: Path) -> None:
    figure = Figure(figsize=(8, 6), layout="constrained")
    curves, histogram = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    x = np.geomspace(_SMALLEST, 1, 400)
    curves.plot(x, np.log(x + eps), color="0.8", linewidth=5, label=f"log(x + {eps:g})")
    for label, head in heads.items():
        rise, _ = head.normalizer.rise.value(torch.from_numpy(x).reshape(-1, 1, 1))
        error = fidelity.errors[label].mean()
        curves.plot(
            x,
            head.normalizer.at_zero + rise.flatten().numpy(),
            label=f"{label}: {100 * error:.3g}%",
        )
    curves.set(xscale="log", xlim=(_SMALLEST, 1), ylabel="f(x)")
    curves.legend(title="mean relative error", fontsize=8, ncols=2)

    shares = fidelity.spectra.flatten()
    weights = np.full_like(shares, 100 / len(shares))
    histogram.hist(shares, np.geomspace(_SMALLEST, 1, 61).tolist(), weights=weights, color="0.5")
    histogram.set(xlabel="eigenvalue x, as a share of the trace", ylabel="% of eigenvalues")
    histogram.set_title(
        f"{np.mean(shares < _SMALLEST):.0%} more are smaller still, or zero", loc="left", size=9
    )
    figure.savefig(path, dpi=150)
