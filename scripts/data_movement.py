#!/usr/bin/env python3
"""How much of a CPU kernel's time is the moving of data, on one thread at 256³ and order 8.

The same loops are compiled again with a stride of zero between planes, and then between rows too.
They do all their arithmetic, on data that stay in the core's own caches, and give wrong answers.

Usage: python scripts/data_movement.py [PROBLEM ...]
"""

import statistics
import sys
from unittest.mock import patch

from seisbench import Case
from seisbench.backends.opening import open_backend
from seisbench.measure.build import build_workload
from seisbench.measure.prepare import prepare
from seisbench.physics.registry import BUILT_IN
from seisbench.runtime.phases import Phases
from seisbench.runtime.world import World

STEPS, ROUNDS = 8, 5
STRIDES = {"as it runs": {}, "in one plane": {"SX": 0}, "in one row": {"SX": 0, "SY": 0}}


def nanoseconds_a_point(problem: str) -> list[float]:
    case = Case(problem=problem, shape=(256,) * 3, space_order=8, steps=STEPS, threads=1)
    prepared = prepare(case, World())
    plan, backend = prepared.plan, open_backend(prepared.plan.case, World(), prepared.placement)
    propagator = build_workload(plan, backend, World(), Phases()).propagator
    macros = backend.macros(propagator.schedule, propagator.domain)

    def seconds(strides: dict[str, int]) -> float:
        with patch.object(backend, "macros", return_value=macros | strides):
            propagator.use(propagator.schedule)
        propagator.reset()
        return sum(propagator.take_steps("forward", range(STEPS), listening=False).values())

    rounds = [[*map(seconds, STRIDES.values())] for _ in range(ROUNDS)]
    return [statistics.median(s) / STEPS / plan.points * 1e9 for s in zip(*rounds, strict=True)]


if __name__ == "__main__":
    print(f"| ns a point | {' | '.join(STRIDES)} |\n|---|--:|--:|--:|")
    for name in sys.argv[1:] or BUILT_IN:
        print(f"| {name} | {' | '.join(f'{ns:.2f}' for ns in nanoseconds_a_point(name))} |")
