"""What each task gives, against single runs, finite differences and the image's definition."""

import numpy as np
import pytest
from helpers import require_pocl
from scipy.ndimage import gaussian_filter, laplace
from small_survey import CASE, SHAPE, WINDOWED, distance, with_blob

import seisbench
from seisbench import run_survey, simulate
from seisbench.studies.survey.array_files import ArrayFile

pytestmark = pytest.mark.slow

VP = np.full(SHAPE, 2.5)
ROCK = {"vs": 1.2, "rho": 2.0, "qp": 60, "qs": 40}
TILT = {"epsilon": 0.2, "delta": 0.1, "theta": 0.4, "phi": 0.1}


def squared_slowness(name):
    return lambda vp, **_: {name: vp**-2}


def lame(vp, vs, rho, **_):
    return {"grad_lam": rho * (vp**2 - 2 * vs**2), "grad_mu": rho * vs**2, "grad_rho": rho}


def bulk(vp, rho, **_):
    return {"grad_kappa": rho * vp**2, "grad_rho": rho}


# The fields that move, those that stay, and the parameters under their gradients' names.
PROBLEMS = {
    "acoustic": ([], [], squared_slowness("grad")),
    "acoustic_sa": ([], ["rho"], lambda vp, **_: {"dm": vp}),
    "tti": ([], list(TILT), squared_slowness("dm")),
    "elastic": (["vs", "rho"], [], lame),
    "viscoelastic": (["vs", "rho"], ["qp", "qs"], lame),
    "viscoacoustic": (["rho"], ["qp"], bulk),
}


def test_gathers_are_those_of_single_runs_at_evenly_spread_sources():
    result = run_survey(CASE.replace(task="model", shots=2, receivers=7))
    assert result.traces["source_positions"].tolist() == [[295, 20], [885, 20]]
    assert result.traces["receiver_positions"][[0, -1]].tolist() == [[0, 40], [1180, 40]]
    for gather, source in zip(result.traces["rec"], [(295, 20), (885, 20)], strict=True):
        alone = CASE.replace(task=None, shots=None, receivers=7, source=source, repeats=1)
        assert distance(gather, simulate(alone).traces["rec"]) < 1e-12
    assert result.record.norms["rec"] == pytest.approx(np.linalg.norm(result.traces["rec"]))
    assert result.record.status == "ok" and result.record.survey.misfit is None


def test_the_misfit_is_half_the_squared_residual_in_the_smoothed_model():
    """The blob is slow, so that both models have one fastest speed, and so one layer."""
    true, case = with_blob(VP, 25, 10, -0.2), CASE.replace(shots=2)
    smooth = gaussian_filter(true, 60 / 20, mode="nearest")
    observed, modelled = (
        run_survey(case.replace(task="model"), {"vp": vp}).traces["rec"] for vp in (true, smooth)
    )
    result = run_survey(case.replace(task="fwi", smooth=60), {"vp": true})
    assert distance(result.fields["vp"], smooth) < 1e-12
    misfit = np.sum((modelled - observed) ** 2) / 2
    assert result.record.survey.misfit == pytest.approx(misfit, rel=1e-9)
    given = run_survey(case.replace(task="fwi"), {"vp": smooth}, observed=observed)
    assert distance(result.fields["grad"], given.fields["grad"]) < 1e-9


@pytest.mark.parametrize("problem", PROBLEMS)
def test_the_gradient_is_that_of_the_misfit(problem):
    moving, staying, parameters = PROBLEMS[problem]
    case = CASE.replace(problem=problem, task="fwi", shots=2, receivers=5, steps=80, certify=False)
    if problem != "acoustic":  # A CPML takes several times longer to compile.
        case = case.replace(space_order=2, boundary="sponge", nbl=10)
    random = np.random.default_rng(0)
    model = {name: np.full(SHAPE, (ROCK | TILT)[name]) for name in moving + staying}
    model["vp"] = with_blob(VP, 20, 5, 0.2)
    change = {name: 1e-5 * random.normal(size=SHAPE) for name in ("vp", *moving)}
    samples = 80 + (2 if problem in ("acoustic", "acoustic_sa", "tti") else 1)
    kinds = ("rec1", "rec2") if "elastic" in problem else ("rec",)
    observed = {kind: 1e-2 * random.normal(size=(2, samples, 5)) for kind in kinds}

    def moved(sign):
        return {name: values + sign * change.get(name, 0) for name, values in model.items()}

    below, here, above = (run_survey(case, moved(sign), observed=observed) for sign in (-1, 0, 1))
    low, high = parameters(**moved(-1)), parameters(**moved(1))
    assert here.record.status == "ok" and here.record.norms.keys() == low.keys()
    predicted = sum(np.vdot(here.fields[name], high[name] - low[name]) for name in low)
    difference = above.record.survey.misfit - below.record.survey.misfit
    assert predicted == pytest.approx(difference, rel=1e-6)


