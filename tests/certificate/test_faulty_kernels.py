"""Faults that a compiler plants in the timed kernel, on grids large enough to be only sampled."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import cli, python, require, run_json

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
CASE = {"shape": (85, 45, 41), "space_order": 8, "autotune": "off", "threads": 1, "steps": 10}
FLAGS = "-d 85 45 41 -so 8 -a off --steps 10 --repeats 1"


@pytest.fixture(scope="module")
def compiler(tmp_path_factory):
    path = tmp_path_factory.mktemp("compiler") / "cc"
    path.write_text(f'#!/bin/sh\nexec {sys.executable} -S {HERE / "faulty_cc.py"} "$@"\n')
    path.chmod(0o755)
    return str(path)


def reasons(compiler, faults, ranks=3, **keys):
    """For no fault, and then for each."""
    case = {**CASE, "compiler": compiler, "topology": (ranks, 1, 1), **keys}
    words = [HERE / "each_fault.py", json.dumps(case), json.dumps([{}, *faults])]
    clean, *found = json.loads(python(*words, ranks=ranks).stdout)
    assert clean == ""
    return found


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"SKIP_BLOCK": 1, "FAULTY_RANK": 2}, "on rank 2, u at point .* was not updated"),
        (
            {"DROP_FACE": 0, "FAULTY_RANK": 1},
            r"on rank [01], u at point \(3\d, .*near another rank",
        ),
        ({"WEIGHT": 0}, "u at point .* is .*, and should be"),
        ({"DAMPING": 1}, r"u at point \(\d+, \d+, (5\d|60)\), in the absorbing layer"),
        ({"MOVE_SOURCE": 1}, "on rank 1, u at point"),
    ],
    ids=["block", "halo", "weight", "damping", "source"],
)
def test_a_plain_run_on_three_ranks_is_invalid_and_says_where(compiler, fault, words):
    env = {name: str(value) for name, value in fault.items()}
    flags = f"-P acoustic {FLAGS} --compiler {compiler}"
    (record,) = run_json(flags, ranks=3, env=env, status=1)
    assert record["status"] == "invalid"
    assert re.search(words, record["reason"]), record["reason"]
    assert record["certificate"]["error"] > record["certificate"]["tolerance"]


def test_without_the_certificate_such_a_run_passes(compiler):
    flags = f"run -P acoustic {FLAGS} --compiler {compiler} --no-certify --json"
    (record,) = json.loads(cli(flags, ranks=3, env={"WEIGHT": "0"}).stdout)
    assert (record["status"], record["certificate"]) == ("ok", None)
    assert "certificate" not in record["checked"]


@pytest.mark.parametrize("rank", [0, 1, 2])
def test_any_one_block_that_is_skipped(compiler, rank):
    """Each rank has 35 x 65 x 61 points, and so 3 x 4 x 2 blocks."""
    faults = [{"SKIP_BLOCK": block, "FAULTY_RANK": rank} for block in range(24)]
    for reason in reasons(compiler, faults, problem="acoustic", block_shape=[(12, 20, 32)]):
        assert re.search(f"on rank {rank}, u at point .* was not updated", reason), reason


def test_a_small_block_of_either_stage_where_water_leaves_stresses_unchanged(compiler):
    np.save("vp.npy", np.full(CASE["shape"], 2.0))
    np.save("vs.npy", np.where(np.indices(CASE["shape"])[2] < 30, 0.0, 1.0))
    faults = [{stage: n} for stage in ("SKIP_BLOCK", "SKIP_LATER_BLOCK") for n in (777, 5003)]
    keys = {
        "field": {"vp": "vp.npy", "vs": "vs.npy"},
        "scheme": "devito",
        "block_shape": [(2, 2, 16)],
        "space_order": 4,
    }
    for reason in reasons(compiler, faults, ranks=1, problem="elastic", **keys):
        assert "was not updated" in reason


@pytest.mark.parametrize(
    ("problem", "order", "weights"), [("acoustic", 16, 9), ("tti", 8, 9), ("elastic", 8, 4)]
)
def test_every_weight_every_face_and_the_rest(compiler, problem, order, weights):
    faults = [{"WEIGHT": number} for number in range(weights)]
    faults += [{"DROP_FACE": side, "FAULTY_RANK": 1} for side in (0, 1)]
    faults += [{"DAMPING": 1}, {"MOVE_SOURCE": 1}, {"MOVE_RECEIVERS": 1}]
    found = reasons(compiler, faults, problem=problem, space_order=order)
    assert [fault for fault, reason in zip(faults, found, strict=True) if not reason] == []
    assert "trace" in found[-1]


@pytest.mark.parametrize("operator", ["adjoint", "jacobian", "jacobian_adjoint"])
def test_each_loop_of_the_other_operators(compiler, operator):
    faults = [{"SKIP_BLOCK": 2}, {"WEIGHT": 0}]
    faults += [{"SKIP_LATER_BLOCK": 2}] * (operator != "adjoint")
    found = reasons(compiler, faults, ranks=1, problem="acoustic", operator=operator)
    assert all(found)
    assert ("reverse steps" in found[-1]) == (operator == "jacobian_adjoint")


@pytest.mark.parametrize(
    ("problem", "one_loop", "faults"),
    [
        ("tti", 0, [{"SKIP_KEPT": start} for start in (16, 32, 48)]),
        ("tti", 1, [{"SKIP_KEPT": start} for start in (16, 32, 48)]),
        ("elastic", 1, [{"SKIP_EVERY_OTHER_STEP": block} for block in (7, 21, 26)]),
    ],
)
def test_a_skip_that_leaves_no_seed_behind(compiler, problem, one_loop, faults):
    keys = {"problem": problem, "space_order": 4, "block_shape": [(16, 16)], "model": "random"}
    assert all(reasons(compiler, faults, ranks=1, schedule={"one_loop": one_loop}, **keys))


def test_a_fault_in_any_step_of_a_time_tile(compiler):
    """An acoustic step has four phases, of which the second is its stage."""
    faults = [{"SKIP_PHASE": 4 * step + 1} for step in range(5)] + [{"MOVE_TILED_RECEIVERS": 1}]
    found = reasons(compiler, faults, ranks=2, problem="acoustic", schedule={"time_tile": 5})
    assert all("after 2 forward steps" in reason for reason in (*found[:2], found[-1]))
    assert all(re.search("after 6 forward steps .* in a time tile", each) for each in found[2:-1])


def test_faults_among_the_roundings_of_16_bit_stores(compiler):
    """A step has five phases. The second gives the increment, and the third adds it."""
    faults = {
        "after 2 forward steps .* at point": {"SKIP_PHASE": 2},
        "on rank 0": {"DROP_FACE": 1, "FAULTY_RANK": 0},
        "u.* at point .* and should be": {"WEIGHT": 0},
        "after 6 forward steps .* row": {"SKIP_PHASE": 21},
    }
    keys = {"problem": "acoustic", "dtype": "mixed", "schedule": {"time_tile": 5}}
    for words, reason in zip(faults, reasons(compiler, faults.values(), 2, **keys), strict=True):
        assert re.search(words, reason), reason


def test_a_fault_in_a_later_snapshot_of_a_time_tile(compiler):
    """A step with a snapshot has six phases, of which the third is its stage. Others have four."""
    keys = {"operator": "jacobian_adjoint", "snapshot_every": 2, "schedule": {"time_tile": 4}}
    (reason,) = reasons(compiler, [{"SKIP_PHASE": 12}], 1, problem="acoustic", **keys)
    assert re.search("after 5 record steps, .* in a time tile", reason)


def test_a_skipped_block_of_kept_values_on_a_device(tmp_path):
    require(clang := shutil.which("clang-19") or shutil.which("clang"), "clang")
    skipping = r"s/^    kept_0\[i\] = /if (x \/ 4 == 14 \&\& y \/ 4 == 12) continue; &/"
    wrapper = tmp_path / "cc"
    wrapper.write_text(
        f"#!/bin/sh\n[ -f kernel.c ] && sed -i '{skipping}' kernel.c\nexec {clang} \"$@\"\n"
    )
    wrapper.chmod(0o755)
    (record,) = run_json(f"-P acoustic_sa {FLAGS} --device emulated --compiler {wrapper}", status=1)
    assert "is nan" in record["reason"]


@pytest.mark.parametrize("problem", ["acoustic", "elastic"])
def test_a_stage_that_skips_quiet_regions_is_right_on_noise_and_still_invalid(compiler, problem):
    # At rest the stage does next to nothing, so no noise in the timing can hide it.
    keys = {"shape": (170, 170, 41), "receivers": "none", "block_shape": [(16, 16)]}
    (reason,) = reasons(compiler, [{"SKIP_QUIET": 1}], 1, problem=problem, space_order=4, **keys)
    assert re.search("stage forward0 is .* on a wavefield at rest", reason)
