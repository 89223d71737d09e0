"""The pass that splits a wide stage into narrow loops.

A loop that reads many rows at once loses them from the first-level cache before it reads them
again, and is more than the hardware's prefetcher can follow.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from seisbench.backends.vector.fusing import fused
from seisbench.backends.vector.strata import usual_flops
from seisbench.compiler.arrays import ArrayRole, GridArray
from seisbench.compiler.expressions import Expressions, Term
from seisbench.compiler.graph import Stage, components, make_stage

_MOST_EXTRA_WORK = 1.2
_LOADS_WORTH_A_LOOP = 12
_LOADS_THAT_CROWD = 32


def split(stage: Stage, in_one_loop: bool) -> list[Stage]:
    """The stage's components, unless they would repeat much of its work, or fill a ring twice."""
    parts = components(stage)
    kept = [array for part in parts for statement in part.kept for array in statement.values]
    repeats_work = sum(map(usual_flops, parts)) > _MOST_EXTRA_WORK * usual_flops(stage)
    if len(parts) == 1 or repeats_work or len(kept) > len(set(kept)):
        parts = [stage]
    return [part if in_one_loop and fused(part) else _with_a_stencil_apart(part) for part in parts]


def sharing_rings(stage: Stage) -> list[Stage]:
    """The components whose updates take turns on a few planes, so that all read the same rings."""
    parts = components(stage) if stage.kept else [stage]
    *each, whole = (p.expressions.flops(p.update.values.values()) for p in (*parts, stage))
    return parts if sum(each) <= _MOST_EXTRA_WORK * whole else [stage]


def _with_a_stencil_apart(stage: Stage) -> Stage:
    """The widest sum over one array, such as a Laplacian, becomes a kept value."""
    expressions, values = stage.expressions, stage.update.values

    def width(terms: list[Term]) -> int:
        return len(expressions.loads(node for _, node in terms))

    found = list(_sums_over_one_array(expressions, [*values.values()]))
    if not found:
        return stage
    number, own, others = max(found, key=lambda each: width(each[1]))
    rest = sum(load.array.axis is None for load in expressions.loads(values.values())) - width(own)
    if width(own) < _LOADS_WORTH_A_LOOP or rest < _LOADS_THAT_CROWD:
        return stage
    kept = GridArray(ArrayRole.KEPT, "apart")
    whole = expressions.weighted_sum([(1.0, expressions.load(kept)), *others])
    new = {array: expressions.substituted(root, {number: whole}) for array, root in values.items()}
    keepable = [*(each.values for each in stage.kept), {kept: expressions.weighted_sum(own)}]
    apart = make_stage(stage.name, expressions, new, keepable, stage.region)
    return replace(apart, before=stage.before, after=stage.after)


def _sums_over_one_array(
    expressions: Expressions, roots: list[int]
) -> Iterator[tuple[int, list[Term], list[Term]]]:
    """Each sum, outermost first: its terms that read one array along all axes, and its others."""
    for number in reversed(expressions.needed(roots)):
        by_arrays: dict[frozenset[GridArray], list[Term]] = defaultdict(list)
        for term in _terms(expressions, number, 1.0):
            by_arrays[frozenset(load.array for load in expressions.loads([term[1]]))].append(term)
        for arrays, own in by_arrays.items():
            loads = expressions.loads(node for _, node in own)
            if len(arrays) == 1 and all(
                len(set(along)) > 1 for along in zip(*(x.offset for x in loads), strict=True)
            ):
                others = itertools.chain(*(t for key, t in by_arrays.items() if key != arrays))
                yield number, own, list(others)


def _terms(expressions: Expressions, number: int, sign: float) -> Iterator[Term]:
    node = expressions[number]
    if node.op in ("+", "-"):
        yield from _terms(expressions, node.operands[0], sign)
        yield from _terms(expressions, node.operands[1], sign if node.op == "+" else -sign)
    else:
        yield sign, number
