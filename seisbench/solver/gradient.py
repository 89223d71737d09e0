"""A gradient, composed on a propagator: forward, then back, with the history recomputed in chunks.

For each step the history stores only what the gradient needs later: for acoustic, u_tt.
"""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from checkpoint_schedules import Copy, EndForward, Forward, Move, Reverse, StorageType
from checkpoint_schedules import MultistageCheckpointSchedule as BinomialSchedule
from numpy.typing import NDArray

from seisbench.compiler.arrays import ArrayRole
from seisbench.earth.model import Array, Box, Fields
from seisbench.physics.equation import LinearisedEquation
from seisbench.planning.checkpoints import Checkpointing
from seisbench.runtime.phases import add_to
from seisbench.solver.fields import SpreadField, gradient_box
from seisbench.solver.medium import fill
from seisbench.solver.propagator import Propagator, Timers

# The schedule knows two kinds of storage, and gives the slower the places that it uses least.
_NEAR, _FAR = StorageType.RAM, StorageType.DISK


@dataclass(frozen=True)
class Passes:
    """What one gradient took."""

    forward: Timers
    turning: Timers
    recompute: Timers
    backward: Timers
    recomputed_steps: Counter[str]
    """The steps that each time loop took a second time."""


class AdjointState:
    """It allocates its history and its checkpoints once, for any number of gradients."""

    def __init__(self, propagator: Propagator, division: Checkpointing) -> None:
        self._propagator, self._division = propagator, division
        graph, new_grid = propagator.graph, propagator.new_grid
        self._state_arrays = graph.arrays_of(ArrayRole.FORWARD)
        state, memos = len(self._state_arrays), len(graph.arrays_of(ArrayRole.MEMO))
        propagator.loops.bind_history([new_grid() for _ in range(division.chunk * memos)])
        layout, dtype = propagator.domain.layout, propagator.plan.case.dtype
        with propagator.team.threads():
            spilled = [
                [propagator.memory.spill(layout, dtype) for _ in range(state)]
                for _ in range(division.on_host)
            ]
        near = range(division.checkpoints - division.on_host)
        self._checkpoints = {
            _NEAR: [[new_grid() for _ in range(state)] for _ in near],
            _FAR: spilled,
        }
        self.bytes_held = division.arrays(state, memos) * layout.nbytes
        # Unlike `zeros`, `full` gets its pages now, and not in the first timed repeat.
        self.gradients = {
            name: SpreadField(
                propagator.domain, np.full(layout.allocated, 0, dtype), is_gradient=True
            )
            for name in propagator.medium.parameter_names
        }
        """By parameter, once `finish` has been called."""
        self.forward_norms: dict[str, float] = {}
        """Of the wavefields that the source feeds, at the end of the forward pass."""
        self._modelled: dict[str, NDArray[Any]] = {}

    def correlate(self, data: Mapping[str, Array] | None = None) -> Passes:
        """Make the images, from the propagator's present state.

        What is sent back is `data`, or else, as in `benchmark.py`, the forward run's own traces.
        """
        passes = Passes({}, {}, {}, {}, Counter())
        with self._propagator.team.threads():
            for totals, timers in self._follow_schedule(passes, data or {}):
                add_to(totals, timers)
        return passes

    def finish(self) -> None:
        """Turn the images into the gradient of each parameter."""
        propagator, domain = self._propagator, self._propagator.domain
        equation = cast(LinearisedEquation, propagator.plan.equation)
        propagator.take_steps("images", range(1))
        images = propagator.buffers(ArrayRole.IMAGE)
        propagator.memory.download({f"image of {name}": image for name, image in images.items()})

        def gradient(box: Box) -> Fields:
            local = {
                name: _padded_to(box, image[domain.local(box)]) for name, image in images.items()
            }
            return equation.gradient(propagator.medium.read(box), local)

        arrays = {name: field.array for name, field in self.gradients.items()}
        fill(arrays, domain, gradient_box(domain), gradient)

    def modelled_traces(self) -> dict[str, NDArray[Any]]:
        """Those of the forward pass, on rank 0."""
        return self._propagator.traces.whole(self._modelled)

    def _follow_schedule(
        self, passes: Passes, data: Mapping[str, Array]
    ) -> Iterator[tuple[Timers, Timers]]:
        """Do each action, and give the totals that its timers belong to."""
        take_steps = self._propagator.take_steps
        free = {storage: list(places) for storage, places in self._checkpoints.items()}
        saved: dict[int, list[NDArray[Any]]] = {}
        totals, first_time = passes.forward, True
        for action in self._actions():
            if isinstance(action, Forward):
                if action.write_ics:
                    saved[action.n0] = free[action.storage].pop()
                    yield totals, self._copy(saved[action.n0], self._state())
                loop = "record" if action.write_adj_deps else "forward"
                steps = self._steps(action.n0, action.n1)
                yield totals, take_steps(loop, steps, listening=first_time)
                passes.recomputed_steps[loop] += 0 if first_time else len(steps)
            elif isinstance(action, EndForward):
                yield passes.turning, self._turn_round(data)
                self._note_forward_norms()
                totals, first_time = passes.recompute, False
            elif isinstance(action, Copy | Move):
                yield totals, self._copy(self._state(), saved[action.n])
                if isinstance(action, Move):
                    free[action.from_storage].append(saved.pop(action.n))
            elif isinstance(action, Reverse):
                yield passes.backward, take_steps("reverse", self._steps(action.n0, action.n1))

    def _actions(self) -> Any:
        if self._division.checkpoints:
            near, far = (len(self._checkpoints[storage]) for storage in (_NEAR, _FAR))
            return BinomialSchedule(self._division.chunks, near, far)
        return [Forward(0, 1, False, True, StorageType.WORK), EndForward(), Reverse(1, 0, True)]

    def _steps(self, first_chunk: int, end_chunk: int) -> range:
        chunk = self._division.chunk
        return range(self._division.steps)[first_chunk * chunk : end_chunk * chunk]

    def _state(self) -> list[NDArray[Any]]:
        return [self._propagator.loops.buffer(array) for array in self._state_arrays]

    def _copy(self, to: list[NDArray[Any]], source: list[NDArray[Any]]) -> Timers:
        start = time.perf_counter()
        for pair in zip(to, source, strict=True):
            self._propagator.memory.copy(*pair)
        return {"checkpoints": time.perf_counter() - start}

    def _turn_round(self, data: Mapping[str, Array]) -> Timers:
        """The tables that the receivers filled now feed the adjoint."""
        start, propagator, traces = time.perf_counter(), self._propagator, self._propagator.traces
        traces.complete()
        self._modelled = {name: traces.tables[name].copy() for name in data}
        propagator.memory.upload({n: traces.tables[n] for n in traces.recorded if n not in data})
        propagator.set_data(data)
        return {"traces": time.perf_counter() - start}

    def _note_forward_norms(self) -> None:
        """Before recomputation overwrites the wavefields. This is a check, and is not timed."""
        propagator = self._propagator
        fed = {tap.field for tap in propagator.plan.equation.source()}
        buffers = {n: b for n, b in propagator.buffers(ArrayRole.FORWARD).items() if n in fed}
        with propagator.memory.unaccounted():
            propagator.memory.download(buffers)
        self.forward_norms = {
            name: SpreadField(propagator.domain, buffer).norm() for name, buffer in buffers.items()
        }
        propagator.world.barrier()


def _padded_to(box: Box, values: NDArray[Any]) -> Array:
    """The margin of a box at the grid's far face may lie beyond a thin halo."""
    missing = [(0, len(span) - size) for span, size in zip(box, values.shape, strict=True)]
    return np.pad(values.astype(float), missing)
