"""A few time steps, written out in order, on arrays that no longer change places.

`compiler/time_tiles.py` unrolls steps too. The two share no code, so that one checks the other.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from seisbench.compiler.arrays import WAVEFIELDS, ArrayRole, GridArray, box_of
from seisbench.compiler.expressions import Expressions, Node
from seisbench.compiler.graph import Port, Recall, Stage, Statement, Swap, TimeLoop
from seisbench.earth.model import Box

_NUDGE = 1e-7

_STATE = (*WAVEFIELDS, ArrayRole.MEMO, ArrayRole.IMAGE)


class Sized(NamedTuple):
    """A value and the scale of its rounding error. All are numbers, or all are arrays."""

    value: Any
    size: Any
    """The value if no terms cancelled. In any order of the sums, rounding is a multiple of it."""
    doubt: Any = None
    """How far 16-bit stores that could round either way may have moved it, if there are any."""

    @classmethod
    def exact(cls, value: Any) -> "Sized":
        return cls(value, abs(value))

    def each(self, change: Callable[[Any], Any]) -> "Sized":
        return Sized(*(change(part) for part in self if part is not None))

    def put(self, new: "Sized") -> None:
        """Overwrite its arrays."""
        self.value[...], self.size[...] = new.value, new.size
        if self.doubt is not None:
            self.doubt[...] = _doubt_of(new)

    def add(self, more: "Sized") -> None:
        self.put(_applied("+", self, more))

    def times(self, other: "Sized") -> "Sized":
        return _applied("*", self, other)

    def room(self, tolerance: float) -> Any:
        """How far from the value a kernel's may lie."""
        return tolerance * self.size + _doubt_of(self)


class Formula:
    """Some roots of an expression graph, to be evaluated on many boxes in NumPy and float64."""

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


def _applied(op: str, *operands: Sized) -> Sized:
    result = _without_doubt(op, *operands)
    if all(each.doubt is None for each in operands):
        return result
    return result._replace(doubt=_doubt_after(op, result.value, *operands))


def _without_doubt(op: str, a: Sized, b: Sized | None = None) -> Sized:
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


def _doubt_after(op: str, value: Any, a: Sized, b: Sized | None = None) -> Any:
    if b is None:
        ends = (getattr(np, op)(a.value + way * a.doubt) for way in (-1, 1))
        return np.maximum(*(abs(end - value) for end in ends))
    if op == "*" and (a.doubt is None or b.doubt is None):
        return abs(a.value) * b.doubt if a.doubt is None else a.doubt * abs(b.value)
    of_a, of_b = _doubt_of(a), _doubt_of(b)
    match op:
        case "*":
            return abs(a.value) * of_b + of_a * (abs(b.value) + of_b)
        case "/":
            return (of_a + abs(value) * of_b) / np.maximum(abs(b.value) - of_b, 0)
    return of_a + of_b


def _doubt_of(each: Sized) -> Any:
    return 0.0 if each.doubt is None else each.doubt


class Slot(NamedTuple):
    """A piece of memory, known by the array that it holds before the first step."""

    array: GridArray
    in_history: int | None = None
    """For a gradient's memo, which snapshot of the call it belongs to."""

    def __str__(self) -> str:
        return str(self.array) + ("" if self.in_history is None else f" {self.in_history}")


@dataclass(frozen=True)
class Update:
    stage: Stage
    slots: Mapping[GridArray, Slot]
    margin: int = 0
    """How far round a box it must be computed, for the last step to be right inside that box."""

    @property
    def written(self) -> tuple[Slot, ...]:
        return tuple(self.slots[array] for array in self.stage.update.values)

    def region(self, grid: Box) -> Box:
        return box_of(self.stage.region, tuple(map(len, grid)))


@dataclass(frozen=True)
class Tapping:
    port: Port
    slot: Slot
    step: int
    margin: int = 0
    """How far round a box it must feed, for the last step to be right inside that box."""


class Program:
    def __init__(self, operations: Sequence[Update | Tapping]) -> None:
        self.operations = operations
        self.updates = [each for each in operations if isinstance(each, Update)]
        self.tappings = [each for each in operations if isinstance(each, Tapping)]
        used = [slot for update in self.updates for slot in update.slots.values()]
        self.slots = sorted({*used, *(tapping.slot for tapping in self.tappings)}, key=str)
        """All the state that it reads or writes."""
        stages = {update.stage.name: update.stage for update in self.updates}
        reaches = {name: stage.reach(profiles_too=True) for name, stage in stages.items()}
        self.halo = max(reaches.values())
        """How far one update reads."""
        self.reach = max(each.margin + reaches[each.stage.name] for each in self.updates)
        """How far beyond a box all its steps read."""
        self._formulas = {
            id(statement): Formula(stage.expressions, statement.values.values())
            for stage in stages.values()
            for statement in stage.statements
        }

    def formula(self, statement: Statement) -> Formula:
        return self._formulas[id(statement)]


def unrolled(loops: Sequence[TimeLoop], steps: range) -> Program:
    """`loops` has the loop that takes each step."""
    taking = dict(zip(steps, loops, strict=True))
    snapshots = [step for step in steps if Recall() in taking[step].body]
    moved: dict[GridArray, Slot] = {}
    in_history: int | None = None

    def slot(array: GridArray) -> Slot:
        return moved.get(array, Slot(array, in_history if array.role == ArrayRole.MEMO else None))

    operations: list[Update | Tapping] = []
    for step in reversed(steps) if loops[0].backwards else steps:
        for item in taking[step].body:
            if isinstance(item, Stage):
                slots = {array: slot(array) for array in item.arrays if array.role in _STATE}
                operations.append(Update(item, slots))
            elif isinstance(item, Port):
                operations.append(Tapping(item, slot(item.array), step))
            elif isinstance(item, Swap):
                newer, older = item.array, item.array.earlier()
                moved[newer], moved[older] = slot(older), slot(newer)
            elif isinstance(item, Recall):
                in_history = snapshots.index(step)
    return Program(_with_margins(operations))


def _with_margins(operations: list[Update | Tapping]) -> tuple[Update | Tapping, ...]:
    """From the last update back, each must cover all that the later ones read of it."""
    needed: dict[Slot, int] = defaultdict(int)
    backwards = []
    for operation in reversed(operations):
        if isinstance(operation, Update):
            margin = max(needed[slot] for slot in operation.written)
            for array, slot in operation.slots.items():
                offsets = operation.stage.reads.get(array, ())
                furthest = max((abs(apart) for offset in offsets for apart in offset), default=0)
                needed[slot] = max(needed[slot], margin + furthest)
        else:
            margin = needed[operation.slot]
        backwards.append(replace(operation, margin=margin))
    return tuple(reversed(backwards))
