"""Shots in windows of the model: where those lie, and what they give."""

import json
import os
import threading

import numpy as np
import pytest
from small_survey import CASE, WINDOWED, distance, survey

from seisbench import SeisbenchError, run_survey
from seisbench.errors import InputError
from seisbench.planning.survey import plan_any
from seisbench.studies.survey.crew import Crew, OwnData
from seisbench.studies.survey.keeping import Keeper
from seisbench.studies.survey.products import journal_bytes

WIDE = CASE.replace(shape=(200, 40), shots=3, max_offset=150, task="fwi", certify=False)


def rough(shape, mean, seed=0):
    """Its fastest point is a corner, so that a small change elsewhere keeps the absorbing layer."""
    values = mean * np.random.default_rng(seed).uniform(0.9, 1.1, shape)
    values[(0,) * len(shape)] = 1.15 * mean
    return values


def test_each_window_holds_its_shot_and_the_aperture_within_the_model():
    plan = plan_any(CASE.replace(shape=(101, 81, 30), shots=12, max_offset=250, aperture=130))
    extent = 20 * (np.array(plan.model.shape) - 1)
    lengths = []
    for shot, source in enumerate(plan.geometry.sources):
        points = np.vstack([source, plan.geometry.receivers(shot)])[:, :2]
        least, most = (
            ends.clip(0, extent[:2]) for ends in (points.min(0) - 130, points.max(0) + 130)
        )
        first, last = 20 * np.array([(span[0], span[-1]) for span in plan.windows.box(shot)]).T
        assert (first[:2] <= least).all() and (most <= last[:2]).all()
        assert (first >= 0).all() and (last <= extent).all() and last[2] - first[2] == extent[2]
        lengths.append(np.ceil(most / 20) - np.floor(least / 20) + 1)
    assert plan.windows.shape == (*np.max(lengths, axis=0), 30)
    assert plan.points == np.prod(np.add(plan.windows.shape, 40))


def test_the_step_and_the_layer_are_the_whole_models():
    vp = np.full((200, 40), 2.0)
    vp[-1, -1] = 4.5
    np.save("vp.npy", vp)
    case = WIDE.replace(field={"vp": "vp.npy"}, dt=None, boundary="sponge")
    whole, windowed = plan_any(case), plan_any(case.replace(aperture=100))
    assert windowed.windows.box(2)[0].stop < 200
    assert (windowed.dt, windowed.setting.nbl) == (whole.dt, whole.setting.nbl)


def test_an_aperture_that_leaves_the_whole_model_is_pointed_out():
    whole, windowed = (plan_any(case) for case in (CASE.replace(aperture=0), WINDOWED))
    assert "lower --max-offset" in " ".join(whole.warnings) and not windowed.warnings


