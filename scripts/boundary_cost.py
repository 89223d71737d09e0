#!/usr/bin/env python3
"""What the free surface and the CPML cost, forward at 256³ and order 8 with default flags.

The boundaries take turns in one process. A figure is the median, over the rounds, of the stages'
time a point over that of the sponge alone.

Usage: python scripts/boundary_cost.py [PROBLEM ...]
"""

import statistics
import sys
from contextlib import ExitStack

from seisbench import Case
from seisbench.errors import UnsupportedError
from seisbench.machine.world import World
from seisbench.measure.prepare import prepare
from seisbench.measure.run import open_bench
from seisbench.physics.registry import BUILT_IN
from seisbench.workloads.solver.tuned import TunedWorkload

STEPS, ROUNDS = 12, 11
BOUNDARIES = {"sponge": {}, "surface": {"free_surface": True}, "cpml": {"boundary": "cpml"}}
COLUMNS = {"Free surface": "surface", "CPML": "cpml"}


def seconds_a_point(workload: TunedWorkload) -> float:
    timers, stages = workload.trial(STEPS), workload.propagator.graph.stages
    return sum(timers[stage.name] for stage in stages) / workload.plan.points


def costs(problem: str) -> list[str]:
    case, world = Case(problem=problem, shape=(256,) * 3, space_order=8, steps=4 * STEPS), World()
    with ExitStack() as stack:
        workloads = {}
        for name, keys in BOUNDARIES.items():
            try:
                prepared = prepare(case.replace(**keys), world)
            except UnsupportedError:
                continue
            bench = stack.enter_context(open_bench(prepared, world))
            workloads[name] = bench.workload
        rounds = [{n: seconds_a_point(w) for n, w in workloads.items()} for _ in range(ROUNDS)]
    return [
        f"{statistics.median(r[name] / r['sponge'] for r in rounds):.2f}"
        if name in workloads
        else ""
        for name in COLUMNS.values()
    ]


if __name__ == "__main__":
    print(f"| | {' | '.join(COLUMNS)} |\n|---|--:|--:|")
    for problem in sys.argv[1:] or BUILT_IN:
        print(f"| `{problem}` | {' | '.join(costs(problem))} |", flush=True)
