"""Kernels with their arguments, ready to be put on a queue."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from seisbench.backends.cards.twins import DeviceMemory
from seisbench.backends.gpu.building import Built, blocks_for
from seisbench.backends.gpu.code import THREADS_OF_A_PRIMITIVE
from seisbench.backends.gpu.drivers.protocol import Argument, Launch, Pointer, Queue
from seisbench.backends.gpu.footprints import Footprint
from seisbench.backends.gpu.kernels import Kernel
from seisbench.backends.gpu.tiles import Lookahead, Tile
from seisbench.compiler.arrays import GridArray
from seisbench.compiler.graph import Port, Stage
from seisbench.earth.model import Box
from seisbench.planning.plan import Plan
from seisbench.runtime.buffers import Buffer
from seisbench.runtime.domain import Domain
from seisbench.runtime.halos import PackedBox
from seisbench.runtime.structs import CPort

_MOST_BLOCKS = 65535  # along the two slower axes of a launch
_BLOCKS_OF_A_SUM = 1024


class Tiled(NamedTuple):
    """A kernel that was compiled for a tile."""

    kernel: Kernel
    tile: Tile
    lookahead: Lookahead
    footprint: Footprint
    built: Built


class PortShape(NamedTuple):
    """All that a port's launches hold of its tables. It seldom changes from shot to shot."""

    tables: tuple[Pointer, ...]
    scale: int | None
    trace: Pointer
    threads: int


