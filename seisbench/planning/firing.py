"""What each run of a shot injects, and which kinds of trace it gives."""

from dataclasses import dataclass

import numpy as np

from seisbench.earth.model import Array
from seisbench.physics.equation import WaveEquation


@dataclass(frozen=True)
class Firing:
    """One run of a shot. A node takes one for each kind of trace, and any other shot just one."""

    kinds: tuple[str, ...]
    """The kinds of trace that it gives, by the names under which they are stored."""
    wavelet: Array
    """The true source's, with one value for each row of its table."""
    table: Array
    """What the steps inject, shaped (row, element of the source)."""


def firings_of(equation: WaveEquation, wavelet: Array) -> list[Firing]:
    return [Firing(tuple(equation.receivers()), wavelet, wavelet[:, np.newaxis])]
