"""Every mixed record has its error against float32, and is never taken for one of float32."""

import json
import math

import numpy as np
import pytest
from helpers import ANY_STEP, cli, python, run_json
from results.made_up import record, stored

from seisbench import Case, run, run_survey, simulate
from seisbench.analysis.compare import compare, compare_by
from seisbench.analysis.differences import moved_norms
from seisbench.analysis.history import histories
from seisbench.backends.lowered import graph_for
from seisbench.compiler.arrays import ArrayRole
from seisbench.planning.memory import count_arrays
from seisbench.planning.strip import strip_of
from seisbench.planning.survey import plan_any

SMALL = Case(
    problem="acoustic",
    dtype="mixed",
    scheme="devito",
    shape=(40, 30),
    steps=250,
    autotune="off",
    certify=False,
    repeats=1,
)


def l2(found, expected):
    return np.linalg.norm(found.astype(float) - expected) / np.linalg.norm(expected.astype(float))


def in_both(call, case, **given):
    return [call(case.replace(dtype=dtype), **given) for dtype in ("mixed", "float32")]


def mixed_record(speed=1.0, error=0.003, stand_in="", **parts):
    precision = {"error": error, "traces": {"rec": error}, "shape": [9, 9], "stand_in": stand_in}
    return record(speed, case={"dtype": "mixed"}, precision=precision, **parts)


def test_the_strip_of_a_large_survey_is_small_and_keeps_its_offsets():
    keys = {"shape": (900, 700, 300), "space_order": 8, "tn": 6000, "model": "marine"}
    survey = {"task": "rtm", "spread": "streamer", "shots": 9, "receivers": 1200, "aperture": 2000}
    case = Case(problem="acoustic", dtype="mixed", ranks_per_shot=512, **keys, **survey)
    plan = plan_any(case, ranks=1024, nodes=32)
    strip = strip_of(plan, most_shots=3)
    assert strip.plan.points < 0.2 * plan.points and 256 <= strip.plan.ranks <= 512
    assert (strip.plan.steps, strip.plan.dt, len(strip.shots)) == (plan.steps, plan.dt, 3)
    for number, source, receivers, columns in strip.shots:
        own = plan.geometry.receivers(number)[columns] - plan.geometry.sources[number]
        assert len(own) > 100
        assert np.allclose(*(np.linalg.norm(each, axis=1) for each in (own, receivers - source)))


def test_compare_gives_the_gain_beside_the_error_and_never_pools():
    runs = [mixed_record(3.0), record(2.0), mixed_record(3.0, error=0.004), record(2.0)]
    stored("both.h5", *runs)
    row = cli("compare both.h5 --by dtype").stdout.splitlines()[2].split()
    assert row[1:4] == ["float32", "->", "mixed"] and {"1.50×", "0.40%"} <= {*row}
    for comparison in (
        compare(runs, runs, ignore=["dtype"]),
        compare_by([*runs, record(2.0, ranks=2)], "ranks", ignore=["dtype"]),
    ):
        sides = [side for pair in comparison.pairs for side in (pair.base, pair.new)]
        assert sides and all(len({run.case["dtype"] for run in side}) == 1 for side in sides)
    assert len(histories(runs, ignore=["dtype"])) == 2
    assert "precision.traces.rec" in cli("export both.h5 --format csv").stdout
    assert "rec 0.40%" in cli(f"show both.h5 --details --id {runs[2].id}").stdout


def test_compare_fails_if_the_only_mixed_run_is_invalid():
    wrong = mixed_record(3.0, error=0.02, status="invalid", reason="over 1%")
    stored("wrong.h5", record(2.0), wrong)
    stored("right.h5", mixed_record(3.0))
    assert "a run is invalid" in cli("compare wrong.h5 --by dtype", status=1).stderr
    assert "not counted, invalid" in cli("compare wrong.h5 right.h5 --by dtype").stdout


def test_only_norms_that_are_not_mostly_rounding_can_move():
    def moved(rec, u, stand_in=""):
        norms = ({"rec": 1.0, "u": 1.0}, {"rec": rec, "u": u})
        return moved_norms(*([mixed_record(stand_in=stand_in, norms=each)] for each in norms))

    assert moved(1.03, 1) and not moved(1.003, 2) and not moved(2, 1, stand_in="other points")


