"""A loaded program, bound to one rank's arrays."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.backend import program
from seisbench.backend.domain import Domain
from seisbench.backend.memory import DataObject, Memory, c_array, describe
from seisbench.backend.messages import messages, neighbourhood
from seisbench.backend.points import SparseStruct
from seisbench.backend.program import Program
from seisbench.planning.layout import Layout
from seisbench.planning.plan import Plan
from seisbench.planning.support import block_levels
from seisbench.runtime.world import mpi

_POINTERS = (
    "array",
    "history",
    "port",
    "block",
    "region",
    "timer",
    "comm",
    "neighbours",
    "message",
    "tiled",
)


class _Run(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in _POINTERS),
        ("regions", ctypes.c_int),
        ("listening", ctypes.c_int),
        ("dt", ctypes.c_double),
        ("f0", ctypes.c_double),
    )


class Kernel:
    def __init__(
        self, plan: Plan, domain: Domain, code: Program, library: ctypes.CDLL, memory: Memory
    ) -> None:
        self.program, self.library, self._domain, self._memory = code, library, domain, memory
        self._held: dict[int, tuple[DataObject, NDArray[Any]]] = {}
        self._timers = [*program.TIMERS, *(nest.name for nest in code.nests)]
        regions = [_as_box(region) for region in domain.regions()]
        self._tables: dict[str, NDArray[Any]] = {
            "array": np.zeros(len(code.arrays), np.uintp),
            "block": np.ones((len(code.nests), 2, 3), np.intc),
            "region": np.array(regions, np.intc),
            "timer": np.zeros(len(self._timers)),
        }
        self._run = _Run(regions=len(regions), dt=plan.setting.dt, f0=plan.setting.f0)
        for name, table in self._tables.items():
            setattr(self._run, name, table.ctypes.data)
        if code.exchanges:
            self._connect(plan.case.mpi_mode or "basic")

    def bind(self, name: str, array: NDArray[Any], layout: Layout) -> None:
        self._tables["array"][self.program.arrays.index(name)] = self._hold(array, layout)

    def array(self, name: str) -> NDArray[Any]:
        """As the last step left it: a wavefield's two levels change places every step."""
        return self._held[int(self._tables["array"][self.program.arrays.index(name)])][1]

    def bind_history(self, memos: Sequence[NDArray[Any]]) -> None:
        """The memos of each step of a chunk, in turn."""
        addresses = [self._hold(array, self._domain.layout) for array in memos]
        self._tables["history"] = np.array(addresses, np.uintp)
        self._run.history = self._tables["history"].ctypes.data

    def bind_ports(self, ports: Sequence[SparseStruct]) -> None:
        self._ports = c_array(SparseStruct, ports)
        self._run.port = ctypes.addressof(self._ports)

    def set_blocks(self, blocks: Mapping[str, tuple[int, ...]]) -> None:
        shape = self._domain.layout.shape
        whole = [shape[0], shape[1] if len(shape) == 3 else 1, shape[-1]]
        for number, nest in enumerate(self.program.nests):
            levels = block_levels(blocks.get(nest.name, shape))
            for level, sizes in enumerate((levels[0], levels[-1])):
                if len(shape) == 2:
                    sizes = (sizes[0], 1, sizes[1])
                self._tables["block"][number, level] = np.minimum((*sizes, whole[2])[:3], whole)

    def call(self, loop: str, first: int, last: int, listening: bool = True) -> dict[str, float]:
        """Take steps of one time loop, and give the seconds on each timer."""
        self._tables["timer"][:] = 0
        self._run.listening = listening
        getattr(self.library, loop)(ctypes.byref(self._run), first, last)
        return dict(zip(self._timers, self._tables["timer"].tolist(), strict=True))

    def _hold(self, array: NDArray[Any], layout: Layout) -> int:
        description = describe(array, layout, self._memory.address(array))
        self._held[ctypes.addressof(description)] = description, array
        return ctypes.addressof(description)

    def _messages_for(self, mode: str) -> list[Any]:
        return [messages(self._domain, exchange, mode) for exchange in self.program.exchanges]

    def _connect(self, mode: str) -> None:
        domain = self._domain
        self._neighbours = neighbourhood(domain)
        self._messages = self._messages_for(mode)
        self._tables["message"] = np.array([*map(ctypes.addressof, self._messages)], np.uintp)
        self._run.comm = mpi()._addressof(domain.world.comm)
        self._run.neighbours = ctypes.addressof(self._neighbours)
        self._run.message = self._tables["message"].ctypes.data


def _as_box(region: Sequence[range]) -> list[list[int]]:
    spans = region if len(region) == 3 else (region[0], range(1), region[1])
    return [[span.start for span in spans], [span.stop for span in spans]]
