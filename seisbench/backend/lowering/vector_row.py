"""The loop along one row, in explicit vectors."""

from collections import Counter
from collections.abc import Iterable, Mapping

import cgen
import numpy as np

from seisbench.backend import program
from seisbench.backend.lowering.graph import CONSTANT_IN_ROW, Graph, Node


def plus(number: int, unit: str = "") -> str:
    """` + 2*unit`, or nothing for 0."""
    if number == 0:
        return ""
    size = f"{abs(number)}*{unit}" if unit else str(abs(number))
    return f" {'-' if number < 0 else '+'} {size.removeprefix('1*')}"


def ring_row(name: str, dx: int) -> str:
    """The pointer to a kept value's row in the plane `dx` away."""
    return f"{name}_{'m' if dx < 0 else 'p'}{abs(dx)}"


class RowLoop:
    """Assumes a pointer to the start of the row for each array, named as the array."""

    def __init__(self, graph: Graph, roots: Mapping[str, int], dtype: str) -> None:
        self._graph, self._roots, self._dtype = graph, roots, dtype
        self._needed = graph.needed(roots.values())
        self._names: dict[int, str] = {}

    def statements(self, start: str, stop: str, prefetches: Iterable[str]) -> list[cgen.Generable]:
        graph = self._graph
        users = Counter([*self._roots.values()] * 2)
        for number in self._needed:
            for operand in graph.nodes[number].operands:
                hoisted = self._is_scalar(operand) and not self._is_scalar(number)
                users[operand] += 2 if hoisted else 1

        before: list[cgen.Generable] = []
        inside: list[cgen.Generable] = [*map(cgen.Statement, prefetches)]
        for number in self._needed:
            if users[number] > 1 and graph.nodes[number].op not in ("number", "scalar"):
                kind, place = ("real", before) if self._is_scalar(number) else ("vec", inside)
                name = f"t{len(self._names)}"
                place.append(cgen.Statement(f"const {kind} {name} = {self._text(number)}"))
                self._names[number] = name
        for name, root in self._roots.items():
            row = ring_row(name, 0) if name.startswith(program.KEPT) else name
            inside.append(cgen.Assign(f"AT({row}, z)", self._vector(root)))
        return [*before, cgen.For(f"long z = {start}", f"z < {stop}", "z += W", cgen.Block(inside))]

    def _is_scalar(self, number: int) -> bool:
        return self._graph.variation[number] == CONSTANT_IN_ROW

    def _vector(self, number: int) -> str:
        return f"SPLAT({self._text(number)})" if self._is_scalar(number) else self._text(number)

    def _text(self, number: int) -> str:
        node, scalar = self._graph.nodes[number], self._is_scalar(number)
        if number in self._names:
            return self._names[number]
        if not node.operands:
            return self._leaf(node, scalar)
        if node.op in "+-*/":
            return f"({self._text(node.operands[0])} {node.op} {self._text(node.operands[1])})"
        function = {"max": "fmax"}.get(node.op, node.op) + "f" * (self._dtype == "float32")
        if scalar:
            return f"{function}({', '.join(map(self._text, node.operands))})"
        operands = ", ".join(map(self._vector, node.operands))
        return f"vec_max({operands})" if node.op == "max" else f"EACH({function}, {operands})"

    def _leaf(self, node: Node, scalar: bool) -> str:
        if node.op == "number":
            digits = np.format_float_scientific(np.dtype(self._dtype).type(node.value), trim="0")
            return digits + "f" * (self._dtype == "float32")
        if node.op == "scalar":
            return node.name
        if scalar:
            return f"{node.name}[{'xy'[node.axis]}{plus(node.offset[node.axis])}]"
        dx, dy, dz = node.offset[0], sum(node.offset[1:-1]), node.offset[-1]
        if node.name.startswith(program.KEPT):
            return f"AT({ring_row(node.name, dx)}, z{plus(dy, 'PITCH')}{plus(dz)})"
        return f"AT({node.name}, z{plus(dx, 'SX')}{plus(dy, 'SY')}{plus(dz)})"
