"""What imaging does besides a gradient: the mutes, each shot's image, the filter and the mask."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.case.values import mute_points
from seisbench.compiler.arrays import ILLUMINATION, ArrayRole
from seisbench.earth.model import Array, Box, Fields, window
from seisbench.earth.water import water_column
from seisbench.planning.plan import Plan
from seisbench.planning.windows import Windows
from seisbench.runtime.domain import Domain, blocks, grown, overlap
from seisbench.workloads.solver.fields import SpreadField
from seisbench.workloads.solver.medium import Blend
from seisbench.workloads.solver.propagator import Propagator
from seisbench.workloads.solver.traces import Shot
from seisbench.workloads.solver.tuned import TunedWorkload

ILLUMINATION_SUM = "illumination"
STACKED = ("image", ILLUMINATION_SUM)
WATER_LEVEL = 1e-4
"""This share of the mean illumination is added to it, so noise stays low where no wave came."""

_NUDGE = 1e-4
_TAIL = 0.001  # of the wavelet's energy, at each end


Residual = Mapping[str, NDArray[Any]]
"""By kind of trace, (sample, receiver near this rank)."""


def leave_residual(
    modelled: Residual, observed: Residual, recorded: range, first_recorded: int
) -> None:
    """Take the observed data from the modelled ones, which the adjoint then sends back.

    A kind of trace or a sample that was not observed has no residual. Neither have the samples
    outside `recorded`, which no step gives.
    """
    for kind, traces in modelled.items():
        values = observed.get(kind, traces[:0])
        first, end = recorded.start, min(len(values), recorded.stop)
        traces[first:end] -= values[first:end]
        traces[:first_recorded] = traces[end:] = 0


def mute(residual: Residual, propagator: Propagator, shot: Shot) -> dict[str, float]:
    """Turn the residual into what is sent back, in place. Collective over the group.

    Returns the norms whose squares add up to twice the misfit.
    """
    plan, traces = propagator.plan, propagator.traces

    def weigh_all() -> None:
        for kind, own in residual.items():
            _weigh(own, plan, shot, shot.receivers[traces.numbers(kind)] - shot.source)

    # With --mute the misfit squares the weighted residual, so its derivative has the weights twice.
    if plan.case.mute:
        weigh_all()
    norms = traces.norms(residual)
    weigh_all()
    return norms


def residual_weights(plan: Plan, shot: Shot) -> Array:
    """All that `mute` multiplies a whole gather's residual by."""
    weights = np.ones((plan.time.samples, len(shot.receivers)))
    _weigh(weights, plan, shot, shot.receivers - shot.source)
    return weights**2 if plan.case.mute else weights


def _weigh(traces: NDArray[Any], plan: Plan, shot: Shot, apart: Array) -> None:
    """`apart` leads from the source to each trace's receiver."""
    if plan.case.mute:
        _mute_above_the_line(traces, plan, np.linalg.norm(apart[:, :-1], axis=1))
    elif plan.case.task == "rtm":
        arrivals = np.linalg.norm(apart, axis=1) / _direct_speed(plan, shot)
        mute_first_arrivals(traces, plan, shot.wavelet, arrivals)


def _direct_speed(plan: Plan, shot: Shot) -> float:
    """That at the true source. A node may lie in the rock of the sea floor."""
    source = shot.receivers[0] if plan.setting.is_reciprocal else shot.source
    nearest = np.rint(source / plan.setting.spacing).astype(int)
    return float(shot.model.read(tuple(range(n, n + 1) for n in nearest))["vp"].item())


def mute_times(line: str, offsets: Array) -> Array:
    """The line is level before its first point, and keeps its slope after the last."""
    known, times = np.array(mute_points(line)).T
    slope = (times[-1] - times[-2]) / (known[-1] - known[-2]) if len(known) > 1 else 0
    return np.asarray(np.interp(offsets, known, times) + slope * np.maximum(offsets - known[-1], 0))


def _mute_above_the_line(traces: NDArray[Any], plan: Plan, offsets: Array) -> None:
    """By 0 up to the time of `--mute`, and then by a quarter of a sine that rises to 1."""
    case, interval = plan.case, plan.time.sample_interval
    assert case.mute and case.f0
    taper = case.mute_taper or 1e3 / case.f0
    starts = mute_times(case.mute, offsets)
    end = starts.max(initial=0) + taper
    for time, samples in zip(interval * np.arange(len(traces)), traces, strict=True):
        if time < end:
            samples *= np.sin(np.pi / 2 * np.clip((time - starts) / taper, 0, 1))


