"""A survey made definite: the plan that all of its shots share, and where their sources lie."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from seisbench.case import DEFAULTS, SURVEY_KEYS, Case, flag
from seisbench.earth.acquisition import extent_of, source_position
from seisbench.earth.model import Array
from seisbench.earth.shots import shot_positions
from seisbench.earth.wavelet import Wavelet
from seisbench.errors import InputError, UnsupportedError
from seisbench.io.input_file import absolute
from seisbench.physics.equation import LinearisedEquation
from seisbench.physics.registry import find_equation
from seisbench.planning.budget import with_memory
from seisbench.planning.observed import Observed, in_the_scheme_of_its_data
from seisbench.planning.on_surface import check_sources, receiver_cautions
from seisbench.planning.plan import Plan, plan_case
from seisbench.planning.support import check_counts
from seisbench.text import counted

DEFAULT_SHOTS = 8
DEFAULT_SMOOTHING = 5
"""In spacings, where the data are modelled. Without any, there would be nothing left to image."""


def plan_any(case: Case, ranks: int = 1, nodes: int = 1) -> Plan:
    """One shot's plan for a case that has a task, and else the case's own."""
    return (plan_survey if case.task else plan_run)(case, ranks, nodes)


def plan_run(case: Case, ranks: int = 1, nodes: int = 1) -> Plan:
    """The plan of a case that must not be a survey."""
    refuse_survey_keys(case)
    return plan_case(case, ranks, nodes)


def refuse_survey_keys(case: Case) -> None:
    if case.task:
        raise InputError(
            f"a case with the task {case.task} is a survey",
            "use seisbench survey, or in Python seisbench.run_survey",
        )
    for name in SURVEY_KEYS:
        if getattr(case, name) is not None:
            raise InputError(f"{name} is for a survey", "give a task too: model, rtm or fwi")


def plan_survey(
    case: Case,
    ranks: int = 1,
    nodes: int = 1,
    arrays: Mapping[str, ArrayLike] = {},
    wavelet: Wavelet | None = None,
    data_are_given: bool = False,
) -> Plan:
    """The plan of one shot, for a job of `ranks` ranks. Its case has the survey's keys filled in.

    Raises InputError for anything that can be refused without running. `data_are_given` says that
    arrays take the place of `--observed`.
    """
    _check_task(case)
    check_counts(case)
    each = case.ranks_per_shot or 1
    if ranks % each:
        raise UnsupportedError(
            f"{counted(ranks, 'rank')} cannot be divided into groups of {each}",
            "start a multiple of --ranks-per-shot",
        )
    models_data = case.task != "model" and not (case.observed or data_are_given)
    shot = case.replace(
        operator="forward" if case.task == "model" else "jacobian_adjoint",
        ranks_per_shot=each,
        repeats=1,
    )
    if models_data and not (case.model or case.field or arrays):
        shot = shot.replace(model="layered")  # a constant model reflects nothing
    if case.observed:
        shot = in_the_scheme_of_its_data(shot)
        shot = shot.replace(receivers=1)  # until the data say how many there are
    plan = plan_case(shot, each, nodes, arrays, wavelet, groups=ranks // each)
    _check_geometry(case, plan)

    if models_data and case.smooth is None:
        plan = _changed(plan, smooth=DEFAULT_SMOOTHING * max(plan.setting.spacing))
    if isinstance(case.shots, str):
        plan = _changed(plan, shots=str(absolute(case.shots)))
    if case.observed:
        plan, shots = _with_observed(plan, case.receivers)
    else:
        plan = _changed(plan, shots=plan.case.shots or DEFAULT_SHOTS)
        shots = len(sources := sources_of(plan))
        check_sources(plan.equation, sources, str(case.shots))
    plan = with_memory(plan, nodes)
    return dataclasses.replace(plan, warnings=(*plan.warnings, *_cautions(case, plan, shots)))


def sources_of(plan: Plan) -> Array:
    """A row for each shot, in metres, where no observed data give them."""
    assert plan.case.shots
    return shot_positions(plan.case.shots, plan.model.shape, plan.setting.spacing)


def _changed(plan: Plan, **keys: Any) -> Plan:
    return dataclasses.replace(plan, case=plan.case.replace(**keys))


def _with_observed(plan: Plan, asked_receivers: int | str | None) -> tuple[Plan, int]:
    """Also gives the count of shots. The plan is sized for the shot with the most receivers."""
    observed = Observed(plan)
    shots, most = len(observed.sources), observed.gathers.most_receivers
    for shot in range(shots):
        observed.receivers(shot)  # refuses those outside the model
    path, spreads = observed.gathers.path, map(observed.receivers, range(shots))
    check_sources(plan.equation, observed.sources, path)
    deaf = receiver_cautions(plan.equation, spreads, path)
    warnings = (*plan.warnings, *observed.cautions(asked_receivers), *deaf)
    plan = _changed(plan, shots=plan.case.shots or shots, receivers=most)
    plan = _changed(plan, observed=observed.gathers.places)
    return dataclasses.replace(plan, receiver_count=most, warnings=warnings), shots


def _check_task(case: Case) -> None:
    if not case.task:
        raise InputError("a survey needs a task", "give model, rtm or fwi")
    if case.variant != "tuned":
        raise UnsupportedError("Devito's example solvers run no survey", "use --variant tuned")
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


def _check_geometry(case: Case, plan: Plan) -> None:
    shape, spacing = plan.model.shape, plan.setting.spacing
    if case.source and not np.allclose(case.source, source_position(None, shape, spacing)):
        raise UnsupportedError(
            "a survey takes its sources from --shots", "put --source's position in a file for it"
        )
    if (case.smooth or 0) > (longest := extent_of(shape, spacing).max()):
        raise InputError(
            f"--smooth {case.smooth:g} is more than the model's length of {longest:g} m",
            "give metres, such as a wavelength",
        )


def _cautions(asked: Case, plan: Plan, shots: int) -> Iterator[str]:
    if shots < plan.groups:
        yield (
            f"{counted(shots, 'shot')} would leave {plan.groups - shots} of {plan.groups} groups "
            "idle; raise --shots or --ranks-per-shot"
        )
    if asked.repeats not in (1, DEFAULTS["repeats"]):
        yield "a survey runs once, so --repeats was not used; for a steadier figure, raise --shots"
