"""The pass that splits a wide stage into parts that can be computed one after another."""

from seisbench.compiler.arrays import GridArray
from seisbench.compiler.expressions import HERE
from seisbench.compiler.graph import Stage, make_stage


def components(stage: Stage) -> list[Stage]:
    """New values stay together if they share a derivative, or one needs the other's old value."""

    def only(arrays: list[GridArray]) -> Stage:
        values = {array: root for array, root in stage.update.values.items() if array in arrays}
        keepable = [statement.values for statement in stage.kept]
        return make_stage(stage.name, stage.expressions, values, keepable, stage.region)

    groups: list[tuple[list[GridArray], set[object]]] = []
    for array, root in stage.update.values.items():
        loads = stage.expressions.loads([root])
        ties: set[object] = {x for x in loads if x.array.axis is None and x.offset != HERE}
        ties |= {array} | (only([array]).reads.keys() & stage.update.values.keys())
        tied = [group for group in groups if group[1] & ties]
        groups = [group for group in groups if group not in tied]
        members = [array, *(member for group in tied for member in group[0])]
        groups.append((members, ties.union(*(group[1] for group in tied))))
    return [only(members) for members, _ in groups]
