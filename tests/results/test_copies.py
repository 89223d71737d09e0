"""Entries that share an id: true copies count once, and others are refused."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from in_process import invoke
from made_up import check, record, stored

import seisbench
from seisbench.errors import InputError
from seisbench.record import Prediction
from seisbench.results.store import load_contents, load_traces, open_output

TRUE = record(1.0)
FORGED = record(9.0, id=TRUE.id, created=TRUE.created)
BOTH = f"{TRUE.id} differs between .*metrics"


@pytest.mark.parametrize(
    "line",
    [
        *("show r", "export r", "report r", "history r", "merge r -o all.h5"),
        *("compare r r/a.h5", "compare r/a.h5 r/b.h5", "merge r/a.h5 -o r/b.h5"),
    ],
)
def test_no_command_chooses_between_two_runs_with_one_id(line):
    files = stored(Path("r/a.h5"), TRUE), stored(Path("r/b.h5"), FORGED)
    before = [file.read_bytes() for file in files]
    with pytest.raises(InputError, match=BOTH):
        invoke(line)
    assert [file.read_bytes() for file in files] == before
    assert {*Path().rglob("*")} == {Path("r"), *files}


def test_nor_does_python():
    stored("r/a.h5", TRUE)
    stored("r/b.h5", FORGED)
    for call in (
        lambda: seisbench.load("r"),
        lambda: seisbench.history("r/a.h5", FORGED),
        lambda: seisbench.compare([TRUE], [FORGED]),
        lambda: load_traces("r", TRUE.id),
    ):
        with pytest.raises(InputError, match=BOTH):
            call()


def test_checks_and_predictions_are_held_to_the_same():
    passed = check()
    stored("c/a.h5", checks=[passed])
    stored("c/b.h5", checks=[passed.model_copy(update={"verdict": "failed"})])
    with pytest.raises(InputError, match=r"c/a.h5 and c/b.h5 \(verdict"):
        load_contents("c")
    network = {"latency_us": 1, "bandwidth_gbytes_per_s": 1}
    same = {"id": "p", "created": TRUE.created, "case": TRUE.case, "machine": {}, "origins": {}}
    for seconds in (1, 2):
        points = [{"nodes": 2, "ranks": 2, "time_s": seconds}]
        open_output("p").add_all([], [], [Prediction(network=network, points=points, **same)])
    with pytest.raises(InputError, match=r"prediction p .*time_s"):
        load_contents("p")


@pytest.mark.parametrize("traces", [{"rec": 2 * np.eye(3)}, {"rec": np.eye(4)}, {"p": np.eye(3)}])
def test_copies_whose_arrays_differ_are_refused_where_arrays_are_read(traces):
    stored("r/a.h5", TRUE, traces=traces)
    stored("r/b.h5", TRUE, traces={"rec": np.eye(3)})
    for line in ("merge r -o all.h5", "merge r/b.h5 -o r/a.h5", "export r -o g.sgy", "report r"):
        with pytest.raises(InputError, match="array traces/"):
            invoke(line)
    with pytest.raises(InputError, match="array traces/"):
        load_traces("r", TRUE.id)


def test_a_copy_that_was_stripped_of_its_arrays_does_not_hide_them():
    stored("r/a.h5", TRUE)
    stored("r/b.h5", TRUE, traces={"rec": np.eye(3)})
    invoke("merge r -o all.h5")
    for place in ("r", "all.h5"):
        assert np.array_equal(load_traces(place, TRUE.id)["rec"], np.eye(3))
    with pytest.raises(InputError, match="merge both into a new file"):
        invoke("merge r -o r/a.h5")


def test_true_copies_count_once_whichever_release_merged_them():
    Path("r").mkdir()
    shutil.copy(Path(__file__).with_name("format-1.h5"), "r/first.h5")
    stored("r/new.h5", TRUE, traces={"rec": np.full((2, 2), np.nan)})
    invoke("merge r -o r/merged.h5")
    shutil.copy("r/merged.h5", "r/others.h5")
    with h5py.File("r/others.h5", "r+") as file:
        run = file["runs"][TRUE.id]
        entry = json.loads(run.pop("json")[()]) | {"of_a_later_release": None}
        del entry["calibration"]
        run["json"] = np.bytes_(json.dumps(entry))
    assert "merged 2 runs and 1 check" in invoke("merge r -o r/merged.h5")[1]
    assert len(seisbench.load("r")) == 2
    assert load_traces("r", TRUE.id)["rec"].shape == (2, 2)
    other = record(case={"variant": "reference"})
    (pair,) = seisbench.compare([TRUE, other], "r/new.h5", by="variant").pairs
    assert len(pair.new) == 1
