"""The pass that divides a stage into kernels, by what a thread block may take of a card."""

from dataclasses import dataclass
from functools import cached_property

from seisbench.backends.gpu.footprints import USUAL_ROOM, footprint
from seisbench.backends.gpu.streaming import Stream, stream
from seisbench.backends.gpu.tiles import LEAST_LOOKAHEAD, Tile
from seisbench.compiler.arrays import GridArray, Region
from seisbench.compiler.expressions import HERE
from seisbench.compiler.graph import Stage, Statement, StepGraph, components
from seisbench.compiler.scaling import factor_number

SMALLEST_TILES = {2: Tile(1, rows=1, width=32, values=1), 3: Tile(1, rows=4, width=16, values=1)}
_MOST_ARGUMENT_BYTES = 1024  # all that OpenCL promises
_GEOMETRY_BYTES = 84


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
    def moved(self) -> list[GridArray]:
        """The grid-sized arrays that it reads from memory, and then those that it writes there."""
        return [*(array for array in self._loaded if array.axis is None), *self.stage.update.values]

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
    least = footprint(stream(stage), SMALLEST_TILES[graph.ndim], LEAST_LOOKAHEAD, graph.dtype)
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
