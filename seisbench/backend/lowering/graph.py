"""Devito's expression trees as a graph of arithmetic in which nothing is computed twice."""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import sympy
from devito import Derivative

from seisbench.errors import InputError
from seisbench.physics.scheme import Expr

Offset = tuple[int, ...]

# What a value varies with. Operands combine in this order, so that the steadiest combine once.
CONSTANT_IN_ROW, PROFILE_OF_Z, POINTWISE = range(3)

_C_FUNCTIONS = {"Abs": "fabs", **{name: name for name in ("sin", "cos", "tan", "exp", "log")}}


class Node(NamedTuple):
    op: str
    """number, scalar, profile, load; or + - * / max; or a C function's name."""
    operands: tuple[int, ...] = ()
    name: str = ""
    value: float = 0.0
    offset: Offset = ()
    """From the point that is updated; a profile has it along its own axis only."""
    axis: int = -1


class Graph:
    """SymPy orders terms differently in each process. Here their structure orders them, so the
    same equation always gives the same C, and rounds the same way.
    """

    def __init__(self, dimensions: tuple[Any, ...], spacing: Mapping[Any, float]) -> None:
        self.nodes: list[Node] = []
        self.variation: list[int] = []
        self._ranks: list[tuple[int, str, Offset, int]] = []
        self._dimensions, self._spacing = dimensions, spacing
        self._numbers: dict[Node, int] = {}
        self._seen: dict[Expr, int] = {}

    def add(self, expr: Expr) -> int:
        expr = sympy.sympify(expr)
        if expr not in self._seen:
            self._seen[expr] = self._convert(expr)
        return self._seen[expr]

    def needed(self, roots: Iterable[int]) -> list[int]:
        """The roots and all that they are computed from, operands first."""
        found: dict[int, None] = {}

        def visit(numbers: Iterable[int]) -> None:
            for number in numbers:
                if number not in found:
                    visit(self.nodes[number].operands)
                    found[number] = None

        visit(roots)
        return list(found)

    def loads(self, roots: Iterable[int]) -> list[Node]:
        return [self.nodes[n] for n in self.needed(roots) if self.nodes[n].op == "load"]

    def flops(self, roots: Iterable[int]) -> int:
        varying = (n for n in self.needed(roots) if self.variation[n] != CONSTANT_IN_ROW)
        return sum(bool(self.nodes[n].operands) for n in varying)

    def _convert(self, expr: Expr) -> int:
        if isinstance(expr, Derivative):
            return self.add(expr.evaluate)
        if getattr(expr, "is_DiscreteFunction", False):
            return self._access(expr)
        if getattr(expr, "is_Constant", False) is True:
            return self._node(Node("scalar", name=expr.name))
        if expr.is_Add:
            return self._sum(expr.args)
        weight, factors = self._split(expr)
        if expr.is_Mul or not factors:
            return self._product([*map(self.add, factors)], weight)
        if expr.is_Pow and expr.exp.is_Number and float(2 * expr.exp).is_integer():
            return self._power(self.add(expr.base), float(expr.exp))
        if isinstance(expr, sympy.Max):
            return self._fold("max", map(self.add, expr.args))
        if type(expr).__name__ in _C_FUNCTIONS:
            return self._node(Node(_C_FUNCTIONS[type(expr).__name__], (self.add(expr.args[0]),)))
        raise InputError(f"an update cannot use {expr!s:.60}; compute it in `coefficients`")

    def _access(self, function: Expr) -> int:
        offset = [0] * len(self._dimensions)
        for dimension, index in zip(function.dimensions, function.indices, strict=True):
            apart = (index - dimension).subs(dimension.spacing, 1)
            if not apart.is_Number or apart != int(apart):
                raise InputError(
                    f"an update reads {function} between points; use s.ahead or s.behind"
                )
            offset[self._dimensions.index(dimension)] = int(apart)
        if len(function.dimensions) > 1:
            return self._node(Node("load", name=function.name, offset=tuple(offset)))
        axis = self._dimensions.index(function.dimensions[0])
        return self._node(Node("profile", name=function.name, offset=tuple(offset), axis=axis))

    def _sum(self, terms: Iterable[Expr]) -> int:
        """Terms of equal weight, as a stencil's come in pairs, share one multiplication."""
        groups: dict[float, list[tuple[bool, int]]] = defaultdict(list)
        weights: dict[tuple[Expr, ...], list[float]] = defaultdict(list)
        for term in _open_laplacians(list(terms)):
            weight, factors = self._split(term)
            weights[factors].append(weight)
        for factors, shares in weights.items():
            weight = math.fsum(shares)
            node = self._product([*map(self.add, factors)], 1.0 if factors else abs(weight))
            groups[abs(weight) if factors else 1.0].append((weight < 0, node))
        parts = groups.pop(1.0, [])
        for weight, members in sorted(groups.items()):
            negative, node = self._signed_sum(members)
            parts.append((negative, self._product([node], weight)))
        negative, node = self._signed_sum(parts)
        return self._product([node], -1.0) if negative else node

    def _signed_sum(self, terms: list[tuple[bool, int]]) -> tuple[bool, int]:
        (negative, total), *rest = sorted(terms, key=lambda term: (self._ranks[term[1]], term[0]))
        for minus, node in rest:
            if negative and not minus:
                negative, total = False, self._node(Node("-", (node, total)))
            else:
                total = self._node(Node("+" if minus == negative else "-", (total, node)))
        return negative, total

    def _product(self, factors: list[int], weight: float) -> int:
        if weight != 1 or not factors:
            factors = [self._node(Node("number", value=weight)), *factors]
        return self._fold("*", factors)

    def _power(self, base: int, exponent: float) -> int:
        factors = [base] * int(abs(exponent))
        if not exponent.is_integer():
            factors.append(self._node(Node("sqrt", (base,))))
        power = self._product(factors, 1.0)
        return self._node(Node("/", (self._product([], 1.0), power))) if exponent < 0 else power

    def _fold(self, op: str, operands: Iterable[int]) -> int:
        ordered = sorted(operands, key=self._ranks.__getitem__)
        return reduce(lambda left, right: self._node(Node(op, (left, right))), ordered)

    def _split(self, expr: Expr) -> tuple[float, tuple[Expr, ...]]:
        """A product's numeric weight, grid spacings included, and its other factors."""
        weights, factors = [1.0], []
        for factor in expr.args if expr.is_Mul else (expr,):
            base, exponent = factor.args if factor.is_Pow else (factor, 1)
            if factor.is_number:
                weights.append(float(factor))
            elif base in self._spacing:
                weights.append(self._spacing[base] ** float(exponent))
            else:
                factors.append(factor)
        return math.prod(sorted(weights)), tuple(factors)

    def _node(self, node: Node) -> int:
        if node not in self._numbers:
            self._numbers[node] = len(self.nodes)
            self.nodes.append(node)
            along_z = node.axis == len(self._dimensions) - 1
            own = POINTWISE if node.op == "load" else PROFILE_OF_Z if along_z else CONSTANT_IN_ROW
            self.variation.append(max([own, *(self.variation[n] for n in node.operands)]))
            operands = [self._ranks[n] for n in node.operands]
            digest = zlib.crc32(repr((node._replace(operands=()), operands)).encode())
            name, offset = operands[-1][1:3] if operands else (node.name, node.offset)
            self._ranks.append((self.variation[-1], name, offset, digest))
        return self._numbers[node]


def _open_laplacians(terms: list[Expr]) -> list[Expr]:
    """Derivatives of one expression, written out so that their stencils can share weights."""
    subjects = [term.expr for term in terms if isinstance(term, Derivative)]
    opened: list[Expr] = []
    for term in terms:
        shares = isinstance(term, Derivative) and subjects.count(term.expr) > 1
        opened += sympy.Add.make_args(term.evaluate) if shares else [term]
    return opened
