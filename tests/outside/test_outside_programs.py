"""Outside programs: real ones, timed and checked through the command line."""

import os
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import BIN, changed, cli, launch
from programs import DEVITO, SHOT, SURVEY, after_each_shot, record_of, script, timed

import seisbench
from seisbench import Case
from seisbench.case import DEFAULT_ERROR
from seisbench.errors import InputError, UnsupportedError
from seisbench.identity import simulation
from seisbench.planning.survey import plan_any
from seisbench.results.store import load, open_run

WINDOWS = "--model marine --max-offset 300 --aperture 100"


@pytest.fixture(scope="module")
def solver(tmp_path_factory):
    folder = launch([sys.executable, "-m", "seisbench.adapters"]).stdout.strip()
    binary = tmp_path_factory.mktemp("adapter") / "acoustic"
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-fopenmp"]
    launch(["gcc", *flags, f"{folder}/acoustic.c", "-o", binary, "-lm"])
    return str(binary)


def stored(path):
    (record,) = load(path)
    with open_run(path, record) as run:
        return record, {name: each[:] for name, each in {**run.traces, **run.fields}.items()}


def assert_like_our_own(flags, names):
    """The record in out.h5 is of the simulation that seisbench runs alone, with its answer."""
    cli(f"{flags} -a off -o own.h5")
    (theirs, arrays), (ours, own) = stored("out.h5"), stored("own.h5")
    assert simulation(theirs) == simulation(ours)
    for name in ("steps", "points", "dt_ms"):
        assert getattr(theirs.metrics, name) == getattr(ours.metrics, name)
    assert theirs.machine.backend == "outside"
    assert not (theirs.certificate or theirs.metrics.gflops_per_s or theirs.metrics.gbytes_per_s)
    assert theirs.phases_s.keys() == {"program setup", "checking the program"}
    assert arrays.keys() == own.keys() - {"vp", "wavefield"}
    for name in names:
        assert (arrays[name].shape, arrays[name].dtype) == (own[name].shape, own[name].dtype)
        assert 0 < np.linalg.norm(arrays[name] - own[name]) < DEFAULT_ERROR * ours.norms[name]
        assert theirs.norms[name] == pytest.approx(np.linalg.norm(arrays[name]), rel=1e-4)
    return theirs


@pytest.mark.slow
def test_a_run_stores_the_programs_traces(solver):
    timed(f"{SHOT} --save-traces", solver)
    record = assert_like_our_own(f"{SHOT} --save-traces", ["rec"])
    assert record.metrics.time_s == statistics.median(record.samples_s)
    assert "traces/rec" in cli("show out.h5 --details").stdout


@pytest.mark.slow
def test_the_c_adapter_in_3d(solver):
    assert record_of("run -P acoustic -d 14 12 10 -t 200 --no-certify", solver)["status"] == "ok"


@pytest.mark.slow
def test_two_ranks_share_out_the_shots(solver):
    flags = f"{SURVEY} --task model {WINDOWS} --free-surface --sample-interval 4"
    program = script(f'env >"env-$$"; exec {solver} "$@"')
    timed(f"{flags} --price 2", program, ranks=2, env={"SLURM_JOB_NUM_NODES": "3"})
    record = assert_like_our_own(flags, ["rec"])
    survey = record.survey
    assert (survey.groups, sum(survey.shots_by_group), len(survey.shots_s)) == (2, 3, 3)
    assert sum(survey.time_s.values()) == pytest.approx(survey.wall_s)
    assert record.machine.nodes == 3
    assert survey.total_cost == pytest.approx(2 * 3 * survey.wall_s / 3600)
    environments = [path.read_text() for path in Path().glob("env-*")]
    assert [("OMP_NUM_THREADS=1\n" in each, "PMI_" in each) for each in environments] == [
        (True, False)
    ] * 2
    assert not [*Path().glob(".survey-*")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "name"),
    [
        (f"--task rtm {WINDOWS} --free-surface --sample-interval 4", "image"),
        ("--task fwi -so 2 --boundary sponge -n 15 --mute 0:100,900:600", "grad"),
    ],
)
def test_devitos_adapter(flags, name):
    flags = f"survey {changed(SURVEY, flags)}"
    timed(flags, DEVITO)
    assert assert_like_our_own(flags, [name]).survey.misfit is None


def test_the_clock_runs_from_the_path_to_done(solver):
    """The program also fills both pipes, and looks for its inputs too early."""
    wrapped = after_each_shot(solver, "sleep 0.2")
    Path(wrapped).rename("shots.sh")
    program = script('sleep 0.5; ls "$1" >seen; seq 99999; seq 99999 >&2; exec ./shots.sh "$@"')
    record = record_of(f"{SHOT} --repeats 2", program)
    assert record["phases_s"]["program setup"] > 0.5
    assert len(record["samples_s"]) == 2 and min(record["samples_s"]) > 0.2
    parts = [*record["samples_s"], *record["phases_s"].values()]
    assert sum(parts) < record["metrics"]["wall_s"]
    assert Path("seen").read_text() == "job.txt\n"


