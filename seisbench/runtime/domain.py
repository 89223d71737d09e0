"""One rank's part of the grid, and its neighbours."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from seisbench.compiler.arrays import (
    NO_MARGINS,
    WHOLE_AXIS,
    WHOLE_GRID,
    GridArray,
    Margins,
    Region,
    box_of,
    points_of,
)
from seisbench.compiler.exchanges import Part
from seisbench.earth.model import Box
from seisbench.machine.world import World
from seisbench.planning.axes import Triple, X, Y, Z, in_3d, kernel_axes
from seisbench.planning.decomposition import owned_box, thinnest
from seisbench.planning.layout import Layout
from seisbench.planning.memory import SLAB_PLANES, SLAB_POINTS
from seisbench.planning.plan import Plan

ABSENT = -1
"""A neighbour on one of the nodes that a prediction leaves out."""
_BLOCK_POINTS = 2**16


class Storage(NamedTuple):
    """How a rank holds one array."""

    layout: Layout
    held: Box
    """As indices of the padded grid."""
    origin: int
    """Where the rank's first own point lies in the array. In a slab, that may be beyond it."""

    def local(self, box: Box) -> tuple[slice, ...]:
        """Where a box of the padded grid lies in the array."""
        origins = (span.start for span in self.held)
        return tuple(slice(s.start - o, s.stop - o) for s, o in zip(box, origins, strict=True))


class Domain:
    """`world` is the ranks that share this grid, which may be a part of the job."""

    def __init__(self, plan: Plan, world: World, halo: int) -> None:
        self.world, self.shape = world, plan.setting.shape
        self.dtype = plan.case.dtype
        self.physical, self._first_rank = plan.setting.physical, plan.first_rank
        coordinates = tuple(map(int, np.unravel_index(plan.first_rank + world.rank, plan.topology)))
        self.box = owned_box(self.shape, plan.topology, coordinates)
        """Its own points, as indices of the padded grid."""
        self.layout = dataclasses.replace(plan.layout(coordinates), halo=halo)
        self._storages: dict[Region, Storage] = {}
        self.held = self.storage(WHOLE_GRID).held
        """Its own points and its halos, as indices of the padded grid."""
        self.ghost_depth = plan.ghost_depth
        self.usable_ghosts = int(min(plan.ghost_depth, thinnest(self.shape, plan.topology) - halo))
        """The ghost layers that time tiles may use.

        They may be fewer than planned, since one neighbour must own a whole halo and lowering may
        have deepened the halo.
        """
        self.extent = in_3d(self.layout.shape, 1)
        """How many points it owns along each of the kernel's axes."""
        self._topology, self._coordinates = in_3d(plan.topology, 1), in_3d(coordinates, 0)
        self.split_axes = tuple(axis for axis in (X, Y, Z) if self._topology[axis] > 1)

    def neighbour(self, side: Triple) -> int | None:
        """The neighbour on this side: its rank in `world`, ABSENT, or None where the grid ends."""
        place = np.add(self._coordinates, side)
        if (place < 0).any() or (place >= self._topology).any():
            return None
        rank = int(np.ravel_multi_index(tuple(place), self._topology)) - self._first_rank
        return rank if 0 <= rank < self.world.size else ABSENT

    @cached_property
    def core_share(self) -> float:
        """The share of its points that need no halo."""
        return math.prod(map(len, self.core_and_rims()[0])) / math.prod(self.extent)

    def local(self, box: Box) -> tuple[slice, ...]:
        """Where a box of the global grid lies in this rank's grid-sized arrays."""
        return self.storage(WHOLE_GRID).local(box)

    def storage(self, region: Region) -> Storage:
        """How this rank holds an array of this region. A stage that is a halo wider may read it."""
        if region not in self._storages:
            halo, spans = self.layout.halo, list[range | None]()
            near = overlap(grown(box_of(region, self.shape), halo), tuple(map(range, self.shape)))
            axes = zip(kernel_axes(len(near)), near, self.box, self.layout.held, strict=True)
            for axis, span, own, held in axes:
                start, stop = span.start - own.start, span.stop - own.start
                computed = range(max(start, held.start + halo), min(stop, held.stop - halo))
                spans.append(None if region[axis] == WHOLE_AXIS else computed)
            layout, starts = self.layout.thinned(spans)
            held_box = tuple(
                range(own.start + start + span.start, own.start + start + span.stop)
                for own, start, span in zip(self.box, starts, layout.held, strict=True)
            )
            origin = layout.origin - int(np.dot(starts, layout.strides))
            self._storages[region] = Storage(layout, held_box, origin)
        return self._storages[region]

    def layout_of(self, array: GridArray) -> Layout:
        """For a grid or a slab, with the size of its own values."""
        itemsize = np.dtype(array.storage(self.dtype)).itemsize
        return dataclasses.replace(self.storage(array.region).layout, itemsize=itemsize)

    def own_part_of(self, region: Region, beyond: Margins = NO_MARGINS) -> Box:
        """This rank's part of a region, in the kernel's axes and counted from its first point.

        It may be empty. With `beyond`, it goes that far into the points of other ranks.
        """
        own = in_3d(self.box, range(1))
        wider = tuple(range(s.start - a, s.stop + b) for s, (a, b) in zip(own, beyond, strict=True))
        shared = overlap(tuple(map(points_of, region, in_3d(self.shape, 1))), wider)
        return tuple(
            range(s.start - o.start, s.stop - o.start) for s, o in zip(shared, own, strict=True)
        )

    def boxes(self, region: Region, part: Part) -> list[Box]:
        """The non-empty boxes of this rank's part of a region: all of it, its core or its rims."""
        own, (core, rims) = self.own_part_of(region), self.core_and_rims()
        parts = {"whole": [own], "core": [core], "rims": rims}[part]
        return [box for each in parts if all(box := overlap(each, own))]

    def core_and_rims(self) -> tuple[Box, list[Box]]:
        """The points that need no halo, and the rest, counted as `own_part_of` counts them."""
        core, rims = [range(size) for size in self.extent], []
        for axis, size in enumerate(self.extent):
            # Rows are cut at whole cache lines, where vectors start.
            unit = self.layout.line if axis == Z else 1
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


def slabs(
    box: Box, points: int = SLAB_POINTS, least_planes: int = SLAB_PLANES, axis: int = 0
) -> Iterator[Box]:
    """A box in pieces that are small enough to compute on in NumPy, cut across `axis`."""
    before, cut, after = box[:axis], box[axis], box[axis + 1 :]
    thickness = max(least_planes, points // math.prod(map(len, before + after)))
    for start in range(cut.start, cut.stop, thickness):
        yield (*before, range(start, min(start + thickness, cut.stop)), *after)


def blocks(box: Box) -> Iterator[Box]:
    """Bundles of whole columns, so small that NumPy's temporaries stay in a core's cache."""
    *across, down = box
    columns, cuts = _BLOCK_POINTS / len(down), []
    for axis, span in enumerate(across):
        side = min(max(round(columns ** (1 / (len(across) - axis))), 1), len(span))
        cuts.append([span[n : n + side] for n in range(0, len(span), side)])
        columns /= side
    return ((*each, down) for each in itertools.product(*cuts))
