"""The pass that puts the divergence of a kept value times a coefficient into flux form.

TTI keeps a slope, and differences it times each part of the axis. As written, a point works out
the axis at all its neighbours. Here each such product, a flux, is kept instead. The terms of the
divergence are added into partial sums as soon as they are at hand, so that few planes are held.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from seisbench.compiler.arrays import ArrayRole, GridArray
from seisbench.compiler.expressions import HERE, Load, Offset, opposite
from seisbench.compiler.graph import Stage, Statement
from seisbench.planning.axes import X, Y, Z


class _Term(NamedTuple):
    weight: float
    factors: tuple[int, ...]


def in_flux_form(stage: Stage) -> Stage:
    """The same update but for rounding, or the stage itself if it has no such divergence."""
    return _Rewriter(stage).rewritten()


class _Rewriter:
    def __init__(self, stage: Stage) -> None:
        self._stage, self._expressions, self._slopes = stage, stage.expressions, stage.kept[-1]
        self._uses = stage.expressions.uses(stage.update.values.values())
        self._lead = self._slopes.extent(X)[1]
        """How many planes ahead of the update the slopes are computed, and so the fluxes."""
        self._fluxes: dict[int, GridArray] = {}
        self._sums: dict[int, dict[GridArray, int]] = defaultdict(dict)
        """The partial sums, by the number of planes that they are ahead of the update."""
        self._new: dict[int, int] = {}
        self._stencils = {a for a, at in self._loads(*self._slopes.values.values()) if at[X]}
        """What the slopes difference. A Laplacian that is added beside them shares their loads."""
        self._reach: dict[GridArray, int] = defaultdict(int)
        """The furthest plane of each array that is there to be read."""
        for each in stage.statements:
            for array, offset in self._loads(*each.values.values()):
                self._reach[array] = max(self._reach[array], each.extent(X)[1] + offset[X])

    def rewritten(self) -> Stage:
        stage, ahead = self._stage, (self._lead, 0, 0)
        update = {array: self._node(root) for array, root in stage.update.values.items()}
        if not self._fluxes:
            return stage
        sums = [
            Statement(values, frozenset([HERE, (lead, 0, 0)]))
            for lead, values in sorted(self._sums.items(), reverse=True)
        ]
        loads = self._loads(*update.values(), *(r for each in sums for r in each.values.values()))
        alike: dict[frozenset[Offset], dict[GridArray, int]] = defaultdict(dict)
        for node, flux in self._fluxes.items():
            alike[frozenset([ahead, *(at for a, at in loads if a == flux)])][flux] = node
        fluxes = (Statement(values, points) for points, values in alike.items())
        kept = (*stage.kept, *fluxes, *sums)
        return replace(stage, kept=kept, update=replace(stage.update, values=update))

    def _node(self, number: int) -> int:
        if number not in self._new:
            node, terms = self._expressions[number], [*self._terms(number, _Term(1.0, ()))]
            places = Counter(flux for flux, _ in {*filter(None, map(self._flux, terms))})
            if differenced := {flux for flux, count in places.items() if count > 1}:
                self._new[number] = self._divergence(terms, differenced)
            elif node.operands:
                operands = map(self._node, node.operands)
                self._new[number] = self._expressions.function(node.op, *operands)
        return self._new.get(number, number)

    def _terms(self, number: int, outer: _Term) -> Iterator[_Term]:
        """A sum, multiplied out as far as that repeats no work."""
        node = self._expressions[number]
        if node.op in ("+", "-"):
            signs = (1, -1 if node.op == "-" else 1)
            for sign, operand in zip(signs, node.operands, strict=True):
                yield from self._operand(operand, _Term(sign * outer.weight, outer.factors))
            return
        weight, factors = outer.weight, [*outer.factors]
        for factor in self._factors(number):
            if self._expressions[factor].op == "number":
                weight *= self._expressions[factor].value
            else:
                factors.append(factor)
        grids = [each for each in factors if self._loads(each)]
        if len(grids) == 1 and self._expressions[grids[0]].op in ("+", "-"):
            factors.remove(grids[0])
            yield from self._operand(grids[0], _Term(weight, tuple(factors)))
        else:
            yield _Term(weight, tuple(factors))

    def _operand(self, number: int, outer: _Term) -> Iterator[_Term]:
        if self._uses[number] > 1 and self._expressions[number].op in ("+", "-"):
            yield _Term(outer.weight, (*outer.factors, number))
        else:
            yield from self._terms(number, outer)

    def _factors(self, number: int) -> list[int]:
        node = self._expressions[number]
        return [f for n in node.operands for f in self._factors(n)] if node.op == "*" else [number]

    def _flux(self, term: _Term) -> tuple[int, Offset] | None:
        """The flux of which a term is a multiple, and where the term takes it."""
        expressions = self._expressions
        factors = [n for n in term.factors if not self._has_a_profile(n)]
        loads = self._loads(*factors)
        slopes = [n for n in factors if expressions[n].array in self._slopes.values]
        others = [array for array, _ in loads if array.role != ArrayRole.COEFFICIENT]
        if len(slopes) != 1 or len(others) != 1 or len(loads) < 2:
            return None
        at = expressions[slopes[0]].offset
        if any(offset != at for _, offset in loads):
            return None
        medium = expressions.product([n for n in factors if n != slopes[0]])
        return expressions.shifted(expressions.product([medium, *slopes]), opposite(at)), at

    def _has_a_profile(self, number: int) -> bool:
        return any(array.axis is not None for array, _ in self._expressions.loads([number]))

    def _divergence(self, terms: list[_Term], fluxes: set[int]) -> int:
        """The part of a sum that is left to the update."""
        expressions = self._expressions
        by_lead: dict[int, list[tuple[float, int]]] = defaultdict(list)
        for term in terms:
            if (flux := self._flux(term)) and flux[0] in fluxes:
                array = self._fluxes.setdefault(flux[0], _kept(f"flux{len(self._fluxes)}"))
                profiles = filter(self._has_a_profile, term.factors)
                node = expressions.product([*profiles, expressions.load(array, flux[1])])
            else:
                node = expressions.product([*map(self._node, term.factors)])
            by_lead[self._earliest(node)].append((term.weight, node))
        so_far: list[tuple[float, int]] = []
        for lead in sorted(by_lead.keys() - {0}, reverse=True):
            array = _kept(f"sum{sum(map(len, self._sums.values()))}")
            self._sums[lead][array] = expressions.weighted_sum(so_far + by_lead[lead])
            so_far = [(1.0, expressions.load(array))]
        return expressions.weighted_sum(so_far + by_lead[0])

    def _earliest(self, node: int) -> int:
        """A term is added beside the fluxes, or a plane later, or else by the update."""
        loads = self._loads(node)
        leads = (self._lead, self._lead - 1) if loads else ()
        return next((n for n in leads if n > 0 and all(self._is_at_hand(x, n) for x in loads)), 0)

    def _is_at_hand(self, load: Load, lead: int) -> bool:
        """Of the fluxes' newest plane, only the earlier rows and the point itself are done."""
        array, offset = load
        if array in self._stencils:
            return lead + offset[X] <= self._reach[array]
        is_done = (lead + offset[X], offset[Y], abs(offset[Z])) <= (self._lead, 0, 0)
        return is_done and array in self._fluxes.values()

    def _loads(self, *roots: int) -> list[Load]:
        return [load for load in self._expressions.loads(roots) if load.array.axis is None]


def _kept(name: str) -> GridArray:
    return GridArray(ArrayRole.KEPT, name)
