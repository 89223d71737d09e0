"""Searching the tunables that need a new build, one at a time, then the block shapes."""

import dataclasses
import gc
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from seisbench.backend.runtime import Runtime
from seisbench.case import Case
from seisbench.earth.noise import noise
from seisbench.errors import SeisbenchError
from seisbench.measure.autotune import autotune, steps_a_sample
from seisbench.measure.build import build_runner
from seisbench.measure.phases import Phases
from seisbench.measure.prepare import Prepared, check_memory, prepare
from seisbench.measure.remembered import Winner, remember
from seisbench.measure.run import Announce, Measurement, measure
from seisbench.measure.runner import Inputs
from seisbench.measure.verdict import ROUNDING, furthest_norm
from seisbench.planning.decomposition import topologies
from seisbench.record import Trial, Tuning
from seisbench.runtime.cores import cpu_identity
from seisbench.runtime.world import World
from seisbench.text import value_text

_CHECKED_STEPS = 10
_SAMPLES = 7
_LEAST_GAIN = 1.03
_MOST_TOPOLOGIES = 6


@dataclass
class _Contender:
    changes: dict[str, Any]
    samples_s: list[float]
    norms: dict[str, float]
    tuning: Tuning

    @property
    def step_s(self) -> float:
        return statistics.median(self.samples_s)


def tune(case: Case, world: World, announce: Announce) -> Measurement:
    """Remember the best that can be found, and time the case with it."""
    prepared = prepare(case.replace(autotune="off"), world)
    search = _Search(prepared, world, announce)
    best = search.defaults
    for key, value in _alternatives(prepared):
        best = search.challenge(best, key, value)

    announce("block shapes")
    final = search.time(best.changes, "max")
    defaults = search.time({}, "off")
    if search.wrong(final) or defaults.step_s < final.step_s:
        final = defaults
    winner = Winner(
        level="tune",
        changes=final.changes,
        blocks=final.tuning.block_shapes,
        gain=defaults.step_s / final.step_s,
    )
    world.from_root(lambda: remember(prepared.tuning_key, winner, prepared.plan))

    result = measure(prepare(case, world), world, announce, want_traces=case.save_traces)
    found = {"origin": "searched", "trials": [*search.trials, *final.tuning.trials]}
    tuning = result.record.tuning.model_copy(update=found)
    return dataclasses.replace(result, record=result.record.model_copy(update={"tuning": tuning}))


class _Search:
    def __init__(self, prepared: Prepared, world: World, announce: Announce) -> None:
        self._case = prepared.asked.replace(steps=min(prepared.plan.steps, _CHECKED_STEPS))
        self._world, self._announce = world, announce
        announce("the defaults")
        self.defaults = self.time({}, "basic")
        self.trials = [Trial(nest="defaults", choice="as given", samples_s=self.defaults.samples_s)]

    def challenge(self, holder: _Contender, key: str, value: object) -> _Contender:
        """The two never exist at once, which would double the memory; so a win is replayed."""
        choice = value_text(value)
        self._announce(f"{key} {choice}")
        try:
            with self._world.ending_together():
                rival = self.time({**holder.changes, key: value}, "basic")
        except SeisbenchError as error:
            self.trials.append(Trial(nest=key, choice=choice, samples_s=[], rejected=str(error)))
            return holder
        rejected = self.wrong(rival)
        wins = not rejected and holder.step_s > _LEAST_GAIN * rival.step_s
        if wins:
            holder, again = (self.time(each.changes, "basic") for each in (holder, rival))
            wins = holder.step_s > _LEAST_GAIN * again.step_s
            rival.samples_s += again.samples_s
        self.trials.append(
            Trial(nest=key, choice=choice, samples_s=rival.samples_s, rejected=rejected)
        )
        return rival if wins else holder

    def wrong(self, contender: _Contender) -> str | None:
        name, change = furthest_norm(contender.norms, self.defaults.norms)
        return f"{name} is off by {change:.1e}" if change > ROUNDING[self._case.dtype] else None

    def time(self, changes: dict[str, Any], level: str) -> _Contender:
        world = self._world
        gc.collect()
        plan = prepare(self._case.replace(**changes, autotune="off"), world).plan
        plan = dataclasses.replace(plan, case=plan.case.replace(autotune=level))
        check_memory(plan, world)
        # From noise, so that in a few steps every point and every halo bears on the answer.
        inputs = Inputs(initial=noise if plan.case.variant == "tuned" else None)
        runner = build_runner(plan, Runtime(plan.case, world), Phases(), inputs)
        try:
            tuning = autotune(runner, plan, world)
            steps = steps_a_sample(runner, world)
            samples = [
                max(world.allgather(sum(runner.trial(steps).values()))) / steps
                for _ in range(_SAMPLES)
            ]
            runner.execute()
            return _Contender(changes, samples, runner.field_norms() | runner.trace_norms(), tuning)
        finally:
            runner.close()


def _alternatives(prepared: Prepared) -> Iterator[tuple[str, object]]:
    """For each tunable that the user left open."""
    plan = prepared.plan
    on_cpu, ours = plan.case.device == "cpu", plan.case.variant == "tuned"
    layouts = [each for each in topologies(plan.ranks, plan.setting.ndim) if each != plan.topology]
    layouts.sort(key=lambda sizes: sizes[-1])  # long rows suit the vector loops
    flags = ["-funroll-loops", *["-DPREFETCH_BYTES=0", "-DPREFETCH_BYTES=1024"] * ours]
    if "avx512f" in cpu_identity():
        flags.append("-DVECTOR_BYTES=32" if ours else "-mprefer-vector-width=256")
    options: dict[str, list[Any]] = {
        "topology": layouts[:_MOST_TOPOLOGIES],
        "mpi_mode": ["diag2", "overlap2", "full"] * (plan.ranks > 1 and on_cpu),
        "opt": ["('advanced', {'cire-rotate': True})", "advanced-fsg"] * on_cpu,
        "padding": [1, 3] * ours,
        "cflags": flags * on_cpu,
    }
    for key, values in options.items():
        if getattr(prepared.asked, key) is None:
            yield from ((key, value) for value in values)
