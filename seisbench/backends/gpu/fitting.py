"""The tiles that are worth trying for a stage, and which fit by what the compiler says."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seisbench.backends.gpu.building import Built
from seisbench.backends.gpu.code import NativeCode
from seisbench.backends.gpu.kernels import SMALLEST_TILES, Footprint, Kernel, footprint
from seisbench.backends.gpu.launching import Tiled
from seisbench.backends.gpu.tiles import WIDEST_LOAD_BYTES, Tile
from seisbench.planning.axes import Triple
from seisbench.planning.layout import bytes_a_value

Asked = tuple[str, Tile]
"""A stage's name, and a tile for it."""

_SPILLS = "spills registers"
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

# NVIDIA's multiprocessors since sm_70: four quarters, each with this many registers a lane.
_REGISTERS_A_QUARTER = 512
_MOST_REGISTERS = 255
_WARP = 32
_OTHER_REGISTERS = 30


class Fit(NamedTuple):
    kernels: Sequence[Tiled]
    """Empty if no thread block can be so large."""
    objection: str | None


@dataclass(frozen=True)
class Fitter:
    code: NativeCode
    room: Footprint
    build: Callable[[Sequence[str]], Sequence[Built]]
    on_host: bool = False

    def fit(self, asked: Iterable[Asked], split: bool = False) -> dict[Asked, Fit]:
        """A stage is split where it would not fit whole, or would spill, or if `split` says so."""
        fits: dict[Asked, Fit] = dict.fromkeys(asked, Fit((), "is untried"))
        for way in (0, 1):
            open_ones = {
                (stage, tile): ways[way]
                for (stage, tile), fit in fits.items()
                if fit.objection and way < len(ways := self._ways(stage, split))
            }
            for each, fit in self._tried(open_ones).items():
                if not (fit.objection and fits[each].kernels):
                    fits[each] = fit
        return fits

    def shapes(self, stage: str) -> list[Tile]:
        """The tiles to try for a stage, the likeliest first, without those that are too large."""
        division = self.code.divisions[stage]
        ranked = ranked_shapes(division.update, self.code.ndim, self.code.dtype, self.on_host)
        ways = self._ways(stage, split=False)
        return [t for t in dict.fromkeys(ranked) if not all(self._excess(way, t) for way in ways)]

    def default_shapes(self) -> dict[str, Tile]:
        """Each stage's likeliest tile that needs no split and does not spill, or its smallest."""
        left = {stage: self.shapes(stage) for stage in self.code.blocked}
        while True:
            whole = {(s, each[0]): self.code.divisions[s].whole for s, each in left.items()}
            fits = self._tried(whole)
            poor = [s for (s, _), fit in fits.items() if fit.objection and len(left[s]) > 1]
            if not poor:
                return {stage: shapes[0] for stage, shapes in left.items()}
            for stage in poor:
                del left[stage][0]

    def _ways(self, stage: str, split: bool) -> list[Sequence[Kernel]]:
        division = self.code.divisions[stage]
        ways = [way for way in (division.whole, division.by_component) if way]
        return [*(ways[-1:] if split else ways)]

    def _excess(self, kernels: Sequence[Kernel], tile: Tile) -> str | None:
        excesses = (self.code.footprint(each, tile).excess_over(self.room) for each in kernels)
        return next(filter(None, excesses), None)

    def _tried(self, asked: Mapping[Asked, Sequence[Kernel]]) -> dict[Asked, Fit]:
        """Compile these kernels in parallel, and say for each tile whether they fit."""
        code = self.code
        fits = {each: Fit((), self._excess(kernels, each[1])) for each, kernels in asked.items()}
        able = [each for each, fit in fits.items() if not fit.objection]
        built = iter(self.build([code.text(k, each[1]) for each in able for k in asked[each]]))
        for stage, tile in able:
            kernels = [
                Tiled(k, tile, code.footprint(k, tile).threads, next(built))
                for k in asked[stage, tile]
            ]
            spills = any(each.built.spills for each in kernels)
            fits[stage, tile] = Fit(kernels, _SPILLS if spills else None)
        return fits


def ranked_shapes(kernel: Kernel, ndim: int, dtype: str, on_host: bool) -> Iterator[Tile]:
    """Tiles whose length of march is not yet chosen, without those that are sure to spill."""
    shapes = (_SHAPES_ON_A_HOST if on_host else _SHAPES)[ndim]
    if dtype == "mixed" and not on_host:
        shapes = _FIRST_SHAPES_IF_MIXED[ndim] + shapes
    for tile in (Tile(1, *shape) for shape in shapes):
        is_one_load = tile.values * bytes_a_value(dtype) <= WIDEST_LOAD_BYTES
        if is_one_load and (on_host or _has_registers(kernel, tile, dtype)):
            yield tile
    yield SMALLEST_TILES[ndim]


def marches(shape: Tile, extent: Triple, processors: int) -> list[Tile]:
    """Each march pays for filling its queues, but too few of them leave processors idle."""
    nx, ny, nz = extent
    tiles = math.ceil(ny / shape.rows) * math.ceil(nz / shape.width)
    counts = (math.ceil(_BLOCKS_A_PROCESSOR * processors * n / tiles) for n in (1, 2, 0.5))
    lengths = (max(math.ceil(nx / count), _SHORTEST_MARCH) for count in counts)
    return [shape._replace(march=length) for length in dict.fromkeys(lengths)]


def _has_registers(kernel: Kernel, tile: Tile, dtype: str) -> bool:
    """Whether a thread has enough registers for the kernel's queues."""
    queues = (*kernel.stream.loaded, *kernel.stream.kept) if kernel.stream else ()
    registers = sum(
        (q.planes.high - q.planes.low + 2)
        * math.ceil(tile.values * np.dtype(q.array.storage(dtype)).itemsize / 4)
        for q in queues
        if q.array.axis is None
    )
    warps_a_quarter = math.ceil(footprint(tile, kernel.stream, dtype).threads / _WARP / 4)
    most = min(_REGISTERS_A_QUARTER // warps_a_quarter, _MOST_REGISTERS)
    return registers + _OTHER_REGISTERS <= most
