"""Positions that many shots share, and which of them lie within an offset of each source."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.model import Array

_ROUNDING_M = 1e-6  # A receiver at just the greatest offset is kept.
_FARTHEST_M = 1e100  # It can be squared.
_MOST_STRIPS = 2048


def box_of(positions: Array) -> Array:
    """Their least and their greatest coordinates."""
    columns = positions.T  # NumPy reduces a long column far faster than many short rows.
    least = [column.min(initial=np.inf) for column in columns]
    return np.array([least, [column.max(initial=-np.inf) for column in columns]])


def is_within(positions: Array, sources: Array, offset: float) -> NDArray[np.bool_]:
    """Whether each lies within this horizontal distance of one source, or of its own."""
    half = _half_chord(_across(positions) - _across(sources), offset)
    along, middle = positions[..., -2], sources[..., -2]
    return np.asarray((middle - half <= along) & (along <= middle + half))


def numbers_in(starts: NDArray[np.int64], stops: NDArray[np.int64]) -> NDArray[np.int64]:
    """The numbers from each start up to its stop, one run after another."""
    lengths = stops - starts
    return np.asarray(np.arange(lengths.sum()) + np.repeat(stops - lengths.cumsum(), lengths))


def _across(positions: Array) -> Array:
    """Lines run along the last horizontal axis. This is the other, which a 2-D grid lacks."""
    return positions[..., 0] if positions.shape[-1] == 3 else np.zeros(positions.shape[:-1])


def _half_chord(apart: Array, offset: float) -> Array:
    """How far the offset reaches along a line that is this far off; negative if it falls short."""
    squares = (min(offset, _FARTHEST_M) + _ROUNDING_M) ** 2 - apart**2
    return np.asarray(np.copysign(np.sqrt(abs(squares)), squares))


class Stations(ABC):
    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def positions(self) -> Array:
        """Shaped (station, axis)."""

    @abstractmethod
    def box(self) -> Array:
        """Their least and their greatest coordinates."""

    @abstractmethod
    def near(self, source: Array, offset: float) -> Array:
        """The positions within this horizontal distance, in their order."""

    @abstractmethod
    def _strips(self) -> Iterator[Array]:
        """All positions, in narrow strips, each of which is sorted along its length."""

    def outline_near(self, sources: Array, offset: float) -> tuple[NDArray[np.int64], Array]:
        """How many are `near` each source, and a box round them, for all sources at once.

        The counts are exact. Round scattered stations, a box may be too wide by a strip.
        """
        order = np.argsort(_across(sources), kind="stable")
        sources, counts = sources[order], np.zeros(len(sources), np.int64)
        boxes = np.full((2, *sources.T.shape), np.inf)
        boxes[1] = -np.inf
        across, reach = _across(sources).copy(), offset + 2 * _ROUNDING_M
        for strip in self._strips():
            edges = _across(strip).min() - reach, _across(strip).max() + reach
            near = slice(*np.searchsorted(across, edges))
            found, first, end = _count_in(strip, sources[near], offset)
            counts[near] += found
            least, greatest = map(list, box_of(strip))
            least[-2], greatest[-2] = strip[:, -2].take([first, end - 1], mode="clip")
            for axis, (low, high) in enumerate(boxes[..., near].swapaxes(0, 1)):
                np.minimum(low, least[axis], out=low, where=found > 0)
                np.maximum(high, greatest[axis], out=high, where=found > 0)
        back = np.argsort(order)
        return counts[back], boxes.transpose(2, 0, 1)[back]


def _count_in(strip: Array, sources: Array, offset: float) -> tuple[NDArray[np.int64], ...]:
    """How many of a strip's stations each source reaches, and between which two they all lie.

    Those that it would reach even on the strip's far edge need no test of their own.
    """
    along, middle = strip[:, -2].copy(), sources[:, -2]

    def reached(apart: Array) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        half = _half_chord(apart, offset)
        first = np.searchsorted(along, middle - half)
        return first, np.maximum(first, np.searchsorted(along, middle + half, "right"))

    left, right = _across(strip).min(), _across(strip).max()
    across = _across(sources)
    first, end = reached(across.clip(left, right) - across)
    if left == right:
        return end - first, first, end
    sure = np.clip(reached(np.maximum(across - left, right - across)), first, end)
    counts = sure[1] - sure[0]
    for starts, stops in ((first, sure[0]), (sure[1], end)):
        owners = np.repeat(np.arange(len(sources)), stops - starts)
        tested = strip.take(numbers_in(starts, stops), axis=0)
        found = owners[is_within(tested, sources.take(owners, axis=0), offset)]
        counts += np.bincount(found, minlength=len(sources))
    return counts, first, end


@dataclass(frozen=True, eq=False)
class Scattered(Stations):
    listed: Array

    def __len__(self) -> int:
        return len(self.listed)

    def positions(self) -> Array:
        return self.listed

    def box(self) -> Array:
        return box_of(self.listed)

    def near(self, source: Array, offset: float) -> Array:
        return self.listed[is_within(self.listed, source, offset)]

    def _strips(self) -> Iterator[Array]:
        ordered = self.listed[np.argsort(_across(self.listed))]
        starts = np.unique(_across(ordered), return_index=True)[1]
        starts = starts[:: math.ceil(len(starts) / _MOST_STRIPS)]
        for start, stop in pairwise([*starts, len(ordered)]):
            strip = ordered[start:stop]
            yield strip[np.argsort(strip[:, -2])]


@dataclass(frozen=True, eq=False)
class Lattice(Stations):
    """Evenly filled lines at one depth, laid out only as they are needed.

    They run along y. A 2-D grid has one, along x.
    """

    across: Array
    """Shaped (line, 1) with the x of each line; in 2-D, (1, 0)."""
    lengths: NDArray[np.int64]
    """How many stations each line has."""
    ends: tuple[float, float]
    depth: float

    def __len__(self) -> int:
        return int(self.lengths.sum())

    def positions(self) -> Array:
        positions = np.empty((len(self), self.across.shape[1] + 2))
        for stop, line in zip(self.lengths.cumsum(), self._strips(), strict=True):
            positions[stop - len(line) : stop] = line
        return positions

    def box(self) -> Array:
        along = evenly(min(self.lengths.max(), 2), *self.ends)
        return np.array(
            [[*self.across[corner], along[corner], self.depth] for corner in (0, -1)], np.float64
        )

    def near(self, source: Array, offset: float) -> Array:
        reached = (abs(self.across - source[:-2]) <= offset + 2 * _ROUNDING_M).all(axis=1)
        lines = map(self._line, np.flatnonzero(reached).tolist())
        parts = (line[is_within(line, source, offset)] for line in lines)
        return np.concatenate([np.empty((0, len(source))), *parts])

    def _strips(self) -> Iterator[Array]:
        return map(self._line, range(len(self.lengths)))

    def _line(self, number: int) -> Array:
        line = np.empty((self.lengths[number], self.across.shape[1] + 2))
        line[:, :-2], line[:, -1] = self.across[number], self.depth
        line[:, -2] = evenly(len(line), *self.ends)
        return line


def evenly(count: int, first: float, last: float) -> Array:
    """From end to end. One alone lies in the middle."""
    return np.linspace(first, last, count) if count > 1 else np.array([(first + last) / 2])
