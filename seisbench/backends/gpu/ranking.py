"""The tiles that are worth trying for a stage, the likeliest first."""

import math
from collections.abc import Iterator

from seisbench.backends.gpu.footprint import footprint
from seisbench.backends.gpu.kernels import SMALLEST_TILES, Kernel
from seisbench.backends.gpu.tiles import WIDEST_LOAD_BYTES, Tile
from seisbench.planning.axes import Triple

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
# A CPU runs a block's threads in turn, and is ten times as fast if all their state is in its cache.
_SHAPES_ON_A_HOST = {
    2: [(1, 64, 4), (1, 32, 2), (1, 64, 2), (1, 128, 4)],
    3: [(3, 32, 4), (3, 16, 2), (6, 16, 2), (6, 32, 4)],
}
_BLOCKS_A_PROCESSOR = 16
_SHORTEST_MARCH = 8

# NVIDIA's multiprocessors since sm_70: four quarters, each with this many registers a lane.
_REGISTERS_A_QUARTER = 512
_MOST_REGISTERS = 255
_WARP = 32
_OTHER_REGISTERS = 30


def ranked_shapes(kernel: Kernel, ndim: int, itemsize: int, on_host: bool) -> Iterator[Tile]:
    """Tiles whose length of march is not yet chosen, without those that are sure to spill."""
    for tile in (Tile(1, *shape) for shape in (_SHAPES_ON_A_HOST if on_host else _SHAPES)[ndim]):
        is_one_load = tile.values * itemsize <= WIDEST_LOAD_BYTES
        if is_one_load and (on_host or _has_registers(kernel, tile, itemsize)):
            yield tile
    yield SMALLEST_TILES[ndim]


def marches(shape: Tile, extent: Triple, processors: int) -> list[Tile]:
    """Each march pays for filling its queues, but too few of them leave processors idle."""
    nx, ny, nz = extent
    tiles = math.ceil(ny / shape.rows) * math.ceil(nz / shape.width)
    counts = (math.ceil(_BLOCKS_A_PROCESSOR * processors * n / tiles) for n in (1, 2, 0.5))
    lengths = (max(math.ceil(nx / count), _SHORTEST_MARCH) for count in counts)
    return [shape._replace(march=length) for length in dict.fromkeys(lengths)]


def _has_registers(kernel: Kernel, tile: Tile, itemsize: int) -> bool:
    """Whether a thread has enough registers for the kernel's queues."""
    queues = (*kernel.stream.loaded, *kernel.stream.kept) if kernel.stream else ()
    cells = sum(q.planes.high - q.planes.low + 2 for q in queues if q.array.axis is None)
    warps_a_quarter = math.ceil(footprint(tile, kernel.stream, itemsize).threads / _WARP / 4)
    most = min(_REGISTERS_A_QUARTER // warps_a_quarter, _MOST_REGISTERS)
    return cells * tile.values * itemsize // 4 + _OTHER_REGISTERS <= most
