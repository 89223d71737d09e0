"""The pass that makes stages compute on stored values, each of which lacks its array's scale.

A load is not multiplied by its scale. Scales pass outwards through sums and products, so a stencil
has one multiplication, where terms of unlike scales meet. Such a multiplier is a factor: a scalar
that the solver works out for each shot.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from seisbench.compiler.arrays import GridArray
from seisbench.compiler.expressions import Expressions, Term
from seisbench.compiler.graph import Stage, StepGraph, Unit, Values

_MOST_SCALES = 4  # each is up to 2**16, and their product must stay well inside float32's range
_PLAIN: Unit = ()


def with_scales(graph: StepGraph) -> StepGraph:
    """The same graph, unless its precision is mixed."""
    if graph.dtype != "mixed":
        return graph
    factors: list[Unit] = []
    loops = {}
    for name, loop in graph.loops.items():
        body = (_scaled(item, factors) if isinstance(item, Stage) else item for item in loop.body)
        loops[name] = replace(loop, body=tuple(body))
    return replace(graph, loops=loops, factors=tuple(factors))


def factor_number(scalar: str) -> int | None:
    """Which of the graph's factors a scalar of this name is, if any."""
    return int(scalar.removeprefix("factor")) if scalar.startswith("factor") else None


def _scaled(stage: Stage, factors: list[Unit]) -> Stage:
    """A kept value stays in whatever unit it comes in."""
    units: dict[GridArray, Unit] = {}
    kept = []
    for statement in stage.kept:
        scaler, values = _Scaler(stage.expressions, statement.values, units, factors), {}
        for array, root in statement.values.items():
            units[array], values[array] = scaler.whole(root)
        kept.append(replace(statement, values=values))
    scaler = _Scaler(stage.expressions, stage.update.values, units, factors)
    values = {a: scaler.given_in(_unit_of(a), root) for a, root in stage.update.values.items()}
    return replace(stage, kept=tuple(kept), update=replace(stage.update, values=values))


class _Scaler:
    """Rewrites the values of one statement. `kept` has the units of the kept values before it."""

    def __init__(
        self,
        expressions: Expressions,
        values: Values,
        kept: dict[GridArray, Unit],
        factors: list[Unit],
    ) -> None:
        self._expressions, self._kept, self._factors = expressions, kept, factors
        self._stored = {_unit_of(array) for array in values}
        self._parts: dict[int, dict[Unit, list[Term]]] = {}
        """Each node as a sum, with its terms sorted by their units."""
        uses = expressions.uses(values.values())
        for number in expressions.needed(values.values()):
            self._parts[number] = self._parts_of(number)
            if uses[number] > 1:
                unit, node = self.whole(number)
                self._parts[number] = {unit: [(1.0, node)]}

    def whole(self, number: int) -> tuple[Unit, int]:
        """In that of its terms' units which is likeliest to need no further factor."""
        unit = min(self._parts[number], key=lambda u: (u not in self._stored, _count(u)))
        return unit, self.given_in(unit, number)

    def given_in(self, unit: Unit, number: int) -> int:
        total = self._expressions.weighted_sum
        parts = self._parts[number]
        others = (self._converted(total(t), own, unit) for own, t in parts.items() if own != unit)
        return total([*parts.get(unit, []), *((1.0, node) for node in others)])

    def _parts_of(self, number: int) -> dict[Unit, list[Term]]:
        expressions, node = self._expressions, self._expressions[number]
        unit, new = _PLAIN, number
        if node.op in ("+", "-"):
            first, second = (self._parts[each] for each in node.operands)
            sign = -1 if node.op == "-" else 1
            return {
                unit: first.get(unit, []) + [(sign * w, n) for w, n in second.get(unit, [])]
                for unit in first | second
            }
        if node.op in ("*", "/"):
            (left_unit, left), (right_unit, right) = self._within_range(node.operands)
            unit = _product(left_unit, right_unit, 1 if node.op == "*" else -1)
            new = expressions.function(node.op, left, right)
        elif node.operands:
            new = expressions.function(node.op, *(self.given_in(_PLAIN, n) for n in node.operands))
        elif node.array:
            unit = self._kept.get(node.array, _unit_of(node.array))
        return {unit: [(1.0, new)]}

    def _within_range(self, operands: Collection[int]) -> list[tuple[Unit, int]]:
        """An operand with many coefficients takes their scales, before it is multiplied by more."""
        found = [*map(self.whole, operands)]
        for place, (unit, node) in sorted(enumerate(found), key=lambda each: -_count(each[1][0])):
            if sum(_count(each) for each, _ in found) > _MOST_SCALES:
                fewer = tuple((array, power) for array, power in unit if array.needs_exchange)
                found[place] = fewer, self._converted(node, unit, fewer)
        return found

    def _converted(self, node: int, unit: Unit, wanted: Unit) -> int:
        if not (factor := _product(unit, wanted, -1)):
            return node
        if factor not in self._factors:
            self._factors.append(factor)
        scalar = self._expressions.scalar(f"factor{self._factors.index(factor)}")
        return self._expressions.product([scalar, node])


def _unit_of(array: GridArray) -> Unit:
    return ((array.latest(), 1),) if array.axis is None and not array.is_flag else _PLAIN


def _product(first: Unit, second: Unit, exponent: int) -> Unit:
    powers = Counter(dict(first))
    powers.update({array: exponent * power for array, power in second})
    return tuple((array, powers[array]) for array in sorted(powers, key=str) if powers[array])


def _count(unit: Unit) -> int:
    return sum(abs(power) for _, power in unit)
