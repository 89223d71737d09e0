"""The Python interface as a user has it."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import call_in, cli

import seisbench
from seisbench import Case, SeisbenchError, simulate
from seisbench.earth.acquisition import ricker
from seisbench.planning.plan import plan_case
from seisbench.results.store import load_fields, load_traces

SHAPE, STEPS, RECEIVERS = (23, 19), 80, 6
CASE = Case(
    problem="acoustic",
    nbl=4,
    space_order=4,
    dtype="float64",
    dt=1.5,
    steps=STEPS,
    f0=25,
    source=(205, 133),
    receivers=RECEIVERS,
    autotune="off",
    repeats=1,
)
VP = np.random.default_rng(0).uniform(2, 3, SHAPE)
TIMES = np.arange(-60.0, 61)
ZERO_PHASE = np.c_[TIMES, ricker(TIMES + 40, 25)]


def random(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def dot(first, second):
    return sum(np.vdot(first[name], second[name]) for name in first)


def check_dot_product(problem, **keys):
    case, model = CASE.replace(problem=problem, **keys), {"vp": VP}
    wavelet = random(plan_case(case, arrays=model).time.samples)
    traces = simulate(case, model, wavelet).traces
    data = {name: random(*values.shape) / values.std() for name, values in traces.items()}
    back = simulate(case.replace(operator="adjoint"), model, data=data or None).traces
    if traces:
        assert dot(traces, data) == pytest.approx(back["srca"][:, 0] @ wavelet, rel=1e-11)


def check_gradient(problem, wavelet=None, **keys):
    """Against a central difference, with every point changed, those on the edges too."""
    case, simulate = (
        CASE.replace(problem=problem, **keys),
        partial(seisbench.simulate, wavelet=wavelet),
    )
    if problem == "acoustic":
        start, names = {"m": VP**-2}, {"m": "grad"}
    else:
        start = {"lam": VP**2, "mu": VP**2 / 2, "rho": 1 + VP / 3}
        names = {name: f"grad_{name}" for name in start}

    def model(at):
        if problem == "acoustic":
            return {"vp": at["m"] ** -0.5}
        vp, vs = ((modulus / at["rho"]) ** 0.5 for modulus in (at["lam"] + 2 * at["mu"], at["mu"]))
        return {"vp": vp, "vs": vs, "rho": at["rho"]}

    def misfit(size):
        moved = {name: start[name] + size * change[name] for name in start}
        traces = simulate(case, model(moved)).traces
        return dot(traces, traces) / 2

    change = {
        name: values * random(*SHAPE, 3)[..., n] for n, (name, values) in enumerate(start.items())
    }
    residual = simulate(case, model(start)).traces
    result = simulate(
        case.replace(operator="jacobian_adjoint"), model(start), data=residual or None
    )
    difference = (misfit(1e-5) - misfit(-1e-5)) / 2e-5
    slope = simulate(case.replace(operator="jacobian"), model(start), perturbation=change).traces
    if result.fields:
        derivative = dot(change, {name: result.fields[names[name]] for name in start})
        assert derivative == pytest.approx(difference, rel=1e-6)
        assert derivative == pytest.approx(dot(slope, residual), rel=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("problem", ["acoustic", "elastic"])
def test_dot_product(problem):
    check_dot_product(problem)


@pytest.mark.slow
@pytest.mark.parametrize("problem", ["acoustic", "elastic"])
def test_the_gradient_is_the_misfits_derivative(problem):
    check_gradient(problem)


@pytest.mark.slow
def test_both_hold_on_four_ranks_with_arrays_on_rank_0():
    call_in(__file__, "check_dot_product('acoustic'); check_gradient('acoustic')", ranks=4)


@pytest.mark.slow
@pytest.mark.parametrize("problem", ["acoustic", "elastic"])
def test_both_hold_in_a_sponge_whose_faces_differ(problem):
    layer = {"boundary": "sponge", "top_nbl": 6, "bottom_nbl": 9, "source": (205, 333)}
    check_dot_product(problem, **layer)
    check_gradient(problem, **layer)


def check_both_between_steps(problem, sample_interval):
    check_dot_product(problem, sample_interval=sample_interval)
    check_gradient(problem, ZERO_PHASE, sample_interval=sample_interval)


@pytest.mark.slow
@pytest.mark.parametrize(("problem", "sample_interval"), [("acoustic", 0.7), ("elastic", 4)])
def test_both_hold_with_a_sample_interval_and_a_lead_in(problem, sample_interval):
    check_both_between_steps(problem, sample_interval)


@pytest.mark.slow
def test_they_do_so_on_three_ranks():
    call_in(__file__, "check_both_between_steps('acoustic', 4)", ranks=3)


@pytest.mark.parametrize("scheme", ["devito", "physical"])
def test_a_zero_phase_wavelet_gives_the_traces_of_a_delayed_one_earlier(scheme):
    early, late = (
        simulate(CASE.replace(scheme=scheme), {"vp": VP}, np.add(ZERO_PHASE, (delay, 0))).traces[
            "rec"
        ]
        for delay in (0, 40 * CASE.dt)
    )
    assert early.shape == late.shape == (STEPS + 2, RECEIVERS)
    assert abs(early[:-41] - late[40:-1]).max() < 1e-4 * abs(early).max()


@pytest.mark.slow
def test_every_sample_is_at_its_time_whatever_the_interval_and_the_length():
    case = CASE.replace(problem="elastic", f0=10, steps=120)
    longer = simulate(case.replace(steps=140), {"vp": VP}).traces
    for every in 1, 3:
        traces = simulate(case.replace(sample_interval=every * CASE.dt), {"vp": VP}).traces
        for kind, values in longer.items():
            assert abs(traces[kind] - values[:121:every]).max() < 1e-4 * abs(values).max()


@pytest.mark.slow
@pytest.mark.parametrize("operator", ["forward", "jacobian_adjoint"])
def test_the_reference_gives_the_same_arrays(operator):
    case = CASE.replace(operator=operator, scheme="devito")
    tuned, reference = (
        simulate(case.replace(variant=variant), {"vp": VP}, random(STEPS + 2))
        for variant in ("tuned", "reference")
    )
    for name, values in (tuned.traces | tuned.fields).items():
        found = (reference.traces | reference.fields)[name]
        assert np.abs(found - values).max() < 1e-8 * np.abs(values).max()


def test_an_array_is_the_same_model_as_its_file_in_any_unit():
    np.save("vp.npy", VP)
    from_file = simulate(CASE.replace(field={"vp": "vp.npy"}))
    given = simulate(CASE.replace(model="layered"), {"vp": 1000 * VP})
    assert given.fields["u"].shape == SHAPE
    np.testing.assert_allclose(given.fields["u"], from_file.fields["u"], rtol=0, atol=1e-10)
    assert not Path("results").exists()


def test_a_field_is_the_physical_grid_with_depth_last():
    """A receiver on a node reads that node; the last sample that it takes is one step old."""
    np.savetxt("one.txt", [[17 * 20, 3 * 20]])
    case = CASE.replace(receivers="one.txt")
    field = simulate(case, {"vp": VP}).fields["u"]
    trace = simulate(case.replace(steps=STEPS + 1), {"vp": VP}).traces["rec"]
    assert field[17, 3] == trace[-1, 0] != 0


def test_run_stores_what_it_is_asked_to_save():
    case = CASE.replace(shape=SHAPE, scheme="physical")
    expected = simulate(case)
    seisbench.run(case)
    assert not Path("results").exists()
    record = seisbench.run(case.replace(save_traces=True))
    assert (load_traces("results", record.id)["rec"] == expected.traces["rec"]).all()
    record = seisbench.run(case.replace(save_fields=True), output="mine.h5")
    assert (load_fields("mine.h5", record.id)["u"] == expected.fields["u"]).all()
    assert not load_traces("mine.h5", record.id)


def test_a_run_on_arrays_is_not_replayed_without_them():
    record = simulate(CASE, {"vp": VP}, output="out.h5").record
    assert record.inputs["vp"].sha256 != simulate(CASE, {"vp": VP + 0.1}).record.inputs["vp"].sha256
    assert "took vp from Python" in cli("run --config out.h5", status=2).stderr


@pytest.mark.parametrize(
    ("operator", "arguments", "words"),
    [
        ("forward", {"model": VP}, "model must name its fields"),
        ("forward", {"model": {"vpp": VP}}, "did you mean vp"),
        ("forward", {"model": {"vp": VP[0]}}, "two or three axes"),
        ("forward", {"model": {"vp": VP - 2.5}}, "must be above 0"),
        ("forward", {"model": {"vp": VP.astype(complex)}}, "real numbers"),
        ("forward", {"wavelet": np.ones(5)}, "5 values but the traces have 82"),
        ("forward", {"data": np.ones((82, 6))}, "forward takes no data"),
        ("adjoint", {"data": np.ones((6, 82))}, r"give \(sample, receiver\), \(82, 6\)"),
        ("adjoint", {"data": {"rec1": np.ones((82, 6))}}, "did you mean rec"),
        ("adjoint", {"data": np.full((82, 6), np.nan)}, "give finite values"),
        ("jacobian", {"perturbation": {"vp": VP}}, "choose from m"),
    ],
)
def test_mistakes_are_named(operator, arguments, words):
    with pytest.raises(SeisbenchError, match=words):
        simulate(CASE.replace(operator=operator), **{"model": {"vp": VP}, **arguments})
