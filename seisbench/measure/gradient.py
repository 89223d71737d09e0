"""The tuned gradient: a forward sweep, then the adjoint, with the history recomputed in chunks."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from checkpoint_schedules import Copy, EndForward, Forward, Move, Reverse, StorageType
from checkpoint_schedules import MultistageCheckpointSchedule as BinomialSchedule
from numpy.typing import NDArray

from seisbench.backend import program
from seisbench.backend.device.device import drawing
from seisbench.backend.runtime import Runtime
from seisbench.earth.model import Box, Fields
from seisbench.measure.phases import Phases, add_to
from seisbench.measure.runner import Inputs, Timing
from seisbench.measure.tuned import TunedRunner
from seisbench.planning.plan import Plan
from seisbench.record import Gradient


class GradientRunner(TunedRunner):
    def __init__(self, plan: Plan, runtime: Runtime, phases: Phases, inputs: Inputs) -> None:
        super().__init__(plan, runtime, phases, inputs)
        assert plan.checkpointing
        self._division = plan.checkpointing
        state, memos = len(self.named(program.FORWARD)), len(self.program.memos)
        with phases("setup"), runtime.threads():
            self.kernel.bind_history([self.allocate() for _ in range(self._division.chunk * memos)])
            self._checkpoints = [
                [self.allocate() for _ in range(state)] for _ in range(self._division.checkpoints)
            ]
        shape, names = self.domain.layout.allocated, self.medium.parameter_names
        self._gradients = {name: np.zeros(shape, plan.case.dtype) for name in names}
        self._bytes_held = self._division.arrays(state, memos) * self.domain.layout.nbytes

    def execute(self) -> Timing:
        seconds: dict[str, dict[str, float]] = {"forward": {}, "recompute": {}, "backward": {}}
        with self.runtime.threads():
            self.reset()
            with drawing(self.runtime.gpu) as draw:
                self.runtime.world.barrier()
                for part, timers in self._follow_schedule():
                    add_to(seconds[part], timers)
        self.memory.download({program.IMAGE + n: a for n, a in self.named(program.IMAGE).items()})
        start = time.perf_counter()
        self._finish()
        finishing = time.perf_counter() - start

        passes = {loop: steps / self.plan.steps for loop, steps in self._repeated.items()}
        self.cost = self.cost_of({**passes, "reverse": 1})
        totals = {part: sum(timers.values()) for part, timers in seconds.items()}
        gradient = Gradient(
            strategy="checkpoints" if self._checkpoints else "history",
            forward_s=totals["forward"],
            recompute_s=totals["recompute"],
            backward_s=totals["backward"],
            recompute_factor=1 + sum(passes.values()),
            checkpoints=len(self._checkpoints),
            bytes_held=sum(self.runtime.world.allgather(self._bytes_held)),
        )
        add_to(seconds["backward"], seconds["recompute"])
        sections = self.sections(seconds["backward"])
        return Timing(sections, {"gradient": finishing}, gradient, draw.watts)

    def outputs(self) -> dict[str, NDArray[Any]]:
        return {self.equation.label("gradient", name): g for name, g in self._gradients.items()}

    def trace_norms(self) -> dict[str, float]:
        return {}

    def traces(self) -> dict[str, NDArray[Any]]:
        return {}

    def _follow_schedule(self) -> Iterator[tuple[str, dict[str, float]]]:
        """Do each action, and give the part of the run that it belongs to with its timers."""
        part, free = "forward", list(self._checkpoints)
        saved: dict[int, list[NDArray[Any]]] = {}
        self._repeated = {"forward": 0, "record": 0}
        for action in self._schedule():
            if isinstance(action, Forward):
                if action.write_ics:
                    saved[action.n0] = free.pop()
                    yield part, self._copy(saved[action.n0], self._state())
                loop = "record" if action.write_adj_deps else "forward"
                first, last = self._step(action.n0), self._step(action.n1)
                yield part, self.kernel.call(loop, first, last, listening=part == "forward")
                self._repeated[loop] += (last - first) * (part == "recompute")
            elif isinstance(action, EndForward):
                self._take_residual()
                part = "recompute"
            elif isinstance(action, Copy | Move):
                yield part, self._copy(self._state(), saved[action.n])
                if isinstance(action, Move):
                    free.append(saved.pop(action.n))
            elif isinstance(action, Reverse):
                first, last = self._step(action.n0), self._step(action.n1)
                yield "backward", self.kernel.call("reverse", first, last)

    def _schedule(self) -> Any:
        if self._checkpoints:
            return BinomialSchedule(self._division.chunks, len(self._checkpoints), 0)
        return [Forward(0, 1, False, True, StorageType.WORK), EndForward(), Reverse(1, 0, True)]

    def _step(self, chunk: int) -> int:
        return min(chunk * self._division.chunk, self.plan.steps)

    def _state(self) -> list[NDArray[Any]]:
        return list(self.named(program.FORWARD).values())

    def _copy(self, to: list[NDArray[Any]], source: list[NDArray[Any]]) -> dict[str, float]:
        start = time.perf_counter()
        for pair in zip(to, source, strict=True):
            self.memory.copy(*pair)
        return {"checkpoints": time.perf_counter() - start}

    def _take_residual(self) -> None:
        """As in `benchmark.py`, what is sent back is the forward run's own data."""
        self.ports.complete()
        self.memory.upload({name: self.ports.tables[name] for name in self.ports.recorded})
        self.ports.set(self.inputs.data or {})
        self.runtime.world.barrier()

    def _finish(self) -> None:
        images = self.named(program.IMAGE)
        for image in images.values():
            self.domain.fill_halo_behind(image)

        def gradient(box: Box) -> Fields:
            local = {
                name: image[self.domain.local(box)].astype(float) for name, image in images.items()
            }
            return self.equation.gradient(self.medium.read(box), local)

        self.medium.fill(self._gradients, gradient, halo=False)
