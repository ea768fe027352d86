"""Train SPDNet and GyroSPD with each SPD classifier, and print their test accuracy.

    python examples/spd_classifiers.py            # covariance descriptors of the demo's photographs
    python examples/spd_classifiers.py data.npz   # np.savez("data.npz", matrices=X, labels=y)

`matrices` is (n, d, d), and `labels` holds n numbers or names. A boolean array `test` marks the
held-out samples; without it, a random quarter of each class is held out.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from gcp_train import spd
from gcp_train.data.patches import write_patches


def descriptor(path: Path) -> np.ndarray:
    """The covariance, over an image's pixels, of colour and of first and second derivatives."""
    colour = np.asarray(Image.open(path), dtype=float).transpose(2, 0, 1)
    dy, dx = np.gradient(colour.mean(0))
    channels = np.stack([*colour, *np.abs([dy, dx, *np.gradient(dy), np.gradient(dx, axis=1)])])
    covariance = np.cov(channels.reshape(len(channels), -1))
    # A grey photograph has three equal channels, so it needs a ridge to be positive definite.
    return covariance + 1e-3 * np.trace(covariance) * np.eye(len(channels))


def demo_arrays() -> dict[str, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        write_patches(Path(folder))
        paths = sorted(Path(folder).glob("*/*/*.png"))
        return {
            "matrices": np.stack([descriptor(path) for path in paths]),
            "labels": np.array([path.parent.name for path in paths]),
            "test": np.array([path.parts[-3] == "val" for path in paths]),
        }


def tensors(arrays: dict[str, np.ndarray]) -> tuple[Tensor, Tensor, Tensor]:
    """The matrices, their class numbers, and which of them are held out."""
    if not {"matrices", "labels"} <= arrays.keys():
        raise ValueError("Save the arrays as np.savez(FILE, matrices=X, labels=y).")
    matrices = torch.tensor(arrays["matrices"], dtype=torch.float64)
    labels = torch.tensor(np.unique(arrays["labels"].ravel(), return_inverse=True)[1])
    if "test" in arrays:
        test = torch.tensor(arrays["test"].ravel())
    else:
        order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
        test = torch.zeros(len(labels), dtype=torch.bool)
        test[order[labels[order].argsort(stable=True)][::4]] = True
    if matrices.ndim != 3 or not len(matrices) == len(labels) == len(test):
        raise ValueError("`matrices` must be (n, d, d), with n `labels` and n entries in `test`.")
    if test.dtype != torch.bool or test.all() or not test.any():
        raise ValueError("`test` must be boolean, and hold out some samples but not all.")
    spd.geometry("lcm").assert_check_point(matrices)
    # The Cholesky geometries depend on the unit of measurement; here it makes the diagonal near 1.
    return matrices / matrices[~test].diagonal(dim1=1, dim2=2).mean(), labels, test


def network(backbone: str, metric: str, dim: int, classes: int) -> nn.Module:
    if backbone == "GyroSPD":
        translation = spd.GyroBlock(dim, spd.geometry("pcm"))
        return nn.Sequential(translation, spd.Classifier(dim, classes, metric))
    reduced = max(1, 3 * dim // 4)
    return nn.Sequential(spd.SPDNetBlock(dim, reduced), spd.Classifier(reduced, classes, metric))


def train(model: nn.Module, matrices: Tensor, labels: Tensor, epochs: int, lr: float) -> None:
    block, classifier = model.double().children()
    optimizer = torch.optim.AdamW(classifier.parameters(), lr)
    # AdamW moves every entry by about its rate, which moves a whole matrix by d times as much.
    optimizer.add_param_group({"params": block.parameters(), "lr": lr / matrices.shape[-1]})
    for _ in range(epochs):
        for batch in torch.randperm(len(labels)).split(30):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(matrices[batch]), labels[batch]).backward()
            optimizer.step()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--metrics", nargs="+", choices=spd.METRICS, default=spd.METRICS)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--lr", type=float, default=0.03)
    args = parser.parse_args()
    if args.file and args.file.suffix != ".npz":
        parser.error("give a file written by np.savez(FILE, matrices=X, labels=y)")
    matrices, labels, test = tensors(dict(np.load(args.file)) if args.file else demo_arrays())

    print(f"Accuracy in percent on {int(test.sum())} held-out matrices, from one seed")
    for backbone in ("SPDNet", "GyroSPD"):
        for metric in args.metrics:
            torch.manual_seed(0)
            model = network(backbone, metric, matrices.shape[-1], int(labels.max()) + 1)
            train(model, matrices[~test], labels[~test], args.epochs, args.lr)
            with torch.no_grad():
                correct = model(matrices[test]).argmax(1) == labels[test]
            print(f"{backbone:8} {metric:5} {100 * correct.double().mean():5.1f}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (ValueError, OSError) as error:
        sys.exit(str(error))
