"""A gradient, composed on a propagator: forward, then back, with the history a chunk at a time.

A snapshot in the history is only what the gradient needs of its step: for acoustic, u_tt.
"""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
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
from seisbench.runtime.phases import add_to
from seisbench.workloads.solver.fields import SpreadField, gradient_box
from seisbench.workloads.solver.medium import Blend, store
from seisbench.workloads.solver.propagator import Propagator, Timers
from seisbench.workloads.solver.snapshots import Traffic, open_stream, summarise_snapshots

# The schedule knows two kinds of storage, and gives the slower the places that it uses least.
_NEAR, _FAR = StorageType.RAM, StorageType.DISK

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
        scratch = propagator.plan.equation.scratch_fields()
        wavefields = graph.arrays_of(ArrayRole.FORWARD)
        # Beside an increment, an earlier level is only the room for the next.
        spare = {replace(a, increment=False).earlier() for a in wavefields if a.increment}
        self._state_arrays = [a for a in wavefields if a.name not in scratch and a not in spare]
        self._every = propagator.plan.case.snapshot_every
        self._stream = open_stream(propagator, division)
        memos = graph.arrays_of(ArrayRole.MEMO)
        history = self._stream.history if self._stream else [*map(new_grid, memos * division.chunk)]
        propagator.loops.bind_history(history)
        layout, case, state = propagator.domain.layout, propagator.plan.case, self._state_arrays
        layouts = [*map(propagator.domain.layout_of, state)]
        with propagator.team.threads():
            spilled = [
                [
                    propagator.memory.spill(each, array.storage(case.dtype))
                    for array, each in zip(state, layouts, strict=True)
                ]
                for _ in range(division.on_host)
            ]
        near = range(division.checkpoints - division.on_host)
        self._checkpoints = {_NEAR: [[*map(new_grid, state)] for _ in near], _FAR: spilled}
        self.bytes_held = len(history) * layout.nbytes
        self.bytes_held += compressed_bytes_held(division, layout, len(memos))
        self.bytes_held += division.checkpoints * sum(each.nbytes for each in layouts)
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
            if self._stream:
                self._stream.start()
            for totals, timers in self._follow_schedule(passes, data or {}):
                add_to(totals, timers)
        passes.traffic.update(self._stream.traffic() if self._stream else {})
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

    def _follow_schedule(self, passes: Passes, data: Data) -> Iterator[tuple[Timers, Timers]]:
        """Do each action, and give the totals that its timers belong to."""
        free = {storage: list(places) for storage, places in self._checkpoints.items()}
        saved: dict[int, list[NDArray[Any]]] = {}
        totals, first_time = passes.forward, True
        for action in self._actions():
            if isinstance(action, Forward):
                if action.write_ics:
                    saved[action.n0] = free[action.storage].pop()
                    yield totals, self._copy(saved[action.n0], self._state())
                for timers in self._forward(action, first_time, passes.recomputed_steps):
                    yield totals, timers
            elif isinstance(action, EndForward):
                if self._stream:
                    yield totals, self._stream.flush()
                yield passes.turning, self._turn_round(data)
                self._note_forward_norms()
                totals, first_time = passes.recompute, False
            elif isinstance(action, Copy | Move):
                yield totals, self._copy(self._state(), saved[action.n])
                if isinstance(action, Move):
                    free[action.from_storage].append(saved.pop(action.n))
            elif isinstance(action, Reverse):
                yield from ((passes.backward, timers) for timers in self._reverse(action.n0))

    def _actions(self) -> Any:
        if self._division.checkpoints:
            near, far = (len(self._checkpoints[storage]) for storage in (_NEAR, _FAR))
            return BinomialSchedule(self._division.chunks, near, far)
        chunks = range(self._division.chunks)
        forward = (Forward(n, n + 1, False, True, StorageType.WORK) for n in chunks)
        back = (Reverse(n + 1, n, True) for n in reversed(chunks))
        return itertools.chain(forward, [EndForward()], back)

    def _forward(self, action: Forward, first_time: bool, again: Counter[str]) -> Iterator[Timers]:
        """Take a forward action's steps. An action that stores snapshots covers a single chunk.

        `again` counts the steps that are taken a second time.
        """
        chunk, stream, place = action.n0, self._stream, 0
        loop = "record" if action.write_adj_deps else "forward"
        steps = self._steps(chunk, action.n1)
        if stream:
            place = stream.place(chunk)
            yield stream.make_room(chunk)
        yield self._propagator.take_steps(loop, steps, first_time, place)
        again[loop] += 0 if first_time else len(steps)
        if stream:
            yield stream.put(chunk)

    def _reverse(self, chunk: int) -> Iterator[Timers]:
        stream, place = self._stream, 0
        if stream:
            place = stream.place(chunk)
            yield stream.get(chunk)
        yield self._propagator.take_steps("reverse", self._steps(chunk, chunk + 1), place=place)

    def _steps(self, first_chunk: int, end_chunk: int) -> range:
        length = self._division.chunk * self._every
        return range(self._propagator.plan.steps)[first_chunk * length : end_chunk * length]

    def _state(self) -> list[NDArray[Any]]:
        return [self._propagator.loops.buffer(array) for array in self._state_arrays]

    def _copy(self, to: list[NDArray[Any]], source: list[NDArray[Any]]) -> Timers:
        start = time.perf_counter()
        for pair in zip(to, source, strict=True):
            self._propagator.memory.copy(*pair)
        return {"checkpoints": time.perf_counter() - start}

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
        fed = propagator.plan.equation.fed_fields()
        fields = {n: each for n, each in propagator.fields(ArrayRole.FORWARD).items() if n in fed}
        with propagator.memory.unaccounted():
            propagator.memory.download({name: each.array for name, each in fields.items()})
        self.forward_norms = {name: each.norm() for name, each in fields.items()}
        propagator.world.barrier()


def _weighed(values: NDArray[Any], weight: float, box: Box) -> Array:
    """In float64. The margin of a box at the grid's far face may lie beyond a thin halo."""
    weighed = values.astype(float)
    if weight != 1:
        weighed *= weight
    missing = [(0, len(span) - size) for span, size in zip(box, values.shape, strict=True)]
    return np.pad(weighed, missing) if any(after for _, after in missing) else weighed
