"""The pass that folds stages on faces of the grid into the whole-grid stage beside them.

A face is a region that is cut along one axis, as each side of a CPML is. As a stage of its own it
takes its points from memory again, and on a GPU it is a launch. Folded, it is a branch in the loop.
"""

from collections.abc import Container, Iterable, Mapping
from dataclasses import replace

from seisbench.compiler.arrays import WHOLE_GRID, GridArray
from seisbench.compiler.expressions import HERE
from seisbench.compiler.graph import Item, Stage, StepGraph, Swap, make_stage
from seisbench.planning.axes import X, Y, Z


def with_faces_folded(graph: StepGraph, has_whole_rows: bool) -> StepGraph:
    """A back end that takes whole rows can also do the faces at their ends just before each row."""
    loops = {}
    for name, loop in graph.loops.items():
        body = _folded_after(loop.body)
        loops[name] = replace(loop, body=tuple(_folded_before(body) if has_whole_rows else body))
    return replace(graph, loops=loops)


def _folded_after(body: Iterable[Item]) -> list[Item]:
    """Only swaps may lie between a face and its stage. They then come after both."""
    done: list[Item] = []
    for item in body:
        place, other_level = len(done) - 1, dict[GridArray, GridArray]()
        while place >= 0 and isinstance(swap := done[place], Swap):
            other_level |= {swap.array: swap.array.earlier(), swap.array.earlier(): swap.array}
            place -= 1
        stage = _whole(done[place]) if place >= 0 else None
        face = _face(item, other_level, (X, Y, Z)) if stage else None
        if stage and face and all(_meet_at_a_point(part, face) for part in stage.parts):
            done[place] = replace(stage, after=(*stage.after, face))
        else:
            done.append(item)
    return done


def _folded_before(body: list[Item]) -> list[Item]:
    done: list[Item] = []
    for item in reversed(body):
        stage = _whole(done[-1]) if done else None
        face = _face(item, {}, (Z,)) if stage else None
        if stage and face and all(_meet_in_a_row(face, part) for part in stage.parts):
            done[-1] = replace(stage, before=(face, *stage.before))
        else:
            done.append(item)
    return done[::-1]


def _whole(item: Item) -> Stage | None:
    return item if isinstance(item, Stage) and item.region == WHOLE_GRID else None


def _face(item: Item, renamed: Mapping[GridArray, GridArray], axes: Container[int]) -> Stage | None:
    """A face across one of these axes as one statement, with no values kept."""
    if not isinstance(item, Stage) or item.face_axis not in axes:
        return None
    expressions, values = item.expressions, dict[GridArray, int]()
    for statement in item.statements:
        loads = {
            expressions.load(array, offset): expressions.shifted(values[array], offset)
            if array in values
            else expressions.load(renamed.get(array, array), offset)
            for array, offset in expressions.loads(statement.values.values())
        }
        values |= {a: expressions.substituted(root, loads) for a, root in statement.values.items()}
    new = {renamed.get(array, array): values[array] for array in item.update.values}
    return make_stage(item.name, expressions, new, (), item.region)


def _meet_at_a_point(first: Stage, second: Stage) -> bool:
    """Whether each reads what the other writes only at the point that it updates."""
    return _shared_reads(first, second) <= {HERE}


def _meet_in_a_row(face: Stage, later: Stage) -> bool:
    """Kept values are computed some rows early, so they may read nothing that the face writes."""
    early = (root for statement in later.kept for root in statement.values.values())
    if any(load.array in face.update.values for load in later.expressions.loads(early)):
        return False
    return all(offset[:Z] == HERE[:Z] for offset in _shared_reads(face, later))


def _shared_reads(first: Stage, second: Stage) -> set[tuple[int, ...]]:
    return {
        offset
        for writer, reader in ((first, second), (second, first))
        for array in writer.update.values
        for offset in reader.reads.get(array, ())
    }
