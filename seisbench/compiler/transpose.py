"""The exact adjoint of a step, derived from its stages.

A stage is linear in the wavefields. Its graph is walked from the results back to the loads, as in
reverse-mode differentiation, and a load at an offset becomes a load at the opposite one. So the
adjoint gathers as the step does, and needs no atomic update.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from seisbench.compiler.arrays import (
    WAVEFIELDS,
    WHOLE_AXIS,
    WHOLE_GRID,
    ArrayRole,
    GridArray,
    Region,
    widened,
    window,
)
from seisbench.compiler.expressions import HERE, Expressions, Offset, Term, opposite
from seisbench.compiler.graph import Stage, Swap, Values, make_stage
from seisbench.errors import UnsupportedError

_INPUTS = (*WAVEFIELDS, ArrayRole.PERTURBATION)
_CARRIERS = (ArrayRole.ADJOINT, ArrayRole.KEPT)
_REMEDY = "use -op forward, or make the step linear"


def transposed(
    step: Sequence[Stage | Swap], name: str, scratch: Collection[str]
) -> list[Stage | Swap]:
    """The step's transpose, on the adjoint wavefields.

    Where the step reads a perturbation, the transpose adds to that perturbation's image.
    `scratch` names the wavefields that carry nothing from one step to the next.
    """
    names = (f"{name}{number}" for number in itertools.count())
    if is_leapfrog(step):
        stage, *swaps = step
        assert isinstance(stage, Stage)
        return [_leapfrog(stage, next(names)), *(_swap(s) for s in swaps if isinstance(s, Swap))]
    result: list[Stage | Swap] = []
    for item in reversed(step):
        result += [_swap(item)] if isinstance(item, Swap) else _in_place(item, names)
    return _without_clearing(result, scratch)


def _without_clearing(step: list[Stage | Swap], scratch: Collection[str]) -> list[Stage | Swap]:
    """A wavefield that only carries values between two stages has an adjoint that ends as zero.

    That zero need not be stored, as the next step can start afresh in place of adding to it.
    """
    stages = [item for item in step if isinstance(item, Stage)]
    if len(stages) < len(step):
        return step
    for array in sorted({a for stage in stages for a in stage.update.values}, key=str):
        places = [n for n, stage in enumerate(stages) if array in stage.arrays]
        first, last = stages[places[0]], stages[places[-1]]
        expressions, zero = last.expressions, last.expressions.number(0.0)
        is_cleared = last.update.values.get(array) == zero and array.name in scratch
        is_gathered = array in first.update.values and first is not last
        if is_cleared and is_gathered and first.region == last.region == WHOLE_GRID:
            afresh = {expressions.load(array): zero}
            values = {a: expressions.substituted(n, afresh) for a, n in first.update.values.items()}
            rest = {a: node for a, node in last.update.values.items() if a != array}
            stages[places[0]], stages[places[-1]] = first.giving(values), last.giving(rest)
    return [stage for stage in stages if stage.update.values]


def is_leapfrog(step: Sequence[Stage | Swap]) -> bool:
    """Whether one stage gives every wavefield that it reads a new time level."""
    stage, *rest = step
    if not (isinstance(stage, Stage) and rest and all(isinstance(item, Swap) for item in rest)):
        return False
    return all(a.earlier() in stage.update.values for a in stage.reads if a.role in WAVEFIELDS)


def _leapfrog(stage: Stage, name: str) -> Stage:
    """u⁺ = B u + D u⁻ has the adjoint v⁺ = Bᵀ v + Dᵀ v⁻, which is one stage again."""
    pullback, load = _Pullback(stage), stage.expressions.load
    written = stage.update.values
    of_now = pullback.of({a: load(GridArray(ArrayRole.ADJOINT, a.name)) for a in written})
    of_before = pullback.of({a: load(adjoint_of(a)) for a in written})
    values = {}
    for earlier in written:
        now = GridArray(earlier.role, earlier.name)
        terms = [*of_now.get(now, []), *of_before.get(earlier, [])]
        values[adjoint_of(earlier)] = stage.expressions.weighted_sum(terms)
    images = {a: terms for a, terms in of_now.items() if a.role == ArrayRole.PERTURBATION}
    values |= _added_to(stage.expressions, images)
    return make_stage(name, stage.expressions, values, pullback.keepable)


def _in_place(stage: Stage, names: Iterator[str]) -> list[Stage]:
    """First add to the adjoints of the arrays that the stage only reads; then replace the others.

    The first part reads the neighbours of what the second changes, so they are two stages.
    """
    expressions, pullback, written = stage.expressions, _Pullback(stage), stage.update.values
    spreads = any(stage.reads[a] != {HERE} for a in stage.reads if a.role in _INPUTS)
    # Points beside a region gather too, but only from those inside it.
    cuts = [(axis, span) for axis, span in enumerate(stage.region) if span != WHOLE_AXIS]
    inside = [expressions.load(window(*cut)) for cut in cuts if spreads]
    terms = pullback.of(
        {a: expressions.product([expressions.load(adjoint_of(a)), *inside]) for a in written}
    )
    gathered = _added_to(expressions, {a: t for a, t in terms.items() if a not in written})
    replaced = {adjoint_of(a): expressions.weighted_sum(terms.get(a, [])) for a in written}
    replaced = {a: node for a, node in replaced.items() if node != expressions.load(a)}

    parts: list[tuple[Values, Region]] = [(gathered | replaced, stage.region)]
    if spreads:
        x, y, z = (widened(span, stage.reach()) for span in stage.region)
        parts = [(gathered, (x, y, z) if cuts else WHOLE_GRID), (replaced, stage.region)]
    return [
        make_stage(next(names), expressions, values, pullback.keepable, region)
        for values, region in parts
        if values
    ]


def _added_to(
    expressions: Expressions, terms: Mapping[GridArray, list[Term]]
) -> dict[GridArray, int]:
    return {
        adjoint_of(array): expressions.weighted_sum(
            [(1.0, expressions.load(adjoint_of(array))), *more]
        )
        for array, more in terms.items()
    }


def adjoint_of(array: GridArray) -> GridArray:
    role = ArrayRole.IMAGE if array.role == ArrayRole.PERTURBATION else ArrayRole.ADJOINT
    return replace(array, role=role)


def _swap(swap: Swap) -> Swap:
    return Swap(adjoint_of(swap.array))


class _Share(NamedTuple):
    """What one load passes back: `weight` times `node` times `factors`, where it was read from."""

    weight: float
    node: int
    offset: Offset
    factors: tuple[int, ...] = ()


class _Pullback:
    """Takes a value for each array that a stage writes back to the arrays that it reads."""

    def __init__(self, stage: Stage) -> None:
        self._stage, self._expressions = stage, stage.expressions
        self.keepable: list[Values] = [statement.values for statement in stage.kept]
        """The stage's own kept values come first, as some may depend on the model alone."""
        self._kept: dict[int, int] = {}
        self._active: set[int] = set()
        """The nodes that depend on a wavefield or a perturbation."""
        inputs = {array for array in stage.reads if array.role in _INPUTS}
        for statement in stage.statements:
            for number in self._expressions.needed(statement.values.values()):
                node = self._expressions[number]
                if node.array in inputs or self._active.intersection(node.operands):
                    self._active.add(number)
            if statement is not stage.update:
                inputs |= {a for a, root in statement.values.items() if root in self._active}

    def of(self, seeds: Values) -> dict[GridArray, list[Term]]:
        terms: dict[GridArray, list[Term]] = defaultdict(list)
        for statement in reversed(self._stage.statements):
            if statement is not self._stage.update:
                read = [array for array in statement.values if array in terms]
                seeds = {array: self._expressions.weighted_sum(terms.pop(array)) for array in read}
            shares = self._shares(statement.values, seeds)
            self._keep_those_read_about([share for each in shares.values() for share in each])
            for array, each in shares.items():
                for weight, node, offset, factors in each:
                    here = self._expressions.product([self._kept.get(node, node), *factors])
                    terms[array].append((weight, self._expressions.shifted(here, opposite(offset))))
        return terms

    def _shares(self, values: Values, seeds: Values) -> dict[GridArray, list[_Share]]:
        """Weights are carried apart from nodes, so that a stencil's points share one node."""
        expressions = self._expressions
        owed: dict[int, list[Term]] = defaultdict(list)
        for array, seed in seeds.items():
            owed[values[array]].append((1.0, seed))
        shares: dict[GridArray, list[_Share]] = defaultdict(list)
        for number in reversed(expressions.needed(list(owed))):
            node, terms = expressions[number], owed.pop(number, [])
            if not terms or (node.op == "number" and node.value == 0):
                continue
            if number not in self._active:
                raise UnsupportedError(
                    "the step adds a term that no wavefield multiplies, so it has no adjoint",
                    _REMEDY,
                )
            if node.array:
                shares[node.array] += [_Share(*term, node.offset) for term in terms]
            elif node.op in ("+", "-"):
                owed[node.operands[0]] += terms
                owed[node.operands[1]] += [(-w if node.op == "-" else w, n) for w, n in terms]
            elif node.op == "*" and not self._active.issuperset(node.operands):
                factor, operand = sorted(node.operands, key=self._active.__contains__)
                load = expressions[operand]
                if load.array and load.offset != HERE and expressions[factor].op != "number":
                    # As in the derivative of a product, each point has a factor of its own.
                    shares[load.array] += [_Share(*term, load.offset, (factor,)) for term in terms]
                else:
                    owed[operand] += self._times(terms, factor)
            else:
                raise UnsupportedError(
                    "the step is not linear in its wavefields, so it has no adjoint", _REMEDY
                )
        return shares

    def _times(self, terms: list[Term], factor: int) -> list[Term]:
        expressions = self._expressions
        if expressions[factor].op == "number":
            return [(weight * expressions[factor].value, node) for weight, node in terms]
        weight, node = terms[0] if len(terms) == 1 else (1.0, expressions.weighted_sum(terms))
        return [(weight, expressions.product([node, factor]))]

    def _keep_those_read_about(self, shares: list[_Share]) -> None:
        """A value that several points need is computed once, and not once for each of them.

        A statement is computed wherever any of its values is needed, so values share one only if
        they read the same wavefields, or are needed at the same points.
        """
        expressions = self._expressions
        offsets: dict[int, set[Offset]] = defaultdict(set)
        for share in shares:
            offsets[share.node].add(share.offset)
        groups: dict[frozenset[object], Values] = {}
        for node, places in offsets.items():
            if len(places) > 1 and expressions[node].operands and node not in self._kept:
                array = GridArray(ArrayRole.KEPT, f"t{len(self._kept)}")
                self._kept[node] = expressions.load(array)
                read = (a for a, _ in expressions.loads([node]) if a.role in _CARRIERS)
                ties = frozenset([*read, frozenset(places)])
                tied = [others for others in groups if others & ties]
                earlier = {a: value for others in tied for a, value in groups.pop(others).items()}
                groups[ties.union(*tied)] = earlier | {array: node}
        self.keepable += groups.values()
