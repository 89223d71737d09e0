"""A survey that was killed, and what may and may not go on from it."""

import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from small_survey import CASE, SHAPE, WINDOWED, distance, record_and_fields, survey, with_blob

from seisbench import SeisbenchError, run_survey
from seisbench.results.owners import Owner
from seisbench.studies.survey.stack import Stack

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


def test_a_shot_that_is_in_some_of_its_tiles_counts_once(killed, monkeypatch):
    """Launch after launch is stopped once it has added to a few tiles."""
    case, add, left = killed[0].replace(shots=3, task="fwi", certify=False), Stack.add, [0]
    whole = run_survey(case)

    def stopping(*arguments):
        add(*arguments)
        left[0] -= 1
        if not left[0]:
            raise KeyboardInterrupt

    monkeypatch.setattr(Stack, "add", stopping)
    monkeypatch.setattr("seisbench.studies.survey.stack._FEWEST_VALUES", 20 * SHAPE[1])
    for left[0] in (1, 2, 4, 5):
        with pytest.raises(KeyboardInterrupt):
            run_survey(case, output="results")
    result = run_survey(case, output="results")
    assert result.record.survey.resumed_shots > 0 and result.record.survey.shots == 3
    assert distance(result.fields["grad"], whole.fields["grad"]) < 1e-10
    assert result.record.survey.misfit == pytest.approx(whole.record.survey.misfit, rel=1e-10)


def test_no_shot_is_lost_where_the_results_cannot_be_written(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "")

    case = CASE.replace(task="model", shots=3)
    with monkeypatch.context() as patch, pytest.raises(SeisbenchError, match="no space left"):
        patch.setattr("seisbench.results.atomic.reserve", full)
        run_survey(case, output="results")
    result = run_survey(case, output="results")
    assert result.record.survey.resumed_shots == 3
    assert np.array_equal(result.traces["rec"], run_survey(case).traces["rec"])
