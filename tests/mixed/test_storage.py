"""16-bit storage on CPUs: its conversions, its scales, and the filter of its traces."""

import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import call_in, require, run_json

from seisbench import Case, run_survey
from seisbench.backends.c_text import typedefs
from seisbench.compiler.arrays import ArrayRole, GridArray
from seisbench.compiler.expressions import Expressions
from seisbench.compiler.graph import StepGraph, TimeLoop, make_stage
from seisbench.compiler.peaks import peaks
from seisbench.earth.acquisition import ricker
from seisbench.earth.band_limited import coarsest_interval, second_difference
from seisbench.machine.toolchain import c_source
from seisbench.machine.world import World, current_world
from seisbench.planning.plan import plan_case
from seisbench.workloads.build import NO_INPUTS, solve
from seisbench.workloads.solver.scales import as_integers, dither
from seisbench.workloads.workload import Inputs

SMALL = Case(
    problem="acoustic", shape=(40, 30), space_order=4, steps=150, threads=1, autotune="off"
)


def distance(found, expected):
    return np.linalg.norm(found.astype(float) - expected) / np.linalg.norm(expected.astype(float))


def both(case, inputs=NO_INPUTS):
    plans = (plan_case(case.replace(dtype=dtype)) for dtype in ("mixed", "float64"))
    return [solve(plan, World(), inputs) for plan in plans]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("machine", "flag"),
    [("x86_64", "-march=x86-64"), ("x86_64", "-march=haswell"), ("aarch64", "-O2"), (None, "-O2")],
)
def test_conversions_round_as_numpy_does(machine, flag):
    compiler, runner = ["gcc", "-march=native"], []
    if machine:
        compiler, runner = [f"{machine}-linux-gnu-gcc"], [f"qemu-{machine}", "-cpu", "max"]
        require(shutil.which(compiler[0]) and shutil.which(runner[0]), "qemu-user and a cross gcc")
    elif platform.machine() != "x86_64":
        compiler = ["gcc"]
    program = Path(__file__).with_name("conversions.c").read_text()
    Path("c.c").write_text(typedefs("mixed") + c_source("backends", "host/narrow.h") + program)
    subprocess.run([*compiler, flag, "-O2", "-static", "-w", "c.c", "-o", "c"], check=True)
    # With twelve bits, half of them are ties. They reach from below the subnormals to overflow.
    random = np.random.default_rng(0)
    given = np.ldexp(random.integers(-4096, 4096, 2**16), random.integers(-40, 8, 2**16))
    done = subprocess.run([*runner, "./c"], input=given.astype("f4").tobytes(), capture_output=True)
    with np.errstate(over="ignore"):
        rounded = given.astype(np.float16)
    assert np.isinf(rounded).any()
    expected = [[rounded, rounded.view(np.int16), rounded]] * 3
    np.testing.assert_array_equal(np.frombuffer(done.stdout, "f4").reshape(3, 3, -1), expected)


def test_a_uniform_coefficient_is_right_on_average_and_whole_numbers_stay():
    shifts = dither((range(-3, 13), range(100, 116), range(16)))
    for value in (1000.5, -0.3, 17.07):
        assert as_integers(np.array(value), 1.0, shifts).mean() == pytest.approx(value, abs=2e-3)
    assert (as_integers(np.array([[[-1.0]]]), 2.0**-14, shifts) == -(2**14)).all()


@pytest.mark.parametrize("strength", [1e-9, 1, 1e9])
def test_the_answer_does_not_depend_on_the_wavelets_size(strength):
    wavelet = strength * plan_case(SMALL).wavelet
    mixed, wide = both(SMALL, Inputs(wavelet=wavelet))
    assert 1e-4 < distance(mixed.traces["rec"], wide.traces["rec"]) < 0.01


@pytest.mark.slow
def test_the_answer_does_not_depend_on_the_models_size():
    """Centimetres and kilohertz put the memory variables of the rock and the layer far apart."""
    case = SMALL.replace(problem="viscoacoustic", scheme="physical", spacing=0.01, f0=2e4)
    mixed, wide = both(case)
    assert distance(mixed.traces["rec"], wide.traces["rec"]) < 0.01


def test_a_short_step_keeps_the_wave():
    """Two rounded levels would lose its velocity, as it changes by 0.6% a step."""
    mixed, wide = both(SMALL.replace(dt=0.1, steps=3000))
    assert distance(mixed.traces["rec"], wide.traces["rec"]) < 0.01


@pytest.mark.slow
def test_rounding_does_not_make_an_elliptical_rock_unstable():
    shape, case = SMALL.shape, SMALL.replace(problem="tti", task="model", shots=1, steps=3000)
    rock = {"vp": 2.0, "epsilon": 0.21, "delta": 0.21, "theta": 0.5}
    model = {name: np.full(shape, value) for name, value in rock.items()}
    case = case.replace(dtype="mixed", certify=False, shape=None)
    (gather,) = run_survey(case, model).traces["rec"]
    assert abs(gather[-500:]).max() < abs(gather).max()


def sea_over_rock(speed, **fields):
    """Water lies over a rock of this speed, and that over a faster one."""
    depth = np.broadcast_to(np.arange(SMALL.shape[-1]), SMALL.shape)
    vp = np.select([depth < 5, depth < 22], [1.5, speed], 2.5)
    return {"vp": vp, **{name: value * (depth >= 5) for name, value in fields.items()}}


