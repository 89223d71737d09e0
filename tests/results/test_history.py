"""Steps in a case's speed over time, and their causes."""

import json
import runpy

import numpy as np
import pytest
from helpers import ROOT, cli
from made_up import launched, night, record, stored

import seisbench
from seisbench.analysis.steps import find_steps

SEEDED = runpy.run_path(str(ROOT / "scripts/check_steps.py"))


def test_a_step_of_a_tenth_is_placed_within_two_nights_90_times_in_100():
    assert SEEDED["share_placed"](400, outlying=0.05) >= 0.9


@pytest.mark.parametrize("count", [6, 20, 60])
def test_a_flat_series_raises_an_alarm_at_most_5_times_in_100(count):
    assert SEEDED["share_of_alarms"](200, outlying=0.05, nights=count) <= 0.05


def test_four_steps_of_2_in_100_are_found_on_a_quiet_machine():
    found, worst_error, alarms = SEEDED["on_a_quiet_machine"](40)
    assert found >= 0.9
    assert worst_error < 0.005
    assert alarms <= 0.05


def test_a_small_step_after_a_large_one_counts_in_the_share_of_the_best():
    levels = find_steps([1] * 5 + [0.9] * 5 + [0.92] * 20 + [0.9] * 3).speeds
    assert (max(levels), levels[-1]) == pytest.approx((1, 0.9))


@pytest.mark.parametrize(
    ("speeds", "firsts", "outliers"),
    [
        ([1], [], []),
        ([1, 2], [], []),
        ([1] * 9, [], []),
        ([1, 1, 1, 0.5, 0.5], [3], []),
        ([1] * 8 + [0.5], [], [8]),
        ([1] * 5 + [0.5] * 2 + [1] * 5, [], [5, 6]),
        ([1] * 5 + [0.8] * 4 + [1.2] * 5, [5, 9], []),
        ([1] * 9 + [0.98] * 9, [], []),
        ([1] * 5 + [0.98] * 5 + [0.94] * 5 + [0.92] * 5, [5, 10, 15], []),
        ([1, 1.01] * 5 + [0.8, 0.6, 0.4, 0.2], [10], [10, 13]),
    ],
)
def test_short_and_clean_series(speeds, firsts, outliers):
    found = find_steps(speeds)
    assert ([step.first for step in found.steps], found.outliers) == (firsts, outliers)


@pytest.mark.parametrize(
    "speeds",
    [
        [0.56, 0.54, 1, 0.97, 1.04, 1.03, 1, 1.01, 0.92, 0.056, 0.101, 0.099, 0.052, 0.056],
        [1.03, 0.3, 0.62, 0.65, 1.03, 1.06, 0.61, 0.3, 0.3, 0.103, 0.099, 0.099, 0.099, 0.105],
    ],
)
def test_a_night_that_fits_neither_level_goes_with_the_nearer(speeds):
    """The machine was at times shared, and from the tenth night the case is ten times slower."""
    steps = find_steps(speeds, odds=[1] * 9 + [10] + [1] * 4).steps
    assert [step.first for step in steps] == [9]


def nights(count=12, slow=range(7, 99), **of_slow_nights):
    wobble = 1 + 0.01 * np.sin(np.arange(count) * 2.0)
    return [
        night(n, 0.8 * wobble[n], **of_slow_nights) if n in slow else night(n, wobble[n])
        for n in range(count)
    ]


@pytest.mark.parametrize(
    ("change", "line"),
    [
        ({"machine": {"versions": {"devito": "4.9"}}}, "devito: none -> 4.9"),
        ({"machine": {"cpu": "Other CPU"}}, "cpu: Test CPU -> Other CPU"),
        ({"case": {"cflags": "-O1"}}, "cflags: none -> -O1"),
        ({"case": {"compiler": "/opt/cc"}}, "compiler: gcc 12 -> gcc 12 as /opt/cc"),
    ],
)
def test_a_step_names_what_changed_on_its_night(change, line):
    runs = nights(**change)
    (history,) = seisbench.history(runs)
    (step,) = history.steps
    assert (step.run, step.ratio.value) == (runs[7], pytest.approx(0.8, rel=0.01))
    assert set(step.changed) == {line, "commit: c6 -> c7"}


def test_a_flag_that_was_tried_and_taken_back_is_two_steps_of_one_history():
    (history,) = seisbench.history(nights(16, range(6, 11), case={"cflags": "-O1"}))
    assert [step.index for step in history.steps] == [6, 11]
    assert history.share_of_best > 0.98


def test_a_step_that_the_machine_took_is_laid_to_it():
    runs = [
        run.model_copy(update={"calibration": record(calibration={"load": load}).calibration})
        for run, load in zip(nights(), [0] * 7 + [0.2] * 5, strict=True)
    ]
    assert seisbench.history(runs)[0].steps[0].machine_may_explain


def test_set_ups_that_run_every_night_each_have_a_history():
    clang = [night(n, 0.5, minute=1, case={"compiler": "clang"}) for n in range(12)]
    found = seisbench.history(nights(case={}) + clang)
    assert [(each.name, len(each.steps)) for each in found] == [
        ("acoustic", 1),
        ("acoustic, clang", 0),
    ]


def test_the_launches_of_one_night_count_once():
    by_hand = [night(n, 0.5 if n == 4 else 1, minute=m) for n in range(9) for m in range(5)]
    swept = [
        launched(0.5 if n == 4 else 1, m, invocation=str(n)) for n in range(9) for m in range(5)
    ]
    for runs in (by_hand, swept):
        (history,) = seisbench.history(runs)
        assert (len(history.points), history.steps, history.outliers) == (9, [], [4])


def test_the_command_searches_to_any_depth_and_gates():
    runs = nights()
    for number, run in enumerate(runs):
        stored(f"nightly/2026/{number}", run)
    result = cli("history nightly --json --fail-below 0.9", status=1)
    (case,) = json.loads(result.stdout)
    assert case["case"]["problem"] == "acoustic"
    assert [(step["id"], round(step["ratio"], 1)) for step in case["steps"]] == [(runs[7].id, 0.8)]
    text = cli("history nightly --fail-below 0.75").stdout
    assert "acoustic slowed to 0.80× on 2026-01-08" in text
    assert "changed: commit: c6 -> c7" in text
    cli("history nightly --fail-below 0.9 --since 2026-01-08")
    cli("history nightly --fail-below 0.9 --since 2026-01-07", status=1)


@pytest.mark.parametrize(
    ("last", "status", "words"),
    [
        (night(9, 0.5), 0, "the next will tell"),
        (night(9, 1, status="invalid"), 1, "invalid"),
        (night(9, 1, status="failed"), 3, "failed"),
        (night(9, 1, status="invalid", case={"problem": "tti"}), 1, "no valid run of tti"),
        (night(9, 1, status="skipped"), 3, "was skipped"),
        (night(9, 1, norms={"u": 125}), 1, "the answer changed on 2026-01-10"),
    ],
)
def test_the_gate_and_the_newest_night(last, status, words):
    stored("r.h5", night(0, 1, status="failed"), *nights(9, ()), last)
    assert words in cli("history r.h5 --fail-below 0.9", status=status).stdout


def test_a_gate_with_too_few_nights_does_not_pass():
    stored("r.h5", *nights(4))
    assert "judged nothing" in cli("history r.h5 --fail-below 0.9", status=2).stderr
