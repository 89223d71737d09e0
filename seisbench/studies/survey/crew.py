"""One group of ranks, which runs shot after shot on the same kernels and arrays, and their data."""

import math
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from seisbench.compiler.arrays import ArrayRole
from seisbench.earth.model import Array, HeldBox, Model
from seisbench.machine.world import Groups, World
from seisbench.measure.run import Bench
from seisbench.measure.samples import Samples
from seisbench.measure.verdict import feed_of, judge
from seisbench.planning.plan import Plan
from seisbench.planning.survey import sources_of
from seisbench.results.layout import Field, runs_of_planes
from seisbench.runtime.domain import grown
from seisbench.runtime.phases import Phases, add_to
from seisbench.studies.survey.dealing import Deck
from seisbench.studies.survey.imaging import mute_first_arrivals, shot_image
from seisbench.studies.survey.journal import FinishedShot, Journal, Launch, Tally
from seisbench.workloads.solver.fields import SpreadField, serve
from seisbench.workloads.solver.propagator import Propagator
from seisbench.workloads.solver.traces import Shot, Traces
from seisbench.workloads.solver.tuned import TunedGradient, TunedWorkload
from seisbench.workloads.workload import Inputs, Timing

_SHARE_OF_THE_DEPTH = 0.6

Gather = Mapping[str, NDArray[Any]]
"""By kind of trace, (sample, receiver) at the traces' interval. It may end before the run does."""


class ShotData(Protocol):
    sources: Array
    first_recorded: int
    """The first of the run's samples that the recording covers."""

    def receivers(self, shot: int) -> Array: ...

    def read(self, shot: int) -> Gather: ...


class OwnData:
    """The case's own geometry, with the gathers that the journal holds for it."""

    first_recorded = 0

    def __init__(self, plan: Plan, journal: Journal) -> None:
        self.sources, self._journal = sources_of(plan), journal
        self._receivers = plan.receiver_positions()

    def receivers(self, shot: int) -> Array:
        return self._receivers

    def read(self, shot: int) -> Gather:
        stored = self._journal.gather_format.open(self._journal.gather(shot))
        return {kind: traces[:] for kind, traces in stored.items()}


class Crew:
    """Every method is collective over the group. Only its first rank reads and writes files."""

    def __init__(self, bench: Bench, groups: Groups, journal: Journal, data: ShotData) -> None:
        assert isinstance(bench.workload, TunedWorkload)
        self._workload, self.propagator = bench.workload, bench.workload.propagator
        self._plan, self._certified = bench.workload.plan, bench.certified
        self._group, self._number = groups.own, groups.number
        self._journal, self._data = journal, data

    def work_in(self, model: Model) -> None:
        """Each shot's gradient reads the model again, so this rank's part of it is held."""
        setting, held = self._plan.setting, grown(self.propagator.domain.held, 1)
        box = tuple(
            range(min(max(span.start - o, 0), size - 1), max(min(span.stop - o, size), 1))
            for span, o, size in zip(held, setting.origin, model.shape, strict=True)
        )
        self.propagator.set_model(HeldBox(model, box, setting.dtype))

    def aim(self, shot: int) -> Shot:
        receivers = self._group.from_root(lambda: self._data.receivers(shot))
        aimed = Shot(self._data.sources[shot], receivers, self._plan.firings[0], self._plan.model)
        self.propagator.set_shot(aimed)
        return aimed

    def model_data(self, shot: int) -> bool:
        """Put a shot's modelled data in the journal, as if recorded. False if they are wrong."""
        with self.propagator.memory.unaccounted():
            self.aim(shot)
            self.propagator.forward()
        self._keep_gather(shot)
        is_finite = all(map(math.isfinite, self.propagator.traces.norms().values()))
        return is_finite and not (self._certified and self._certified.reason)

    def run(
        self, deck: Deck, launch: Launch, start: float, announce: Callable[[int], None]
    ) -> Tally:
        """Take shots until none is left. `start` is when the launch's clock began to run."""
        tally, phases = Tally(launch=launch, group=self._number), Phases()
        began = time.perf_counter()
        for shot in deck:
            announce(shot)
            # The account of copies lists each one, and so would grow with every shot.
            with self.propagator.memory.unaccounted():
                timing, norms = self._shoot(shot, phases)
            with phases("checking"):
                tally.fault = self._fault(shot, norms)
            with phases("writing"):
                self._keep(shot, tally)
                now = time.perf_counter()
                squares = {kind: norm * norm for kind, norm in norms.items()}
                tally.shots.append(FinishedShot(number=shot, seconds=now - began, squares=squares))
                tally.elapsed_s, tally.time_s, began = now - start, dict(phases.seconds), now
                tally.gradient = timing.gradient
                add_to(tally.sections_s, timing.sections_s)
                self._group.from_root(lambda: self._journal.commit(tally))
            if tally.fault:
                deck.stop()
                break
        tally.elapsed_s, tally.time_s = time.perf_counter() - start, dict(phases.seconds)
        return tally

    def _shoot(self, shot: int, phases: Phases) -> tuple[Timing, dict[str, float]]:
        """Run one shot. Returns its timing, and the norms of its gather or of its residual."""
        workload, traces = self._workload, self.propagator.traces
        with phases("setup"):
            aimed = self.aim(shot)
        if not isinstance(workload, TunedGradient):
            timing = workload.execute()
            add_to(phases.seconds, {"forward": timing.seconds})
            with phases("checking"):
                return timing, traces.norms()
        with phases("reading"):
            observed = _own_columns(self._data, shot, traces, self._group)
        norms: dict[str, float] = {}

        def residual(own: Gather) -> None:
            """It is made in each rank's own traces, so that none needs the whole gather."""
            _leave_residual(own, observed, self._plan.time.recorded, self._data.first_recorded)
            norms.update(traces.norms(own))
            if self._plan.case.task == "rtm":
                mute_first_arrivals(own, self.propagator, aimed, self._speed_at(aimed.source))

        timing = workload.execute(residual)
        assert timing.gradient
        passes = {
            "forward": timing.gradient.forward_s,
            "recompute": timing.gradient.recompute_s,
            "backward": timing.gradient.backward_s,
            "imaging": timing.gradient.finish_s,
        }
        add_to(phases.seconds, passes)
        return timing, norms

    def _speed_at(self, source: Array) -> float:
        nearest = np.rint(source / self._plan.setting.spacing).astype(int)
        return float(self._plan.model.read(tuple(range(n, n + 1) for n in nearest))["vp"].item())

    def _fault(self, shot: int, trace_norms: dict[str, float]) -> str:
        """Why this shot cannot be right. Its gradient may be zero, as its residual may."""
        if self._certified and self._certified.reason:
            return self._certified.reason
        forward = self._workload.forward_norms()
        samples = Samples(
            field_norms=[{**forward, **self._workload.field_norms()}],
            trace_norms=[trace_norms],
            forward_norms=forward,
        )
        source = self._data.sources[shot].tolist()
        feed = self._group.from_root(lambda: feed_of(self._plan.changed(source=source), Inputs()))
        reason = judge(samples, self._plan, feed)
        return reason and f"in shot {shot + 1}, {reason}"

    def _keep(self, shot: int, tally: Tally) -> None:
        task, fields = self._plan.case.task, self._workload.outputs()
        if task == "model":
            self._keep_gather(shot)
            return
        if task == "rtm":
            fields = shot_image(self.propagator, fields)
        serve(fields, self._group, partial(self._journal.add_to_stack, tally))

    def _keep_gather(self, shot: int) -> None:
        journal, traces = self._journal, self.propagator.traces.whole()
        self._group.from_root(lambda: journal.gather_format.write(journal.gather(shot), traces))


