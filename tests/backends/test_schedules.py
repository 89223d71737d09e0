"""Every schedule gives the fields and traces of Devito's plain loops, from noise, in float64."""

import random

import numpy as np
import pytest
from helpers import call_in, changed, run_json

from seisbench import Case, run
from seisbench.backends.opening import open_backend
from seisbench.case import MPI_MODES
from seisbench.earth.noise import noise
from seisbench.machine.cores import allowed_cores, cache_bytes
from seisbench.machine.world import World, current_world
from seisbench.planning.decomposition import topologies
from seisbench.planning.plan import plan_case
from seisbench.runtime.phases import Phases
from seisbench.workloads.build import build_workload, solve
from seisbench.workloads.workload import Inputs

pytestmark = pytest.mark.slow

FROM_NOISE = Inputs(initial=noise)
SPACING, LAYER = 20, 3
EQUATIONS = [
    {"problem": "acoustic", "space_order": 8},
    {"problem": "acoustic", "time_order": 4, "operator": "jacobian"},
    {"problem": "acoustic", "space_order": 2, "operator": "jacobian_adjoint"},
    {"problem": "acoustic_sa", "space_order": 8, "operator": "adjoint"},
    {"problem": "tti", "space_order": 8},
    {"problem": "tti", "operator": "jacobian_adjoint"},
    {"problem": "elastic"},
    {"problem": "elastic", "operator": "adjoint"},
    {"problem": "viscoelastic", "operator": "jacobian"},
    {"problem": "viscoacoustic", "operator": "jacobian_adjoint"},
]


def answer(case, world):
    found = solve(plan_case(case, world.size), world, FROM_NOISE)
    return found.fields | found.traces


def random_case(rng, equation, ndim, ranks, world):
    """Its source and receivers lie anywhere in the volume."""
    topology = rng.choice(topologies(ranks, ndim))
    shape = tuple(rng.randint(9, 22) * parts + rng.randint(0, 9) for parts in topology)
    places = [[rng.uniform(0, (n - 1) * SPACING) for n in shape] for _ in range(200)]
    world.from_root(lambda: np.savetxt("receivers.txt", places[1:]))
    keys = {"space_order": 4, "dtype": "float64", "model": "random", "nbl": LAYER, **equation}
    keys |= {"shape": shape, "topology": topology, "steps": rng.randint(1, 14), "threads": 1}
    return Case(**keys, source=places[0], receivers="receivers.txt")


def random_schedules(rng, case, ranks, count):
    """They share their macros, and so one library."""
    compiled = {
        "jam": rng.randint(1, 4),
        "shuffle": rng.randint(0, 1),
        "split": rng.randint(0, 1),
        "one_loop": 1,  # the other form has its own test, and is that of most stages
        "vector_bytes": rng.choice([16, 32, 64]),
        "prefetch_rows": rng.randint(0, 2),
    }
    for _ in range(count):
        block = [rng.randint(1, 20) for _ in case.shape[:-1]] + [rng.choice([16, 999])]
        yield case.replace(
            schedule={**compiled, "time_tile": rng.randint(1, 7), "fuse": 1},
            block_shape=[block],
            threads=rng.choice([1, 2, 3, 4, 6] if ranks == 1 else [1, 2]),
            mpi_mode=rng.choice(MPI_MODES),
        )


def check(seed, equations, dimensions, count):
    world, rng = current_world(), random.Random(seed)
    for equation in equations:
        case = random_case(rng, equation, rng.choice(dimensions), world.size, world)
        expected = answer(case.replace(opt="noop"), world)
        for scheduled in random_schedules(rng, case, world.size, count):
            found = answer(scheduled, world)
            for name, values in expected.items():
                error = np.abs(found[name] - values).max()
                assert error <= 1e-10 * np.abs(values).max(), (name, scheduled.to_arguments())


@pytest.mark.parametrize("number", range(len(EQUATIONS)))
def test_on_one_rank(number):
    check(number, [EQUATIONS[number]], [2 if number in (5, 8) else 3], 8)


@pytest.mark.parametrize(("ranks", "chosen"), [(2, [3, 4, 9]), (3, [1, 7, 8]), (4, [0, 2, 6, 6])])
def test_on_several_ranks(ranks, chosen):
    equations = [EQUATIONS[number] for number in chosen]
    call_in(__file__, f"check({ranks}, {equations}, [2, 2, 3], 2)", ranks=ranks)


@pytest.mark.parametrize("name", ["two_updates", "regions", "far_coefficient"])
def test_plug_ins(name):
    from compiler.plugins import plugin

    keys = [{"problem": plugin(name), "operator": each} for each in ("forward", "adjoint")]
    check(1, keys, [2], 4)
    call_in(__file__, f"check(2, {keys}, [2], 2)", ranks=2)


def test_a_plug_ins_fluxes():
    from compiler.plugins import LOPSIDED_FLUXES, plugin

    check(3, [{"problem": plugin("fluxes", LOPSIDED_FLUXES)}], [3], 8)


