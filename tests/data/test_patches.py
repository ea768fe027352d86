import numpy as np

from gcp_train.data.dataset import open_dataset
from gcp_train.data.images import read_image
from gcp_train.data.patches import read_photograph, write_patches


def test_the_splits_share_no_pixel_and_never_change(tmp_path):
    for name in "first", "second":
        write_patches(tmp_path / name)
    dataset = open_dataset(tmp_path / "first")
    assert (len(dataset.classes), dataset.train_size, dataset.validation_size) == (8, 512, 200)
    assert dataset.fingerprint == open_dataset(tmp_path / "second").fingerprint

    for name in dataset.classes:
        photograph = np.asarray(read_photograph(name))
        used = np.zeros((2, *photograph.shape[:2]), bool)
        for split, mask in zip(("train", "val"), used, strict=True):
            for file in (dataset.path / split / name).iterdir():
                top, left = map(int, file.stem.split("-"))
                region = np.s_[top : top + 64, left : left + 64]
                assert np.array_equal(read_image(file), photograph[region])
                mask[region] = True
        assert not used.all(axis=0).any()
