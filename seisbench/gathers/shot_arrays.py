"""A survey's gathers and positions as the arrays that are stored, whatever its geometry.

Traces are shaped (shot, sample, receiver). If all shots have the same receivers, those are shaped
(receiver, axis). Otherwise they are (shot, receiver, axis), and a shot that has fewer than the
most is filled up with traces of zeros, whose positions are NaN.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from seisbench.earth.geometry import Geometry
from seisbench.earth.model import Array
from seisbench.results.layout import RECEIVER_POSITIONS, SOURCE_POSITIONS, Field


@dataclass(frozen=True)
class _ByShot:
    """A shot's part is made only when it is sliced."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    filler: float
    read: Callable[[int], NDArray[Any]]

    def __getitem__(self, shots: slice, /) -> NDArray[Any]:
        numbers = range(self.shape[0])[shots]
        values = np.full((len(numbers), *self.shape[1:]), self.filler, self.dtype)
        for padded, own in zip(values, map(self.read, numbers), strict=True):
            padded[: own.shape[0], : own.shape[1]] = own
        return values


def gather_arrays(
    geometry: Geometry,
    kinds: Sequence[str],
    samples: int,
    dtype: DTypeLike,
    read: Callable[[str, int], NDArray[Any]],
) -> dict[str, Field]:
    """`read` gives one kind of trace of one shot, shaped (sample, receiver)."""
    shape = (len(geometry), samples, geometry.most_receivers)
    traces = {kind: _ByShot(shape, np.dtype(dtype), 0, partial(read, kind)) for kind in kinds}
    return {**traces, **position_arrays(geometry)}


def position_arrays(geometry: Geometry) -> dict[str, Field]:
    first = geometry.receivers(0)
    receivers: Field = first
    others = map(geometry.receivers, range(1, len(geometry)))
    if not (geometry.shares_receivers or all(np.array_equal(first, each) for each in others)):
        shape = (len(geometry), geometry.most_receivers, first.shape[1])
        receivers = _ByShot(shape, first.dtype, np.nan, geometry.receivers)
    return {SOURCE_POSITIONS: geometry.sources, RECEIVER_POSITIONS: receivers}


def receivers_in(positions: Field, shot: int) -> Array:
    """One shot's receivers, from the stored positions. Its traces are that many columns."""
    if len(positions.shape) == 2:
        return positions[:].astype(np.float64)
    (padded,) = positions[shot : shot + 1].astype(np.float64)
    return np.asarray(padded[: np.count_nonzero(~np.isnan(padded[:, 0]))])
