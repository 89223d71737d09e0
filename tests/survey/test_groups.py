"""Shots dealt to groups of real ranks."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import ROOT, launch
from small_survey import CASE, WINDOWED, distance, record_and_fields

from seisbench import run_survey
from seisbench.machine.world import Groups, World
from seisbench.studies.survey.dealing import Deck

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def one_group():
    return run_survey(WINDOWED)


@pytest.mark.parametrize(("ranks", "each"), [(4, 1), (4, 2)])
def test_any_groups_give_the_same_image(one_group, ranks, each):
    case = WINDOWED.replace(ranks_per_shot=each)
    # Two nodes that hold every other rank, as a launcher may deal them.
    nodes = {"MPIR_CVAR_NUM_CLIQUES": "2"}
    record, fields = record_and_fields(case, ranks=ranks, env=nodes)
    figures = record["survey"]
    assert (figures["groups"], figures["shots"]) == (ranks // each, 6)
    assert sum(figures["shots_by_group"]) == 6 and min(figures["shots_by_group"]) > 0
    assert (record["machine"]["ranks"], record["machine"]["nodes"]) == (ranks, 2)
    assert figures["node_hours_per_shot"] == pytest.approx(2 * figures["wall_s"] / 3600 / 6)
    assert record["status"] == "ok" and record["certificate"]["error"] < 1e-10
    for name, expected in one_group.fields.items():
        assert distance(fields[name], expected) < 1e-10, name
    assert figures["misfit"] == pytest.approx(one_group.record.survey.misfit, rel=1e-10)
    assert [path.suffix for path in Path("results").iterdir()] == [".h5"]


def test_a_free_group_takes_the_shots_while_rank_zero_is_busy(one_group):
    record, fields = record_and_fields(WINDOWED, ranks=2, meddling="stall_rank_zero")
    assert record["survey"]["shots_by_group"] == [1, 5]
    assert distance(fields["image"], one_group.fields["image"]) < 1e-10
    if record["machine"]["cores"] == 2:  # threads are pinned where they fill the cores
        assert len(set(record["machine"]["affinity"])) == 2


def test_a_wrong_kernel_in_any_group_makes_the_survey_invalid(tmp_path):
    compiler, faulty = tmp_path / "cc", ROOT / "tests/certificate/faulty_cc.py"
    compiler.write_text(f'#!/bin/sh\nexec {sys.executable} {faulty} "$@"\n')
    compiler.chmod(0o755)
    case = CASE.replace(task="model", compiler=str(compiler))
    fault = {"MOVE_SOURCE": "1", "FAULTY_RANK": "1"}
    record, _ = record_and_fields(case, ranks=2, env=fault, status=1)
    assert record["status"] == "invalid" and record["reason"].startswith("certificate failed")
    assert record["certificate"]["error"] > record["certificate"]["tolerance"]


def test_groups_that_draw_at_once_take_each_shot_once(tmp_path):
    shots, count = range(100, 700), 8
    decks = [Deck(tmp_path, shots, Groups(World(), World(), n, count)) for n in range(count)]
    with ThreadPoolExecutor(count) as pool:
        hands = list(pool.map(list, decks))
    assert sorted(shot for hand in hands for shot, _ in hand) == list(shots)


def test_memory_does_not_grow_with_the_shots():
    script = Path(__file__).with_name("peak_memory.py")
    peaks = json.loads(launch([sys.executable, script], timeout=200).stdout)
    more_images_bytes = 90 * 300 * 200 * 8  # and their gathers would take more
    for task, (of_10, of_100) in peaks.items():
        assert of_100 - of_10 < more_images_bytes / 3, task
