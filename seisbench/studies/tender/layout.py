"""Choosing ranks, threads and groups for a machine that nobody has tuned for."""

import math
from collections.abc import Sequence
from contextlib import suppress

from seisbench.analysis.tender.terms import LAYOUT
from seisbench.case import Case
from seisbench.errors import SeisbenchError
from seisbench.planning.memory import DEFAULT_BUDGET_SHARE
from seisbench.planning.offers import needs_gpus
from seisbench.planning.survey import plan_any
from seisbench.record import System
from seisbench.studies.campaign.settings import Settings
from seisbench.studies.tender.launching import case_of

_MOST_FORWARD_PASSES = 2.0


def with_layout(workloads: Sequence[Settings], system: System) -> list[Settings]:
    """Unless any is given: a rank for each GPU or NUMA domain, in the smallest groups that suit."""
    if any(each.get(key) for each in workloads for key in (*LAYOUT, "threads")):
        return list(workloads)
    cases = [*map(case_of, workloads)]
    per_node = len(system.gpus) if any(map(needs_gpus, cases)) else system.numa_domains
    per_node = min(max(per_node, 1), system.cores)
    ranks = per_node * system.nodes
    layout = {"ranks": ranks, "ranks_per_node": per_node, "threads": system.cores // per_node}
    surveys = [case for case in cases if case.task and not case.ranks_per_shot]
    sizes = (size for size in range(1, ranks) if ranks % size == 0)
    size = next((n for n in sizes if all(_suits(c, ranks, n, system) for c in surveys)), ranks)
    return [
        each | layout | ({"ranks_per_shot": size} if case in surveys else {})
        for each, case in zip(workloads, cases, strict=True)
    ]


def _suits(case: Case, ranks: int, size: int, system: System) -> bool:
    """Whether groups of this size get as many shots each, and have the memory for them."""
    with suppress(SeisbenchError):
        memory = case.memory or int(DEFAULT_BUDGET_SHARE * system.free_bytes)
        plan = plan_any(case.replace(ranks_per_shot=size, memory=memory), ranks, system.nodes)
        passes = plan.checkpointing.recompute_factor if plan.checkpointing else 1
        has_room = math.ceil(plan.memory_bytes / system.nodes) <= system.free_bytes
        return plan.shots % plan.groups == 0 and has_room and passes <= _MOST_FORWARD_PASSES
    return False
