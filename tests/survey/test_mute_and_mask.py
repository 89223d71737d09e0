"""The mute and the water mask, against their definitions and finite differences."""

import numpy as np
import pytest
from small_survey import CASE, SHAPE, distance, with_blob

from seisbench import run_survey
from seisbench.errors import InputError
from seisbench.planning.survey import plan_any

FWI = CASE.replace(task="fwi", shots=2, certify=False)
MUTED = FWI.replace(mute="100:60,300:120,400:200", mute_taper=50)
WATER = np.arange(SHAPE[1]) < 4 + np.arange(SHAPE[0])[:, None] // 10
VP = with_blob(np.where(WATER, 1.5, 2.5), 30, 25, 0.2)
OBSERVED = 1e-2 * np.random.default_rng(0).normal(size=(2, 202, SHAPE[0]))


def surveyed(case, vp=VP, observed=OBSERVED):
    return run_survey(case, {"vp": vp}, observed=observed)


@pytest.mark.slow
def test_the_misfit_is_that_of_the_muted_residual_and_the_gradient_is_its_own():
    modelled = run_survey(FWI.replace(task="model"), {"vp": VP}).traces["rec"]
    offsets = abs(20 * np.arange(SHAPE[0]) - np.array([[295], [885]]))
    starts = np.interp(offsets, [100, 300, 400, 1400], [60, 120, 200, 1000])[:, None]
    weights = np.sin(np.pi / 2 * np.clip((2 * np.arange(202)[:, None] - starts) / 50, 0, 1))
    here = surveyed(MUTED)
    expected = np.sum((weights * (modelled - OBSERVED)) ** 2) / 2
    assert here.record.survey.misfit == pytest.approx(expected, rel=1e-9)

    change = 1e-5 * np.random.default_rng(1).normal(size=SHAPE)
    below, above = (surveyed(MUTED, VP + sign * change).record.survey.misfit for sign in (-1, 1))
    predicted = np.vdot(here.fields["grad"], (VP + change) ** -2 - (VP - change) ** -2)
    assert predicted == pytest.approx(above - below, rel=1e-6)


@pytest.mark.slow
def test_a_given_mute_takes_the_place_of_the_migrations_own():
    modelled = run_survey(FWI.replace(task="model"), {"vp": VP}).traces["rec"]
    early = modelled + OBSERVED * (np.arange(202) < 40)[:, None]
    norms = {
        mute: surveyed(FWI.replace(task="rtm", mute=mute), observed=early).record.norms["image"]
        for mute in (None, "0:80", "0:0")
    }
    assert max(norms[None], norms["0:80"]) < 1e-9 * norms["0:0"]


@pytest.mark.slow
@pytest.mark.parametrize(("task", "name"), [("fwi", "grad"), ("rtm", "image")])
def test_the_mask_zeroes_the_unsmoothed_water_and_nothing_else(task, name):
    case = FWI.replace(task=task, smooth=60)
    whole, masked = (surveyed(case.replace(mask_water=on)).fields[name] for on in (False, True))
    assert whole[WATER].any() and not masked[WATER].any()
    assert distance(masked[~WATER], whole[~WATER]) < 1e-12


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"mute": "0,100"}, "takes METRES:MS"),
        ({"mute": "500:100,0:50"}, "offsets that rise"),
        ({"mute": "0:5000"}, "until the run has ended"),
        ({"mute_taper": 40}, "is the taper of --mute"),
        ({"mute": "0:50", "task": "model"}, "is for rtm and fwi"),
        ({"mask_water": True, "task": "model"}, "is for rtm and fwi"),
        ({"mask_water": True, "model": "random"}, "finds no water"),
    ],
)
def test_what_would_do_nothing_or_leave_nothing_is_refused(keys, words):
    with pytest.raises(InputError, match=words):
        plan_any(FWI.replace(**keys))


def test_a_mute_may_be_pairs_and_one_in_seconds_is_pointed_out():
    assert CASE.replace(mute=[(0, 200), (3000, 2200)]).mute == "0:200,3000:2200"
    warned = [plan_any(CASE.replace(mute=m)).warnings for m in ("0:0.2,3000:2.2", "0:0", "0:200")]
    assert ["times are in ms" in " ".join(each) for each in warned] == [True, False, False]
