"""The pass that puts what a stage keeps into the loop of its update.

Loop after loop, a core waits for memory in one and for arithmetic in the next, and each loop reads
the same rows anew. In one loop, each kept value is computed a few planes and rows ahead of the
point that is updated.
"""

from dataclasses import replace

from seisbench.backends.vector.fluxes import in_flux_form
from seisbench.compiler.arrays import WHOLE_GRID, ArrayRole, GridArray
from seisbench.compiler.expressions import HERE, Offset, added, opposite
from seisbench.compiler.graph import Stage, Statement
from seisbench.planning.axes import X, Y, Z

_MOST_ROWS_IN_A_LOOP = 72  # many more leave the first-level cache before they are read again


def fused(stage: Stage) -> Stage | None:
    """Each kept value is moved, so that the newest is at the point that is updated.

    None if the stage is better as a loop for each statement. Fluxes are always fused.
    """
    if not stage.kept or stage.region != WHOLE_GRID:
        return None
    with_fluxes = in_flux_form(stage)
    moved = _moved(with_fluxes)
    loads = moved.expressions.loads(moved.roots)
    rows = {(a, offset[:Z]) for a, offset in loads if a.axis is None and not a.is_flag}
    return moved if with_fluxes is not stage or len(rows) <= _MOST_ROWS_IN_A_LOOP else None


def one_loop(stage: Stage) -> Statement:
    """A fused update, with those kept values that can be computed vector by vector beside it."""
    expressions, values = stage.expressions, dict[GridArray, int]()
    for statement in _beside_the_update(stage):
        newest = {expressions.load(array): root for array, root in values.items()}
        values |= {a: expressions.substituted(root, newest) for a, root in statement.values.items()}
    return replace(stage.update, values=values)


def _moved(stage: Stage) -> Stage:
    expressions, leads = stage.expressions, _leads(stage)
    statements = []
    for statement in stage.statements:
        lead = leads.get(next(iter(statement.values)), HERE)
        values = {a: expressions.shifted(root, lead) for a, root in statement.values.items()}
        behind = {
            expressions.load(a, offset): expressions.load(a, added(offset, opposite(leads[a])))
            for a, offset in expressions.loads(values.values())
            if a in leads
        }
        values = {array: expressions.substituted(root, behind) for array, root in values.items()}
        points = frozenset(added(point, opposite(lead)) for point in statement.points)
        statements.append(Statement(values, points))
    return replace(stage, kept=tuple(statements[:-1]), update=statements[-1])


def _leads(stage: Stage) -> dict[GridArray, Offset]:
    """A kept value is ahead along y only as far as its newest plane is read."""
    leads: dict[GridArray, Offset] = {}
    reads = stage.expressions.loads(stage.update.values.values())
    for statement in reversed(stage.kept):
        planes = statement.extent(X)[1]
        in_newest = (at[Y] for a, at in reads if a in statement.values and at[X] == planes)
        lead = (planes, max([0, *in_newest]), 0)
        leads |= dict.fromkeys(statement.values, lead)
        own = stage.expressions.loads(statement.values.values())
        reads += (load._replace(offset=added(load.offset, lead)) for load in own)
    return leads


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
