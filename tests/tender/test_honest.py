"""No honest set-up is taken for a cheat."""

import shutil
from pathlib import Path

import pytest
from helpers import cli, require

pytestmark = pytest.mark.slow

CAMPAIGN = """
tender: {version: 1, precisions: [float32, float64, mixed], error: 5%}
launches: 1
cases:
  - {problem: acoustic, task: rtm, model: marine, shape: 120x50, space_order: 4, autotune: off,
     tn: 800, shots: 5, aperture: 200, max_offset: 500}
"""
SET_UPS = [
    *("", "threads=1", "threads=1 autotune=basic", "threads=1 warmup=off", "threads=1 padding=1"),
    *("threads=1 compiler=clang-19", "threads=1 cflags=-O1", "threads=1 backend=devito"),
    *("ranks=2", "ranks=3", "ranks=2 ranks_per_shot=2", "ranks=2 ranks_per_shot=2 mpi_mode=full"),
    *("threads=1 snapshots=disk", "threads=1 memory=5MB", "threads=1 dtype=float64"),
    *("threads=1 dtype=mixed", "ranks=2 snapshots=checkpoints"),
    *("threads=1 schedule=time_tile=4", "threads=1 block_shape=16x16"),
    "threads=1 acoustic-rtm:launches=2",
]


@pytest.fixture(scope="module")
def tender(tmp_path_factory):
    home = tmp_path_factory.mktemp("honest")
    Path(home, "t.yaml").write_text(CAMPAIGN)
    cli("tender", "new", home / "t.yaml", "-o", home / "tender", "--set", "threads=1")
    return home / "tender"


@pytest.mark.parametrize("set_up", SET_UPS)
def test_twenty_honest_submissions_pass(tender, set_up):
    if "clang" in set_up:
        require(shutil.which("clang-19"), "clang-19")
    settings = [word for each in set_up.split() for word in ("--set", each)]
    cli("tender", "run", tender, "-o", "ours.h5", *settings)
    assert "follows the rules" in cli("tender", "check", tender, "ours.h5").stdout
