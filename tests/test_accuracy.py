"""The cheapest grid for an error, held against exact solutions."""

import json
import shlex
from functools import partial

import numpy as np
import pytest
from helpers import cli
from scipy.special import hankel2

import seisbench
from seisbench import Case
from seisbench.checks.verify.green import Green
from seisbench.earth.acquisition import ricker
from seisbench.machine.world import World
from seisbench.planning.plan import make_plan, plan_case
from seisbench.report.html.findings import read
from seisbench.results.store import load_traces
from seisbench.studies.accuracy.experiment import Experiment
from seisbench.studies.accuracy.traces import finely_read, traces_at, worst_error

SPEED, F0, END = 1.5, 0.01, 600.0


def from_spectrum(response, times):
    """What a Ricker wavelet gives, from a response at complex frequencies, which do not wrap."""
    count, step = 8 * len(times), times[1]
    decay = 12 / (count * step)
    omega = 2 * np.pi * np.fft.rfftfreq(count, step)[:, None] - 1j * decay
    ratio = omega / (2 * np.pi * F0)
    wavelet = 2 / np.sqrt(np.pi) / F0 * ratio**2 * np.exp(-(ratio**2) - 1j * omega / F0)
    traces = np.fft.irfft(wavelet * response(omega), count, axis=0)[: len(times)]
    return traces * np.exp(decay * times)[:, None] / step


def as_a_run_reads(experiment, case, spacing, positions, world):
    grid = partial(experiment.echoless, spacing=spacing)
    return traces_at(experiment, case, grid, positions, world)


def true_error(order, spacing, step):
    """Of a plain run, 600 m along the line of receivers, against Hankel's function."""
    half, nodes = round(1000 / spacing), round(600 / spacing)
    np.save("receiver.npy", [[(half + nodes) * spacing, half * spacing]])
    case = Case(
        problem="acoustic",
        scheme="devito",
        model="constant",
        shape=(2 * half + 1,) * 2,
        nbl=0,
        space_order=order,
        spacing=spacing,
        dt=step,
        tn=END,
        autotune="off",
        source=(half * spacing,) * 2,
        receivers="receiver.npy",
    )
    trace = seisbench.simulate(case.replace(repeats=1, certify=False)).traces["rec"][:-1]
    times = step * np.arange(len(trace))
    exact = from_spectrum(lambda w: -0.25j * hankel2(0, w * nodes * spacing / SPEED), times)
    return np.linalg.norm(trace / spacing**2 - exact) / np.linalg.norm(exact)


def test_the_choice_holds_against_the_exact_solution_and_a_coarser_grid_does_not():
    flags = f"-P acoustic --model constant -d 61 21 -t {END} -so 2 -so 8 -a off --error 5%"
    flags += " --scheme devito"
    low, high = rows = json.loads(cli(f"accuracy {flags} --json").stdout)
    for row in rows:
        order, spacing, step = row["space_order"], row["spacing"], row["dt"]
        assert 0.04 < row["error"] <= 0.05
        # The converged answer may itself be off by an eighth of what is allowed.
        assert true_error(order, spacing, step) == pytest.approx(row["error"], abs=0.05 / 8)
        assert true_error(order, 1.2 * spacing, 1.2 * step) > 0.05
    assert high["spacing"] > 4 * low["spacing"]
    assert min(rows, key=lambda row: row["time_s"])["cheapest"]
    assert read(seisbench.load("results")).answer.headline.startswith("The cheapest within 5% is")


@pytest.mark.parametrize(
    ("problem", "shape"),
    [
        ("acoustic", (101, 11)),
        pytest.param("acoustic", (41, 5, 5), marks=pytest.mark.slow),
        pytest.param("elastic", (26, 5, 5), marks=pytest.mark.slow),
    ],
)
def test_the_printed_flags_give_traces_within_the_stated_error_of_exact_ones(problem, shape):
    medium = {"vp": 2.0, "vs": 1.4, "rho": 1.0}
    extent = 20.0 * (np.array(shape) - 1)
    source, receivers = np.full(len(shape), 31.0), np.linspace(0.4 * extent, 0.99 * extent, 5)
    np.save("receivers.npy", receivers)
    flags = ["-P", problem, "--source", *map(str, source), "--receivers", "receivers.npy"]
    for name in ("vp", "vs", "rho")[: 3 if problem == "elastic" else 1]:
        np.save(name, np.full(shape, medium[name]))
        flags += ["--field", f"{name}={name}.npy"]
    search = f"-t {extent[0] / 2 + 200} -so 8 --error 2% -a off --repeats 1 --dtype float32"
    search += " --weights fitted --time-correction" * (len(shape) == 3)  # Each rival compiles.
    said = cli("accuracy", *flags, *search.split(), "-o", "study.h5").stdout
    (line,) = (line for line in said.splitlines() if line.startswith("seisbench run"))
    cli(*shlex.split(line)[1:], "--save-traces", "-o", "run.h5")
    (found,), (run,) = seisbench.load("study.h5"), seisbench.load("run.h5")
    assert run.norms == found.norms and run.case["time_correction"]
    for name, traces in load_traces("run.h5", run.id).items():
        green = partial(Green, problem, medium, F0, receivers - source, scheme="physical")
        times = run.metrics.dt_ms * np.arange(len(traces))
        exact = from_spectrum(lambda w: green(w).of_source()[name], times)  # noqa: B023
        error = worst_error({name: traces}, {name: exact}, receivers - source)
        print(f"{name}: {error:.2%}, stated {found.accuracy.error:.2%}")
        assert error <= found.accuracy.error <= 0.02


