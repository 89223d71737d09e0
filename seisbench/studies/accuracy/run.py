"""The converged answer, each order's cheapest grid that comes close enough, and its timed run."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from seisbench.case import Case
from seisbench.earth.model import Fields
from seisbench.errors import CannotRunError, InputError, UnsupportedError
from seisbench.machine.world import World
from seisbench.measure.prepare import prepare
from seisbench.measure.run import Measurement, measure
from seisbench.physics.registry import find_equation
from seisbench.planning.environment import with_environment
from seisbench.planning.inputs import input_files
from seisbench.planning.survey import define_run
from seisbench.record import Accuracy, new_id
from seisbench.report.progress import Announce
from seisbench.studies.accuracy.experiment import RUNGS_AN_OCTAVE, Experiment
from seisbench.studies.accuracy.traces import finely_read, plain_forward, traces_at, worst_error
from seisbench.text import figure

_REFERENCE_ORDER, _REFERENCE_POINTS = 16, 10
_REFINEMENT, _MOST_REFINEMENTS = 1.5, 6
_SETTLED = 1 / 8
"""The share of the allowed error by which the last refinement may change the traces."""
_FIRST_RUNG = 15  # six points a wavelength
_SHORTER_STEPS = (1, 0.85, 0.72, 0.61, 0.52)
_LONGER_STEP = 1.04

DEFAULT_ORDERS = (2, 4, 8, 12, 16)
_HOPELESS = 1000
"""An order is given up where it would take this many times the work of the best so far."""


class Choice(NamedTuple):
    work: float
    """How many point updates the whole case takes."""
    spacing: float
    step: float
    error: float


class AccuracyStudy:
    """Every method is collective."""

    def __init__(
        self, case: Case, orders: Sequence[int], allowed: float, world: World, announce: Announce
    ) -> None:
        self._world, self._id = world, world.broadcast(new_id())
        self._case = case = world.from_root(
            lambda: _in_its_scheme(with_environment(case, os.environ))
        )
        # The case's own grid only describes the earth, so it need not suit the ranks.
        described = case.replace(topology=None, block_shape=None, schedule=None)
        self._experiment = world.from_root(lambda: Experiment.of(define_run(described)))
        self._allowed, self._announce = allowed, announce
        least = world.from_root(lambda: find_equation(case.problem).least_space_order)
        self._orders = sorted({max(order, least) for order in orders or DEFAULT_ORDERS})
        self.out_of_reach: dict[int, str] = {}
        """Why each order that has no result could not reach the allowed error."""

    def measurements(self, command: str) -> Iterator[Measurement]:
        """All orders are searched first, so that their timings lie close together."""
        truth, choices = self._converged(self._case), dict[int, Choice]()
        for order in reversed(self._orders):  # high orders are quick, and bound the work of others
            most_work = _HOPELESS * min((each.work for each in choices.values()), default=math.inf)
            try:
                case = self._case.replace(space_order=order)
                choices[order] = self._cheapest(case, truth, most_work)
            except CannotRunError as error:
                self.out_of_reach[order] = str(error)
        for order, choice in sorted(choices.items()):
            self._announce(f"timing order {order}")
            try:
                yield self._timed(order, choice, command)
            except (CannotRunError, InputError) as error:
                self.out_of_reach[order] = f"at {choice.spacing:g} m, {error}"

    def _timed(self, order: int, choice: Choice, command: str) -> Measurement:
        case, world = self._case.replace(space_order=order, dt=choice.step), self._world
        on_its_grid = partial(self._experiment.whole, spacing=choice.spacing)
        measured = measure(prepare(case, world, on_its_grid), world)
        found = {
            "accuracy": Accuracy(error=choice.error, allowed=self._allowed, study=self._id),
            "inputs": world.from_root(lambda: input_files(self._experiment.given)),
            "command": command,  # no flags of `run` give a resampled model
        }
        return replace(measured, record=measured.record.model_copy(update=found))

    def _converged(self, case: Case) -> Fields:
        """The traces at the probes of every rung of the ladder, one rung after another."""
        experiment = self._experiment
        case = case.replace(space_order=_REFERENCE_ORDER, dtype="float64", variant="tuned")
        positions = np.concatenate([*map(experiment.probes_at, experiment.ladder)])
        spacing, tolerance = experiment.wavelength / _REFERENCE_POINTS, _SETTLED * self._allowed
        # Leapfrog's phase error is ω³ dt² t / 24. A step that keeps it small saves refinements.
        omega = 2 * math.pi * 1.3 / experiment.period
        step = math.sqrt(24 * tolerance / (omega**3 * experiment.duration))
        courant, before, change = self._courant(case), None, math.inf
        for _ in range(_MOST_REFINEMENTS + 1):
            spacing = experiment.through_the_source(_rounded_down(spacing))
            step = min(step, courant * spacing)
            try:
                traces = finely_read(experiment, case, spacing, step, positions, self._world)
            except CannotRunError as error:
                if not before:
                    raise
                raise _unsettled(change, tolerance, f"at {spacing:.3g} m, {error.cause}") from None
            progress = f"converging at {spacing:.3g} m and {step:.3g} ms"
            if before:
                change = worst_error(before, traces, positions - experiment.source)
                progress += f": {_percent(change)} from the last"
            self._announce(progress)
            if change <= tolerance:
                return traces
            before, spacing, step = traces, spacing / _REFINEMENT, step / _REFINEMENT
        raise _unsettled(change, tolerance, f"it was refined {_MOST_REFINEMENTS} times")

    def _cheapest(self, case: Case, truth: Fields, most_work: float) -> Choice:
        """The cheapest grid at the case's order. Raises CannotRunError if none is good enough."""
        ladder, courant = self._experiment.ladder, self._courant(case)

        @cache
        def choice(rung: int, step: float) -> Choice:
            error = self._error(case, rung, step, truth)
            return Choice(self._work(case, rung, step), ladder[rung], step, error)

        def step_at(rung: int, longest: float) -> float:
            return _rounded_down(min(longest, courant * ladder[rung]))

        def passes(rung: int, longest: float) -> bool:
            if rung >= len(ladder) or self._work(case, rung, step_at(rung, longest)) > most_work:
                finest = ladder[min(rung, len(ladder) - 1)]
                raise CannotRunError(f"given up near {finest:g} m, as it would be far too dear")
            return choice(rung, step_at(rung, longest)).error <= self._allowed

        rung = _coarsest(lambda each: passes(each, math.inf), _FIRST_RUNG)
        best = choice(rung, step_at(rung, math.inf))
        # At a high order the stable step is too long, so a shorter one buys a far coarser grid.
        for longest in [share * best.step for share in _SHORTER_STEPS]:
            works = (self._work(case, n, step_at(n, longest)) for n in range(rung))
            cheaper = [n for n, work in enumerate(works) if work < best.work]
            if cheaper and passes(cheaper[-1], longest):
                rung = _coarsest(lambda n: passes(n, longest), cheaper[-1])  # noqa: B023
                best = choice(rung, step_at(rung, longest))
        # Errors in space and in time partly cancel, so a longer step can allow a coarser grid.
        while True:
            longer = step_at(rung, _LONGER_STEP * best.step)
            if longer > best.step and passes(rung, longer):
                best = choice(rung, longer)
            elif rung and passes(rung - 1, best.step):
                best = choice(rung := rung - 1, best.step)
            else:
                return best

    def _error(self, case: Case, rung: int, step: float, truth: Fields) -> float:
        experiment, spacing, error = self._experiment, self._experiment.ladder[rung], math.inf
        probes = experiment.probes_at(spacing)
        own = slice(rung * len(probes), (rung + 1) * len(probes))
        with suppress(UnsupportedError):  # the grid has too few points for these ranks
            traces = traces_at(experiment, case, spacing, step, probes, self._world)
            exact = {name: values[:, own] for name, values in truth.items()}
            error = worst_error(traces, exact, probes - experiment.source)
        self._announce(
            f"order {case.space_order} at {spacing:g} m and {step:g} ms: {_percent(error)}"
        )
        return error

    def _work(self, case: Case, rung: int, step: float) -> float:
        setting, spacing = self._experiment.given.setting, self._experiment.ladder[rung]
        layer = float(setting.nbl)
        if case.nbl is None and setting.is_physical and setting.boundary == "sponge":
            layer *= min(setting.spacing) / spacing  # its width follows the wavelength
        shape = self._experiment.extent / spacing + 1 + 2 * layer
        return float(shape.prod()) * self._experiment.duration / step

    def _courant(self, case: Case) -> float:
        """The stable step for each metre of spacing."""
        spacing = self._experiment.ladder[_FIRST_RUNG]
        alone = plain_forward(case).replace(dt=None, topology=None)
        step = self._world.from_root(lambda: self._experiment.whole(alone, spacing).dt)
        return 0.999 * step / spacing  # planning rounds it


