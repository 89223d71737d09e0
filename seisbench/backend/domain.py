"""One rank's part of the grid, and its neighbours."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.model import Box
from seisbench.planning.decomposition import owned_box
from seisbench.planning.layout import CACHE_LINE
from seisbench.planning.plan import Plan
from seisbench.runtime.world import World, mpi

Direction = tuple[int, ...]
"""−1, 0 or 1 along each axis."""

_POINTS_A_SLAB = 2**19


class Domain:
    def __init__(self, plan: Plan, world: World) -> None:
        self.world = world
        self.shape = plan.setting.shape
        self.topology = plan.topology
        self.coordinates = tuple(map(int, np.unravel_index(world.rank, self.topology)))
        self.box = owned_box(self.shape, self.topology, self.coordinates)
        self.layout = plan.layout(self.coordinates)

    def neighbour(self, direction: Direction) -> int | None:
        place = np.add(self.coordinates, direction)
        if (place < 0).any() or (place >= self.topology).any():
            return None
        return int(np.ravel_multi_index(tuple(place), self.topology))

    def peer(self, direction: Direction) -> int:
        """The neighbour as MPI names it."""
        rank = self.neighbour(direction)
        return int(mpi().PROC_NULL) if rank is None else rank

    def slabs(self, margin: int) -> Iterator[Box]:
        """The rank's points and `margin` more all round, in pieces small enough to compute on."""
        first, *rest = grown(self.box, margin)
        thickness = max(4, _POINTS_A_SLAB // int(np.prod([len(span) for span in rest])))
        for start in range(first.start, first.stop, thickness):
            yield (range(start, min(start + thickness, first.stop)), *rest)

    def local(self, box: Box) -> tuple[slice, ...]:
        """Where a box of the global grid lies in this rank's arrays."""
        origins = (own.start - self.layout.halo for own in self.box)
        return tuple(slice(s.start - o, s.stop - o) for s, o in zip(box, origins, strict=True))

    def regions(self) -> list[Box]:
        """The rank's points from 0: all, then the core that needs no halo, then what is left."""
        whole = tuple(range(size) for size in self.layout.shape)
        core, rims = list(whole), []
        for axis, size in enumerate(self.layout.shape):
            # Rows are cut at whole cache lines, where vectors start.
            unit = CACHE_LINE // self.layout.itemsize if axis == len(whole) - 1 else 1
            start, stop = 0, size
            if self.neighbour(_along(axis, -1, len(whole))) is not None:
                start = min(-(-self.layout.halo // unit) * unit, size)
            if self.neighbour(_along(axis, 1, len(whole))) is not None:
                stop = max((size - self.layout.halo) // unit * unit, start)
            for rim in (range(start), range(stop, size)):
                rims.append((*core[:axis], rim, *core[axis + 1 :]))
            core[axis] = range(start, stop)
        return [whole, tuple(core), *(rim for rim in rims if all(rim))]

    def fill_halo_behind(self, array: NDArray[Any]) -> None:
        """Fetch the layer of points just behind this rank's, corners included."""
        halo, ndim = self.layout.halo, len(self.shape)
        for axis in (axis for axis in range(ndim) if self.topology[axis] > 1):
            layers = np.moveaxis(array, axis, 0)
            last = np.ascontiguousarray(layers[halo + self.layout.shape[axis] - 1])
            ahead, behind = (self.peer(_along(axis, side, ndim)) for side in (1, -1))
            received = np.zeros_like(last)
            self.world.comm.Sendrecv(last, ahead, recvbuf=received, source=behind)
            layers[halo - 1] = received

    def whole(self, array: NDArray[Any]) -> NDArray[Any] | None:
        """The global field, on rank 0."""
        parts = self.world.gather((self.box, array[self.layout.owned]))
        if not parts:
            return None
        field = np.empty(self.shape, array.dtype)
        for box, values in parts:
            field[tuple(slice(span.start, span.stop) for span in box)] = values
        return field

    def norm(self, array: NDArray[Any]) -> float:
        planes = np.atleast_3d(array[self.layout.owned].T).T
        with np.errstate(over="ignore", invalid="ignore"):
            own = sum(float(np.square(plane, dtype=np.float64).sum()) for plane in planes)
        return float(np.sqrt(sum(self.world.allgather(own))))


def grown(box: Box, margin: int) -> Box:
    return tuple(range(span.start - margin, span.stop + margin) for span in box)


def directions(ndim: int) -> list[Direction]:
    return list(itertools.product((-1, 0, 1), repeat=ndim))


def _along(axis: int, side: int, ndim: int) -> Direction:
    return tuple(side * (other == axis) for other in range(ndim))