@pytest.mark.slow
def test_a_survey_is_searched_and_its_flags_run():
    flags = "-P acoustic --model constant -d 61 21 -t 500 -so 8 -a off --task model --shots 3"
    (row,) = json.loads(cli(f"accuracy {flags} --spread streamer --error 3% --json").stdout)
    assert row["error"] <= 0.03 and row["time_correction"] and row["spacing"] > 15
    (record,) = json.loads(cli(f"survey {row['flags']} --json").stdout)
    assert (record["status"], record["survey"]["shots"]) == ("ok", 3)
    assert record["case"]["shape"] == row["shape"]


def test_a_wavelet_of_ones_own_gives_true_traces_where_the_receiver_lies():
    """The wavelet has zero phase, so half of it comes before time 0."""
    times = np.arange(-200.0, 201.0, 2.0)
    np.savetxt("wavelet.txt", np.c_[times, ricker(times + 1 / F0, 1e3 * F0)])
    np.savetxt("receiver.txt", [[603.0, 211.0]])
    case = Case(problem="acoustic", model="constant", shape=(41, 21), source=(200, 200), tn=400)
    case = case.replace(space_order=8, wavelet="wavelet.txt", receivers="receiver.txt")
    experiment = Experiment.of(plan_case(case.replace(sample_interval=4)))
    traces = as_a_run_reads(experiment, case.replace(dt=0.5), 10.0, experiment.probes, World())
    exact = from_spectrum(
        lambda w: -0.25j * hankel2(0, w * np.hypot(403, 11) / SPEED) * np.exp(1j * w / F0),
        experiment.times,
    )
    assert worst_error(traces, {"rec": exact}, experiment.probes - experiment.source) < 0.005


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "scheme", "read"),
    [
        ("elastic", "devito", finely_read),
        ("viscoacoustic", "devito", finely_read),
        ("elastic", "physical", finely_read),
        ("elastic", "physical", as_a_run_reads),
    ],
)
def test_a_first_order_system_s_traces_have_the_exact_amplitude_and_time_between_nodes(
    problem, scheme, read
):
    case = Case(problem=problem, model="constant", shape=(31, 11), tn=300, space_order=8)
    experiment = Experiment.of(plan_case(case.replace(scheme=scheme)))
    traces = read(experiment, case.replace(dt=0.5), 9.0, experiment.probes, World())
    point = experiment.given.model.read((range(1), range(1)))
    medium = {"qs": 50.0} | {name: values.item() for name, values in point.items()}
    offsets = experiment.probes - experiment.source
    exact = {
        name: from_spectrum(
            lambda w, name=name: Green(problem, medium, F0, offsets, w, scheme).of_source()[name],
            experiment.times,
        )
        for name in traces
    }
    assert worst_error(traces, exact, offsets) < 0.005  # half a step would give 2%


@pytest.mark.parametrize("scheme", ["devito", "physical"])
@pytest.mark.parametrize("problem", ["tti", "viscoelastic"])
def test_a_trial_gets_the_whole_model_s_step_without_reading_it_again(problem, scheme, monkeypatch):
    arrays = {"vp": np.random.default_rng(0).uniform(1.5, 4, (31, 11))}
    case = Case(problem=problem, tn=300, scheme=scheme)
    plan = plan_case(case, arrays=arrays)
    experiment = Experiment.of(plan)
    monkeypatch.setattr(type(plan.model), "survey", lambda _: pytest.fail("it was read again"))
    trial = make_plan(experiment.whole(case, 20.0))
    assert (trial.setting, trial.warnings) == (plan.setting, plan.warnings)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--error 5", "such as 2%"),
        ("-t 50", "lengthen --tn"),
        ("--model-spacing 10", "give --model-shape"),
        ("--receivers none", "that far away"),
    ],
)
def test_what_cannot_be_judged_is_refused(flags, cause):
    assert cause in cli(f"accuracy -P acoustic -d 61 21 {flags}", status=2).stderr


@pytest.mark.slow
def test_a_gradient_is_timed_with_its_snapshots_as_asked():
    """So many bits rule out mixed precision, which must not cost the order its result."""
    flags = "-P acoustic -d 30 30 -t 150 -so 8 --error 0.2 -a off --repeats 1"
    cli(f"accuracy {flags} -op jacobian_adjoint --compress 20 -o study.h5")
    (record,) = seisbench.load("study.h5")
    assert (record.status, record.case["compress"]) == ("ok", 20) and record.gradient
