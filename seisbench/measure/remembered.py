"""What earlier runs found, by machine and case: tuning winners, and speeds for a dry run."""

import json
import math
from typing import Any, NamedTuple

from pydantic import BaseModel

from seisbench.backends.lowered import generator_version
from seisbench.backends.opening import backend_class
from seisbench.case import AUTOTUNE_LEVELS, Affects, Case, keys_affecting
from seisbench.machine import cache
from seisbench.machine.cores import cpu_identity
from seisbench.planning.decomposition import LONGEST_TILE_UNASKED
from seisbench.planning.plan import Plan
from seisbench.planning.simulation import Simulation
from seisbench.planning.windows import windows_of

LEVELS = (*AUTOTUNE_LEVELS, "tune")

_OF_THE_GRID = ("shape", "aperture")
_DECISIVE = (
    *("problem", "operator", "variant", "scheme", "boundary"),
    *("space_order", "time_order", "dtype", "device"),
)


class Winner(BaseModel):
    level: str
    """How hard it was searched for."""
    changes: dict[str, Any] = {}
    """The keys of the case that `tune` set."""
    schedule: dict[str, int | tuple[int, ...]]
    gain: float | None = None


def winner_key(asked: Case, simulation: Simulation, ranks: int, nodes: int) -> str:
    """A tunable that the user fixed is part of the key, so no winner can override it.

    `ranks` and `nodes` are those of one shot, whose grid is its window.
    """
    case = simulation.case
    # A time tile is no longer than the run, or than a chunk of a gradient's history.
    history = [case.memory, case.snapshots, case.compress]
    steps = simulation.steps if any(history) else min(simulation.steps, LONGEST_TILE_UNASKED)
    return cache.key_of(
        [
            getattr(case, name)
            for name in keys_affecting(Affects.TUNING)
            if name not in _OF_THE_GRID
        ],
        windows_of(simulation).shape,
        [getattr(asked, name) for name in keys_affecting(Affects.TUNABLE)],
        [cpu_identity(), ranks, case.threads, nodes, generator_version()],
        [steps, history, simulation.setting.wets_a_solid],
        backend_class(simulation.offers[0]).hardware(case),
    )


def recall(key: str, case: Case) -> Winner | None:
    entry = None if case.block_shape or case.autotune == "off" else cache.get("tuning", key)
    winner = entry and Winner.model_validate_json(entry.payload)
    return winner if winner and LEVELS.index(winner.level) >= LEVELS.index(case.autotune) else None


def remember(key: str, winner: Winner, plan: Plan) -> None:
    case = plan.case
    shape = "x".join(map(str, plan.windows.shape))
    description = (
        f"{case.problem} {case.operator} {case.variant} {shape} order {case.space_order} "
        f"{case.dtype} on {plan.ranks} ranks, from {winner.level}"
    )
    cache.put("tuning", key, winner.model_dump_json().encode(), description)


class RoughTime(NamedTuple):
    seconds: float
    """The time of one repeat."""
    gpts_per_s: float
    points: int
    """The grid points of the earlier run that had that speed."""


def remember_speed(plan: Plan, nodes: int, gpts_per_s: float) -> None:
    """Speed depends on how a grid fits the caches, so the latest of each size is kept."""
    key, case = _speed_key(plan, nodes), plan.case
    others = [each for each in _speeds(key) if each[0].bit_length() != plan.points.bit_length()]
    description = f"{case.problem} {case.operator} order {case.space_order} on {plan.ranks} ranks"
    cache.put("speed", key, json.dumps([*others, (plan.points, gpts_per_s)]).encode(), description)


def rough_time(plan: Plan, nodes: int) -> RoughTime | None:
    """The plan's time at the speed of the earlier run whose grid is nearest in size."""
    if plan.case.task or plan.case.program or not (speeds := _speeds(_speed_key(plan, nodes))):
        return None
    points, speed = min(speeds, key=lambda each: abs(math.log(each[0] / plan.points)))
    return RoughTime(plan.points * plan.steps / speed / 1e9, speed, points)


def _speeds(key: str) -> list[tuple[int, float]]:
    entry = cache.get("speed", key)
    return [(points, speed) for points, speed in json.loads(entry.payload)] if entry else []


def _speed_key(plan: Plan, nodes: int) -> str:
    return cache.key_of(
        [getattr(plan.case, name) for name in _DECISIVE],
        [plan.setting.ndim, plan.offers[0].names, plan.ranks, plan.case.threads, nodes],
        [cpu_identity(), backend_class(plan.offers[0]).hardware(plan.case)],
    )
