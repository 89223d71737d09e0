"""The native GPU kernels under Oclgrind, which sees races, stray accesses and every byte moved."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import BIN, ROOT, changed, launch, require

from seisbench.physics.registry import BUILT_IN

pytestmark = pytest.mark.slow

TRAFFIC = runpy.run_path(str(ROOT / "scripts/count_traffic.py"))

# No tile divides the 9 × 11 × 13 padded points, and there are two tiles or more along each axis.
UNEVEN = "-d 5 7 9 -n 2 -so 4 --model random --receivers 2 --steps 1 -bs 5 8 8 1 1 2"
RING = "--schedule in_flight=32 --schedule prefetch_planes=2"
ONCE = "-a off --repeats 1 --no-warmup --no-certify --device emulated --backend opencl"


def complaints(command, flags):
    require(shutil.which("oclgrind"), "Oclgrind")
    checks = ("--data-races", "--uniform-writes", "--log", "oclgrind.log")
    words = [*TRAFFIC["OCLGRIND"], *checks, BIN / "seisbench", command, *f"{flags} {ONCE}".split()]
    done = launch([*words, "--json", "--details"], status=None)
    assert "Oclgrind" in done.stdout and "repeat 1" in done.stderr, done.stderr
    return Path("oclgrind.log").read_text()


@pytest.mark.parametrize("problem", BUILT_IN)
def test_no_race_and_no_stray_access(problem):
    """With a ring and prefetches. The other tests have neither."""
    assert complaints("run", f"-P {problem} {UNEVEN} {RING}") == ""


@pytest.mark.parametrize(
    "flags",
    [
        f"-P tti -op jacobian_adjoint {UNEVEN}",
        f"-P elastic -op adjoint {UNEVEN} --schedule split=1 --schedule barriers=2",
        "-P acoustic_sa -op jacobian -d 9 37 -n 2 -so 8 --steps 2 -bs 5 16 1 4",
        f"-P acoustic -op jacobian_adjoint {changed(UNEVEN, '-bs 5 8 8 1 1 8')} --dtype mixed",
    ],
)
def test_nor_in_other_operators(flags):
    assert complaints("run", flags) == ""


@pytest.mark.parametrize("operator", ["forward", "adjoint"])
def test_nor_where_receivers_between_the_nodes_share_them(operator):
    np.save("carpet.npy", np.random.default_rng(0).uniform(0, (80, 120, 160), (12, 3)))
    flags = changed(UNEVEN, "--receivers carpet.npy --scheme physical --boundary sponge")
    assert complaints("run", f"-P acoustic -op {operator} {flags}") == ""


@pytest.mark.parametrize(
    ("line", "edited", "complaint"),
    [
        ("    BARRIER();\n", "", "data race at local memory"),
        ("    LEAVE_PLANES;\n", "", "data race at local memory"),
        (" && x + AHEAD + 2 < x1 + 2 && ", " && ", "Invalid read"),
    ],
    ids=["barrier", "change of sides", "end of the march"],
)
def test_a_planted_fault_is_caught(line, edited, complaint):
    flags = f"-P acoustic {UNEVEN} --file edit.c"
    launch([BIN / "seisbench", "run-jit-backdoor", *f"{flags} {ONCE}".split()])
    text = Path("edit.c").read_text()
    assert line in text
    Path("edit.c").write_text(text.replace(line, edited))
    assert complaint in complaints("run-jit-backdoor", flags)


def bytes_a_point(problem, dtype):
    """Of a forward step with the tiles of sm_90. They are little more than it must move."""
    require(shutil.which("oclgrind"), "Oclgrind")
    counted, compulsory = TRAFFIC["counted_and_compulsory_bytes"](problem, dtype)
    assert 1 < counted / compulsory <= 1.5
    return counted


@pytest.mark.parametrize("problem", BUILT_IN)
def test_a_forward_step_moves_little_more_than_it_must(problem):
    wide = bytes_a_point(problem, "float32")
    if problem in ("acoustic", "viscoacoustic"):  # one of second order in time, and one of first
        assert bytes_a_point(problem, "mixed") <= 0.65 * wide
