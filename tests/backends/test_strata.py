"""The forms of a step for depths that are all rock or all water."""

from contextlib import closing

import numpy as np
import pytest

from seisbench import Case
from seisbench.backends.opening import open_backend
from seisbench.compiler.arrays import ArrayRole
from seisbench.earth.model import ArrayModel
from seisbench.earth.noise import noise
from seisbench.machine.world import World
from seisbench.planning.plan import plan_case
from seisbench.workloads.solver.propagator import Propagator
from seisbench.workloads.solver.traces import Shot

SHAPE = (12, 150)
CASE = Case(
    problem="elastic", scheme="physical", shape=SHAPE, space_order=8, dtype="float64", threads=1
)


def sea(floor):
    """A sloping floor, and far below it one wet cell."""
    x, z = np.indices(SHAPE)
    is_rock = (z >= floor + x // 4) & ((x != 5) | (z != floor + 60))
    return ArrayModel(SHAPE, {"vp": 1.5 + is_rock, "vs": 1.0 * is_rock, "rho": 1.0 + is_rock})


@pytest.mark.slow
def test_the_forms_follow_each_new_model_and_agree_with_the_general_one():
    plan = plan_case(CASE)
    with closing(Propagator(plan, open_backend(plan, World()), World())) as propagator:

        def stepped():
            propagator.reset(noise)
            propagator.take_steps("forward", range(1))
            return {name: a.copy() for name, a in propagator.buffers(ArrayRole.FORWARD).items()}

        propagator.set_shot(Shot.of(plan))
        (array,) = (a for a in propagator.code.arrays if a.role == ArrayRole.STRATA)
        for floor in range(30, 46):  # every place in a vector
            propagator.set_model(sea(floor))
            strata = propagator.loops.buffer(array)
            assert {*strata[: SHAPE[-1]]} == {0, 0.5, 1}
            found, strata[:] = stepped(), 0.5
            for name, expected in stepped().items():
                np.testing.assert_allclose(found[name], expected, 0, 1e-12, err_msg=name)
