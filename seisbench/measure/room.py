"""Whether a plan has room: in each node's memory and scratch folder, and under any ulimit."""

import math
from collections.abc import Iterator

from seisbench.errors import CannotRunError, InputError, SeisbenchError
from seisbench.machine.limits import memory_limits
from seisbench.machine.world import World
from seisbench.planning.memory import PROCESS_BYTES, free_bytes
from seisbench.planning.plan import Plan
from seisbench.planning.snapshots import LESS_SCRATCH, find_scratch
from seisbench.runtime.team import new_stack_bytes
from seisbench.text import size

_MOSTLY_LAYER = 4


def check_memory(plan: Plan, world: World) -> None:
    """Checks the room for snapshots on disk too. `world` is the ranks of all the plan's groups."""
    for shortage in shortages(plan, world, world.node.size):
        raise shortage


def shortages(plan: Plan, world: World, ranks_here: int) -> Iterator[SeisbenchError]:
    """Each kind of room that is too small, on nodes that take `ranks_here` of the plan's ranks."""
    in_scratch = 0
    try:
        in_scratch = _check_scratch(plan, world, ranks_here)
    except SeisbenchError as shortage:
        yield shortage
    yield from _of_the_node(plan, world, ranks_here, in_scratch)
    yield from _of_the_limits(plan, world)


def _of_the_node(
    plan: Plan, world: World, ranks_here: int, in_scratch: int
) -> Iterator[CannotRunError]:
    need = plan.memory_bytes * ranks_here // plan.job_ranks + in_scratch
    need, free = max(world.allgather((need, free_bytes())), key=lambda pair: pair[0] - pair[1])
    if need > free:
        remedy = f"{_smaller(plan)} or more nodes{_gradients_remedy(plan)}"
        yield CannotRunError(
            f"this case needs about {size(need)} on a node that has {size(free)} free",
            f"use {remedy}",
        )


def _of_the_limits(plan: Plan, world: World) -> Iterator[CannotRunError]:
    """A limit's room already leaves out the process itself, but not the stacks of new threads."""
    arrays = plan.memory_bytes // plan.job_ranks - PROCESS_BYTES
    stacks = new_stack_bytes(plan.case.threads or 1)
    limits = [limit for each in world.allgather(memory_limits()) for limit in each]
    limit = min(limits, key=lambda each: each.room, default=None)
    if limit and arrays + stacks > limit.room:
        remedy = f"{_smaller(plan)} or more ranks{_gradients_remedy(plan)}"
        yield CannotRunError(
            f"this case needs about {size(arrays + stacks)} more in each process, and {limit} "
            f"leaves {size(limit.room)}",
            f"raise the limit, or use {'fewer --threads' if stacks > arrays else remedy}",
        )


def _smaller(plan: Plan) -> str:
    grid = "a smaller grid"
    if plan.case.task:
        windows = "a smaller --aperture" if plan.windows.move else "windows (--aperture)"
        grid = f"{windows}, a lower --max-offset, more --ranks-per-shot, {grid}"
    if plan.points < _MOSTLY_LAYER * math.prod(plan.windows.shape):
        return grid
    return f"an --nbl under {plan.setting.nbl:,}, as most points absorb, or {grid}"


def _gradients_remedy(plan: Plan) -> str:
    """What else a gradient that does not fit can try, to end a sentence with."""
    case = plan.case
    if case.operator != "jacobian_adjoint":
        return ""
    if case.snapshots == "disk":
        return ", or --snapshots checkpoints"
    if case.snapshots == "memory" or case.compress:
        return ", or --snapshots disk"
    return ", or " + ("a lower --memory" if plan.checkpointing else "--variant tuned")


def _check_scratch(plan: Plan, world: World, ranks_here: int) -> int:
    """Returns the bytes of this node's memory that snapshots take, if the folder is in memory."""
    if not plan.disk_bytes:
        return 0
    need, in_memory = plan.disk_bytes * ranks_here // plan.job_ranks, False
    refusal: InputError | CannotRunError | None = None
    try:
        scratch = find_scratch(plan.case.scratch)
        need, in_memory = plan.disk_bytes if scratch.is_shared else need, scratch.is_in_memory
        if need > scratch.free_bytes:
            refusal = CannotRunError(
                f"the snapshots need {size(need)} in {scratch.folder}, which has "
                f"{size(scratch.free_bytes)} free",
                LESS_SCRATCH,
            )
    except InputError as error:
        refusal = error
    world.raise_first(refusal)
    return need * in_memory


def scratch_warnings(plan: Plan) -> Iterator[str]:
    if plan.disk_bytes and (scratch := find_scratch(plan.case.scratch)).is_in_memory:
        yield (
            f"{scratch.folder} is a {scratch.file_system}, so the snapshots take "
            f"{size(plan.disk_bytes)} of memory and reach no disk; give a --scratch on one"
        )
