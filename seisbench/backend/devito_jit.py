"""Devito's own flags, with the compiler, the MPI library and the cache of the run.

Devito's JIT takes any mpicc from the PATH, and its cache tells neither one MPI library from
another nor an edited kernel from a generated one. So it is never used.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from devito.arch.compiler import ClangCompiler, GNUCompiler, OneapiCompiler, compiler_registry

from seisbench.backend.devito_settings import devito_settings
from seisbench.backend.runtime import Runtime
from seisbench.backend.toolchain import Toolchain, load_library, split_flags
from seisbench.case import Case
from seisbench.errors import UnsupportedError

_NAME = "seisbench"


class DevitoJit:
    """Where Devito's own Operators are compiled and run."""

    def __init__(self, case: Case, runtime: Runtime) -> None:
        if case.device != "cpu":
            raise UnsupportedError("the reference variant runs on the CPU; drop --device")
        self._runtime = runtime
        self._halo_mode = case.mpi_mode if runtime.world.comm else False
        self._compiler = self._compiler_class(runtime.toolchain)
        self.target: dict[str, Any] = {"language": "openmp"}
        """Keywords for the Operators that are timed."""
        with self.session():
            own = self._compiler(**self.target)
        headers = (flag for flag in runtime.toolchain.flags if flag.startswith(("-I", "-D")))
        flags = (*own.cflags, *own.ldflags, *headers, *split_flags(case.cflags))
        self.toolchain = replace(runtime.toolchain, flags=flags)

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
        return load_library(self._runtime.world, self.toolchain, source, {}, "reference variant")

    def _compiler_class(self, toolchain: Toolchain) -> Any:
        load = self._load

        class Compiler(_family(toolchain)):  # type: ignore[misc]
            def __lookup_cmds__(self) -> None:
                self.CC = self.CXX = self.MPICC = self.MPICXX = toolchain.command

            def __init_intel_mpi__(self, **_options: Any) -> None:
                """Devito would run whichever mpiexec is on the PATH."""

            def jit_compile(self, _soname: str, code: str) -> tuple[bool, str]:
                self._library = load(code)
                return False, self._library._name

            def load(self, _soname: str) -> ctypes.CDLL:
                return self._library

        return Compiler


def _family(toolchain: Toolchain) -> Any:
    if "Intel" in toolchain.version:
        return OneapiCompiler
    return ClangCompiler if "clang" in toolchain.version else GNUCompiler
