"""Checkpoints for which a device has no room."""

from dataclasses import replace

import numpy as np
import pytest
from checkpoint_schedules import Copy, Forward, Move, MultistageCheckpointSchedule
from helpers import cli
from hypothesis import given, settings
from hypothesis import strategies as st
from offloading import answer, clang, emulated

from seisbench import run
from seisbench.backends.offload.device import OffloadHeap
from seisbench.errors import CannotRunError
from seisbench.machine.world import World
from seisbench.measure.prepare import prepare
from seisbench.measure.run import Wanted, measure
from seisbench.planning.checkpoints import Checkpointing, divide, divide_with_host
from seisbench.planning.plan import make_plan, plan_case
from seisbench.planning.simulation import define

pytestmark = pytest.mark.slow

seeded = settings(derandomize=True, deadline=None, database=None)


def scheduled_copies(division):
    """The host has the bottom of the schedule's stack."""
    copies = depth = 0
    for action in MultistageCheckpointSchedule(division.chunks, division.checkpoints, 0):
        depth += (saves := isinstance(action, Forward) and action.write_ics)
        copies += (saves or isinstance(action, Copy | Move)) and depth <= division.on_host
        depth -= isinstance(action, Move)
    return copies


def gradient(**changes):
    return emulated(**{"operator": "jacobian_adjoint", "steps": 300, "repeats": 1, **changes})


def room_for(case, arrays):
    """The bytes that hold a gradient's fixed arrays, and this many more."""
    plan = plan_case(case)
    return plan.budget.array_bytes + arrays * plan.layout().nbytes


@seeded
@given(st.integers(1, 12), st.integers(1, 150), st.integers(1, 12))
def test_the_schedule_never_copies_more_than_was_priced(checkpoints, more, on_host):
    division = Checkpointing(checkpoints + more, 1, checkpoints, min(on_host, checkpoints))
    assert scheduled_copies(division) <= division.host_copies


@pytest.mark.parametrize("division", [Checkpointing(8, 1, 7, 3), Checkpointing(56, 1, 5, 2)])
def test_the_price_is_exact_for_a_full_schedule(division):
    assert scheduled_copies(division) == division.host_copies


@seeded
@given(*(st.integers(*ends) for ends in [(1, 3000), (0, 400), (0, 60), (1, 15), (1, 9)]))
def test_both_budgets_are_kept_and_spilling_never_costs_more(steps, extra, room, state, memos):
    spare, on_device = state + memos + extra, memos + room
    division = divide_with_host(steps, spare, on_device, state, memos)
    assert division.arrays(state, memos) <= spare
    assert division.arrays_on_device(state, memos) <= on_device
    if room >= state:
        alone = divide(steps, min(spare, on_device), state, memos)
        assert division.cost <= alone.cost
        assert alone.sweeps > 1 or division == alone


def test_checkpoints_spill_only_where_the_copies_pay():
    # 100 steps a chunk fill the card, and 99 checkpoints go out and back: 198 copies of 25 steps.
    assert Checkpointing(10000, 100, 99, 99).cost == pytest.approx(1.99 + 0.495)
    spilled = divide_with_host(10000, 1000, 100, 2, 1)
    assert spilled.on_host
    assert spilled.cost <= 1.99 + 0.495 < divide(10000, 100, 2, 1).cost
    short = divide_with_host(30, 1000, 10, 2, 1)
    assert (short.sweeps, short.on_host) == (2, 0)


def test_a_device_that_hides_its_copies_keeps_a_place_for_them_to_pass_through():
    """60 arrays hold 6 snapshots of 9, or else 5 and one state of 10."""
    sizes = {"steps": 1000, "spare": 3000, "on_device": 60, "state": 10, "memos": 9, "every": 4}
    plain, hiding = divide_with_host(**sizes), divide_with_host(**sizes, hides_copies=True)
    assert (plain.chunk, plain.checkpoints - plain.on_host) == (6, 0)
    assert (hiding.chunk, hiding.checkpoints - hiding.on_host) == (5, 1)


