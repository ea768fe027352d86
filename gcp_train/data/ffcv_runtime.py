"""FFCV 1.0.2, made safe to run inside a trainer. All that reaches into its internals is here."""

import threading
from collections.abc import Callable, Generator
from functools import cache
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numba
import numpy as np
import torch

from gcp_train.data.beton import Beton
from gcp_train.errors import InputError

# On import, FFCV sets torch to one thread and spends seconds compiling a Dict of two entries.
_threads = torch.get_num_threads()
try:
    with patch("numba.typed.Dict", dict):
        import ffcv
        from ffcv.libffcv import ctypes_imdecode
        from ffcv.loader import epoch_iterator
        from ffcv.memory_managers.os_cache import OSCacheContext, OSCacheManager
        from ffcv.pipeline import PipelineSpec, compiler
        from ffcv.pipeline.allocation_query import AllocationQuery
        from ffcv.pipeline.compiler import Compiler
        from ffcv.pipeline.operation import Operation
except (ImportError, OSError) as error:
    raise InputError(
        f"FFCV does not load on this machine ({error}). Every node needs its OpenCV and "
        "TurboJPEG libraries. Install them, or give the images themselves to --data."
    ) from error
finally:
    torch.set_num_threads(_threads)

__all__ = ["AllocationQuery", "Operation", "ctypes_imdecode", "open_file", "run"]

# It would set torch's thread count again in every epoch.
compiler.ch = SimpleNamespace(set_num_threads=lambda count: None)
# Its thread never selects a device, so it stays off the GPU and the loader makes the copies.
epoch_iterator.IS_CUDA = False


def open_file(beton: Beton, decoder: Operation, threads: int) -> ffcv.Loader:
    """An FFCV Loader that passes the file's images through `decoder`."""
    threads = min(threads, numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    with (
        patch("ffcv.loader.loader.OSCacheManager", _MappedFile),
        patch.object(Compiler, "compile", lambda code: _compiled(code, parallel=threads > 1)),
    ):
        loader = ffcv.Loader(
            str(beton.path),
            batch_size=1,
            num_workers=threads,
            os_cache=True,
            seed=0,  # or it draws one from NumPy's global generator
            indices=[],
            pipelines={"image": PipelineSpec("image", decoder), "label": None},
        )
    # Each run brings its own table, so FFCV's copy of the index can go.
    loader.reader.alloc_table = None
    loader.reader.metadata = loader.graph.metadata = {"f0": None}
    return loader


def run(loader: ffcv.Loader, table: np.ndarray, batch_size: int) -> Generator[Any, None, None]:
    """The decoder's result for each batch of rows of `table`, which replaces the file's index.

    A result lies in a ring of buffers, and lasts only until the next is taken.
    """
    loader.batch_size, loader.reader.metadata = batch_size, {"f0": table}
    epoch = _Epoch(loader, np.arange(len(table)))
    try:
        for (result,) in epoch:
            yield result
        if epoch.error:
            raise epoch.error
    finally:
        epoch.stop()


@cache
def _compiled(code: Callable[..., Any], parallel: bool) -> Callable[..., Any]:
    """Once for all Loaders, where FFCV would compile for each."""
    return numba.njit(code, nogil=True, parallel=parallel)


class _MappedFile(OSCacheManager):
    """Leaves out the tables of pages, which cost seconds and 670 MB on ImageNet."""

    def __init__(self, reader: Any) -> None:
        self.reader = reader
        self.ptrs = self.sizes = None
        self.context = OSCacheContext(self)

    def compile_reader(self) -> None:
        return None


class _Epoch(epoch_iterator.EpochIterator):
    """FFCV's thread, which here reports its errors and can be stopped."""

    error: BaseException | None = None
    # Where numba has neither TBB nor OpenMP, two parallel loops at once abort the process.
    _turn = threading.Lock()

    def run_pipeline(self, *args: Any) -> Any:
        with self._turn:
            return super().run_pipeline(*args)

    def run(self) -> None:
        try:
            super().run()
        except BaseException as error:
            self.error = error
            self.output_queue.put(None)

    def stop(self) -> None:
        self.iter_ixes = iter(())
        # With room in the queue, the thread can hand over its last batch and end.
        while not self.output_queue.empty():
            self.output_queue.get()
        self.join()
