import json
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import BIN, cli, launch, run_json

from seisbench.case import MPI_MODES
from seisbench.measure.verdict import trace_errors
from seisbench.results.store import load_traces

PROBLEMS = "-P acoustic -P acoustic_sa -P tti -P elastic -P viscoelastic -P viscoacoustic"
# Long enough for waves to cross every rank's boundary and the grid's, with receivers between nodes.
LONG = "-so 4 -n 6 --model random --dtype float64 --steps 250 --receivers 9 --repeats 1 -a off"


def answers(flags, ranks=1):
    records = run_json(f"{flags} {LONG} --save-traces", ranks=ranks)
    return [(record, load_traces("results", record["id"])) for record in records]


def assert_same(found, expected):
    for (record, traces), (serial, serial_traces) in zip(found, expected, strict=True):
        assert record["norms"] == pytest.approx(serial["norms"], rel=1e-11)
        for name, values in serial_traces.items():
            assert np.abs(values).max(axis=0).min() > 0
            assert trace_errors(traces[name], values).max() < 1e-11


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_every_problem_agrees_with_serial_in_2d(ranks):
    assert_same(answers(f"{PROBLEMS} -d 31 26", ranks), answers(f"{PROBLEMS} -d 31 26"))


@pytest.mark.slow
def test_every_problem_agrees_with_serial_in_3d():
    flags = f"{PROBLEMS} -d 11 9 12"
    assert_same(answers(f"{flags} --topology 1 2 2", 4), answers(flags))


@pytest.mark.slow
@pytest.mark.parametrize("mode", MPI_MODES[1:])
def test_each_halo_mode(mode):
    flags = "-P tti -P elastic -d 31 60"
    assert_same(answers(f"{flags} --mpi-mode {mode}", 4), answers(flags))


@pytest.mark.slow
def test_the_headline_command():
    result = cli("run -P tti --json", ranks=4, fresh=True)
    (record,) = json.loads(result.stdout)
    assert (record["status"], record["machine"]["ranks"]) == ("ok", 4)
    assert record["tuning"]["origin"] in ("searched", "remembered")
    assert record["sections_s"]["halo"] > 0
    assert len(list(Path("results").iterdir())) == 1


@pytest.mark.slow
def test_ranks_share_out_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    flags = "-P acoustic -d 31 26 -so 4 -a off"
    alone, pair = (run_json(flags, ranks=ranks)[0]["machine"] for ranks in (1, 2))
    assert pair["threads"] == max(1, alone["threads"] // 2)
    assert len(set(pair["affinity"])) == 2 or 2 * pair["threads"] != pair["cores"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "words"),
    [("-d 6 6 6 -n 0 -so 8", "thinner than the halo"), ("-o /proc/results", "/proc/results")],
)
def test_a_refusal_is_said_once(flags, words):
    result = cli(f"run -P acoustic {flags}", ranks=4, status=2)
    assert result.stderr.count("error:") == 1
    assert words in result.stderr


def test_separate_one_rank_jobs_are_refused():
    # What another MPI's launcher leaves in the environment.
    result = cli("run -P acoustic", env={"OMPI_COMM_WORLD_SIZE": "4"}, status=3)
    assert "4 separate one-rank jobs" in result.stderr


@pytest.mark.slow
def test_a_lone_process_needs_no_mpi_library(tmp_path):
    absent = {"MPI4PY_LIBMPI": "/no/such/libmpi.so", "SEISBENCH_CACHE": str(tmp_path / "cold")}
    launch([sys.executable, "-c", "from mpi4py import MPI"], env=absent, status=1)
    flags = "-P acoustic -d 31 26 -a off --variant tuned --variant reference"
    assert [record["status"] for record in run_json(flags, env=absent)] == ["ok", "ok"]
    result = launch([BIN / "seisbench", "run", "-P", "tti"], ranks=2, env=absent, status=3)
    assert "need an MPI library" in result.stderr


@pytest.mark.slow
def test_no_rank_holds_the_whole_grid():
    flags = "-P acoustic -d 6000 4000 -so 4 --steps 2 --repeats 1 -a off --model random"
    small = run_json(flags.replace("6000 4000", "60 40"), ranks=4, fresh=True)[0]["metrics"]
    large = run_json(flags, ranks=4, fresh=True)[0]["metrics"]
    one_field = 4 * large["points"]
    # Three arrays in all, and slabs in passing; a whole field on each rank would make it seven.
    assert large["peak_memory_bytes"] - small["peak_memory_bytes"] < 5.5 * one_field
