"""Whole commands under `--backend cuda` and `hip`, through the real bindings, on the stand-in."""

import json
from pathlib import Path

import pytest
from on_stand_in import BACKENDS, NAMES, cli_on, counts

SMALL = "-P acoustic -d 21 23 -so 4 -a off --no-warmup --device gpu --json"
# No tile divides the padded grid, and there are two or more along each axis.
UNEVEN = "-P acoustic -d 9 15 63 -n 3 -so 8 --model random --steps 20 --repeats 1 -a off --json"
OVERLAPPED = "--check invariance -d 35 49 -so 4 --steps 60 --mpi-mode full"

NO_WAIT_BETWEEN_STREAMS = """
from seisbench.backends.gpu.drivers.streams import Stream
Stream.follow = lambda *_: None
Stream.seconds = lambda *_: 1e-3  # The driver would refuse to time what nothing has waited for.
"""
NO_WAIT_FOR_A_HALO = """
from unittest.mock import patch
from seisbench.backends.gpu.drivers.streams import Stream
from seisbench.backends.gpu.halos import QueuedRound
QueuedRound.travel = patch.object(Stream, "wait", lambda *_: None)(QueuedRound.travel)
Stream.seconds = lambda *_: 1e-3
"""


def test_doctor_runs_a_kernel():
    done = cli_on("cuda", "doctor --device gpu", env={"PMI_SIZE": "1"})
    assert "cuda ran a kernel" in done.stdout and "0 refused" in done.stderr


def test_a_gpu_gets_cuda_and_replays_one_graph():
    done = cli_on("cuda", f"run {SMALL} --steps 192 --repeats 2 --no-certify")
    (record,) = json.loads(done.stdout)
    assert record["machine"]["backend"] == "cuda"
    assert record["machine"]["gpu"]["kernels"]["forward0"]["registers"] > 16
    # Each of 6 batches sets the clock, and launches its last step: receivers, stencil and sources.
    assert f"{6 * 4} launched, {63 * 3} captured, 1 graphs, 6 replays, 0 refused" in done.stderr


def assert_certified(backend, flags):
    done = cli_on(backend, f"run {UNEVEN} --backend {backend} {flags}")
    (record,), (asked,) = json.loads(done.stdout), counts(done)
    assert (record["status"], record["machine"]["backend"]) == ("ok", backend)
    assert record["certificate"]["error"] < record["certificate"]["tolerance"]
    assert asked["captured"] > asked["launched"] and not asked["refused"]


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "mixed"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_run_through_graphs_is_certified(backend, dtype):
    assert_certified(backend, f"--dtype {dtype}")


@pytest.mark.slow
def test_so_is_one_that_loads_into_registers():
    choices = ("in_flight=0", "prefetch_planes=2", "barriers=2")
    assert_certified("cuda", " ".join(f"--schedule {choice}" for choice in choices))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "line", "edited"),
    [
        pytest.param("cuda", "    AWAIT_LOADS;\n", "", id="wait for a copy"),
        pytest.param("cuda", "AWAIT_GROUPS(RING - 1)", "AWAIT_GROUPS(RING)", id="one group short"),
        pytest.param("cuda", "    LEAVE_PLANES;\n", "", id="change of sides"),
        *(pytest.param(each, "    BARRIER();\n", "", id=f"{each} barrier") for each in NAMES),
    ],
)
def test_a_removed_wait_of_a_kernel_is_caught(backend, line, edited):
    command = f"run-jit-backdoor --file edit.c {UNEVEN} --backend {backend}"
    cli_on(backend, command)
    text = Path("edit.c").read_text()
    assert line in text
    Path("edit.c").write_text(text.replace(line, edited))
    done = cli_on(backend, command, status=1)
    as_generated, as_edited = json.loads(done.stdout)
    assert (as_generated["status"], as_edited["status"]) == ("ok", "invalid")
    assert "certificate failed" in as_edited["reason"]


def sweep(backend, flags, **options):
    """The verdicts of a part of `seisbench test`."""
    command = f"test -P acoustic --scheme devito {flags} --device gpu --backend {backend} --json"
    done = cli_on(backend, command, **options)
    assert all(asked["launched"] and not asked["refused"] for asked in counts(done))
    assert len(counts(done)) == options.get("ranks", 1)
    return {row["verdict"] for row in json.loads(done.stdout)}


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_sweep_passes_a_gradient(backend):
    assert sweep(backend, "--check gradient -op jacobian_adjoint --ranks 1") == {"passed"}


@pytest.mark.slow
@pytest.mark.parametrize("aware", ["0", "1"], ids=["staged", "aware"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_sweep_passes_on_two_ranks(backend, aware):
    assert sweep(backend, OVERLAPPED, ranks=2, env={"SEISBENCH_GPU_AWARE_MPI": aware}) == {"passed"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "patch", [NO_WAIT_BETWEEN_STREAMS, NO_WAIT_FOR_A_HALO], ids=["event", "copy"]
)
def test_a_removed_wait_of_the_time_loop_is_caught(patch):
    assert sweep("cuda", OVERLAPPED, ranks=2, patch=patch, status=1) == {"failed"}


@pytest.mark.parametrize("backend", BACKENDS)
def test_room_is_what_the_driver_says_is_free(backend):
    """The card has 8 GiB, of which 1 is free, as when this process has only a slice of it."""
    command = f"run -P acoustic -d 500 500 500 -a off --device gpu --backend {backend}"
    done = cli_on(backend, command, env={"STAND_IN_FREE_BYTES": str(2**30)}, status=None)
    assert "966 MB" in done.stderr and counts(done)[0]["launched"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("aware", ["0", "1"])
def test_halos_go_through_pinned_memory_unless_mpi_is_aware(aware):
    flags = f"{SMALL} -op jacobian_adjoint --steps 50 --repeats 1 --trace-transfers"
    done = cli_on("cuda", f"run {flags}", env={"SEISBENCH_GPU_AWARE_MPI": aware}, ranks=2)
    (record,) = json.loads(done.stdout)
    assert any(copy["in_time_loop"] for copy in record["transfers"]["each"]) == (aware == "0")
    assert done.stderr.count("0 graphs, 0 replays, 0 refused") == 2


@pytest.mark.slow
@pytest.mark.parametrize("cards", ["1", "2"])
def test_the_groups_of_a_survey_share_a_card_only_if_they_must(cards):
    command = f"survey {SMALL} --task model --steps 5"
    done = cli_on("cuda", command, env={"STAND_IN_CARDS": cards}, ranks=2)
    (record,) = json.loads(done.stdout)
    assert any("share one GPU" in warning for warning in record["warnings"]) == (cards == "1")
