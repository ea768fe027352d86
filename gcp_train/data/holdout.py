"""A validation set taken from the training set."""

import numpy as np

from gcp_train.data.draws import child
from gcp_train.errors import InputError

DEFAULT = 0.1


def hold_out(labels: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """The indices to train on and to validate on, the same for every run.

    Each class gives `share` of its images: at least one, but never its last.
    """
    if not 0 < share < 1:
        raise InputError(f"The holdout is a share between 0 and 1, such as 0.1, not {share}.")
    counts = np.bincount(labels)
    wanted = np.minimum(np.maximum(np.rint(share * counts), 1), counts - 1)
    shuffled = np.lexsort((child(0, np.arange(len(labels))), labels))
    place_in_class = np.arange(len(labels)) - np.repeat(counts.cumsum() - counts, counts)
    held = place_in_class < np.repeat(wanted, counts)
    if not held.any():
        raise InputError(
            "No class has a second image to hold out. Add images, or a validation split."
        )
    return np.sort(shuffled[~held]), np.sort(shuffled[held])
