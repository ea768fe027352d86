"""One update of the network, from a batch of uint8 images."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.modules.batchnorm import _BatchNorm

from gcp_train.data.augment import Augmenter
from gcp_train.model.network import Network
from gcp_train.settings.schema import Settings
from gcp_train.training import hardware, parallel
from gcp_train.training.averaging import MovingAverage, floating_state
from gcp_train.training.group import Group
from gcp_train.training.optimizer import Optimizer


class Learner:
    """Holds what training changes. All that is random in a step follows from its number."""

    def __init__(self, network: Network, settings: Settings, group: Group) -> None:
        self._settings, self._group = settings, group
        device = group.device
        self.pass_size = settings.batch_size // group.ranks // settings.execution.accumulate
        network = parallel.synchronize_small_batches(network, group, self.pass_size)
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.dtype = hardware.autocast_dtype(settings.numerics.precision, device)
        self.optimizer = Optimizer(network, settings, device, self.dtype == torch.float16)
        decay = settings.optimizer.ema
        self._average = MovingAverage(network, decay) if decay else None
        self.augment = Augmenter(
            settings.augment,
            num_classes=network.architecture.num_classes,
            mean=network.mean,
            std=network.std,
            device=device,
        )
        self._frozen: bool | None = None
        self._forward: Any = None

    @property
    def final_network(self) -> Network:
        """The network that is validated and kept."""
        return self._average.network if self._average else self.network

    def begin_epoch(self, epoch: int) -> None:
        frozen = epoch < self._settings.schedule.frozen_epochs
        if frozen != self._frozen:
            self._frozen = frozen
            self._wrap()
        self.network.train()
        self.network.backbone.train(not frozen)
        if self._settings.model.freeze_batch_norm:
            for layer in self.network.modules():
                if isinstance(layer, _BatchNorm):
                    layer.eval()

    def step(self, images: Tensor, labels: Tensor, step: int, rate: float) -> Tensor:
        """Learn from this rank's share of a batch. Returns its loss, and 1 for a skipped update."""
        settings, group = self._settings, self._group
        inputs, targets = self.augment(
            images,
            labels,
            seed=settings.seed,
            step=step,
            first=group.rank * len(images),
            batch_size=settings.batch_size,
        )
        self._seed_dropout(step)
        passes = settings.execution.accumulate
        total = inputs.new_zeros(())
        parts = zip(inputs.chunk(passes), targets.chunk(passes), strict=True)
        for done, (part, part_targets) in enumerate(parts, start=1):
            with self._forward.no_sync() if done < passes and group.ranks > 1 else nullcontext():
                with self.autocast():
                    loss = cross_entropy(self._forward(part), part_targets) / passes
                self.optimizer.backward(loss)
            total += loss.detach()
        skipped = self.optimizer.step(rate)
        if self._average:
            self._average.update(step)
        return torch.stack([total, skipped])

    def begin_validation(self) -> None:
        parallel.share_statistics(self.final_network.eval(), self._group)

    @torch.no_grad()
    def logits(self, images: Tensor, exact: bool) -> Tensor:
        with hardware.true_float32() if exact else self.autocast():
            return self.final_network(self.augment.normalize(images))

    @torch.no_grad()
    def features(self, images: Tensor) -> Tensor:
        with self.autocast():
            return self.final_network.features(self.augment.normalize(images))

    def is_finite(self) -> bool:
        largest = torch.nn.utils.get_total_norm(floating_state(self.network), norm_type=torch.inf)
        return bool(largest.isfinite())

    def state_dict(self) -> dict[str, Any]:
        average = {"average": self._average.network.state_dict()} if self._average else {}
        return {"model": self.network.state_dict(), **average, **self.optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state)
        if self._average:
            self._average.network.load_state_dict(state["average"])

    def _wrap(self) -> None:
        # DDP follows the parameters that learn when it is made, so a thaw needs a new wrapper.
        self._forward = None
        self.network.backbone.requires_grad_(not self._frozen)
        wrapper: nn.Module = parallel.distribute(self.network, self._group)
        self._forward = wrapper
        if self._settings.execution.compile:
            # CUDA graphs reuse the gradients' memory, which accumulation still needs.
            graphs = self._group.device.type == "cuda" and self._settings.execution.accumulate == 1
            self._forward = torch.compile(wrapper, mode="reduce-overhead" if graphs else None)

    def autocast(self) -> torch.autocast:
        enabled = self.dtype != torch.float32
        return torch.autocast(self._group.device.type, self.dtype if enabled else None, enabled)

    def _seed_dropout(self, step: int) -> None:
        seed = hash((self._settings.seed, step, self._group.rank)) % 2**63
        torch.default_generator.manual_seed(seed)
        if self._group.device.type == "cuda":
            torch.cuda.manual_seed(seed)
