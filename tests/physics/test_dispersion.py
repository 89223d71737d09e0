"""Fitted weights and time correction, against exact waves and against their own transposes."""

from pathlib import Path

import numpy as np
import pytest
from exact_waves import PLAIN, in_a_uniform_medium, shot, worst
from helpers import cli, run_json

import seisbench
from seisbench import Case
from seisbench.backends.lowered import graph_for
from seisbench.earth.acquisition import ricker
from seisbench.earth.band_limited import joined
from seisbench.earth.time_dispersion import for_the_steps, from_the_steps, steps_beyond
from seisbench.errors import SeisbenchError
from seisbench.physics.registry import BUILT_IN, find_equation
from seisbench.physics.stencils import Stencils
from seisbench.planning.plan import plan_case

BOTH = {"weights": "fitted", "time_correction": True}
ROCK = {"vp": 2.0, "vs": 1.2, "rho": 1.8, "qp": 40.0, "qs": 25.0}
ROCK |= {"epsilon": 0.1, "delta": 0.1, "gamma": 0.1, "theta": 0.6, "phi": 0.4}
SMALL = Case(problem="acoustic", shape=(24, 20), spacing=(25, 20), nbl=6, f0=10, tn=300, **PLAIN)
SMALL = SMALL.replace(space_order=4, dtype="float64", source=(231, 147), receivers=7, **BOTH)
WAVENUMBERS = np.linspace(1e-3, np.pi, 30001)[:, None]


def noise(shape):
    return np.random.default_rng(np.prod(shape)).normal(size=shape)


def slow_but(first, others):
    return [
        first,
        *(pytest.param(each, marks=pytest.mark.slow) for each in others if each != first),
    ]


def response(weights, function, offset=0.0):
    return 2 * function(WAVENUMBERS * (np.arange(1, len(weights) + 1) - offset)) @ weights


@pytest.mark.parametrize("order", [2, 4, 8, 16])
@pytest.mark.parametrize("points", [1, 7, 12, 40, 1e4])
def test_fitted_weights_keep_what_stability_rests_on(order, points):
    stencils = Stencils(order, points)
    second = response(stencils.second, lambda phase: 2 * np.sin(phase / 2) ** 2)
    assert second.min() > 0
    assert (response(stencils.centred, np.sin) ** 2 <= second).all()
    assert abs(response(stencils.midpoint, np.cos, 0.5)).max() <= 1
    assert stencils.fastest**2 == pytest.approx(second.max())


