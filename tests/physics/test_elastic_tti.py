"""Tilted elastic rock: its limits, its symmetry, its stability and its refusals.

`test_physical_scheme.py` holds its traces to exact ones, and `seisbench test` its speeds in 2-D.
"""

import numpy as np
import pytest
from exact_waves import PLAIN, shot, worst
from helpers import call_in, cli, require_pocl

from seisbench import Case
from seisbench.checks.verify.christoffel import check_speeds, plane_waves
from seisbench.checks.verify.solver import open_solver
from seisbench.checks.verify.uniform import UniformShot
from seisbench.earth.noise import noise
from seisbench.errors import InputError, UnsupportedError
from seisbench.machine.world import World, current_world
from seisbench.planning.memory import count_arrays
from seisbench.planning.plan import plan_case
from seisbench.workloads.build import solve
from seisbench.workloads.workload import Inputs

CASE = Case(problem="elastic_tti", scheme="physical", spacing=10, **PLAIN)
SHALE = {"vp": 3.0, "vs": 1.5, "rho": 2.2, "epsilon": 0.25, "delta": 0.05, "gamma": 0.15}
SHALE |= {"theta": 0.8, "phi": 0.4}
ISOTROPIC = {"epsilon": 0.0, "delta": 0.0, "gamma": 0.0}
WATER = {"vp": 1.5, "vs": 0.0, "rho": 1.0, **ISOTROPIC}
SMALL = (24, 22)


def earth(shape=SMALL, **changes):
    return {name: np.full(shape, value) for name, value in (SHALE | changes).items()}


def flooded(model, is_water):
    return model | {name: np.where(is_water, value, model[name]) for name, value in WATER.items()}


def rough_earth():
    """Every field jumps at every point, from mud to granite, and a coast meets the surface."""
    random, (x, z) = np.random.default_rng(1), np.indices(SMALL)
    vp = random.uniform(1.8, 5, SMALL)
    model = earth(
        vp=vp, vs=vp * random.uniform(0.2, 0.55, SMALL), rho=random.uniform(1.5, 3, SMALL)
    )
    model["epsilon"], model["delta"] = random.uniform([[[0.05]], [[-0.1]]], 0.25, (2, *SMALL))
    model["delta"] = np.minimum(model["delta"], model["epsilon"] + 0.02)
    model["theta"] = random.uniform(-1.57, 1.57, SMALL) * (z > 0)
    return flooded(model, z < 7 - x / 2)


@pytest.mark.parametrize(
    "rock",
    [{"gamma": -0.6}, {"delta": 1.2}, {"delta": -0.4}, {"epsilon": -0.45}, {"gamma": 1.9}],
    ids=str,
)
def test_a_stiffness_that_is_not_positive_is_refused_by_its_point(rock):
    model = earth((9, 10, 11))
    for name, value in rock.items():
        model[name][3, 4, 5] = value
    with pytest.raises(InputError, match=r"at index \(3, 4, 5\); no solid has such a stiffness"):
        plan_case(CASE, arrays=model)


@pytest.mark.parametrize("rock", [{}, {"epsilon": 0.0, "delta": 0.3}, {"epsilon": -0.1}], ids=str)
def test_the_step_and_the_layer_allow_for_the_fastest_wave(rock):
    angles = np.linspace(0, np.pi, 181)
    fastest = max(plane_waves(SHALE | rock, np.array([np.sin(a), np.cos(a)]))[0][0] for a in angles)
    plan = plan_case(CASE, arrays=earth(**rock))
    isotropic = plan_case(CASE, arrays=earth(vp=fastest, **ISOTROPIC))
    assert 0.8 * isotropic.dt < plan.dt <= isotropic.dt
    assert plan.setting.layer_speed >= fastest > SHALE["vp"]


def test_a_free_surface_needs_an_upright_axis_only_in_anisotropic_rock():
    case, model = CASE.replace(free_surface=True), rough_earth()
    model["theta"][0, 0] = 0.5  # in the water
    plan_case(case, arrays=model)
    plan_case(case, arrays=earth(**ISOTROPIC))
    model["theta"][20, 0] = 0.01
    with pytest.raises(UnsupportedError, match=r"tilted at index \(20, 0\).*set theta to 0"):
        plan_case(case, arrays=model)


def test_anisotropy_that_is_given_to_a_fluid_is_ignored_with_a_warning():
    plan = plan_case(CASE, arrays=earth(vs=0.0))
    assert plan.dt == plan_case(CASE, arrays=earth(vs=0.0, **ISOTROPIC)).dt
    assert any("a fluid is isotropic" in warning for warning in plan.warnings)
    assert not any("fluid" in each for each in plan_case(CASE, arrays=rough_earth()).warnings)


def test_a_checkpoint_is_no_larger_than_one_of_elastic():
    plans = (plan_case(CASE.replace(problem=p, shape=SMALL)) for p in ("elastic", "elastic_tti"))
    plain, tilted = (count_arrays(plan.equation, plan.case, None).state for plan in plans)
    assert tilted == plain


