"""The tiles that are worth trying for a kernel, and how far ahead it loads with each."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from seisbench.backends.gpu.footprints import Footprint, cell_bytes, footprint
from seisbench.backends.gpu.kernels import SMALLEST_TILES, Kernel
from seisbench.backends.gpu.processors import KB, Processor
from seisbench.backends.gpu.tiles import LEAST_LOOKAHEAD, WIDEST_LOAD_BYTES, Lookahead, Tile
from seisbench.planning.axes import Triple
from seisbench.planning.layout import bytes_a_value

_ENOUGH_THREADS = 256  # two warps for each of NVIDIA's schedulers, and one for each of AMD's
_RINGS = range(2, 9)  # With one plane, nothing would be in flight while it is read.

# Rows, width and values a thread.
_SHAPES = {
    2: [(1, 256, 2), (1, 512, 4), (1, 128, 1), (1, 256, 1), (1, 128, 2), (1, 1024, 4), (1, 64, 1)],
    3: [
        (16, 64, 4),
        (32, 32, 4),
        (16, 64, 2),
        (16, 32, 2),
        (8, 64, 4),
        (16, 32, 1),
        (8, 64, 2),
        (16, 32, 4),
        (8, 32, 2),
        (8, 32, 1),
        (8, 16, 1),
    ],
}
# With 16 bits, a thread needs twice the values to have as many bytes on their way from memory.
_FIRST_SHAPES_IF_MIXED = {
    2: [(1, 512, 4), (1, 1024, 8)],
    3: [(16, 64, 8), (32, 64, 8), (16, 64, 4), (32, 32, 4), (16, 32, 4)],
}
# A CPU runs a block's threads in turn, and is ten times as fast if all their state is in its cache.
_SHAPES_ON_A_HOST = {
    2: [(1, 64, 4), (1, 32, 2), (1, 64, 2), (1, 128, 4)],
    3: [(3, 32, 4), (3, 16, 2), (6, 16, 2), (6, 32, 4)],
}
_BLOCKS_A_PROCESSOR = 16
_SHORTEST_MARCH = 8

# Besides its queues, a thread needs about so many registers, and takes more where it has room.
_OTHER_REGISTERS = 25
_REGISTERS_A_VALUE = 6
_REGISTERS_IF_ROOMY = 25


class Choices(NamedTuple):
    """The keys of a schedule besides its tiles."""

    in_flight: int
    """The KB that a ring aims to have on their way to each processor, or 0 for no ring."""
    prefetch_planes: int = 0
    barriers: int = 1
    split: int = 0


def usual_choices(processor: Processor) -> Choices:
    return Choices(processor.enough_in_flight // KB if processor.copies_asynchronously else 0)


def choices_in(entries: Mapping[str, Any], processor: Processor) -> Choices:
    """Those that a schedule's entries give, and the usual ones for the rest."""
    given = {key: value for key, value in entries.items() if key in Choices._fields}
    return usual_choices(processor)._replace(**given)


class Occupancy(NamedTuple):
    """What one processor holds of a kernel."""

    blocks: int
    warps: int
    bytes_in_flight: int
    """Of the tiles' own points. Borders and prefetches are left out."""