def central_shot(sources: Array) -> int:
    return int(np.linalg.norm(sources - sources.mean(axis=0), axis=1).argmin())


def views(propagator: Propagator, model: Model, source: Array) -> dict[str, NDArray[Any]]:
    """The report's `vp` and `wavefield`, on the group's first rank, for the propagator's shot.

    In 3-D they are a vertical slice through its source.
    """
    plan, group = propagator.plan, propagator.world
    box = tuple(map(range, model.shape))
    if len(box) == 3:
        line = round(source[1] / plan.setting.spacing[1])
        box = (box[0], range(line, line + 1), box[2])
    across: tuple[Any, ...] = (slice(None), *(span.start for span in box[1:-1]))
    found: dict[str, NDArray[Any]] = {}

    def read_model() -> int:
        """Gives the steps after which the wave is well down, or else half the run's."""
        vp = np.broadcast_to(model.read(box)["vp"], tuple(map(len, box)))
        found["vp"] = vp.reshape(len(box[0]), -1).astype(plan.case.dtype)
        depth = _SHARE_OF_THE_DEPTH * model.shape[-1] * plan.setting.spacing[-1]
        steps = int(abs(plan.wavelet).argmax() + depth * np.mean(1 / vp) / plan.dt)
        return max(1, min(steps, plan.steps // 2))

    def read_wave(served: Mapping[str, Field]) -> None:
        wave = served["wavefield"]
        slabs = [wave[planes][across].copy() for planes in runs_of_planes(wave)]
        found["wavefield"] = np.concatenate(slabs)

    steps = group.from_root(read_model)
    fed = next(tap.field for tap in plan.equation.source() if tap.field in plan.equation.fields())
    with propagator.memory.unaccounted():
        propagator.reset()
        propagator.take_steps("forward", range(steps))
        array = propagator.buffers(ArrayRole.FORWARD)[fed]
        propagator.memory.download({fed: array})
    serve({"wavefield": SpreadField(propagator.domain, array)}, group, read_wave)
    return found


def _own_columns(data: ShotData, shot: int, traces: Traces, group: World) -> Gather:
    """The traces of this rank's receivers. Only the group's first rank reads the whole gather."""
    numbers = group.gather({kind: traces.numbers(kind) for kind in traces.recorded})
    parts: list[Gather] = []

    def read() -> None:
        gather = data.read(shot).items()
        parts.extend({kind: values[:, own[kind]] for kind, values in gather} for own in numbers)

    group.from_root(read)
    return group.scatter(parts)


def _leave_residual(
    modelled: Gather, observed: Gather, recorded: range, first_recorded: int
) -> None:
    """Take the observed data from the modelled ones, which the adjoint then sends back.

    A kind of trace or a sample that was not observed has no residual. Neither have the samples
    outside `recorded`, which no step gives.
    """
    for kind, traces in modelled.items():
        values = observed.get(kind, traces[:0])
        first, end = recorded.start, min(len(values), recorded.stop)
        traces[first:end] -= values[first:end]
        traces[:first_recorded] = traces[end:] = 0
