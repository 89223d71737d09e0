"""Whole commands under `--backend cuda` and `hip`, through the real bindings, on the stand-in."""

import json

import pytest
from on_stand_in import BACKENDS, cli_on, counts

SMALL = "-P acoustic -d 21 23 -so 4 -a off --no-warmup --device gpu --json"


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