@dataclass(frozen=True)
class Ranker:
    """Where a count of registers is None, no compiler has given one, and it is estimated."""

    processor: Processor
    choices: Choices
    dtype: str

    def shapes(self, kernel: Kernel, ndim: int) -> list[Tile]:
        """Tiles without their length of march, and without those that are sure to spill.

        Of those that keep a processor equally busy, the ones with the least border come first.
        """
        on_host = self.processor.is_a_cpu
        shapes = (_SHAPES_ON_A_HOST if on_host else _SHAPES)[ndim]
        if self.dtype == "mixed" and not on_host:
            shapes = _FIRST_SHAPES_IF_MIXED[ndim] + shapes
        most_values = WIDEST_LOAD_BYTES // bytes_a_value(self.dtype)
        tiles = [tile for shape in shapes if (tile := Tile(1, *shape)).values <= most_values]
        if not on_host:
            tiles = [tile for tile in tiles if self._has_registers(kernel, tile)]
            tiles.sort(key=lambda tile: -self._busy_share(kernel, tile))
        return [*dict.fromkeys([*tiles, SMALLEST_TILES[ndim]])]

    def lookahead(self, kernel: Kernel, tile: Tile, registers: int | None = None) -> Lookahead:
        """The shortest ring that has the chosen bytes in flight, or else the nearest to that."""
        in_flight, prefetch, barriers, _ = self.choices

        def fits(lookahead: Lookahead) -> bool:
            return not self._footprint(kernel, tile, lookahead).excess_over(self.processor.room)

        def within_room(ring: int) -> Lookahead:
            options = Lookahead(ring, prefetch, barriers).and_smaller()
            return next(filter(fits, options), options[-1])

        def reached(lookahead: Lookahead) -> int:
            occupancy = self.occupancy(kernel, tile, lookahead, registers)
            return min(occupancy.bytes_in_flight, in_flight * KB)

        return max(map(within_room, _RINGS if in_flight else [0]), key=reached)

    def occupancy(
        self, kernel: Kernel, tile: Tile, lookahead: Lookahead, registers: int | None = None
    ) -> Occupancy:
        block = self._footprint(kernel, tile, lookahead)
        likely = self._least_registers(kernel, tile, lookahead) + _REGISTERS_IF_ROOMY
        registers = registers or min(likely, self.processor.most_registers(block.threads))
        blocks = self.processor.resident_blocks(block, registers)
        loaded = (queue.array for queue in kernel.stream.loaded) if kernel.stream else ()
        a_cell = sum(cell_bytes(array, tile, self.dtype) for array in loaded if array.axis is None)
        a_plane = tile.rows * tile.cells(tile.width) * a_cell
        warps = blocks * self.processor.warps(block.threads)
        return Occupancy(blocks, warps, blocks * lookahead.planes * a_plane)

    def _footprint(self, kernel: Kernel, tile: Tile, lookahead: Lookahead) -> Footprint:
        return footprint(kernel.stream, tile, lookahead, self.dtype)

    def _busy_share(self, kernel: Kernel, tile: Tile) -> float:
        """How near a processor comes to having enough warps and enough bytes in flight."""
        _, warps, in_flight = self.occupancy(kernel, tile, self.lookahead(kernel, tile))
        enough_warps = self.processor.warps(_ENOUGH_THREADS)
        return min(warps / enough_warps, 1) * min(in_flight / self.processor.enough_in_flight, 1)

    def _has_registers(self, kernel: Kernel, tile: Tile) -> bool:
        threads = self._footprint(kernel, tile, LEAST_LOOKAHEAD).threads
        if threads > self.processor.room.threads:
            return False
        least = self._least_registers(kernel, tile, self.lookahead(kernel, tile))
        return least <= self.processor.most_registers(threads)

    def _least_registers(self, kernel: Kernel, tile: Tile, lookahead: Lookahead) -> int:
        stream, arrays = kernel.stream, []
        if stream:
            arrays = [q.array for q in (*stream.loaded, *stream.kept) for _ in range(q.length)]
            arrays += [] if lookahead.ring else [queue.array for queue in stream.loaded]
        queues = sum(math.ceil(cell_bytes(array, tile, self.dtype) / 4) for array in arrays)
        return queues + _OTHER_REGISTERS + _REGISTERS_A_VALUE * tile.values


def marches(shape: Tile, extent: Triple, processors: int) -> list[Tile]:
    """Each march pays for filling its queues, but too few of them leave processors idle."""
    nx, ny, nz = extent
    tiles = math.ceil(ny / shape.rows) * math.ceil(nz / shape.width)
    counts = (math.ceil(_BLOCKS_A_PROCESSOR * processors * n / tiles) for n in (1, 2, 0.5))
    lengths = (max(math.ceil(nx / count), _SHORTEST_MARCH) for count in counts)
    return [shape._replace(march=length) for length in dict.fromkeys(lengths)]
