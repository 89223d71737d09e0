"""For one space order: the weights, correction, grid, step and layer of least work."""

import itertools
import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from seisbench.case import LAYER_KEYS, Case
from seisbench.earth.time_dispersion import steps_beyond
from seisbench.errors import CannotRunError
from seisbench.machine.world import World
from seisbench.physics.stencils import Stencils
from seisbench.planning.dispersion import typical_speeds
from seisbench.report.progress import Announce
from seisbench.studies.accuracy.converged import Truth
from seisbench.studies.accuracy.experiment import RUNGS_AN_OCTAVE, rounded_down
from seisbench.studies.accuracy.traces import percent, plain_forward, stable_step
from seisbench.studies.accuracy.trials import Trials

_SHORTER_STEPS = (1, 0.85, 0.72, 0.61, 0.52)
_LONGER_STEP = 1.04
_FIRST_STEP = 0.92  # of the one whose own error is all that is allowed
_WIDTHS = (0.5, 0.75, 1, 1.5, 2, 2.5, 3.5)  # of the default layer
_SHARE_OF_A_GRAZED_FACE = 0.75  # The default is for the worst trace, and this is for a gather.
_SHARE_FOR_ECHOES = 1 / 3  # Errors add as squares, so the others then lose a twentieth.
_STEPS_BESIDE_ECHOES = (1, 0.96, 0.92, 0.85)
_OUT_OF_PHASE, _STALLED = 0.5, 0.8


class Choice(NamedTuple):
    work: float
    """How many point updates a shot takes."""
    case: Case
    """With its step, but on the model's own grid."""
    rung: int
    error: float