@pytest.mark.slow
def test_a_2d_run_has_its_own_error_and_is_invalid_beyond_the_limit():
    mixed, wide = in_both(simulate, SMALL)
    assert [*run(SMALL.replace(steps=1500)).judged_norms] == ["rec"]  # The waves have left.
    assert mixed.record.status == "ok" and wide.record.precision is None
    error = l2(mixed.traces["rec"], wide.traces["rec"])
    assert mixed.record.precision.traces == {"rec": pytest.approx(error, rel=1e-3)}

    # So short a step changes the wavefield by less than 16 bits can show.
    mixed, wide = in_both(simulate, SMALL.replace(dt=0.02, steps=15000))
    assert l2(mixed.traces["rec"], wide.traces["rec"]) > 0.01
    assert mixed.record.status == "invalid" and "over 1%" in mixed.record.reason


@pytest.mark.slow
def test_points_round_the_source_stand_in_for_receivers_that_hear_nothing():
    np.save("far.npy", [[760.0, 560.0]])
    for receivers in ("none", "far.npy"):
        found = run(SMALL.replace(receivers=receivers, steps=40))
        assert found.status == "ok" and 0 < found.precision.error < 0.01
        assert [*found.judged_norms] == ["u"]
        assert "points round the source" in found.precision.stand_in
        assert any("mostly rounding" in each for each in found.warnings) == (receivers != "none")


@pytest.mark.slow
def test_a_run_whose_traces_are_all_zero_claims_no_error():
    found = run(SMALL.replace(steps=1))
    assert found.status == "ok" and found.precision is None
    assert any("was not measured" in each for each in found.warnings)


@pytest.mark.slow
@pytest.mark.parametrize("has_data", [False, True])
def test_a_survey_has_the_error_of_the_image_that_it_stores(has_data):
    case, given = SMALL.replace(task="rtm", shots=1, smooth=60), {}
    if has_data:
        modelling = case.replace(task="model", dtype="float32", smooth=None)
        given["observed"] = 1.5 * run_survey(modelling).traces["rec"]
    mixed, wide = in_both(run_survey, case, **given)
    error = l2(mixed.fields["image"], wide.fields["image"])
    # Only the stored image has what falls in the absorbing layer added to its edge.
    assert mixed.record.precision.images == {"image": pytest.approx(error, rel=0.2)}


@pytest.mark.slow
def test_an_overflow_is_invalid_and_stops_a_survey():
    def grown(command, **keys):
        flags = SMALL.replace(dt=4.3, steps=110, **keys).to_arguments()
        program = f"{ANY_STEP}\nfrom seisbench.cli import main\nmain()"
        return json.loads(python("-c", program, command, *flags, "--json", status=1).stdout)[0]

    assert all(grown("run", dtype="float32")["norms"].values())  # They are finite.
    shot, survey = grown("run"), grown("survey", task="model", shots=5)
    assert survey["survey"]["shots"] == 1
    for each in (shot, survey):
        assert "unstable or has overflowed" in each["reason"]
        assert "--dtype float32" in each["reason"] and each["precision"]["error"] is None


@pytest.mark.slow
def test_a_strip_on_two_ranks_tells_the_error_of_a_3d_shot():
    case = SMALL.replace(shape=(80, 70, 30), steps=200)
    (found,) = run_json(" ".join(case.to_arguments()), ranks=2)
    assert math.prod(found["precision"]["shape"]) < math.prod(case.shape) / 3
    mixed, wide = in_both(simulate, case)
    assert 0.5 < found["precision"]["error"] / l2(mixed.traces["rec"], wide.traces["rec"]) < 2


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["vector", "opencl"])
def test_the_memory_estimate_counts_each_array_at_its_width(backend):
    plan = plan_any(SMALL.replace(task="rtm", backend=backend))
    arrays = [a for a in graph_for(plan).arrays if a.is_grid_sized and a.role != ArrayRole.MEMO]
    held = sum(np.dtype(array.storage("mixed")).itemsize for array in arrays) + 4  # the gradient
    assert 2 * count_arrays(plan.equation, plan.case, plan.offers[0]).fixed == held


@pytest.mark.slow
@pytest.mark.parametrize("tile", [1, 4])
def test_traffic_is_halved_but_for_the_images(tile):
    case = SMALL.replace(operator="jacobian_adjoint", steps=8, snapshots="memory")
    case = case.replace(schedule={"time_tile": tile, "fuse": 1})
    # Bytes a point are a count, but as a ratio of two rates their last digit depends on the clock.
    rates = (each.metrics for each in in_both(run, case))
    mixed, wide = (round(each.gbytes_per_s / each.gpts_per_s, 6) for each in rates)
    # The image is read and written once a tile, and there it spares nothing.
    assert mixed - 8 / tile == pytest.approx((wide - 8 / tile) / 2, abs=2 / tile)
