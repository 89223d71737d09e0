"""The answer that finer and finer grids tend to, against which each trial is judged."""

import math
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from seisbench.case import Case
from seisbench.earth.model import Fields
from seisbench.errors import CannotRunError
from seisbench.machine.world import World
from seisbench.physics.registry import find_equation
from seisbench.planning.dispersion import why_no_time_correction
from seisbench.report.progress import Announce
from seisbench.studies.accuracy.experiment import Experiment, rounded_down
from seisbench.studies.accuracy.traces import finely_read, percent, stable_step, worst_error

_ORDER, _POINTS = 16, 10
_REFINEMENT, _MOST_REFINEMENTS = 1.5, 6
_SETTLED = 1 / 8
"""The share of the allowed error by which the last refinement may change the traces."""


class Truth(NamedTuple):
    experiment: Experiment
    traces: Fields
    """At the probes. In Devito's scheme, at those of every rung, one rung after another."""
    change: float
    """By how much the last refinement changed them."""

    def error_of(self, traces: Fields, rung: int) -> float:
        """In the physical scheme it is a bound, which allows for this answer's own error."""
        experiment = self.experiment
        offsets = experiment.probes_at(experiment.ladder[rung]) - experiment.source
        if experiment.given.setting.is_physical:
            return worst_error(traces, self.traces, offsets) + self.change
        own = slice(rung * len(offsets), (rung + 1) * len(offsets))
        return worst_error(traces, {n: each[:, own] for n, each in self.traces.items()}, offsets)

    def step_for(self, error: float) -> float:
        """The uncorrected step that by itself leaves this error, which is t dt² u‴ / 24."""
        experiment, times = self.experiment, self.experiment.times
        traces = {name: each[:, -len(experiment.probes) :] for name, each in self.traces.items()}
        early = {
            name: each + times[:, None] / 24 * make_interp_spline(times, each, 5)(times, nu=3)
            for name, each in traces.items()
        }
        return math.sqrt(error / worst_error(early, traces, experiment.probes - experiment.source))


def converged(
    experiment: Experiment, case: Case, allowed: float, world: World, announce: Announce
) -> Truth:
    """Collective. Raises CannotRunError if the traces do not settle."""
    is_physical, positions = experiment.given.setting.is_physical, experiment.probes
    if not is_physical:
        positions = np.concatenate([*map(experiment.probes_at, experiment.ladder)])
    corrects = is_physical and not why_no_time_correction(case, find_equation(case.problem))
    case = case.replace(space_order=_ORDER, dtype="float64", variant="tuned")
    case = case.replace(weights="taylor", time_correction=corrects)
    spacing, tolerance = experiment.wavelength / _POINTS, _SETTLED * allowed
    # A step whose own error is small saves refinements.
    step = math.inf if corrects else experiment.band.step_for(tolerance, experiment.duration)
    before, change = None, math.inf
    for _ in range(_MOST_REFINEMENTS + 1):
        spacing = experiment.through_the_source(rounded_down(spacing))
        step = min(step, stable_step(experiment, case, spacing, world))
        try:
            traces = finely_read(experiment, case.replace(dt=step), spacing, positions, world)
        except CannotRunError as error:
            if not before:
                raise
            raise _unsettled(change, tolerance, f"at {spacing:.3g} m, {error.cause}") from None
        progress = f"converging at {spacing:.3g} m and {step:.3g} ms"
        if before:
            change = worst_error(before, traces, positions - experiment.source)
            progress += f": {percent(change)} from the last"
        announce(progress)
        if change <= tolerance:
            return Truth(experiment, traces, change)
        before, spacing, step = traces, spacing / _REFINEMENT, step / _REFINEMENT
    raise _unsettled(change, tolerance, f"it was refined {_MOST_REFINEMENTS} times")


def _unsettled(change: float, tolerance: float, why: str) -> CannotRunError:
    if math.isfinite(change):
        why = f"it still changes by {percent(change)}, and {why}"
    return CannotRunError(
        f"the converged answer must settle to {percent(tolerance)}, but {why}",
        "allow a larger --error, or give a smoother model or wavelet, or a shorter --tn",
    )
