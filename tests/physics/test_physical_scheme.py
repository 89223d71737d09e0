"""The physical scheme, with nothing fitted, against exact waves and against itself."""

import numpy as np
import pytest
from exact_waves import F0, PLAIN, in_a_uniform_medium, over_a_sea_floor, shot, worst
from helpers import call_in, require_pocl

import seisbench
from seisbench import Case
from seisbench.earth.acquisition import ricker
from seisbench.machine.world import current_world
from seisbench.physics.registry import BUILT_IN, find_equation
from seisbench.planning.plan import plan_case

pytestmark = pytest.mark.slow

ROCK = {"vp": 2.0, "vs": 1.2, "rho": 1.8, "qp": 20.0, "qs": 12.0}
ROCK |= {"epsilon": 0.2, "delta": 0.2, "gamma": 0.1, "theta": 0.6, "phi": 0.4}
WATER = {"vp": 1.5, "vs": 0.0, "rho": 1.0}
SEA_BED = {"vp": 3.0, "vs": 3**0.5, "rho": 2.0}
SOURCE = np.array([343.0, 351.7])
OFFSETS = np.array([[250.3, 4.1], [-171.2, 203.9], [155.5, -190.4], [3.3, -260.8], [190, 190]])


def uniform(problem, shape=(70, 70)):
    return {name: np.full(shape, ROCK[name]) for name in find_equation(problem).needs}


def in_rock(problem, offsets=OFFSETS, source=SOURCE, **keys):
    keys = {"tn": 500, "dt": 0.5, "sample_interval": 2, **keys}
    return shot(problem, uniform(problem), 10, source.tolist(), source + offsets, **keys)


def two_layers(upper, lower, shape, first):
    is_upper = np.broadcast_to(np.arange(shape[-1]) < first, shape)
    return {name: np.where(is_upper, upper[name], lower[name]) for name in upper}


@pytest.mark.parametrize("problem", BUILT_IN)
def test_traces_between_the_nodes_are_the_greens_function(problem):
    traces = in_rock(problem)
    exact = in_a_uniform_medium(problem, ROCK, OFFSETS, 251, 2)
    assert max(worst(traces[name], exact[name]) for name in exact) < 0.01


@pytest.mark.parametrize("depth", [150, 15])
def test_a_shot_that_runs_far_along_the_default_sponge_has_no_echo(depth):
    """With the same points above or below as at the sides, the far trace is off by a tenth."""
    source, offsets = np.array([900.0, 20]), np.array([[1500.0, 20], [3000, 20]])
    keys = {"tn": 1600, "sample_interval": 4, "weights": "fitted", "time_correction": True}
    traces = shot("tti", uniform("tti", (240, depth)), 20, [*source], source + offsets, **keys)
    assert worst(traces["rec"], in_a_uniform_medium("tti", ROCK, offsets, 401, 4)["rec"]) < 0.02


def test_under_a_free_surface_the_bottom_of_a_thin_model_has_no_echo():
    """The ghost all but cancels the direct wave, so that any echo stands out."""
    source, offsets = np.array([900.0, 40]), np.array([[1500.0, 0], [3000, 0]])
    keys = {"tn": 1600, "sample_interval": 4, "free_surface": True}
    thin, deep = (
        shot("tti", uniform("tti", (240, depth)), 20, [*source], source + offsets, **keys)["rec"]
        for depth in (15, 150)
    )
    assert worst(thin, deep) < 0.02


def test_the_sides_of_a_narrow_model_are_as_thick_as_the_bottom_of_a_thin_one():
    def layer(shape):
        case = Case(problem="tti", scheme="physical", shape=shape, f0=10, tn=3000)
        return plan_case(case).setting

    narrow, thin = layer((400, 20, 400)), layer((400, 20))
    assert narrow.nbl == thin.bottom_nbl > 1.5 * thin.nbl


def test_a_point_source_in_three_dimensions_has_the_stated_amplitude():
    source, offsets = np.array([47.0, 52, 41]), np.array([[150.3, 14.1, 33.3], [90.2, 101.9, 112]])
    model = uniform("acoustic", (18, 16, 16))
    keys = {"tn": 320, "dt": 1, "nbl": 10}
    traces = shot("acoustic", model, (14, 12, 13), source.tolist(), source + offsets, **keys)["rec"]
    distances = np.linalg.norm(offsets, axis=1)
    arrivals = np.arange(321.0)[:, None] - distances / ROCK["vp"]
    assert worst(traces, ricker(arrivals, 10) / (4 * np.pi * distances)) < 0.01


