"""How large each array of a step graph will grow, roughly, from what its sources feed in.

Each step passes sizes from array to array, by gains that come from the weights and coefficients.
Taken again and again, it settles on their proportions in a wave, such as stress to velocity. So
this holds for any equation in any units. 16-bit floats have the range to make up for the rest.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from seisbench.compiler.arrays import ArrayRole, GridArray
from seisbench.compiler.expressions import Expressions, Node
from seisbench.compiler.graph import Stage, StepGraph, Swap, TimeLoop, Values
from seisbench.earth.model import Array

Sizes = Mapping[GridArray, float]

_STEPS_TO_SETTLE = 256


def peaks(
    graph: StepGraph, given: Sizes, scalars: Mapping[str, float], fed: Sizes
) -> dict[GridArray, float]:
    """`given` has the largest value of each array that no stage writes.

    `fed` has the most that sources add up to at a point of an array.
    """
    found: dict[GridArray, float] = {}
    for loop in graph.loops.values():
        for array, peak in _peaks_of(loop, {**given, **found}, scalars, fed).items():
            found[array.latest()] = max(peak, found.get(array.latest(), 0.0))
    return found


class _Size(NamedTuple):
    """A value's size is a part that is fixed, and a part that follows the arrays of the state."""

    fixed: float
    gains: Array
    """Squared, since the terms of a stencil add up like noise."""


def _peaks_of(loop: TimeLoop, known: Sizes, scalars: Mapping[str, float], fed: Sizes) -> Sizes:
    written = {array for stage in loop.stages for array in stage.written}
    read = {a for stage in loop.stages for a in stage.reads if a.role != ArrayRole.MEMO}
    state = sorted(written | {array for array in read if array.needs_exchange}, key=str)
    if not written:
        return {}
    gains, stores = _gains(loop, state, known, scalars)
    growth = abs(np.linalg.eigvals(gains)).max()
    gains /= growth
    # An array that a step writes twice must also hold what it gets first, which may be far larger.
    places, on_the_way = [state.index(a) for a, _ in stores], np.array([row for _, row in stores])
    squares = np.array([*(fed.get(array, 0.0) for array in state), 1.0]) ** 2
    most = squares.copy()
    for _ in range(_STEPS_TO_SETTLE):
        np.maximum.at(most, places, on_the_way @ squares / growth)
        squares = gains @ squares
        most = np.maximum(most, squares)
    # An array that stays zero still needs a size, with which noise in it would swamp no other.
    for _ in state:
        for idle in np.flatnonzero(most == 0):
            if (feeds := gains[:, idle] * most > 0).any():
                most[idle] = (most[feeds] / gains[feeds, idle]).min()
    return dict(zip(state, np.sqrt(most[:-1]).tolist(), strict=True))


def _gains(
    loop: TimeLoop, state: list[GridArray], known: Sizes, scalars: Mapping[str, float]
) -> tuple[Array, list[tuple[GridArray, Array]]]:
    """A step as a matrix on the squared sizes of the state, and on a 1 for what is fixed.

    Also gives such a row for each of its stores.
    """
    stores = []
    *units, one = np.eye(len(state) + 1)
    sizes = {array: _Size(size, 0 * one) for array, size in known.items()}
    sizes |= {array: _Size(0.0, unit) for array, unit in zip(state, units, strict=True)}
    for item in loop.body:
        if isinstance(item, Swap):
            now, before = item.array, item.array.earlier()
            sizes[now], sizes[before] = sizes[before], sizes[now]
        if not isinstance(item, Stage):
            continue
        for statement in item.statements:
            nodes = _node_sizes(item.expressions, statement.values, sizes, scalars, 0 * one)
            for array, root in statement.values.items():
                fixed, gains = sizes[array] = nodes[root]
                if array.role != ArrayRole.KEPT:
                    sizes[array] = _Size(0.0, gains + fixed**2 * one)
                    stores.append((array, sizes[array].gains))
    return np.array([*(sizes[array].gains for array in state), one]), stores


def _node_sizes(
    expressions: Expressions,
    values: Values,
    sizes: Mapping[GridArray, _Size],
    scalars: Mapping[str, float],
    no_gains: Array,
) -> dict[int, _Size]:
    nodes: dict[int, _Size] = {}
    for number in expressions.needed(values.values()):
        node = expressions[number]
        if node.operands:
            nodes[number] = _applied(node, *(nodes[each] for each in node.operands))
        elif node.array:
            nodes[number] = sizes.get(node.array, _Size(0.0, no_gains))
        else:
            nodes[number] = _Size(abs(scalars.get(node.name, node.value)), no_gains)
    return nodes


def _applied(node: Node, a: _Size, b: _Size | None = None) -> _Size:
    """Products of two wavefields are left out, as if the wave were weak."""
    if b is None:
        fixed = {"sqrt": math.sqrt(a.fixed), "fabs": a.fixed}.get(node.op, float(a.fixed > 0))
        return _Size(fixed, a.gains)
    match node.op:
        case "*":
            return _Size(a.fixed * b.fixed, a.gains * b.fixed**2 + b.gains * a.fixed**2)
        case "/":
            return _Size(a.fixed / (b.fixed or 1), a.gains / (b.fixed or 1) ** 2)
    return _Size(max(a.fixed, b.fixed), a.gains + b.gains)