@pytest.mark.parametrize(
    ("byte", "shots", "said"),
    [("0", "*-1", "differs from seisbench's by "), ("377", "*", "is not finite")],
    ids=["zeros in the first repeat", "NaN"],
)
def test_a_wrong_answer_is_invalid(solver, byte, shots, said):
    spoil = f'tr -c "" "\\{byte}" <"$shot/rec" >new; mv new "$shot/rec"'
    program = after_each_shot(solver, f'case "$shot" in {shots}) {spoil}; esac')
    record = record_of(SHOT, program, status=1)
    assert record["status"] == "invalid" and f"traces/rec {said}" in record["reason"]


def test_a_coarse_answer_needs_a_wider_error(solver):
    program = script(f'sed -i "s/^order .*/order 2/" "$1/job.txt"; exec {solver} "$@"')
    error = record_of(SHOT, program, status=1)["program"]["errors"]["traces/rec"]
    assert record_of(f"{SHOT} --program-error {1.01 * error}", program)["status"] == "ok"


@pytest.mark.parametrize(
    ("meddling", "said"),
    [
        ('rm "$shot/rec"', "said done, but wrote no file rec"),
        ('echo >"$shot/rec"', "wrote 1 bytes in rec"),
        ("echo no licence >&2; exit 7", "ended with status 7 before it said done (no licence)"),
    ],
)
def test_a_broken_program_gives_one_line(solver, meddling, said):
    last = timed(SHOT, after_each_shot(solver, meddling), status=3).stderr.splitlines()[-1]
    assert last.startswith(f"error: the program {said}")
    assert not Path("out.h5").exists() and not [*Path().glob(".survey-*")]


@pytest.mark.slow
def test_another_problem_gets_its_files_and_the_adapter_refuses_it(solver):
    flags = "run -P viscoacoustic -d 20 20 -t 200 --no-certify"
    program = script(f'cp "$1/job.txt" .; exec {solver} "$@"')
    assert "(acoustic.c takes only the task model" in timed(flags, program, status=3).stderr
    assert "fields vp rho qp\n" in Path("job.txt").read_text()


def test_a_missing_command_is_bad_input():
    assert "'./absent', which is no command" in timed(SHOT, "./absent", status=2).stderr


@pytest.mark.slow
def test_no_process_outlives_a_killed_seisbench():
    program = script("setsid sleep 60 & echo $$ $! >new; mv new pids; wait")
    with subprocess.Popen([BIN / "seisbench", *SHOT.split(), "--program", program]) as process:
        while not Path("pids").exists():
            assert process.poll() is None
            time.sleep(0.02)
        left = [psutil.Process(int(pid)) for pid in Path("pids").read_text().split()]
        os.kill(process.pid, signal.SIGKILL)
    assert not psutil.wait_procs(left, timeout=20)[1]


@pytest.mark.parametrize(
    "keys",
    [
        {"operator": "adjoint"},
        {"receivers": "none"},
        {"variant": "reference"},
        {"source_array": "guns.txt"},
        {"edit": "kernel.c"},
        {"save_fields": True},
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_planning_refuses_what_the_protocol_lacks(keys):
    with pytest.raises(UnsupportedError, match="--program"):
        plan_any(Case(problem="acoustic", program="solver", **keys))


@pytest.mark.parametrize("keys", [{"program_error": 0.1}, {"program": "solver 'open"}])
def test_planning_refuses_half_a_program(keys):
    with pytest.raises(InputError, match="--program"):
        plan_any(Case(problem="acoustic", **keys))


def test_our_own_kernels_never_stand_in_for_a_program():
    case = Case(problem="acoustic", shape=(20, 20), program="solver")
    with pytest.raises(InputError, match="would ignore --program"):
        seisbench.simulate(case)
    refused = cli("tune -P acoustic -d 20 20 --program solver", status=2)
    assert "would ignore --program" in refused.stderr


@pytest.mark.slow
def test_a_campaign_runs_a_program_only_if_allowed(solver):
    keys = "problem: acoustic, space_order: 8, shape: 40x30, tn: 400, certify: false"
    Path("outside.yaml").write_text(f"defaults: {{{keys}}}\nsweep: {{program: [{solver}]}}\n")
    assert "--allow-plugins" in cli("sweep outside.yaml -o out.h5", status=2).stderr
    cli("sweep outside.yaml -o out.h5 --allow-plugins")
    (record,) = load("out.h5")
    assert (record.status, record.machine.backend) == ("ok", "outside")
