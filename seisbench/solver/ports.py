"""The tables by which kernels join a shot's traces to the grid."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

from seisbench.compiler.graph import Port
from seisbench.earth.model import Array
from seisbench.physics.equation import Tap, WaveEquation
from seisbench.planning.plan import Plan
from seisbench.runtime.buffers import Buffer, Memory
from seisbench.runtime.domain import Domain
from seisbench.runtime.structs import CSparse
from seisbench.solver.points import Points, RowIndex

AT_THE_SOURCE = ("src", "srca")


class PortTables:
    def __init__(
        self, plan: Plan, domain: Domain, ports: Mapping[Port, CSparse], memory: Memory
    ) -> None:
        self._plan, self._domain, self._ports, self._memory = plan, domain, ports, memory
        self._buffers: dict[object, Buffer] = defaultdict(lambda: Buffer(memory))
        self._points: dict[str, Points] = {}
        self._indices: dict[Port, RowIndex] = {}

    def place(self, sources: Array, receivers: Array) -> dict[str, Points]:
        """For each kind of trace, the points that touch this rank. Collective."""
        for name in dict.fromkeys(port.trace for port in self._ports):
            positions = sources if name in AT_THE_SOURCE else receivers
            ports = (port for port in self._ports if port.trace == name)
            taps = [tap for port in ports for tap in taps_of(self._plan.equation, port)]
            strength = self._plan.setting.source_strength if name in AT_THE_SOURCE else 1.0
            self._points[name] = Points(
                self._domain, self._plan.equation, positions, taps, strength
            )
        return self._points

    def weigh(
        self, tables: Mapping[str, NDArray[Any]], coefficient: Callable[[str], NDArray[Any]]
    ) -> None:
        """Make the matrices, which depend on the shot and on the model."""
        for port, struct in self._ports.items():
            taps = taps_of(self._plan.equation, port)
            matrix, index = self._points[port.trace].matrix(taps, coefficient, port.into_grid)
            for part, values in vars(matrix).items():
                name = f"{port.trace} at {port.array}: {part}s"
                setattr(struct, part, self._buffers[port, part].holding(name, values))
            self._indices[port] = index  # only the host reads it
            struct.lo, struct.hi, struct.first_row = index.lo, index.hi, index.first_row.ctypes.data
            table = tables[port.trace]
            struct.rows, struct.step_bytes = len(matrix.row), table.shape[1] * table.itemsize
            struct.weight_bytes = table.itemsize
            struct.trace = self._memory.address(table) + self._plan.time.first * struct.step_bytes


def taps_of(equation: WaveEquation, port: Port) -> list[Tap]:
    taps = getattr(equation, port.taps)()
    of_trace = taps[port.trace] if isinstance(taps, dict) else taps
    return [tap for tap in of_trace if tap.field == port.array.name]