def test_on_a_very_fine_grid_fitted_weights_are_taylors():
    assert Stencils(8, 1000).staggered == pytest.approx(Stencils(8).staggered, rel=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_transforms_undo_a_thousand_steps_of_exact_leapfrog(dtype):
    """The pulse is 14 steps a period, and the record ends in the middle of it."""
    rows, origin, delay = 1025 + steps_beyond(1025), 10, 1000
    times = 7.0 * (np.arange(rows) - origin)
    fed = for_the_steps(rows, origin, 0, dtype)(ricker(times, 10)[:, None])
    true = 2 * np.sin(np.pi * np.fft.rfftfreq(8 * rows))[:, None]
    heard = np.fft.irfft(np.fft.rfft(fed, 8 * rows, 0) * np.exp(-1j * true * delay), axis=0)[:rows]
    expected = ricker(times - 7.0 * delay, 10)[:1025]
    corrected = from_the_steps(rows, origin, origin, rows, dtype)(heard.astype(dtype))
    assert abs(corrected[:1025, 0] - expected).max() < 1e-4
    assert abs(heard[:1025, 0] - expected).max() > 0.5


@pytest.mark.parametrize("interval", [None, 1.3, 9])
def test_the_map_of_many_traces_is_that_of_few_and_has_its_transpose(interval):
    time = plan_case(SMALL.replace(problem="elastic", sample_interval=interval)).time
    chain = time.to_traces("rec2")
    table, data = noise((time.rows, 3)), noise((time.samples, 3))
    for each in (chain, joined(chain, time.samples, "float64")):
        assert each(table) == pytest.approx(chain(table), abs=1e-12)
        there, back = np.vdot(each(table), data), np.vdot(table, each.transposed()(data))
        assert there == pytest.approx(back, rel=1e-12)


def far_error(problem, medium=ROCK, **keys):
    """Of the worst trace, up to 15 wavelengths of 9 points away, at the stable step."""
    offsets = np.array([[3003.0, 4.1], [2400.2, 303.9], [1005.5, -190.4]])
    model = {name: np.full((180, 50), medium[name]) for name in find_equation(problem).needs}
    source, keys = np.array([443.0, 551.7]), {"tn": 1760, "sample_interval": 8, **keys}
    if problem == "tti":
        keys["nbl"] = 100  # so that no echo comes from the bottom of so thin a model
    traces = shot(problem, model, 22, source.tolist(), source + offsets, **keys)
    exact = in_a_uniform_medium(problem, medium, offsets, 221, 8)
    return max(worst(traces[name], exact[name]) for name in exact)


@pytest.mark.parametrize("problem", slow_but("acoustic", ["acoustic_sa", "tti", "elastic"]))
def test_far_traces_on_a_coarse_grid_at_the_stable_step_are_exact_ones(problem):
    assert far_error(problem, space_order=8 if "acoustic" in problem else 12, **BOTH) < 0.02


def test_neither_cure_is_enough_alone():
    assert far_error("acoustic", time_correction=True) > 0.02
    assert far_error("acoustic", weights="fitted") > 0.2


@pytest.mark.slow
def test_tilted_rock_on_a_coarse_grid_at_the_stable_step_gives_the_sum_of_its_plane_waves():
    """The exact solution's source repeats every 2 km, so the receivers are near."""
    source, offsets = np.array([443.0, 451.7]), np.array([[353.0, 4.1], [-240.2, 303.9]])
    model = {name: np.full((50, 50), ROCK[name]) for name in find_equation("elastic_tti").needs}
    exact = in_a_uniform_medium("elastic_tti", ROCK, offsets, 71, 8)

    def error(**keys):
        keys |= {"tn": 560, "sample_interval": 8}
        traces = shot("elastic_tti", model, 18, [*source], source + offsets, **keys)
        return max(worst(traces[name], exact[name]) for name in exact)

    assert error(**BOTH) < 0.02 < error()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "q"), [("viscoacoustic", 10), ("viscoacoustic", 40), ("viscoelastic", 40)]
)
def test_under_attenuation_the_correction_leaves_about_one_part_in_q_of_the_error(problem, q):
    """By the trapezoidal rule, the phase errs by up to 3/2Q of what the leapfrog step would."""
    lossy, keys = ROCK | {"qp": q, "qs": q}, {"space_order": 12, "weights": "fitted"}
    before = far_error(problem, lossy, **keys)
    assert far_error(problem, lossy, **keys, time_correction=True) < 1.5 / q * before


def earth(problem, shape=SMALL.shape):
    """Rough rock under water."""
    random = np.random.default_rng(0)
    rock = {
        name: ROCK[name] * random.uniform(0.9, 1, shape) for name in find_equation(problem).needs
    }
    rock |= {"delta": rock["epsilon"] / 2} if "delta" in rock else {}
    for name, value in {"vp": 1.5, "vs": 0, "epsilon": 0, "delta": 0, "theta": 0}.items():
        rock.get(name, np.empty(shape))[:, :4] = value
    return rock


