"""Random numbers as a hash of their position.

Any one can be computed alone, and unlike NumPy's streams they cannot change with an upgrade.
"""

import numpy as np
from numpy.typing import ArrayLike


def child(key: ArrayLike, position: ArrayLike) -> np.ndarray:
    """Output number `position` of the SplitMix64 generator seeded with `key`. Broadcasts."""
    state = np.atleast_1d(np.asarray(position, np.uint64)) + 1
    state = state * 0x9E3779B97F4A7C15 + np.asarray(key, np.uint64)
    state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9
    state = (state ^ (state >> 27)) * 0x94D049BB133111EB
    return state ^ (state >> 31)


def uniform(keys: np.ndarray, count: int) -> np.ndarray:
    """`count` numbers in [0, 1) for each key: (n,) → (count, n)."""
    return (child(keys, np.arange(count)[:, None]) >> 11) * 2.0**-53
