"""Time loops as the tables that `c/time_loop.c` walks."""

import ctypes
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.compiler.arrays import GridArray
from seisbench.compiler.exchanges import Round
from seisbench.compiler.graph import Port, Recall, StepGraph, Swap
from seisbench.compiler.schedule import Block
from seisbench.compiler.sequence import Action, Compute, Finish, Start, sequence
from seisbench.planning.axes import in_3d
from seisbench.planning.plan import Plan
from seisbench.planning.support import block_levels
from seisbench.runtime.buffers import Memory
from seisbench.runtime.domain import Domain
from seisbench.runtime.halos import OpenRound
from seisbench.runtime.openmp_team import OpenMpTeam
from seisbench.runtime.structs import (
    PRIMITIVES,
    CAction,
    CBox,
    CLoop,
    CStage,
    CState,
    c_array,
)
from seisbench.runtime.time_loop import TimeLoops

_Kind = IntEnum("_Kind", "SAMPLE INJECT SWAP RECALL COMPUTE START FINISH", start=0)


class CompiledLoops(TimeLoops):
    def __init__(
        self,
        plan: Plan,
        graph: StepGraph,
        arrays: Sequence[GridArray],
        domain: Domain,
        memory: Memory,
        team: OpenMpTeam,
    ) -> None:
        super().__init__(graph, arrays, memory)
        self._domain, self._runtime = domain, team.library
        self._timers = np.zeros(len(self._timer_names))
        self._stages = {s.name: CStage(timer=self._timer_names.index(s.name)) for s in graph.stages}
        self._rounds: dict[Round, OpenRound] = {}

        self._state = CState(timer=self._timers.ctypes.data, memos=len(self._memos))
        run = self._state.run
        run.array, run.dt, run.f0 = self._addresses.ctypes.data, plan.dt, plan.setting.f0
        self._loops: dict[str, tuple[CLoop, Any]] = {}
        for name, loop in graph.loops.items():
            actions = sequence(loop, domain.split_axes, plan.case.mpi_mode or "basic")
            table = c_array(CAction, [row for action in actions for row in self._rows(action)])
            self._loops[name] = CLoop(ctypes.addressof(table), len(table), loop.backwards), table

    def bind_history(self, memos: Sequence[NDArray[Any]]) -> None:
        super().bind_history(memos)
        self._state.history = self._history_addresses.ctypes.data

    def bind_stage(self, name: str, library: ctypes.CDLL, block: Block | None) -> None:
        """An axis that the block shape leaves out, or a stage that has none, is not cut."""
        shape = self._domain.layout.shape
        sizes: list[int] = []
        levels = block_levels(block or shape)
        for level in (levels[0], levels[-1]):
            whole = in_3d((*level, *shape[len(level) :]), 1)
            sizes += map(min, whole, self._domain.extent)
        self._stages[name].block[:] = sizes
        self._stages[name].update = _address_of(library, name)

    def bind_primitives(self, library: ctypes.CDLL) -> None:
        for name in PRIMITIVES:
            if hasattr(library, name):
                setattr(self._state.primitives, name, _address_of(library, name))

    def _take_steps(self, loop: str, steps: range, listening: bool) -> dict[str, float]:
        self._timers[:] = 0
        pointers = map(ctypes.byref, (self._state, self._loops[loop][0]))
        self._runtime.take_steps(
            *pointers, ctypes.c_long(steps.start), ctypes.c_long(steps.stop), listening
        )
        for each in self._rounds.values():
            each.count_staging()
        return dict(zip(self._timer_names, self._timers.tolist(), strict=True))

    def close(self) -> None:
        while self._rounds:
            self._rounds.popitem()[1].close()

    def _rows(self, action: Action) -> Iterator[CAction]:
        slots = self._slots
        match action:
            case Port():
                kind = _Kind.INJECT if action.into_grid else _Kind.SAMPLE
                yield CAction(kind, slots[action.array], port=ctypes.addressof(self.ports[action]))
            case Swap():
                yield CAction(_Kind.SWAP, slots[action.array], slots[action.array.earlier()])
            case Recall():
                yield from (CAction(_Kind.RECALL, slots[m], n) for n, m in enumerate(self._memos))
            case Start():
                yield CAction(_Kind.START, round=self._round(action.messages))
            case Finish():
                yield CAction(_Kind.FINISH, round=self._round(action.messages))
            case Compute():
                stage = ctypes.addressof(self._stages[action.stage.name])
                polled = self._round(action.polling) if action.polling else None
                for box in self._domain.boxes(action.stage.region, action.part):
                    corners = CBox(tuple(s.start for s in box), tuple(s.stop for s in box))
                    yield CAction(_Kind.COMPUTE, box=corners, stage=stage, round=polled)

    def _round(self, messages: Round) -> int:
        if messages not in self._rounds:
            parts = (self._domain, self._slots, self._memory, self._runtime)
            self._rounds[messages] = OpenRound(messages, *parts)
        return ctypes.addressof(self._rounds[messages].struct)


def _address_of(library: ctypes.CDLL, name: str) -> int | None:
    return ctypes.cast(library[name], ctypes.c_void_p).value
