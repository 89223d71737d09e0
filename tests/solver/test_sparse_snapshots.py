"""Calls and time tiles that mix steps with and without a snapshot."""

from contextlib import closing

import numpy as np
import pytest
from test_snapshots import SPARSE

from seisbench.backends.opening import open_backend
from seisbench.compiler.arrays import ILLUMINATION, ArrayRole
from seisbench.compiler.lowering import Lowered
from seisbench.errors import InputError
from seisbench.machine.world import World
from seisbench.physics.acoustic import Acoustic
from seisbench.planning.plan import plan_case
from seisbench.runtime.phases import Phases
from seisbench.workloads.build import build_workload

CASE = SPARSE.replace(steps=22)


def workload_of(plan):
    return closing(build_workload(plan, open_backend(plan, World()), World(), Phases()))


@pytest.mark.parametrize(
    ("tile", "arrays"),
    [
        # A step reads two levels and a coefficient, and writes a level. Each of the six snapshots
        # is read, and the image is read and written for it.
        (1, 22 * 4 + 6 * 3),
        # A longer tile writes both levels, and touches the image once for all its snapshots.
        (3, 7 * 5 + 4 + 6 * 3),
        (8, 3 * (5 + 2) + 6),
    ],
)
def test_the_traffic_model_counts_the_snapshots_in_each_tile(tile, arrays):
    with workload_of(plan_case(CASE.replace(schedule={"time_tile": tile}))) as workload:
        assert workload.cost.traffic_bytes == pytest.approx(8 * arrays / 22)


@pytest.mark.parametrize("tile", [1, 3, 4, 6])
def test_a_trial_gives_snapshots_their_share_of_the_steps(tile, monkeypatch):
    def counting(loop, steps):
        snapshots = len(steps[::4]) * (loop in ("record", "reverse"))
        return {"steps": len(steps), "snapshots": snapshots}

    with workload_of(plan_case(CASE.replace(schedule={"time_tile": tile}))) as workload:
        monkeypatch.setattr(workload.propagator, "take_steps", counting)
        assert workload.trial(12) == pytest.approx({"steps": 2 * 12, "snapshots": 2 * 3})


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"backend": "devito"},
        {"problem": "elastic", "space_order": 2, "dt": 1, "schedule": {"time_tile": 3}},
    ],
)
def test_the_illumination_is_summed_by_a_stage_of_the_forward_step(keys):
    plan = plan_case(CASE.replace(task="rtm", **keys))
    with workload_of(plan) as workload:
        workload.execute()
        propagator, expected = workload.propagator, 0
        graph, own = propagator.graph, propagator.domain.layout.owned
        found = propagator.loops.buffer(ILLUMINATION)[own].copy()
        propagator.reset()
        for step in range(0, plan.steps, plan.case.snapshot_every):
            waves = propagator.buffers(ArrayRole.FORWARD)
            expected += sum(waves[name][own] ** 2 for name in waves if name[0] in "uv")
            propagator.take_steps("forward", range(step, plan.steps)[: plan.case.snapshot_every])
        rate = 2 * np.pi * plan.setting.f0
        expected *= (rate * plan.dt) ** 4 if plan.equation.second_order else rate**2
        assert np.any(expected)
        np.testing.assert_allclose(found, expected, 1e-12, 1e-200)
        assert len(graph.loops["record"].stages) == len(graph.loops["forward"].stages)


def test_an_illumination_that_reads_a_memo_is_refused():
    class Lit(Acoustic):
        def illumination(self, s):
            return s.memo("u_tt") ** 2

    with pytest.raises(InputError, match="cannot read a memo"):
        Lowered(Lit(plan_case(CASE.replace(task="rtm")).setting), "jacobian_adjoint")
