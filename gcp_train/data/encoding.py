"""Turning image files into what an FFCV file stores, on every core."""

import io
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass

from PIL import Image

from gcp_train.data.beton import JPEG, RAW, Encoded
from gcp_train.data.images import UnreadableImage
from gcp_train.data.prepared import Storage
from gcp_train.data.samples import ImageFiles
from gcp_train.errors import InputError

CHUNK = 16

# An image as stored and whether it was shrunk, or why it cannot be read.
Outcome = tuple[Encoded, bool] | UnreadableImage


@dataclass(frozen=True)
class Encoder:
    max_size: int
    storage: Storage
    quality: int

    def encode_all(self, images: ImageFiles, workers: int) -> Generator[Outcome, None, None]:
        """Each image's outcome, in order. Only a few chunks per worker wait in memory."""
        # Forked, since any other start would import the caller's script, and torch with it.
        fork = multiprocessing.get_context("fork")
        pool = ProcessPoolExecutor(min(workers, 1 + len(images) // CHUNK), fork, _follow_parent)
        pending: deque[Future[list[Outcome]]] = deque()
        try:
            for start in range(0, len(images), CHUNK):
                pending.append(pool.submit(self._encode_chunk, images[start : start + CHUNK]))
                if len(pending) > 2 * workers:
                    yield from pending.popleft().result()
            while pending:
                yield from pending.popleft().result()
        except BrokenProcessPool as error:
            raise InputError(
                "A worker was killed, most likely for lack of memory. Try fewer --workers."
            ) from error
        finally:
            pool.shutdown(cancel_futures=True)

    def _encode_chunk(self, images: ImageFiles) -> list[Outcome]:
        return [self._encode(images, index) for index in range(len(images))]

    def _encode(self, images: ImageFiles, index: int) -> Outcome:
        try:
            # One pixel more, so that an image reduced while decoding still counts as shrunk.
            image = images.read(index, at_least=self.max_size + 1)
        except UnreadableImage as error:
            return UnreadableImage(error.file, error.reason)  # without the frames and their pixels
        if shrunk := min(image.size) > self.max_size:
            scale = self.max_size / min(image.size)
            size = round(image.width * scale), round(image.height * scale)
            image = image.resize(size, Image.Resampling.BICUBIC)
        if self.storage == "raw":
            return Encoded(RAW, *image.size, image.tobytes()), shrunk
        stream = io.BytesIO()
        image.info.clear()
        image.save(stream, "JPEG", quality=self.quality)
        return Encoded(JPEG, *image.size, stream.getvalue()), shrunk


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
