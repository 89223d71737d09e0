"""A source wavelet that the user gives: times in ms with values, or one value a trace sample."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from seisbench.earth.formats.npy import is_npy, open_npy
from seisbench.earth.given import finite_array
from seisbench.earth.input_file import Stamp, reading, stamp
from seisbench.earth.model import Array
from seisbench.earth.text_table import cells_of, is_number, lines_of, number_in
from seisbench.errors import InputError

_FORMS = "give a column of times in ms and a column of values, or the values alone"
_OTHER_UNIT = re.compile(r"[(\[_/]\s*(s|secs?|seconds?|us|µs)\b|^\W*(s|secs?|seconds?)\b")
_UNIT = re.compile(r"\s*[(\[].*?[)\]]")
_TIME, _VALUE = re.compile(r"time|t(_ms)?$|ms$"), re.compile(r"amp|value|wavelet")
_NEAR_AN_END = 1e-6  # of the span: room for times that were saved as float32


@dataclass(frozen=True)
class Wavelet:
    name: str
    """What errors call it."""
    times: Array | None
    values: Array

    @classmethod
    def of(cls, name: str, given: ArrayLike) -> Self:
        table = finite_array(name, given).astype(np.float64)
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
        return cls(name, times, values)

    def sampled(self, samples: int, step_ms: float) -> Array:
        """Through a cubic spline where there are times, and zero before and after them."""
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
        return np.where(covered, CubicSpline(self.times, self.values)(times.clip(start, end)), 0.0)


def read_wavelet(name: str) -> Wavelet:
    return _read(stamp(name))


@lru_cache(maxsize=4)
def _read(file: Stamp) -> Wavelet:
    with reading(file.path, "a wavelet"):
        if not is_npy(file.path):
            return Wavelet.of(str(file.path), _from_text(file.path))
        open_npy(file)  # refuses objects, and a header that promises more than the file holds
        return Wavelet.of(str(file.path), np.load(file.path, allow_pickle=False))


def _from_text(path: Path) -> list[list[float]]:
    rows: list[list[float]] = []
    header: list[str] = []
    columns, width = list[int](), 0
    for count, line, cells in lines_of(path, "sample"):
        if not rows and not any(map(is_number, cells)):
            if unit := _OTHER_UNIT.search(line.lower()):
                raise InputError(f"{path} gives times in {unit[1] or unit[2]}; convert them to ms")
            header = cells_of(_UNIT.sub("", line.lower().lstrip("#%!/ "))) or header
            continue
        if not any(cells):
            continue
        if not rows:
            columns, width = _columns(header, len(cells)), len(cells)
        if len(cells) != width or not all(is_number(cells[column]) for column in columns):
            raise InputError(
                f"{path} line {count}: {line.strip()!r:.60} is not a sample; {_FORMS}, and start "
                "a comment with #"
            )
        rows.append([number_in(cells[column]) for column in columns])
    if not rows:
        raise InputError(f"{path} holds no samples; {_FORMS}")
    return rows


def _columns(header: list[str], width: int) -> list[int]:
    """Those that the header calls the times and the values, or else all of them."""
    named = [[n for n, name in enumerate(header) if kind.match(name)] for kind in (_TIME, _VALUE)]
    if len(header) == width and all(len(columns) == 1 for columns in named):
        return [columns[0] for columns in named]
    return list(range(width))
