"""The memory that a plan will take, and fitting a gradient into what it may have."""

import dataclasses
import math
from typing import TYPE_CHECKING

from seisbench.errors import InputError
from seisbench.planning import memory
from seisbench.planning.cautions import recomputation
from seisbench.planning.checkpoints import Checkpointing, divide, divide_frugally, divide_with_host
from seisbench.planning.ghosts import buffer_bytes
from seisbench.planning.reference_memory import reference_bytes_per_rank
from seisbench.planning.snapshots import FEWEST_BUFFERS, compressed_bytes_held, store_bytes, stream

if TYPE_CHECKING:
    from seisbench.planning.plan import Plan


def with_memory(
    plan: "Plan", nodes: int, budget_per_rank: int | None = None, room: int | None = None
) -> "Plan":
    """Estimate the peak; a gradient also fits itself to `--memory`, or to the budget given.

    `room` is a rank's share of a device's own memory. Checkpoints beyond it may go to the host.
    """
    case, equation, layout = plan.case, plan.equation, plan.layout()
    traces = memory.trace_bytes(equation, plan.receiver_count, plan.time.rows)
    if plan.time.is_resampled:
        traces += memory.gather_bytes(equation, plan.receiver_count, plan.time.samples)
    traces += plan.ranks * memory.receiver_list_bytes(plan.setting.ndim, plan.receiver_count)
    if case.task:
        # A shot's gather is held whole and in the ranks' parts, which are then sent and received.
        copies = 2 if plan.ranks == 1 else 4
        traces += copies * memory.gather_bytes(equation, plan.receiver_count, plan.time.samples)
    scratch = plan.job_ranks * plan.scratch_bytes
    if case.save_traces and not case.task:
        # Rank 0 puts the traces in order, from the parts that any other ranks send it.
        gather = memory.gather_bytes(equation, plan.receiver_count, plan.time.samples)
        scratch += min(plan.ranks, 2) * gather
    if case.variant == "reference":
        each = reference_bytes_per_rank(case, equation, layout.shape, plan.time.samples)
        arrays = each * plan.job_ranks + traces * plan.groups
        return dataclasses.replace(plan, memory_bytes=arrays + scratch)

    counts = memory.count_arrays(equation, case, plan.offers[0].keeps_whole_arrays)
    fixed = counts.fixed * layout.nbytes + traces // plan.ranks + memory.PROCESS_BYTES
    if plan.ghost_depth:
        fixed += buffer_bytes(layout, plan.topology, plan.ghost_depth)
    if case.operator != "jacobian_adjoint":
        return dataclasses.replace(plan, memory_bytes=fixed * plan.job_ranks + scratch)

    ranks_a_node = math.ceil(plan.job_ranks / nodes)
    budget = case.memory or int(memory.DEFAULT_BUDGET_SHARE * memory.free_bytes())
    budget_per_rank = budget_per_rank or plan.budget_per_rank
    each = min(budget // ranks_a_node, budget_per_rank or budget)
    spare = (each - fixed + memory.PROCESS_BYTES) // layout.nbytes
    on_device = None
    if room is not None:
        on_device = max((room - fixed + memory.PROCESS_BYTES) // layout.nbytes, counts.memos)
    division = _division(plan, counts, max(spare, _fewest_arrays(plan, counts)), on_device)
    compressed = compressed_bytes_held(division, layout, counts.memos)
    held = fixed + division.arrays(counts.state, counts.memos) * layout.nbytes + compressed
    if held - memory.PROCESS_BYTES > each and case.memory and not budget_per_rank and room is None:
        raise _too_little(plan, held + 1, ranks_a_node)
    divided = dataclasses.replace(
        plan,
        memory_bytes=held * plan.job_ranks + scratch,
        disk_bytes=division.on_disk * store_bytes(division, layout, counts.memos) * plan.job_ranks,
        checkpointing=division,
        budget_per_rank=budget_per_rank,
        spilled_bytes=division.on_host * counts.state * layout.nbytes + compressed,
    )
    others = [warning for warning in plan.warnings if warning not in recomputation(plan)]
    return dataclasses.replace(divided, warnings=(*others, *recomputation(divided)))


def _fewest_arrays(plan: "Plan", counts: memory.ArrayCounts) -> int:
    """For the history and the checkpoints, in the way that the case asks for."""
    case, whole = plan.case, plan.snapshots * counts.memos
    if case.snapshots == "disk" or case.compress:
        return min(FEWEST_BUFFERS * counts.memos, whole)
    one_checkpoint = counts.state + counts.memos
    asked = {"memory": whole, "checkpoints": one_checkpoint}
    return asked.get(case.snapshots or "", min(one_checkpoint, whole))


def _division(
    plan: "Plan", counts: memory.ArrayCounts, spare: int, on_device: int | None
) -> Checkpointing:
    """Within `spare` arrays, of which `on_device` fit on a device."""
    case, snapshots, sizes = plan.case, plan.snapshots, (counts.state, counts.memos)
    if case.snapshots == "disk" or case.compress:
        return stream(case, snapshots, spare, on_device, plan.layout(), counts.memos)
    if on_device is None or case.snapshots == "memory":
        way = divide_frugally if case.snapshots == "checkpoints" else divide
        return way(snapshots, spare, *sizes)
    if plan.checkpointing and plan.checkpointing.arrays_on_device(*sizes) <= on_device:
        return plan.checkpointing
    return divide_with_host(snapshots, spare, on_device, *sizes, case.snapshot_every)


def _too_little(plan: "Plan", bytes_a_rank: int, ranks_a_node: int) -> InputError:
    case, what, other = plan.case, "one checkpoint", ""
    if case.snapshots == "disk":
        what = "the snapshots on their way to the disk"
    elif case.snapshots == "memory" or case.compress:
        what, other = "its snapshots", ", or use --snapshots disk"
    need = (bytes_a_rank - memory.PROCESS_BYTES) * ranks_a_node
    return InputError(
        f"--memory {(case.memory or 0) / 1e6:g}MB cannot hold this gradient and {what}",
        f"give at least {math.ceil(need / 1e4) / 100:g}MB{other}",
    )