@pytest.mark.parametrize("problem", slow_but("acoustic", BUILT_IN))
def test_dot_tests_hold_to_rounding(problem):
    """The adjoint's plan has the Ricker wavelet's lead-in, and the forward one has none."""
    case, model = SMALL.replace(problem=problem, free_surface=True), earth(problem)
    if problem == "acoustic":
        Path("guns.csv").write_text("x,z,delay\n0,0,0\n31,5,40\n")
        case = case.replace(source_array="guns.csv", receivers=200, sample_interval=8)
    wavelet = noise(plan_case(case, arrays=model).time.samples)
    traces = seisbench.simulate(case, model, wavelet).traces
    data = {name: noise(each.shape) * each.std() ** -1 for name, each in traces.items()}
    back = seisbench.simulate(case.replace(operator="adjoint"), model, data=data).traces["srca"]
    there = sum(np.vdot(traces[name], data[name]) for name in data)
    assert np.vdot(wavelet, back) == pytest.approx(there, rel=1e-10)


@pytest.mark.parametrize("problem", slow_but("acoustic", ["viscoacoustic"]))
def test_a_gradient_is_the_misfits_slope_while_the_weights_are_held(problem):
    model = earth(problem)
    case = SMALL.replace(problem=problem, dt=4, fit_wavelength=170, sample_interval=6)

    def traces(vp):
        return seisbench.simulate(case, model | {"vp": vp}).traces["rec"]

    observed, vp = traces(1.1 * model["vp"]), model["vp"]
    gradient = case.replace(operator="jacobian_adjoint")
    found = seisbench.simulate(gradient, model, data=traces(vp) - observed).fields
    by_vp = found["grad"] * -2 / vp**3 if "grad" in found else found["grad_kappa"] * 2 * vp
    change = 1e-6 * noise(vp.shape)
    up, down = (np.sum((traces(vp + sign * change) - observed) ** 2) for sign in (1, -1))
    assert np.vdot(by_vp * model.get("rho", 1), change) == pytest.approx((up - down) / 4, rel=1e-6)


def test_weights_follow_the_wavelet_the_grid_and_the_model_unless_they_are_held():
    case, vp = SMALL.replace(space_order=8, spacing=10, source=None), np.full(SMALL.shape, 2.0)

    def weights(case, vp=vp):
        return plan_case(case, arrays={"vp": vp}).setting.stencils.second

    times = np.arange(300.0)
    np.savetxt("high.txt", np.c_[times, ricker(times, 20)])
    others = [weights(case.replace(wavelet="high.txt")), weights(case.replace(spacing=12))]
    assert weights(case) not in [*others, weights(case, 0.8 * vp)]
    assert weights(case, 1.001 * vp) == weights(case)
    held = plan_case(case, arrays={"vp": vp}).case.fit_wavelength
    assert weights(case.replace(fit_wavelength=held), 0.8 * vp) == weights(case)


def test_a_record_holds_its_weights_and_replays_with_them():
    flags = "-P acoustic -d 40 30 -so 4 --weights fitted --time-correction -a off"
    (record,) = run_json(f"{flags} -o out.h5")
    assert (record["status"], record["case"]["scheme"]) == ("ok", "physical")
    stencils = Stencils(4, record["case"]["fit_wavelength"] / 20)
    assert record["fitted_weights"]["second"] == pytest.approx(stencils.second)
    assert run_json("--config out.h5")[0]["norms"] == record["norms"]
    (plain,) = run_json("--config out.h5 --weights taylor --dry-run")
    assert plain["case"]["fit_wavelength"] is None


@pytest.mark.slow
@pytest.mark.parametrize("problem", ["acoustic", "acoustic_sa", "tti", "elastic"])
def test_fitted_weights_cost_no_more_arithmetic(problem):
    def operations(weights):
        case = Case(problem=problem, shape=(30, 30), space_order=8, scheme="physical", nbl=0)
        graph = graph_for(plan_case(case.replace(weights=weights)))
        return sum(stage.flops for stage in graph.loops["forward"].stages)

    assert operations("fitted") <= operations("taylor")


