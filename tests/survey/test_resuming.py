"""A survey that was killed, and what may and may not go on from it."""

import errno
import json
import math
import shutil
import threading
import time
from functools import partialmethod
from pathlib import Path

import numpy as np
import pytest
from small_survey import CASE, SHAPE, WINDOWED, distance, record_and_fields, survey, with_blob

from seisbench import SeisbenchError, run_survey
from seisbench.errors import CannotRunError
from seisbench.results.owners import Owner
from seisbench.studies.survey.keeping import Keeper
from seisbench.studies.survey.stack import Stack, Sums
from seisbench.workloads.solver.gradient import AdjointState

pytestmark = pytest.mark.slow

VP = np.tile(with_blob(np.full(SHAPE, 2.5), 30, 10, 0.2), (2, 1))


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """The case, and the results folder of two groups that were killed after two shots each."""
    folder = tmp_path_factory.mktemp("killed")
    np.save(folder / "vp.npy", VP)
    case = WINDOWED.replace(shots=8, field={"vp": str(folder / "vp.npy")}, threads=1)
    flags = ("-o", folder / "results")
    ended = survey(case, *flags, ranks=2, meddling="kill_in_the_third_shots", status=None)
    assert ended.returncode and not list(folder.glob("results/*.h5"))
    return case, folder / "results", run_survey(case)


@pytest.fixture
def case(killed):
    shutil.copytree(killed[1], "results")
    np.save(killed[0].field["vp"], VP)
    return killed[0]


def journals():
    return list(Path("results").glob(".survey-*"))


def test_it_goes_on_from_its_finished_shots_and_counts_their_time(case, killed):
    lines = [line for p in journals()[0].glob("*.tally") for line in p.read_text().splitlines()]
    tallies = [json.loads(line.partition(" ")[2]) for line in lines]
    record, fields = record_and_fields(case, ranks=2)
    figures = record["survey"]
    assert (figures["shots"], figures["resumed_shots"]) == (8, 4)
    assert sum(figures["shots_by_group"]) == 4
    assert distance(fields["image"], killed[2].fields["image"]) < 1e-10
    assert figures["misfit"] == pytest.approx(killed[2].record.survey.misfit, rel=1e-10)
    before = {shot["number"]: shot["seconds"] for tally in tallies for shot in tally["shots"]}
    since = [s for number, s in enumerate(figures["shots_s"]) if number not in before]
    assert figures["wall_s"] >= max(tally["elapsed_s"] for tally in tallies) + sum(since) / 2
    assert sum(figures["time_s"].values()) == pytest.approx(figures["wall_s"])
    assert figures["shots_per_hour"] == pytest.approx(8 * 3600 / figures["wall_s"])
    assert not any("mix" in warning for warning in record["warnings"]) and not journals()


def test_other_ranks_go_on_from_it_but_say_that_the_figure_is_a_mix(case, killed):
    other = case.replace(price=3, threads=2, snapshots="checkpoints", memory="1GB")
    result = run_survey(other, output="results")
    assert result.record.survey.resumed_shots == 4
    assert distance(result.fields["image"], killed[2].fields["image"]) < 1e-10
    assert any("4 shots ran before on 2 ranks" in each for each in result.record.warnings)


def test_larger_groups_go_on_from_it(case, killed):
    record, fields = record_and_fields(case.replace(ranks_per_shot=2), ranks=2)
    assert record["survey"]["resumed_shots"] == 4
    assert distance(fields["image"], killed[2].fields["image"]) < 1e-10
    assert any("mix" in each and "in groups of 2" in each for each in record["warnings"])


@pytest.mark.parametrize("change", ["model", "data", "wavelet", "smooth", "speed"])
def test_another_survey_leaves_it_alone(case, change):
    given = {"data": {"observed": np.zeros((8, 202, 12))}, "wavelet": {"wavelet": np.ones(202)}}
    keys = {"smooth": {"smooth": 90}, "data": {"smooth": 100}, "speed": {"mpi_mode": "diag"}}
    if change == "model":
        np.save(case.field["vp"], 1.01 * VP)
    other = case.replace(**keys.get(change, {}))
    result = run_survey(other, output="results", **given.get(change, {}))
    assert result.record.survey.resumed_shots == 0 and len(journals()) == 1


def test_the_journal_of_a_launch_that_lives_is_left_alone(case):
    (journals()[0] / "owner.json").write_text(Owner.this_process().model_dump_json())
    assert run_survey(case, output="results").record.survey.resumed_shots == 0
    assert len(journals()) == 1


def test_fresh_discards_it(case):
    record, _ = record_and_fields(case, "--fresh")
    assert record["survey"]["resumed_shots"] == 0 and not journals()


@pytest.mark.parametrize(("pattern", "kept"), [("stack/0_0", 0), ("*-0.tally", 2)])
def test_the_shots_of_a_damaged_file_run_again(case, killed, pattern, kept):
    (path,) = journals()[0].glob(pattern)
    path.write_bytes(path.read_bytes()[:100])
    result = run_survey(case, output="results")
    assert result.record.survey.resumed_shots == kept
    assert distance(result.fields["image"], killed[2].fields["image"]) < 1e-10


