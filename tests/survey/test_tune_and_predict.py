"""`tune` and `predict` with the flags of a survey."""

import json
from pathlib import Path

import pytest
from helpers import cli

from seisbench import Case
from seisbench.measure.remembered import winner_key
from seisbench.planning.survey import define_survey

LINE = (
    "-P acoustic -so 4 --model marine -t 300 --boundary sponge -n 10 --threads 1 "
    "--spread streamer --cable-length 400 --shot-spacing 100 --aperture 100"
)
# All that needs another build is fixed, so the tuner tries only block shapes and time tiles.
CHOICES = (
    "jam=1",
    "shuffle=0",
    "split=0",
    "prefetch_bytes=0",
    "prefetch_rows=0",
    "vector_bytes=16",
)
FIXED = "--opt advanced --padding 0 --cflags=-O1 --schedule " + " --schedule ".join(CHOICES)


def answers(line, **options):
    return json.loads(cli(f"{line} {LINE} {FIXED} --json", timeout=120, **options).stdout)


@pytest.mark.slow
def test_a_survey_uses_what_was_tuned_for_its_window_in_a_smaller_model():
    (tuned,) = answers("tune -d 100 40")
    assert (tuned["status"], tuned["case"]["operator"]) == ("skipped", "jacobian_adjoint")
    (run,) = answers("survey -d 200 40 --shots 1 --no-certify")
    assert run["tuning"]["origin"] == "remembered"
    assert all(run["tuning"][key] == tuned["tuning"][key] for key in ("gain", "schedule"))


def test_another_window_is_tuned_anew():
    case = Case(problem="acoustic", shape=(200, 40), task="rtm", max_offset=200, threads=1)
    cases = [case.replace(aperture=metres) for metres in (None, 100, 400)]
    assert len({winner_key(each, define_survey(each), 1, 1) for each in cases}) == 3


@pytest.mark.slow
def test_a_prediction_deals_the_surveys_shots_in_rounds_and_prices_them():
    flags = "-d 200 40 -a off --nodes 1,3,100 --total-shots 100 --price 2 --repeats 1"
    points = answers(f"predict {flags}", ranks=2)
    shot_s = points[0]["survey"]["shot_s"]
    assert points[0]["survey"] == {"shots": 100, "timed_shots": 2, "shot_s": shot_s}
    assert [point["groups"] for point in points] == [2, 6, 200]
    assert [point["time_s"] / shot_s for point in points] == pytest.approx([50, 17, 1])
    assert [point["cost"] * 3600 / shot_s for point in points] == pytest.approx([100, 102, 200])
    assert [point["efficiency"] for point in points] == pytest.approx([1, 100 / 102, 0.5])
    assert [file.suffix for file in Path("results").iterdir()] == [".h5"]
    shown = cli("show results").stdout
    assert "predicted, not measured" in shown and "node-hours" in shown


@pytest.mark.slow
def test_a_shot_that_spans_nodes_is_predicted_from_its_windows_subdomains():
    flags = "-d 200 40 -a off --nodes 1,4 --ranks-per-shot 2 --total-shots 10 --bandwidth 10"
    (too_few, quick), (_, slow) = (answers(f"predict {flags} --latency {us}") for us in (0, 1e6))
    assert too_few["reason"] == "a shot needs 2 ranks" and not quick["survey"]["timed_shots"]
    assert quick["time_s"] == pytest.approx(5 * quick["survey"]["shot_s"])
    # Each of its many exchanges is charged a second.
    assert slow["survey"]["shot_s"] > 10
