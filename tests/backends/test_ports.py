"""Sources and receivers between the nodes: on ranks, in time tiles, on devices, and certified."""

import dataclasses
import re
from unittest import mock

import numpy as np
import pytest
from helpers import call_in, require_pocl

import seisbench
from seisbench import Case
from seisbench.earth.noise import noise
from seisbench.machine.world import World, current_world
from seisbench.physics import taps
from seisbench.planning.plan import plan_case
from seisbench.workloads.build import solve
from seisbench.workloads.solver import ports
from seisbench.workloads.workload import Inputs

USUAL = {"scheme": "physical", "boundary": "sponge", "nbl": 8, "space_order": 4, "model": "random"}
USUAL |= {"dtype": "float64", "autotune": "off", "repeats": 1, "threads": 1, "steps": 40}
PROBLEMS = {
    "elastic": {"shape": (46, 31), "source": (333, 7), "free_surface": True},
    "acoustic": {"shape": (41, 59, 13), "source": (333, 407, 95), "steps": 12},
}


def carpet(problem, operator="forward", **changes):
    """Receivers at random: dense at the top, sparse below, and some on nodes and on edges."""
    keys, random = USUAL | PROBLEMS[problem] | changes, np.random.default_rng(0)
    ends = np.subtract(keys["shape"], 1)
    places = random.uniform(0, ends, (400, len(ends)))
    places[:300, -1] *= 0.2
    places[20:, 0] *= 0.7
    places = np.where(random.random(places.shape) < 0.2, places.round(), places)
    file = f"{problem}{current_world().rank}.npy"
    np.save(file, 20 * np.array([*places, ends, 0 * ends]))
    return Case(problem=problem, operator=operator, receivers=file, **keys)


def answer(case, world=None):
    """With noise as the wavelet and the data. Also returns those."""
    world, random = world or World(), np.random.default_rng(1)
    plan = plan_case(case, world.size)
    shape = (plan.time.samples, plan.receiver_count)
    data = {kind: random.normal(size=shape) for kind in plan.equation.receivers()}
    inputs = Inputs(wavelet=random.normal(size=plan.time.samples), data=data)
    return solve(plan, world, inputs), inputs


def assert_same(got, wanted):
    for ours, theirs in ((got.traces, wanted.traces), (got.fields, wanted.fields)):
        assert ours.keys() == theirs.keys()
        for name, values in theirs.items():
            assert np.linalg.norm(ours[name] - values) < 1e-10 * np.linalg.norm(values), name


def test_a_shot_moved_by_half_a_cell_gives_the_same_traces():
    def traces(moved):
        np.save("line.npy", np.add([(1000, 800), (1060, 960)], moved))
        keys = {"shape": (81, 81), "source": (800 + moved, 800 + moved), "space_order": 8}
        keys = USUAL | keys | {"model": "constant", "steps": None, "tn": 450, "f0": 7}
        return seisbench.simulate(Case(problem="acoustic", receivers="line.npy", **keys)).traces

    on, off = (traces(moved)["rec"] for moved in (0, 10))
    assert np.all(np.linalg.norm(off - on, axis=0) < 0.01 * np.linalg.norm(on, axis=0))


@pytest.mark.parametrize("problem", PROBLEMS)
def test_injecting_is_the_transpose_of_sampling(problem):
    (forward, inputs), (back, _) = (answer(carpet(problem, op)) for op in ("forward", "adjoint"))
    products = [forward.traces[kind] * data for kind, data in inputs.data.items()]
    difference = np.sum(products) - back.traces["srca"][:, 0] @ inputs.wavelet
    assert abs(difference) < 1e-10 * np.linalg.norm(products)


@pytest.mark.parametrize("operator", ["forward", "adjoint"])
@pytest.mark.parametrize("problem", PROBLEMS)
def test_time_tiles_give_what_plain_loops_do(problem, operator):
    block = (5, 7, 64)[-len(PROBLEMS[problem]["shape"]) :]
    tiled = carpet(problem, operator, schedule={"time_tile": 3}, block_shape=[block], threads=2)
    assert_same(answer(tiled)[0], answer(carpet(problem, operator))[0])


