"""Writes checkpoints while training goes on, and finds the newest one that is whole."""

import logging
import pickle
import zipfile
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import torch
from torch.utils._pytree import tree_map_only

from gcp_train.errors import InputError
from gcp_train.files import replacing
from gcp_train.results.run_folder import FORMAT, RunFolder

log = logging.getLogger(__name__)


class Checkpoints:
    """For rank 0. Leaving the context waits for the write in progress."""

    def __init__(self, folder: RunFolder) -> None:
        self._newest, self._previous = folder.checkpoint, folder.previous_checkpoint
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._writer.shutdown()

    def save(self, state: dict[str, Any]) -> None:
        """Only the copy to host memory holds training up."""
        self.wait()
        copy = tree_map_only(torch.Tensor, lambda t: t.to("cpu", copy=True), state)
        self._writing = self._writer.submit(self._write, {"format": FORMAT, **copy})

    def wait(self) -> None:
        """Return once the last checkpoint is on disk, or raise what prevented it."""
        if self._writing:
            self._writing.result()

    def load(self) -> dict[str, Any] | None:
        present = [path for path in (self._newest, self._previous) if path.exists()]
        for path in present:
            if state := _read(path):
                if path != present[0]:
                    log.warning("%s is damaged. Falling back to %s.", present[0], path.name)
                    # Out of the way, or the next save would put it in the good one's place.
                    present[0].replace(present[0].with_suffix(".damaged"))
                return state
        if present:
            raise InputError(
                f"No checkpoint in {self._newest.parent} is whole. Restore one, or delete "
                f"{' and '.join(path.name for path in present)} to train from the start."
            )
        return None

    def _write(self, state: dict[str, Any]) -> None:
        with replacing(self._newest) as scratch:
            with scratch.open("wb") as file:
                try:
                    torch.save(state, file)
                except RuntimeError as error:  # torch hides a full disk behind an error of its own
                    raise error.__context__ or error from None
            if self._newest.exists():
                self._newest.replace(self._previous)


def _read(path: Path) -> dict[str, Any] | None:
    try:
        # torch.save writes checksums, which torch.load does not compare.
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():
                return None
        state = torch.load(path, weights_only=True)
    except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError, ValueError):
        return None
    if state["format"] > FORMAT:
        raise InputError(f"{path} has format {state['format']}. Upgrade gcp-train to resume it.")
    return state
