"""What planning makes of the snapshot flags."""

import re

import numpy as np
import pytest

from seisbench import Case
from seisbench.earth.acquisition import ricker
from seisbench.errors import CannotRunError, InputError, UnsupportedError
from seisbench.machine.world import World
from seisbench.measure.room import check_memory
from seisbench.planning.checkpoints import Checkpointing
from seisbench.planning.plan import make_plan, plan_case
from seisbench.planning.simulation import define
from seisbench.studies.dry_run import dry_run

CASE = Case(problem="acoustic", operator="jacobian_adjoint", shape=(200, 100), dt=2, steps=800)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"operator": "forward", "snapshots": "disk"}, "keeps no snapshots; drop --snapshots"),
        ({"operator": "forward", "task": "model", "compress": 8}, "or use --task rtm or fwi"),
        ({"variant": "reference", "snapshot_every": 2}, "drop --snapshot-every, or use --variant"),
        ({"snapshots": "checkpoints", "compress": 8}, "checkpoints must be exact"),
        ({"compress": 33}, "more than the 32 bits of a float32"),
        ({"snapshot_every": 800}, "leaves one snapshot of a run of 800 steps"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(UnsupportedError, match=message):
        plan_case(CASE.replace(**changes))


@pytest.mark.parametrize(
    "changes",
    [
        {"snapshots": "memory"},
        {"snapshots": "checkpoints"},
        {"snapshots": "disk"},
        {"snapshots": "disk", "compress": 30},
        {"compress": 8},
    ],
    ids=str,
)
def test_the_memory_that_a_refusal_names_is_enough_and_no_less_is(changes):
    with pytest.raises(InputError, match="cannot hold this gradient") as refusal:
        plan_case(CASE.replace(memory=1000, **changes))
    enough = round(float(re.search(r"at least ([\d.]+)MB", str(refusal.value))[1]) * 1e6)
    division = plan_case(CASE.replace(memory=enough, **changes)).checkpointing
    assert bool(division.checkpoints) == (changes.get("snapshots") == "checkpoints")
    with pytest.raises(InputError):
        plan_case(CASE.replace(memory=enough - 20_000, **changes))


def test_snapshots_that_must_be_in_memory_are_refused_where_they_do_not_fit():
    huge = CASE.replace(shape=(2000, 2000), steps=10**6, receivers=1, snapshots="memory")
    with pytest.raises(CannotRunError, match="or --snapshots disk"):
        check_memory(plan_case(huge), World())
    room = 50 * plan_case(CASE).layout().nbytes
    with pytest.raises(CannotRunError, match=r"on a GPU .* or --snapshots disk"):
        plan_case(CASE.replace(snapshots="memory")).on_device(room)
    for changes in ({"snapshots": "disk"}, {"compress": 8}):
        assert plan_case(CASE.replace(**changes)).on_device(room).checkpointing.is_streamed


@pytest.mark.parametrize(("every", "tile", "chunk"), [(1, None, 8), (4, None, 2), (2, 12, 6)])
def test_a_large_grids_chunk_holds_one_time_tile(every, tile, chunk):
    schedule = tile and {"time_tile": tile}
    case = CASE.replace(shape=(2000, 1000), receivers=1, compress=1, memory=10**10)
    assert (
        plan_case(case.replace(snapshot_every=every, schedule=schedule)).checkpointing.chunk
        == chunk
    )


def test_checkpoints_that_are_asked_for_take_the_least_memory_for_one_sweep():
    # With 2 arrays a checkpoint, 2 × 800 / n + n is least at n = 40.
    division = plan_case(CASE.replace(snapshots="checkpoints")).checkpointing
    assert division == Checkpointing(800, 40, 19)


def test_groups_share_the_nodes_memory():
    case = CASE.replace(memory=120 * 10**6)
    alone, together = (make_plan(define(case), groups=groups) for groups in (1, 4))
    assert alone.checkpointing.checkpoints == 0 < together.checkpointing.checkpoints
    assert together.checkpointing == plan_case(case.replace(memory=30 * 10**6)).checkpointing
    assert make_plan(define(case), nodes=4, groups=4).memory_bytes == 4 * alone.memory_bytes


@pytest.mark.parametrize("from_a_file", [False, True])
def test_snapshots_too_far_apart_for_the_wavelet_are_refused(from_a_file):
    """A Ricker of 10 Hz has 1% of its peak at 27.6 Hz, whose half period is just over 9 steps."""
    np.save("wavelet.npy", ricker(2.0 * np.arange(802), 10))
    case = CASE.replace(wavelet="wavelet.npy", f0=3, scheme="devito") if from_a_file else CASE
    assert plan_case(case.replace(snapshot_every=9)).snapshots == 89
    with pytest.raises(UnsupportedError, match="aliased; give --snapshot-every 9 or less"):
        plan_case(case.replace(snapshot_every=10))


def test_a_scratch_folder_alone_is_not_used():
    plan = plan_case(CASE.replace(scratch="."))
    assert not plan.disk_bytes
    assert any("--scratch was not used" in warning for warning in plan.warnings)


def test_a_dry_run_shows_the_scratch_space(capsys):
    """200 snapshots of 224 × 120 values at 8 bits: 7 pages each, and one to align them."""
    case = CASE.replace(snapshots="disk", scratch=".", snapshot_every=4, compress=8)
    dry_run([plan_case(case)], World(), {"output": "results", "as_json": False, "picture": None})
    assert re.search(r"scratch space 6\.55 MB; .* free", capsys.readouterr().out)
