"""The command's figures, and what it refuses."""

import json
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import launch
from small_survey import CASE, survey

import seisbench
from seisbench import SeisbenchError, run_survey, simulate
from seisbench.earth.acquisition import shot_positions
from seisbench.errors import InputError, UnsupportedError
from seisbench.planning.survey import plan_any
from seisbench.results.store import load_traces
from seisbench.studies.survey.products import check_room


def test_a_survey_is_tuned_costed_stored_and_replayed():
    case = CASE.replace(task="model", autotune="basic", total_shots=5000, watts=400, price=2.5)
    (record,) = json.loads(survey(case, "-o", "all.h5").stdout)
    figures, metrics = record["survey"], record["metrics"]
    hours = figures["wall_s"] / 3600
    assert figures["shots_per_hour"] == pytest.approx(6 / hours)
    once = (figures["time_s"]["sum"] + figures["time_s"]["idle"]) / 3600
    total = once + 5000 * (hours - once) / 6
    assert figures["total_node_hours"] == pytest.approx(total)
    assert figures["total_cost"] == pytest.approx(2.5 * total)
    assert figures["projected_from"].startswith("the mean time of 6 shots with 60 receivers")
    if not figures["energy_is_measured"]:
        assert figures["total_kwh"] == pytest.approx(0.4 * total)
    assert sum(figures["shots_s"]) < figures["wall_s"] == metrics["time_s"] < metrics["wall_s"]
    assert {"setup", "forward", "writing"} <= figures["time_s"].keys()
    assert metrics["steps"] == 200 + 14  # 23 ms of lead-in, and a step for each end
    assert metrics["gpts_per_s"] == pytest.approx(6 * 100 * 80 * 214 / figures["wall_s"] / 1e9)
    assert record["tuning"]["origin"] in ("searched", "remembered")
    assert load_traces("all.h5", record["id"])["rec"].shape == (6, 202, 60)

    replay = launch([sys.executable, "-m", "seisbench", "run", "--config", "all.h5", "--json"])
    (again,) = json.loads(replay.stdout)
    assert again["norms"] == pytest.approx(record["norms"], rel=1e-10)
    assert again["survey"]["shots"] == 6


def test_measured_energy_beats_the_watts_given(monkeypatch):
    @contextmanager
    def metered(_world):
        yield SimpleNamespace(watts=250.0)

    monkeypatch.setattr("seisbench.studies.survey.run.metered", metered)
    figures = seisbench.run(CASE.replace(task="model", shots=2, watts=900)).survey
    assert figures.energy_is_measured and figures.total_shots == 2
    assert figures.total_kwh == pytest.approx(0.25 * figures.wall_s / 3600)
    assert not list(Path().iterdir()), "a call without an output leaves nothing"


def test_a_dry_run_gives_the_groups_and_writes_nothing():
    (plan,) = json.loads(survey(CASE, "--dry-run").stdout)
    assert (plan["groups"], plan["case"]["smooth"]) == (1, 100) and not list(Path().iterdir())


def test_a_dry_run_without_a_launcher_plans_one_group():
    (plan,) = json.loads(survey(CASE.replace(ranks_per_shot=4), "--dry-run").stdout)
    assert (plan["groups"], plan["ranks"]) == (1, 4)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("-P", "elastic"), "takes one --problem, not acoustic and elastic"),
        (("-o", "out.sgy"), "seisbench export FILE.h5 -o out.sgy"),
    ],
)
def test_flags_that_would_be_misread_are_refused(flags, words):
    assert words in survey(CASE, *flags, status=2).stderr and not list(Path().iterdir())


@pytest.mark.parametrize(("bits", "status"), [(2, "invalid"), (16, "ok")])
def test_ruinous_compression_is_invalid(bits, status):
    one_gradient = CASE.replace(task=None, shots=None, operator="jacobian_adjoint", repeats=1)
    for case in (CASE.replace(shots=1), one_gradient):
        record = seisbench.run(case.replace(compress=bits))
        assert record.status == status
        assert ("raise --compress" in record.reason) == (status == "invalid")


def test_shots_in_three_dimensions_lie_on_a_lattice():
    positions = shot_positions(4, (41, 41, 20), (10, 10, 5))
    assert positions.tolist() == [[100, 100, 5], [100, 300, 5], [300, 100, 5], [300, 300, 5]]


@pytest.mark.parametrize(
    ("keys", "kind", "words"),
    [
        ({"ranks_per_shot": 3}, UnsupportedError, "4 ranks cannot be divided into groups of 3"),
        ({"variant": "reference"}, UnsupportedError, "use --variant tuned"),
        ({"operator": "adjoint"}, UnsupportedError, "task chooses its operator"),
        ({"task": "model", "smooth": 50}, UnsupportedError, "--smooth is for rtm and fwi"),
        ({"task": "model", "receivers": "none"}, UnsupportedError, "needs receivers"),
        ({"source": (100, 20)}, UnsupportedError, "sources from --shots"),
        ({"smooth": 1e6}, InputError, "more than the model's length of 1180 m"),
        ({"shots": "far.txt"}, InputError, r"position 2 \(9000, 20\) lies outside"),
        ({"shots": "top.txt", "free_surface": True}, InputError, "shot 2 lies on the free surface"),
        ({"shots": "sheet.csv"}, InputError, "line 1: '#REF!,20' is not a position"),
        ({"shots": "absent.txt"}, InputError, "does not exist"),
        ({"observed": "absent.sgy"}, InputError, "does not exist"),
        ({"task": None}, InputError, "shots is for a survey; give a task"),
    ],
)
def test_planning_refuses(keys, kind, words):
    Path("far.txt").write_text("100 20\n9000 20\n")
    Path("top.txt").write_text("100 20\n300 0\n")
    Path("sheet.csv").write_text("#REF!,20\n300,20\n")
    with pytest.raises(kind, match=words):
        plan_any(CASE.replace(**keys), 4, 1)


def test_python_calls_name_the_mend():
    with pytest.raises(SeisbenchError, match=r"is a survey; .*seisbench\.run_survey"):
        simulate(CASE)
    with pytest.raises(SeisbenchError, match=r"\(shot, sample, receiver\), \(6, 202, 60\)"):
        run_survey(CASE, observed=np.zeros((202, 60)))


def test_too_little_room_is_refused_before_the_run(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _path: SimpleNamespace(free=10**5))
    with pytest.raises(SeisbenchError, match=r"needs about .* which has 100 kB free"):
        run_survey(CASE, output="results")
    assert not list(Path("results").iterdir())


def test_each_file_system_needs_room_for_its_own_part(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _path: SimpleNamespace(free=1000))
    check_room([(Path("/dev"), 900), (Path("results/new"), 900)])
    with pytest.raises(SeisbenchError, match=r"needs about 1\.80 kB in journal"):
        check_room([(Path("journal"), 900), (Path("results/new"), 900)])
