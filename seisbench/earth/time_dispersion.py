"""The transforms that take a leapfrog step's dispersion out of traces (Koene and others, 2018).

With angular frequencies in radians a step, the steps answer a wave of frequency ν as the true
equation answers one of 2 sin(ν/2). So the source's spectrum is moved up to the steps' frequencies,
and each trace's is moved back. Arrays are shaped (row, trace).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.model import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array

HIGHEST = 1.6
"""In radians a step, the true frequency that is halved. Steps can give none above 2."""
RINGING = 256
"""The steps after which the ringing of that roll-off is under rounding."""

_ROLL_OFF = 0.05  # So all under 1.43 passes within 1e-6.
_AIRY_WIDTHS = 5  # leave 5e-5 of a cut
# By type: the frequency past which only rounding passes, and the bins of the Kaiser window through
# which a spectrum is read to that precision.
_BEYOND_AND_TAPS = {"float32": (1.78, 8), "float64": (1.87, 14)}
_BETA_A_TAP, _OVERSAMPLING = 2.3, 2
_VALUES_AT_ONCE, _FEWEST_TRACES = 2**16, 4


def steps_beyond(steps: int) -> int:
    """How far a trace's transform reads ahead of the time that it gives, so many steps from 0."""
    return math.ceil(_AIRY_WIDTHS * math.cbrt(steps / 8)) + 2


@dataclass(frozen=True)
class Warp:
    """A real linear map that acts on the spectrum. Its transpose has the same form."""

    before: NDArray[Any]
    """It multiplies the rows that come in, and `after` those that go out."""
    after: NDArray[Any]
    direct: "csr_array"
    """From the spectrum that comes in to the one that goes out."""
    mirrored: NDArray[Any]
    """The same for the conjugates of the first bins, which stand for negative frequencies."""

    def __call__(self, traces: NDArray[Any]) -> NDArray[Any]:
        self.into(result := np.empty((len(self.after), traces.shape[1]), traces.dtype), traces)
        return result

    def into(self, result: NDArray[Any], traces: NDArray[Any]) -> None:
        """Overwrite `result`. A single trace goes to all of its columns."""
        if traces.shape[1] != result.shape[1]:
            result[:] = self(traces)
            return
        from scipy.fft import irfft, rfft

        long_out, long_in = (2 * (bins - 1) for bins in self.direct.shape)
        width = max(_VALUES_AT_ONCE // max(long_in, long_out), _FEWEST_TRACES)
        before, after, first = self.before[:, None], self.after[:, None], len(self.mirrored)
        with np.errstate(all="ignore"):  # The verdict reports a run that blew up.
            for some in (slice(n, n + width) for n in range(0, traces.shape[1], width)):
                spectra = rfft(before * traces[:, some], long_in, axis=0)
                moved = self.direct @ spectra
                moved[:first] += self.mirrored @ spectra[:first].conj()
                result[:, some] = after * irfft(moved, long_out, axis=0)[: len(after)]

    def transposed(self) -> Self:
        from scipy.sparse import diags_array

        # A real signal's spectrum counts each bin twice, but for the first and the last.
        of_out, of_in = (np.r_[1, np.full(n - 2, 2), 1] / (n - 1) for n in self.direct.shape)
        direct = diags_array(1 / of_in) @ self.direct.conj().T @ diags_array(of_out)
        first = slice(len(self.mirrored))
        mirrored = self.mirrored.T * of_out[first] / of_in[first, None]
        return type(self)(
            self.after, self.before, direct.tocsr().astype(self.direct.dtype), mirrored
        )


def for_the_steps(rows: int, origin: float, silent: int, dtype: str) -> Warp:
    """From a true wavelet to the one to inject. Time 0 is at the row `origin`.

    The first `silent` rows stay zero.
    """
    kept = np.where(np.arange(rows) < silent, 0.0, 1.0)
    return _warp(rows, origin, origin, lambda own: (2 * np.sin(own / 2),) * 2, kept, dtype)


def from_the_steps(rows: int, origin: float, new_origin: float, new_rows: int, dtype: str) -> Warp:
    """From recorded traces to true ones. Time 0 moves from the row `origin` to `new_origin`."""

    def frequencies(true: Array) -> tuple[Array, Array]:
        return 2 * np.arcsin(true.clip(0, 2) / 2), true

    return _warp(rows, origin, new_origin, frequencies, np.ones(new_rows), dtype)


def _warp(
    rows: int,
    origin: float,
    new_origin: float,
    frequencies: Callable[[Array], tuple[Array, ...]],
    after: Array,
    dtype: str,
) -> Warp:
    """For each new frequency, `frequencies` gives the one that it comes from, and the true one."""
    from scipy.fft import next_fast_len
    from scipy.sparse import csr_array
    from scipy.special import erfc, i0

    beyond, taps = _BEYOND_AND_TAPS[dtype]
    beta, most_delay = _BETA_A_TAP * taps, (1 - beyond**2 / 4) ** -0.5
    lengths = _OVERSAMPLING * max(rows, RINGING), most_delay * rows + 2 * RINGING
    long_in, long_out = (2 * next_fast_len(math.ceil(n / 2), real=True) for n in lengths)
    new = 2 * np.pi * np.fft.rfftfreq(long_out)
    old, true = frequencies(new)
    kept, middle = np.flatnonzero(true < beyond)[:, None], rows / 2
    places = old[kept] * long_in / (2 * np.pi)
    bins = np.ceil(places - taps / 2).astype(int) + np.arange(taps)
    window = i0(beta * np.sqrt((1 - (2 * (places - bins) / taps) ** 2).clip(0)))
    phases = 2 * np.pi * (bins - places) * middle / long_in + old[kept] * origin
    weights = window / (peak := i0(beta)) * np.exp(1j * (phases - new[kept] * new_origin))
    weights *= erfc((true[kept] - HIGHEST) / _ROLL_OFF) / 2

    def matrix(chosen: NDArray[np.bool_]) -> "csr_array":
        entries = np.broadcast_to(kept, bins.shape)[chosen], abs(bins[chosen])
        shape = len(new), long_in // 2 + 1
        return csr_array((weights[chosen], entries), shape, np.result_type(dtype, 1j))

    # The rows are first divided by the window's own transform.
    root = np.sqrt(beta**2 - (np.pi * taps * (np.arange(rows) - middle) / long_in) ** 2)
    mirrored = matrix(bins < 0)[:taps, :taps].toarray()
    before = root / np.sinh(root) * peak / taps
    return Warp(before.astype(dtype), after.astype(dtype), matrix(bins >= 0), mirrored)
