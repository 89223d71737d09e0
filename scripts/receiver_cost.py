#!/usr/bin/env python3
"""What a carpet of 65,536 receivers costs, over the stages of an acoustic step.

The step is that of `run` on a preset at 256³ and order 8: Devito's scheme, with its thin sponge.
The carpets are in the physical scheme on the same grid. All take turns in one process, and a figure
is the median over the rounds.

Usage: python scripts/receiver_cost.py
"""

import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from seisbench import Case
from seisbench.earth.model import Array
from seisbench.machine.world import World
from seisbench.measure.prepare import prepare
from seisbench.measure.run import open_bench
from seisbench.workloads.solver.tuned import TunedWorkload

SIZE, SPACING, STEPS, ROUNDS = 256, 20.0, 8, 21
TIMERS = {"forward": "receivers", "adjoint": "sources"}


def carpets() -> dict[str, Array]:
    """In spacings."""
    line, random = np.linspace(0.3, SIZE - 1.3, SIZE), np.random.default_rng(0)
    nodes = np.indices((SIZE, SIZE, 1)).reshape(3, -1).T + np.array([0.0, 0.0, 5.0])
    level = np.stack(np.meshgrid(line, line, 5.4, indexing="ij"), axis=-1).reshape(-1, 3)
    scattered = random.uniform((0, 0, 4), (SIZE - 1, SIZE - 1, 8), level.shape)
    return {
        "On the nodes": nodes,
        "Between them, at one depth": level,
        "At random, over 4 cells of depth": scattered,
    }


def seconds(workload: TunedWorkload) -> dict[str, float]:
    timers = workload.trial(STEPS)
    return timers | {"stages": sum(timers[s.name] for s in workload.propagator.graph.stages)}


def costs(operator: str, carpet: Path) -> float:
    world, shape = World(), (SIZE,) * 3
    preset = Case(
        problem="acoustic", operator=operator, shape=shape, space_order=8, steps=4 * STEPS
    )
    physical = preset.replace(scheme="physical", boundary="sponge", nbl=10, receivers=str(carpet))
    with ExitStack() as stack:
        benches = (open_bench(prepare(c, world), world) for c in (preset, physical))
        workloads = [stack.enter_context(bench).workload for bench in benches]
        rounds = [[*map(seconds, workloads)] for _ in range(ROUNDS)]
    return statistics.median(ours[TIMERS[operator]] / step["stages"] for step, ours in rounds)


if __name__ == "__main__":
    print("| Carpet | Sampling | Injecting |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for number, (name, places) in enumerate(carpets().items()):
            np.save(carpet := Path(folder, f"carpet{number}.npy"), SPACING * places)
            figures = " | ".join(f"{costs(operator, carpet):.2f}" for operator in TIMERS)
            print(f"| {name} | {figures} |", flush=True)