def test_moving_source_and_receiver_by_half_a_cell_changes_nothing():
    def trace(shift):
        source = np.array([200.0, 300]) + shift
        return shot(
            "acoustic",
            uniform("acoustic"),
            20,
            source.tolist(),
            [np.add(source, (600, 200))],
            tn=600,
        )

    assert worst(trace(10)["rec"], trace(0)["rec"]) < 0.01


@pytest.mark.parametrize(("problem", "kind"), [("viscoacoustic", "rec"), ("viscoelastic", "rec2")])
def test_the_p_wave_has_the_models_q_at_f0(problem, kind):
    """The spectral ratio of two receivers gives the complex wavenumber, and so the modulus."""
    near, far = 400, 600
    traces = in_rock(problem, np.array([[near, 0], [far, 0]]), np.array([43.0, 351.7]), tn=800)[
        kind
    ]
    at_f0 = np.exp(-2j * np.pi * F0 * 2 * np.arange(len(traces))) @ traces
    lossless = 2 * np.pi * F0 / ROCK["vp"]
    ratio = at_f0[1] / at_f0[0] * np.sqrt(far / near) * np.exp(1j * lossless * (far - near))
    modulus = (lossless + 1j * np.log(ratio) / (far - near)) ** -2
    assert modulus.real / modulus.imag == pytest.approx(ROCK["qp"], rel=0.05)


@pytest.mark.parametrize("problem", ["acoustic_sa", "viscoelastic"])
def test_typing_the_default_step_changes_nothing(problem):
    keys = {"dt": None, "sample_interval": None, "tn": 300}
    case = Case(problem=problem, scheme="physical", spacing=10, space_order=8)
    step = plan_case(case, arrays=uniform(problem)).dt
    default, typed = in_rock(problem, **keys), in_rock(problem, **keys | {"dt": step})
    for name, traces in default.items():
        assert (len(traces) - 1) * step == pytest.approx(300, abs=step)
        np.testing.assert_array_equal(typed[name], traces)


