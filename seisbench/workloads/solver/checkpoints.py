"""A gradient's checkpoints: the states from which its forward steps are taken again."""

from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from seisbench.compiler.arrays import ArrayRole
from seisbench.planning.checkpoints import Checkpointing
from seisbench.workloads.solver.propagator import Propagator

State = list[NDArray[Any]]


class Checkpoints:
    """A stack of states. Those for which a device has no room lie at its bottom, on the host.

    They pass through the first place on the device, which is then free, so the steps need not wait.
    """

    def __init__(self, propagator: Propagator, division: Checkpointing) -> None:
        self._loops, self._memory = propagator.loops, propagator.memory
        scratch = propagator.plan.equation.scratch_fields()
        wavefields = propagator.graph.arrays_of(ArrayRole.FORWARD)
        # Beside an increment, an earlier level is only the room for the next.
        spare = {replace(a, increment=False).earlier() for a in wavefields if a.increment}
        self._arrays = [a for a in wavefields if a.name not in scratch and a not in spare]
        dtype = propagator.plan.case.dtype
        kinds = [(propagator.domain.layout_of(a), a.storage(dtype)) for a in self._arrays]
        with propagator.team.threads():
            self._far = [
                [self._memory.spill(*kind) for kind in kinds] for _ in range(division.on_host)
            ]
        near = range(division.checkpoints - division.on_host)
        self._near = [[*map(propagator.new_grid, self._arrays)] for _ in near]
        self.nbytes = division.checkpoints * sum(layout.nbytes for layout, _ in kinds)
        self._ferry, self._depth = self._memory.ferry("checkpoints"), 0

    def push(self) -> None:
        """Save the present state."""
        state, place = self._state(), self._depth - len(self._far)
        self._depth += 1
        held = self._near[max(place, 0)] if self._near else state
        if self._near:
            self._ferry.claim()
            self._copy(held, state)
        if place < 0:
            self._ferry.send([*zip(self._far[place], held, strict=True)])
        if not self._near:
            self._ferry.claim()

    def restore(self, pop: bool) -> None:
        """Go back to the state that was saved last."""
        state, place = self._state(), self._depth - 1 - len(self._far)
        self._depth -= pop
        held = self._near[max(place, 0)] if self._near else state
        if place < 0:
            self._ferry.fetch([*zip(self._far[place], held, strict=True)])
        if self._near:
            self._copy(state, held)
            if self._far and place <= 0:
                self._ferry.release()

    def clear(self) -> None:
        """Forget all the states, once their copies have ended."""
        self._ferry.wait()
        self._depth = 0

    def _state(self) -> State:
        return [*map(self._loops.buffer, self._arrays)]

    def _copy(self, to: State, source: State) -> None:
        for pair in zip(to, source, strict=True):
            self._memory.copy(*pair)
