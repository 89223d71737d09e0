"""Calls and time tiles that mix steps with and without a snapshot."""

from contextlib import closing

import numpy as np
import pytest
from test_snapshots import SPARSE

from seisbench.backends.opening import open_backend
from seisbench.compiler.arrays import ILLUMINATION, ArrayRole
from seisbench.machine.world import World
from seisbench.measure.adjoint_choice import deriving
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
    ("keys", "is_derived"),
    [
        ({"backend": "devito"}, False),
        ({"problem": "elastic", "space_order": 2, "dt": 1, "schedule": {"time_tile": 3}}, True),
    ],
)
def test_the_illumination_is_summed_by_a_stage_of_the_adjoint(keys, is_derived):
    plan = plan_case(CASE.replace(task="rtm", **keys))
    with workload_of(deriving(plan) if is_derived else plan) as workload:
        workload.execute()
        graph, loops = workload.propagator.graph, workload.propagator.loops
        own = workload.propagator.domain.layout.owned
        memos = [memo for memo in graph.arrays_of(ArrayRole.MEMO) if "force" not in memo.name]
        places = range(plan.snapshots)
        squares = [loops.memo_in_history(memo, n)[own] ** 2 for memo in memos for n in places]
        assert np.any(squares)
        np.testing.assert_allclose(loops.buffer(ILLUMINATION)[own], sum(squares), 1e-12, 1e-200)
        assert len(graph.loops["reverse"].stages) == len(graph.loops["backward"].stages)