@pytest.mark.parametrize("aperture", [WINDOWED.aperture, None])
def test_a_shot_that_is_in_some_of_its_tiles_counts_once(killed, monkeypatch, aperture):
    """Launch after launch loses its disk after a few tiles, each with one shot or several."""
    case = killed[0].replace(shots=3, task="fwi", certify=False, aperture=aperture)
    whole, add, note, turns = run_survey(case), Stack.add, Keeper.note, iter(())

    def failing(*arguments):
        if not next(turns, False):
            raise CannotRunError("the disk has gone")
        add(*arguments)

    def stopping(keeper, tally, shots):
        note(keeper, tally)
        if len(tally.shots) == shots or tally.shots[-1].number == 2:
            raise CannotRunError("the node has gone")

    monkeypatch.setattr("seisbench.planning.windows._FEWEST_VALUES", 20 * SHAPE[1])
    monkeypatch.setattr("seisbench.studies.survey.keeping.WRITING_SHARE", 0)
    for shots, tiles in [(1, 1), (2, 2), (1, 6), (2, 1)]:
        turns = iter([True] * tiles)
        with monkeypatch.context() as patch, pytest.raises(CannotRunError, match="has gone"):
            patch.setattr(Stack, "add", failing)
            patch.setattr(Keeper, "note", partialmethod(stopping, shots=shots))
            run_survey(case, output="results")
    result = run_survey(case, output="results")
    assert 0 < result.record.survey.resumed_shots < result.record.survey.shots == 3
    assert distance(result.fields["grad"], whole.fields["grad"]) < 1e-10
    assert result.record.survey.misfit == pytest.approx(whole.record.survey.misfit, rel=1e-10)


def test_a_tile_takes_sums_that_have_all_of_its_terms_or_none(tmp_path):
    stack = Stack(tmp_path, ("sum",), (3, 2), (3, 2), np.dtype(float), terms=12)
    for terms, value, total in [(0b11, 1, 1), (0b11, 1, 1), (0b1100, 2, 3), (0b1111 | 2**11, 7, 7)]:
        stack.add((0, 0), Sums(terms, {"sum": np.full((3, 2), float(value))}))
        assert (stack.load((0, 0)).arrays["sum"] == total).all()
    with pytest.raises(CannotRunError, match="already has some of these shots"):
        stack.add((0, 0), Sums(0b10001, {"sum": np.ones((3, 2))}))
    assert stack.recover() == {(0, 0): 0b1111 | 2**11}
    with stack.file((0, 0)).path.open("r+b") as file:
        file.write(bytes(2))  # it now seems to have no terms
    with pytest.raises(CannotRunError, match="damaged"):
        stack.add((0, 0), Sums(0b10000, {"sum": np.ones((3, 2))}))


def test_sigterm_keeps_the_shots_that_every_group_has_in_memory():
    case = CASE.replace(threads=1)
    assert survey(case, ranks=2, meddling="terminate_after_two_shots", status=None).returncode
    result = run_survey(case, output="results")
    assert result.record.survey.resumed_shots == 4
    assert distance(result.fields["image"], run_survey(case).fields["image"]) < 1e-10


def test_the_next_shot_runs_while_the_stack_is_written_and_the_clock_waits(monkeypatch):
    add, finish, has_finished = Stack.add, AdjointState.finish, threading.Semaphore(0)
    writes = []

    def finishing(*arguments):
        finish(*arguments)
        has_finished.release()

    def slow(*arguments):
        if not writes:  # it ends only once the second shot has its image
            assert all(has_finished.acquire(timeout=30) for _ in range(2))
        time.sleep(0.3)
        writes.append(add(*arguments))

    monkeypatch.setattr("seisbench.studies.survey.keeping.WRITING_SHARE", math.inf)
    monkeypatch.setattr(AdjointState, "finish", finishing)
    monkeypatch.setattr(Stack, "add", slow)
    figures = run_survey(CASE.replace(shots=2, certify=False)).record.survey
    assert len(writes) == 2 and figures.wall_s > figures.time_s["writing"] > 0.5


@pytest.mark.parametrize("task", ["model", "rtm"])
def test_no_shot_is_lost_where_the_results_cannot_be_written(monkeypatch, task):
    def full(*_):
        raise OSError(errno.ENOSPC, "")

    case = CASE.replace(task=task, shots=3)
    monkeypatch.setattr("seisbench.studies.survey.keeping.WRITING_SHARE", 0)
    with monkeypatch.context() as patch, pytest.raises(SeisbenchError, match="no space left"):
        patch.setattr("seisbench.results.atomic.reserve", full)
        run_survey(case, output="results")
    result = run_survey(case, output="results")
    assert result.record.survey.resumed_shots == 3
    fresh = run_survey(case)
    for name, values in (fresh.traces | fresh.fields).items():
        assert np.array_equal((result.traces | result.fields)[name], values)
