"""All that comes before the slow part: the environment, remembered tuning, the plan, refusals."""

import dataclasses
import math
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass

from seisbench.backends.lowered import graph_for
from seisbench.backends.opening import backend_class
from seisbench.case import Case
from seisbench.compiler.schedule import Schedule, asked_for
from seisbench.machine.cores import Placement, place
from seisbench.machine.limits import memory_limits
from seisbench.machine.world import World
from seisbench.measure.adjoint_choice import with_true_adjoint
from seisbench.measure.remembered import Winner, recall, winner_key
from seisbench.measure.room import scratch_warnings
from seisbench.planning.environment import with_environment
from seisbench.planning.memory import (
    DEFAULT_BUDGET_SHARE,
    LOWERING_BYTES,
)
from seisbench.planning.plan import Plan, make_plan
from seisbench.planning.simulation import Simulation
from seisbench.planning.survey import count_groups, define_run
from seisbench.planning.variants import has_own_kernels
from seisbench.runtime.team import new_stack_bytes


@dataclass(frozen=True)
class Prepared:
    asked: Case
    """The case with the environment's settings, before planning fills in its other keys."""
    plan: Plan
    tuning_key: str
    winner: Winner | None
    placement: Placement
    """This rank's own."""
    checked: tuple[str, ...]
    """What has been checked already, for the record."""


def prepare(
    case: Case,
    world: World,
    define: Callable[[Case], Simulation] = define_run,
    dry_run: bool = False,
) -> Prepared:
    """Rank 0 makes the plan. Unless this is for a dry run, it dot-tests a plug-in's adjoint too."""
    asked = world.from_root(lambda: with_environment(case, os.environ))
    placement, ranks, nodes = place(world, asked.threads), world.size, world.nodes
    limit = min(filter(None, world.allgather(_budget_within_limits(placement))), default=None)
    if dry_run and asked.task and ranks == 1:
        ranks = asked.ranks_per_shot or 1  # without a launcher, it shows one group

    def decide() -> Prepared:
        groups = count_groups(asked, ranks)
        simulation = define(asked).changed(threads=placement.threads)
        key = winner_key(asked, simulation, ranks // groups, math.ceil(nodes / groups))
        winner = None if asked.program else recall(key, asked)
        if winner and winner.changes:
            simulation = simulation.tuned(winner.changes)
        plan = make_plan(simulation, ranks // groups, nodes, groups, limit)
        plan = dataclasses.replace(plan, warnings=(*plan.warnings, *scratch_warnings(plan)))
        if dry_run and not asked.program:
            _check_stage_names(plan)
        plan, checked = (plan, ()) if dry_run else with_true_adjoint(plan)
        return Prepared(asked, plan, key, winner, placement, checked)

    return dataclasses.replace(world.from_root(decide), placement=placement)


def _check_stage_names(plan: Plan) -> None:
    """Only the generated code knows the stages, so a case that names one is lowered for this."""
    names_one = any(isinstance(value, tuple) for value in (plan.case.schedule or {}).values())
    if names_one and has_own_kernels(plan.case):
        code = backend_class(plan.offers[0]).write(plan, graph_for(plan))
        asked = asked_for(plan.case, code.blocked, code.graph)
        blocks = {key: value for key, value in asked.items() if isinstance(value, tuple)}
        Schedule(dict.fromkeys(code.blocked, ())).changed(blocks)


def _budget_within_limits(placement: Placement) -> int | None:
    """The bytes for a gradient's arrays on this rank, if each process has a memory limit."""
    for limit in memory_limits():
        to_come = new_stack_bytes(placement.threads)
        if "devito" not in sys.modules:
            to_come += LOWERING_BYTES
        return max(1, int(DEFAULT_BUDGET_SHARE * (limit.room - to_come)))
    return None
