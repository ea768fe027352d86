"""Chooses the device and the precision, and sets torch up for them."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from gcp_train.errors import InputError
from gcp_train.settings.schema import Settings
from gcp_train.training.place import Place

_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


def uses_gpus(settings: Settings) -> bool:
    if settings.device != "auto":
        return settings.device == "cuda"
    return not settings.processes and bool(settings.gpus or torch.cuda.device_count())


def require_gpus(count: int) -> None:
    if count > (present := torch.cuda.device_count()):
        advice = "Lower --gpus" if present else "Run `gcp-train doctor`"
        raise InputError(
            f"The run needs {count} GPU(s) on this machine, and torch sees {present}. "
            f"{advice}, or train on CPUs with --processes N."
        )


def set_up(settings: Settings, place: Place) -> torch.device:
    """This rank's device, ready for use."""
    torch.set_num_threads(place.cores)
    if not uses_gpus(settings):
        keep_freed_memory()
        return torch.device("cpu")
    require_gpus(place.local_ranks)
    if settings.execution.deterministic:
        os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
        torch.use_deterministic_algorithms(True)
    torch.backends.cudnn.benchmark = not settings.execution.deterministic
    torch.cuda.set_device(place.local_rank)
    return torch.device("cuda", place.local_rank)


def keep_freed_memory() -> None:
    """glibc gives large tensors back to the kernel, and each step then faults them in again."""
    trim_threshold, mmap_max = -1, -4  # from malloc.h
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(mmap_max, 0)
    mallopt(trim_threshold, -1)


def loader_workers(settings: Settings, place: Place, device: torch.device) -> int:
    if settings.execution.workers is not None:
        return settings.execution.workers
    # A GPU's rank needs one core to launch kernels. A CPU's needs nearly all for the model.
    return max(1, place.cores - 1) if device.type == "cuda" else place.cores // 4


@contextmanager
def true_float32() -> Iterator[None]:
    """Keep cuDNN from rounding convolutions to TF32, so that a score is the same on any device."""
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = before


def autocast_dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision != "auto":
        return _DTYPES[precision]
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
