"""Where a survey's shots lie and which receivers each has, without a list of all its traces."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.model import Array
from seisbench.earth.stations import Stations, box_of, is_within, numbers_in

Indices = NDArray[np.int64]


class Outline(NamedTuple):
    """What planning needs to know of each shot's receivers."""

    counts: Indices
    boxes: Array
    """Shaped (shot, 2, axis): their least and their greatest coordinates."""

    @classmethod
    def of(cls, spreads: Iterable[Array]) -> Self:
        counts, boxes = zip(*((len(each), box_of(each)) for each in spreads), strict=True)
        return cls(np.array(counts), np.array(boxes))


class Geometry(ABC):
    """Shots as they are computed, in metres from the model's top corner, with depth last.

    It is sent to every rank with the plan, so it keeps no file open.
    """

    sources: Array
    """Shaped (shot, axis)."""
    is_reciprocal = False
    """Whether each shot is a node, whose receivers are the true sources."""
    shares_receivers = False
    """Whether all shots are known to have the same receivers."""

    @abstractmethod
    def receivers(self, shot: int) -> Array:
        """Shaped (receiver, axis)."""

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def most_receivers(self) -> int:
        return int(self.receiver_counts().max())

    def central_shot(self) -> int:
        return int(np.linalg.norm(self.sources - self.sources.mean(axis=0), axis=1).argmin())

    def receiver_counts(self) -> Indices:
        return self.outline.counts

    def bounds(self) -> Array:
        """Shaped (shot, 2, axis): the corners of a box round each shot's source and receivers."""
        least, greatest = self.outline.boxes.swapaxes(0, 1)
        return np.stack([np.minimum(least, self.sources), np.maximum(greatest, self.sources)], 1)

    @cached_property
    def outline(self) -> Outline:
        return self._outline()

    def _outline(self) -> Outline:
        """A geometry that follows a rule has a faster way than this pass over its traces."""
        return Outline.of(map(self.receivers, range(len(self))))

    def defining_arrays(self) -> Iterator[NDArray[Any]]:
        """What tells it from another, for a record's identity."""
        yield self.sources
        yield from map(self.receivers, range(1 if self.shares_receivers else len(self)))

    def within(self, offset: float) -> "Geometry":
        """Each shot with only the receivers within this horizontal distance, which may be none."""
        return Within(self, offset)


class Selection(Geometry):
    """Some shots of a geometry. A position that lies outside the model is moved to its edge."""

    def __init__(self, whole: Geometry, shots: Indices, extent: Array) -> None:
        self._whole, self.shots, self._extent = whole, shots, extent
        self.sources = whole.sources[shots].clip(0, extent)
        self.is_reciprocal, self.shares_receivers = whole.is_reciprocal, whole.shares_receivers

    def receivers(self, shot: int) -> Array:
        return self._whole.receivers(int(self.shots[shot])).clip(0, self._extent)

    def part(self, shots: Indices) -> "Selection":
        return Selection(self._whole, self.shots[shots], self._extent)

    def _outline(self) -> Outline:
        counts, boxes = self._whole.outline
        return Outline(counts[self.shots], boxes[self.shots].clip(0, self._extent))


class Within(Geometry):
    def __init__(self, whole: Geometry, offset: float) -> None:
        self._whole, self._offset = whole, offset
        self.sources, self.is_reciprocal = whole.sources, whole.is_reciprocal

    def receivers(self, shot: int) -> Array:
        every = self._whole.receivers(shot)
        return every[is_within(every, self.sources[shot], self._offset)]


class FixedSpread(Geometry):
    """All shots are recorded at the same stations, or at those of them within `offset`."""

    def __init__(
        self,
        sources: Array,
        stations: Stations,
        is_reciprocal: bool = False,
        offset: float | None = None,
    ) -> None:
        self.sources, self._stations, self._offset = sources, stations, offset
        self.is_reciprocal, self.shares_receivers = is_reciprocal, offset is None

    def receivers(self, shot: int) -> Array:
        if self._offset is None:
            return self._stations.positions()
        return self._stations.near(self.sources[shot], self._offset)

    def within(self, offset: float) -> Geometry:
        return FixedSpread(self.sources, self._stations, self.is_reciprocal, offset)

    def _outline(self) -> Outline:
        if self._offset is not None:
            return Outline(*self._stations.outline_near(self.sources, self._offset))
        box = self._stations.box()
        boxes = np.broadcast_to(box, (len(self), *box.shape))
        return Outline(np.full(len(self), len(self._stations)), boxes)


