"""Wavefields that are held with their increments, in float64, where the answer must not change."""

import numpy as np
import pytest
from plugins import plugin, without_its_adjoint

from seisbench import Case
from seisbench.compiler.increments import with_additions_folded
from seisbench.compiler.lowering import Lowered
from seisbench.machine.world import World
from seisbench.planning.plan import plan_case
from seisbench.workloads.build import solve

pytestmark = pytest.mark.slow

CASE = Case(
    problem="acoustic", shape=(21, 18), nbl=4, space_order=4, model="random", dtype="float64"
)
CASE = CASE.replace(steps=40, receivers=7)


@pytest.mark.parametrize(
    ("problem", "keys", "is_folded"),
    [
        ("faces", {}, True),
        ("two_updates", {"operator": "adjoint"}, False),
        ("derived", {"operator": "jacobian_adjoint", "boundary": "cpml"}, True),
    ],
)
def test_increments_give_the_answer_of_two_levels(monkeypatch, problem, keys, is_folded):
    name = without_its_adjoint("acoustic", "Acoustic") if problem == "derived" else plugin(problem)
    plan = plan_case(CASE.replace(problem=name, **keys))
    expected = solve(plan, World())
    graph = Lowered(plan.equation, plan.case.operator, increments=True).graph
    assert any(a.increment for a in graph.arrays) and not any(a.before for a in graph.arrays)
    if is_folded:
        graph = with_additions_folded(graph)
        assert not any("_add" in stage.name for stage in graph.loops["forward"].stages)
    monkeypatch.setattr("seisbench.workloads.solver.propagator.graph_for", lambda _plan: graph)
    found = solve(plan, World())
    for new, old in ((found.traces, expected.traces), (found.fields, expected.fields)):
        for name, values in old.items():
            assert np.abs(new[name] - values).max() <= 1e-10 * np.abs(values).max(), name
