"""The curve through a wavelet's table, sampled at any step without aliasing."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.band_limited import COARSENING_RADIUS, resampling
from seisbench.earth.model import Array

SILENT = 1e-5
"""A wavelet has not begun while it stays under this share of its peak."""

_FAINT = 0.01  # of the peak: a pulse that has fallen to this may be taken as over
_UNALIASED = 1e-3  # of the peak: what low-passing does to a Ricker that is cut off at time 0
_GAP, _WILD = 2.001, 2.0
_EVEN = 1e-3  # of an interval: room for times that were rounded
_NEAR_AN_END = 1e-6  # of the span: room for times that were saved as float32
_MOST_RATIO, _THINNING, _MOST_POINTS = 16, 4, 2**20


@dataclass(frozen=True)
class Curve:
    """The sum of pulses, which gaps in the table divide, and of lines that bridge those gaps."""

    pulses: list[tuple[Array, Array]]
    """The times and values of each. It is zero outside them."""
    bridges: tuple[Array, Array]
    peak: float
    span: tuple[float, float]
    """It is silent outside these times."""

    @classmethod
    def through(cls, times: Array, values: Array) -> Self:
        peak = float(abs(values).max())
        gaps = _gaps(times, values, peak)
        bridged = gaps[np.maximum(abs(values[gaps]), abs(values[gaps + 1])) > _FAINT * peak]
        heights = np.zeros(len(times))
        heights[bridged], heights[bridged + 1] = values[bridged], values[bridged + 1]
        ends = np.unique([0, *gaps, *(gaps + 1), len(times) - 1])
        rest = values - np.interp(times, times[ends], heights[ends])
        parts = (slice(*pair) for pair in pairwise([0, *(gaps + 1), len(times)]))
        pulses = [(times[p], rest[p]) for p in parts if len(rest[p]) > 1 and rest[p].any()]
        loud = [own[[0, -1]] for own, each in pulses if abs(each).max() > SILENT * peak]
        heard = np.concatenate([*loud, times[bridged], times[bridged + 1]])
        span = (float(heard.min()), float(heard.max())) if heard.size else (0.0, 0.0)
        return cls(pulses, (times[ends], heights[ends]), peak, span)

    def sampled(self, start: float, step: float, count: int, band_limited: bool) -> Array:
        """Unless it is `band_limited`, a pulse is a cubic spline wherever that does not alias."""
        wanted = start + step * np.arange(count, dtype=float)
        total = np.interp(wanted, *self.bridges, left=0, right=0)
        for times, values in self.pulses:
            slack = _NEAR_AN_END * (times[-1] - times[0])
            covered = (wanted >= times[0] - slack) & (wanted <= times[-1] + slack)
            is_finer = np.diff(times).min() < step * (1 - _EVEN)
            if band_limited and (is_finer or _is_even(times)):
                total += _filtered(times, values, start, step, count) * (covered | is_finer)
                continue
            pulse = _spline(times, values)(wanted.clip(times[0], times[-1])) * covered
            filtered = _filtered(times, values, start, step, count) if is_finer else pulse
            total += filtered if abs(filtered - pulse).max() > _UNALIASED * self.peak else pulse
        return np.asarray(total)


def _gaps(times: Array, values: Array, peak: float) -> NDArray[np.intp]:
    """The long intervals that are silent, or in which one spline would swing far out."""
    lengths = np.diff(times)
    beside = np.pad(lengths, 1, constant_values=np.inf)
    ends = np.maximum(abs(values[:-1]), abs(values[1:]))
    growth = lengths / np.minimum(beside[:-2], beside[2:])
    long = np.flatnonzero(growth > np.where(ends == 0, 1 + _EVEN, _GAP))
    if not long.size:
        return long
    inside = times[long] + lengths[long] * np.array([[0.25], [0.5], [0.75]])
    swing = abs(_spline(times, values)(inside) - np.interp(inside, times, values)).max(axis=0)
    return np.asarray(long[(swing > _WILD * ends[long]) | (ends[long] <= SILENT * peak)])


def _filtered(times: Array, values: Array, start: float, step: float, count: int) -> Array:
    """The pulse, less all that lies above the Nyquist frequency of its table or of the step."""
    if not _is_even(times):
        reach = COARSENING_RADIUS * step
        first, last = max(times[0], start - reach), min(times[-1], start + count * step + reach)
        if first >= last:
            return np.zeros(count)
        points = min(math.ceil(2 * (last - first) / np.diff(times).min()), _MOST_POINTS + 2 * count)
        even = np.linspace(first, last, points + 1)
        times, values = even, _spline(times, values)(even)
    origin, interval, column = times[0], (times[-1] - times[0]) / (len(times) - 1), values[:, None]
    while step > _MOST_RATIO * interval:  # In one go, the window would be very long.
        early, length = COARSENING_RADIUS * _THINNING, len(column)
        fewer = (length + 2 * early) // _THINNING + 1
        column = resampling(-early, _THINNING, fewer, length)(column)
        origin, interval = origin - early * interval, _THINNING * interval
    to_the_step = resampling((start - origin) / interval, step / interval, count, len(column))
    return to_the_step(column)[:, 0]


def _is_even(times: Array) -> bool:
    even, interval = np.linspace(times[0], times[-1], len(times), retstep=True)
    return bool(abs(times - even).max() <= _EVEN * interval)


def _spline(times: Array, values: Array) -> Any:
    from scipy.interpolate import CubicSpline

    return CubicSpline(times, values)