def smooth_earth(problem, spacing):
    x, z = spacing * np.indices((1200 // spacing + 1, 800 // spacing + 1))
    inside = (np.sin(np.pi * x / 1200) * np.sin(np.pi * z / 800)) ** 2
    bump = inside * (np.tanh((z - 400 - 0.2 * (x - 600)) / 40) + np.sin(x / 90) / 4)
    earth = {name: value * (1 + 0.2 * bump) for name, value in ROCK.items()}
    return {name: earth[name] for name in find_equation(problem).needs}


@pytest.mark.parametrize("problem", BUILT_IN)
def test_data_do_not_depend_on_the_grid_or_the_step(problem):
    receivers = np.c_[np.linspace(403, 1103, 8), np.linspace(53, 703, 8)]

    def data(spacing, dt):
        earth, keys = smooth_earth(problem, spacing), {"tn": 1000, "sample_interval": 2}
        return shot(problem, earth, spacing, (205, 133), receivers, dt=dt, **keys)

    coarse, fine = data(10, 0.5), data(8, 0.3)
    assert max(worst(coarse[name], fine[name]) for name in fine) < 0.01


@pytest.mark.parametrize("problem", BUILT_IN)
def test_a_default_survey_has_no_echoes(problem):
    """The same shots far from any edge are the truth."""
    case = Case(problem=problem, task="model", shots=2, spacing=10, tn=900, **PLAIN)
    speeds = np.tile(np.repeat([1.5, 2.5, 3.5], 16), (80, 1))
    gathers = seisbench.run_survey(case, {"vp": speeds}).traces
    margin = 190
    for name in ("source_positions", "receiver_positions"):
        np.save(name, gathers.pop(name) + 10 * margin)
    boundless = case.replace(
        shots="source_positions.npy", receivers="receiver_positions.npy", nbl=0, boundary="sponge"
    )
    truth = seisbench.run_survey(boundless, {"vp": np.pad(speeds, margin, "edge")}).traces
    for name, traces in gathers.items():
        error = max(map(worst, traces.astype(float), truth[name].astype(float)))
        assert error < (0.05 if problem == "tti" else 0.01)


def test_the_cpml_follows_a_wavelet_of_one_hertz():
    """It is the same experiment as one at 10 Hz, on a grid and with a step ten times as large."""

    def traces(scale):
        times = scale * np.arange(0.0, 250, 2)
        wavelet, receivers = np.c_[times, ricker(times, 10 / scale)], scale * np.array([[650, 20]])
        keys = {"tn": 900 * scale, "dt": 2 * scale, "nbl": 5}
        model, source = uniform("acoustic"), [40 * scale, 20 * scale]
        return shot("acoustic", model, 10 * scale, source, receivers, wavelet, **keys)["rec"]

    assert worst(traces(10), traces(1)) < 1e-4


@pytest.mark.parametrize(("spacing", "allowed"), [(5, 0.1), (2.5, 0.04)])
def test_waves_along_a_sea_floor_converge_at_order_eight(spacing, allowed):
    first, offsets, heights = int(120 / spacing), np.arange(100.0, 601, 100), (50, 10)
    model = two_layers(WATER, SEA_BED, (int(800 / spacing), int(200 / spacing)), first)
    source, receiver = (first - 0.5) * spacing - np.array(heights)
    receivers, keys = np.c_[100 + offsets, 0 * offsets + receiver], {"sample_interval": 2}
    traces = shot("elastic", model, spacing, (100, source), receivers, tn=700, **keys)["rec1"]
    assert worst(traces, over_a_sea_floor(WATER, SEA_BED, offsets, heights, 351, 2)) < allowed


@pytest.mark.parametrize("problem", ["acoustic_sa", "elastic", "viscoelastic", "viscoacoustic"])
def test_the_default_step_is_stable_in_air_over_rock(problem):
    air, rock = {"vp": 0.34, "vs": 0.0, "rho": 0.0012}, {"vp": 4.0, "vs": 2.3, "rho": 2.6}
    model = two_layers(air, rock, (40, 40), 12)
    for name, values in model.items():
        values[15:25, 5:12] = rock[name]  # a hill, whose corners are the worst case
    model = {name: model[name] for name in find_equation(problem).needs if name in model}
    model["rho"] = model["rho"], "g/cm3,as-is"
    traces = next(iter(shot(problem, model, 10, (200, 200), [[120, 160]], tn=2500).values()))
    assert abs(traces[len(traces) // 2 :]).max() < 0.05 * abs(traces).max()


@pytest.mark.parametrize("top", [{"vp": 0.8, "vs": 0.3, "rho": 1.6}, WATER], ids=["land", "sea"])
def test_the_cpml_does_not_feed_the_waves_that_layers_guide(top):
    """Hard rock over soft is a plate, some of whose waves run against their phase."""
    hard, soft = {"vp": 5.0, "vs": 2.9, "rho": 2.6}, {"vp": 2.0, "vs": 0.7, "rho": 2.0}
    layers = [top] * 4 + [hard] * 12 + [soft] * 6 + [hard] * 18
    model = {name: np.tile([layer[name] for layer in layers], (24, 1)) for name in top}
    keys = {"tn": 8000, "free_surface": True}
    traces = abs(shot("elastic", model, 10, (100, 130), [[50, 20], [150, 180]], **keys)["rec1"])
    first, second, _, last = (part.max() for part in np.array_split(traces, 4))
    assert last < second < first


@pytest.mark.parametrize(("problem", "kind"), [("viscoacoustic", "rec"), ("elastic", "rec2")])
def test_a_point_in_rock_takes_nothing_from_the_air_above(problem, kind):
    """Within the rock, a trace is smooth in the depths of its source and its receiver."""
    model = two_layers({"vp": 0.34, "vs": 0.0, "rho": 0.1}, SEA_BED, (50, 30), 10)
    model = {name: model[name] for name in find_equation(problem).needs if name in model}

    def traces(depth):
        receivers = [[400, 100], [400, 105], [400, 110]]
        return shot(problem, model, 10, (100, depth), receivers, tn=350)[kind]

    above, between, below = map(traces, (100, 105, 110))
    assert worst(between, (above + below) / 2) < 0.02
    assert worst(between[:, 1:2], between[:, ::2].mean(axis=1, keepdims=True)) < 0.02


def test_a_distant_coast_changes_nothing_in_the_water():
    def traces(has_coast):
        model = two_layers(WATER, SEA_BED, (120, 30), 20)
        for name, values in model.items():
            values[-1, 0] = SEA_BED[name] if has_coast else WATER[name]
        keys = {"tn": 400, "free_surface": True, "nbl": 30}
        return shot("elastic", model, 10, (200, 3), [[400, 4], [400, 100]], **keys)

    coastal, open_sea = traces(True), traces(False)
    assert max(worst(coastal[name], open_sea[name]) for name in open_sea) < 0.01


def test_smoothing_leaves_the_sea_as_it_is():
    model = two_layers(WATER, SEA_BED, (50, 40), 12)
    for name, values in model.items():
        values[30:, 12:16] = WATER[name]
    model["vp"][:, 26:] = 3.6
    case = Case(problem="elastic", task="fwi", shots=1, spacing=10, tn=500, nbl=6, **PLAIN)
    fields = seisbench.run_survey(case.replace(boundary="sponge"), model).fields
    sea = model["vs"] == 0
    assert (fields["vp"][sea] == 1.5).all()
    assert 3.0 <= fields["vp"][~sea].min() < fields["vp"][0, 25] < fields["vp"][0, 26] < 3.4
    assert not fields["grad_mu"][sea].any()
    assert fields["grad_mu"][~sea].all()


def gradient_is_the_derivative(problem, **keys):
    """Under a sloping sea floor, with a free surface, and with sinc weights in the layer."""
    shape, random = (26, 24), np.random.default_rng(0)
    equation = find_equation(problem)
    is_sea = np.arange(shape[1]) < 5 + np.arange(shape[0])[:, None] // 5
    earth = {name: ROCK[name] * random.uniform(0.9, 1.1, shape) for name in equation.needs}
    earth |= {"delta": earth["epsilon"] / 2} if "delta" in earth else {}
    earth |= {"vs": earth["vs"] * ~is_sea} if "vs" in earth else {}
    np.save(f"receivers{current_world().rank}", random.uniform(1, 229, (9, 2)))
    case = Case(problem=problem, spacing=10, source=(13, 27), receivers="receivers0.npy", **PLAIN)
    case = case.replace(dtype="float64", free_surface=True, nbl=6, f0=25, dt=1, tn=160)
    case = case.replace(sample_interval=2.5, certify=True, **keys)
    current_world().barrier()

    def run(model, operator="forward", **inputs):
        given = model | {"vp": (model["vp"], "km/s,as-is")}
        result = seisbench.simulate(case.replace(operator=operator), given, **inputs)
        assert result.record.status == "ok", result.record.reason
        return result

    plan = plan_case(case.replace(scheme="physical"), arrays=earth)
    data = {name: random.normal(size=(65, 9)) for name in plan.equation.receivers()}
    moved = [name for name in ("vp", "vs", "rho") if name in earth]
    change = {name: 1e-5 * earth[name] * random.uniform(-1, 1, shape) for name in moved}
    ends = [earth | {name: earth[name] + way * change[name] for name in moved} for way in (1, -1)]
    above, below = map(plan.equation.parameters, ends)
    step = {name: (above[name] - below[name]) / 2 for name in above}
    gradient = run(earth, "jacobian_adjoint", data=data).fields
    born, ahead, behind = run(earth, "jacobian", perturbation=step), run(ends[0]), run(ends[1])
    if current_world().is_root:
        slope = sum(np.vdot(gradient[plan.equation.label("gradient", n)], step[n]) for n in step)
        assert slope == pytest.approx(sum(np.vdot(data[n], born.traces[n]) for n in data), 1e-10, 0)
        difference = sum(np.vdot(data[n], ahead.traces[n] - behind.traces[n]) for n in data) / 2
        assert slope == pytest.approx(difference, 1e-6, 0)


def test_the_gradient_is_exact_in_tilted_rock_under_the_sea():
    gradient_is_the_derivative("elastic_tti")


def test_the_gradient_is_exact_on_three_ranks_where_the_sea_floor_enters_a_cpml():
    """`seisbench test` does the other problems on two ranks, in models without a fluid."""
    call_in(__file__, "gradient_is_the_derivative('elastic')", ranks=3)


def test_a_gradient_is_exact_on_opencl():
    """An elastic one is held against the CPU's in `test_elastic_tti.py`."""
    require_pocl()
    gradient_is_the_derivative("tti", boundary="sponge", backend="opencl", device="emulated")
