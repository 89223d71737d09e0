"""A study from start to records: each order's cheapest set-up, and its timed run."""

import itertools
import math
import os
import statistics
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from seisbench.case import LAYER_KEYS, Case
from seisbench.errors import CannotRunError, InputError, UnsupportedError
from seisbench.machine.world import World
from seisbench.measure.prepare import prepare
from seisbench.measure.run import Measurement, measure
from seisbench.physics.registry import find_equation
from seisbench.planning.dispersion import why_no_time_correction
from seisbench.planning.environment import with_environment
from seisbench.planning.offers import is_offered
from seisbench.planning.scheme import with_scheme
from seisbench.planning.simulation import define
from seisbench.planning.survey import count_groups, define_any
from seisbench.planning.variants import has_own_kernels
from seisbench.record import Accuracy, Record, new_id
from seisbench.report.progress import Announce, silent
from seisbench.studies.accuracy.converged import converged
from seisbench.studies.accuracy.experiment import Experiment
from seisbench.studies.accuracy.search import Choice, Search
from seisbench.studies.accuracy.traces import plain_forward
from seisbench.studies.survey.sample import run_sample

DEFAULT_ORDERS = (2, 4, 8, 12, 16)

_HOPELESS = 1000
"""An order is given up where it would take this many times the work of the best so far."""
_OF_THE_EDGES = (*LAYER_KEYS, "boundary", "aperture")
_WORTH_16_BITS = 0.95  # of float32's time; a smaller gain may be noise


class AccuracyStudy:
    """Every method is collective. `fixed` names the keys that the user gave."""

    def __init__(
        self,
        case: Case,
        orders: Sequence[int],
        fixed: Collection[str],
        allowed: float,
        world: World,
        announce: Announce,
    ) -> None:
        self._world, self._id = world, world.broadcast(new_id())
        self._asked = world.from_root(lambda: _in_its_scheme(case))
        self._case = world.from_root(lambda: with_environment(self._asked, os.environ))
        self._experiments = world.from_root(lambda: _experiments(self._case))
        self._allowed, self._announce = allowed, announce
        self._kind = find_equation(case.problem)
        least = self._kind.least_space_order
        self._orders = sorted({max(order, least) for order in orders or DEFAULT_ORDERS})
        is_physical = self._case.scheme == "physical"
        self._open = {"weights", "time_correction", "dtype"} - {*fixed} if is_physical else set()
        self.out_of_reach: dict[int, str] = {}
        """Why each order that has no result could not reach the allowed error."""

    def measurements(self, folder: Path) -> Iterator[Measurement]:
        """All orders are searched first, so that their timings lie close together.

        A survey's timed shots have their journal in `folder`.
        """
        allowed, world, announce = self._allowed, self._world, self._announce
        truths = [
            converged(each, self._case, allowed, world, announce) for each in self._experiments
        ]
        search, choices = Search(truths, allowed, world, announce), dict[int, list[Choice]]()
        for order in reversed(self._orders):  # high orders are quick, and bound the work of others
            least = min((each[0].work for each in choices.values()), default=math.inf)
            try:
                echoless = search.cheapest(self._methods(order), _HOPELESS * least)
                choices[order] = [search.within_its_layer(echoless)]
            except CannotRunError as error:
                self.out_of_reach[order] = str(error)
                continue
            if "dtype" in self._open and is_offered(self._case.replace(dtype="mixed")):
                choices[order] += filter(None, [search.in_16_bits(choices[order][0])])
        for order, (wide, *narrow) in sorted(choices.items()):
            announce(f"timing order {order}")
            try:
                timed = self._timed(wide, folder)
                for choice in narrow:
                    timed = self._quicker_in_16_bits(choice, timed.record, folder) or timed
                yield timed
            except (CannotRunError, InputError) as error:
                spacing = self._experiments[0].ladder[wide.rung]
                self.out_of_reach[order] = f"at {spacing:g} m, {error}"

    def _quicker_in_16_bits(self, choice: Choice, than: Record, folder: Path) -> Measurement | None:
        """Nobody asked for it, so a refusal or too much rounding only rules it out."""
        with suppress(CannotRunError, InputError):
            rival = self._timed(choice, folder)
            is_quicker = _shot_s(rival.record) < _WORTH_16_BITS * _shot_s(than)
            if is_quicker and rival.record.status == than.status == "ok":
                return rival
        return None

    def _methods(self, order: int) -> list[Case]:
        """The likeliest to win come first."""
        case = self._case.replace(space_order=order)
        weights = ["fitted", "taylor"] if "weights" in self._open else [case.weights]
        corrections = [case.time_correction]
        if "time_correction" in self._open and not why_no_time_correction(case, self._kind):
            corrections = [True, False]
        pairs = itertools.product(corrections, weights)
        return [case.replace(time_correction=each, weights=kind) for each, kind in pairs]

    def _timed(self, choice: Choice, folder: Path) -> Measurement:
        world, experiment = self._world, self._experiments[0]
        case = self._asked.replace(**world.from_root(lambda: _keys_of(choice, experiment)))
        if case.task:
            whole = world.from_root(lambda: define_any(with_environment(case, os.environ)))
            count = min(whole.shots, case.repeats * count_groups(case, world.size))
            # The tag keeps a sample from being taken for its survey.
            tags = {**(case.tag or {}), "sample": f"{count}-of-{whole.shots}"}
            sample = whole.changed(tag=tags) if count < whole.shots else whole
            record = run_sample(case.replace(repeats=1), sample, count, world, silent, folder)
            measured = Measurement(record)
        elif has_own_kernels(case) or not experiment.wavelet:
            measured = measure(prepare(case, world), world)
        else:  # Devito's solvers take a wavelet's values only at their own step.
            own = partial(define, wavelet=experiment.wavelet)
            measured = measure(prepare(case.replace(wavelet=None), world, own), world)
        found = Accuracy(
            error=choice.error,
            allowed=self._allowed,
            study=self._id,
            shot_s=_shot_s(measured.record),
            with_echoes=experiment.judges_echoes,
            flags=case.to_arguments(),
        )
        return replace(measured, record=measured.record.model_copy(update={"accuracy": found}))


