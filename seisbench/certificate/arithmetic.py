"""A statement's arithmetic in NumPy and float64, with the scale of its rounding beside it."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from seisbench.compiler.expressions import Expressions, Node

_NUDGE = 1e-7


class Sized(NamedTuple):
    """A value and the scale of its rounding error. Both are numbers, or both are arrays."""

    value: Any
    size: Any
    """The value if no terms cancelled. In any order of the sums, rounding is a multiple of it."""

    @classmethod
    def exact(cls, value: Any) -> "Sized":
        return cls(value, abs(value))


class Formula:
    """Some roots of an expression graph, to be evaluated on many boxes."""

    def __init__(self, expressions: Expressions, roots: Iterable[int]) -> None:
        self._roots = list(roots)
        self._nodes = {number: expressions[number] for number in expressions.needed(self._roots)}
        self._last_user = {
            operand: number
            for number, node in self._nodes.items()
            for operand in node.operands
            if operand not in self._roots
        }

    def __call__(self, leaf: Callable[[Node], Sized]) -> list[Sized]:
        """`leaf` gives each scalar and each load."""
        known: dict[int, Sized] = {}
        for number, node in self._nodes.items():
            if node.op == "number":
                known[number] = Sized.exact(np.float64(node.value))
            elif not node.operands:
                known[number] = leaf(node)
            else:
                known[number] = _applied(node.op, *(known[each] for each in node.operands))
                for operand in set(node.operands):
                    if self._last_user.get(operand) == number:
                        del known[operand]
        return [known[root] for root in self._roots]


def _applied(op: str, a: Sized, b: Sized | None = None) -> Sized:
    if b is None:
        function = getattr(np, op)
        value = function(a.value)
        return Sized(value, abs(value) + abs(function(a.value + _NUDGE * a.size) - value) / _NUDGE)
    match op:
        case "+":
            return Sized(a.value + b.value, a.size + b.size)
        case "-":
            return Sized(a.value - b.value, a.size + b.size)
        case "*":
            return Sized(a.value * b.value, a.size * b.size)
        case "/":
            return Sized(a.value / b.value, a.size * b.size / (b.value * b.value))
    return Sized(np.maximum(a.value, b.value), np.maximum(a.size, b.size))