def test_the_reference_variant_refuses_it():
    refusal = cli("run -P elastic_tti --variant reference", status=2).stderr
    assert "Devito has no solver for elastic_tti" in refusal


@pytest.mark.slow
def test_without_anisotropy_the_traces_are_those_of_elastic():
    model = rough_earth() | {name: np.zeros(SMALL) for name in ISOTROPIC}
    places = ((33, 27), [[12, 14], [151, 3], [204, 188]])
    keys = {"tn": 400, "free_surface": True, "dtype": "float64"}
    tilted = shot("elastic_tti", model, 10, *places, **keys)
    plain = shot(
        "elastic", {name: model[name] for name in ("vp", "vs", "rho")}, 10, *places, **keys
    )
    assert max(worst(tilted[name], plain[name]) for name in plain) < 1e-10


@pytest.mark.slow
def test_tilting_the_medium_and_the_geometry_together_changes_nothing():
    source, angles = np.array([343.0, 351.7]), np.linspace(0, np.pi, 7)

    def dilation(theta, turn):
        offsets = 280 * np.c_[np.sin(angles + turn), np.cos(angles + turn)]
        model, keys = earth((70, 70), theta=theta), {"tn": 500, "dt": 0.5}
        return shot("elastic_tti", model, 10, source.tolist(), source + offsets, **keys)["rec2"]

    upright = dilation(0.0, 0.0)
    assert max(worst(dilation(theta, theta), upright) for theta in (0.3, 0.8, -1.2)) < 0.02
    assert worst(dilation(0.8, 0.0), upright) > 0.2


@pytest.mark.slow
def test_three_waves_have_christoffels_speeds_in_three_dimensions():
    with open_solver(World()) as solver:
        grid = UniformShot(CASE.replace(boundary="sponge"), ndim=3, points=3, steps=25)
        errors = [finding.error for finding in check_speeds(grid, solver)]
    assert len(errors) == 3 and max(errors) < 0.005


def loudness(model, **keys):
    """Of velocities that start as noise, in each quarter of a run at the default step."""
    np.save("receivers.npy", np.random.default_rng(2).uniform(5, 205, (60, 2)))
    case = CASE.replace(receivers="receivers.npy", **keys)
    plan = plan_case(case, arrays=model)

    def initial(name, box):
        return noise(name, box) - 0.5 if "_v_" in name else np.zeros(1)

    traces = solve(plan, World(), Inputs(initial=initial)).traces["rec2"].astype(float)
    return np.array([np.sqrt(np.mean(part**2)) for part in np.array_split(traces, 4)])


@pytest.mark.slow
def test_a_random_tilt_keeps_its_energy_where_nothing_absorbs():
    quarters = loudness(rough_earth(), steps=20_000, nbl=0, free_surface=True)
    assert quarters == pytest.approx(quarters[0], rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    "rock",
    [{}, {"epsilon": 0.05, "delta": 0.3, "theta": 0.0}, {"vp": 2.0, "vs": 0.6, "theta": 0.5}],
    ids=str,
)
def test_the_default_layer_does_not_feed_anisotropic_waves(rock):
    """Each of these blows up in the layer that serves `elastic`."""
    assert all(np.diff(loudness(earth(**rock), steps=4000)) < 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "operator"), [("devito", "adjoint"), ("opencl", "jacobian_adjoint")]
)
def test_other_back_ends_agree(backend, operator):
    keys = {"shape": (13, 15), "space_order": 4, "nbl": 3, "steps": 40, "dtype": "float64"}
    case = Case(problem="elastic_tti", operator=operator, model="random", **keys)
    other = case.replace(backend=backend)
    if backend == "opencl":
        require_pocl()
        other = other.replace(device="emulated")
    expected, found = (solve(plan_case(each), World()).fields for each in (case, other))
    for name, values in expected.items():
        assert abs(found[name] - values).max() < 1e-10 * abs(values).max()


def tiled_gradient_is_the_serial_one():
    world, keys = current_world(), {"shape": (40, 15), "nbl": 3, "steps": 40, "dtype": "float64"}
    case = Case(problem="elastic_tti", operator="jacobian_adjoint", model="random", **keys)
    case = case.replace(space_order=2, snapshot_every=2, schedule={"time_tile": 3})
    found = solve(plan_case(case, world.size), world).fields
    if world.is_root:
        for name, values in solve(plan_case(case), World()).fields.items():
            assert abs(found[name] - values).max() < 1e-10 * abs(values).max()


@pytest.mark.slow
def test_time_tiles_on_two_ranks_get_the_halos_of_the_snapshots():
    """No other built-in problem reads a snapshot at a neighbouring point."""
    call_in(__file__, "tiled_gradient_is_the_serial_one()", ranks=2)
