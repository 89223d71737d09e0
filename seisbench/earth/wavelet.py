"""A source wavelet that the user gives: times in ms with values, or one value a trace sample."""

import re
import warnings
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seisbench.earth.formats.npy import is_npy, open_npy
from seisbench.earth.given import finite_array
from seisbench.earth.input_file import Stamp, reading, stamp
from seisbench.earth.model import Array
from seisbench.earth.table_header import Form, Meaning, unit_sizes
from seisbench.earth.table_rows import Table
from seisbench.errors import InputError

_FORMS = "give a column of times in ms and a column of values, or the values alone"
_MILLISECONDS = {
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 1.0),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1000.0),
    **dict.fromkeys(("us", "µs", "μs", "usec", "microsecond", "microseconds"), 0.001),
}
_NAMES = (
    ("time", "time.*|t", 0),
    ("time", "twt|.*time", 1),
    ("value", "(amp|value|wavelet).*", 0),
    ("value", "signal|pressure|signature|.*amplitude", 1),
    ("counter", "(sample|step)(no|number|index)?|index", 0),
)
_STEPS_MS = (1e-12, 1e12)  # Beyond these, the spline's equations are ill-conditioned.
_NEAR_AN_END = 1e-6  # of the span: room for times that were saved as float32


@dataclass(frozen=True)
class Wavelet:
    name: str
    """What errors call it."""
    times: Array | None
    values: Array
    warnings: tuple[str, ...] = ()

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

    def sampled(self, samples: int, step_ms: float) -> Array:
        """One value a trace sample. Given times, a cubic spline through them, and zero outside."""
        if self.times is None:
            if len(self.values) != samples:
                raise InputError(
                    f"{self.name} has {len(self.values)} values but the traces have {samples} "
                    f"samples of {step_ms:.6g} ms; give that many, or add a column of times in ms"
                )
            return self.values
        from scipy.interpolate import CubicSpline

        start, end = self.times[[0, -1]]
        times = step_ms * np.arange(samples)
        slack = _NEAR_AN_END * (end - start)
        covered = (times >= start - slack) & (times <= end + slack)
        if covered.sum() < min(3, samples):
            raise InputError(
                f"{self.name} spans {start:g} to {end:g} ms, and the run takes steps of "
                f"{step_ms:.4g} ms from 0 to {times[-1]:.4g} ms; give its times in ms"
            )
        values = CubicSpline(self.times, self.values)(times.clip(start, end))
        return _within_float32(self.name, np.where(covered, values, 0.0))


def _within_float32(name: str, values: NDArray[Any]) -> Array:
    """The values as float64, provided that a kernel in float32 can hold them."""
    largest = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    if largest > float(np.finfo(np.float32).max):
        raise InputError(f"{name} reaches {largest:g}, which is too large; scale it down")
    return values.astype(np.float64)


def read_wavelet(name: str) -> Wavelet:
    return _read(stamp(name))


@lru_cache(maxsize=4)
def _read(file: Stamp) -> Wavelet:
    # NumPy warns of an overflow, whose infinite time is refused later.
    with reading(file.path, "a wavelet"), warnings.catch_warnings(action="ignore"):
        if not is_npy(file.path):
            return _from_text(file.path)
        return Wavelet.of(str(file.path), open_npy(file).whole())


def _from_text(path: Path) -> Wavelet:
    form = Form("sample", _FORMS, ("time", "value"), _meaning, _MILLISECONDS)
    table = Table(path, form)
    if table.is_empty:
        raise InputError(f"{path} holds no samples; {_FORMS}")
    columns = _columns(table)
    rows, doubts = table.rows(columns), tuple[str, ...]()
    if table.width == 1 and table.header.column_of("time") == 0 and (np.diff(rows.T) > 0).all():
        raise table.header.error("the only column holds times", _FORMS)
    if len(columns) > 1:
        (size,), doubts = unit_sizes(table.header, table.above, {columns[0]: "time"}, form)
        # A table of two long rows has its times in the first.
        times = rows[:, 0] if len(columns) == 2 else rows[:1]
        times *= size
    return replace(Wavelet.of(str(path), rows), warnings=doubts)


def _meaning(words: list[str]) -> Meaning | None:
    name = "".join(words)
    for quantity, names, rank in _NAMES:
        if re.fullmatch(names, name):
            return Meaning(quantity, rank)
    return Meaning("time", 2) if name in _MILLISECONDS else None


def _columns(table: Table) -> list[int]:
    """Those of the times and the values, or of the values alone; all, if the header is no help."""
    time, value = map(table.header.column_of, ("time", "value"))
    if time is not None and value is not None:
        return [time, value]
    if table.width != 2:
        return list(range(table.width))
    if time is None and (counter := table.header.column_of("counter")) is not None:
        return [1 - counter]
    return [1, 0] if time == 1 or value == 0 else [0, 1]
