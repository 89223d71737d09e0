"""The pass that decides how a block of one stage is updated, a plane at a time.

What the stage keeps is computed just far enough ahead in x, into a ring of planes, so it never
leaves the cache and is computed twice only at the block's edges.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from seisbench.backends.c_text import worth_naming
from seisbench.compiler.arrays import WHOLE_AXIS, ArrayRole, GridArray
from seisbench.compiler.expressions import HERE, Load
from seisbench.compiler.graph import Stage, Statement
from seisbench.planning.axes import X, Y, Z

_STREAMS_THAT_HARDWARE_FOLLOWS = 4

Edge = Literal["spare", "trim", "mask"]


@dataclass(frozen=True)
class Ring:
    array: GridArray
    planes: int
    """From the newest that is made to the oldest that is still read."""
    rows: tuple[int, int]
    """How far its planes go beyond the block, before and after it in y."""


@dataclass(frozen=True)
class Rows:
    """One statement, on the rows of one plane."""

    statement: Statement
    arrays: tuple[GridArray, ...]
    """The grid-sized arrays that it touches."""
    ring_planes: tuple[tuple[Ring, int], ...]
    """The planes of rings that it touches, by their distance in x."""
    prefetches: tuple[Load, ...]
    named: tuple[int, ...]
    edge: Edge
    """What becomes of the lanes beyond a row's end. A ring has room to spare for them. On the
    grid they are cleared afterwards, or, where a region ends within the row, never stored.
    """


@dataclass(frozen=True)
class March:
    stage: Stage
    lead: int
    """How many planes before the block the first statement must start."""
    rings: tuple[Ring, ...]
    rows: tuple[Rows, ...]


class _Touch(NamedTuple):
    """A load or a store, ordered so that the greatest is the first to reach a new row of memory."""

    plane: int
    earliness: int
    dx: int
    dy: int


def march(stage: Stage) -> March:
    rings = {array: _ring(stage, each, array) for each in stage.kept for array in each.values}
    first_touches = _first_touches(stage) if stage.streams > _STREAMS_THAT_HARDWARE_FOLLOWS else {}
    on_grid: Edge = "trim" if stage.region[Z] == WHOLE_AXIS else "mask"
    rows = []
    for place, statement in enumerate(stage.statements):
        touched = {(array, offset[X]) for array, offset in _touches(stage, statement)}
        ring_planes = [(rings[array], dx) for array, dx in touched if array in rings]
        rows.append(
            Rows(
                statement,
                arrays=tuple(sorted({array for array, _ in touched} - rings.keys(), key=str)),
                ring_planes=tuple(sorted(ring_planes, key=lambda use: (str(use[0].array), use[1]))),
                prefetches=tuple(load for load, where in first_touches.items() if where == place),
                named=worth_naming(
                    stage.expressions,
                    list(statement.values.values()),
                    lambda number: not stage.expressions.varies(number),
                ),
                edge="spare" if statement is not stage.update else on_grid,
            )
        )
    lead = max(high - low for low, high in (each.extent(X) for each in stage.statements))
    return March(stage, lead, tuple(rings.values()), tuple(rows))


def _touches(stage: Stage, statement: Statement) -> list[Load]:
    loads = stage.expressions.loads(statement.values.values())
    stores = (Load(array, HERE) for array in statement.values)
    return [load for load in (*loads, *stores) if load.array.axis is None]


def _ring(stage: Stage, maker: Statement, array: GridArray) -> Ring:
    oldest = min(
        reader.extent(X)[1] + load.offset[X]
        for reader in stage.statements
        for load in stage.expressions.loads(reader.values.values())
        if load.array == array
    )
    return Ring(array, maker.extent(X)[1] - oldest + 1, maker.extent(Y))


def _first_touches(stage: Stage) -> dict[Load, int]:
    """For each array, where it is first touched, and the place of the statement that does it."""
    first: dict[GridArray, _Touch] = {}
    for place, statement in enumerate(stage.statements):
        for array, (dx, dy, _) in _touches(stage, statement):
            if array.role != ArrayRole.KEPT:
                touch = _Touch(statement.extent(X)[1] + dx, -place, dx, dy)
                first[array] = max(touch, first.get(array, touch))
    in_order = ((array, first[array]) for array in sorted(first, key=str))
    return {Load(array, (touch.dx, touch.dy, 0)): -touch.earliness for array, touch in in_order}
