"""Spreads a network over the ranks."""

import warnings
from typing import cast

import torch
import torch.distributed as dist
from timm.layers import convert_sync_batchnorm
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from gcp_train.model.network import Network
from gcp_train.training.group import Group

# Below this many images on each GPU, batch norm takes its statistics from all of them.
SMALL_BATCH = 32


def synchronize_small_batches(network: Network, group: Group, images: int) -> Network:
    if group.device.type == "cuda" and group.ranks > 1 and images < SMALL_BATCH:
        # torch's converter would drop the activations that timm fuses into its norm layers.
        return cast(Network, convert_sync_batchnorm(network))
    return network


def distribute(network: Network, group: Group) -> nn.Module:
    """A wrapper that averages gradients during the backward pass. Leaves eval mode on."""
    if group.ranks == 1:
        return network
    # Training never reads running statistics, so they are shared only for validation.
    with warnings.catch_warnings():  # torch 2.11 lacks the option that is to replace this one
        warnings.filterwarnings("ignore", "`broadcast_buffers` is deprecated")
        wrapper = DistributedDataParallel(
            network, broadcast_buffers=False, gradient_as_bucket_view=True
        )
    # DDP regroups its buckets after its first backward pass, which changes the order of the sums.
    # With that pass rehearsed, a resumed run adds as an undisturbed one does.
    size = network.image_size
    wrapper.eval()(torch.zeros(1, 3, size, size, device=group.device)).sum().backward()
    network.zero_grad()
    return wrapper


def share_statistics(network: Network, group: Group) -> None:
    """Give every rank the batch statistics of rank 0, which are the ones that get saved."""
    if group.ranks > 1:
        buffers = [buffer for buffer in network.buffers() if buffer.is_floating_point()]
        if buffers:
            flat = torch.cat([buffer.flatten() for buffer in buffers])
            dist.broadcast(flat, src=0)
            for buffer, values in zip(
                buffers, flat.split([b.numel() for b in buffers]), strict=True
            ):
                buffer.copy_(values.view(buffer.shape))
