"""The vector back end's schedules for 16-bit arrays."""

import numpy as np
import pytest

from seisbench import Case
from seisbench.backends.lowered import graph_for
from seisbench.backends.vector.backend import VectorBackend
from seisbench.compiler.time_tiles import time_tile
from seisbench.machine.world import World
from seisbench.planning.plan import plan_case
from seisbench.workloads.build import solve

CASE = Case(problem="acoustic", shape=(41, 35), dtype="mixed", steps=60, autotune="off")


def test_only_the_addition_trails():
    tile = time_tile([graph_for(plan_case(CASE)).loops["forward"]])
    assert [phase.item.name for phase in tile.phases if phase.trails] == ["forward_add0"]


@pytest.mark.slow
@pytest.mark.parametrize("planes", [3, 10, 64])
def test_an_addition_in_slices_gives_the_same_bits(planes):
    def field(**keys):
        return solve(plan_case(CASE.replace(**keys)), World()).fields["u"]

    # Without a jam, each point takes the same instructions wherever the blocks end.
    expected = field(schedule={"fuse": 0, "jam": 1}, threads=1)
    found = field(schedule={"time_tile": 3, "jam": 1}, block_shape=[(planes, 64)], threads=2)
    assert np.count_nonzero(expected) > expected.size / 4
    assert (found == expected).all()


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "is_streamed"), [("float32", True), ("mixed", False)])
def test_only_whole_lines_go_past_the_caches(dtype, is_streamed):
    plan = plan_case(CASE.replace(operator="jacobian_adjoint", dtype=dtype))
    assert (
        "PREFETCH_STREAMED(memo" in VectorBackend.write(plan, graph_for(plan)).source
    ) == is_streamed


MANY_COEFFICIENTS = """
    def coefficients(self, medium):
        near_one = {f"k{n}": medium["vp"] ** (0.01 * n) for n in range(12)}
        return {"c": (self.setting.dt * medium["vp"]) ** 2, **near_one}

    def fields(self):
        return ["u"]

    def step(self, s):
        u, weight = s.field("u"), s.coefficient("c")
        for n in range(12):
            weight *= s.coefficient(f"k{n}")
        s.update({"u": 2 * u - s.previous("u") + weight * u.laplace})
"""


def test_the_scales_of_many_coefficients_do_not_underflow():
    from compiler.plugins import plugin

    case = Case(problem=plugin("many", MANY_COEFFICIENTS), shape=(30, 30), steps=30)
    mixed, wide = (
        solve(plan_case(case.replace(dtype=dtype)), World()).fields["u"]
        for dtype in ("mixed", "float32")
    )
    assert np.linalg.norm(mixed - wide) < 0.01 * np.linalg.norm(wide)
