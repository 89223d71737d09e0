"""The error of `--dtype mixed`, from a shot in a strip of the case that also runs in float32."""

import dataclasses
import gc
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from seisbench.earth.model import Array, Box, Fields, Model
from seisbench.errors import SeisbenchError
from seisbench.machine.cores import Placement
from seisbench.machine.world import World
from seisbench.planning.plan import Plan
from seisbench.planning.strip import Strip, strip_of
from seisbench.record import Precision
from seisbench.runtime.buffers import sum_of_squares
from seisbench.text import error_percent
from seisbench.workloads.build import open_workload
from seisbench.workloads.solver.fields import SpreadField
from seisbench.workloads.solver.medium import on_padded_grid
from seisbench.workloads.solver.traces import Shot
from seisbench.workloads.solver.tuned import TunedGradient, TunedWorkload
from seisbench.workloads.workload import Inputs

TRACE_LIMIT, IMAGE_LIMIT = 0.01, 0.02
"""The L2 errors of a gather, and of an image or a gradient, beyond which a run is invalid."""

_MOST_SHOTS = 6
_MOSTLY_ROUNDING = 0.5
_VELOCITIES = ("vx", "vy", "vz")
_UNHEARD = "points round the source, as no wave is sure to reach a receiver"
_NO_ECHO = "a change of the whole model, as no echo is sure to return"


@dataclass
class Outcome:
    """What the strip's shots gave. The arrays are on the first of its ranks."""

    traces: Fields = field(default_factory=dict)
    images: Fields = field(default_factory=dict)
    stand_in: str = ""
    """What took the place of an input of the case's own, and why."""


Shoot = Callable[[TunedWorkload, Strip], Outcome]


def shoot_operator(workload: TunedWorkload, strip: Strip, inputs: Inputs) -> Outcome:
    """Run the case's operator, on the strip's part of its inputs."""
    plan, propagator, stand_in = workload.plan, workload.propagator, ""
    shot, data = strip.shots[0], None
    if inputs.data and shot.columns is not None:
        data = {name: values[:, shot.columns] for name, values in inputs.data.items()}
    workload.inputs = own = Inputs(wavelet=inputs.wavelet, data=data)
    propagator.set_shot(Shot(shot.source, shot.receivers, own.firing(plan), plan.model))
    if plan.case.operator == "adjoint":
        propagator.traces.set_data(own.sent_back(plan, propagator.traces.fed))
    if isinstance(inputs.perturbation, Model):
        propagator.set_perturbation(strip.view(inputs.perturbation))
    elif plan.case.operator == "jacobian" and not propagator.world.from_root(strip.has_echoes):
        stand_in = _NO_ECHO

        def doubling(name: str, box: Box) -> Array:
            return plan.equation.parameters(on_padded_grid(plan.model, plan.setting, box))[name]

        propagator.set_perturbation(doubling)
    workload.execute()
    gradients = workload.outputs() if isinstance(workload, TunedGradient) else {}
    return Outcome(workload.traces(), in_the_model(gradients), stand_in)


def in_the_model(fields: Mapping[str, SpreadField]) -> Fields:
    """Copies on the first rank. A gradient leaves out its layer, which would outweigh a strip."""
    found = {}
    for name, each in fields.items():
        inner = each.domain.physical
        if (values := dataclasses.replace(each, is_gradient=False).part(inner, inner)) is not None:
            found[name] = values.copy()
    return found