def _coarsest(passes: Callable[[int], bool], start: int) -> int:
    """A rung that passes while the next coarser fails. It strides from `start`, then bisects."""
    stride = RUNGS_AN_OCTAVE // 3
    failing, passing = start, start
    if passes(start):
        while (failing := passing - stride) >= 0 and passes(failing):
            passing = failing
    else:
        while not passes(passing := failing + stride):
            failing = passing
    failing = max(failing, -1)
    while passing - failing > 1:
        middle = (failing + passing) // 2
        failing, passing = (failing, middle) if passes(middle) else (middle, passing)
    return passing


def _rounded_down(value: float) -> float:
    """Round down to three digits, so that a user can type the value."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 2)
    return float(f"{math.floor(value / unit + 1e-9) * unit:.3g}")


def _percent(share: float) -> str:
    return f"{figure(100 * share)}%" if math.isfinite(share) else "no answer"


def _unsettled(change: float, tolerance: float, why: str) -> CannotRunError:
    if math.isfinite(change):
        why = f"it still changes by {_percent(change)}, and {why}"
    return CannotRunError(
        f"the converged answer must settle to {_percent(tolerance)}, but {why}",
        "allow a larger --error, or give a smoother model or wavelet, or a shorter --tn",
    )


def _in_its_scheme(case: Case) -> Case:
    """Between nodes, Devito's linear interpolation would set the error at every order."""
    is_plain = case.source_type in (None, "pressure") and not (case.moment or case.source_array)
    if is_plain and case.record in (None, ("p",)):
        return case
    if case.scheme == "devito":
        raise UnsupportedError(
            "forces, moments, arrays and velocities lie between the nodes, where Devito's scheme "
            "is of second order",
            "drop --scheme devito",
        )
    return case.replace(scheme="physical")
