"""What one thread block takes of a card, as the headers lay it out."""

import math
from typing import NamedTuple

import numpy as np

from seisbench.backends.gpu.streaming import Margin, Stream
from seisbench.backends.gpu.tiles import MOST_THREADS, Lookahead, Tile
from seisbench.case import real_of
from seisbench.compiler.arrays import GridArray

_WIDEST_CELL_BYTES = 32


class Footprint(NamedTuple):
    threads: int
    shared_bytes: int

    def excess_over(self, most: "Footprint") -> str | None:
        if self.threads > most.threads:
            return f"needs {self.threads} threads a block, where {most.threads} are allowed"
        if self.shared_bytes > most.shared_bytes:
            return f"needs {self.shared_bytes} bytes of shared memory, of {most.shared_bytes}"
        return None


# What CUDA, HIP and NVIDIA's OpenCL give any thread block.
USUAL_ROOM = Footprint(MOST_THREADS, shared_bytes=48 * 1024)


def footprint(stream: Stream | None, tile: Tile, lookahead: Lookahead, dtype: str) -> Footprint:
    threads = tile.rows * tile.cells(tile.width)
    if not stream:
        return Footprint(threads, 0)
    threads += _cells_round(tile, stream.threads)
    rooms = [threads * cell_bytes(queue.array, tile, dtype) for queue in stream.loaded]
    rooms += (
        _cells_round(tile, p.margin) * cell_bytes(p.array, tile, dtype) for p in stream.fringes
    )
    landing = sum(size + -size % _WIDEST_CELL_BYTES for size in rooms)
    sides = 3 - lookahead.barriers
    return Footprint(threads, lookahead.ring * landing + sides * _planes_bytes(stream, tile, dtype))


def cell_bytes(array: GridArray, tile: Tile, dtype: str) -> int:
    """What a thread loads of an array for one plane. Of a profile, that is one value."""
    return np.dtype(array.storage(dtype)).itemsize * (tile.values if array.axis is None else 1)


def _cells_round(tile: Tile, margin: Margin) -> int:
    sides = tile.cells(margin.before) + tile.cells(margin.after)
    row = tile.cells(tile.width) + sides * margin.corners
    return (margin.rows_before + margin.rows_after) * row + tile.rows * sides


def _planes_bytes(stream: Stream, tile: Tile, dtype: str) -> int:
    """Planes are shared in the arithmetic's type, so that each value is converted only once."""
    if not stream.planes:
        return 0
    pitch = sum(map(tile.cells, (stream.widest.before, tile.width, stream.widest.after)))
    rows = sum(tile.rows + p.margin.rows_before + p.margin.rows_after for p in stream.planes)
    return math.prod((rows + 2, pitch, tile.values, np.dtype(real_of(dtype)).itemsize))
