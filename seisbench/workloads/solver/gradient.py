"""A gradient, composed on a propagator: forward, then back, with the history a chunk at a time.

A snapshot in the history is only what the gradient needs of its step: for acoustic, u_tt.
"""

import itertools
import math
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from checkpoint_schedules import Copy, EndForward, Forward, Move, Reverse, StorageType
from checkpoint_schedules import MultistageCheckpointSchedule as BinomialSchedule
from numpy.typing import NDArray

from seisbench.compiler.arrays import ILLUMINATION, ArrayRole
from seisbench.earth.model import Array, Box, Fields
from seisbench.physics.equation import LinearisedEquation
from seisbench.planning.checkpoints import Checkpointing
from seisbench.planning.snapshots import compressed_bytes_held
from seisbench.record import Gradient
from seisbench.runtime.domain import grown
from seisbench.workloads.solver.checkpoints import Checkpoints
from seisbench.workloads.solver.fields import SpreadField, gradient_box
from seisbench.workloads.solver.medium import Blend, store
from seisbench.workloads.solver.propagator import Propagator, Timers
from seisbench.workloads.solver.snapshots import Traffic, open_stream, summarise_snapshots

Data = Mapping[str, Array] | Callable[[Mapping[str, NDArray[Any]]], None]
"""The traces that the adjoint sends back, or a function that turns a rank's own into them."""


@dataclass(frozen=True)
class Passes:
    """The time that each pass of one gradient took."""

    forward: Timers
    turning: Timers
    recompute: Timers
    backward: Timers
    recomputed_steps: Counter[str]
    """The steps that the calls of each time loop took a second time."""
    traffic: Traffic = field(default_factory=dict)
    """The seconds of I/O and of compression. What the steps lost to them is in the timers."""


