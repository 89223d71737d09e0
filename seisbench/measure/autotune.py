"""Choosing block shapes by successive halving, on the run's own arrays, within a time budget."""

import math
import statistics
import time
from collections.abc import Callable
from typing import Protocol

from seisbench.measure.blocks import Shape, candidates
from seisbench.planning.plan import Plan
from seisbench.record import Trial, Tuning
from seisbench.runtime.world import World

BUDGETS_S = {"basic": 2.0, "aggressive": 6.0, "max": 30.0}

_SHORTEST_SAMPLE_S = 0.005
_MOST_STEPS = 50
_ROUNDS = 7
_CLOSE = 1.2
_FINALISTS = 3
_LEAST_GAIN = 1.02


class Tunable(Protocol):
    blocks: dict[str, Shape]

    def trial(self, steps: int) -> dict[str, float]: ...


def autotune(runner: Tunable, plan: Plan, world: World) -> Tuning:
    """Sets `runner.blocks`, the same on every rank."""
    if plan.case.block_shape or plan.case.autotune == "off" or not runner.blocks:
        return settled(runner, origin="explicit" if plan.case.block_shape else "default")
    shapes, defaults = candidates(plan), runner.blocks
    if plan.case.device != "cpu":  # each tile is compiled when first used, which is no trial
        for shape in shapes:
            runner.blocks = dict.fromkeys(defaults, shape)
            runner.trial(1)
        runner.blocks = defaults
    return search(runner, shapes, BUDGETS_S[plan.case.autotune], world)


def settled(runner: Tunable, **facts: object) -> Tuning:
    return Tuning.model_validate({"block_shapes": runner.blocks, **facts})


def steps_a_sample(runner: Tunable, world: World) -> int:
    """Enough for the clock and the threads' start not to matter. Also warms the caches."""
    runner.trial(1)
    step_s = max(world.allgather(sum(runner.trial(1).values())))
    return min(math.ceil(_SHORTEST_SAMPLE_S / max(step_s, 1e-9)), _MOST_STEPS)


def search(
    runner: Tunable,
    shapes: list[Shape],
    budget_s: float,
    world: World,
    clock: Callable[[], float] = time.perf_counter,
) -> Tuning:
    """Each loop nest has its own timer, so one trial tries a candidate for every nest at once."""
    start, defaults = clock(), dict(runner.blocks)
    steps = steps_a_sample(runner, world)
    samples: dict[str, dict[Shape, list[float]]] = {nest: {} for nest in defaults}
    alive = {nest: list(dict.fromkeys([first, *shapes])) for nest, first in defaults.items()}

    def typical(nest: str) -> Callable[[Shape], float]:
        return lambda shape: statistics.median(samples[nest][shape])

    for round_ in range(_ROUNDS):
        for place in range(max(map(len, alive.values()))):
            runner.blocks = {nest: field[place % len(field)] for nest, field in alive.items()}
            results = world.allgather((runner.trial(steps), clock() - start))
            for nest, shape in runner.blocks.items():
                slowest = max(seconds[nest] for seconds, _ in results) / steps
                samples[nest].setdefault(shape, []).append(slowest)
            spent = max(elapsed for _, elapsed in results) / budget_s
            if spent > (1.0 if round_ else 0.4):  # most of the time is for telling the best apart
                break
        for nest, field in alive.items():
            ranked = sorted((shape for shape in field if shape in samples[nest]), key=typical(nest))
            close = [s for s in ranked if typical(nest)(s) <= _CLOSE * typical(nest)(ranked[0])]
            best = ranked[: max(_FINALISTS, min(len(close), len(ranked) // 2))]
            alive[nest] = list(dict.fromkeys([defaults[nest], *best]))
        if spent > 1:
            break

    runner.blocks = {}
    for nest, default in defaults.items():
        # One sample proves nothing, so only a shape that was timed again can win.
        repeated = [shape for shape in alive[nest] if len(samples[nest][shape]) > 1]
        winner = min(repeated, key=typical(nest), default=default)
        clear = typical(nest)(default) > _LEAST_GAIN * typical(nest)(winner)
        runner.blocks[nest] = winner if clear else default
    trials = [
        Trial(nest=nest, choice="x".join(map(str, shape)), samples_s=seconds)
        for nest, tried in samples.items()
        for shape, seconds in tried.items()
    ]
    before, after = (sum(typical(n)(s) for n, s in b.items()) for b in (defaults, runner.blocks))
    return settled(runner, origin="searched", trials=trials, gain=before / after)
