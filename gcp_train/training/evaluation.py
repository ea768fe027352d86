"""Exact accuracy: counts are added over the ranks, and divided once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from gcp_train.training.group import Group


@dataclass(frozen=True)
class Scores:
    top1: float
    top5: float
    validation_loss: float
    images: int


def evaluate(
    classify: Callable[[Tensor], Tensor], batches: Iterable[tuple[Tensor, Tensor]], group: Group
) -> Scores:
    """Scores in percent, over the batches of all ranks. They may differ in number."""
    sums = torch.zeros(3, dtype=torch.float64, device=group.device)
    seen = 0
    for images, labels in batches:
        logits = classify(images).float()
        hits = logits.topk(min(5, logits.shape[1])).indices == labels[:, None]
        loss = cross_entropy(logits, labels, reduction="sum")
        sums += torch.stack([hits[:, 0].sum(), hits.sum(), loss])
        seen += len(labels)
    top1, top5, total_loss, count = group.sum([*sums.tolist(), seen])
    divisor = max(count, 1)
    return Scores(100 * top1 / divisor, 100 * top5 / divisor, total_loss / divisor, int(count))
