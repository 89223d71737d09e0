"""One case, from start to record: build, tune, warm up, time, check."""

import gc
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from seisbench.backend.device.marks import mark
from seisbench.backend.runtime import Runtime
from seisbench.case import Case
from seisbench.measure import device_facts, provenance
from seisbench.measure.advice import advice
from seisbench.measure.autotune import autotune, settled
from seisbench.measure.build import build_runner
from seisbench.measure.phases import Phases
from seisbench.measure.prepare import Prepared, check_memory, prepare
from seisbench.measure.remembered import Winner, remember
from seisbench.measure.roofline import recall_roofs, roofline_advice, under_roofs
from seisbench.measure.runner import Runner
from seisbench.measure.samples import Samples
from seisbench.measure.verdict import judge
from seisbench.record import Record, Tuning
from seisbench.runtime import cache
from seisbench.runtime.world import World, current_world

Announce = Callable[[str], None]

_WARM_UP_STEPS = 3


@dataclass(frozen=True)
class Measurement:
    record: Record
    traces: dict[str, NDArray[Any]]
    """On rank 0, if they were asked for."""
    buffer_norms: dict[str, float]


def run(case: Case) -> Record:
    """Time a case on all the ranks of this job; each must call it, and each gets the record."""
    world = current_world()
    with world.ending_together():
        return measure(prepare(case, world), world).record


def measure(
    prepared: Prepared,
    world: World,
    announce: Announce = lambda _phase: None,
    want_traces: bool = False,
    want_buffer_norms: bool = False,
    want_each_transfer: bool = False,
) -> Measurement:
    with open_bench(prepared, world, announce) as bench:
        samples = Samples()
        for repeat in range(prepared.plan.case.repeats):
            announce(f"repeat {repeat + 1} of {prepared.plan.case.repeats}")
            with mark(f"repeat {repeat + 1}"):
                samples.take(bench.runner, world)
        return Measurement(
            bench.record(samples, want_each_transfer),
            bench.runner.traces() if want_traces else {},
            bench.runner.buffer_norms() if want_buffer_norms else {},
        )


@contextmanager
def open_bench(prepared: Prepared, world: World, announce: Announce) -> Iterator["Bench"]:
    gc.collect()  # the case before may still hold its arrays
    check_memory(prepared.plan, world)
    provenance.forget_peak_memory()
    bench = Bench(prepared, world, Phases(announce))
    try:
        yield bench
    finally:
        bench.runner.close()


class Bench:
    """A case that is built, tuned and warm."""

    def __init__(self, prepared: Prepared, world: World, phases: Phases) -> None:
        self._start = time.perf_counter()
        self._prepared, self._world, self._phases = prepared, world, phases
        plan = prepared.plan
        with phases("compiling"):
            self.runtime = Runtime(plan.case, world)
        self.runner: Runner = build_runner(plan, self.runtime, phases)
        self.tuning = self._tune()
        if plan.case.warmup:
            with phases("warmup"):
                self.runner.trial(_WARM_UP_STEPS)

    def record(self, samples: Samples, want_each_transfer: bool = False) -> Record:
        plan, world, runner = self._prepared.plan, self._world, self.runner
        sizes = world.allgather((provenance.peak_memory_bytes(), runner.working_set_bytes))
        peak, working_set = map(sum, zip(*sizes, strict=True))
        metrics = samples.metrics(plan, runner).model_copy(
            update={
                "peak_memory_bytes": peak,
                "working_set_bytes": working_set,
                "wall_s": time.perf_counter() - self._start,
            }
        )
        machine = provenance.machine(self.runtime, runner)
        machine = machine.model_copy(update={"gpu": device_facts.gpu(self.runtime, metrics)})
        roofs, sections_s = recall_roofs(self.runtime), samples.typical.sections_s
        roofline = None
        if roofs:
            roofline = under_roofs(roofs, plan.case.dtype, metrics, machine, sections_s)
        verdict = judge(samples.field_norms, samples.trace_norms, plan.case.dtype)
        warnings = [
            *plan.warnings,
            *self.runtime.warnings,
            cache.trouble(),
            *advice(plan, metrics, machine, samples.trace_norms[-1]),
            *roofline_advice(roofline),
        ]
        record = Record(
            status="invalid" if verdict.reason else "ok",
            reason=verdict.reason,
            warnings=list(filter(None, warnings)),
            checked=verdict.checked,
            command=command_for(self._prepared.asked, world.size),
            case=plan.case.to_mapping(),
            metrics=metrics,
            samples_s=samples.seconds,
            norms=samples.norms,
            machine=machine,
            phases_s={**self._phases.seconds, **samples.typical.once_s},
            sections_s=sections_s,
            tuning=self.tuning,
            inputs=world.from_root(lambda: provenance.input_files(plan)),
            gradient=samples.typical.gradient,
            transfers=device_facts.transfers(self.runtime, want_each_transfer),
            roofline=roofline,
        )
        return world.from_root(lambda: record)

    def _tune(self) -> Tuning:
        prepared, runner = self._prepared, self.runner
        winner = prepared.winner
        if winner and winner.blocks.keys() == runner.blocks.keys():
            runner.blocks = {nest: winner.blocks[nest] for nest in runner.blocks}
            return settled(runner, origin="remembered", remembered=winner.changes, gain=winner.gain)
        with self._phases("tuning"):
            tuning = autotune(runner, prepared.plan, self._world)
        if tuning.origin == "searched" and self._world.is_root:
            winner = Winner(level=prepared.asked.autotune, blocks=runner.blocks, gain=tuning.gain)
            remember(prepared.tuning_key, winner, prepared.plan)
        return tuning


def command_for(case: Case, ranks: int) -> str:
    launcher = ["mpirun", "-n", str(ranks)] if ranks > 1 else []
    return shlex.join([*launcher, "seisbench", "run", *case.to_arguments()])