def measure_precision(
    plan: Plan, world: World, job: World, placement: Placement, shoot: Shoot
) -> Precision | None:
    """Collective over the job. Only ranks of its first group work, and the others sleep.

    None if the shot gave only zeros, and so has no error to measure.
    """

    def planned(shots: int) -> tuple[Strip, Plan]:
        strip = strip_of(plan, shots)
        return strip, strip.in_mixed()

    def outcome_of(each: Plan, strip: Strip, ranks: World) -> Outcome:
        with open_workload(each, ranks if ranks.size > 1 else World(), placement=placement) as own:
            assert isinstance(own, TunedWorkload)
            return shoot(own, strip)

    def with_shots(count: int) -> Precision | None:
        (strip, mixed), outcomes = job.from_root(lambda: planned(count)), []
        takes_part = world.broadcast(job.is_root) and world.rank < mixed.ranks
        failure = None
        with job.those_with(takes_part) as ranks:
            try:
                for each in (mixed, strip.plan) if takes_part else ():
                    outcomes.append(outcome_of(each, strip, ranks))
                    gc.collect()  # or its arrays would stay beside the next ones
            except SeisbenchError as error:
                if ranks.size > 1:  # others may still wait for this rank, so only an abort is safe
                    raise
                failure = error
        job.sleeping_barrier()
        job.raise_first(failure)
        return job.from_root(lambda: _compared(strip, *outcomes))

    if not (precision := with_shots(1)):
        return None
    # One shot's image has shadows that hold only rounding, and a stack fills them.
    is_noisy = any((error or 0) > IMAGE_LIMIT for error in precision.images.values())
    return with_shots(_MOST_SHOTS) if is_noisy and plan.shots > 1 else precision


def precision_fault(precision: Precision | None) -> str:
    """Why 16 bits are too few for the case; empty if they are not."""
    if not precision:
        return ""
    for errors, limit in ((precision.traces, TRACE_LIMIT), (precision.images, IMAGE_LIMIT)):
        for name, error in errors.items():
            if error is None or error > _MOSTLY_ROUNDING:
                return (
                    f"in 16 bits, {name} is mostly rounding (its error is {error_percent(error)}); "
                    "use --dtype float32, or see that echoes return by --tn and that the model "
                    "does not already fit the data"
                )
            if error > limit:
                return (
                    f"16-bit storage changes {name} by {error_percent(error)}, which is over "
                    f"{limit:.0%}; use --dtype float32"
                )
    return ""


def precision_advice(precision: Precision | None) -> Iterator[str]:
    if not precision:
        yield "the error of 16-bit storage was not measured, as no trace moved; run for longer"
    elif precision.stand_in:
        yield (
            f"the error of 16-bit storage was measured with {precision.stand_in}; whatever the "
            "run's own receivers heard may be mostly rounding"
        )


def relative_errors(found: Fields, expected: Fields) -> dict[str, float]:
    """Each array's L2 error, over its norm.

    A velocity's is over the norm of all the components, as one of them may vanish by symmetry.
    """
    squares = {name: sum_of_squares(values) for name, values in expected.items()}
    velocity = sum(squares.get(name, 0.0) for name in _VELOCITIES)
    errors = {}
    for name, values in expected.items():
        with np.errstate(all="ignore"):
            wrong = np.float64(sum_of_squares(found[name] - values))
            share = wrong and wrong / (velocity if name in _VELOCITIES else squares[name])
        errors[name] = math.sqrt(share) if math.isfinite(share) else math.inf
    return errors


def _compared(strip: Strip, mixed: Outcome, wide: Outcome) -> Precision | None:
    def stored(errors: Iterable[tuple[str, float]]) -> dict[str, float | None]:
        return {name: error if math.isfinite(error) else None for name, error in errors}

    answers = (each for outcome in (mixed, wide) for each in (outcome.traces, outcome.images))
    if not any(values.any() for each in answers for values in each.values()):
        return None
    traces = relative_errors(mixed.traces, wide.traces)
    images = relative_errors(mixed.images, wide.images)
    worst = max([*traces.values(), *images.values()])
    stand_ins = (_UNHEARD if strip.shots[0].columns is None else "", mixed.stand_in)
    return Precision(
        error=worst if math.isfinite(worst) else None,
        traces=stored(traces.items()),
        images=stored(images.items()),
        shots=len(strip.shots),
        shape=list(strip.windows.shape),
        stand_in=", and ".join(filter(None, stand_ins)),
    )
