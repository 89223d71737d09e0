"""The pass that folds a stage's weights, so that its stencils are little but multiply-adds.

A derivative w₁(a − b) + w₂(c − d) is w₁((a − b) + r(c − d)). The inner sum needs no multiplication
of its own, and w₁ moves outwards, through products and kept values, until it joins another weight.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

from seisbench.compiler.arrays import GridArray
from seisbench.compiler.expressions import Expressions, Term
from seisbench.compiler.graph import Stage, Values

_DIGITS_OF_EQUAL_WEIGHTS = 15


def with_weights_folded(stage: Stage) -> Stage:
    """The same update but for rounding. Each kept value is held without its leading weight."""
    scales: dict[GridArray, float] = {}
    kept = []
    for statement in stage.kept:
        folder = _Folder(stage.expressions, statement.values, scales)
        terms = {array: folder.factored(root) for array, root in statement.values.items()}
        scales |= {array: weight for array, (weight, _) in terms.items()}
        kept.append(replace(statement, values={array: node for array, (_, node) in terms.items()}))
    values = folded(stage.expressions, stage.update.values, scales)
    return replace(stage, kept=tuple(kept), update=replace(stage.update, values=values))


def folded(expressions: Expressions, values: Values, scales: Mapping[GridArray, float]) -> Values:
    folder = _Folder(expressions, values, scales)
    return {array: folder.whole(root) for array, root in values.items()}


class _Folder:
    """Rewrites the values of one statement. `scales` has the weights that kept values lack."""

    def __init__(
        self, expressions: Expressions, values: Values, scales: Mapping[GridArray, float]
    ) -> None:
        self._expressions, self._scales = expressions, scales
        self._uses = expressions.uses(values.values())
        self._whole: dict[int, int] = {}

    def whole(self, number: int) -> int:
        if number not in self._whole:
            self._whole[number] = self._sum(self._terms(number), 1.0)
        return self._whole[number]

    def factored(self, number: int) -> Term:
        """The node as a weight times the rest."""
        terms = self._operand(number)
        sizes = [abs(weight) for weight, _ in terms]
        has_a_number = any(self._expressions[node].op == "number" for _, node in terms)
        unit = 1.0 if has_a_number or 1 in sizes else max(sizes) or 1.0
        if all(weight < 0 for weight, _ in terms):
            unit = -unit
        return unit, self._sum(terms, unit)

    def _operand(self, number: int) -> list[Term]:
        """A result keeps its weight if several uses would each apply it, or one serves a row."""
        is_cheaper_here = self._uses[number] > 1 or not self._expressions.varies(number)
        if is_cheaper_here and self._expressions[number].operands:
            return [(1.0, self.whole(number))]
        return self._terms(number)

    def _terms(self, number: int) -> list[Term]:
        expressions, node = self._expressions, self._expressions[number]
        if not node.operands:
            return [(self._scales.get(node.array, 1.0) if node.array else 1.0, number)]
        if node.op in ("+", "-"):
            first, second = map(self._operand, node.operands)
            return first + [(-weight if node.op == "-" else weight, n) for weight, n in second]
        if node.op != "*":
            return [(1.0, expressions.function(node.op, *map(self.whole, node.operands)))]
        for factor, other in (node.operands, node.operands[::-1]):
            if expressions[factor].op == "number":
                return [(expressions[factor].value * w, n) for w, n in self._operand(other)]
        weights, factors = zip(*map(self.factored, self._factors(number)), strict=True)
        return [(math.prod(weights), expressions.product([*factors]))]

    def _factors(self, number: int) -> list[int]:
        """A product's, however nested. A scalar then joins a coefficient, and can be shared."""
        expressions, found = self._expressions, []
        for each in expressions[number].operands:
            node = expressions[each]
            has_a_number = any(expressions[n].op == "number" for n in node.operands)
            is_nested = node.op == "*" and self._uses[each] == 1 and not has_a_number
            found += self._factors(each) if is_nested else [each]
        # The scalars that stand for scales are tiny, and their product could underflow.
        scalars = sum(expressions[each].op == "scalar" for each in found)
        return found if scalars <= 1 else [*expressions[number].operands]

    def _sum(self, terms: list[Term], unit: float) -> int:
        """Weights that only rounding tells apart are made the same, and so share a product."""
        sizes: dict[str, float] = {f"{1:.{_DIGITS_OF_EQUAL_WEIGHTS - 1}e}": 1.0}
        ratios = []
        for weight, node in terms:
            size = abs(weight / unit)
            size = sizes.setdefault(f"{size:.{_DIGITS_OF_EQUAL_WEIGHTS - 1}e}", size)
            ratios.append((size if weight / unit > 0 else -size, node))
        return self._expressions.weighted_sum(ratios)
