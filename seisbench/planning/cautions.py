"""Warnings about a plan that will run, but is unlikely to be what its user wants."""

import math
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from seisbench.earth.acquisition import receiver_positions
from seisbench.earth.band_limited import FLAT_BAND
from seisbench.errors import UnsupportedError
from seisbench.physics.weights import centred_weights
from seisbench.planning.on_surface import receiver_cautions
from seisbench.text import counted

if TYPE_CHECKING:
    from seisbench.planning.plan import Plan

_WORST_SPEED_ERROR = 0.05
_ABSURD_RECOMPUTATION = 10
_EDGE_OF_THE_BAND = 0.01  # of the spectrum's peak
_RICKERS_EDGE = 2.764  # where its spectrum has fallen to that, in peak frequencies
# The largest cards run about 270,000 threads at once and have 50 MB of cache or more.
_POINTS_TO_FILL_A_GPU = 160**3


def cautions(plan: "Plan", slowest_speed: float) -> Iterator[str]:
    yield from _dispersion(plan, slowest_speed)
    yield from _coarse_samples(plan)
    yield from recomputation(plan)
    if plan.case.free_surface and plan.receiver_count and isinstance(plan.case.receivers, str):
        receivers = receiver_positions(plan.case.receivers, plan.model.shape, plan.setting.spacing)
        yield from receiver_cautions(plan.equation, [receivers], plan.case.receivers)
    if plan.case.boundary == "cpml" and not plan.case.nbl:
        yield "a CPML of 0 points absorbs nothing; give --nbl 10 or more"
    if plan.checkpointing and plan.case.scratch and not plan.checkpointing.on_disk:
        yield "--scratch was not used; to keep snapshots there, give --snapshots disk"
    if plan.case.device != "cpu" and (each := plan.points // plan.ranks) < _POINTS_TO_FILL_A_GPU:
        yield (
            f"{counted(each, 'point')} a rank are too few to fill a GPU, so this understates its "
            "speed; give each rank -d 256 256 256 or more"
        )


def recomputation(plan: "Plan") -> Iterator[str]:
    """A warning of too much recomputation. It is renewed whenever the memory is divided again."""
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


def _coarse_samples(plan: "Plan") -> Iterator[str]:
    interval = plan.time.sample_interval
    if interval > plan.dt and 2 * (highest := _highest_frequency_khz(plan)) * interval > FLAT_BAND:
        yield (
            f"samples {interval:g} ms apart weaken all above {500 * FLAT_BAND / interval:.3g} Hz, "
            f"and the wavelet reaches {1e3 * highest:.3g} Hz; lower --sample-interval"
        )


def check_snapshot_interval(plan: "Plan") -> None:
    """An image sums the product of two waves, which needs two snapshots in the shortest period."""
    every = plan.case.snapshot_every
    if not plan.checkpointing or every == 1:
        return
    highest = _highest_frequency_khz(plan)
    if 2 * highest * every * plan.dt > 1:
        raise UnsupportedError(
            f"snapshots {every * plan.dt:.3g} ms apart undersample a wavelet that reaches "
            f"{1e3 * highest:.3g} Hz, so the gradient would be aliased",
            f"give --snapshot-every {max(1, int(1 / (2 * highest * plan.dt)))} or less",
        )


def _highest_frequency_khz(plan: "Plan") -> float:
    if plan.given_wavelet is None:
        return _RICKERS_EDGE * _peak_frequency_khz(plan)
    spectrum = abs(np.fft.rfft(plan.given_wavelet))
    band = np.flatnonzero(spectrum > _EDGE_OF_THE_BAND * spectrum.max())
    return int(band.max(initial=0)) / (len(plan.given_wavelet) * plan.dt)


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
