"""Devito's own flags, with the compiler, the MPI library and the cache of the run.

Devito's JIT takes any mpicc from the PATH, and its cache tells neither one MPI library from
another nor an edited kernel from a generated one. So it is never used.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from devito.arch import Device
from devito.arch.compiler import ClangCompiler, GNUCompiler, OneapiCompiler, compiler_registry

from seisbench.backend.device.devito_target import DevitoTarget
from seisbench.backend.devito_settings import devito_settings
from seisbench.backend.runtime import Runtime
from seisbench.case import Case
from seisbench.runtime.toolchain import Toolchain, load_library, split_flags

_NAME = "seisbench"


class DevitoJit:
    """Where Devito's own Operators are compiled and run."""

    def __init__(self, case: Case, runtime: Runtime) -> None:
        self._runtime = runtime
        self.device = DevitoTarget(case, runtime, runtime.gpu) if runtime.gpu else None
        host = runtime.host_toolchain
        self._halo_mode = case.mpi_mode if runtime.world.comm else False
        self._compiler = self._compiler_class(host)
        self.target: dict[str, Any] = {"language": "openmp"}
        """Keywords for the Operators that are timed."""
        with self.session():
            own = self._compiler(**self.target)
        headers = (flag for flag in host.flags if flag.startswith(("-I", "-D")))
        users = () if self.device else split_flags(case.cflags)
        self._host = replace(host, flags=(*own.cflags, *own.ldflags, *headers, *users))
        self.toolchain = self.device.toolchain if self.device else self._host
        if self.device:
            self.target = self.device.keywords

    @contextmanager
    def session(self) -> Iterator[None]:
        """Around every use of Devito. Collective."""
        compiler_registry[_NAME] = self._compiler
        settings = devito_settings(
            mpi=self._halo_mode,
            # Set-up Operators would choose their own thread count, and so replace the pinned team.
            language="C",
            compiler=_NAME,
            profiling="basic1",  # with a timer for each halo exchange
            autotuning="off",
        )
        # Leaving `threads` also undoes the flush to zero that -ffast-math turns on as it loads.
        with self._runtime.threads(), settings:
            yield

    def _load(self, source: str) -> ctypes.CDLL:
        return load_library(self._runtime.world, self._host, source, {}, "reference variant")

    def _compiler_class(self, toolchain: Toolchain) -> Any:
        load, device = self._load, self.device

        class Compiler(_family(toolchain)):  # type: ignore[misc]
            def __lookup_cmds__(self) -> None:
                self.CC = self.CXX = self.MPICC = self.MPICXX = toolchain.command

            def __init_finalize__(self, **options: Any) -> None:
                """Operators that only set things up stay on the host."""
                self._device = device if isinstance(options.get("platform"), Device) else None
                if not self._device:
                    super().__init_finalize__(**options)
                elif options["language"] == "openacc":  # which Devito writes as C++
                    self._cpp, self.src_ext = True, "cpp"

            def __init_intel_mpi__(self, **_options: Any) -> None:
                """Devito would run whichever mpiexec is on the PATH."""

            def jit_compile(self, _soname: str, code: str) -> tuple[bool, str]:
                self._library = self._device.load(code) if self._device else load(code)
                return False, self._library._name

            def load(self, _soname: str) -> ctypes.CDLL:
                return self._library

        return Compiler


def _family(toolchain: Toolchain) -> Any:
    if "Intel" in toolchain.version:
        return OneapiCompiler
    return ClangCompiler if "clang" in toolchain.version else GNUCompiler
