"""Applies gradients, unless they are not finite. It never waits for the device."""

from typing import Any

import torch
from torch import Tensor

from gcp_train.model.network import Network
from gcp_train.settings.schema import Settings


class Optimizer:
    def __init__(
        self, network: Network, settings: Settings, device: torch.device, fp16: bool
    ) -> None:
        self._parameters = list(network.parameters())
        self._clip = settings.optimizer.clip
        self._scaler = torch.amp.GradScaler(device.type, enabled=fp16)
        groups = _groups(network, settings)
        self._optimizer: Any
        if settings.optimizer.name == "adamw":
            self._optimizer = torch.optim.AdamW(groups, fused=True)
        else:
            self._optimizer = torch.optim.SGD(groups, momentum=0.9, fused=True)
            # Left to itself, fused SGD keeps uninitialized momentum if its first step is skipped.
            for parameter in self._parameters:
                self._optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)

    def backward(self, loss: Tensor) -> None:
        self._scaler.scale(loss).backward()

    def step(self, rate: float) -> Tensor:
        """Update at the backbone's `rate`. Returns 1 if the update was skipped, else 0."""
        optimizer = self._optimizer
        for group in optimizer.param_groups:
            group["lr"] = rate * group["lr_factor"]
        self._scaler.unscale_(optimizer)
        norm = torch.nn.utils.get_total_norm(
            [p.grad for p in self._parameters if p.grad is not None]
        )
        # The fused kernels read these two on the device: skip the update, divide the gradients.
        optimizer.found_inf = (~norm.isfinite()).float()
        optimizer.grad_scale = (norm / self._clip).clamp(min=1) if self._clip else None
        optimizer.step()
        optimizer.zero_grad()
        self._scaler.update()
        return optimizer.found_inf

    def state_dict(self) -> dict[str, Any]:
        return {"optimizer": self._optimizer.state_dict(), "scaler": self._scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:  # empty if the run comes from hardware that needs no loss scaling
            self._scaler.load_state_dict(state["scaler"])


def _groups(network: Network, settings: Settings) -> list[dict[str, Any]]:
    grouped: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in network.named_parameters():
        is_new = name.partition(".")[0] in network.origin.new
        factor = settings.head_lr_factor if is_new else 1.0
        decay = settings.optimizer.weight_decay if parameter.ndim > 1 else 0.0
        grouped.setdefault((factor, decay), []).append(parameter)
    return [
        {"params": parameters, "lr_factor": factor, "weight_decay": decay}
        for (factor, decay), parameters in grouped.items()
    ]
