"""A source wavelet that the user gives: times in ms with values, or one value a trace sample."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seisbench.earth.band_limited import COARSENING_RADIUS, resampling
from seisbench.earth.model import Array
from seisbench.errors import InputError
from seisbench.io.input_file import Stamp, finite_array, reading, split_words, stamp
from seisbench.io.table import Form, Table, Words, number_in, read_table

SILENT = 1e-5
"""A wavelet has not begun while it stays under this share of its peak."""

_FAINT = 0.01  # of the peak: a pulse that has fallen to this may be taken as over
_UNALIASED = 1e-3  # of the peak: what low-passing does to a Ricker that is cut off at time 0
_GAP, _WILD = 2.001, 2.0
_EVEN = 1e-3  # of an interval: room for times that were rounded
_NEAR_AN_END = 1e-6  # of the span: room for times that were saved as float32
_MOST_RATIO, _THINNING, _MOST_POINTS = 16, 4, 2**20

_FORMS = "give a column of times in ms and a column of values, or the values alone"
_MILLISECONDS = {
    **dict.fromkeys(("ms", "msec", "msecs", "millisecond", "milliseconds"), 1.0),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1000.0),
    **dict.fromkeys(("us", "µs", "μs", "usec", "microsecond", "microseconds"), 1e-3),
    **dict.fromkeys(("ns", "nsec", "nanosecond", "nanoseconds"), 1e-6),
}
_NAMES = (
    ("time", "times?|t"),
    ("time", "twt|(source|travel)time|ms|msec|sec|(milli|micro)?seconds"),
    ("value", "amp|ampl|amplitudes?|values?"),
    ("value", "wavelet|signal|pressure|signature|.*amplitude"),
    ("number", "(sample|step)(no|number|index)?|index"),
)
_TABLE = Form("sample", ("time", "value"), _NAMES, _MILLISECONDS)
_STEPS_MS = (1e-12, 1e12)  # Beyond these, the spline's equations are ill-conditioned.
_ROUNDING = 1e-6  # of times that were saved as float32
_RICKERS_MEDIAN = 1.043  # of its power, in peak frequencies
_LONGEST = 2**17  # steps of a wavelet, from which its frequency is taken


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


@dataclass(frozen=True)
class Wavelet:
    name: str
    """What errors call it."""
    times: Array | None
    values: Array

    @classmethod
    def of(cls, name: str, given: ArrayLike) -> Self:
        table = _within_float32(name, finite_array(name, given))
        if table.ndim == 2 and 1 in table.shape:
            table = table.ravel()
        if table.ndim == 1 and table.size:
            return cls(name, None, table)
        if table.ndim != 2 or 2 not in table.shape or not table.size:
            raise InputError(f"{name} holds numbers in the shape {table.shape}; {_FORMS}")
        times, values = table.T if table.shape[1] == 2 else table
        if (backwards := np.flatnonzero(np.diff(times) <= 0)).size:
            first, second = times[backwards[0] : backwards[0] + 2]
            raise InputError(
                f"{name} has the time {second:g} after {first:g}; put the times first, and in order"
            )
        for step in np.diff(times).min(initial=1), np.diff(times).max(initial=1):
            if not _STEPS_MS[0] < step < _STEPS_MS[1]:
                raise InputError(f"{name} has times that are {step:g} ms apart; correct them")
        return cls(name, times, values)

    @cached_property
    def curve(self) -> Curve:
        assert self.times is not None
        return Curve.through(self.times, self.values)

    def sampled(
        self, samples: int, step_ms: float, start_ms: float = 0.0, band_limited: bool = False
    ) -> Array:
        """Its curve at even times. Values without times must be one for each sample."""
        if self.times is None:
            if len(self.values) != samples:
                raise InputError(
                    f"{self.name} has {len(self.values)} values but the traces have {samples} "
                    f"samples of {step_ms:.6g} ms; give that many, or add a column of times in ms"
                )
            return self.values
        start, end = self.times[[0, -1]]
        run_ms = start_ms + step_ms * (samples - 1)
        shared_ms = min(end, run_ms) - max(start, start_ms)
        if shared_ms * (1 + _ROUNDING) < step_ms * (min(3, samples) - 1):
            longer = ", or raise --tn" if start > start_ms + step_ms else ""
            raise InputError(
                f"{self.name} spans {start:g} to {end:g} ms, and the run takes steps of "
                f"{step_ms:.4g} ms until {run_ms:.4g} ms",
                f"give its times in ms{longer}",
            )
        values = self.curve.sampled(start_ms, step_ms, samples, band_limited)
        return _within_float32(self.name, values)

    def before_time_0(self, step_ms: float, band_limited: bool) -> Array:
        """Its size at each of the steps before time 0, as a share of its peak."""
        count = max(0, math.ceil(-self.curve.span[0] / step_ms) + COARSENING_RADIUS)
        values = self.curve.sampled(-count * step_ms, step_ms, count + 1, band_limited)[:-1]
        return abs(values) / (self.curve.peak or 1.0)

    def frequency(self, step_ms: float, sample_interval: float) -> float | None:
        """In Hz, that of a Ricker wavelet whose power has the same median. None if it is silent.

        The peak of a spectrum would wander in a flat band. What the step cannot hold is left out.
        """
        if not (spectrum := self.spectrum(step_ms, sample_interval)):
            return None
        frequencies, power = spectrum
        below = np.cumsum(power) - (power + power[0]) / 2
        median = 1e3 * np.interp(below[-1] / 2, below, frequencies)
        return float(f"{median / _RICKERS_MEDIAN:.3g}")

    def spectrum(self, step_ms: float, sample_interval: float) -> tuple[NDArray[Any], ...] | None:
        """The frequencies in kHz that the step holds, and the power at each. None if silent."""
        if self.times is None:
            times = sample_interval * np.arange(len(self.values), dtype=float)
            return Wavelet(self.name, times, self.values).spectrum(step_ms, sample_interval)
        first = math.floor(self.curve.span[0] / step_ms) - COARSENING_RADIUS
        count = min(math.ceil(self.curve.span[1] / step_ms) + COARSENING_RADIUS - first, _LONGEST)
        values = self.curve.sampled(first * step_ms, step_ms, count, band_limited=True)
        if not values.any():
            return None
        length = max(2**16, 8 * len(values))
        power = abs(np.fft.rfft(values / abs(values).max(), length)) ** 2
        return np.fft.rfftfreq(length, step_ms), power


def _within_float32(name: str, values: NDArray[Any]) -> Array:
    """The values as float64, provided that a kernel in float32 can hold them."""
    largest = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    if largest > float(np.finfo(np.float32).max):
        raise InputError(f"{name} reaches {largest:g}, which is too large; scale it down")
    return values.astype(np.float64)


def read_wavelet(name: str) -> Wavelet:
    """`name` is a path, and perhaps a colon and words on how to read it."""
    path, words = split_words(name)
    file = stamp(path)
    return _read(file, Words.parse(file, words, _TABLE))


@lru_cache(maxsize=4)
def _read(file: Stamp, words: Words) -> Wavelet:
    # NumPy warns of an overflow, whose infinite time is refused later.
    with reading(file.path, "a wavelet"), warnings.catch_warnings(action="ignore"):
        if isinstance(table := read_table(file, words, _TABLE), Table):
            given, size = _from_text(table)
        else:
            given, size = table, _MILLISECONDS.get(words.unit, 1.0)
        wavelet = Wavelet.of(str(file.path), given)
        if wavelet.times is not None:
            return Wavelet.of(wavelet.name, np.c_[size * wavelet.times, wavelet.values])
    if words.unit:
        raise InputError(f"{file.path} has no times to be in {words.unit}; {_FORMS}")
    return wavelet


def _from_text(table: Table) -> tuple[Array, float]:
    """Times and values, or the values alone; and the size of the times' unit."""
    time, value, counter = map(table.column_of, ("time", "value", "number"))
    named = {time, value, counter} - {None}
    if table.width == 1 and time is None:
        return table.numbers([0]), 1.0
    if table.width == 2 and not any(table.names):
        time, value = 0, 1
    elif table.width == 2 and value is None and len(named) == 1:
        value = 1 if 0 in named else 0
    if value is None:
        raise table.unnamed("has no column that is known to hold the values")
    if time is not None:
        (size,) = table.unit_sizes({time: "time"})
        if len(table.rows) == 1:
            raise table.error(table.rows[0], "is the only sample", _FORMS)
        return table.numbers([time, value]), size
    others = set(range(table.width)) - {value, counter}
    has_more_numbers = any(number_in(table.column(each)[0]) is not None for each in others)
    if has_more_numbers and not table.words.columns:
        raise table.unnamed("has no column that is known to hold the times")
    return table.numbers([value]), 1.0
