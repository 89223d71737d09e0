"""One rank's part of the grid, and its neighbours."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from seisbench.compiler.arrays import NO_MARGINS, Margins, Region, points_of
from seisbench.compiler.sequence import Part
from seisbench.earth.model import Box
from seisbench.planning.axes import Triple, X, Y, Z, in_3d
from seisbench.planning.decomposition import owned_box, thinnest
from seisbench.planning.layout import CACHE_LINE
from seisbench.planning.plan import Plan
from seisbench.runtime.world import World

_POINTS_A_SLAB = 2**19


class Domain:
    """`world` is the ranks that share this grid, which may be a part of the job."""

    def __init__(self, plan: Plan, world: World, halo: int) -> None:
        self.world, self.shape = world, plan.setting.shape
        coordinates = tuple(map(int, np.unravel_index(world.rank, plan.topology)))
        self.box = owned_box(self.shape, plan.topology, coordinates)
        """Its own points, as indices of the padded grid."""
        self.layout = dataclasses.replace(plan.layout(coordinates), halo=halo)
        self.held = tuple(
            range(own.start + span.start, own.start + span.stop)
            for own, span in zip(self.box, self.layout.held, strict=True)
        )
        """Those and its halos."""
        self.ghost_depth = plan.ghost_depth
        self.usable_ghosts = int(min(plan.ghost_depth, thinnest(self.shape, plan.topology) - halo))
        """A neighbour must own all of a halo, which lowering may have deepened."""
        self.extent = in_3d(self.layout.shape, 1)
        """How many points it owns along each of the kernel's axes."""
        self._topology, self._coordinates = in_3d(plan.topology, 1), in_3d(coordinates, 0)
        self.split_axes = tuple(axis for axis in (X, Y, Z) if self._topology[axis] > 1)

    def neighbour(self, side: Triple) -> int | None:
        place = np.add(self._coordinates, side)
        if (place < 0).any() or (place >= self._topology).any():
            return None
        return int(np.ravel_multi_index(tuple(place), self._topology))

    def local(self, box: Box) -> tuple[slice, ...]:
        """Where a box of the global grid lies in this rank's arrays."""
        origins = (span.start for span in self.held)
        return tuple(slice(s.start - o, s.stop - o) for s, o in zip(box, origins, strict=True))

    def own_part_of(self, region: Region, beyond: Margins = NO_MARGINS) -> Box:
        """In the kernel's axes, counted from this rank's first point. It may be empty.

        With `beyond`, it goes that far into the points of other ranks.
        """
        own = in_3d(self.box, range(1))
        wider = tuple(range(s.start - a, s.stop + b) for s, (a, b) in zip(own, beyond, strict=True))
        shared = overlap(tuple(map(points_of, region, in_3d(self.shape, 1))), wider)
        return tuple(
            range(s.start - o.start, s.stop - o.start) for s, o in zip(shared, own, strict=True)
        )

    def boxes(self, region: Region, part: Part) -> list[Box]:
        """Those that hold a part of this rank's share of a region. None is empty."""
        own, (core, rims) = self.own_part_of(region), self.core_and_rims()
        parts = {"whole": [own], "core": [core], "rims": rims}[part]
        return [box for each in parts if all(box := overlap(each, own))]

    def core_and_rims(self) -> tuple[Box, list[Box]]:
        """The points that need no halo, and the rest, counted as `own_part_of` counts them."""
        core, rims = [range(size) for size in self.extent], []
        for axis, size in enumerate(self.extent):
            # Rows are cut at whole cache lines, where vectors start.
            unit = CACHE_LINE // self.layout.itemsize if axis == Z else 1
            start, stop = 0, size
            if self._coordinates[axis] > 0:
                start = min(-(-self.layout.halo // unit) * unit, size)
            if self._coordinates[axis] < self._topology[axis] - 1:
                stop = max((size - self.layout.halo) // unit * unit, start)
            for rim in (range(start), range(stop, size)):
                rims.append((*core[:axis], rim, *core[axis + 1 :]))
            core[axis] = range(start, stop)
        return tuple(core), rims


def grown(box: Box, margin: int) -> Box:
    return tuple(range(span.start - margin, span.stop + margin) for span in box)


def overlap(first: Box, second: Box) -> Box:
    pairs = zip(first, second, strict=True)
    return tuple(range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)


def slabs(box: Box, points: int = _POINTS_A_SLAB, least_planes: int = 4) -> Iterator[Box]:
    """A box in pieces that are small enough to compute on in NumPy."""
    first, *rest = box
    thickness = max(least_planes, points // math.prod(map(len, rest)))
    for start in range(first.start, first.stop, thickness):
        yield (range(start, min(start + thickness, first.stop)), *rest)
