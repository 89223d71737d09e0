"""A program on a device. A tile's shape is a constant there, so each has a library of its own."""

import ctypes
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from seisbench.backend.device.device import Device
from seisbench.backend.device.halos import Halos
from seisbench.backend.device.marks import mark
from seisbench.backend.device.resources import kernel_resources
from seisbench.backend.domain import Domain
from seisbench.backend.kernel import Kernel
from seisbench.backend.memory import Memory
from seisbench.backend.program import Program
from seisbench.planning.plan import Plan
from seisbench.planning.tiles import Tile, whole_tile
from seisbench.runtime.toolchain import compiler_messages


class TiledLibrary(ctypes.CDLL):
    """The time loops of one tile's library, and the way to every other's kernels."""

    def __init__(self, build: Callable[[Tile], ctypes.CDLL], first: Tile) -> None:
        self.with_tile = cache(build)
        super().__init__(self.with_tile(first)._name)


class DeviceKernel(Kernel):
    def __init__(
        self,
        plan: Plan,
        domain: Domain,
        code: Program,
        library: ctypes.CDLL,
        memory: Memory,
        device: Device,
    ) -> None:
        self._device = device
        self._halos = [Halos(exchange, domain, memory, device) for exchange in code.exchanges]
        super().__init__(plan, domain, code, library, memory)
        self._tables["tiled"] = np.zeros(len(code.nests), np.uintp)
        self._run.tiled = self._tables["tiled"].ctypes.data

    def set_blocks(self, blocks: Mapping[str, tuple[int, ...]]) -> None:
        """Collective, since it may compile."""
        assert isinstance(self.library, TiledLibrary)
        self._device.kernels = {}
        for number, nest in enumerate(self.program.nests):
            library = self.library.with_tile(whole_tile(blocks[nest.name], len(self._domain.shape)))
            function = ctypes.cast(library[f"{nest.name}_tiled"], ctypes.c_void_p)
            self._tables["tiled"][number] = function.value
            self._device.kernels |= {
                name: figures
                for name, figures in _resources(library).items()
                if name.startswith(f"{nest.name}_pass")
            }

    def call(self, loop: str, first: int, last: int, listening: bool = True) -> dict[str, float]:
        with mark(f"time loop: {loop}"):
            timers = super().call(loop, first, last, listening)
        for halos in self._halos:
            halos.count_staging()
        return timers

    def _messages_for(self, mode: str) -> list[Any]:
        return [halos.faces for halos in self._halos]


@cache
def _resources(library: ctypes.CDLL) -> dict[str, dict[str, int]]:
    return kernel_resources(compiler_messages(library))
