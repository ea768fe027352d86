import numpy as np
import pytest
from PIL import Image

from gcp_train.data.patches import read_photograph
from gcp_train.data.prepare import prepare


@pytest.fixture
def tree(tmp_path):
    """Writes a different small image at each path, and returns the folder above them."""

    def write(*paths, root="data", size=(24, 32)):
        for number, name in enumerate(paths):
            path = tmp_path / root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            pixels = np.random.default_rng(number).integers(256, size=(*size, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(path, "PNG")
        return tmp_path / root

    return write


@pytest.fixture(scope="session")
def photographs(tmp_path_factory):
    """Pieces of real photographs, in three classes and many sizes: 36 to train, 11 to validate."""
    root = tmp_path_factory.mktemp("data") / "photographs"
    generator = np.random.default_rng(0)
    for name, validated in {"astronaut": 5, "cat": 0, "coffee": 6}.items():
        photograph = read_photograph(name)
        for split, count in {"train": 12, "val": validated}.items():
            for number in range(count):
                left, top, width, height = generator.integers(30, 140, size=4).tolist()
                (root / split / name).mkdir(parents=True, exist_ok=True)
                piece = photograph.crop((left, top, left + width, top + height))
                piece.save(root / split / name / f"{number:02}.png", compress_level=1)
    return root


@pytest.fixture(scope="session")
def routes(photographs):
    """The photographs as image folders, and prepared in each storage. Not to be changed."""
    prepared = {storage: photographs.with_name(storage) for storage in ("jpeg", "raw")}
    for storage, path in prepared.items():
        prepare(photographs, path, storage=storage)
    return {"folders": photographs, **prepared}
