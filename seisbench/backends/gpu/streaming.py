"""The pass that decides how a thread block marches a tile along x.

Each thread has a column of the grid. What it needs along x passes through a queue in its
registers. What it needs from other columns is a plane in shared memory, which the threads fill from
their queues. Kept values are computed by further threads, whose columns lie round the tile.

A kept value is computed a plane before any neighbour reads it. So all the planes of a step are
filled at once, however deeply kept values nest, and one barrier lies between them and their use.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from seisbench.compiler.arrays import GridArray
from seisbench.compiler.expressions import Offset
from seisbench.compiler.graph import Stage, Statement
from seisbench.planning.axes import X, Y, Z


class Margin(NamedTuple):
    """The points round a tile, along y and z, at which a value is needed."""

    rows_before: int = 0
    rows_after: int = 0
    before: int = 0
    """Points before each row of the tile."""
    after: int = 0
    corners: bool = False
    """Whether it includes the corners. Most stencils are stars, which need none."""

    @classmethod
    def round_all(cls, margins: Iterable["Margin"]) -> Self:
        *sizes, corners = map(max, zip(cls(), *margins, cls(), strict=True))
        return cls._make([*sizes, bool(corners)])

    def reaching(self, offset: Offset) -> "Margin":
        """This margin, widened by what a load at this offset reads from each of its points."""
        dy, dz = offset[Y], offset[Z]
        has_rows, has_sides = self.rows_before or self.rows_after, self.before or self.after
        return Margin(
            self.rows_before + max(-dy, 0),
            self.rows_after + max(dy, 0),
            self.before + max(-dz, 0),
            self.after + max(dz, 0),
            bool(self.corners or (dy and (dz or has_sides)) or (dz and has_rows)),
        )

    def covers(self, other: "Margin") -> bool:
        return self.round_all([self, other]) == self


NO_MARGIN = Margin()


class Reach(NamedTuple):
    """Planes along x, both included."""

    low: int
    high: int


@dataclass(frozen=True)
class Queue:
    array: GridArray
    planes: Reach
    """The planes that it holds, counted from the plane that is being updated."""
    needed: Reach
    """The planes that are read at all, counted from the march's first plane and from its last."""
    margin: Margin
    is_read_once: bool
    """Whether no other thread, and no other step of the march, needs its values."""

    @property
    def length(self) -> int:
        return self.planes.high - self.planes.low + 1


@dataclass(frozen=True)
class Plane:
    array: GridArray
    dx: int
    margin: Margin
    has_fringe: bool
    """Whether it goes beyond the threads' columns, so that the rest must be loaded."""


@dataclass(frozen=True)
class Computation:
    statement: Statement
    lead: int
    """How many planes ahead of the update it is."""
    margin: Margin


@dataclass(frozen=True)
class Stream:
    stage: Stage
    computations: tuple[Computation, ...]
    """The update is the last."""
    loaded: tuple[Queue, ...]
    """The queues of grid-sized arrays, and of profiles along x."""
    kept: tuple[Queue, ...]
    planes: tuple[Plane, ...]
    threads: Margin
    """The columns round the tile that have a thread."""
    run_up: int
    """The steps that kept values need before the first update."""

    @property
    def fringes(self) -> list[Plane]:
        return [plane for plane in self.planes if plane.has_fringe]

    @property
    def widest(self) -> Margin:
        """The margin that covers all planes.

        All are laid out this wide, so one index serves them.
        """
        return Margin.round_all([self.threads, *(plane.margin for plane in self.planes)])


@dataclass
class _Uses:
    planes: list[int] = field(default_factory=list)
    needed: list[int] = field(default_factory=list)
    in_column: Margin = NO_MARGIN
    across: dict[int, Margin] = field(default_factory=lambda: defaultdict(Margin))

    @property
    def margin(self) -> Margin:
        return Margin.round_all([self.in_column, *self.across.values()])

    @property
    def earliest(self) -> int:
        """The least lead at which a kept value is ready for all of these."""
        return max([*self.planes, *(dx + 1 for dx in self.across)])


def stream(stage: Stage) -> Stream:
    uses: dict[GridArray, _Uses] = defaultdict(_Uses)
    computations = [Computation(stage.update, 0, NO_MARGIN)]
    _note_loads(stage, computations[0], uses)
    for statement in reversed(stage.kept):
        wanted = [uses[array] for array in statement.values]
        lead, margin = max(u.earliest for u in wanted), Margin.round_all(u.margin for u in wanted)
        computations.insert(0, Computation(statement, lead, margin))
        _note_loads(stage, computations[0], uses)

    leads = {array: each.lead for each in computations[:-1] for array in each.statement.values}
    threads = Margin.round_all(each.margin for each in computations)
    in_order = sorted(uses.items(), key=lambda item: str(item[0]))
    queues = [_queue(array, each, leads.get(array)) for array, each in in_order]
    return Stream(
        stage,
        tuple(computations),
        loaded=tuple(queue for queue in queues if queue.array not in leads),
        kept=tuple(queue for queue in queues if queue.array in leads),
        planes=tuple(
            Plane(array, dx, margin, has_fringe=not threads.covers(margin))
            for array, each in in_order
            for dx, margin in sorted(each.across.items())
        ),
        threads=threads,
        run_up=max(each.lead - each.statement.extent(X)[0] for each in computations),
    )


def _note_loads(stage: Stage, reader: Computation, uses: dict[GridArray, _Uses]) -> None:
    for array, offset in stage.expressions.loads(reader.statement.values.values()):
        if array.axis in (Y, Z):  # the same at every step of the march
            continue
        use, dx = uses[array], reader.lead + offset[X]
        use.planes.append(dx)
        use.needed += [end + offset[X] for end in reader.statement.extent(X)]
        if offset[Y] or offset[Z]:
            use.across[dx] = Margin.round_all([use.across[dx], reader.margin.reaching(offset)])
        else:
            use.in_column = Margin.round_all([use.in_column, reader.margin])


def _queue(array: GridArray, use: _Uses, lead: int | None) -> Queue:
    planes = Reach(min(use.planes), max(use.planes) if lead is None else lead)
    needed = Reach(min(use.needed), max(use.needed))
    is_read_once = array.axis is None and needed == (0, 0) and use.margin == NO_MARGIN
    return Queue(array, planes, needed, use.margin, is_read_once)