class Launchers:
    """Makes the launches of kernels on the arrays of one propagator."""

    def __init__(self, plan: Plan, domain: Domain, memory: DeviceMemory, primitives: Built) -> None:
        self._domain, self._layout = domain, domain.layout
        self._memory, self._primitives = memory, primitives
        self._real = np.dtype(plan.case.real)
        self._scalars = self._real.type(plan.dt), self._real.type(plan.setting.f0)
        self._locate_grid = cache(memory.locate)  # a grid is never moved
        self._clock = np.zeros(1, np.int64)
        memory.share(self._clock)
        self._sums = np.zeros((_BLOCKS_OF_A_SUM, 2), self._real)
        memory.share(self._sums)
        self._sizes: dict[Port, Buffer] = defaultdict(lambda: Buffer(memory))
        self._most_threads: dict[Port, int] = defaultdict(int)

    def stencil(
        self,
        queue: Queue,
        tiled: Tiled,
        box: Box,
        address: Callable[[GridArray], int],
        factors: NDArray[np.float32],
    ) -> Launch:
        kernel, tile, layout = tiled.kernel, tiled.tile, self._layout
        grown = zip(box, kernel.beyond, strict=True)
        x, y, z = (range(span.start + low, span.stop + high) for span, (low, high) in grown)
        march = max(min(tile.march, len(x)), math.ceil(len(x) / _MOST_BLOCKS))
        lengths = (len(z) + z.start % tile.values, len(y), len(x))
        blocks = [
            math.ceil(n / size)
            for n, size in zip(lengths, (tile.width, tile.rows, march), strict=True)
        ]

        places = [self._in_grid(address(array), array) for array in kernel.arrays]
        # All grids start equally many values into their allocations, and so do all profiles.
        every = {array: lead for array, (_, lead) in zip(kernel.arrays, places, strict=True)}
        leads = {array.axis is None: lead for array, lead in every.items() if not array.is_slab}
        sx, sy, _ = layout.kernel_strides
        arguments: list[Any] = [
            *(pointer for pointer, _ in places),
            *(part for slab in kernel.slabs.values() for part in self._slab(slab, every[slab])),
            *(end for face in kernel.stage.after for end in self._ends(face)),
            *factors[[*kernel.factors.values()]],
            *map(np.int32, (x.start, x.stop, y.start, y.stop, z.start, z.stop, march)),
            np.int64(sx),
            np.int32(sy),
            np.int64(leads.get(True, 0) + layout.origin),
            np.int32(leads.get(False, 0) + layout.halo),
            *self._scalars,
        ]
        function = tiled.built.function(kernel.name, tiled.footprint.shared_bytes)
        return queue.launcher(function, blocks, tiled.footprint.threads, arguments)

    def set_clock(self, queue: Queue, step: int) -> Launch:
        return self._primitive(queue, "set_clock", 1, [self._clock_pointer, np.int64(step)])

    def shape_of(self, port: Port, tables: CPort) -> PortShape:
        """It also gives the card the rest, which is the `struct sizes` of `primitives.h`."""
        trace, bytes_in = self._memory.locate(tables.trace)
        in_trace = (n // self._real.itemsize for n in (bytes_in, tables.step_bytes))
        sizes = np.array([tables.points, tables.lanes, *in_trace], np.int64)
        sizes = self._sizes[port].holding(f"{port.trace} at {port.array}: sizes", sizes)
        addresses = tables.spread_there, tables.point, tables.first, tables.weight
        pointers = tuple(map(Pointer, (*addresses, self._memory.address(sizes))))
        needed = (tables.columns if port.into_grid else tables.points) * tables.lanes
        if needed > self._most_threads[port]:
            self._most_threads[port] = needed + needed // 4
        return PortShape(pointers, tables.scale, Pointer(trace), self._most_threads[port])

    def port(
        self, queue: Queue, shape: PortShape, grid: int, into_grid: bool, steps_later: int
    ) -> Launch:
        """`steps_later` counts from the step that the clock was set to."""
        pointer, lead = self._in_grid(grid)
        scale, scale_lead = self._in_grid(shape.scale) if shape.scale else (pointer, -1)
        arguments: list[Any] = [
            *shape.tables,
            *(pointer, np.int64(lead), scale, np.int64(scale_lead)),
            *(shape.trace, self._clock_pointer, np.int64(steps_later)),
        ]
        return self._primitive(queue, "inject" if into_grid else "sample", shape.threads, arguments)

    def sum_of_squares(self, queue: Queue, grid: int) -> float:
        """Of a wavefield's own points. It waits for the answer."""
        (pointer, lead), extent = self._in_grid(grid), self._domain.extent
        sums = self._sums[: extent[0] * extent[1]]
        arguments: list[Any] = [
            *(pointer, np.int64(lead + self._layout.origin)),
            *(Pointer(self._memory.address(sums)), np.int32(len(sums))),
            *map(np.int64, (*extent, *self._layout.kernel_strides[:2])),
        ]
        self._primitive(queue, "add_squares", len(sums) * THREADS_OF_A_PRIMITIVE, arguments)()
        self._memory.download({"squares": sums})
        largest, squares = sums.T.astype(float)
        with np.errstate(all="ignore"):  # the verdict tells of a sum that is not finite
            return float((largest**2 * squares).sum())

    def move(self, queue: Queue, box: PackedBox, grid: int, parcel: int, packing: bool) -> Launch:
        pointer, lead = self._in_grid(grid)
        arguments: list[Any] = [
            pointer,
            np.int64(lead + box.start),
            Pointer(parcel),
            *map(np.int64, (box.packed, *box.size, *box.strides)),
            np.int32(packing),
        ]
        return self._primitive(queue, "move_box", math.prod(box.size), arguments)

    @property
    def _clock_pointer(self) -> Pointer:
        return Pointer(self._memory.address(self._clock))

    def _slab(self, array: GridArray, lead: int) -> list[Any]:
        storage = self._domain.storage(array.region)
        sx, sy, _ = storage.layout.kernel_strides
        return [np.int64(lead + storage.origin), np.int64(sx), np.int32(sy)]

    def _ends(self, face: Stage) -> list[np.int32]:
        span = self._domain.own_part_of(face.region)[cast(int, face.face_axis)]
        return [np.int32(span.start), np.int32(span.stop)]

    def _in_grid(self, address: int, array: GridArray | None = None) -> tuple[Pointer, int]:
        """An allocation and the values into it: those of this array, or else a wavefield's."""
        start, nbytes = self._locate_grid(address)
        itemsize = self._layout.itemsize
        if array:
            itemsize = np.dtype(array.storage(self._domain.dtype)).itemsize
        return Pointer(start), nbytes // itemsize

    def _primitive(
        self, queue: Queue, name: str, count: int, arguments: Sequence[Argument]
    ) -> Launch:
        function = self._primitives.function(name)
        return queue.launcher(function, blocks_for(count), THREADS_OF_A_PRIMITIVE, arguments)
