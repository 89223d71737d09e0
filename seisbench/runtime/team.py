"""One rank's share of the node's cores, and the threads and compiler that run C on the host."""

import contextvars
import ctypes
import os
import re
import resource
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache as once
from functools import partial
from itertools import accumulate, chain
from typing import TypeVar

from seisbench.earth.model import Box
from seisbench.errors import CannotRunError, InputError
from seisbench.machine import cache
from seisbench.machine.affinity import whole_affinity
from seisbench.machine.cores import Placement, cpu_identity
from seisbench.machine.limits import memory_limits
from seisbench.machine.toolchain import (
    Toolchain,
    c_source,
    compile_library,
    cpu_toolchain,
    load_library,
    split_flags,
    with_mpi,
)
from seisbench.machine.world import World
from seisbench.runtime.structs import c_array

T = TypeVar("T")

_RUNTIME_FILES = (
    "vector_width.h",
    "threads.c",
    "port_tables.h",
    "run.h",
    "halos.c",
    "time_loop.c",
    "time_tiles.c",
)
_STACK_WITHOUT_A_LIMIT = 2 * 2**20
_UNIT_BITS = {"b": 0, "k": 10, "": 10, "m": 20, "g": 30}

_started = 1
"""The threads that exist already. OpenMP keeps them, so only further ones need room."""

_TRIAL_SOURCE = "int trial(void);\nint trial(void) { return 0; }\n"
_TRIAL_LOADER = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).trial()"


class Team:
    """Cores are shared out over the whole `job`, though a grid may span only some of its ranks."""

    def __init__(self, job: World, placement: Placement) -> None:
        self.job, self.placement = job, placement
        self.warnings = list(filter(None, job.allgather(placement.warning)))[:1]

    def threads(self) -> AbstractContextManager[None]:
        """Wrap all work on the arrays in this. A rank that only feeds a card starts no threads."""
        return nullcontext()

    def pool(self, count: int, name: str) -> ThreadPoolExecutor:
        """Python threads on all the rank's cores, though their starter may be bound to one."""
        unpin = partial(os.sched_setaffinity, 0, self.placement.rank_cpus)
        return ThreadPoolExecutor(count, name, unpin)

    def each(self, work: Callable[[Box], T], boxes: Iterable[Box], most: int) -> list[T]:
        """Do NumPy's work on each box, on up to so many of the rank's threads."""
        if (count := min(most, self.placement.threads)) == 1:
            return [*map(work, boxes)]
        # A context carries NumPy's handling of errors to another thread.
        context = contextvars.copy_context()
        with self.pool(count, "boxes") as pool:
            return [*pool.map(lambda box: context.copy().run(work, box), boxes)]


class OpenMpTeam(Team):
    def __init__(
        self, job: World, placement: Placement, compiler: str | None, cflags: str | None
    ) -> None:
        super().__init__(job, placement)
        self.users_flags = split_flags(cflags)
        self.toolchain = job.from_root(lambda: cpu_toolchain(compiler, cflags))
        if cflags:
            job.from_root(lambda: _try_flags(self.toolchain))
        self.mpi_toolchain = self.toolchain
        """The toolchain for code that calls MPI. In a job without MPI, it is the plain one."""
        if job.comm:
            self.mpi_toolchain = job.from_root(lambda: with_mpi(self.toolchain))
        source = c_source("runtime", *(f"c/{name}" for name in _RUNTIME_FILES))
        defines = {"WITH_MPI": 1} if job.comm else {}
        self.library = load_library(job, self.mpi_toolchain, source, defines, "the runtime")
        self.library.fill.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
        _check_threads_start(job, self.library, placement.threads)
        self._taken = False

    @contextmanager
    def threads(self) -> Iterator[None]:
        """Inside, the OpenMP threads are pinned and flush denormals."""
        if self._taken:
            yield
            return
        wanted, places = self.placement.threads, self.placement.thread_cpus
        cpus = c_array(ctypes.c_int, [*chain(*places)]) if places else None
        starts = c_array(ctypes.c_int, [*accumulate(map(len, places), initial=0)])
        with whole_affinity():
            given = self.library.take_threads(wanted, cpus, starts)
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


def new_stack_bytes(threads: int) -> int:
    return max(0, threads - _started) * _stack_bytes()


def _check_threads_start(job: World, runtime: ctypes.CDLL, threads: int) -> None:
    """Refuse a number of threads that any rank cannot start. Collective."""
    global _started
    possible = threads
    if threads > _started:
        stack = ctypes.c_size_t(_stack_bytes())
        possible = _started + runtime.startable_threads(threads - _started, stack)
    possible = min(job.allgather(possible))
    if possible < threads:
        limits = " or ".join(map(str, memory_limits())) or "the limit on processes (ulimit -u)"
        raise CannotRunError(
            f"only {possible} of {threads} threads can start",
            f"lower --threads, OMP_NUM_THREADS or OMP_STACKSIZE, or raise {limits}",
        )
    _started = max(_started, threads)


def _stack_bytes() -> int:
    for variable in ("OMP_STACKSIZE", "GOMP_STACKSIZE"):
        if given := re.fullmatch(r"\s*(\d+)\s*([bkmg]?)\s*", os.environ.get(variable, "").lower()):
            return int(given[1]) << _UNIT_BITS[given[2]]
    limit = resource.getrlimit(resource.RLIMIT_STACK)[0]
    return _STACK_WITHOUT_A_LIMIT if limit == resource.RLIM_INFINITY else limit


@once
def _try_flags(toolchain: Toolchain) -> None:
    """Refuse flags with which a tiny library does not load, in a process that can afford to die.

    A library that passes is cached, which spares later runs the trial.
    """
    key = cache.key_of(_TRIAL_SOURCE, toolchain, cpu_identity())
    if cache.get("library", key):
        return
    library = compile_library(toolchain, _TRIAL_SOURCE, {})
    with cache.on_trial(library) as path:
        words = [sys.executable, "-I", "-S", "-c", _TRIAL_LOADER, str(path)]
        result = subprocess.run(words, capture_output=True, text=True, errors="replace")
    said = result.stderr.replace(f"{path}: ", "").strip().splitlines()
    if result.returncode == 0:
        cache.put("library", key, library, f"a trial of {toolchain.description}")
    elif "undefined symbol: trial" in result.stderr:
        raise InputError(
            "with these --cflags a library offers no functions",
            "drop the flag that hides them or takes the source for its value, such as "
            "-fvisibility=hidden or -o",
        )
    # A failure to map is the fault of the cache's folder or of a limit, not of the flags.
    elif "failed to map" not in result.stderr:
        raise InputError(
            f"with these --cflags a library does not load ({said[-1] if said else 'it crashes'})",
            "drop the flag that causes it",
        )
