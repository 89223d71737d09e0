"""The pass that puts what a stage keeps into the loop of its update.

Loop after loop, a core waits for memory in one and for arithmetic in the next, and each loop reads
the same rows anew. In one loop, each kept value is computed a few planes and rows ahead of the
point that is updated.
"""

from dataclasses import replace
from typing import NamedTuple

from seisbench.compiler.arrays import WHOLE_GRID, ArrayRole, GridArray
from seisbench.compiler.expressions import HERE, Offset, added, opposite
from seisbench.compiler.graph import Stage, Statement
from seisbench.planning.axes import X, Y, Z

_MOST_ROWS_IN_A_LOOP = 72  # many more leave the first-level cache before they are read again


class Fused(NamedTuple):
    stage: Stage
    """Each kept value is moved, so that the newest is at the point that is updated."""
    loop: Statement
    """The update with those kept values that can be computed vector by vector beside it."""


def fused(stage: Stage) -> Fused | None:
    """None if the stage is better as a loop for each statement."""
    if not stage.kept or stage.region != WHOLE_GRID:
        return None
    stage = _moved(stage)
    expressions, loads = stage.expressions, stage.expressions.loads(stage.roots)
    rows = {
        (array, offset[:Z]) for array, offset in loads if array.axis is None and not array.is_flag
    }
    if len(rows) > _MOST_ROWS_IN_A_LOOP:
        return None
    values: dict[GridArray, int] = {}
    for statement in _beside_the_update(stage):
        newest = {expressions.load(array): root for array, root in values.items()}
        values |= {a: expressions.substituted(root, newest) for a, root in statement.values.items()}
    return Fused(stage, replace(stage.update, values=values))


def _moved(stage: Stage) -> Stage:
    expressions = stage.expressions
    leads: dict[GridArray, Offset] = {}
    statements = []
    for statement in stage.statements:
        lead = (statement.extent(X)[1], statement.extent(Y)[1], 0)
        values = {a: expressions.shifted(root, lead) for a, root in statement.values.items()}
        behind = {
            expressions.load(a, offset): expressions.load(a, added(offset, opposite(leads[a])))
            for a, offset in expressions.loads(values.values())
            if a in leads
        }
        values = {array: expressions.substituted(root, behind) for array, root in values.items()}
        points = frozenset(added(point, opposite(lead)) for point in statement.points)
        statements.append(Statement(values, points))
        leads |= dict.fromkeys(values, lead)
    return replace(stage, kept=tuple(statements[:-1]), update=statements[-1])


def _beside_the_update(stage: Stage) -> list[Statement]:
    """A value that is read further along its newest row needs that whole row first."""
    beside: list[Statement] = []
    needed_first: set[GridArray] = set()
    for statement in reversed(stage.statements):
        comes_first = not needed_first.isdisjoint(statement.values)
        if not comes_first:
            beside.insert(0, statement)
        for array, offset in stage.expressions.loads(statement.values.values()):
            is_newest = array.role == ArrayRole.KEPT and offset[:Z] == HERE[:Z]
            if is_newest and (comes_first or offset[Z]):
                needed_first.add(array)
    return beside
