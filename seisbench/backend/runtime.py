"""The compiler and the threads of one case, the same for both variants."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from seisbench.backend.device.device import Device
from seisbench.case import Case
from seisbench.errors import CannotRunError
from seisbench.runtime.cores import place
from seisbench.runtime.toolchain import Toolchain, c_source, cpu_toolchain, load_library, with_mpi
from seisbench.runtime.world import World


class Runtime:
    def __init__(self, case: Case, world: World) -> None:
        self.world = world
        self.device = case.device or "cpu"
        self.placement = place(world, case.threads)
        self.warnings = list(filter(None, world.allgather(self.placement.warning)))[:1]
        self.gpu = None if self.device == "cpu" else Device(case, world)
        if self.gpu:
            self.warnings += self.gpu.warnings
        # Emulated kernels run on the host's threads, which must be those of their own OpenMP.
        if self.gpu and self.device == "emulated":
            host = world.from_root(partial(cpu_toolchain, self.gpu.toolchain.command, None))
        elif self.gpu:
            host = world.from_root(lambda: cpu_toolchain(None, None))
        else:
            host = world.from_root(lambda: cpu_toolchain(case.compiler, case.cflags))
        self.host_toolchain = _for_world(host, world)
        self.toolchain = _for_world(self.gpu.toolchain, world) if self.gpu else self.host_toolchain
        self.library = load_library(world, host, c_source("runtime.c"), {}, "thread control")
        self.library.fill.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
        self._taken = False

    @contextmanager
    def threads(self) -> Iterator[None]:
        """Inside, the OpenMP threads are pinned and flush denormals."""
        if self._taken:
            yield
            return
        wanted, cpus = self.placement.threads, self.placement.cpus
        given = self.library.take_threads(wanted, (ctypes.c_int * wanted)(*cpus) if cpus else None)
        self._taken = True
        try:
            if given != wanted:
                raise CannotRunError(
                    f"OpenMP gave {given} of {wanted} threads; lower --threads, or raise "
                    "OMP_THREAD_LIMIT"
                )
            yield
        finally:
            self._taken = False
            self.library.release_threads()


def _for_world(toolchain: Toolchain, world: World) -> Toolchain:
    return world.from_root(lambda: with_mpi(toolchain)) if world.comm else toolchain
