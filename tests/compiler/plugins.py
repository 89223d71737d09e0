"""Plug-ins that the tests of the compiler write to files."""

from pathlib import Path

_HEAD = """
import numpy as np
from seisbench.physics import LinearisedEquation, Tap, WaveEquation
from seisbench.physics.weights import second_order_bound


class Mine(WaveEquation):
    def stable_step(self, peak):
        return 0.4 * second_order_bound(self.setting, peak["vp"])

    def coefficients(self, medium):
        return {"c": (self.setting.dt * medium["vp"]) ** 2, "k": 0.1 * medium["vp"]}

    def profiles(self, axis, index):
        return {"ramp": 1 + 0.01 * index}

    def source(self):
        return [Tap("u", scale="c")]

    def receivers(self):
        return {"rec": [Tap(name) for name in self.fields()]}
"""

BODIES = {
    # The transpose reads the coefficient twice as far away as the step reads anything.
    "far_coefficient": """
    def fields(self):
        return ["u"]

    def step(self, s):
        u, c = s.field("u"), s.coefficient("c")
        drift = s.ahead(c, 0) * s.ahead(s.profile("ramp", 0) * u, 0)
        s.update({"u": 2 * u - s.previous("u") + c * u.laplace + drift})
""",
    "two_updates": """
    def fields(self):
        return ["u", "v"]

    def step(self, s):
        u, v, c, k = s.field("u"), s.field("v"), s.coefficient("c"), s.coefficient("k")
        s.update({"u": 2 * u - s.previous("u") + c * (u.laplace + 0.2 * s.previous("v").laplace)})
        (steady,) = s.keep(k * c)
        flux = s.ahead(steady * u, -1) / s.maximum(k, 0.25)
        s.update({"v": 1.9 * v - 0.95 * s.previous("v") + 0.5 * c * v.laplace + 0.01 * flux})
""",
    "functions": """
    def fields(self):
        return ["u"]

    def step(self, s):
        from sympy import Abs, cos, exp, log, sin, sqrt, tan

        u, k = s.field("u"), s.coefficient("k")
        weight = sin(k) * cos(k) * tan(k) * exp(-k) * Abs(log(k)) / sqrt(k)
        s.update({"u": 2 * u - s.previous("u") + weight * s.coefficient("c") * u.laplace})
""",
    # One `keep` has values that are needed at different points, and one of them reads a kept value.
    "nested": """
    def fields(self):
        return ["u"]

    def reach(self):
        return 6

    def step(self, s):
        u, c = s.field("u"), s.coefficient("c")
        (inner,) = s.keep(s.coefficient("k") * u)
        far, near = s.keep(c * u, s.ahead(inner, 0))
        s.update({"u": 2 * u - s.previous("u") + 0.01 * (s.shift(far, 0, 3) + near + inner)})
""",
    "regions": """
    def fields(self):
        return ["u", "v"]

    def reach(self):
        return self.setting.space_order

    def step(self, s):
        u, v, c = s.field("u"), s.field("v"), s.coefficient("c")
        s.update({"u": 2 * u - s.previous("u") + c * u.laplace})
        (slope,) = s.keep(s.coefficient("k") * s.ahead(u, -1))
        s.update({"v": 0.5 * v + s.behind(slope, -1) + s.ahead(u, 0)}, region={-1: slice(3, 21)})
        s.update({"u": 0.9 * u + 0.05 * v}, region={0: slice(-17, -2), -1: slice(None, -9)})
""",
    "faces": """
    def fields(self):
        return ["u", "v"]

    def slabs(self):
        return {"a": {-1: slice(-9, None)}, "b": {0: slice(4)}}

    def reach(self):
        return self.setting.space_order

    def step(self, s):
        u, v, a, b = map(s.field, "uvab")
        s.update({"b": 0.5 * b + s.ahead(u, 0)}, region={0: slice(4)})
        s.update({"a": 0.5 * a + s.ahead(u, -1)}, region={-1: slice(-9, None)})
        s.update({"u": 2 * u - s.previous("u") + s.coefficient("c") * u.laplace})
        (slope,) = s.keep(s.coefficient("k") * s.ahead(s.previous("u") + a, -1))
        s.update({"u": u + s.behind(slope, -1)}, region={-1: slice(-9, None)})
        s.update({"v": 0.5 * v + 0.1 * u}, region={-1: slice(3, 21)})
        s.update({"u": 0.9 * u + 0.1 * v + s.behind(b, 0)}, region={0: slice(1, 4)})
        s.update({"v": v + s.ahead(u, 0)}, region={0: slice(-5, -2)})
""",
}

# Its fluxes are read off the axes, and one slope is read by itself too.
LOPSIDED_FLUXES = """
    def fields(self):
        return ["u"]

    def reach(self):
        return 2 * super().reach()

    def step(self, s):
        u, c, k = s.field("u"), s.coefficient("c"), s.coefficient("k")
        a, b = s.keep(s.ahead(u, 0) + s.behind(u, -1), s.shift(u, 0, 1) / 20)
        force = u.laplace + sum(s.behind(k * a, axis) for axis in self.setting.axes)
        force += s.profile("ramp", 0) * s.shift(s.ahead(k * b, -1), 0, -1) + s.shift(b, -1, 1) / 20
        s.update({"u": 2 * u - s.previous("u") + c * (force + s.shift(k * a, 0, 2) / 20)})
"""


def plugin(name, body=None):
    Path(f"{name}.py").write_text(_HEAD + (body or BODIES[name]))
    return f"{name}.py"


def without_its_adjoint(problem, base):
    Path("derived.py").write_text(
        f"from seisbench.physics import WaveEquation, {problem}\n"
        f"class Derived({problem}.{base}):\n"
        "    adjoint_step = WaveEquation.adjoint_step\n"
    )
    return "derived.py"
