"""One rank's results against NumPy's."""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from seisbench.certificate.boxes import box_at
from seisbench.certificate.program import Sized, Slot, Tapping
from seisbench.certificate.replay import Heard, Replay
from seisbench.certificate.state import State
from seisbench.certificate.truth import Truth, inside
from seisbench.compiler.arrays import ArrayRole, box_of
from seisbench.earth.damping import Indices
from seisbench.earth.model import Array, Box
from seisbench.runtime.domain import grown, overlap

_UNDERFLOW = 1e-25  # kernels flush what is far below this to zero
_A_FEW_UNITS = 2.0**-7  # of float16
_RECEIVERS_HEARD_FIRST = 4096
_ROLES = {
    ArrayRole.PERTURBED: "the perturbed ",
    ArrayRole.ADJOINT: "the adjoint ",
    ArrayRole.MEMO: "the stored ",
    ArrayRole.IMAGE: "the image of ",
}


class Difference(NamedTuple):
    """The greatest is reported. A skipped point comes first, as it causes the errors round it."""

    is_skipped: bool = False
    error: float = 0.0
    where: str = ""


_NONE = Difference()


@dataclass
class Findings:
    worst: Difference = _NONE
    worst_skipped: Difference = _NONE
    """The worst of the values that still equal their seeds."""
    points: int = 0
    samples: int = 0

    def note(self, difference: Difference) -> None:
        if difference.is_skipped:
            self.worst_skipped = max(self.worst_skipped, difference)
        else:
            self.worst = max(self.worst, difference)

    def to_tell(self, tolerance: float) -> Difference:
        return self.worst_skipped if self.worst_skipped.error > tolerance else self.worst


class Comparison:
    """It checks a kernel that has just taken the program's steps from the seeds."""

    def __init__(self, state: State, truth: Truth) -> None:
        self._state, self._truth, self.findings = state, truth, Findings()
        self._program, self._seeds, self._own = state.program, state.seeds, state.own
        self._traces = state.propagator.traces

    def add_box(self, box: Box) -> None:
        """Check the box's points, and the receivers that lie among them."""
        replay = Replay(self._program, self._truth, self._seeds, box)
        replay.take_steps()
        self._compare_traces(replay.heard)
        if all(own := overlap(box, self._own)):
            results = {slot: replay.result(slot, own) for slot in self._program.slots}
            defined = np.logical_and.reduce([*map(_is_defined, results.values())])
            self.findings.points += int(defined.sum())
            shape = self._truth.plan.setting.shape
            for slot in results:
                if all(part := overlap(own, box_of(slot.array.region, shape))):
                    self._compare_array(slot, part, replay.result(slot, part))

    def add_first_samples(self) -> None:
        """Before the first update receivers hear only seeds, so many can be checked cheaply."""
        by_trace: dict[tuple[str, int], list[Tapping]] = defaultdict(list)
        for each in itertools.takewhile(lambda o: isinstance(o, Tapping), self._program.operations):
            assert isinstance(each, Tapping)
            by_trace[each.port.trace, each.step].append(each)
        heard: Heard = {}
        for (name, step), tappings in by_trace.items():
            if any(each.port.into_grid or each.port.scale for each in tappings):
                continue
            numbers = self._spread_of_receivers(name, step)
            sums = Sized(*np.zeros((2, len(numbers))))
            for tapping in tappings:
                self._truth.listen(tapping.port, numbers, partial(self._seeded, tapping.slot), sums)
            heard[name, step] = numbers, sums
        self._compare_traces(heard)

    def _compare_array(self, slot: Slot, box: Box, expected: Sized) -> None:
        storage, stored = self._seeds.storage, self._state.values(slot, box)
        found = storage.true(slot.array, stored)
        errors = _errors(found, expected, storage.scale(slot.array))
        place = np.unravel_index(errors.argmax(), errors.shape)
        is_skipped = bool(stored[place] == self._seeds.in_box(slot, box)[place])
        if storage.rounds(slot.array) and errors[place] < _A_FEW_UNITS:
            is_skipped = False  # a slightly wrong value may well round to its seed
        point = tuple(span[index] for span, index in zip(box, place, strict=True))
        what = "was not updated" if is_skipped else _against(found[place], expected.value[place])
        name = _ROLES.get(slot.array.role, "") + slot.array.name
        name += "'s increment" if slot.array.increment else ""
        where = f"{name} at point {point}{self._surroundings(point)} {what}"
        self.findings.note(Difference(is_skipped, float(errors[place]), where))

    def _compare_traces(self, heard: Heard) -> None:
        for (name, step), (numbers, expected) in heard.items():
            if not (owned := inside(self._truth.cells(name)[numbers], self._own)).any():
                continue
            numbers, expected = numbers[owned], expected.each(itemgetter(owned))
            held, found = self._traces.numbers(name), np.zeros(len(numbers))
            rows = np.isin(numbers, held)
            found[rows] = self._state.samples(name, step)[np.searchsorted(held, numbers[rows])]
            errors = _errors(found, expected)
            worst = errors.argmax()
            what = _against(found[worst], expected.value[worst])
            where = f"trace {numbers[worst]} of {name} {what}"
            self.findings.note(Difference(False, float(errors[worst]), where))
            self.findings.samples += len(numbers)

    def _seeded(self, slot: Slot, nodes: list[Indices]) -> Sized:
        return Sized.exact(self._seeds.at_nodes(slot, nodes))

    def _spread_of_receivers(self, name: str, step: int) -> Indices:
        """Some receivers from all over this rank, and the first of those that heard nothing."""
        own = np.flatnonzero(inside(self._truth.cells(name), self._own))
        heard = self._traces.numbers(name)[self._state.samples(name, step) != 0]
        chosen = ~np.isin(own, heard)
        chosen[np.flatnonzero(chosen)[_RECEIVERS_HEARD_FIRST:]] = False
        spread = np.linspace(0, len(own) - 1, min(len(own), _RECEIVERS_HEARD_FIRST)).astype(int)
        chosen[spread] = True  # np.union1d would import numpy.ma, and so slow every start
        return own[chosen]

    def _surroundings(self, point: tuple[int, ...]) -> str:
        """What is special about a point, as a clue to the fault."""
        truth, node, near = self._truth, np.array([point]), self._program.reach
        round_it = overlap(grown(box_at(point), near), truth.grid)
        fed = {tapping.port.trace for tapping in self._program.tappings if tapping.port.into_grid}
        clues = {
            "at a source": any(inside(truth.cells(n), grown(box_at(point), 2)).any() for n in fed),
            "in the absorbing layer": not inside(node, truth.plan.setting.physical),
            "near another rank": overlap(round_it, self._own) != round_it,
        }
        found = " and ".join(clue for clue, holds in clues.items() if holds)
        return f", {found}," if found else ""


def _errors(found: Any, expected: Sized, scale: float = 1.0) -> Array:
    """Relative errors, beyond any doubt of how 16-bit stores were rounded."""
    with np.errstate(all="ignore"):
        beyond = (abs(found - expected.value) - expected.room(0)).clip(0)
        errors = beyond / (expected.size + _UNDERFLOW * scale)
    return np.where(_is_defined(expected), np.nan_to_num(errors, nan=np.inf, posinf=np.inf), 0)


def _is_defined(expected: Sized) -> Any:
    """The noise may take a plug-in's function out of its domain, or a value beyond 16 bits."""
    return np.isfinite(expected.room(1))


def _against(found: float, expected: float) -> str:
    return f"is {found:.7g}, and should be {expected:.7g}"
