"""The compiler, OpenMP, binding and the cache."""

import dataclasses
from collections.abc import Iterator

from seisbench.backend.runtime import Runtime
from seisbench.case import Case
from seisbench.doctor.finding import Finding
from seisbench.errors import CannotRunError
from seisbench.runtime import cache, cores
from seisbench.runtime.toolchain import compile_library, cpu_toolchain
from seisbench.runtime.world import World
from seisbench.text import counted

_PLAIN = "#include <math.h>\ndouble root(double x) { return sqrt(x); }\n"
_PARALLEL = "#include <omp.h>\nint threads(void) { return omp_get_max_threads(); }\n"


def check_compiler(case: Case) -> Iterator[Finding]:
    try:
        toolchain = cpu_toolchain(case.compiler, case.cflags)
        serial = tuple(flag for flag in toolchain.flags if flag != "-fopenmp")
        compile_library(dataclasses.replace(toolchain, flags=serial), _PLAIN, {})
    except CannotRunError as error:
        yield Finding("compiler", "failed", without_referral(error))
        return
    yield Finding("compiler", "ok", f"{toolchain.command}: {toolchain.version}")
    try:
        compile_library(toolchain, _PARALLEL, {})
    except CannotRunError as error:
        cause = str(error).rpartition("; check")[0]
        mend = "install the compiler's OpenMP (libomp-dev for clang), or use --compiler gcc"
        yield Finding("OpenMP", "failed", f"{cause}; {mend}")


def check_threads(case: Case, world: World) -> Finding:
    """Starts as many as a run would."""
    try:
        runtime = Runtime(case.replace(device="cpu"), world)
        with runtime.threads():
            started = counted(runtime.placement.threads, "thread")
    except CannotRunError as error:
        return Finding("OpenMP", "failed", without_referral(error))
    return Finding("OpenMP", "ok", f"{started} started" + " on each rank" * (world.size > 1))


def check_binding(case: Case, world: World) -> Finding:
    placement = cores.place(world, case.threads)
    if warning := next(filter(None, world.allgather(placement.warning)), None):
        return Finding("binding", "warning", warning)
    team = f"{counted(world.node.size, 'rank')} of {counted(placement.threads, 'thread')}"
    pinning = "each thread pinned to its own" if placement.cpus else "not pinned by seisbench"
    return Finding(
        "binding", "ok", f"{team} on {counted(len(placement.node_cpus), 'core')}, {pinning}"
    )


def check_cache(world: World) -> Finding:
    if trouble := next(filter(None, world.allgather(cache.trouble())), None):
        return Finding("cache", "warning", trouble)
    return Finding("cache", "ok", f"{cache.folder()} is private and can be written")


def without_referral(error: Exception) -> str:
    return str(error).removesuffix(", or run seisbench doctor")
