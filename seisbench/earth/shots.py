"""Where a survey's sources lie."""

from collections.abc import Sequence

import numpy as np

from seisbench.earth.acquisition import extent_of, inside, lattice, source_position
from seisbench.earth.model import Array
from seisbench.io.position_file import read_positions


def shot_positions(shots: int | str, shape: Sequence[int], spacing: Sequence[float]) -> Array:
    """A row for each source of `Case.shots`."""
    if isinstance(shots, str):
        return inside(read_positions(shots, len(shape), "shot"), extent_of(shape, spacing), shots)
    depth = source_position(None, shape, spacing)[-1]
    return lattice(shots, shape, spacing, depth, _middles)


def _middles(count: int, length: float) -> Array:
    """The middles of equal stretches. A shot on the edge would illuminate only half as much."""
    return (np.arange(count, dtype=np.float64) + 0.5) * length / count
