"""Lags, halos and threads' shares of time tiles, by counting."""

import itertools
import math

import pytest

from seisbench import Case
from seisbench.backends.lowered import graph_for
from seisbench.backends.vector.marching import interior, plateaus
from seisbench.backends.vector.ranking import Cores, Form, ranked_ways
from seisbench.compiler.graph import Stage
from seisbench.compiler.patches import cuts, patch_counts
from seisbench.compiler.time_tiles import time_tile
from seisbench.planning.plan import plan_case


def planned(problem, ranks=1, **keys):
    plan = plan_case(Case(problem=problem, **{"shape": (9, 9, 9), "space_order": 8, **keys}), ranks)
    return plan, graph_for(plan)


def stage_phases(tile):
    return [phase for phase in tile.phases if isinstance(phase.item, Stage)]


def test_each_acoustic_step_lags_by_the_stencils_radius():
    tile = time_tile([planned("acoustic")[1].loops["forward"]] * 3)
    assert [phase.lag for phase in stage_phases(tile)] == [(0, 0), (4, 4), (8, 8)]
    assert [phase.beyond[0] for phase in stage_phases(tile)] == [(8, 8), (4, 4), (0, 0)]
    depths = {str(array): max(offsets)[0] for array, offsets in tile.fetches.items()}
    assert depths == {"c_c": 8, "w_u": 12, "w_u_before": 8}


def test_a_gradient_sends_neither_its_history_nor_its_images():
    graph = planned("elastic", operator="jacobian_adjoint", shape=(9, 9))[1]
    for loop in ("record", "reverse"):
        roles = {
            a.role.name for a in time_tile([graph.loops[loop]] * 2).fetches if a.needs_exchange
        }
        assert roles == {"FORWARD" if loop == "record" else "ADJOINT"}


@pytest.mark.parametrize("problem", ["acoustic", "acoustic_sa", "tti", "elastic", "viscoacoustic"])
def test_the_interior_reads_no_profile_along_a_row_and_divides_by_nothing(problem):
    plan, graph = planned(problem)
    for stage in graph.stages:
        roots = interior(stage.expressions, stage.update.values, plateaus(graph, plan.equation))
        nodes = [stage.expressions[n] for n in stage.expressions.needed(roots.values.values())]
        assert not any(node.op == "/" or (node.array and node.array.axis == 2) for node in nodes)


def finishing_times(tile, extent, threads, block):
    """Each thread's work, and when it ends if it waits as `time_tiles.c` does, in operations."""
    phases, counts = stage_phases(tile), patch_counts(extent, threads)
    boxes = [tuple(map(range, extent))] * len(phases)
    lattice = [cuts(phases, boxes, axis, counts[axis], block[axis]) for axis in (0, 1)]

    def length(phase, axis, patch, number):
        edges, firsts = lattice[axis]
        low, high = (edges[number + n] - phase.lag[axis] for n in (0, 1))
        if patch > 0:
            low = max(low, edges[firsts[patch]] + phase.lead[axis])
        if patch + 1 < counts[axis]:
            high = min(high, edges[firsts[patch + 1]] + phase.lead[axis])
        return max(min(high, extent[axis]) - max(low, 0), 0)

    work, done = {}, {}
    (_, x_firsts), (_, y_firsts) = lattice
    for i, j in reversed([*itertools.product(*map(range, counts))]):
        clock, work[i, j], done[i, j] = 0, 0, []
        for n, m in itertools.product(
            range(y_firsts[j], y_firsts[-1]), range(x_firsts[i], x_firsts[-1])
        ):
            cost = sum(p.item.flops * length(p, 0, i, m) * length(p, 1, j, n) for p in phases)
            if cost:
                for (a, b), ends in done.items():
                    if (
                        (a, b) != (i, j)
                        and a >= i
                        and b >= j
                        and x_firsts[a] <= m
                        and y_firsts[b] <= n
                    ):
                        clock = max([clock, *(end for place, end in ends if place <= (n, m))])
                clock += cost
                work[i, j] += cost
                done[i, j].append(((n, m), clock))
    assert sum(work.values()) == sum(p.item.flops for p in phases) * math.prod(extent[:2])
    return list(work.values()), max(ends[-1][1] for ends in done.values())


@pytest.mark.parametrize("threads", [2, 64])
@pytest.mark.parametrize(("problem", "size"), [("acoustic", 256), ("tti", 512), ("elastic", 256)])
def test_the_threads_stay_balanced(problem, size, threads):
    """With the schedule that a large cache gives, whose tiles are the longest."""
    plan, graph = planned(problem, shape=(size,) * 3, threads=threads, steps=100)
    way = ranked_ways(plan, graph, Cores(2**24, threads), Form(2, True))[0]
    assert way["fuse"]
    tile = time_tile([graph.loops["forward"]] * way["time_tile"])
    work, end = finishing_times(tile, plan.setting.shape, threads, way["forward0"])
    mean = sum(work) / threads
    print(f"{way}: the most work is {max(work) / mean:.3f} of the mean, the end {end / mean:.3f}")
    assert max(work) <= 1.05 * mean
    assert end <= 1.1 * mean


def test_deep_halos_cost_under_a_tenth_of_the_memory():
    for topology in ((2, 1, 1), (2, 2, 1), (2, 2, 2)):
        ranks, keys = math.prod(topology), {"shape": (512,) * 3, "topology": topology}
        deep = planned("acoustic", ranks, **keys)[0]
        plain = planned("acoustic", ranks, **keys, schedule={"time_tile": 1})[0]
        assert plain.ghost_depth == 0 < deep.ghost_depth
        assert deep.memory_bytes < 1.1 * plain.memory_bytes


def test_the_memory_estimate_has_the_buffers_of_deep_halos():
    keys = {"shape": (100, 100, 100), "schedule": {"time_tile": 3}}
    along_x, along_y = (
        planned("acoustic", 2, topology=t, **keys)[0] for t in ((2, 1, 1), (1, 2, 1))
    )
    arrays = 3 * (along_y.layout().nbytes - along_x.layout().nbytes)
    face = 4 * 12 * 128 * 128  # three steps of four points, on 120 points and their halos
    assert along_y.memory_bytes - along_x.memory_bytes == 2 * (arrays + 2 * face)