@pytest.mark.slow
@pytest.mark.parametrize("problem", ["acoustic", "tti", "elastic_tti"])
def test_noise_does_not_grow_at_the_default_step(problem):
    """With an upright axis, a fit that broke a bound would grow tenfold in a few hundred steps."""
    rock = ROCK | {"epsilon": 0.3, "theta": 0.0 if problem == "tti" else 0.8}
    model = {name: np.full((40, 40), rock[name]) for name in find_equation(problem).needs}
    case = Case(problem=problem, weights="fitted", nbl=0, f0=10, steps=6000, receivers=9, **PLAIN)
    wavelet = np.zeros(plan_case(case, arrays=model).time.samples)
    wavelet[:200] = np.diff(noise(202) * np.hanning(202), 2)
    result = seisbench.simulate(case, model, wavelet)
    traces = next(iter(result.traces.values()))
    assert result.record.status == "ok" and traces[-1000:].std() < 3 * traces[300:1300].std()


@pytest.mark.slow
def test_devitos_loops_and_two_ranks_give_the_same_answer():
    flags = "-P acoustic_sa -d 41 30 --weights fitted --time-correction --dtype float64 -a off"
    (own,) = run_json(f"{flags} --free-surface")
    (other,) = run_json(f"{flags} --free-surface --backend devito", ranks=2)
    assert other["status"] == "ok" and other["norms"] == pytest.approx(own["norms"], rel=1e-10)


PLUG_IN = """
from seisbench.physics import Tap, WaveEquation

class Scalar(WaveEquation):
    is_leapfrog = True
    def fields(self): return ["u"]
    def stable_step(self, peak): return 0.554 * min(self.setting.spacing) / peak["vp"]
    def coefficients(self, medium): return {"c": (self.setting.dt * medium["vp"]) ** 2}
    def source(self): return [Tap("u", scale="c")]
    def receivers(self): return {"rec": [Tap("u")]}
    def step(self, s):
        u = s.field("u")
        s.update({"u": 2 * u - s.previous("u") + s.coefficient("c") * u.laplace})
"""


def test_a_plug_in_gets_the_weights_and_a_step_that_they_bear():
    """Its own rule is at the limit of Taylor's weights."""
    Path("scalar.py").write_text(PLUG_IN)
    case = SMALL.replace(space_order=8, nbl=0, spacing=25, tn=2000, model="constant")
    own = seisbench.simulate(case.replace(problem="scalar.py"))
    built_in = seisbench.simulate(case.replace(dt=own.record.metrics.dt_ms))
    assert own.record.status == "ok" and worst(own.traces["rec"], built_in.traces["rec"]) < 1e-9


def test_the_warning_on_points_a_wavelength_follows_the_weights():
    case = Case(problem="acoustic", model="constant", shape=(30, 30), space_order=4, spacing=47)
    warned = [
        any("points a wavelength" in each for each in plan_case(case.replace(weights=w)).warnings)
        for w in ("taylor", "fitted")
    ]
    assert warned == [True, False]


def test_the_default_step_is_shortened_where_the_correction_would_cut_the_wavelet():
    case = Case(problem="acoustic", shape=(30, 30), spacing=100, time_correction=True)
    assert 2 * np.pi * 0.0276 * plan_case(case).dt == pytest.approx(1.6, rel=0.03)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"scheme": "devito"}, "for the physical scheme"),
        ({"variant": "reference", "nbl": 10}, "use --variant tuned"),
        ({"time_order": 4}, "would add an error"),
        ({"spacing": 100, "dt": 12}, "would cut off a wavelet"),
        ({"weights": "taylor", "fit_wavelength": 100}, "give --weights fitted"),
        ({"problem": "undeclared.py"}, "set is_leapfrog"),
    ],
)
def test_what_would_be_wrong_is_refused(keys, cause):
    Path("undeclared.py").write_text(PLUG_IN.replace("is_leapfrog = True", ""))
    with pytest.raises(SeisbenchError, match=cause):
        plan_case(SMALL.replace(**keys))


@pytest.mark.slow
def test_the_correctness_sweep_takes_both():
    flags = "-P viscoacoustic --weights fitted --time-correction --check adjoint,gradient,analytic"
    said = cli(f"test {flags} --ranks 1")
    assert " 0 failed" in said.stdout + said.stderr