class Search:
    """Every method is collective. Each shot of `truths` must be within the allowed error."""

    def __init__(
        self, truths: Sequence[Truth], allowed: float, world: World, announce: Announce
    ) -> None:
        self._truths, self._allowed, self._world = truths, allowed, world
        self._experiment, self._ladder = truths[0].experiment, truths[0].experiment.ladder
        self._stable_step = cache(self._find_stable_step)
        self._trials = Trials(truths, world, announce)
        self._off_the_forecast = 0
        """By how many rungs the last search ended from where plane waves said that it would."""

    def cheapest(self, methods: Sequence[Case], most_work: float) -> Choice:
        """Free of echoes. Raises CannotRunError if the first method needs more than `most_work`.

        It should be the likeliest, as the others are searched only if one trial says they can win.
        """
        best = self._cheapest(methods[0], most_work)
        for case in methods[1:]:
            rung = self._finest_cheaper(case, math.inf, best)
            if rung is not None and self._error(self._at(case, rung), rung) <= self._allowed:
                best = min(self._cheapest(case, math.inf, rung), best, key=lambda c: c.work)
        return best

    def within_its_layer(self, choice: Choice) -> Choice:
        """With the thinnest layer that echoes little, and as much finer as those echoes need."""
        if not self._experiment.judges_echoes:
            return choice
        step = choice.case.dt or 0
        shares = (1,) if choice.case.time_correction else _STEPS_BESIDE_ECHOES
        rungs = range(choice.rung, min(choice.rung + RUNGS_AN_OCTAVE // 4, len(self._ladder)))
        near = [
            (self._in_layer(self._at(choice.case, rung, share * step), rung, width), rung)
            for rung, share, width in itertools.product(rungs, shares, self._quiet_widths(choice))
        ]
        for case, rung in sorted(near, key=lambda each: self._work(*each)):
            if found := self._as_it_runs(case, rung):
                return found
        raise CannotRunError("no grid near its best leaves room for the layer's echoes")

    def _quiet_widths(self, choice: Choice) -> Sequence[float]:
        """The least whose echoes are faint, or else the quietest; and the next wider."""
        has_a_plate, echoes = self._experiment.given.setting.has_a_plate, {}
        # A thin CPML may feed the waves that a plate guides.
        for width in (each for each in _WIDTHS if each >= 1 or not has_a_plate):
            in_its_layer = self._in_layer(choice.case, choice.rung, width)
            echoes[width] = self._trials.echoes(in_its_layer, choice.case, choice.rung)
            if echoes[width] <= _SHARE_FOR_ECHOES * self._allowed:
                break
        if echoes[width := min(echoes, key=echoes.__getitem__)] > self._allowed:
            raise CannotRunError(
                f"even a wide layer echoes by {percent(echoes[width])}",
                "keep sources and receivers further from the model's sides, or give --nbl",
            )
        return _WIDTHS[_WIDTHS.index(width) :][:2]

    def in_16_bits(self, choice: Choice) -> Choice | None:
        """On the same grid or the next finer, unless rounding takes those past the error."""
        mixed = choice.case.replace(dtype="mixed")
        finer = min(choice.rung + 1, len(self._ladder) - 1)
        on_a_finer = self._at(mixed, finer, mixed.dt or 0)
        return self._as_it_runs(mixed, choice.rung) or self._as_it_runs(on_a_finer, finer)

    def _as_it_runs(self, case: Case, rung: int) -> Choice | None:
        error = self._error(case, rung, self._experiment.judges_echoes)
        return Choice(self._work(case, rung), case, rung, error) if error <= self._allowed else None

    def _cheapest(self, case: Case, most_work: float, start: int | None = None) -> Choice:
        errors: dict[int, float] = {}

        def passes(rung: int, longest: float) -> bool:
            finest = min(rung, len(self._ladder) - 1)
            if rung > finest or self._work(self._at(case, rung, longest), rung) > most_work:
                near = self._ladder[finest]
                raise CannotRunError(f"given up near {near:g} m, as it would be far too dear")
            error = errors[rung] = self._error(self._at(case, rung, longest), rung)
            if error > self._allowed and _has_stalled(errors, rung):
                why = f"finer grids leave its error at {percent(error)}"
                raise CannotRunError((math.isinf(error) and self._trials.refusal) or why)
            return error <= self._allowed

        def choice(rung: int, longest: float) -> Choice:
            at = self._at(case, rung, longest)
            return Choice(self._work(at, rung), at, rung, self._error(at, rung))

        longest, forecast = math.inf, self._forecast(case)
        if start is None and not case.time_correction and case.time_order == 2:
            longest = _FIRST_STEP * min(each.step_for(self._allowed) for each in self._truths)
        start = max(forecast + self._off_the_forecast, 0) if start is None else start
        best = choice(rung := _coarsest(partial(passes, longest=longest), start), longest)
        self._off_the_forecast = min(rung - forecast, RUNGS_AN_OCTAVE // 3)
        if case.time_correction:
            return best
        # At a high order the stable step is too long, so a shorter one buys a far coarser grid.
        for longest in [share * (best.case.dt or 0) for share in _SHORTER_STEPS]:
            cheaper = self._finest_cheaper(case, longest, best)
            if cheaper is None or choice(cheaper, longest).error > 2 * self._allowed:
                break
            if passes(cheaper, longest):
                rung = _coarsest(partial(passes, longest=longest), cheaper)
                best = choice(rung, longest)
        # Errors in space and in time partly cancel, so a longer step can allow a coarser grid.
        while step := best.case.dt:
            longer = self._at(case, rung, _LONGER_STEP * step).dt or 0
            if longer > step and passes(rung, longer):
                best = choice(rung, longer)
            elif rung and passes(rung - 1, step):
                best = choice(rung := rung - 1, step)
            else:
                break
        return best

    def _finest_cheaper(self, case: Case, longest: float, than: Choice) -> int | None:
        def is_cheaper(rung: int) -> bool:
            return self._work(self._at(case, rung, longest), rung) < than.work

        rungs = range(min(than.rung + RUNGS_AN_OCTAVE, len(self._ladder)))
        count = bisect_left(rungs, True, key=lambda rung: not is_cheaper(rung))
        return count - 1 if count else None

    def _forecast(self, case: Case) -> int:
        """The coarsest rung on which plane waves would pass."""
        experiment = self._experiment
        speeds = typical_speeds(experiment.given.extremes)
        for rung, spacing in enumerate(self._ladder):
            points = experiment.wavelength / spacing if case.weights == "fitted" else None
            stencils = Stencils(case.space_order, points)
            error = experiment.band.error(stencils, spacing, speeds, experiment.duration)
            if error < self._allowed:
                return rung
        return len(self._ladder) - 1

    def _at(self, case: Case, rung: int, longest: float = math.inf) -> Case:
        """With the stable step of that rung, unless it is over `longest`."""
        stable = self._stable_step(case.space_order, case.weights, case.time_correction, rung)
        return case.replace(dt=rounded_down(min(longest, stable)))

    def _find_stable_step(self, order: int, weights: str, corrects: bool, rung: int) -> float:
        keys = {"space_order": order, "weights": weights, "time_correction": corrects}
        case = self._experiment.given.case.replace(**keys, fit_wavelength=None)
        return stable_step(self._experiment, case, self._ladder[rung], self._world)

    def _error(self, case: Case, rung: int, with_echoes: bool = False) -> float:
        return self._trials.error(case, rung, self._allowed, with_echoes)

    def _in_layer(self, case: Case, rung: int, width: float) -> Case:
        """With so many times the default's points."""
        alone, spacing = plain_forward(case), self._ladder[rung]
        usual = self._world.from_root(lambda: self._experiment.whole(alone, spacing).setting)
        nbl, grazed = math.ceil(width * usual.nbl), width * _SHARE_OF_A_GRAZED_FACE
        faces = {key: math.ceil(grazed * (usual.layer[key] or 0)) for key in LAYER_KEYS[1:]}
        return case.replace(nbl=nbl, **{key: n if n > nbl else None for key, n in faces.items()})

    def _work(self, case: Case, rung: int) -> float:
        setting, spacing = self._experiment.given.setting, self._ladder[rung]
        layers = np.add(setting.origin, setting.beyond, dtype=float)
        if case.nbl is not None:
            layers *= case.nbl / (setting.nbl or 1)
        elif setting.is_physical and setting.boundary == "sponge":
            layers *= min(setting.spacing) / spacing  # Its width follows the wavelength.
        shape = self._experiment.extent / spacing + 1 + layers
        steps = self._experiment.duration / (case.dt or math.inf)
        return float(shape.prod()) * (steps + case.time_correction * steps_beyond(round(steps)))


def _has_stalled(errors: dict[int, float], rung: int) -> bool:
    """Whether half the spacing has hardly helped. Waves far out of phase may yet come right."""
    coarser = [errors[n] for n in errors if n <= rung - RUNGS_AN_OCTAVE]
    is_out_of_phase = _OUT_OF_PHASE < errors[rung] < math.inf
    return bool(coarser) and errors[rung] >= _STALLED * max(coarser) and not is_out_of_phase


def _coarsest(passes: Callable[[int], bool], start: int) -> int:
    """A rung that passes while the next coarser fails. It strides from `start`, then bisects."""
    strides = itertools.chain((2, 4), itertools.repeat(RUNGS_AN_OCTAVE // 3))
    failing, passing = start, start
    if passes(start):
        while (failing := passing - next(strides)) >= 0 and passes(failing):
            passing = failing
    else:
        while not passes(passing := failing + next(strides)):
            failing = passing
    failing = max(failing, -1)
    while passing - failing > 1:
        middle = (failing + passing) // 2
        failing, passing = (failing, middle) if passes(middle) else (middle, passing)
    return passing
