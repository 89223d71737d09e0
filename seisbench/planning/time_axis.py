"""How many steps a run takes, and which sample of the data each one uses."""

import math
from dataclasses import dataclass

import numpy as np

from seisbench.case import Case
from seisbench.earth.acquisition import ricker
from seisbench.earth.model import Array
from seisbench.errors import InputError
from seisbench.planning.support import LARGEST_COUNTS

_ARRAYS_FOR_A_WAVELET = 5


@dataclass(frozen=True)
class TimeAxis:
    """Step k reads the receivers into sample `first + k`, and adds that sample of the source."""

    steps: int
    first: int
    interval: float
    """Between the Ricker wavelet's samples, in ms. Two of Devito's examples step by less."""

    @property
    def samples(self) -> int:
        return self.first + self.steps + 1

    @property
    def wavelet_bytes(self) -> int:
        """At the peak, while it is computed. Each rank has its own."""
        return _ARRAYS_FOR_A_WAVELET * 8 * self.samples

    def ricker(self, f0_hz: float) -> Array:
        return ricker(self.interval * np.arange(self.samples, dtype=np.float64), f0_hz)


def time_axis(case: Case, interval: float, second_order: bool) -> TimeAxis:
    first = int(second_order)
    if case.steps:
        return TimeAxis(case.steps, first, interval)
    if case.tn / interval > (most := LARGEST_COUNTS["steps"]):
        raise InputError(f"--tn {case.tn:g} needs over {most:,} steps; shorten it")
    # In the run's precision, so that a near tie falls as it does in Devito.
    real = np.dtype(case.dtype).type
    steps = math.ceil((real(case.tn) + real(interval)) / real(interval)) - 1 - first
    if steps < 1:
        raise InputError(
            f"--tn {case.tn:g} ends before the first step of {interval:.4g} ms; lengthen it"
        )
    return TimeAxis(steps, first, interval)