@pytest.mark.slow
def test_rounding_does_not_set_a_weakly_elliptical_rock_drifting():
    model = sea_over_rock(1.6, epsilon=0.01, delta=0.01, theta=0.5)
    case = SMALL.replace(problem="tti", task="model", shots=1, steps=1500, shape=None)
    mixed, wide = (
        run_survey(case.replace(dtype=dtype, certify=False), model).traces["rec"]
        for dtype in ("mixed", "float64")
    )
    assert distance(mixed, wide) < 0.01


@pytest.mark.slow
def test_sparse_snapshots_do_not_alias_rounding_into_an_image():
    """Under Devito's scheme the residual lies in the very table that it is sent back from."""
    case = SMALL.replace(task="rtm", shots=1, steps=400, shape=None, smooth=60, snapshot_every=4)
    mixed, wide = (
        run_survey(case.replace(dtype=dtype, scheme="devito"), sea_over_rock(2.0))
        for dtype in ("mixed", "float64")
    )
    assert mixed.record.status == "ok", mixed.record.reason
    assert distance(mixed.fields["image"], wide.fields["image"]) < 0.02


def test_an_array_that_a_step_writes_twice_has_room_for_the_larger_value():
    expressions, (u, scratch) = Expressions(), (GridArray(ArrayRole.FORWARD, n) for n in "us")
    stages = (
        make_stage("", expressions, {scratch: expressions.product([expressions.load(a)], w)}, ())
        for a, w in ((u, 1e3), (scratch, 1e-9))
    )
    graph = StepGraph({"forward": TimeLoop(tuple(stages))}, 2, "mixed", 1)
    assert peaks(graph, {}, {}, {u: 2.0}) == pytest.approx({u: 2, scratch: 2e3})


@pytest.mark.parametrize(("f0", "dt"), [(4, 0.7), (20, 2.0)])
def test_the_filter_keeps_a_wave_to_the_last_sample_and_has_an_exact_transpose(f0, dt):
    plan = plan_case(SMALL.replace(scheme="physical", f0=f0, dt=dt, steps=2000))
    time, times = plan.time, dt * (np.arange(plan.time.rows) - plan.time.lead)
    filtered = time.to_traces("rec", coarsest_interval(plan.wavelet))
    waves = ricker(times[:, None] - times[-1] + np.linspace(0, 4e3 / f0, 30), f0)
    errors = np.linalg.norm(filtered(waves) - time.to_traces("rec")(waves), axis=0)
    assert errors.max() < 1e-3 * np.linalg.norm(waves[:, -1])
    ringing = np.sin(2 * np.pi * 5e-3 * f0 * times)[:, None]
    assert abs(filtered(ringing)[time.samples // 3 : time.samples // 2]).max() < 1e-3
    table, data = (np.random.default_rng(n).normal(size=(n, 2)) for n in (time.rows, time.samples))
    back = filtered.transposed()(data)
    assert np.sum(filtered(table) * data) == pytest.approx(np.sum(table * back), rel=1e-10)


@pytest.mark.parametrize(("f0", "dt"), [(4, 0.7), (20, 2.0)])
def test_the_second_difference_keeps_a_wave_up_to_an_eighth_of_a_period_from_the_end(f0, dt):
    times = dt * np.arange(2000)
    difference = second_difference(ricker(times - 500 / f0, f0), len(times))
    waves = ricker(times[:, None] - times[-1] + np.linspace(0, 4e3 / f0, 30), f0)
    expected = np.diff(waves, 2, axis=0)[: -round(1e3 / f0 / 8 / dt)]
    errors = np.linalg.norm(difference(waves)[1 : len(expected) + 1] - expected, axis=0)
    assert errors.max() < 0.02 * np.linalg.norm(expected[:, -1])
    ringing = np.sin(2 * np.pi * 8e-3 * f0 * times)[:, None]
    assert abs(difference(ringing)[700:1000]).max() < (2e-3 * np.pi * f0 * dt) ** 2


def gradient_in_windows(dtype):
    case = SMALL.replace(problem="viscoacoustic", shape=(70, 24), model="random", dtype=dtype)
    case = case.replace(
        task="fwi", shots=2, max_offset=200, aperture=100, boundary="sponge", nbl=10
    )
    result = run_survey(case.replace(schedule={"time_tile": 2}, smooth=60))
    if current_world().is_root:
        assert result.record.status == "ok", result.record.reason
        np.savez(dtype, **{n: each for n, each in result.fields.items() if "grad" in n})


@pytest.mark.slow
def test_two_ranks_give_the_gradient_of_float64_in_moving_windows():
    """Halos of 16 bits and of wide images travel, and each window has scales of its own."""
    call_in(__file__, "gradient_in_windows('mixed')", ranks=2)
    gradient_in_windows("float64")
    mixed, wide = np.load("mixed.npz"), np.load("float64.npz")
    assert len(wide) == 2 and all(distance(mixed[name], wide[name]) < 0.02 for name in wide)


@pytest.mark.slow
def test_a_halo_may_have_an_odd_number_of_values():
    (record,) = run_json("-P acoustic -d 41 41 -t 100 --dtype mixed -a off --topology 1 2", ranks=2)
    assert record["status"] == "ok" and all(rank["messages_s"] for rank in record["ranks"])
