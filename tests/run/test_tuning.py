import json
import random
from pathlib import Path

import pytest
from helpers import changed, cli, run_json

from seisbench import Case
from seisbench.compiler.schedule import Candidates, Schedule
from seisbench.machine.world import World
from seisbench.measure.autotune import autotune
from seisbench.text import value_text

SHAPES = [(x, y) for x in (8, 16, 32, 64) for y in (8, 16, 32, 64)]
SMALL = "-P elastic -d 200 30 --steps 20"
COMPILED_CHOICES = {"jam", "shuffle", "split", "prefetch_bytes", "prefetch_rows"}


class Simulated:
    """Two stages with different best shapes, 8% ahead; and a clock that only they advance."""

    def __init__(self, seed, step_s=0.01, noise=0.03):
        self.schedule = Schedule({"first": (16, 16), "second": (16, 16)}, {"prefetch": 1})
        self.best = {"first": (64, 8), "second": (8, 32)}
        self.now, self._step_s, self._noise, self._random = 0.0, step_s, noise, random.Random(seed)

    @property
    def blocks(self):
        return self.schedule.blocks

    def use(self, schedule):
        self.schedule = schedule

    def trial(self, steps):
        seconds = {}
        for nest, shape in self.blocks.items():
            true = self._step_s * (1.0 if shape == self.best[nest] else 1.08)
            true *= 0.9 if self.schedule.choices["prefetch"] == 2 else 1.0
            lucky = 0.8 if self._random.random() < 0.03 else 1.0
            seconds[nest] = steps * true * lucky * self._random.gauss(1, self._noise)
        self.now += sum(seconds.values())
        return seconds

    def search(self, **choices):
        """For the 6 s of -a aggressive: the block shapes, after any other choices."""
        self.candidates = lambda: Candidates(SHAPES, choices)
        return autotune(self, Case(problem="acoustic"), World(), clock=lambda: self.now)


def test_noise_and_lucky_samples_do_not_pick_the_winner():
    workloads = [Simulated(seed) for seed in range(100)]
    for workload in workloads:
        workload.search()
    assert (
        sum(
            workload.blocks[nest] == workload.best[nest]
            for workload in workloads
            for nest in workload.best
        )
        >= 180
    )


@pytest.mark.parametrize("step_s", [1e-5, 0.05, 0.4, 10.0])
def test_the_budget_holds_to_within_a_trial(step_s):
    workload = Simulated(0, step_s)
    workload.search()
    assert workload.now < 6.0 + 3 * 2.5 * step_s


def test_a_choice_for_the_whole_step_is_judged_by_the_whole_step():
    workload = Simulated(0, noise=0.01)
    workload.best = dict(workload.blocks)
    found = workload.search(prefetch=[0, 1, 2])
    assert workload.schedule.choices == {"prefetch": 2}
    assert found.gain == pytest.approx(1 / 0.9, rel=0.03)


def test_a_shape_timed_once_cannot_win():
    workload = Simulated(0, step_s=10.0, noise=0.3)
    workload.search()
    assert set(workload.blocks.values()) == {(16, 16)}


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SEISBENCH_CACHE", str(tmp_path / "cache"))


def tuning(flags, ranks=1):
    return run_json(f"{SMALL} {flags}", ranks=ranks)[0]["tuning"]


def test_winners_are_remembered_and_can_be_bypassed(own_cache):
    searched = tuning("-a basic")
    assert {trial["nest"] for trial in searched["trials"]} == {"forward0", "forward1"}
    again = run_json(changed(SMALL, "-a basic --steps 30"))[0]["tuning"]
    assert (again["origin"], again["block_shapes"]) == ("remembered", searched["block_shapes"])
    assert tuning("-a off")["origin"] == "default"
    assert tuning("-bs 4 8 -bs 6 16")["block_shapes"] == {"forward0": [4, 8], "forward1": [6, 16]}
    assert tuning("-a aggressive")["origin"] == "searched"