@pytest.mark.parametrize("arrays", [2, 9])
def test_the_gradient_is_the_same_and_its_copies_are_added_up(monkeypatch, arrays):
    case = gradient()
    wanted, room = answer(case), room_for(case, arrays)
    monkeypatch.setenv("SEISBENCH_DEVICE_MEMORY", str(room))
    plan = plan_case(case).on_device(room)
    got = measure(prepare(case, World()), World(), wanted=Wanted(each_transfer=True)).record
    assert got.status == "ok"
    assert got.gradient.checkpoints_on_host == plan.checkpointing.on_host > 0
    assert (got.gradient.checkpoints > got.gradient.checkpoints_on_host) == (arrays > 2)
    assert got.machine.gpu.memory_used_bytes <= room
    copies = [copy for copy in got.transfers.each if copy.field == "checkpoints"]
    assert [copy.direction for copy in copies] == ["to_host", "to_device"]
    each = 2 * plan.layout().nbytes
    assert sum(copy.bytes for copy in copies) == each * scheduled_copies(plan.checkpointing)
    for name, values in answer(case).fields.items():
        assert np.any(values)
        np.testing.assert_array_equal(values, wanted.fields[name])


def test_ranks_spill_and_the_table_says_so():
    flags = "run -P acoustic -op jacobian_adjoint -d 21 23 -n 4 -so 4 --steps 600 --receivers 2"
    flags += f" --repeats 1 -a off --details --device emulated --compiler {clang()}"
    assert "on the host)" in cli(flags, ranks=2, env={"SEISBENCH_DEVICE_MEMORY": "90kB"}).stdout


def test_the_host_takes_no_more_than_memory_or_a_limit_allows():
    case = gradient(steps=3000)
    room, budget = room_for(case, 6), room_for(case, 10)
    assert plan_case(case).on_device(room).checkpointing.arrays(2, 1) > 10
    for plan in (
        plan_case(case.replace(memory=budget)),
        make_plan(define(case), process_limit=budget),
    ):
        assert 6 < plan.on_device(room).checkpointing.arrays(2, 1) <= 10


def test_memory_that_cannot_be_pinned_is_explained(monkeypatch):
    def refuse(heap, nbytes):
        raise MemoryError

    monkeypatch.setenv("SEISBENCH_DEVICE_MEMORY", str(room_for(gradient(), 5)))
    monkeypatch.setattr(OffloadHeap, "pinned", refuse)
    with pytest.raises(CannotRunError, match=r"could pin only .* lower --memory"):
        run(gradient())


def test_the_warning_of_recomputation_follows_the_division(monkeypatch):
    def warned(holder):
        return [warning for warning in holder.warnings if "recomputation factor" in warning]

    roomy = plan_case(gradient())
    tight = make_plan(define(gradient()), process_limit=room_for(gradient(), 3))
    assert (len(warned(roomy)), len(warned(tight))) == (0, 1)
    assert not warned(make_plan(define(gradient()), process_limit=room_for(gradient(), 100)))

    case = gradient(memory=room_for(gradient(), 9))
    assert not warned(plan_case(case))
    monkeypatch.setenv("SEISBENCH_DEVICE_MEMORY", str(room_for(gradient(), 3)))
    monkeypatch.setattr("seisbench.planning.checkpoints._STEPS_A_COPY", 10**6)
    (warning,) = warned(run(case))
    assert "only 1 checkpoint; raise --memory, or use more GPUs" in warning


def test_a_division_that_fits_the_device_is_kept():
    """`seisbench test` sets one of its own, to compare it with the whole history."""
    plan = replace(plan_case(gradient()), checkpointing=Checkpointing(300, 30, 2))
    assert plan.on_device(10**9).checkpointing == plan.checkpointing
