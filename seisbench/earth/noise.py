"""Seeded noise that depends only on global position, so any decomposition sees the same values."""

import zlib

import numpy as np

from seisbench.earth.model import Array, Box

_ODD_MULTIPLIERS = (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)


def noise(seed: str, box: Box) -> Array:
    """Uniform in [0, 1) at each point of the box."""
    state = np.array([zlib.crc32(seed.encode())], np.uint64)
    for index in np.ix_(*(np.array(span, np.int64) for span in box)):
        state = state + index.astype(np.uint64)
        for multiplier in _ODD_MULTIPLIERS:  # SplitMix64's scrambler
            state *= np.uint64(multiplier)
            state ^= state >> np.uint64(31)
    return (state >> np.uint64(11)) * 2.0**-53
