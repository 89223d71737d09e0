"""Warnings about a plan that will run, but is unlikely to be what its user wants."""

import math
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from seisbench.physics.weights import centred_weights
from seisbench.text import counted

if TYPE_CHECKING:
    from seisbench.planning.plan import Plan

_WORST_SPEED_ERROR = 0.05
_ABSURD_RECOMPUTATION = 10
# The largest cards run about 270,000 threads at once and have 50 MB of cache or more.
_POINTS_TO_FILL_A_GPU = 160**3


def cautions(plan: "Plan", slowest_speed: float) -> Iterator[str]:
    yield from _dispersion(plan, slowest_speed)
    yield from recomputation(plan)
    if plan.case.device != "cpu" and (each := plan.points // plan.ranks) < _POINTS_TO_FILL_A_GPU:
        yield (
            f"{counted(each, 'point')} a rank are too few to fill a GPU, so this understates its "
            "speed; give each rank -d 256 256 256 or more"
        )


def recomputation(plan: "Plan") -> Iterator[str]:
    """It is made again whenever a gradient's memory is divided anew."""
    division = plan.checkpointing
    if division and (factor := division.recompute_factor) > _ABSURD_RECOMPUTATION:
        more = "nodes" if plan.case.device == "cpu" else "GPUs"
        yield (
            f"the recomputation factor is {factor:,.0f}, as there is room for only "
            f"{counted(division.checkpoints, 'checkpoint')}; raise --memory, or use more {more}"
        )


def _dispersion(plan: "Plan", slowest_speed: float) -> Iterator[str]:
    order, frequency = plan.setting.space_order, _peak_frequency_khz(plan)
    wavelength = slowest_speed / frequency if frequency else math.inf
    needed = _points_a_wavelength(order)
    if (points := wavelength / max(plan.setting.spacing)) < needed:
        yield (
            f"the slowest wave has {points:.2g} points a wavelength at {1e3 * frequency:.3g} Hz, "
            f"and order {order} needs {needed:.2g}, so the grid distorts it; for true traces give "
            f"-s {wavelength / needed:.2g} or less, a higher -so or a lower frequency"
        )


def _peak_frequency_khz(plan: "Plan") -> float:
    if plan.given_wavelet is None:  # two of Devito's examples play their Ricker too fast
        return plan.setting.f0 * plan.time.interval / plan.dt
    spectrum = abs(np.fft.rfft(plan.given_wavelet))
    return int(spectrum.argmax()) / (len(plan.given_wavelet) * plan.dt)


@cache
def _points_a_wavelength(order: int) -> float:
    """With fewer, a wave along an axis is too slow by over `_WORST_SPEED_ERROR`."""
    phase = np.linspace(0.1, np.pi, 1000)
    weights = enumerate(centred_weights(order), 1)
    speed = np.sqrt(sum(4 * w / k * (1 - np.cos(k * phase)) for k, w in weights)) / phase
    return float(2 * np.pi / phase[speed >= 1 - _WORST_SPEED_ERROR][-1])
