"""tune --ranks-by-threads: the race on made-up launches, and the command on real ones."""

import json
import math
import shlex
from pathlib import Path

import pytest
from helpers import cli, launch, require

from seisbench import Case
from seisbench.errors import CannotRunError, InputError, UnsupportedError
from seisbench.machine.cores import place
from seisbench.machine.world import World
from seisbench.measure.layouts import RanksByThreads, best_pair_s, layouts_of, race
from seisbench.measure.tune import Timed
from seisbench.results.store import load, load_traces, open_output
from seisbench.studies import layout_launches
from seisbench.studies.campaign.launchers import Launcher, Outcome
from seisbench.studies.layout_launches import LayoutSearch, check_nothing_is_fixed

CASE = Case(problem="acoustic", shape=(60, 40), steps=20)


@pytest.mark.parametrize(
    ("cores", "domains"), [(128, (2, 8, 16)), (96, (4, 12)), (112, (2, 8)), (84, (12,))]
)
def test_layouts_fill_each_node_from_one_rank_to_one_a_core(cores, domains):
    layouts = layouts_of(cores, nodes=3)
    assert {layout.ranks * layout.threads for layout in layouts} == {3 * cores}
    assert {layout.ranks for layout in layouts} >= {3 * each for each in (1, *domains, cores)}
    assert len(layouts) <= 12


def raced(seconds, norms=lambda _ranks: 1.0):
    """On 8 cores. `seconds` is given the ranks and the number of the launch."""
    order = []

    def launch(layout):
        order.append(layout.ranks)
        return Timed(seconds(layout.ranks, len(order)), {"u": norms(layout.ranks)})

    best, trials = race(layouts_of(8, 1), launch, "float32")
    return best.ranks, {int(trial.choice.split()[0]): trial for trial in trials}


@pytest.mark.parametrize("drift", [-0.05, 0.05])
@pytest.mark.parametrize("fastest", [1, 2, 4, 8])
def test_a_drift_far_larger_than_the_gain_does_not_decide(drift, fastest):
    assert raced(lambda ranks, turn: 1 - 0.02 * (ranks == fastest) + drift * turn)[0] == fastest


def test_only_close_layouts_are_launched_again_and_one_bad_launch_is_outvoted():
    true = {1: 3.0, 2: 1.0, 4: 1.1, 8: 2.0}
    best, trials = raced(lambda ranks, turn: true[ranks] * (1.9 if turn == 2 else 1))
    assert best == 2
    assert [len(trial.samples_s) for trial in trials.values()] == [2, 4, 4, 2]


def test_the_fastest_layout_loses_with_another_answer():
    norms = {1: 1.0, 2: 1.00001, 4: 1.0, 8: 1.01}
    best, trials = raced(lambda ranks, _: 1 / ranks, norms.get)
    assert best == 4
    assert [ranks for ranks, trial in trials.items() if trial.rejected] == [8]
    assert "u is off by 9.9e-03 from 1 rank of 8 threads" in trials[8].rejected


def test_an_answer_that_is_not_finite_is_no_yardstick():
    best, trials = raced(lambda ranks, _: ranks, lambda ranks: math.nan if ranks == 1 else 1.0)
    assert best == 2
    assert "not finite" in trials[1].rejected


def test_if_no_layout_runs_the_first_error_is_given():
    def refuse(ranks, _turn):
        raise UnsupportedError(f"not on {ranks}")

    with pytest.raises(InputError, match=r"no layout can run this case; .*: not on 1$"):
        raced(refuse)


@pytest.fixture
def made_up_launches(monkeypatch):
    """Two Slurm nodes that show 128 cores and grant 64. Only the trials of a layout succeed."""
    commands = []

    def run_command(command, timeout_s=None):
        commands.append(command)
        if "tune" in command:
            return Outcome(3, "", "error: no compiler", 1.0)
        ranks = int(next(w for w in command if w.startswith("--ntasks=")).partition("=")[2])
        answer = {"nodes": 2, "cores": 128, "numa_domains": 2, "free_bytes": 5 * 10**9}
        if command[-1].startswith("{"):
            answer = {"step_s": 1 / ranks, "norms": {"u": 1.0}}
        if ranks == 32:
            return Outcome(3, "", "error: this case needs more memory", 1.0)
        given = 1 if ranks == 16 else ranks
        return Outcome(0, f"0: seisbench-answer {json.dumps([given, answer])}\n", "", 1.0)

    monkeypatch.setattr(layout_launches, "run_command", run_command)
    monkeypatch.setenv("SLURM_JOB_NUM_NODES", "2")
    monkeypatch.setenv("SLURM_JOB_CPUS_PER_NODE", "72(x1),64")
    return commands


