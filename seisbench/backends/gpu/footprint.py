"""What one thread block takes of a card."""

from typing import NamedTuple

from seisbench.backends.gpu.margins import Margin
from seisbench.backends.gpu.streaming import Stream
from seisbench.backends.gpu.tiles import Tile


class Footprint(NamedTuple):
    threads: int
    shared_bytes: int

    def excess_over(self, most: "Footprint") -> str | None:
        if self.threads > most.threads:
            return f"needs {self.threads} threads a block, where {most.threads} are allowed"
        if self.shared_bytes > most.shared_bytes:
            return f"needs {self.shared_bytes} bytes of shared memory, of {most.shared_bytes}"
        return None


def footprint(tile: Tile, stream: Stream | None, itemsize: int) -> Footprint:
    helpers = _cells_round(tile, stream.threads) if stream else 0
    cells = _shared_cells(tile, stream) if stream and stream.planes else 0
    return Footprint(tile.rows * tile.cells(tile.width) + helpers, cells * tile.values * itemsize)


def _cells_round(tile: Tile, margin: Margin) -> int:
    sides = tile.cells(margin.before) + tile.cells(margin.after)
    row = tile.cells(tile.width) + sides * margin.corners
    return (margin.rows_before + margin.rows_after) * row + tile.rows * sides


def _shared_cells(tile: Tile, stream: Stream) -> int:
    """The cells of shared memory, as `tile.h` lays the planes out, with a spare row at each end."""
    pitch = sum(map(tile.cells, (stream.widest.before, tile.width, stream.widest.after)))
    rows = sum(tile.rows + p.margin.rows_before + p.margin.rows_after for p in stream.planes)
    return (rows + 2) * pitch
