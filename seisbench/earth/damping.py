"""Absorbing layers, as one profile an axis. `distance` counts points from the outer edge."""

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.model import Array

Indices = NDArray[np.int64]

_REFLECTION = 1e-3
INTERIOR_Q, _EDGE_Q = 1000.0, 0.1
# A wave that crosses the physical sponge and comes back is left with e to the minus _LOSS. A sponge
# that damps harder, or sooner, reflects more of a grazing wave.
_POWER, _LOSS = 3, 4.0


def sponge(distance: Indices, nbl: int, spacing: float) -> Array:
    """0 in the physical domain, rising smoothly to the outer edge. The axes' profiles add up."""
    if nbl == 0:
        return np.zeros(len(distance))
    depth = (nbl - distance + 1) / nbl
    ramp = depth - np.sin(2 * np.pi * depth) / (2 * np.pi)
    return np.where(distance < nbl, -1.5 * np.log(_REFLECTION) / nbl * ramp / spacing, 0.0)


def decay_rate(distance: Indices, width: int, speed: float) -> Array:
    """In 1/ms, for a sponge of `width` points and waves that cross `speed` points in a ms."""
    if width == 0:
        return np.zeros(len(distance))
    depth = np.clip(1 - distance / width, 0, 1)
    return (_POWER + 1) * _LOSS * speed / (2 * width) * depth**_POWER


def inverse_q(distance: Indices, nbl: int) -> Array:
    """1/Q, with Q falling geometrically through the layer. The largest of the axes' holds."""
    inward = np.minimum(distance / nbl, 1) if nbl else np.ones(len(distance))
    return 1 / (_EDGE_Q * (INTERIOR_Q / _EDGE_Q) ** inward)