def test_in_slurm_layouts_span_the_job_and_refusals_keep_their_reasons(
    made_up_launches, monkeypatch
):
    trials = []

    def keeping_trials(*arguments):
        best, found = race(*arguments)
        trials.extend(found)
        return best, found

    monkeypatch.setattr(layout_launches, "race", keeping_trials)
    case = Case(problem="acoustic", shape=(41, 41), nbl=0, space_order=8)
    search = LayoutSearch(case, Launcher(("srun",), "srun"), None)
    failure = "tune failed in the fastest layout, 64 ranks of 2 threads: no compiler"
    with pytest.raises(CannotRunError, match=failure), search.tuned(open_output("out")):
        pass
    assert {"--nodes=2", "--ntasks=64", "--cpus-per-task=2"} <= set(made_up_launches[-1])
    reasons = {int(trial.choice.split()[0]): trial.rejected for trial in trials if trial.rejected}
    assert list(reasons) == [16, 32, 128]
    assert "the launcher gave 1 of 16 ranks" in reasons[16]
    assert "needs more memory" in reasons[32]
    assert "thinner than the halo" in reasons[128]
    assert not list(Path("out").iterdir())


def test_an_output_that_the_nodes_do_not_share_is_explained(made_up_launches, monkeypatch):
    search = LayoutSearch(CASE, Launcher(("srun",), "srun"), None)
    monkeypatch.setattr(layout_launches, "race", lambda layouts, *_: (layouts[0], []))
    monkeypatch.setattr(layout_launches, "run_command", lambda _: Outcome(0, "", "", 1.0))
    with pytest.raises(CannotRunError, match="nodes share"), search.tuned(open_output("out")):
        pass


def test_a_mistake_in_the_case_is_said_before_any_launch(made_up_launches):
    with pytest.raises(InputError, match=r"^unknown problem"):
        LayoutSearch(CASE.replace(problem="acustic"), Launcher(("srun",), "srun"), None)
    assert not made_up_launches


def test_ranks_that_would_swamp_a_node_are_never_launched(made_up_launches):
    search = LayoutSearch(CASE.replace(shape=(999, 999)), Launcher(("srun",), "srun"), None)
    with pytest.raises(CannotRunError, match=r"the ranks alone need .* has 5\.00 GB free"):
        search._time(RanksByThreads(128, 1, nodes=2))
    assert len(made_up_launches) == 1


@pytest.mark.parametrize(
    ("changes", "environ", "words"),
    [
        ({"threads": 2}, {}, "--threads fixes"),
        ({"topology": (2, 1)}, {}, "drop --topology"),
        ({"device": "gpu"}, {}, "one rank a GPU"),
        ({"backend": "cuda"}, {}, "one rank a GPU"),
        ({}, {"DEVITO_PLATFORM": "nvidiaX"}, "one rank a GPU"),
    ],
)
def test_a_case_that_leaves_no_choice_is_refused(changes, environ, words):
    with pytest.raises(InputError, match=words):
        check_nothing_is_fixed(CASE.replace(**changes), environ)


def test_under_a_launcher_it_is_refused_once():
    stderr = cli("tune -P acoustic --ranks-by-threads", ranks=2, status=2).stderr
    assert stderr.count("error: --ranks-by-threads launches the ranks itself") == 1


def test_its_flags_are_refused_without_it():
    assert "--timeout is for --ranks" in cli("tune -P acoustic --timeout 1m", status=2).stderr


@pytest.mark.slow
def test_the_printed_line_runs_the_fastest_layout_as_tuned(tmp_path, monkeypatch):
    require(place(World(), None).threads > 1, "two cores")
    monkeypatch.setenv("SLURM_JOB_CPUS_PER_NODE", "2")  # two layouts, however large the machine
    monkeypatch.setenv("SEISBENCH_CACHE", str(tmp_path / "cache"))
    # Little is left open, which keeps the final search short. The file's threads are overruled.
    Path("case.yaml").write_text(
        "{problem: acoustic, shape: 60x40, steps: 20, threads: 7, autotune: off, backend: vector,"
        " opt: advanced, padding: 0, cflags: -O1, mpi_mode: basic, save_traces: true, schedule:"
        " {jam: 1, shuffle: 0, prefetch_bytes: 0, prefetch_rows: 0, vector_bytes: 16}}"
    )
    monkeypatch.setenv("SEISBENCH_LAUNCHER", "mpirun -genv TOKEN s3cr3t")
    result = cli("tune --config case.yaml --allow-plugins --ranks-by-threads --json -o out")
    (record,) = json.loads(result.stdout)
    trials = [trial for trial in record["tuning"]["trials"] if trial["nest"] == "ranks by threads"]
    seconds = {trial["choice"]: best_pair_s(trial["samples_s"]) for trial in trials}
    assert list(seconds) == ["1 rank of 2 threads", "2 ranks of 1 thread"]
    assert all(len(trial["samples_s"]) > 1 and not trial["rejected"] for trial in trials)
    team = record["machine"]["ranks"], record["machine"]["threads"]
    assert str(RanksByThreads(*team)) == min(seconds, key=seconds.get)
    (stored,) = load("out")
    assert len(stored.tuning.trials) == len(record["tuning"]["trials"]) > len(trials)
    assert load_traces("out", stored.id)["rec"].any()

    line = result.stderr.splitlines()[-1].strip()
    assert line.replace("-genv TOKEN s3cr3t ", "") == record["command"] != line
    (run,) = json.loads(launch([*shlex.split(line), "--json"]).stdout)
    assert (run["machine"]["ranks"], run["machine"]["threads"]) == team
    assert (run["tuning"]["origin"], run["tuning"]["gain"]) == (
        "remembered",
        record["tuning"]["gain"],
    )
