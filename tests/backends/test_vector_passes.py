"""What the vector back end decides for the built-in equations."""

import math

import pytest

from seisbench import Case
from seisbench.backends.lowered import graph_for
from seisbench.backends.vector.marching import history_written
from seisbench.backends.vector.ranking import Cores, Form, Prices, Subdomain, ranked_ways
from seisbench.backends.vector.splitting import split
from seisbench.compiler.faces import with_faces_folded
from seisbench.compiler.time_tiles import time_tile
from seisbench.planning.plan import plan_case


def loops_of(problem, operator="forward"):
    case = Case(problem=problem, operator=operator, shape=(9, 9, 9), space_order=8)
    return graph_for(plan_case(case)).loops


def test_components_are_split_unless_they_share_a_ring():
    loops = loops_of("elastic", "jacobian_adjoint")
    assert [len(split(stage, in_one_loop=True)) for stage in loops["forward"].stages] == [3, 4]
    assert [len(split(stage, in_one_loop=True)) for stage in loops["reverse"].stages] == [1, 1]


def test_an_image_has_no_loop_of_its_own():
    (stage,) = loops_of("acoustic", "jacobian_adjoint")["reverse"].stages
    assert [len(part.update.values) for part in split(stage, in_one_loop=True)] == [2]


def test_a_shared_axis_ties_components_and_the_sea_floor_does_not():
    assert [
        len(split(stage, in_one_loop=True))
        for stage in loops_of("tti", "adjoint")["adjoint"].stages
    ] == [1]
    wet = Case(problem="elastic", shape=(9, 9, 9), scheme="physical", boundary="sponge", nbl=4)
    plan = plan_case(wet.replace(space_order=8))
    assert plan.setting.wets_a_solid
    assert len(split(graph_for(plan).loops["forward"].stages[0], in_one_loop=True)) == 3


def test_only_memos_that_wait_for_the_way_back_go_past_the_caches():
    gradient = loops_of("elastic", "jacobian_adjoint")
    assert len(history_written(gradient["record"])) == 3 + 6
    assert not history_written(gradient["reverse"])
    assert not history_written(loops_of("elastic", "jacobian")["jacobian"])


def test_a_tile_must_have_room_in_the_cache_for_its_rings():
    loop, (planes, rows), row_bytes = loops_of("tti")["forward"], (4, 32), 1000
    tile = time_tile([loop] * 4)
    arrays = sum((planes + x) * (rows + y / 2) for (x, y), _ in tile.footprints) * row_bytes

    def price(usable_bytes):
        node, subdomain = Cores(usable_bytes / 0.6, 1), Subdomain((99, 99, 99), row_bytes, (0, 0))
        return Prices([loop], node, subdomain, Form(2, True)).in_tiles(
            [(tile, 1.0)], (planes, rows)
        )

    assert price(2 * arrays) < price(1.01 * arrays) == math.inf


def test_outside_a_tile_a_face_costs_its_share_of_the_points():
    case = Case(problem="acoustic", shape=(9, 9, 9), space_order=8, boundary="cpml")
    loop = with_faces_folded(graph_for(plan_case(case)), has_whole_rows=True).loops["forward"]

    def price(size):
        subdomain = Subdomain((size, size, 99), 1000, (0, 0))
        return Prices([loop], Cores(2**24, 1), subdomain, Form(2, True)).stage_by_stage((32, 32))

    # Four faces of 11 points each read u, and read and write ψ, at 2.5 for a line.
    assert price(110) - price(220) == pytest.approx(4 * 3 * 2.5 * (11 / 110 - 11 / 220))


def test_the_tuner_meets_narrow_blocks_without_tiles_straight_after_the_default():
    def first_ways(**keys):
        plan = plan_case(Case(problem="tti", shape=(256,) * 3, space_order=8, threads=2, **keys))
        ways = ranked_ways(plan, graph_for(plan), Cores(2**24, 2), Form(2, True))[:3]
        return [(way["fuse"], way["forward0"][1]) for way in ways]

    (is_fused, rows), *others = first_ways()
    assert is_fused and rows > 24 and others == [(0, 24), (0, 12)]
    assert all(is_fused for is_fused, _ in first_ways(schedule={"fuse": 1}))


def test_a_march_stays_in_the_cores_own_cache_where_the_last_level_is_slow():
    plan = plan_case(Case(problem="tti", shape=(256,) * 3, space_order=8, threads=2))

    def ways(quick_bytes):
        return ranked_ways(plan, graph_for(plan), Cores(2**24, 2, quick_bytes), Form(2, True))

    small, large, any_size = (ways(size)[0]["forward0"][1] for size in (2**20, 2**21, 0))
    assert small < large < any_size
    assert {12, 24} <= {way["forward0"][1] for way in ways(2**20)[:3]}
