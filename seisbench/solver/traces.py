"""One shot's traces on one rank."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from seisbench.compiler.graph import Port
from seisbench.earth.acquisition import receiver_positions
from seisbench.earth.damping import Indices
from seisbench.earth.model import Array
from seisbench.planning.plan import Plan
from seisbench.runtime.buffers import Buffer, Memory
from seisbench.runtime.domain import Domain
from seisbench.runtime.structs import CSparse
from seisbench.solver.points import Points
from seisbench.solver.ports import PortTables


@dataclass(frozen=True)
class Shot:
    """Positions are in metres, depth last."""

    source: Array
    receivers: Array
    """It has a row for each receiver."""
    wavelet: Array
    """It has one value for each sample of a trace."""

    @classmethod
    def of(cls, plan: Plan) -> Self:
        receivers = receiver_positions(plan.case.receivers, plan.model.shape, plan.setting.spacing)
        return cls(np.array(plan.case.source), receivers, plan.wavelet)


class Traces:
    """Its tables are kept from shot to shot, and grow only for a shot that needs more room here."""

    def __init__(
        self, plan: Plan, domain: Domain, ports: Mapping[Port, CSparse], memory: Memory
    ) -> None:
        self._plan, self._memory = plan, memory
        self._ports = PortTables(plan, domain, ports, memory)
        self._buffers: dict[object, Buffer] = defaultdict(lambda: Buffer(memory))
        self._points: dict[str, Points] = {}
        self.tables: dict[str, NDArray[Any]] = {}
        """Each kind of trace, shaped (sample, point near this rank)."""
        self.fed = {port.trace for port in ports if port.into_grid}
        self.recorded = list(dict.fromkeys(port.trace for port in ports if not port.into_grid))

    def place(self, shot: Shot) -> None:
        """Find this rank's sources and receivers, and zero their tables. Collective."""
        self._points = self._ports.place(shot.source[None], shot.receivers)
        for name, points in self._points.items():
            shape = (self._plan.time.samples, len(points.numbers))
            self.tables[name] = self._buffers[name].shaped(shape, self._plan.case.dtype)
            self._memory.zero(self.tables[name])

    def weigh(self, coefficient: Callable[[str], NDArray[Any]]) -> None:
        """Join the tables to the grid. A step's row of each is counted from `time.first`."""
        self._ports.weigh(self.tables, coefficient)

    def set(self, data: Mapping[str, Array]) -> None:
        """Fill tables from (sample, receiver) arrays in global order. One column feeds them all."""
        for name, values in data.items():
            numbers = self._points[name].numbers
            self.tables[name][:] = values if values.shape[1] == 1 else values[:, numbers]
            self._memory.upload({name: self.tables[name]})

    def clear_recorded(self) -> None:
        for name in self.recorded:
            self._memory.zero(self.tables[name])

    def complete(self) -> None:
        """Bring what was recorded to the host, and add up the traces that span ranks."""
        for name in self.recorded:
            self._memory.download({name: self.tables[name]})
            self._points[name].complete(self.tables[name])

    def norms(self) -> dict[str, float]:
        return {name: self._points[name].norm(self.tables[name]) for name in self.recorded}

    def whole(self, tables: Mapping[str, NDArray[Any]] = {}) -> dict[str, NDArray[Any]]:
        """The recorded traces, or earlier copies of their tables, in global order on rank 0."""
        held = {**self.tables, **tables}
        found = {name: self._points[name].whole(held[name]) for name in self.recorded}
        return {name: traces for name, traces in found.items() if traces is not None}

    def numbers(self, name: str) -> Indices:
        """Which source or receiver each column of a table belongs to."""
        return self._points[name].numbers
