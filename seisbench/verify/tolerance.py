"""How large an error may be. `docs/correctness.md` gives the same rules."""

from math import factorial

import numpy as np

from seisbench.earth.model import Array

_UNITS_A_STEP = 16
_FEWEST_STEPS = 16  # setting up, sources and receivers round too
_WEIGHT_DIGITS = 1e-9
DISPERSION_MARGIN = 2


def rounding(dtype: str, steps: int) -> float:
    """For two computations that differ only in the order and precision of their arithmetic."""
    return _UNITS_A_STEP * float(np.finfo(dtype).eps) * max(steps, _FEWEST_STEPS)


def rounded_weights(steps: int) -> float:
    """More, for two codes that round their finite-difference weights differently."""
    return _WEIGHT_DIGITS * max(steps, _FEWEST_STEPS)


def speed_error(order: int, kh: Array, omega_dt: Array) -> Array:
    """The leading terms of a plane wave's relative error in speed, in space and in time."""
    return factorial(order // 2) ** 2 / factorial(order + 2) * kh**order + omega_dt**2 / 24
