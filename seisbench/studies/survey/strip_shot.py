"""A survey's task for the shots on which the error of `--dtype mixed` is measured."""

from functools import partial

import numpy as np

from seisbench.earth.model import Fields
from seisbench.measure.precision import Outcome, in_the_model
from seisbench.planning.plan import Plan
from seisbench.planning.strip import Strip, StripShot
from seisbench.studies.survey.imaging import (
    ILLUMINATION_SUM,
    finished,
    leave_residual,
    mute,
    shot_image,
    to_stack,
)
from seisbench.studies.survey.loading import Gather, ShotData, smoothed
from seisbench.workloads.solver.propagator import Propagator
from seisbench.workloads.solver.traces import Shot
from seisbench.workloads.solver.tuned import TunedGradient, TunedWorkload


def shoot_task(
    survey: Plan, recorded: ShotData | None, workload: TunedWorkload, strip: Strip
) -> Outcome:
    """As the survey does, it models the data unless they were recorded, and then images them.

    Only the first rank's `recorded` is read. The traces are those of the first shot.
    """
    plan, propagator, world = workload.plan, workload.propagator, workload.propagator.world
    models_data = world.broadcast(recorded is None)
    first_recorded = world.broadcast(recorded.first_recorded if recorded else 0)

    def modelled(each: StripShot) -> Fields:
        gather: Fields = {}
        for shot in _firings(plan, each):
            propagator.set_shot(shot)
            propagator.forward()
            gather |= propagator.traces.whole()
        return gather

    def read(each: StripShot) -> Fields:
        if not recorded or each.columns is None:
            return {}
        return {kind: own[:, each.columns] for kind, own in recorded.read(each.number).items()}

    gathers = [modelled(each) for each in strip.shots[: None if models_data else 1]]
    outcome = Outcome(gathers[0])
    if not isinstance(workload, TunedGradient):
        return outcome
    if not models_data:
        gathers = world.from_root(lambda: [*map(read, strip.shots)])

    propagator.set_model(strip.view(smoothed(survey, survey.model, survey.case.smooth)))
    image = shot_image(plan, propagator.domain) if plan.case.task == "rtm" else None
    sums: Fields = {}
    for each, gather in zip(strip.shots, world.broadcast(gathers), strict=True):
        for shot in _firings(plan, each):
            propagator.set_shot(shot)
            workload.execute(partial(_residual, propagator, shot, gather, first_recorded), image)
            for name, values in in_the_model(to_stack(workload)).items():
                sums[name] = sums.get(name, 0.0) + values.astype(float)
    if world.is_root:
        whole = tuple(map(range, plan.model.shape))
        with np.errstate(all="ignore"):  # the verdict tells of a sum that is not finite
            mean_light = float(sums[ILLUMINATION_SUM].mean()) if image else 0.0
            outcome.images = finished(plan, sums, lambda name, _: sums[name], whole, mean_light)
    return outcome


def _firings(plan: Plan, each: StripShot) -> list[Shot]:
    return [Shot(each.source, each.receivers, firing, plan.model) for firing in plan.firings]


def _residual(
    propagator: Propagator, shot: Shot, gather: Gather, first_recorded: int, own: Gather
) -> None:
    numbers = propagator.traces.numbers
    observed = {kind: gather[kind][:, numbers(kind)] for kind in own if kind in gather}
    leave_residual(own, observed, propagator.plan.time.recorded, first_recorded)
    mute(own, propagator, shot)
