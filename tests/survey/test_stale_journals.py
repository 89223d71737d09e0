"""A survey that was stopped, and whose inputs or journal changed before it went on."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from small_survey import CASE, SHAPE, distance, with_blob

from seisbench import compare, run_survey
from seisbench.studies.survey.keeping import Keeper

pytestmark = pytest.mark.slow

START = {"vp": np.full(SHAPE, 2.5)}
TRUE = {"vp": with_blob(START["vp"], 30, 8, 0.2)}
FWI = CASE.replace(task="fwi", shots=3, certify=False)
MODEL = FWI.replace(task="model")


@pytest.fixture
def stop(monkeypatch):
    """Runs a survey until two shots are finished, and gives its journal."""
    note = Keeper.note

    def stopping(keeper, tally):
        note(keeper, tally)
        if len(tally.shots) == 2:
            raise KeyboardInterrupt

    def stopped(case, *arrays, **more):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Keeper, "note", stopping)
            run_survey(case, *arrays, output="results", **more)
        (journal,) = Path("results").glob(".survey-*")
        return journal

    return stopped


def resumed_shots(case, *arrays, **more):
    """How many shots it took from the journal, once its answer is found to be a fresh survey's."""
    result, fresh = (run_survey(case, *arrays, output=out, **more) for out in ("results", None))
    assert result.record.norms == pytest.approx(fresh.record.norms, rel=1e-10)
    if misfit := fresh.record.survey.misfit:
        assert result.record.survey.misfit == pytest.approx(misfit, rel=1e-10)
    for name, values in result.traces.items():
        assert distance(values, fresh.traces[name]) < 1e-10
    return result.record.survey.resumed_shots


def write_rsf(unit):
    np.rint(2000 * TRUE["vp"]).astype("<f4").tofile("vp.bin")
    axes = f"n1={SHAPE[1]} d1=20 unit1=m n2={SHAPE[0]} d2=20 unit2=m"
    Path("vp.rsf").write_text(f'{axes} unit="{unit}" data_format="native_float" in="vp.bin"\n')


def turn_over_a_gather(path):
    """No norm shows this."""
    with h5py.File(path, "r+") as file:
        (run,) = file["runs"].values()
        run["traces/rec"][0] = -run["traces/rec"][0]


def test_another_header_on_the_same_values_starts_again(stop):
    case = MODEL.replace(field={"vp": "vp.rsf"})
    write_rsf("ft/s")
    stop(case)
    write_rsf("m/s")
    assert resumed_shots(case) == 0
    write_rsf("ft/s")
    assert resumed_shots(case) == 2


def test_observed_traces_that_were_edited_start_again(stop):
    run_survey(MODEL, TRUE, output="data.h5")
    stop(FWI, START, observed="data.h5")
    turn_over_a_gather("data.h5")
    assert resumed_shots(FWI, START, observed="data.h5") == 0


def test_our_own_gathers_match_by_their_simulation_until_they_are_edited():
    def inverted(data):
        return run_survey(FWI, START, observed=data).record

    for name in ("here.h5", "there.h5"):
        run_survey(MODEL, TRUE, output=name)
    first = inverted("here.h5")
    assert compare([first], [inverted("there.h5")]).pairs
    turn_over_a_gather("there.h5")
    assert not compare([first], [inverted("there.h5")]).pairs


@pytest.mark.parametrize(
    ("task", "pattern", "kept"),
    [("fwi", "stack/0_0", 0), ("fwi", "gathers/2", 2), ("model", "gathers/1", 1)],
)
def test_zeroed_bytes_are_made_again(stop, task, pattern, kept):
    case = FWI.replace(task=task)
    (path,) = stop(case, TRUE).glob(pattern)
    content = bytearray(path.read_bytes())
    middle = slice(len(content) // 2, len(content) // 2 + 4096)
    assert any(content[middle])
    content[middle] = bytes(4096)
    path.write_bytes(content)
    assert resumed_shots(case, TRUE) == kept


def test_a_gather_under_another_shots_name_is_made_again(stop):
    gathers = stop(MODEL, TRUE) / "gathers"
    (gathers / "0").write_bytes((gathers / "1").read_bytes())
    assert resumed_shots(MODEL, TRUE) == 1


def test_a_tally_with_another_figure_is_not_believed(stop):
    (path,) = stop(FWI, TRUE).glob("*.tally")
    path.write_text(path.read_text().replace('"rec":', '"rec":-', 1))
    assert resumed_shots(FWI, TRUE) == 1
