"""The head benchmark as a figure."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from gcp_train.bench.head import Row, Shape


def plot(results: Mapping[Shape, Sequence[Row]], path: Path) -> None:
    """One panel per shape, with a bar for each row; the references are grey."""
    height = 1 + 0.22 * max(map(len, results.values()))
    figure = Figure(figsize=(5 * len(results), height), layout="constrained")
    panels = figure.subplots(1, len(results), squeeze=False)[0]
    for panel, (shape, rows) in zip(panels, results.items(), strict=True):
        colours = ["0.65" if row.name in row.speedup else "C0" for row in rows]
        times = [row.milliseconds for row in rows]
        bars = panel.barh([row.label for row in rows], times, color=colours)
        panel.bar_label(bars, fmt="%.3g", padding=2, fontsize=8)
        panel.set(title=str(shape), xlabel="milliseconds", xlim=(0, 1.12 * max(times)))
        panel.set_ylim(len(rows) - 0.4, -0.6)
    figure.savefig(path, dpi=150)
