"""An exponential moving average of a network's weights and batch statistics."""

from copy import deepcopy

import torch
from torch.optim.swa_utils import get_ema_multi_avg_fn

from gcp_train.model.network import Network


def floating_state(network: Network) -> list[torch.Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]


class MovingAverage:
    def __init__(self, network: Network, decay: float) -> None:
        self.network = deepcopy(network).requires_grad_(False)
        self._decay = decay
        self._average, self._current = floating_state(self.network), floating_state(network)

    def update(self, step: int) -> None:
        # A short memory at first, or a short run would end near its random classifier.
        decay = min(self._decay, (1 + step) / (10 + step))
        get_ema_multi_avg_fn(decay)(self._average, self._current, None)