def test_a_sample_has_the_surveys_mean_count_of_receivers_and_its_largest_window():
    """The middle of each stretch of five has far more receivers than the others."""
    counts = np.tile([2, 6, 40, 10, 2], 8)
    rows = [(n, 50 * n, 20, 50 * n + 10 * k, 40) for n, c in enumerate(counts) for k in range(c)]
    np.savetxt("traces.csv", rows, "%d", ",", header="shot,sx,sz,rx,rz", comments="")
    case = CASE.replace(shape=(200, 40), geometry="traces.csv", aperture=0)
    every, sample = (plan_any(case.replace(shots=count)) for count in (None, 8))
    assert sample.geometry.receiver_counts().mean() == pytest.approx(counts.mean(), rel=0.1)
    assert (sample.geometry.sources[:, 0] // 250).tolist() == [*range(8)]
    assert sample.windows.shape == every.windows.shape


def test_memory_and_the_journal_do_not_follow_the_model_or_the_groups():
    case = WIDE.replace(aperture=200, snapshots="memory")
    small, large = (plan_any(case.replace(shape=(size, 40))) for size in (2000, 20000))
    assert large.memory_bytes < 1.01 * small.memory_bytes
    whole_image = 20000 * 40 * 8
    assert journal_bytes(plan_any(case.replace(shape=(20000, 40)), 3), ()) < whole_image / 10


def test_a_dry_run_gives_the_window_and_a_shots_memory():
    ended = survey(WINDOWED, "--dry-run")
    (plan,) = json.loads(ended.stdout)
    assert plan["window"] == [18, 40] and plan["shot_memory_bytes"] == plan["memory_bytes"]
    assert "18×40 points, 340 x 780 m, 15% of the model" in ended.stderr


@pytest.mark.slow
@pytest.mark.parametrize("task", ["fwi", "rtm"])
def test_windows_that_no_echo_crosses_give_the_whole_models_answer(task):
    """In the run's 420 ms a wave goes 1,200 m, which is past the window but not back."""
    case, model = WIDE.replace(task=task, smooth=40), {"vp": rough((200, 40), 2.5)}
    whole, windowed = (run_survey(case.replace(aperture=a), model) for a in (None, 560))
    assert windowed.record.survey.window[0] < 80
    assert windowed.record.metrics.points == (windowed.record.survey.window[0] + 40) * 80
    assert windowed.record.survey.misfit == pytest.approx(whole.record.survey.misfit, rel=1e-3)
    assert windowed.fields.keys() == whole.fields.keys()
    for name, expected in whole.fields.items():
        assert distance(windowed.fields[name], expected) < 1e-3, name


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [{}, {"problem": "elastic", "space_order": 2, "boundary": "sponge", "nbl": 10}],
    ids=["acoustic", "elastic"],
)
def test_the_gradient_is_that_of_the_misfit_where_waves_fill_the_layer(keys):
    case, shape = WIDE.replace(aperture=20, **keys), (200, 40)
    means = {"vp": 2.5, "vs": 1.2, "rho": 2.0} if keys else {"vp": 2.5}
    model = {name: rough(shape, mean, seed) for seed, (name, mean) in enumerate(means.items())}
    observed = run_survey(
        case.replace(task="model"), {n: 0.97 * v for n, v in model.items()}
    ).traces
    windows = plan_any(case).windows
    change = 1e-5 * np.random.default_rng(9).normal(size=(len(model), *shape))
    # Only the layers change, as the windows' own points would outweigh them.
    for shot in range(3):
        change[:, windows.box(shot)[0]] = 0
    change[:, 0, 0] = 0

    def parameters(vp, vs=None, rho=None):
        if not keys:
            return {"grad": vp**-2}
        return {"grad_lam": rho * (vp**2 - 2 * vs**2), "grad_mu": rho * vs**2, "grad_rho": rho}

    moved = [
        {n: v + s * c for (n, v), c in zip(model.items(), change, strict=True)} for s in (-1, 0, 1)
    ]
    below, here, above = (run_survey(case, each, observed=observed) for each in moved)
    low, high = parameters(**moved[0]), parameters(**moved[2])
    predicted = sum(np.vdot(here.fields[name], high[name] - low[name]) for name in low)
    difference = above.record.survey.misfit - below.record.survey.misfit
    assert predicted == pytest.approx(difference, rel=1e-6, abs=0) and predicted


@pytest.mark.slow
def test_the_next_shots_data_are_read_while_one_runs_and_an_error_waits_for_its_shot(monkeypatch):
    read, shoot = OwnData.read, Crew._shoot
    asked, shots = [threading.Event() for _ in range(3)], []

    def reading(data, shot):
        asked[shot].set()
        if shot == 2:
            raise InputError("the third gather is lost")
        return read(data, shot)

    def shooting(crew, loaded, *more):
        assert asked[loaded.number + 1].wait(20)
        shots.append(loaded.number)
        return shoot(crew, loaded, *more)

    monkeypatch.setattr(OwnData, "read", reading)
    monkeypatch.setattr(Crew, "_shoot", shooting)
    with pytest.raises(SeisbenchError, match="third gather"):
        run_survey(WINDOWED.replace(shots=3))
    assert shots == [0, 1]
    assert not any(each.name.startswith("loading") for each in threading.enumerate())


@pytest.mark.slow
def test_a_model_that_changes_between_two_windows_ends_the_survey(monkeypatch):
    np.save("vp.npy", rough((120, 40), 2.5))
    monkeypatch.setattr(Keeper, "note", lambda *_: os.utime("vp.npy", (1, 1)))
    with pytest.raises(SeisbenchError, match=r"vp\.npy was changed while the survey ran"):
        run_survey(WINDOWED.replace(task="model", field={"vp": "vp.npy"}, certify=False))


@pytest.mark.slow
def test_an_image_ends_with_no_stripe_in_the_layer():
    """A window must add no event that is brighter than the whole model's brightest."""
    case = WINDOWED.replace(model="marine", shots=1, steps=600, smooth=60, certify=False)
    whole, windowed = (
        abs(run_survey(case.replace(aperture=a)).fields["image"]) for a in (None, 60)
    )
    beside = np.delete(windowed, plan_any(case).windows.box(0)[0], axis=0)
    assert 0 < beside.max() < whole.max()
