"""Planning never lowers an equation, so what it expects of the step graph is held to it here."""

import pytest

from seisbench import Case
from seisbench.backends.lowered import graph_for
from seisbench.compiler.arrays import ArrayRole
from seisbench.compiler.time_tiles import Tiles
from seisbench.physics.registry import BUILT_IN
from seisbench.planning.memory import count_arrays
from seisbench.planning.plan import plan_case

TILE = 3
PARAMETERS = {"elastic": 3, "elastic_tti": 3, "viscoelastic": 3, "viscoacoustic": 2}


@pytest.mark.parametrize("operator", ["forward", "adjoint", "jacobian", "jacobian_adjoint"])
@pytest.mark.parametrize("problem", BUILT_IN)
def test_halos_ghosts_and_arrays_suffice_for_the_graph(problem, operator):
    keys = {"shape": (200, 40), "space_order": 4, "topology": (2, 1), "steps": 20}
    case = Case(problem=problem, operator=operator, schedule={"time_tile": TILE}, **keys)
    plan = plan_case(case, ranks=2)
    graph = graph_for(plan)
    assert plan.layout().halo == graph.halo
    assert Tiles(graph).longest(TILE, [0], plan.ghost_depth) == TILE

    counts = count_arrays(plan.equation, plan.case, plan.offers[0])
    lowered = sum(array.is_grid_sized for array in graph.arrays)
    if operator == "jacobian_adjoint":  # its memos are the history, and each gradient is an array
        lowered += PARAMETERS.get(problem, 1) - len(graph.arrays_of(ArrayRole.MEMO))
    assert counts.fixed == lowered
