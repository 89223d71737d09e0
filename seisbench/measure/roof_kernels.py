"""Timing the kernels of `roofline.c` on all the ranks at once."""

import ctypes
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from seisbench.backend.runtime import Runtime
from seisbench.errors import CannotRunError
from seisbench.planning.layout import CACHE_LINE, PAGE
from seisbench.planning.memory import free_bytes
from seisbench.runtime.cores import cache_bytes
from seisbench.runtime.toolchain import c_source, load_library
from seisbench.runtime.world import World
from seisbench.text import size


@dataclass(frozen=True)
class Stream:
    """A bandwidth kernel. Its bytes are counted as a run's: each array read, each one written."""

    formula: str
    arrays: int
    reads: int

    def traffic_bytes(self, buffer_bytes: int) -> float:
        return buffer_bytes / self.arrays * (self.reads + 1)


STREAMS = {
    "triad": Stream("a = b + s*c", arrays=3, reads=2),
    "scale": Stream("a = s*a + 1", arrays=1, reads=1),
    "update": Stream("a = s*a + b", arrays=2, reads=2),
    "gather": Stream("a = b*c + d - a", arrays=4, reads=4),
}
C_TYPES = {"float32": "float", "float64": "double"}

_SAMPLE_S = 0.03
_TIMES_THE_CACHE = 16
_LEAST_NODE_BYTES = 2**29
_GPU_BYTES = 2**31
_ROUNDS = 2**12
_GROWTH = 2.0**-20
_GPU_TASKS = 2**22
_TASKS_A_THREAD = 512


@dataclass(frozen=True)
class Burst:
    call: Callable[[], object]
    amount: float
    """This rank's bytes or operations in one call."""


def load_kernels(runtime: Runtime, dtype: str) -> ctypes.CDLL:
    source = (c_source("offload.h") if runtime.gpu else "") + c_source("roofline.c")
    defines, description = {"real": C_TYPES[dtype]}, f"roofline kernels, {dtype}"
    library = load_library(runtime.world, runtime.toolchain, source, defines, description)
    for name in ("touch", *STREAMS):
        getattr(library, name).argtypes = (ctypes.c_void_p, ctypes.c_size_t)
    library.flops_a_round.restype = ctypes.c_long
    library.multiply_add.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_double)
    library.multiply_add.restype = ctypes.c_double
    return library


def buffer_bytes(runtime: Runtime) -> int:
    """This rank's share of a buffer far larger than the caches that the node's threads can use."""
    threads, cpus = runtime.placement.threads, runtime.placement.node_cpus
    ranks = runtime.world.node.size
    reach = min(cache_bytes(cpus) or 0, (cache_bytes(cpus[:1]) or 0) * ranks * threads)
    wanted = max(_TIMES_THE_CACHE * reach, _LEAST_NODE_BYTES) // ranks
    if runtime.device == "gpu":
        wanted = _GPU_BYTES
    # Each thread's arrays are whole cache lines, and an odd multiple, so they share no cache sets.
    unit = threads * CACHE_LINE * math.lcm(*(stream.arrays for stream in STREAMS.values()))
    sets = PAGE // CACHE_LINE
    return max(runtime.world.allgather(unit * (wanted // unit // sets * sets + sets + 1)))


@contextmanager
def bandwidth_bursts(
    runtime: Runtime, library: ctypes.CDLL, nbytes: int
) -> Iterator[dict[str, Burst]]:
    world = runtime.world
    if runtime.gpu:
        obtain, release = runtime.gpu.library.device_allocate, runtime.gpu.library.device_free
    else:
        obtain, release = library.obtain, library.release
        obtain.argtypes, obtain.restype = (ctypes.c_size_t,), ctypes.c_void_p
        release.argtypes = (ctypes.c_void_p,)
    need = nbytes * world.node.size
    fits = runtime.device == "gpu" or need <= free_bytes()
    buffer = obtain(nbytes) if fits else None
    try:
        if not all(world.allgather(bool(buffer))):
            where = "a node's GPUs" if runtime.device == "gpu" else "a node"
            raise CannotRunError(
                f"measuring the bandwidth needs {size(need)} on {where}, to get past the caches; "
                "free some memory, or ask the scheduler for more"
            )
        library.touch(buffer, nbytes)
        yield {
            name: Burst(
                partial(getattr(library, name), buffer, nbytes), stream.traffic_bytes(nbytes)
            )
            for name, stream in STREAMS.items()
        }
    finally:
        if buffer:
            release(buffer)


def arithmetic_burst(runtime: Runtime, library: ctypes.CDLL) -> Burst:
    tasks = _GPU_TASKS if runtime.device == "gpu" else _TASKS_A_THREAD * runtime.placement.threads
    return Burst(
        partial(library.multiply_add, tasks, _ROUNDS, _GROWTH),
        tasks * _ROUNDS * library.flops_a_round(),
    )


def sample_rates(bursts: Mapping[str, Burst], world: World, repeats: int) -> dict[str, list[float]]:
    """Of all ranks together, in 1e9 a second. The bursts take turns, so a lull hits them alike."""
    calls = {
        name: math.ceil(_SAMPLE_S / min(_seconds(burst, 1, world) for _ in range(2)))
        for name, burst in bursts.items()
    }
    rates: dict[str, list[float]] = {name: [] for name in bursts}
    for _ in range(repeats):
        for name, burst in bursts.items():
            amount = calls[name] * sum(world.allgather(burst.amount))
            rates[name].append(amount / _seconds(burst, calls[name], world) / 1e9)
    return rates


def _seconds(burst: Burst, calls: int, world: World) -> float:
    """From barrier to barrier, or ranks that took turns on a core would seem to run at once."""
    world.barrier()
    start = time.perf_counter()
    for _ in range(calls):
        burst.call()
    world.barrier()
    return max(world.allgather(time.perf_counter() - start))