def test_the_image_finds_a_scatterer_and_is_compensated_for_illumination(monkeypatch):
    monkeypatch.setattr("seisbench.planning.windows._FEWEST_VALUES", 14 * SHAPE[1])
    case, true = CASE.replace(shots=3, steps=500, receivers=20), with_blob(VP, 35, 25)
    clear, echoing = (
        run_survey(case.replace(task="model"), {"vp": vp}).traces["rec"] for vp in (VP, true)
    )
    image = run_survey(case, {"vp": VP}, observed=echoing).fields["image"]
    assert np.unravel_index(image.argmax(), SHAPE) == (35, 25)

    # From 700 ms on, every direct wave has passed every receiver, and so nothing is muted.
    late = clear + (echoing - clear) * (np.arange(502) > 350)[:, None]
    image = run_survey(case, {"vp": VP}, observed=late).fields["image"]
    gradient = run_survey(case.replace(task="fwi"), {"vp": VP}, observed=late).fields["grad"]
    np.save("everywhere.npy", 20.0 * np.indices(SHAPE).reshape(2, -1).T)
    heard = run_survey(case.replace(task="model", receivers="everywhere.npy"), {"vp": VP})
    weight = (2 * np.pi * heard.record.case["f0"] / 1e3 * case.dt) ** 4
    illumination = weight * (heard.traces["rec"][:, :-1] ** 2).sum(axis=(0, 1)).reshape(SHAPE)
    expected = -laplace(2 * gradient / (illumination + 1e-4 * illumination.mean())) / 20**2
    inner = np.s_[2:-2, 2:-2]  # a gradient's edge also holds the absorbing layer's
    assert distance(image[inner], expected[inner]) < 1e-6


def test_direct_waves_are_muted_in_the_image_but_count_in_the_misfit():
    case = CASE.replace(shots=1, steps=300)
    true = run_survey(case.replace(task="model"), {"vp": VP}).traces["rec"]
    offsets = abs(20 * np.arange(60) - 590)
    until_the_peak = 2 * np.arange(302)[:, None] < offsets / 2.5 + 90
    result = run_survey(case, {"vp": VP}, observed=true * ~until_the_peak)
    missing = np.sum((true * until_the_peak) ** 2) / 2
    assert result.record.survey.misfit == pytest.approx(missing)
    assert result.record.norms["image"] < 1e-10


@pytest.mark.parametrize(
    "keys",
    [
        {"backend": "devito"},
        {"device": "emulated", "backend": "opencl"},
        {"memory": "2.5MB"},
        {"snapshots": "disk", "scratch": "."},
    ],
    ids=["devito", "opencl", "checkpoints", "disk"],
)
def test_the_image_is_the_same_however_it_is_computed(keys):
    if keys.get("backend") == "opencl":
        require_pocl()
    case = WINDOWED.replace(shots=2, model="random")
    result = run_survey(case.replace(**keys))
    assert result.record.status == "ok" and result.record.certificate.error < 1e-10
    assert (result.record.gradient.strategy == "checkpoints") == ("memory" in keys)
    assert distance(result.fields["image"], run_survey(case).fields["image"]) < 1e-10


def test_the_wavefield_shown_is_the_central_shots_in_mid_flight():
    result = run_survey(CASE.replace(task="model", shots=3), {"vp": VP})
    taken = result.record.metrics.steps
    steps = taken // 2 - (taken - CASE.steps)
    alone = CASE.replace(task=None, shots=None, source=(590, 20), steps=steps, repeats=1)
    assert distance(result.fields["wavefield"], simulate(alone, {"vp": VP}).fields["u"]) < 1e-12


@pytest.fixture
def any_step(monkeypatch):
    monkeypatch.setattr("seisbench.physics.acoustic.Acoustic.step_limit", lambda *_: np.inf)


def test_an_unstable_survey_is_invalid_and_stops_at_once(any_step):
    record = seisbench.run(CASE.replace(task="model", dt=8))
    assert record.status == "invalid" and record.survey.shots == 1
    assert "in shot 1," in record.reason and "lower --dt" in record.reason


def test_an_unstable_migration_does_not_model_all_its_data_first(any_step, monkeypatch):
    modelled, write = [], ArrayFile.write
    monkeypatch.setattr(
        ArrayFile, "write", lambda file, each: modelled.append(file.path.name) or write(file, each)
    )
    record = seisbench.run(CASE.replace(dt=8, steps=400))
    assert record.status == "invalid" and "lower --dt" in record.reason
    assert modelled == ["0"]


def test_twelve_bits_a_value_move_the_image_by_under_a_hundredth():
    case = CASE.replace(shots=2)
    exact, lossy = (run_survey(case.replace(compress=bits)).fields["image"] for bits in (None, 12))
    assert 0 < distance(lossy, exact) < 0.01


def test_data_that_the_model_explains_give_a_warning_and_no_image():
    record = seisbench.run(CASE.replace(shots=1, model="constant", smooth=0, steps=20))
    assert record.status == "ok" and record.survey.misfit == record.norms["image"] == 0
    assert any("nothing to image" in warning for warning in record.warnings)