@pytest.mark.parametrize("one_loop", [0, 1])
@pytest.mark.parametrize(("problem", "dtype"), [("tti", "mixed"), ("acoustic_sa", "float64")])
def test_both_forms_of_a_stage_with_fluxes_are_certified(problem, dtype, one_loop):
    """Each CPU has only one of them by default."""
    keys = {"shape": (12, 14, 37), "space_order": 8, "nbl": LAYER, "steps": 6, "autotune": "off"}
    schedule = {"one_loop": one_loop, "time_tile": 2}
    record = run(Case(problem=problem, dtype=dtype, schedule=schedule, repeats=1, **keys))
    assert record.status == "ok" and record.certificate.points
    assert record.tuning.schedule["one_loop"] == one_loop


def test_a_gradient_recomputes_in_tiles():
    case = Case(problem="tti", operator="jacobian_adjoint", shape=(40, 31), steps=47, threads=2)
    case = case.replace(dtype="float64", space_order=4)
    history = case.steps * 2 * plan_case(case).layout().nbytes
    tight = case.replace(memory=history // 2, schedule={"time_tile": 3})
    assert plan_case(tight).checkpointing.checkpoints > 0
    found = answer(tight, World())
    for name, values in answer(case, World()).items():
        assert np.abs(found[name] - values).max() <= 1e-10 * np.abs(values).max()


def test_a_thin_subdomain_gets_a_shorter_tile_and_a_warning():
    flags = "-P acoustic -d 20 40 -so 8 --steps 9 -a off --repeats 1 --topology 2 1"
    (record,) = run_json(f"{flags} --schedule time_tile=8", ranks=2)
    assert record["status"] == "ok"
    assert record["tuning"]["schedule"]["time_tile"] == 20 // 4
    assert any("time_tile is 5, not 8" in warning for warning in record["warnings"])


def test_stages_that_cannot_be_fused_get_a_warning():
    flags = "-P elastic -so 8 -d 10 40 -n 1 --topology 2 1 --steps 9 -a off --repeats 1"
    (record,) = run_json(f"{flags} --schedule fuse=1", ranks=2)
    assert any("fuse is 0, not 1" in warning for warning in record["warnings"])


def test_a_tile_is_no_longer_than_the_run():
    (record,) = run_json("-P acoustic -d 30 30 --steps 3 -a off --schedule time_tile=64")
    assert record["tuning"]["schedule"]["time_tile"] == 3
    assert any("the run has no more steps" in warning for warning in record["warnings"])
    case = Case(problem="acoustic", shape=(900, 900), steps=3, schedule={"time_tile": 64})
    assert plan_case(case, 2).ghost_depth == 3 - 1


def test_a_replay_keeps_its_tile():
    flags = "-P acoustic -to 4 -op jacobian -so 4 -d 200 30 --steps 9 -a off --repeats 1"
    records = [
        *run_json(f"{flags} --schedule time_tile=4 -o first.h5", ranks=2),
        *run_json("--config first.h5 --schedule shuffle=0 -o second.h5", ranks=2),
        *run_json("--config first.h5 --schedule fuse=0 -o third.h5", ranks=2),
    ]
    assert [record["tuning"]["schedule"]["time_tile"] for record in records] == [4, 4, 1]


@pytest.mark.parametrize(
    ("keys", "schedule", "values"),
    [
        ({"problem": "acoustic"}, {"time_tile": 1}, 4),
        # A tile reads two levels and a coefficient, and writes both levels. The third is short.
        ({"problem": "acoustic"}, {"time_tile": 4}, 3 * 5 / 10),
        ({"problem": "elastic"}, {"time_tile": 1}, 13 + 20),
        ({"problem": "elastic"}, {"fuse": 1, "time_tile": 1}, 15 + 9),
        ({"problem": "elastic"}, {"time_tile": 5}, 2 * (15 + 9) / 10),
    ],
)
def test_the_traffic_model_follows_the_schedule(keys, schedule, values):
    plan = plan_case(Case(**keys, shape=(9, 9, 9), nbl=2, steps=10, schedule=schedule))
    workload = build_workload(plan, open_backend(plan, World()), World(), Phases())
    assert workload.cost.traffic_bytes == pytest.approx(4 * values)


def test_a_large_grid_is_tiled_tuned_certified_and_replayed():
    """Its three arrays are twice the cache, which on some Xeons is 300 MB."""
    rows = max(3000, 2 * (cache_bytes(allowed_cores()) or 0) // (3 * 4 * 9000))
    flags = f"-P acoustic -d {rows} 9000 -so 4 --steps 10 --repeats 1 --receivers 50"
    run_json(changed(flags, "-a basic --steps 1 --no-certify"))  # its winner has no longer tile
    (first,) = run_json(f"{flags} -a basic -o first.h5")
    assert first["tuning"]["origin"] == "searched"
    assert first["status"] == "ok"
    # How many ways are tried depends on the machine's speed, so only the kind is asserted.
    assert any("time_tile=" in trial["choice"] for trial in first["tuning"]["trials"])
    (again,) = run_json("--config first.h5 -o again.h5")
    assert again["tuning"]["schedule"] == first["tuning"]["schedule"]
    (blocked,) = run_json(f"{flags} -bs 16 9020 --no-certify")
    assert blocked["tuning"]["schedule"]["fuse"] == 0
    assert blocked["norms"] == pytest.approx(first["norms"], rel=1e-5)