@pytest.mark.parametrize("operator", ["forward", "adjoint"])
@pytest.mark.parametrize(("problem", "shape"), [("elastic", (70, 31)), ("acoustic", (67, 131, 9))])
def test_a_level_carpet_gives_what_it_does_beside_a_deeper_receiver(problem, shape, operator):
    """That receiver, whose data are zero, makes the kernels take each point by itself."""
    random, ends = np.random.default_rng(0), np.subtract(shape, 1)
    places = random.uniform(0, ends, (900, len(shape)))
    places = np.where(random.random(places.shape) < 0.2, places.round(), places)
    places[:-1, -1] = 1.4
    keys = USUAL | PROBLEMS[problem] | {"shape": shape, "problem": problem, "operator": operator}

    def solved(count, **more):
        np.save("carpet.npy", 20 * places[:count])
        plan = plan_case(Case(receivers="carpet.npy", **keys | more))
        data = np.random.default_rng(1).normal(size=(plan.time.samples, len(places)))
        data[:, -1] = 0
        sent = dict.fromkeys(plan.equation.receivers(), data[:, :count])
        found = solve(plan, World(), Inputs(data=sent, initial=noise))
        level = {kind: traces[:, : len(places) - 1] for kind, traces in found.traces.items()}
        return dataclasses.replace(found, traces=level)

    wanted, block = solved(len(places)), (5, 7, 64)[-len(shape) :]
    assert_same(solved(-1), wanted)
    assert_same(solved(-1, schedule={"time_tile": 3}, block_shape=[block], threads=2), wanted)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "operator", "backend"),
    [
        ("acoustic", "forward", "opencl"),
        ("elastic", "adjoint", "opencl"),
        ("acoustic", "adjoint", "opencl"),
        ("acoustic", "adjoint", "openacc"),
    ],
)
def test_a_device_gives_what_the_cpu_does(problem, operator, backend):
    if backend == "opencl":
        require_pocl()
    keys = {"backend": backend} if backend == "opencl" else {"compiler": "gcc"}
    on_device = carpet(problem, operator, device="emulated", **keys)
    assert_same(answer(on_device)[0], answer(carpet(problem, operator))[0])


def on_three_ranks():
    world = current_world()
    for operator in ("forward", "adjoint"):
        alone, _ = answer(carpet("elastic", operator))
        for keys in ({"topology": (1, 3)}, {"topology": (3, 1), "schedule": {"time_tile": 2}}):
            together, _ = answer(carpet("elastic", operator, **keys), world)
            if world.is_root:
                assert_same(together, alone)

    # The middle rank overlooks the points that only reach into it from their own ranks.
    case = carpet("elastic", topology=(3, 1))
    assert seisbench.run(case).status == "ok"
    reach = (lambda *_: [(0, 0)] * 2) if world.rank == 1 else ports.reach_of
    with mock.patch.object(ports, "reach_of", reach):
        assert re.search("certificate failed: .* trace", seisbench.run(case).reason)


@pytest.mark.slow
def test_three_ranks_agree_with_one_and_the_certificate_misses_no_neighbour():
    call_in(__file__, "on_three_ranks()", ranks=3)


@pytest.mark.parametrize(("operator", "where"), [("forward", "trace"), ("adjoint", "u at point")])
def test_the_certificate_finds_an_outermost_weight_that_is_a_millionth_too_large(operator, where):
    def wrong(places, ahead):
        right = sinc(places, ahead)
        factors = np.where((np.arange(len(right.values)) == 7) & (len(places) > 1), 1 + 1e-6, 1)
        return dataclasses.replace(right, values=right.values * factors[:, None])

    case, sinc = carpet("acoustic", operator), taps.sinc
    assert seisbench.run(case).status == "ok"
    with mock.patch.object(taps, "sinc", wrong):
        assert re.search(f"certificate failed: .*{where}", seisbench.run(case).reason)
