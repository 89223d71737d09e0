"""One case, from start to record: build, tune, certify, warm up, time, check."""

import dataclasses
import gc
import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from numpy.typing import NDArray

from seisbench.backends.lowered import graph_for
from seisbench.backends.opening import open_backend
from seisbench.certificate.certify import Certified, certify
from seisbench.errors import CannotRunError, InputError
from seisbench.identity import EDIT
from seisbench.machine import cache
from seisbench.machine.world import World
from seisbench.measure import provenance
from seisbench.measure.advice import advice, beside_the_job, shortened_tile
from seisbench.measure.autotune import autotune, changed_choices, settled
from seisbench.measure.baton import wait_for_turn
from seisbench.measure.calibration import calibrate
from seisbench.measure.meters import LoadMeter, MemoryMeter, resident_bytes
from seisbench.measure.precision import (
    Shoot,
    measure_precision,
    precision_advice,
    precision_fault,
    shoot_operator,
)
from seisbench.measure.prepare import Prepared
from seisbench.measure.provenance import describe_ranks
from seisbench.measure.remembered import Winner, remember, remember_speed
from seisbench.measure.roofline import recall_roofs, roofline_advice, under_roofs
from seisbench.measure.room import check_memory
from seisbench.measure.samples import Samples
from seisbench.measure.verdict import CHECKS, compression_fault, feed_of, judge
from seisbench.planning.inputs import input_files
from seisbench.planning.offers import needs_gpus
from seisbench.record import Calibration, InputFile, Machine, Metrics, Record, Tuning, command_for
from seisbench.report.progress import Announce, silent
from seisbench.results.keys import speed_of
from seisbench.results.layout import Field
from seisbench.results.store import Output
from seisbench.runtime.phases import Phases, mark
from seisbench.workloads.build import NO_INPUTS, build_workload
from seisbench.workloads.solver.fields import SpreadField, serve
from seisbench.workloads.workload import Inputs

_WARM_UP_STEPS = 3
_MEASURING_THE_ERROR = "measuring the error"


@dataclass(frozen=True)
class Wanted:
    """What a caller needs besides the record and whatever the case says to save."""

    traces: bool = False
    fields: bool = False
    sketches: bool = False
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
    sketches: dict[str, NDArray[Any]] = field(default_factory=dict)
    """Each field's sketch, by which the two variants are compared."""
    share_left: float = 1.0
    """The final wavefield's norm, over all that the source fed into it."""

    def store(self, world: World, output: Output | None) -> None:
        """Writes the record and the arrays to be saved. Collective; only rank 0 has an output."""
        saved = self.fields if self.record.case["save_fields"] else {}
        serve(saved, world, lambda fields: self.write(output, fields))

    def write(self, output: Output | None, fields: Mapping[str, Field]) -> None:
        """Rank 0's part of `store`, for a caller that has the fields there."""
        case = self.record.case
        if output:
            traces = self.traces if case["save_traces"] else {}
            output.add(self.record, traces, fields if case["save_fields"] else {})


def measure(
    prepared: Prepared,
    world: World,
    announce: Announce = silent,
    wanted: Wanted = _NOTHING_MORE,
    inputs: Inputs = NO_INPUTS,
) -> Measurement:
    wait_for_turn()
    with open_bench(prepared, world, announce, inputs) as bench:
        samples = Samples()
        for _ in range(prepared.plan.case.repeats):
            wait_for_turn()
            bench.repeat(samples)
        wait_for_turn()
        return bench.noting_speed(bench.measurement(samples, wanted))


@contextmanager
def open_bench(
    prepared: Prepared,
    world: World,
    announce: Announce = silent,
    inputs: Inputs = NO_INPUTS,
    beside: "Bench | None" = None,
    job: World | None = None,
    shoot: Shoot | None = None,
) -> Iterator["Bench"]:
    """`beside` is a bench that is open already, and whose memory is not this one's.

    Where `world` is one group of a survey, `job` is all of them, and each opens its own bench.
    `shoot` then does the survey's task, to measure the error of `--dtype mixed`.
    """
    gc.collect()  # the case before may still hold its arrays
    check_memory(prepared.plan, job or world)
    at_start = beside.bytes_at_start if beside else resident_bytes()
    shoot = shoot or partial(shoot_operator, inputs=inputs)
    bench = Bench(prepared, world, job or world, announce, inputs, at_start, shoot)
    with closing(bench.workload):
        yield bench