def _shot_s(record: Record) -> float:
    if survey := record.survey:
        return statistics.mean(survey.shots_s or [survey.wall_s]) / survey.groups
    return (record.total_s or 0) + record.phases_s.get("traces", 0)


def _keys_of(choice: Choice, experiment: Experiment) -> dict[str, Any]:
    """What makes the user's case the chosen set-up, with the same earth, shots and times."""
    given, case, spacing = experiment.given, choice.case, experiment.ladder[choice.rung]
    chosen = ("space_order", "weights", "time_correction", "dtype", "dt", *LAYER_KEYS)
    keys = {name: getattr(case, name) for name in chosen}
    keys["fit_wavelength"] = experiment.whole(plain_forward(case), spacing).case.fit_wavelength
    keys["model_shape"], keys["model_spacing"] = given.own_grid
    keys |= {"shape": None, "spacing": spacing, "tn": experiment.duration, "steps": None}
    if (every := given.case.snapshot_every) > 1:
        keys["snapshot_every"] = max(int(every * given.dt / keys["dt"]), 1)
    if experiment.wavelet:
        keys["f0"] = given.case.f0
    if experiment.has_bare_values and has_own_kernels(case):
        time = given.time
        keys["sample_interval"] = time.sample_interval
        keys["tn"] = (time.samples - 1) * time.sample_interval
    return keys


def _experiments(case: Case) -> list[Experiment]:
    """A survey is judged by its middle shot, and by those at its two ends."""
    # The case's own grid only describes the earth, so it need not suit the ranks.
    case = case.replace(topology=None, block_shape=None, schedule=None)
    given = define_any(case)
    central, *ends = dict.fromkeys([given.geometry.central_shot(), 0, given.shots - 1])
    has_edges = any(getattr(case, key) is not None for key in _OF_THE_EDGES)
    first = Experiment.of(given, central, case.scheme == "physical" and not has_edges)
    return [first, *map(first.for_shot, ends)]


def _in_its_scheme(case: Case) -> Case:
    """Between nodes, Devito's linear interpolation would set the error at every order."""
    case = with_scheme(case.replace(fit_wavelength=None), gives_data=True)
    if case.model_spacing:
        case = case.replace(spacing=None, shape=None if case.model_shape else case.shape)
    is_plain = case.source_type in (None, "pressure") and not (case.moment or case.source_array)
    if case.scheme == "devito" and not (is_plain and case.record in (None, ("p",))):
        raise UnsupportedError(
            "forces, moments, arrays and velocities lie between the nodes, where Devito's scheme "
            "is of second order",
            "drop --scheme devito",
        )
    return case
