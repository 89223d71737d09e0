"""A survey made definite: what its shots share, where they lie, and their recorded gathers."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seisbench.case import DEFAULTS, SURVEY_KEYS, Case, flag
from seisbench.earth.acquisition import extent_of, source_position
from seisbench.earth.band_limited import SAME_INTERVAL, resampling
from seisbench.earth.geometry import Selection
from seisbench.earth.stations import is_within
from seisbench.earth.wavelet import Wavelet
from seisbench.errors import InputError, UnsupportedError
from seisbench.gathers import are_stored_by_node, open_gathers, schemes_of
from seisbench.gathers.gathers import Gathers
from seisbench.gathers.headers import COMPONENT_CODES
from seisbench.physics.equation import LinearisedEquation
from seisbench.physics.registry import find_equation
from seisbench.planning.geometry import request_of, with_geometry
from seisbench.planning.plan import Plan, make_plan
from seisbench.planning.simulation import Simulation, define
from seisbench.planning.support import check_counts
from seisbench.planning.variants import require_own_kernels
from seisbench.text import counted

DEFAULT_SMOOTHING = 5
"""In spacings, where the data are modelled. Without any, there would be nothing left to image."""

_ALSO = {"p": "rec", "rec": "p"}  # A scalar problem's traces are pressures.
_SAME_LENGTH = 0.05
_resampling = lru_cache(maxsize=2)(resampling)  # Every shot has the same.


def plan_any(case: Case, ranks: int = 1, nodes: int = 1) -> Plan:
    """For a job of `ranks` ranks: one shot's plan if the case has a task, and else its own."""
    groups = count_groups(case, ranks)
    return make_plan(define_any(case), ranks // groups, nodes, groups)


def define_any(case: Case) -> Simulation:
    return define_survey(case) if case.task else define_run(case)


def define_run(case: Case) -> Simulation:
    """For a case that must not be a survey."""
    refuse_survey_keys(case)
    return define(case)


def count_groups(case: Case, ranks: int) -> int:
    """Into how many groups a job's ranks are divided, each to run shots of its own."""
    if not case.task:
        return 1
    check_counts(case)
    each = case.ranks_per_shot or 1
    if ranks % each:
        raise UnsupportedError(
            f"{counted(ranks, 'rank')} cannot be divided into groups of {each}",
            "start a multiple of --ranks-per-shot",
        )
    return ranks // each


def refuse_survey_keys(case: Case) -> None:
    if case.task:
        raise InputError(
            f"a case with the task {case.task} is a survey",
            "use seisbench survey, or in Python seisbench.run_survey",
        )
    for name in SURVEY_KEYS:
        if getattr(case, name) is not None:
            raise InputError(f"{name} is for a survey", "give a task too: model, rtm or fwi")


def define_survey(
    case: Case,
    arrays: Mapping[str, ArrayLike] = {},
    wavelet: Wavelet | None = None,
    data_are_given: bool = False,
) -> Simulation:
    """As `define`, for one shot. Its case has the survey's keys filled in.

    `data_are_given` says that arrays take the place of `--observed`.
    """
    _check_task(case)
    check_counts(case)
    models_data = case.task != "model" and not (case.observed or data_are_given)
    one = case.replace(
        operator="forward" if case.task == "model" else "jacobian_adjoint",
        ranks_per_shot=case.ranks_per_shot or 1,
        repeats=1,
        spread=None if case.spread == "fixed" else case.spread,
    )
    if models_data and not (case.model or case.field or arrays):
        one = one.replace(model="layered")  # a constant model reflects nothing
    if case.observed:
        one = _in_the_scheme_of_its_data(one)
        if not case.spread and are_stored_by_node(case.observed):
            one = one.replace(spread="nodes")
    # Only the geometry can say how many receivers there are.
    shot = define(one.replace(receivers=1), arrays, wavelet).changed(receivers=case.receivers)
    _check_geometry(case, shot)

    if models_data and case.smooth is None:
        shot = shot.changed(smooth=DEFAULT_SMOOTHING * max(shot.own_grid[1]))
    if case.repeats not in (1, DEFAULTS["repeats"]):
        unused = (
            "a survey runs once, so --repeats was not used; for a steadier figure, raise --shots"
        )
        shot = dataclasses.replace(shot, warnings=(*shot.warnings, unused))
    if not case.observed:
        return with_geometry(shot)
    gathers = open_observed(shot)
    shot = with_geometry(shot, gathers)
    return dataclasses.replace(shot, warnings=(*shot.warnings, *Observed(shot, gathers).cautions()))


def open_observed(shot: Simulation) -> Gathers:
    assert shot.case.observed
    return open_gathers(shot.case.observed, **request_of(shot)._asdict())


def _check_task(case: Case) -> None:
    if not case.task:
        raise InputError("a survey needs a task", "give model, rtm or fwi")
    require_own_kernels(case, "run no survey")
    if case.operator in ("adjoint", "jacobian"):
        raise UnsupportedError("a survey's task chooses its operator", "leave out --operator")
    if case.receivers == "none":
        raise UnsupportedError("a survey needs receivers", "drop --receivers none")
    if case.task == "model":
        for name in ("observed", "smooth"):
            if getattr(case, name):
                raise UnsupportedError(f"{flag(name)} is for rtm and fwi", "drop it, or use one")
    elif not issubclass(find_equation(case.problem), LinearisedEquation):
        raise UnsupportedError(
            f"{case.problem} has no gradient, which {case.task} needs",
            "use --task model, or derive its class from LinearisedEquation",
        )


def _check_geometry(case: Case, shot: Simulation) -> None:
    shape, spacing = shot.own_grid
    if case.source and not np.allclose(case.source, source_position(None, shape, spacing)):
        raise UnsupportedError(
            "a survey takes its sources from --shots", "put --source's position in a file for it"
        )
    if (case.smooth or 0) > (longest := extent_of(shape, spacing).max()):
        raise InputError(
            f"--smooth {case.smooth:g} is more than the model's length of {longest:g} m",
            "give metres, such as a wavelength",
        )


def _in_the_scheme_of_its_data(case: Case) -> Case:
    """The two schemes differ in amplitude and in time, so no model fits the other's gathers."""
    found = schemes_of(case.observed or ())
    if len(found) > 1:
        raise InputError(
            " and ".join(f"{file} is of the scheme {scheme}" for scheme, file in found.items()),
            "model all the gathers with one --scheme",
        )
    for scheme, file in found.items():
        if case.scheme not in (None, scheme):
            raise InputError(
                f"{file} was modelled with --scheme {scheme}, whose amplitudes and times are not "
                f"those of {case.scheme}",
                f"leave --scheme out, or model the gathers again with --scheme {case.scheme}",
            )
    return case.replace(scheme=next(iter(found), case.scheme))


class Observed:
    """Recorded gathers, fitted to a survey's choice of shots, its grid and its time axis.

    Shots are numbered as the survey has them. It keeps no file open, so it can be sent.
    """

    def __init__(self, simulation: Simulation, gathers: Gathers | None = None) -> None:
        assert isinstance(simulation.geometry, Selection)
        self._interval_ms, self._samples = simulation.time.sample_interval, simulation.time.samples
        self._dtype, self._max_offset = simulation.case.real, simulation.case.max_offset
        self.gathers = gathers or open_observed(simulation)
        self._path, self._chosen = self.gathers.path, simulation.geometry.shots
        self.sources, self.receivers = simulation.geometry.sources, simulation.geometry.receivers
        delay_ms = self.gathers.first_recorded * self.gathers.interval_ms
        self.first_recorded = math.ceil(delay_ms / self._interval_ms * (1 - SAME_INTERVAL))
        if self.first_recorded >= self._samples - 1:
            raise InputError(
                f"{self._path} begins {delay_ms:g} ms after the shot, when the run has ended",
                "raise --tn or --steps",
            )
        self._wanted, held = list(simulation.equation.receivers()), self.gathers.kinds
        names = {kind: kind if kind in held else _ALSO.get(kind, kind) for kind in self._wanted}
        self._kinds = {kind: name for kind, name in names.items() if name in held}
        """The data's name for each kind of trace."""
        if not self._kinds:
            first = self._wanted[0]
            remedy = (
                f"if the first is this problem's {first}, say so with the word as={first}, as in "
                f"--observed PATH:as={first}"
            )
            if COMPONENT_CODES.keys() >= {*held}:
                remedy = f"give {' '.join(f'--record {kind}' for kind in held)}"
            raise InputError(
                f"{self._path} holds {' and '.join(held)}, but "
                f"{simulation.case.problem} records {' and '.join(self._wanted)}",
                remedy,
            )

    def read(self, shot: int) -> dict[str, NDArray[Any]]:
        """At the traces' interval, until the data or the run end."""
        gathers, number = self.gathers, int(self._chosen[shot])
        gather, kept = gathers.read(number), cast(Any, slice(None))
        if self._max_offset:
            kept = is_within(gathers.receivers(number), gathers.sources[number], self._max_offset)
        return {kind: self._resampled(gather[name][:, kept]) for kind, name in self._kinds.items()}

    def cautions(self) -> Iterator[str]:
        """Warnings where the data cover less than the case, or more."""
        if missing := [kind for kind in self._wanted if kind not in self._kinds]:
            yield f"{self._path} has no {' or '.join(missing)}, so the misfit leaves that out"
        data_ms = (self.gathers.samples - 1) * self.gathers.interval_ms
        run_ms = (self._samples - 1) * self._interval_ms
        if abs(data_ms - run_ms) > max(_SAME_LENGTH * data_ms, 2 * self._interval_ms):
            yield (
                f"the data last {data_ms:.5g} ms and the run {run_ms:.5g} ms, so only the first "
                f"{min(data_ms, run_ms):.5g} ms count; change --tn or --steps"
            )

    def _resampled(self, traces: NDArray[Any]) -> NDArray[Any]:
        start = self.gathers.first_recorded
        if len(traces) > start + 1 and not traces[-1].any():
            traces = traces[:-1]  # in Devito's scheme, no step records the last sample
        ratio, last = self._interval_ms / self.gathers.interval_ms, len(traces) - 1
        count = min(int(last / ratio * (1 + SAME_INTERVAL)) + 1, self._samples)
        to_traces = _resampling(0, ratio, count, len(traces), (start, last), self.first_recorded)
        return to_traces(traces.astype(self._dtype, copy=False))
