"""A step graph's time loops on one rank: the arrays that they use, and the steps that they take."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.compiler.arrays import ArrayRole, GridArray
from seisbench.compiler.graph import StepGraph
from seisbench.compiler.schedule import Schedule
from seisbench.runtime.buffers import Memory, sum_of_squares
from seisbench.runtime.clock import Clock
from seisbench.runtime.domain import Domain
from seisbench.runtime.halos import NetworkModel, Traffic
from seisbench.runtime.phases import add_to, mark
from seisbench.runtime.structs import CPort

HALO_TIMERS = ("pack", "wait", "unpack")


class TimeLoops(ABC):
    """`arrays` is in the order in which the back end's code numbers them."""

    def __init__(
        self, graph: StepGraph, arrays: Sequence[GridArray], domain: Domain, memory: Memory
    ) -> None:
        self._domain, self._memory = domain, memory
        self._slots = {array: slot for slot, array in enumerate(arrays)}
        self._memos = graph.arrays_of(ArrayRole.MEMO)
        self._addresses = np.zeros(len(arrays), np.uintp)
        self._history_addresses = np.zeros(0, np.uintp)
        self._buffers: dict[int, NDArray[Any]] = {}
        self._factors = np.ones(len(graph.factors), np.float32)
        stages = (stage.name for stage in graph.stages)
        self._timer_names = ["sources", "receivers", *HALO_TIMERS, *stages]
        self.clock = Clock()
        """It times what comes between the calls of `queue_steps`."""
        self.ports = {port: CPort() for port in graph.ports}
        """Where each port's tables are. The solver fills them in."""
        self.traffic = Traffic()
        """The count of halo messages since it was last cleared."""
        self.network: NetworkModel | None = None
        """In a prediction, the model of the network. It fills a further timer, `network`."""

    def bind(self, array: GridArray, buffer: NDArray[Any]) -> None:
        address = self._memory.address(buffer)
        self._addresses[self._slots[array]], self._buffers[address] = address, buffer

    def buffer(self, array: GridArray) -> NDArray[Any]:
        """As the last step left it: a wavefield's two levels change places every step."""
        return self._buffers[int(self._addresses[self._slots[array]])]

    def rewind(self) -> None:  # noqa: B027
        """The wavefields' values are no longer needed, so their levels may change places."""

    def bind_history(self, memos: Sequence[NDArray[Any]]) -> None:
        """Give the loops the arrays for the memos, snapshot after snapshot."""
        self._history = memos
        self._history_addresses = np.array([*map(self._memory.address, memos)], np.uintp)

    def memo_in_history(self, memo: GridArray, place: int) -> NDArray[Any]:
        return self._history[place * len(self._memos) + self._memos.index(memo)]

    def sum_of_squares(self, wavefield: NDArray[Any]) -> float:
        """Of the values that kernels have stored at the rank's own points."""
        self._memory.download({"wavefield": wavefield})
        return sum_of_squares(wavefield[self._domain.layout.owned])

    def set_factors(self, values: Sequence[float]) -> None:
        """Give each of the graph's factors its value."""
        self._factors[:] = values

    def adopt(self, schedule: Schedule) -> Schedule:
        """Take the schedule, and return the nearest one that these loops can carry out.

        Call it before binding the schedule's kernels.
        """
        return schedule

    def streams_a_step(self, loop: str, steps: int) -> float | None:
        """The arrays moved through memory per step of such a call, or None without time tiles."""
        return None

    def take_steps(
        self, loop: str, steps: range, listening: bool = True, place: int = 0
    ) -> dict[str, float]:
        """Returns the seconds on each timer. Call it inside `Team.threads`.

        `compiler/calls.py` says which steps have a snapshot. The earliest lies at `place` in the
        history.
        """
        with mark(f"time loop: {loop}"):
            timers = self._take_steps(loop, steps, listening, place)
        self.traffic.update(latest := +self._settle_rounds())
        if self.network:
            cover_s = self._domain.core_share * sum(map(timers.__getitem__, self._hiding_stages()))
            timers["network"] = self.network(latest, cover_s)
        return timers

    def queue_steps(
        self, totals: dict[str, float], loop: str, steps: range, listening: bool, place: int
    ) -> None:
        """As `take_steps`, but a device may still be at work on return.

        The seconds are in `totals` once the clock has been settled.
        """
        add_to(totals, self.take_steps(loop, steps, listening, place))

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _take_steps(self, loop: str, steps: range, listening: bool, place: int) -> dict[str, float]:
        pass

    @abstractmethod
    def _settle_rounds(self) -> Traffic:
        """The rounds that ran since the last call. Their copies through the host are recorded."""

    @abstractmethod
    def _hiding_stages(self) -> set[str]:
        """The stages that call MPI while they compute their core, and so can hide messages."""
