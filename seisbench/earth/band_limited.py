"""Linear maps from one time axis to another, each with its exact transpose.

They act on arrays that are shaped (sample, trace).
"""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from seisbench.earth.model import Array
from seisbench.earth.time_dispersion import Warp

SAME_INTERVAL = 1e-6
"""Two intervals are one within this share, as a step is rounded to float32."""
FLAT_BAND = 0.75
"""Frequencies up to this share of the lower Nyquist frequency pass unchanged."""
COARSENING_RADIUS = 26
"""In the longer intervals. It takes the window from `FLAT_BAND` to its stop band at Nyquist."""
SHIFTING_RADIUS = 4
"""It serves where the interval stays, as a wave's period is many steps long."""

_CUTOFF = (1 + FLAT_BAND) / 2
_LOST_ENERGY = 1e-6
_REFINING_RADIUS = 13
_KAISER_BETA = 10.0  # ripples of 1e-5
_DEGREE = 5
_DIFFERENCE_RADIUS = 6  # in coarsest intervals: about a period of the wavelet
_MOST_SAMPLES_ASIDE = 256  # the weights cost the cube of this
_ROUNDING_POWER = 2.0**-22 / 12  # what one 16-bit store adds, as a share of a value's square
_MOST_ROWS_A_BLOCK, _BLOCK_RADIUS = 32, 1024  # A block has fewer rows as its windows widen.
_JOINED_ROWS, _TRACES_AT_ONCE = 64, 512
_ROUNDING_UNITS = 8
_libraries = cache(ThreadpoolController)


def without_blas_threads() -> AbstractContextManager[object]:
    """They would fight the other ranks for cores."""
    limit: AbstractContextManager[object] = _libraries().limit(limits=1, user_api="blas")
    return limit


@dataclass(frozen=True)
class Cut:
    """`count` samples from `start` on, out of `length`. It copies only if it must add zeros."""

    start: int
    count: int
    length: int

    def __call__(self, traces: NDArray[Any]) -> NDArray[Any]:
        if 0 <= self.start <= self.length - self.count:
            return traces[self.start : self.start + self.count]
        self.into(result := np.empty((self.count, traces.shape[1]), traces.dtype), traces)
        return result

    def into(self, result: NDArray[Any], traces: NDArray[Any]) -> None:
        before = min(max(-self.start, 0), self.count)
        kept = traces[max(self.start, 0) :][: self.count - before]
        result[before : before + len(kept)] = kept  # NumPy skips this if they are one view.
        result[:before] = result[before + len(kept) :] = 0

    def transposed(self) -> Self:
        return type(self)(-self.start, self.length, self.count)


class _Block(NamedTuple):
    written: slice
    read: slice
    weights: NDArray[Any]


@dataclass(frozen=True)
class Banded:
    """A matrix of `count` rows and `length` columns, as dense blocks along its band."""

    blocks: list[_Block]
    count: int
    length: int

    def __call__(self, traces: NDArray[Any]) -> NDArray[Any]:
        self.into(result := np.empty((self.count, traces.shape[1]), traces.dtype), traces)
        return result

    def into(self, result: NDArray[Any], traces: NDArray[Any]) -> None:
        """Overwrite `result`. A single trace goes to all of its columns."""
        if traces.shape[1] != result.shape[1] or np.may_share_memory(result, traces):
            result[:] = self(traces)
            return
        result[:] = 0
        with np.errstate(all="ignore"), without_blas_threads():  # The verdict reports a blow-up.
            for first in range(0, traces.shape[1], _TRACES_AT_ONCE):
                some = slice(first, first + _TRACES_AT_ONCE)
                for written, read, weights in self.blocks:
                    result[written, some] += weights @ traces[read, some]

    def transposed(self) -> Self:
        blocks = [_Block(read, written, weights.T) for written, read, weights in self.blocks]
        return type(self)(blocks, self.length, self.count)


@dataclass(frozen=True)
class Chain:
    first: "TimeMap"
    second: "TimeMap"

    def __call__(self, traces: NDArray[Any]) -> NDArray[Any]:
        return self.second(self.first(traces))

    def into(self, result: NDArray[Any], traces: NDArray[Any]) -> None:
        self.second.into(result, self.first(traces))

    def transposed(self) -> Self:
        return type(self)(self.second.transposed(), self.first.transposed())


TimeMap = Cut | Banded | Chain | Warp


def joined(time_map: TimeMap, count: int, dtype: str) -> Banded:
    """A map to `count` samples as one matrix, without the weights that this type would round away.

    It costs as much to make as that many traces, and each trace is then a few times as quick.
    """
    transposed, blocks, length = time_map.transposed(), [], 0
    for row in range(0, count, _JOINED_ROWS):
        rows = min(_JOINED_ROWS, count - row)
        weights = transposed(np.eye(count, rows, -row, dtype)).T
        sizes, length = abs(weights).max(axis=0), weights.shape[1]
        first, last = np.flatnonzero(sizes >= _ROUNDING_UNITS * np.finfo(dtype).eps * sizes.max())[
            [0, -1]
        ]
        read = slice(first, last + 1)
        blocks.append(_Block(slice(row, row + rows), read, weights[:, read].astype(dtype, "C")))
    return Banded(blocks, count, length)


def coarsest_interval(wavelet: Array) -> float:
    """In its own samples. Resampled so, its derivative loses about 0.1% of its norm at the most."""
    energy = abs(np.fft.rfft(np.diff(wavelet, prepend=0, append=0), 4 * len(wavelet))) ** 2
    above = energy[::-1].cumsum()[::-1]
    share_of_band = np.mean(above >= _LOST_ENERGY * above[0])
    return max(_CUTOFF / float(share_of_band), 1.0) if share_of_band else 1.0


