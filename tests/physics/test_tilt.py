"""How TTI holds its symmetry axis."""

import math

import numpy as np
import pytest

from seisbench import Case
from seisbench.planning.plan import plan_case


@pytest.mark.parametrize("theta", [0, 0.7, -0.7, math.pi / 2, 2.5, math.pi, -math.pi / 2])
def test_two_tilts_give_the_axis(theta):
    equation = plan_case(Case(problem="tti", shape=(9, 9, 9))).equation
    medium = dict.fromkeys(("m", "epsilon", "delta"), 1.0) | {"theta": theta, "phi": 0.35}
    arrays = equation.coefficients({name: np.array([value]) for name, value in medium.items()})
    x, y = (arrays[name].item() for name in ("tilt0", "tilt1"))
    found = np.array([x, y, 0.25 - x * x - y * y]) / (0.25 + x * x + y * y)
    axis = [math.sin(theta) * math.cos(0.35), math.sin(theta) * math.sin(0.35), math.cos(theta)]
    assert np.outer(found, found) == pytest.approx(np.outer(axis, axis), abs=1e-14)
