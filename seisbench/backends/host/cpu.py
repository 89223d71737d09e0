"""The CPU as a device with its memory, and the part of a back end that all on it share."""

import ctypes
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from seisbench.backends.c_text import Libraries, typedefs
from seisbench.backends.protocol import Code, Device, Diagnosis, Draw, QuantiserKernels, RoofBench
from seisbench.backends.quantiser import quantiser_in_c
from seisbench.case import Case
from seisbench.compiler.graph import StepGraph
from seisbench.compiler.patches import patch_counts
from seisbench.compiler.schedule import Schedule
from seisbench.machine.cores import Placement, cpu_name
from seisbench.machine.toolchain import Toolchain, c_source, load_library
from seisbench.machine.world import World
from seisbench.planning.axes import in_3d
from seisbench.planning.layout import CACHE_LINE, PAGE, Layout
from seisbench.planning.plan import Plan
from seisbench.planning.support import block_levels
from seisbench.record import Metrics
from seisbench.runtime.buffers import STAGING_MARGIN, Memory, Staged
from seisbench.runtime.compiled_loops import CompiledLoops
from seisbench.runtime.domain import Domain
from seisbench.runtime.team import OpenMpTeam, Team
from seisbench.runtime.time_loop import TimeLoops

# Kernels read whole vectors, which may start before a row or end after it.
_SLACK = 4 * CACHE_LINE
# Arrays are walked in step, and would otherwise fight for the same cache sets.
_STAGGER = PAGE + 5 * CACHE_LINE
_STAGGERED_PLACES = 32


class Cpu:
    """A `Device`."""

    kind = "cpu"
    room_bytes: int | None = None
    sharers: int | None = None
    has_own_meter = False

    def __init__(self, team: OpenMpTeam) -> None:
        self.name, self.toolchain = cpu_name(), team.toolchain
        self.team: Team = team
        self._team = team
        self.warnings = list(team.warnings)

    def drawing(self) -> AbstractContextManager[Draw]:
        return nullcontext(Draw())

    def description(self, metrics: Metrics) -> None:
        return None

    def transfers(self, want_each: bool) -> None:
        return None

    def roof_bench(self) -> RoofBench:
        obtain, release = self._team.library.obtain, self._team.library.release
        obtain.argtypes, obtain.restype = (ctypes.c_size_t,), ctypes.c_void_p
        release.argtypes = (ctypes.c_void_p,)
        return RoofBench(c_source("runtime", "c/vector_width.h"), obtain, release)

    def devito_target(self, plan: Plan) -> "_CpuTarget":
        return _CpuTarget(plan, self._team)


class _CpuTarget:
    """A `DevitoTarget`."""

    def __init__(self, plan: Plan, team: OpenMpTeam) -> None:
        self._plan, self.team = plan, team
        self.keywords: Mapping[str, str] = {"language": "openmp"}
        self.arguments: Mapping[str, int] = {}

    def options(self) -> dict[str, Any]:
        shapes = [block_levels(sizes) for sizes in self._plan.case.block_shape or ()]
        options: dict[str, Any] = {"blocklevels": max(map(len, shapes))} if shapes else {}
        if any(len(levels[0]) == self._plan.setting.ndim for levels in shapes):
            options["blockinner"] = True
        return options

    def toolchain(self, devitos: Toolchain) -> Toolchain:
        return devitos

    def load(self, source: str, toolchain: Toolchain, world: World) -> ctypes.CDLL:
        source += "\n" + c_source("backends", "host/huge_pages.c")
        renamed = {"posix_memalign": "on_huge_pages"}
        return load_library(world, toolchain, source, renamed, "reference variant")

    def applying(
        self, sizes: Mapping[str, int], written: Sequence[str], untimed_s: Callable[[], float]
    ) -> AbstractContextManager[None]:
        return nullcontext()


