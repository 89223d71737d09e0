"""Set-ups taking turns, launching on to a precision, and measuring again."""

import io
import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, cli
from rich.console import Console

import seisbench
from seisbench.record import Record
from seisbench.results.keys import rate_of
from seisbench.results.store import Run, open_output
from seisbench.studies.campaign.config import Goal, config_of
from seisbench.studies.campaign.expansion import expand
from seisbench.studies.campaign.outcomes import stored
from seisbench.studies.campaign.rounds import LEAST_ROUNDS, further_rounds, in_turns
from seisbench.studies.campaign.slurm.scripts import Job, batch_script, guess_site

SMALL = {"problem": "acoustic", "shape": "40x40", "steps": 60, "autotune": "off", "threads": 1}
COMPILERS = {"defaults": SMALL, "sweep": {"compiler": ["gcc", "clang"]}}


def test_set_ups_run_next_to_each_other_and_take_turns_to_go_first():
    sweep = {"compiler": ["gcc", "clang"], "space_order": [4, 8]}
    launches = in_turns(expand(config_of({"defaults": SMALL, "sweep": sweep, "launches": 2})))
    order = " ".join(
        f"{each.case.compiler[0]}{each.case.space_order}" for each in itertools.chain(*launches)
    )
    assert order == "g4 c4 g8 c8 c4 g4 c8 g8"


def pursued(goal, speed_of, config=COMPILERS):
    """With made-up launches of a second each. Gives their records, and the last line said."""
    cases, found, log = expand(config_of(config)), {}, Console(file=io.StringIO(), width=999)
    for launches in itertools.chain(
        [cases], further_rounds(cases, found, goal, 0, log, clock=lambda: len(found))
    ):
        for launch in launches:
            speed = speed_of(launch.case)
            found[launch.stamp.key] = Record(
                status="ok" if speed else "failed",
                case=launch.case.to_mapping(),
                metrics={"gpts_per_s": speed, "points": 10**9, "steps": 1},
                samples_s=[1 / speed] if speed else [],
                campaign=launch.stamp.model_copy(update={"invocation": "one"}),
            )
    return list(found.values()), "".join(log.file.getvalue().splitlines()[-1:])


def noise(seed, size):
    random = np.random.default_rng(seed)
    return lambda _case: float(np.exp(random.normal(0, size)))


def test_it_launches_until_the_interval_is_that_narrow():
    records, said = pursued(Goal(0.03), noise(0, 0.05))
    (pair,) = seisbench.compare(records, by="compiler").pairs
    (before,) = seisbench.compare(records[:-2], by="compiler").pairs
    assert pair.ratio.high / pair.ratio.value <= 1.03 < before.ratio.high / before.ratio.value
    assert said.startswith("the precision is reached")


def test_no_round_starts_that_would_pass_the_budget():
    records, said = pursued(Goal(0.001, 31), noise(0, 0.05))
    assert (len(records), said[:36]) == (30, "the budget is spent after 15 rounds:")


def test_only_the_simulations_that_need_it_go_on_and_none_that_failed():
    sizes = {2: noise(0, 0.001), 4: noise(0, 0.05), 8: lambda _case: None}
    config = {"defaults": SMALL, "sweep": {"space_order": [2, 4, 8]}}
    records, _ = pursued(Goal(0.015), lambda case: sizes[case.space_order](case), config)
    steady, noisy, failed = (sum(r.case["space_order"] == n for r in records) for n in sizes)
    assert (steady, failed) == (LEAST_ROUNDS, 1)
    assert noisy > 2 * steady


@pytest.mark.slow
def test_a_real_slowdown_is_judged_in_pairs_and_found_on_its_night():
    """It wastes nine tenths of its time, so that no noise on the machine can hide it."""
    case = SMALL | {"steps": 500, "repeats": 5, "compiler": ROOT / "scripts/slower_cc.py"}
    flags = ["-DWASTED=0", "-DWASTED=0.9"]
    config = {"defaults": case | {"certify": False}, "sweep": {"cflags": flags}, "launches": 3}
    records = seisbench.sweep(config, tags={"commit": "abc"}, quiet=True)
    assert {run.case["tag"]["commit"] for run in records} == {"abc"}
    (pair,) = seisbench.compare("results", by="cflags").pairs
    assert pair.pairing.rounds == 3
    assert pair.ratio.value < 0.5

    # Each night repeats a launch's record, so the machine's noise has no say in the date.
    fastest = [
        max((run for run in records if run.case["cflags"] == each), key=rate_of) for each in flags
    ]
    nights = [
        fastest[day >= 10].model_copy(
            update={"id": f"{day}", "created": f"2026-01-{day:02}T03:00:00+00:00", "campaign": None}
        )
        for day in range(1, 15)
    ]
    ((step,),) = (history.steps for history in seisbench.history(nights))
    assert (step.run, step.changed[0]) == (nights[9], "cflags: -DWASTED=0 -> -DWASTED=0.9")


@pytest.mark.slow
def test_fresh_measures_again_and_a_budget_adds_launches(tmp_path):
    (tmp_path / "study.yaml").write_text(json.dumps({"defaults": SMALL}))

    def ids(*flags):
        return [
            run["id"] for run in json.loads(cli("sweep", "study.yaml", "--json", *flags).stdout)
        ]

    first, again = ids(), ids("--fresh")
    assert first != again == ids()
    more = ids("--budget", "0.5s")
    assert more[:1] == again != more == ids()
    assert len(seisbench.load("results")) == 1 + len(more)


@pytest.mark.parametrize(
    ("history", "standing"),
    [
        ("0 1+ 2+ 0", [3]),  # measured again with --fresh
        ("0 1+ 2+ 0 1+", [3, 4]),
        ("0 1+ 2+ 0!", [0, 1, 2]),  # the fresh launch failed
        ("0 1! 2+ 1", [0, 3, 2]),  # resumed
    ],
)
def test_measuring_a_case_again_retires_its_earlier_further_rounds(history, standing):
    """Each word is a launch's round, with + for a further round and ! for a failure."""
    (case,) = expand(config_of({"defaults": SMALL}))
    records = [
        Record(
            status="failed" if "!" in word else "ok",
            created=f"2026-01-01T00:00:0{second}",
            case={},
            campaign=case.numbered(int(word[0]), is_further="+" in word).stamp,
        )
        for second, word in enumerate(history.split())
    ]
    open_output("all.h5").add_all(map(Run, records))
    assert [run.id for run in stored(Path("all.h5")).values()] == [records[n].id for n in standing]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"precision": 2}, "such as 2%"),
        ({"budget": "soon"}, "such as 90s"),
        ({"tags": ["a"]}, "KEY="),
    ],
)
def test_a_bad_goal_is_refused_before_any_launch(given, cause):
    with pytest.raises(seisbench.SeisbenchError, match=cause):
        seisbench.sweep(COMPILERS, **given)


def test_a_batch_script_hands_the_goal_to_its_job():
    config = config_of(COMPILERS | {"precision": "2%", "budget": "1h"}, ["tag=a=1,a=2"])
    launches = expand(config)
    assert len(launches) == 4
    script = batch_script(Job(1, False, launches), guess_site(launches), Path(), None, config.goal)
    assert "--precision 0.02" in script
    assert "--budget 3600" in script
