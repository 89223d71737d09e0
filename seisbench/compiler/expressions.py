"""Arithmetic at one grid point, as a graph in which nothing is computed twice."""

import math
import operator
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from enum import IntEnum
from functools import reduce
from typing import NamedTuple

from seisbench.compiler.arrays import GridArray
from seisbench.planning.axes import Triple, Z

Offset = Triple
HERE: Offset = (0, 0, 0)

Term = tuple[float, int]
"""A weight and a node."""
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}


class Varies(IntEnum):
    """What a value varies with.

    Operands are combined in this order, so that those which are constant along a row are combined
    once for the whole row.
    """

    NOT_IN_A_ROW = 0
    WITH_DEPTH = 1
    EVERYWHERE = 2


class Node(NamedTuple):
    op: str
    """number, scalar or load; one of + - * / max; or the name of a function of C's math.h."""
    operands: tuple[int, ...] = ()
    value: float = 0.0
    name: str = ""
    """A scalar's name, such as dt or f0."""
    array: GridArray | None = None
    offset: Offset = HERE
    """Where a load reads, from the point that is updated."""


class Load(NamedTuple):
    array: GridArray
    offset: Offset


class _Rank(NamedTuple):
    varies: Varies
    array: str
    offset: Offset
    digest: int


class Expressions:
    """A graph of nodes, each of which is known by its number.

    SymPy orders terms differently in each process. Here their structure orders them, so the same
    equation always gives the same code, and rounds the same way.
    """

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._ranks: list[_Rank] = []
        self._numbers: dict[Node, int] = {}

    def __getitem__(self, number: int) -> Node:
        return self._nodes[number]

    def varies(self, number: int) -> Varies:
        return self._ranks[number].varies

    def needed(self, roots: Iterable[int]) -> list[int]:
        """The roots and all that they are computed from, operands first."""
        found: dict[int, None] = {}

        def visit(numbers: Iterable[int]) -> None:
            for number in numbers:
                if number not in found:
                    visit(self[number].operands)
                    found[number] = None

        visit(roots)
        return list(found)

    def uses(self, roots: Collection[int]) -> Counter[int]:
        """How often each node is a root, or an operand of what the roots need."""
        operands = (each for number in self.needed(roots) for each in self[number].operands)
        return Counter([*roots, *operands])

    def loads(self, roots: Iterable[int]) -> list[Load]:
        nodes = (self[number] for number in self.needed(roots))
        return [Load(node.array, node.offset) for node in nodes if node.array]

    def scalars(self, roots: Iterable[int]) -> list[str]:
        return sorted(self[n].name for n in self.needed(roots) if self[n].op == "scalar")

    def flops(self, roots: Iterable[int]) -> int:
        """The operations for each point. Those that are done once for a whole row are left out."""
        return sum(bool(self[n].operands and self.varies(n)) for n in self.needed(roots))

    def number(self, value: float) -> int:
        return self._add(Node("number", value=value))

    def scalar(self, name: str) -> int:
        return self._add(Node("scalar", name=name))

    def load(self, array: GridArray, offset: Offset = HERE) -> int:
        """A read of an array. For a 1-D array, offsets along the other axes are dropped."""
        x, y, z = (apart * (array.axis in (None, axis)) for axis, apart in enumerate(offset))
        return self._add(Node("load", array=array, offset=(x, y, z)))

    def function(self, name: str, *operands: int) -> int:
        return self._add(Node(name, operands))

    def maximum(self, operands: Iterable[int]) -> int:
        return self._fold("max", operands)

    def product(self, factors: list[int], weight: float = 1.0) -> int:
        """A weight joins a scalar that a lone factor already has, so that the two cost one."""
        if weight != 1 and len(factors) == 1 and (node := self[factors[0]]).op == "*":
            factors = [*node.operands] if self[node.operands[0]].op == "scalar" else factors
        if weight != 1 or not factors:
            factors = [self.number(weight), *factors]
        return self._fold("*", factors)

    def power(self, base: int, exponent: float) -> int:
        """`base` to an exponent that is a multiple of one half."""
        factors = [base] * int(abs(exponent))
        if not exponent.is_integer():
            factors.append(self.function("sqrt", base))
        power = self.product(factors)
        return self._add(Node("/", (self.number(1.0), power))) if exponent < 0 else power

    def weighted_sum(self, terms: Iterable[Term]) -> int:
        """Terms of equal weight, as a stencil's come in pairs, share one multiplication."""
        shares: dict[int, list[float]] = defaultdict(list)
        for weight, node in terms:
            shares[node].append(weight)
        groups: dict[float, list[tuple[bool, int]]] = defaultdict(list)
        for node, each in shares.items():
            weight = math.fsum(each)
            if self[node].op == "number":
                weight *= self[node].value
                groups[1.0].append((weight < 0, self.number(abs(weight))))
            else:
                groups[abs(weight)].append((weight < 0, node))
        parts = groups.pop(1.0, [])
        for weight, members in sorted(groups.items()):
            negative, node = self._signed_sum(members)
            parts.append((negative, self.product([node], weight)))
        if not parts:
            return self.number(0.0)
        negative, node = self._signed_sum(parts)
        return self.product([node], -1.0) if negative else node

    def shifted(self, root: int, by: Offset) -> int:
        """The same expression at another point."""
        moved: dict[int, int] = {}
        for number in self.needed([root]):
            node = self[number]
            if node.array:
                moved[number] = self.load(node.array, added(node.offset, by))
            else:
                operands = tuple(moved[operand] for operand in node.operands)
                moved[number] = self._add(node._replace(operands=operands))
        return moved[root]

    def substituted(self, root: int, others: Mapping[int, int]) -> int:
        """The expression with some nodes replaced, and with arithmetic on 0 or 1 removed."""
        new = dict(others)
        for number in self.needed([root]):
            if number not in new:
                operands = tuple(new[operand] for operand in self[number].operands)
                new[number] = self._simplest(self[number]._replace(operands=operands))
        return new[root]

    def _simplest(self, node: Node) -> int:
        known = [self[n].value if self[n].op == "number" else None for n in node.operands]
        match node.op, *known:
            case ("+" | "-", _, 0) | ("*" | "/", _, 1) | ("*" | "/", 0, _):
                return node.operands[0]
            case ("+", 0, _) | ("*", 1, _) | ("*", _, 0):
                return node.operands[1]
            case (op, float(left), float(right)) if op in _ARITHMETIC:
                return self.number(_ARITHMETIC[op](left, right))
        return self._add(node)

    def _signed_sum(self, terms: list[tuple[bool, int]]) -> tuple[bool, int]:
        (negative, total), *rest = sorted(terms, key=lambda term: (self._ranks[term[1]], term[0]))
        for minus, node in rest:
            if negative and not minus:
                negative, total = False, self._add(Node("-", (node, total)))
            else:
                total = self._add(Node("+" if minus == negative else "-", (total, node)))
        return negative, total

    def _fold(self, op: str, operands: Iterable[int]) -> int:
        ordered = sorted(operands, key=self._ranks.__getitem__)
        return reduce(lambda left, right: self._add(Node(op, (left, right))), ordered)

    def _add(self, node: Node) -> int:
        if node not in self._numbers:
            self._numbers[node] = len(self._nodes)
            self._nodes.append(node)
            self._ranks.append(self._rank(node))
        return self._numbers[node]

    def _rank(self, node: Node) -> _Rank:
        operands = [self._ranks[number] for number in node.operands]
        name = str(node.array or node.name)
        structure = (node.op, node.value, name, node.offset, [rank.digest for rank in operands])
        digest = zlib.crc32(repr(structure).encode())
        if operands:
            return operands[-1]._replace(varies=max(r.varies for r in operands), digest=digest)
        varies = Varies.NOT_IN_A_ROW
        if node.array and node.array.axis in (None, Z):
            varies = Varies.WITH_DEPTH if node.array.axis == Z else Varies.EVERYWHERE
        return _Rank(varies, name, node.offset, digest)


def added(first: Offset, second: Offset) -> Offset:
    return first[0] + second[0], first[1] + second[1], first[2] + second[2]


def opposite(offset: Offset) -> Offset:
    return -offset[0], -offset[1], -offset[2]