class AdjointState:
    """The history, checkpoints and scratch file, which are made once for many gradients."""

    def __init__(self, propagator: Propagator, division: Checkpointing) -> None:
        self._propagator, self._division = propagator, division
        graph, new_grid = propagator.graph, propagator.new_grid
        self._every = propagator.plan.case.snapshot_every
        self._stream = open_stream(propagator, division)
        memos = graph.arrays_of(ArrayRole.MEMO)
        history = self._stream.history if self._stream else [*map(new_grid, memos * division.chunk)]
        propagator.loops.bind_history(history)
        layout, case = propagator.domain.layout, propagator.plan.case
        self._checkpoints = Checkpoints(propagator, division)
        self.bytes_held = len(history) * layout.nbytes
        self.bytes_held += compressed_bytes_held(division, layout, len(memos))
        self.bytes_held += self._checkpoints.nbytes
        # Unlike `zeros`, `full` gets its pages now, and not in the first timed repeat.
        self.gradients = {
            name: SpreadField(
                propagator.domain, np.full(layout.allocated, 0, case.real), is_gradient=True
            )
            for name in propagator.medium.parameter_names
        }
        """Each parameter's gradient, once `finish` has been called."""
        self.forward_norms: dict[str, float] = {}
        """The norms of the wavefields that the source feeds, at the end of the forward pass."""
        self._modelled: dict[str, NDArray[Any]] = {}

    def correlate(self, data: Data | None = None) -> Passes:
        """Make the images, from the propagator's present state.

        What is sent back is `data`, or else, as in `benchmark.py`, the forward run's own traces.
        """
        passes = Passes({}, {}, {}, {}, Counter())
        with self._propagator.team.threads():
            self._settle()  # in case the gradient before was cut short
            if self._stream:
                self._stream.start()
            self._follow_schedule(passes, data or {})
            self._settle()
        if self._stream:
            passes.backward["snapshots"] = self._stream.held_up_s() - passes.forward["snapshots"]
            passes.traffic.update(self._stream.traffic())
        return passes

    def finish(self, blend: Blend | None = None) -> None:
        """Turn the images into the gradient of each parameter.

        In that, each snapshot counts for all the steps that it stands for.
        """
        propagator, domain = self._propagator, self._propagator.domain
        equation, medium = cast(LinearisedEquation, propagator.plan.equation), propagator.medium
        propagator.take_steps("images", range(1))
        images = propagator.fields(ArrayRole.IMAGE)
        propagator.memory.download({f"image of {name}": i.array for name, i in images.items()})
        images.pop(ILLUMINATION.name, None)
        arrays = {name: field.array for name, field in self.gradients.items()}
        first, where = next(iter(arrays)), blend.box if blend else gradient_box(domain)

        def finish_block(block: Box, fields: Fields) -> None:
            box = grown(block, 1)
            local = domain.local(box)
            sums = {
                name: _weighed(image.array[local], self._every * image.scale, box)
                for name, image in images.items()
            }
            gradients = equation.gradient(medium.completed(fields, box), sums)
            if blend:
                store({first: arrays[first]}, domain, block, {first: blend.of(fields, gradients)})
            else:
                store(arrays, domain, block, gradients)

        medium.in_blocks(where, finish_block, propagator.team, margin=1)

    def summary(self, passes: Passes, finishing_s: float) -> Gradient:
        """The record's part for one gradient, with this rank's seconds. Collective.

        `finishing_s` is what `finish` took.
        """
        propagator, division = self._propagator, self._division
        return Gradient(
            strategy="checkpoints" if division.checkpoints else "history",
            forward_s=sum(passes.forward.values()),
            recompute_s=sum(passes.recompute.values()),
            backward_s=sum(passes.backward.values()),
            finish_s=sum(passes.turning.values()) + finishing_s,
            recompute_factor=1 + passes.recomputed_steps.total() / propagator.plan.steps,
            checkpoints=division.checkpoints,
            checkpoints_on_host=division.on_host,
            bytes_held=sum(propagator.world.allgather(self.bytes_held)),
            snapshots=summarise_snapshots(
                propagator, division, self._stream, passes.traffic, self.bytes_held
            ),
        )

    def close(self) -> None:
        """Stop the stream's threads and close its file."""
        if self._stream:
            self._stream.close()

    def modelled_traces(self) -> dict[str, NDArray[Any]]:
        """The traces of the forward pass, on rank 0."""
        return self._propagator.traces.whole(self._modelled)

    def _follow_schedule(self, passes: Passes, data: Data) -> None:
        """A device gets its work ahead of time. The host waits for it only to turn round."""
        clock, totals, first_time = self._propagator.loops.clock, passes.forward, True
        for action in self._actions():
            if isinstance(action, Forward):
                if action.write_ics:
                    with clock.timing(totals, "checkpoints"):
                        self._checkpoints.push()
                self._forward(action, totals, first_time, passes.recomputed_steps)
            elif isinstance(action, EndForward):
                if self._stream:
                    self._stream.flush()
                clock.settle()
                if self._stream:
                    totals["snapshots"] = self._stream.held_up_s()
                passes.turning.update(self._turn_round(data))
                self._note_forward_norms()
                totals, first_time = passes.recompute, False
            elif isinstance(action, Copy | Move):
                with clock.timing(totals, "checkpoints"):
                    self._checkpoints.restore(pop=isinstance(action, Move))
            elif isinstance(action, Reverse):
                self._reverse(action.n0, passes.backward)

    def _settle(self) -> None:
        self._propagator.loops.clock.settle()
        self._checkpoints.clear()

    def _actions(self) -> Any:
        if self._division.checkpoints:
            return BinomialSchedule(self._division.chunks, self._division.checkpoints, 0)
        chunks = range(self._division.chunks)
        forward = (Forward(n, n + 1, False, True, StorageType.WORK) for n in chunks)
        back = (Reverse(n + 1, n, True) for n in reversed(chunks))
        return itertools.chain(forward, [EndForward()], back)

    def _forward(
        self, action: Forward, totals: Timers, first_time: bool, again: Counter[str]
    ) -> None:
        """Take a forward action's steps. An action that stores snapshots covers a single chunk.

        `again` counts the steps that are taken a second time.
        """
        chunk, stream, place = action.n0, self._stream, 0
        loop = "record" if action.write_adj_deps else "forward"
        steps = self._steps(chunk, action.n1)
        if stream:
            place = stream.place(chunk)
            stream.make_room(chunk)
        self._propagator.queue_steps(totals, loop, steps, first_time, place)
        again[loop] += 0 if first_time else len(steps)
        if stream:
            stream.put(chunk)

    def _reverse(self, chunk: int, totals: Timers) -> None:
        stream, place = self._stream, 0
        if stream:
            place = stream.place(chunk)
            stream.get(chunk)
        self._propagator.queue_steps(totals, "reverse", self._steps(chunk, chunk + 1), place=place)

    def _steps(self, first_chunk: int, end_chunk: int) -> range:
        length = self._division.chunk * self._every
        return range(self._propagator.plan.steps)[first_chunk * length : end_chunk * length]

    def _turn_round(self, data: Data) -> Timers:
        """The tables that the receivers filled now feed the adjoint."""
        start, propagator, traces = time.perf_counter(), self._propagator, self._propagator.traces
        propagator.loops.traffic.clear()  # a record's sections are those of the way back
        traces.complete()
        self._modelled.clear()
        own = traces.own()
        if callable(data):
            data(own)
            data = {}
        self._modelled = own | {name: own[name].copy() for name in data}
        traces.send_back({name: own[name] for name in own if name not in data})
        traces.set_data(data)
        return {"traces": time.perf_counter() - start}

    def _note_forward_norms(self) -> None:
        """It must come before recomputation overwrites the wavefields, and is not timed."""
        propagator = self._propagator
        fed, self.forward_norms = propagator.plan.equation.fed_fields(), {}
        for name, each in propagator.fields(ArrayRole.FORWARD).items():
            if name in fed:
                with propagator.memory.unaccounted():
                    own = each.scale**2 * propagator.loops.sum_of_squares(each.array)
                self.forward_norms[name] = math.sqrt(sum(propagator.world.allgather(own)))
        propagator.world.barrier()


def _weighed(values: NDArray[Any], weight: float, box: Box) -> Array:
    """In float64. The margin of a box at the grid's far face may lie beyond a thin halo."""
    weighed = values.astype(float)
    if weight != 1:
        weighed *= weight
    missing = [(0, len(span) - size) for span, size in zip(box, values.shape, strict=True)]
    return np.pad(weighed, missing) if any(after for _, after in missing) else weighed