def second_difference(wavelet: Array, length: int) -> Banded:
    """x⁺ − 2x + x⁻, for traces with the wavelet's spectrum and the rounding of `length` steps.

    Each row is the least-squares estimate from the samples round it, so it passes little else.
    A trace is zero before its first sample, and its last is not known.
    """
    radius = math.ceil(_DIFFERENCE_RADIUS * coarsest_interval(wavelet))
    half = min(radius, _MOST_SAMPLES_ASIDE, (length - 2) // 2)
    size, known, rows = 2 * half + 1, length - 1, _MOST_ROWS_A_BLOCK
    power = abs(np.fft.rfft(wavelet, 2 * (len(wavelet) + size))) ** 2
    correlation = np.fft.irfft(power / (power.max() or 1))
    lags = np.subtract.outer(np.arange(size), np.arange(size))
    wanted = correlation[lags + 1] - 2 * correlation[lags] + correlation[lags - 1]
    noise = length * _ROUNDING_POWER * np.eye(size)
    # The last window gives the rows from its middle on. Earlier rows repeat the middle one.
    last = np.linalg.solve(correlation[lags] + noise, wanted[:, half:]).T
    band = np.array([np.pad(last[0], (row, rows - 1 - row)) for row in range(rows)])
    end = known - len(last)
    blocks = [_Block(slice(end, known), slice(known - size, known), last)]
    for row in range(0, end, rows):
        stop, before = min(row + rows, end), max(half - row, 0)
        weights = band[: stop - row, before : stop - row + 2 * half]
        blocks.append(_Block(slice(row, stop), slice(row - half + before, stop + half), weights))
    return Banded(blocks, length, length)


def resampling(
    start: float,
    ratio: float,
    count: int,
    length: int,
    known: tuple[float, float] = (-math.inf, math.inf),
    skipped: int = 0,
    coarsest: float = 1.0,
) -> TimeMap:
    """From `length` samples to `count`, of which number k lies at `start + k · ratio` of them.

    It is a sinc in a Kaiser window. The window shrinks so as to stay between the first and the last
    `known` sample. Those that are known but lie beyond the array are zero. It reaches into none of
    the first `skipped` results. It passes only what samples could hold that lie `coarsest` apart.
    """
    is_shift, apart = abs(ratio - 1) < SAME_INTERVAL and coarsest == 1, max(ratio, coarsest)
    if is_shift and abs(start - round(start)) < SAME_INTERVAL:
        return Cut(round(start), count, length)
    cutoff, radius = 1.0, float(SHIFTING_RADIUS if is_shift else _REFINING_RADIUS)
    if apart > 1 and not is_shift:
        cutoff, radius = _CUTOFF / apart, COARSENING_RADIUS * apart
    low, high = known
    rows = int(np.clip(_BLOCK_RADIUS / radius, 1, _MOST_ROWS_A_BLOCK))
    first = max(skipped, math.floor((-radius - start) / ratio))
    end = min(count, math.ceil((length + radius - start) / ratio))
    blocks, alike = [], dict[bytes, Array]()
    for row in range(first, end, rows):
        places = start + ratio * np.arange(row, min(row + rows, end))
        # At the very end the window stops shrinking, and leans inwards.
        margin = min(_DEGREE, high - low) / 2
        centres = places.clip(low + margin, high - margin)
        radii = np.minimum(radius, 1 + np.minimum(centres - low, high - centres))
        left = math.floor((centres - radii).min()) + 1
        windows = np.round([places - left, centres - left, radii], 9)
        if (key := windows.tobytes()) not in alike:  # At a whole ratio, most blocks are alike.
            cutoffs = np.full(len(places), cutoff)
            if coarsest > max(ratio, 1):
                # A short window has a gentle slope, which must not begin within the flat band.
                cutoffs = np.minimum(
                    (FLAT_BAND + (_CUTOFF - FLAT_BAND) * radius / radii) / apart, 1
                )
            alike[key] = _weights(windows, cutoffs[:, None], int(2 * margin))
        read = slice(max(left, 0), min(left + alike[key].shape[1], length))
        if read.start < read.stop:
            weights = alike[key][:, read.start - left : read.stop - left]
            blocks.append(_Block(slice(row, row + len(places)), read, weights))
    return Banded(blocks, count, length)


def _weights(windows: Array, cutoff: Array, degree: int) -> Array:
    """A row for each place. It is corrected so that it reproduces polynomials, however short."""
    places, centres, radii = windows[:, :, None]
    samples = np.arange(math.ceil((centres + radii).max()))
    across = (samples - centres) / radii
    is_inside = abs(across) < 1 - 1e-9
    window = np.zeros(across.shape)
    window[is_inside] = np.i0(_KAISER_BETA * np.sqrt(1 - across[is_inside] ** 2))
    window /= np.i0(_KAISER_BETA)
    weights = cutoff * np.sinc(cutoff * (samples - places)) * window
    powers = np.polynomial.polynomial.polyvander(across, degree)
    wanted = np.polynomial.polynomial.polyvander((places - centres) / radii, degree)
    shapes = (window[:, :, None] * powers).transpose(0, 2, 1)
    missing = (wanted - weights[:, None] @ powers).transpose(0, 2, 1)
    amounts = np.linalg.solve(shapes @ powers, missing)
    return np.asarray(weights + (amounts * shapes).sum(axis=1))
