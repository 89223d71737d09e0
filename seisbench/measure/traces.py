"""The tuned variant's traces, and the sparse matrices that join them to the grid."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.backend.domain import Domain
from seisbench.backend.memory import Memory
from seisbench.backend.points import Points, SparseStruct
from seisbench.backend.program import Port
from seisbench.earth.acquisition import receiver_positions
from seisbench.earth.model import Array
from seisbench.physics.equation import Tap
from seisbench.planning.plan import Plan


class Traces:
    def __init__(
        self,
        plan: Plan,
        domain: Domain,
        ports: Sequence[Port],
        coefficient: Callable[[str], NDArray[Any]],
        memory: Memory,
    ) -> None:
        self._plan, self._ports, self._memory = plan, ports, memory
        self._points: dict[str, Points] = {}
        receivers = receiver_positions(plan.case.receivers, plan.model.shape, plan.setting.spacing)
        for name in dict.fromkeys(port.trace for port in ports):
            positions = np.array([plan.case.source]) if name in ("src", "srca") else receivers
            taps = [tap for port in ports if port.trace == name for tap in self._taps(port)]
            self._points[name] = Points(domain, plan.setting, positions, taps)
        self.tables = {
            name: np.zeros((plan.time.samples, len(points.numbers)), plan.case.dtype)
            for name, points in self._points.items()
        }
        for table in self.tables.values():
            memory.share(table)
            memory.zero(table)
        self.matrices = [
            self._points[port.trace].matrix(self._taps(port), coefficient, port.into_grid)
            for port in ports
        ]
        self.recorded = list(dict.fromkeys(port.trace for port in ports if not port.into_grid))

    def structs(self) -> list[SparseStruct]:
        first, memory = self._plan.time.first, self._memory
        return [
            matrix.struct(f"{port.trace} at {port.array}:", self.tables[port.trace], first, memory)
            for port, matrix in zip(self._ports, self.matrices, strict=True)
        ]

    def set(self, data: Mapping[str, Array]) -> None:
        """From (sample, receiver) in global order, or one column for all receivers."""
        for name, values in data.items():
            numbers = self._points[name].numbers
            self.tables[name][:] = values if values.shape[1] == 1 else values[:, numbers]
            self._memory.upload({name: self.tables[name]})

    def complete(self) -> None:
        for name in self.recorded:
            self._memory.download({name: self.tables[name]})
            self._points[name].complete(self.tables[name])

    def norms(self) -> dict[str, float]:
        return {name: self._points[name].norm(self.tables[name]) for name in self.recorded}

    def whole(self) -> dict[str, NDArray[Any]]:
        found = {name: self._points[name].whole(self.tables[name]) for name in self.recorded}
        return {name: traces for name, traces in found.items() if traces is not None}

    def _taps(self, port: Port) -> list[Tap]:
        taps = getattr(self._plan.equation, port.taps)()
        return [
            t
            for t in (taps[port.trace] if isinstance(taps, dict) else taps)
            if t.field == port.field
        ]
