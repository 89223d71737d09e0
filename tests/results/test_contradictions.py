"""A record whose figures contradict its times is not ok, wherever it is read."""

from pathlib import Path

import pytest
from helpers import cli
from made_up import record, stored, survey

import seisbench

PRICED = {"total_shots": 3600, "total_node_hours": 10, "total_kwh": 4, "total_cost": 50}


def priced_survey():
    figures = PRICED | {"kwh_per_shot": 0.4 / 360, "shots_s": [18] * 12}
    return survey(360, case={"price": 5, "watts": 400}, figures=figures)


def multiplied(run, part, name, factor):
    own = getattr(run, part)
    changed = own.model_copy(update={name: getattr(own, name) * factor})
    return run.model_copy(update={part: changed})


FIGURES = [
    *((record, "metrics", name) for name in ("gpts_per_s", "total_gpts_per_s", "spread")),
    *((record, "metrics", name) for name in ("time_s", "total_s", "points", "steps")),
    *((priced_survey, "metrics", name) for name in ("gpts_per_s", "time_s", "total_s")),
    *((priced_survey, "survey", name) for name in ("shots_per_hour", "node_hours_per_shot")),
    *((priced_survey, "survey", name) for name in ("wall_s", "shots", "kwh_per_shot")),
    *((priced_survey, "survey", name) for name in PRICED),
    (priced_survey, "machine", "nodes"),
]


@pytest.mark.parametrize(("make", "part", "name"), FIGURES)
def test_each_figure_must_follow_from_the_times(make, part, name):
    honest = make()
    edited = multiplied(honest, part, name, 2).model_copy(update={"id": "edited"})
    found = {run.id: run for run in seisbench.load(stored("runs.h5", honest, edited))}
    assert (found[honest.id].status, found["edited"].status) == ("ok", "invalid")
    assert "its times give" in found["edited"].reason


def test_a_speed_without_times_is_not_ok():
    (run,) = seisbench.load(stored("runs.h5", record().model_copy(update={"samples_s": []})))
    assert run.status == "invalid"


def test_a_wall_clock_cannot_be_shorter_than_its_shots():
    assert survey(3600, figures={"shots_s": [18] * 12}).status == "invalid"


def test_rates_that_were_multiplied_win_nothing():
    cheat = record(1, case={"arch": "cheat"})
    for name in ("gpts_per_s", "total_gpts_per_s", "gflops_per_s"):
        cheat = multiplied(cheat, "metrics", name, 10)
    stored("runs.h5", record(2, case={"arch": "fast"}), record(1, case={"arch": "slow"}), cheat)
    cli("report runs.h5")
    assert "The winner is fast" in Path("report.html").read_text()
    assert "its gpts_per_s is 10, but its times give 1;" in cli("show runs.h5").stdout
