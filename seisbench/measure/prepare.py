"""All that comes before the slow part: the environment, remembered tuning, the plan, refusals."""

import dataclasses
import os
from collections.abc import Callable
from dataclasses import dataclass

from seisbench.case import Case
from seisbench.errors import CannotRunError
from seisbench.measure.remembered import Winner, recall, winner_key
from seisbench.planning.environment import with_environment
from seisbench.planning.memory import free_bytes
from seisbench.planning.plan import Plan, plan_case
from seisbench.runtime.cores import Placement, place
from seisbench.runtime.world import World
from seisbench.text import size


@dataclass(frozen=True)
class Prepared:
    asked: Case
    """The case with the environment's say, and still open where the user left it open."""
    plan: Plan
    tuning_key: str
    winner: Winner | None
    placement: Placement
    """This rank's own."""


def prepare(
    case: Case, world: World, planner: Callable[[Case, int, int], Plan] = plan_case
) -> Prepared:
    """Only rank 0 calls `planner`, with the case, the ranks and the nodes."""
    asked = world.from_root(lambda: with_environment(case, os.environ))
    placement, nodes = place(world, asked.threads), world.nodes

    def decide() -> tuple[Plan, str, Winner | None]:
        plan = planner(asked, world.size, nodes)
        key = winner_key(asked, plan, placement.threads, nodes)
        winner = recall(key, asked)
        if winner and winner.changes:
            plan = planner(asked.replace(**winner.changes), world.size, nodes)
        return (
            dataclasses.replace(plan, case=plan.case.replace(threads=placement.threads)),
            key,
            winner,
        )

    return Prepared(asked, *world.from_root(decide), placement)


def check_memory(plan: Plan, world: World) -> None:
    need = plan.memory_bytes * world.node.size // world.size
    need, free = max(world.allgather((need, free_bytes())), key=lambda pair: pair[0] - pair[1])
    if need > free:
        mend = "a smaller grid or more nodes"
        if plan.case.operator == "jacobian_adjoint":
            mend += ", or " + ("a lower --memory" if plan.checkpointing else "--variant tuned")
        raise CannotRunError(
            f"this case needs about {size(need)} on a node that has {size(free)} free; use {mend}"
        )