class CpuBackend:
    """One library holds all the stages, and block shapes are only its arguments."""

    def __init__(self, case: Case, job: World, placement: Placement) -> None:
        self.team = OpenMpTeam(job, placement, case.compiler, case.cflags)
        self.device: Device = Cpu(self.team)
        self._libraries = Libraries(self.device.toolchain)

    @staticmethod
    def hardware(case: Case) -> str:
        return ""

    @staticmethod
    def examine(case: Case, job: World) -> Iterator[Diagnosis]:
        """The host's compiler and threads are examined for every back end alike."""
        return iter(())

    def macros(self, schedule: Schedule, domain: Domain) -> dict[str, int]:
        raise NotImplementedError

    def time_loops(
        self, plan: Plan, graph: StepGraph, code: Code, domain: Domain, memory: Memory
    ) -> TimeLoops:
        return CompiledLoops(plan, graph, code.arrays, domain, memory, self.team)

    def install(
        self, graph: StepGraph, code: Code, schedule: Schedule, domain: Domain, loops: TimeLoops
    ) -> None:
        assert isinstance(loops, CompiledLoops)
        library = self._libraries.get(code, self.macros(schedule, domain), domain)
        loops.bind_primitives(library)
        loops.bind_primitives(self._libraries.get(_port_code(graph.dtype), {}, domain))
        for stage in graph.stages:
            loops.bind_stage(stage.name, library, schedule.blocks.get(stage.name))

    def quantiser(self, plan: Plan, domain: Domain, memory: Memory) -> QuantiserKernels:
        before = c_source("runtime", "c/vector_width.h") + c_source("backends", "host/lanes.h")
        after = c_source("backends", "host/compression.h")
        return quantiser_in_c(before, after, self.device.toolchain, plan, domain, memory)


def _port_code(dtype: str) -> Code:
    """Sources and receivers are the same for every kernel, so they compile once."""
    lines = [
        f"/* sources and receivers {dtype} */",
        typedefs(dtype),
        c_source("runtime", "c/port_tables.h", "c/run.h"),
        c_source("backends", "host/narrow.h", "host/rows.h", "ports.h", "host/taps.h"),
    ]
    return Code("\n".join(lines), (), {}, {}, ())


class HostMemory(Memory):
    """Kernels use the very arrays that Python holds.

    Those are aligned, staggered against each other, and first touched by the threads.
    """

    reachable_by_mpi = True

    def __init__(self, team: OpenMpTeam, align_owned: bool) -> None:
        """With `align_owned`, each row's first own point is aligned, as the vector loops want.

        Without it, the array's start is aligned, as Devito's loops want.
        """
        self._library, self._threads = team.library, team.placement.threads
        self._align_owned = align_owned
        self._places = itertools.cycle(range(_STAGGERED_PLACES))

    def allocate(self, layout: Layout, dtype: DTypeLike) -> NDArray[Any]:
        room = self.untouched(layout.nbytes, self._lead(layout))
        array = room.view(dtype).reshape(layout.allocated)
        self._touch_first(array, layout)
        return array

    def allocate_staged(self, layout: Layout, dtype: DTypeLike) -> Staged:
        room = self.untouched(layout.nbytes + 2 * STAGING_MARGIN, self._lead(layout))
        staged = Staged.within(room, layout, dtype)
        self._touch_first(staged.grid, layout)
        return staged

    def untouched(self, nbytes: int, lead: int = 0) -> NDArray[np.uint8]:
        """Memory whose pages no thread has touched yet. The byte at `lead` starts a cache line."""
        span = _STAGGER * _STAGGERED_PLACES if nbytes > 2**22 else PAGE
        raw = np.empty(nbytes + span + 2 * _SLACK, np.uint8)  # NumPy asks for huge pages
        start = _SLACK + (next(self._places) * _STAGGER - raw.ctypes.data - _SLACK - lead) % span
        raw[start - _SLACK : start] = raw[start + nbytes : start + nbytes + _SLACK] = 0
        return raw[start : start + nbytes]

    def zero(self, array: NDArray[Any]) -> None:
        self._library.fill(array.ctypes.data, None, array.nbytes)

    def copy(self, to: NDArray[Any], source: NDArray[Any]) -> None:
        self._library.fill(to.ctypes.data, source.ctypes.data, to.nbytes)

    def address(self, array: NDArray[Any]) -> int:
        return int(array.ctypes.data)

    def _lead(self, layout: Layout) -> int:
        return layout.margins[-1][0] * layout.itemsize if self._align_owned else 0

    def _touch_first(self, array: NDArray[Any], layout: Layout) -> None:
        if len(layout.shape) == 1:
            self.zero(array)
        else:
            *rows, row = in_3d(layout.allocated, 1)
            sizes = map(ctypes.c_long, (*rows, row * layout.itemsize))
            patches = patch_counts(in_3d(layout.shape, 1), self._threads)
            self._library.touch_first(ctypes.c_void_p(array.ctypes.data), *sizes, *patches)
