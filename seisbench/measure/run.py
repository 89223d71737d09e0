"""One case, from start to record: build, tune, warm up, time, check."""

import gc
import shlex
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from seisbench.backends.opening import open_backend
from seisbench.case import Case
from seisbench.measure import provenance
from seisbench.measure.advice import advice
from seisbench.measure.autotune import autotune, changed_choices, settled
from seisbench.measure.build import NO_INPUTS, build_workload
from seisbench.measure.prepare import Prepared, check_memory
from seisbench.measure.remembered import Winner, remember
from seisbench.measure.roofline import recall_roofs, roofline_advice, under_roofs
from seisbench.measure.samples import Samples
from seisbench.measure.verdict import judge
from seisbench.record import Record, Tuning
from seisbench.results.layout import Field
from seisbench.results.store import Output
from seisbench.runtime import cache
from seisbench.runtime.marks import mark
from seisbench.runtime.phases import Phases
from seisbench.runtime.world import World
from seisbench.solver.fields import SpreadField, serve
from seisbench.solver.workload import Inputs

Announce = Callable[[str], None]

_WARM_UP_STEPS = 3


@dataclass(frozen=True)
class Wanted:
    """What a caller needs besides the record and whatever the case says to save."""

    traces: bool = False
    fields: bool = False
    buffer_norms: bool = False
    each_transfer: bool = False


_NOTHING_MORE = Wanted()


@dataclass(frozen=True)
class Measurement:
    record: Record
    traces: dict[str, NDArray[Any]] = field(default_factory=dict)
    """They are on rank 0 alone."""
    fields: dict[str, SpreadField] = field(default_factory=dict)
    buffer_norms: dict[str, float] = field(default_factory=dict)

    def store(self, world: World, output: Output | None) -> None:
        """With the arrays that its case says to save. Collective; only rank 0 has an output."""
        case = self.record.case

        def write(fields: Mapping[str, Field]) -> None:
            if output:
                output.add(self.record, self.traces if case["save_traces"] else {}, fields)

        serve(self.fields if case["save_fields"] else {}, case["nbl"], world, write)


def measure(
    prepared: Prepared,
    world: World,
    announce: Announce = lambda _phase: None,
    wanted: Wanted = _NOTHING_MORE,
    inputs: Inputs = NO_INPUTS,
) -> Measurement:
    case = prepared.plan.case
    with open_bench(prepared, world, announce, inputs) as bench:
        samples = Samples()
        for repeat in range(case.repeats):
            announce(f"repeat {repeat + 1} of {case.repeats}")
            with mark(f"repeat {repeat + 1}"):
                samples.take(bench.workload, world)
        return bench.measurement(samples, wanted)


@contextmanager
def open_bench(
    prepared: Prepared, world: World, announce: Announce, inputs: Inputs = NO_INPUTS
) -> Iterator["Bench"]:
    gc.collect()  # the case before may still hold its arrays
    check_memory(prepared.plan, world)
    provenance.forget_peak_memory()
    bench = Bench(prepared, world, Phases(announce), inputs)
    with closing(bench.workload):
        yield bench


class Bench:
    """A case that is built, tuned and warm."""

    def __init__(self, prepared: Prepared, world: World, phases: Phases, inputs: Inputs) -> None:
        self._start = time.perf_counter()
        self._prepared, self._world, self._phases = prepared, world, phases
        plan = prepared.plan
        with phases("compiling"):
            backend = open_backend(plan.case, world, prepared.placement)
        self.device = backend.device
        self.workload = build_workload(plan, backend, world, phases, inputs)
        self.tuning = self._tune()
        if plan.case.warmup:
            with phases("warmup"):
                self.workload.trial(_WARM_UP_STEPS)

    def measurement(self, samples: Samples, wanted: Wanted) -> Measurement:
        """The arrays are those of the last execution."""
        case, workload = self._prepared.plan.case, self.workload
        return Measurement(
            self.record(samples, wanted.each_transfer),
            workload.traces() if wanted.traces or case.save_traces else {},
            workload.outputs() if wanted.fields or case.save_fields else {},
            workload.buffer_norms() if wanted.buffer_norms else {},
        )

    def record(self, samples: Samples, want_each_transfer: bool = False) -> Record:
        plan, world, workload, device = self._prepared.plan, self._world, self.workload, self.device
        sizes = world.allgather((provenance.peak_memory_bytes(), workload.working_set_bytes))
        peak, working_set = map(sum, zip(*sizes, strict=True))
        metrics = samples.metrics(plan, workload, device.has_own_meter).model_copy(
            update={
                "peak_memory_bytes": peak,
                "working_set_bytes": working_set,
                "wall_s": time.perf_counter() - self._start,
            }
        )
        machine = provenance.machine(device, workload)
        machine = machine.model_copy(update={"gpu": device.description(metrics)})
        roofs, sections_s = recall_roofs(device), samples.typical.sections_s
        roofline = None
        if roofs:
            roofline = under_roofs(roofs, plan.case.dtype, metrics, machine, sections_s)
        verdict = judge(samples.field_norms, samples.trace_norms, plan.case.dtype)
        warnings = [
            *plan.warnings,
            *device.warnings,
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
            halo_s=samples.typical.halo_s,
            tuning=self.tuning,
            inputs=world.from_root(lambda: provenance.input_files(plan)),
            gradient=samples.typical.gradient,
            transfers=device.transfers(want_each_transfer),
            roofline=roofline,
        )
        return world.from_root(lambda: record)

    def _tune(self) -> Tuning:
        prepared, workload, first = self._prepared, self.workload, self.workload.schedule
        winner = prepared.winner
        if winner and winner.schedule.keys() == first.entries().keys():
            with self._phases("compiling"):
                workload.use(first.changed(winner.schedule))
            return settled(
                workload.schedule,
                origin="remembered",
                remembered=winner.changes,
                gain=winner.gain,
                chosen=changed_choices(first, workload.schedule),
            )
        with self._phases("tuning"):
            tuning = autotune(workload, prepared.plan.case, self._world)
        if tuning.origin == "searched" and self._world.is_root:
            found = workload.schedule.entries()
            winner = Winner(level=prepared.asked.autotune, schedule=found, gain=tuning.gain)
            remember(prepared.tuning_key, winner, prepared.plan)
        return tuning


def command_for(case: Case, ranks: int) -> str:
    launcher = ["mpirun", "-n", str(ranks)] if ranks > 1 else []
    return shlex.join([*launcher, "seisbench", "run", *case.to_arguments()])