def mute_first_arrivals(traces: NDArray[Any], plan: Plan, wavelet: Array, arrivals: Array) -> None:
    """Take from traces all that comes no later than a direct wave that takes these times.

    Direct, diving and refracted waves are far stronger than echoes, and would swamp the image.
    The data fade in as the wavelet's energy arrives, one length of the wavelet late.
    """
    time, energy = plan.time, np.cumsum(wavelet**2)
    energy /= energy[-1] or 1.0
    start, end = np.searchsorted(energy, [_TAIL, 1 - _TAIL])
    fade = np.array([0, *energy[:end], 1], plan.case.real)
    steps = np.arange(time.samples) * time.sample_interval / time.step
    rows = time.lead + np.rint(steps).astype(int)
    delays = np.rint(arrivals / plan.dt).astype(int) + end - start
    for row, samples in zip(rows[rows < delays.max(initial=0) + end], traces, strict=False):
        samples *= fade.take(row + 1 - delays, mode="clip")


def shot_image(plan: Plan, domain: Domain) -> Blend:
    """How much the misfit falls as ln vp rises at each point, with the other fields held.

    That is one image for every problem, positive where the rock is faster than the model.
    """
    equation = plan.equation
    # A gradient counts a snapshot for each of its steps, and the illumination counts it once.
    scale = 1 / (2 * _NUDGE * plan.case.snapshot_every)

    @np.errstate(all="ignore")
    def image(medium: Fields, gradients: Fields) -> Array:
        vp = medium["vp"]
        slower, faster = (
            equation.parameters({**medium, "vp": vp * factor})
            for factor in (1 - _NUDGE, 1 + _NUDGE)
        )
        # Divided by the illumination, a second-order equation's image would scale as 1/vp².
        balance = scale * vp**2 if equation.second_order else scale
        return reduce(np.add, (gradients[n] * ((slower[n] - faster[n]) * balance) for n in slower))

    own = overlap(domain.box, domain.physical)
    # Round a window, the layer at the sides holds the model too.
    return Blend((*domain.box[:-1], own[-1]) if plan.windows.move else own, image)


def to_stack(workload: TunedWorkload) -> Mapping[str, SpreadField]:
    """What a shot adds to the sum: its gradients, or else its image and its illumination."""
    fields, propagator = workload.outputs(), workload.propagator
    if workload.plan.case.task != "rtm":
        return fields
    image = SpreadField(propagator.domain, next(iter(fields.values())).array)
    light = propagator.fields(ArrayRole.IMAGE)[ILLUMINATION.name]
    return dict(zip(STACKED, (image, light), strict=True))


def fade(windows: Windows, shot: int, box: Box) -> Array:
    """The weights of a shot's image in a box of the model: 1 in its window, 0 from mid-layer on.

    Waves die away in the layer, but so does the illumination that the image is divided by. Their
    ratio would end in a stripe that is brighter than any reflector.
    """
    weights = np.ones(())
    for span, inner in zip(box, windows.box(shot), strict=True):
        beyond = abs(np.clip(span, inner[0], inner[-1]) - span)
        share = np.minimum(2 * beyond / max(windows.layer, 1), 1)
        weights = np.multiply.outer(weights, (1 + np.cos(np.pi * share)) / 2)
    return weights


def finished(
    plan: Plan, names: Iterable[str], read: Callable[[str, Box], Array], box: Box, mean_light: float
) -> Fields:
    """What a survey stores in a box of the whole model. `read` gives the sums over its shots.

    `mean_light` is the mean of the summed illumination.
    """
    if plan.case.task == "rtm":
        wider = overlap(grown(box, 1), tuple(map(range, plan.model.shape)))
        stack, light = (read(name, wider) for name in STACKED)
        water_level = WATER_LEVEL * mean_light or 1.0
        fields = {"image": np.empty(tuple(map(len, box)), plan.case.real)}
        for block in blocks(box):
            around = overlap(grown(block, 1), wider)
            own = window(stack.shape, wider, around)
            image = _sharpened(stack[own] / (light[own] + water_level), plan.setting.spacing)
            inner = image[window(image.shape, around, block)]
            fields["image"][window(fields["image"].shape, box, block)] = inner
    else:
        fields = {name: read(name, box).astype(plan.case.real, copy=False) for name in names}
    if plan.case.mask_water:
        # The mask comes last, as the Laplacian would turn its edge into a reflector.
        water = water_column(plan.model, box)
        fields = {name: np.where(water, 0, values) for name, values in fields.items()}
    return fields


def _sharpened(values: Array, spacing: tuple[float, ...]) -> Array:
    """Minus the Laplacian, which removes the smooth noise of waves that travel the same way."""
    flat, weights = values.ravel(), [step**-2 for step in spacing]
    image, beside = flat * (2 * sum(weights)), np.empty(values.shape)
    for axis, weight in enumerate(weights):
        # NumPy is several times as quick along one flat array. That spoils only the faces.
        apart = math.prod(values.shape[axis + 1 :])
        np.add(flat[: -2 * apart], flat[2 * apart :], out=beside.ravel()[apart:-apart])
        for face in (0, -1):  # on a face of the grid, the derivative across it is left out
            beside.swapaxes(0, axis)[face] = 2 * values.swapaxes(0, axis)[face]
        beside *= weight
        image -= beside.ravel()
    return image.reshape(values.shape)
