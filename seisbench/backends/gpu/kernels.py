"""The pass that divides a stage into kernels, by what a thread block may take of a card."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from seisbench.backends.gpu.streaming import Margin, Stream, stream
from seisbench.backends.gpu.tiles import MOST_THREADS, Tile
from seisbench.case import real_of
from seisbench.compiler.arrays import GridArray, Region
from seisbench.compiler.expressions import HERE
from seisbench.compiler.graph import Stage, Statement, StepGraph, components
from seisbench.compiler.scaling import factor_number

SMALLEST_TILES = {2: Tile(1, rows=1, width=32, values=1), 3: Tile(1, rows=4, width=16, values=1)}
_MOST_ARGUMENT_BYTES = 1024  # all that OpenCL promises
_GEOMETRY_BYTES = 84


class Footprint(NamedTuple):
    """What one thread block takes."""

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


def footprint(tile: Tile, stream: Stream | None, dtype: str) -> Footprint:
    """Planes are shared in the arithmetic's type, so that each value is converted only once."""
    itemsize = np.dtype(real_of(dtype)).itemsize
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


@dataclass(frozen=True)
class Kernel:
    name: str
    stage: Stage
    """The part of the stage that it computes."""
    stream: Stream | None
    """None if no tile can hold its planes. It then reads every value where it lies."""
    beyond: tuple[tuple[int, int], ...] = ((0, 0),) * 3
    """How far it goes beyond the stage's box along each axis, to put kept values in memory."""

    @cached_property
    def arrays(self) -> list[GridArray]:
        """Its arguments, in order."""
        return sorted(self._loaded.union(self.stage.update.values, *self._on_faces), key=str)

    @cached_property
    def factors(self) -> dict[str, int]:
        """The graph's factors that it reads, with their numbers.

        They are arguments, which a card's instructions read without a register.
        """
        roots = [root for part in self.stage.parts for root in part.roots]
        numbers = {name: factor_number(name) for name in self.stage.expressions.scalars(roots)}
        return {name: number for name, number in numbers.items() if number is not None}

    @property
    def has_too_many_arguments(self) -> bool:
        words = len(self.arrays) + 3 * len(self.slabs) + len(self.stage.after)
        return 8 * words + 4 * len(self.factors) + _GEOMETRY_BYTES > _MOST_ARGUMENT_BYTES

    @cached_property
    def slabs(self) -> dict[Region, GridArray]:
        """One slab of each region. Its layout is passed for all the others too."""
        return {array.region: array for array in self.arrays if array.is_slab}

    @property
    def streams(self) -> int:
        """The grid-sized arrays that it reads from memory, plus those that it writes there."""
        return sum(array.axis is None for array in self._loaded) + len(self.stage.update.values)

    @property
    def _loaded(self) -> set[GridArray]:
        own = {array for statement in self.stage.kept for array in statement.values}
        return {load.array for load in self.stage.expressions.loads(self.stage.roots)} - own

    @property
    def _on_faces(self) -> list[set[GridArray]]:
        return [face.arrays for face in self.stage.after]


@dataclass(frozen=True)
class Division:
    """The ways to compute one stage. Each is some kernels, which are launched in turn."""

    whole: tuple[Kernel, ...]
    by_component: tuple[Kernel, ...]
    """One kernel for each component and for each face, if that makes several.

    These need fewer registers, but read some arrays again.
    """

    @property
    def update(self) -> Kernel:
        """The kernel of `whole` that updates the stage's own region."""
        return [each for each in self.whole if each.stage.region == self.whole[0].stage.region][-1]


def divide(stage: Stage, graph: StepGraph) -> Division:
    bare, *faces = stage.parts
    apart = [Kernel(f.name, f, stream(f) if _fits(f, graph) else None) for f in faces]
    if not _fits(bare, graph):
        return Division((*_by_statement(bare, graph), *apart), ())
    parts = enumerate(components(bare))
    kernels = (*(Kernel(f"{stage.name}_part{n}", part, stream(part)) for n, part in parts), *apart)
    for first, rest in ((stage, []), (bare, apart)):
        whole = Kernel(stage.name, first, stream(first))
        if not whole.has_too_many_arguments:
            return Division((whole, *rest), kernels if len(kernels) > 1 else ())
    return Division(kernels, ())


def _fits(stage: Stage, graph: StepGraph) -> bool:
    least = footprint(SMALLEST_TILES[graph.ndim], stream(stage), graph.dtype)
    return not least.excess_over(USUAL_ROOM)


def _by_statement(stage: Stage, graph: StepGraph) -> tuple[Kernel, ...]:
    """One kernel for each statement, with the kept values in grid-sized arrays."""
    kernels = []
    for number, statement in enumerate(stage.statements):
        alone = Statement(statement.values, frozenset([HERE]))
        part = Stage(stage.name, stage.expressions, (), alone, stage.region, {})
        marching = stream(part) if _fits(part, graph) else None
        beyond = tuple(statement.extent(axis) for axis in range(3))
        kernels.append(Kernel(f"{stage.name}_pass{number}", part, marching, beyond))
    return tuple(kernels)