@pytest.mark.slow
def test_a_schedule_fixes_one_choice_and_leaves_the_rest_to_the_tuner(own_cache):
    found = tuning("-a max --schedule forward1=6x16 --schedule vector_bytes=16")
    assert {trial["nest"] for trial in found["trials"]} == {*COMPILED_CHOICES, "forward0"}
    assert found["schedule"].items() >= {"time_tile": 1, "vector_bytes": 16}.items()
    assert found["schedule"]["forward1"] == found["block_shapes"]["forward1"] == [6, 16]
    assert tuning("-a basic")["origin"] == "searched"


@pytest.mark.slow
def test_the_schedule_of_a_record_can_be_given_back_whole():
    first = tuning("-a off --schedule prefetch_bytes=64")["schedule"]
    assert first["prefetch_bytes"] == 64
    flags = " ".join(f"--schedule {key}={value_text(value)}" for key, value in first.items())
    again = tuning(flags)
    assert (again["origin"], again["schedule"]) == ("explicit", first)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--schedule prefetch_byte=0", "did you mean prefetch_bytes"),
        ("--schedule vector_bytes=128", "use 16 or 32 or 64"),
        ("--schedule time_tile=99", "cannot take --schedule time_tile=99; use 1 to 64"),
        ("--schedule time_tile=4 --backend devito", "cannot take --schedule time_tile=4; use 1"),
        ("--schedule time_tile=4 --schedule fuse=0", "a time tile always fuses its stages"),
        ("--schedule forward7=4x4", "no stage 'forward7'"),
        ("--schedule forward0=4x4x4", "two sizes a level"),
        ("--schedule block=4x4 --dry-run", "goes with a stage"),
        ("--cflags=-DPREFETCH_BYTES=64", "use --schedule prefetch_bytes="),
        ("--schedule vector_bytes", "takes KEY=VALUE"),
        ("--backend devito --schedule vector_bytes=16", "no choice of vector_bytes"),
    ],
)
def test_a_schedule_that_cannot_be_is_refused(flags, words):
    assert words in cli(f"run {SMALL} {flags}", status=2).stderr


def test_block_shapes_for_too_many_nests_are_refused():
    result = cli(f"run {SMALL} -bs 4 8 -bs 4 8 -bs 4 8", status=2)
    assert "forward0, forward1" in result.stderr


@pytest.mark.slow
def test_tune_searches_what_is_open_and_run_uses_the_winner(own_cache):
    flags = "-P acoustic -d 60 40 --steps 20 --padding 0"
    (tuned,) = json.loads(cli(f"tune {flags} --json", ranks=2).stdout)
    trials = tuned["tuning"]["trials"]
    searched = {"defaults", "topology", "mpi_mode", "opt", "cflags", "forward0"}
    # The vector loops' own choices are searched too, unless another back end has won by then.
    nests = {trial["nest"] for trial in trials}
    assert nests - {"vector_bytes", *COMPILED_CHOICES} == searched
    assert not [trial for trial in trials if trial["rejected"]]
    (run,) = run_json(flags, ranks=2)
    assert run["tuning"]["origin"] == "remembered"
    assert run["case"] | {"autotune": "max"} == tuned["case"]


def test_tune_rejects_a_build_with_a_wrong_answer(own_cache):
    wrong = "case \"$*\" in *-funroll-loops*) sed -i 's/2.5e-01f/2.4e-01f/' kernel.c;; esac"
    Path("cc").write_text(f'#!/bin/sh\n{wrong}\nexec gcc "$@"\n')
    Path("cc").chmod(0o755)
    flags = f"-P acoustic -d 60 40 --opt advanced --padding 0 --compiler {Path('cc').absolute()}"
    (record,) = json.loads(cli(f"tune {flags} --json").stdout)
    rejected = {t["choice"]: t["rejected"] for t in record["tuning"]["trials"] if t["rejected"]}
    assert list(rejected) == ["-funroll-loops"]
    assert "is off by" in rejected["-funroll-loops"]