class Bench:
    """A case that is built, tuned, certified and warm."""

    def __init__(
        self,
        prepared: Prepared,
        world: World,
        job: World,
        announce: Announce,
        inputs: Inputs,
        at_start: int,
        shoot: Shoot,
    ) -> None:
        self._prepared, self._world, self._job, self._announce = prepared, world, job, announce
        self.bytes_at_start, self.memory_meter = at_start, MemoryMeter(at_start)
        plan, phases = prepared.plan, Phases(announce)
        self.phases = phases
        # A file may be replaced during a long run, so its identity is taken as it is read.
        self._files = job.from_root(lambda: input_files(plan))
        # These come before the arrays are made, so that they add nothing to the run's memory.
        self.precision = None
        if plan.case.dtype == "mixed":
            with phases(_MEASURING_THE_ERROR):
                self.precision = measure_precision(plan, world, job, prepared.placement, shoot)
            self.memory_meter.wall_s += phases.seconds[_MEASURING_THE_ERROR]
        on_host = not needs_gpus(plan.case)
        self._rates = calibrate(job, prepared.placement) if on_host else Calibration()
        self.load_meter = LoadMeter(job, prepared.placement)
        with self.memory_meter.counting():
            with phases("compiling"):
                backend = open_backend(plan, job, prepared.placement)
            if plan.groups > 1:
                with phases("lowering"):  # once, so that the groups find it in the cache
                    job.from_root(lambda: graph_for(plan).ndim)
            self.device = backend.device
            self.workload = build_workload(plan, backend, world, phases, inputs)
            with phases("setup"):
                self._feed = world.from_root(lambda: feed_of(self.workload.plan, inputs))
            if edit := self._files.get(EDIT):
                with phases("compiling"):
                    self.take_edit(edit)
            self.tuning = self._tune()
            self.certified = self.certify()
            self.expected_s = 0.0
            """What the warm-up suggests that one execution takes, or 0 without one."""
            if plan.case.warmup:
                with phases("warmup"):
                    timers = self.workload.trial(_WARM_UP_STEPS)
                self.expected_s = sum(timers.values()) * plan.steps / _WARM_UP_STEPS

    def take_edit(self, edit: InputFile) -> None:
        """From now on, the steps are taken by a user's edit of the kernel's C."""
        propagator = self.workload.propagator
        assert propagator and edit.text
        if (heading := propagator.code.source.partition("\n")[0]) not in edit.text:
            raise InputError(
                f"{edit.path} was written for another case or release, as it lacks the line "
                f"{heading}",
                "repeat the flags that wrote it, or write it again and carry your edit over",
            )
        try:
            code = dataclasses.replace(propagator.code, source=edit.text)
            propagator.use(self.workload.schedule, code)
        except CannotRunError as error:
            raise InputError(error.cause.replace("kernel.c", edit.path), "mend the edit") from None

    def certify(self) -> Certified | None:
        """Certifies the workload's present kernel, which overwrites any earlier repeat's arrays."""
        propagator = self.workload.propagator
        if not (propagator and self._prepared.plan.case.certify):
            return None
        with self.phases("certifying"):
            return certify(propagator)

    def seconds_left(self, samples: Samples) -> float:
        """What the repeats that `samples` still lacks should take."""
        each_s = samples.timings[-1][0].total_s if samples.timings else self.expected_s
        return each_s * (self._prepared.plan.case.repeats - len(samples.timings))

    def repeat(self, samples: Samples, whose: str = "", others_s: float = 0.0) -> None:
        """Time the workload once more. `others_s` is what those that take turns with it need."""
        number = len(samples.timings) + 1
        phase = f"{whose}repeat {number} of {self._prepared.plan.case.repeats}"
        self._announce(phase, self.seconds_left(samples) + others_s)
        with self.memory_meter.counting(), self.load_meter.watching(), mark(f"repeat {number}"):
            samples.take(self.workload, self._world)

    def measurement(self, samples: Samples, wanted: Wanted) -> Measurement:
        """The arrays are those of the last execution."""
        case, workload = self._prepared.plan.case, self.workload
        sketched = workload.outputs() if wanted.sketches else {}
        return Measurement(
            self.record(samples, wanted.each_transfer),
            workload.traces() if wanted.traces or case.save_traces else {},
            workload.outputs() if wanted.fields or case.save_fields else {},
            workload.buffer_norms() if wanted.buffer_norms else {},
            {name: field.sketch() for name, field in sketched.items()},
            self._feed.share_left(samples.field_norms[-1]),
        )

    def noting_speed(self, measurement: Measurement) -> Measurement:
        """Remembers the speed for later dry runs, unless it is an edited kernel's."""
        nodes = self._world.nodes
        if (
            self._job.is_root
            and EDIT not in self._files
            and (speed := speed_of(measurement.record))
        ):
            remember_speed(self._prepared.plan, nodes, speed)
        return measurement

    def described(self, metrics: Metrics, wall_s: float) -> tuple[Metrics, Machine]:
        """The metrics with the memory of all the job's ranks, and what they ran on."""
        sizes = self._job.allgather((self.memory_meter.peak_bytes, self.workload.working_set_bytes))
        peak, working_set = map(sum, zip(*sizes, strict=True))
        more = {"peak_memory_bytes": peak, "working_set_bytes": working_set, "wall_s": wall_s}
        metrics = metrics.model_copy(update={**more, "step_flops": self.workload.step_flops})
        machine = provenance.machine(self.device, self.workload)
        return metrics, machine.model_copy(update={"gpu": self.device.description(metrics)})

    def checked(self, certified: Certified | None, repeats: int = 1) -> list[str]:
        checked = [*CHECKS]
        if repeats > 1:
            checked.append("repeats agree")
        if certified:
            checked.append("certificate")
        if self.precision:
            checked.append("error against float32")
        return [*checked, *self._prepared.checked]

    def calibration(self) -> Calibration:
        """Collective over the job."""
        load, stolen = self.load_meter.load()
        return self._rates.model_copy(update={"load": load, "stolen": stolen})

    def warnings(self) -> list[str]:
        """The warnings that need no timing."""
        plan = self._prepared.plan
        tile = shortened_tile(plan, self.workload.schedule)
        own = [*self.workload.plan.warnings, *self.device.warnings, cache.trouble(), tile]
        if plan.case.dtype == "mixed" and plan.receiver_count:
            own += precision_advice(self.precision)
        return list(filter(None, [*own, beside_the_job(os.environ)]))

    def record(self, samples: Samples, want_each_transfer: bool = False) -> Record:
        plan, world, workload, device = self._prepared.plan, self._world, self.workload, self.device
        metrics = samples.metrics(plan, workload, device.has_own_meter)
        metrics, machine = self.described(metrics, self.memory_meter.wall_s)
        roofs, sections_s = recall_roofs(device), samples.typical.sections_s
        roofline = None
        if roofs:
            roofline = under_roofs(roofs, plan.case.real, metrics, machine, sections_s)
        reason = self.certified.reason if self.certified else ""
        reason = reason or judge(samples, plan, self._feed) or compression_fault(samples.gradient)
        reason = reason or precision_fault(self.precision)
        warnings = [
            *self.warnings(),
            *advice(plan, metrics, machine, samples),
            *roofline_advice(roofline),
        ]
        strong = {"strong_fields": self._feed.still_strong(samples.field_norms[-1])}
        record = Record(
            status="invalid" if reason else "ok",
            reason=reason,
            warnings=warnings,
            checked=self.checked(self.certified, len(samples.timings)),
            command=command_for(self._prepared.asked, world.size),
            case=plan.case.to_mapping(),
            metrics=metrics,
            samples_s=samples.seconds,
            norms=samples.norms,
            machine=machine,
            phases_s={**self.phases.seconds, **samples.once_s},
            sections_s=sections_s,
            halo_s=samples.typical.halo_s,
            ranks_s=[rank.sections_s for rank in samples.middle],
            ranks=describe_ranks(workload, samples.middle[world.rank], world),
            tuning=self.tuning,
            inputs=self._files,
            gradient=samples.gradient,
            certificate=self.certified.certificate if self.certified else None,
            precision=self.precision and self.precision.model_copy(update=strong),
            fitted_weights=provenance.fitted_weights(plan),
            calibration=self.calibration(),
            transfers=device.transfers(want_each_transfer),
            roofline=roofline,
        )
        return world.from_root(lambda: record)

    def _tune(self) -> Tuning:
        prepared, workload, first = self._prepared, self.workload, self.workload.schedule
        winner = prepared.winner
        if winner and winner.schedule.keys() == first.entries().keys():
            with self.phases("compiling"):
                workload.use(first.changed(winner.schedule))
            return settled(
                workload.schedule,
                origin="remembered",
                remembered=winner.changes,
                gain=winner.gain,
                chosen=changed_choices(first, workload.schedule),
            )
        with self.phases("tuning"):
            tuning = autotune(workload, prepared.plan.case, self._world)
            if prepared.plan.groups > 1:
                # All have searched at once, as they will run. The record can give only one result.
                schedule, tuning = self._job.broadcast((workload.schedule, tuning))
                workload.use(schedule)
        if tuning.origin == "searched" and self._job.is_root and EDIT not in self._files:
            found = workload.schedule.entries()
            winner = Winner(level=prepared.asked.autotune, schedule=found, gain=tuning.gain)
            remember(prepared.tuning_key, winner, prepared.plan)
        return tuning
