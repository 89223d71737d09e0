"""Seeded noise that depends only on global position, so any decomposition sees the same values."""

import zlib

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.model import Array, Box

_ODD_MULTIPLIERS = (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
_POINTS_IN_CACHE = 2**13


def noise(seed: str, box: Box) -> Array:
    """Uniform in [0, 1) at each point of the box."""
    state = np.array([zlib.crc32(seed.encode())], np.uint64)
    for index in np.ix_(*(np.array(span, np.int64) for span in box)):
        state = _scrambled(state + index.astype(np.uint64))
    return (state >> np.uint64(11)) * 2.0**-53


def digest(values: Array, box: Box) -> int:
    """Of each value and its position. Those of boxes add up to the grid's, modulo 2**64."""
    axes = zip(np.ix_(*box), _ODD_MULTIPLIERS, strict=False)
    *across, down = (index.astype(np.uint64) * np.uint64(multiplier) for index, multiplier in axes)
    traces, places = values.view(np.uint64).reshape(-1, down.size), np.reshape(sum(across), (-1, 1))
    count = 1 + _POINTS_IN_CACHE // down.size
    parts = (slice(first, first + count) for first in range(0, len(traces), count))
    return sum(int(_scrambled(traces[part] + places[part] + down.ravel()).sum()) for part in parts)


def _scrambled(state: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """In place, as SplitMix64 does."""
    for multiplier in _ODD_MULTIPLIERS:
        state *= np.uint64(multiplier)
        state ^= state >> np.uint64(31)
    return state