class TowedSpread(Geometry):
    """The receivers move with the source, at their own depth."""

    def __init__(self, sources: Array, towed: Array) -> None:
        """`towed` are the receivers of a source at x = y = 0."""
        self.sources, self._towed = sources, towed
        self._moves = sources.copy()
        self._moves[:, -1] = 0

    def receivers(self, shot: int) -> Array:
        return np.asarray(self._towed + self._moves[shot])

    def within(self, offset: float) -> Geometry:
        kept = is_within(self._towed, np.zeros(self.sources.shape[1]), offset)
        return TowedSpread(self.sources, self._towed[kept])

    def _outline(self) -> Outline:
        boxes = box_of(self._towed) + self._moves[:, None]
        return Outline(np.full(len(self), len(self._towed)), boxes)


class ListedSpreads(Geometry):
    """Each shot is recorded by some runs of consecutive stations."""

    def __init__(
        self, sources: Array, stations: Array, runs: Indices, is_reciprocal: bool = False
    ) -> None:
        """`runs` has rows of a shot, a start and a stop. Every shot has at least one."""
        self.sources, self._stations, self.is_reciprocal = sources, stations, is_reciprocal
        self._runs = runs[np.argsort(runs[:, 0], kind="stable")]
        self._firsts = np.searchsorted(self._runs[:, 0], np.arange(len(sources) + 1))
        if len({*np.diff(self._firsts).tolist()}) == 1:
            each = self._runs[:, 1:].reshape(len(sources), -1)
            self.shares_receivers = bool((each == each[0]).all())

    def receivers(self, shot: int) -> Array:
        _, starts, stops = self._runs[self._firsts[shot] : self._firsts[shot + 1]].T
        return self._stations[numbers_in(starts, stops)]

    def defining_arrays(self) -> Iterator[NDArray[Any]]:
        yield from (self.sources, self._stations, self._runs)

    def by_receiver(self) -> "ListedSpreads":
        """The reciprocal geometry, with a shot for each station that records any."""
        shots, starts, stops = self._runs.T.copy()
        nodes, runs = list[int](), []
        for station in range(len(self._stations)):
            if len(heard := shots[(starts <= station) & (station < stops)]):
                runs.append(runs_of(np.full(len(heard), len(nodes)), heard))
                nodes.append(station)
        return ListedSpreads(self._stations[nodes], self.sources, np.concatenate(runs), True)

    def _outline(self) -> Outline:
        """Shots share their runs, so each different one is measured once."""
        _, starts, stops = self._runs.T
        keys = starts * (len(self._stations) + 1) + stops
        _, some, which = np.unique(keys, return_index=True, return_inverse=True)
        ends = self._runs[some, 1:].ravel()
        # `reduceat` also reduces from each stop to the next start, and takes no stop at the end.
        padded = np.concatenate([self._stations, self._stations[-1:]]).T.copy()
        least, greatest = (
            extreme.reduceat(extreme.reduceat(padded, ends, 1).T[::2][which], self._firsts[:-1])
            for extreme in (np.minimum, np.maximum)
        )
        counts = np.add.reduceat(stops - starts, self._firsts[:-1])
        return Outline(counts, np.stack([least, greatest], axis=1))


def runs_of(shots: Indices, stations: Indices) -> Indices:
    """The `runs` of `ListedSpreads`, from each trace's shot and station."""
    breaks = np.flatnonzero((np.diff(shots) != 0) | (np.diff(stations) != 1)) + 1
    firsts, lasts = np.append(0, breaks), np.append(breaks, len(shots)) - 1
    return np.column_stack([shots[firsts], stations[firsts], stations[lasts] + 1])
