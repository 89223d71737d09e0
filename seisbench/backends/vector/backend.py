"""The vector back end's schedules, and how its text is put together."""

from functools import cached_property
from typing import cast

import numpy as np

from seisbench.backends.c_text import layout_macros, preamble
from seisbench.backends.host.blocks import Sizes, candidate_blocks, default_block
from seisbench.backends.host.cpu import CpuBackend, HostMemory
from seisbench.backends.protocol import Code
from seisbench.backends.vector.marching import March, history_written, march, plateaus
from seisbench.backends.vector.printer import print_stage
from seisbench.backends.vector.ranking import Cores, Form, Way, ranked_ways
from seisbench.backends.vector.splitting import split
from seisbench.backends.vector.strata import strata_of, usual_flops
from seisbench.compiler.arrays import GridArray
from seisbench.compiler.faces import with_faces_folded
from seisbench.compiler.graph import Stage, StepGraph
from seisbench.compiler.scaling import with_scales
from seisbench.compiler.schedule import Candidates, Schedule
from seisbench.machine.cores import (
    cache_bytes,
    halves_its_vectors,
    is_zen_4,
    is_zen_5,
    quick_cache_bytes,
)
from seisbench.machine.toolchain import c_source
from seisbench.machine.world import World
from seisbench.planning.axes import Z
from seisbench.planning.plan import Plan
from seisbench.runtime.domain import Domain

# These loops stream along x, and like long runs of memory.
_SIZES = Sizes((64, 16, 1024, 32, 128, 8), (48, 24, 96, 12, 6, 192))
# Each of these is a macro. The first value is the default.
_COMPILED = {
    "jam": (2, 1, 4),
    "shuffle": (1, 0),
    "split": (1, 0),
    "one_loop": (1, 0),
    "prefetch_bytes": (384, 0, 1024),
    "prefetch_rows": (0, 1),
}
# A core that runs a vector as two halves is slow to shuffle, and gains nothing by sharing loads.
_FOR_HALVED_VECTORS = {"jam": 1, "shuffle": 0}
_IF_ONE_LOOP = "#if ONE_LOOP"
_WAYS_TO_TRY = {"off": 1, "basic": 6, "aggressive": 10, "max": 24}
_AVX512_BYTES = 64
_CACHES_WORTH_TILING = 1.5  # of smaller arrays, much stays in cache from step to step
_USUAL_CACHE_BYTES = 2**22  # a thread's, where Linux does not say
_HEADERS = (
    "host/host.h",
    "host/narrow.h",
    "vector/vector.h",
    "vector/marching.h",
    "vector/blocks.h",
)


class VectorBackend(CpuBackend):
    name = "vector"
    _ranked: tuple[Plan, list[Way]] | None = None
    """The last plan's ways, which the default schedule, the tuner and the certificate all ask."""

    @staticmethod
    def write(plan: Plan, graph: StepGraph) -> Code:
        graph = with_faces_folded(with_scales(graph), has_whole_rows=plan.topology[-1] == 1)
        arrays = (*graph.arrays, *(strata_of(array) for array in graph.arrays if array.is_flag))
        lines = preamble(plan, "vector", graph, arrays)
        lines += [c_source("runtime", "c/vector_width.h"), c_source("backends", *_HEADERS)]
        expected = plateaus(graph, plan.equation)
        # A vector of 16-bit values is half a line, which is very slow to write past the caches.
        streaming = graph.loops.values() if graph.dtype != "mixed" else ()
        history = frozenset[GridArray]().union(*map(history_written, streaming))

        def marches(stage: Stage, in_one_loop: bool) -> list[March]:
            parts = (part for part in split(stage, in_one_loop) if part is not stage)
            return [march(each, expected, history, in_one_loop) for each in (stage, *parts)]

        flops = {}
        for stage in graph.stages:
            whole, *parts = marches(stage, in_one_loop=True)
            flops[stage.name] = usual_flops(whole.stage)
            text = print_stage(whole, parts, graph.dtype)
            if any(each.is_fused for each in (whole, *parts)):
                whole, *parts = marches(stage, in_one_loop=False)
                lines += _IF_ONE_LOOP, *text, "#else /* ONE_LOOP */"
                lines += *print_stage(whole, parts, graph.dtype), "#endif /* ONE_LOOP */"
            else:
                lines += text
        streams = {stage.name: stage.streams for stage in graph.stages}
        source = "\n".join([*lines, ""])
        return Code(source, arrays, flops, streams, tuple(flops), graph=graph)

    def default_schedule(self, plan: Plan, code: Code, world: World) -> Schedule:
        blocks = dict.fromkeys(code.blocked, default_block(plan, _SIZES))
        ways = self._ways(plan, code, world)
        choices = {
            "time_tile": 1,
            "fuse": 0,
            "vector_bytes": self.team.library.vector_bytes(),
            **_usual_macros(world),
            **(self._streaming_macros(code, world) if ways else {}),
        }
        return Schedule(blocks, choices).changed(next(iter(ways), {}))

    def candidates(self, plan: Plan, code: Code, world: World) -> Candidates:
        """Each choice costs a compilation, so only the longest search tries them all."""
        assert code.graph
        ways = self._ways(plan, code, world)[: _WAYS_TO_TRY[plan.case.autotune]]
        choices: dict[str, tuple[int, ...]] = {}
        if plan.case.autotune == "max":
            choices |= _COMPILED
            if self.team.library.vector_bytes() == _AVX512_BYTES:
                choices["vector_bytes"] = (_AVX512_BYTES, _AVX512_BYTES // 2)
            if ways or all(split(stage, False)[0] is stage for stage in code.graph.stages):
                del choices["split"]
        if _IF_ONE_LOOP not in code.source:
            choices.pop("one_loop", None)
        elif ways and plan.case.autotune == "aggressive":
            choices["one_loop"] = _COMPILED["one_loop"]  # CPUs differ most over this one
        return Candidates(candidate_blocks(plan, _SIZES), choices, together=ways)

    def memory(self) -> HostMemory:
        return HostMemory(self.team, align_owned=True)

    def macros(self, schedule: Schedule, domain: Domain) -> dict[str, int]:
        """Ranks that differ only in x share a library."""
        macros = {k: n for k, n in layout_macros(domain.layout).items() if k not in ("NX", "NY")}
        macros["GHOSTS"] = domain.ghost_depth
        macros["ROW_GHOSTS"] = domain.ghost_depth * (Z in domain.split_axes)
        return macros | {key.upper(): schedule.choices[key] for key in ("vector_bytes", *_COMPILED)}

    def _ways(self, plan: Plan, code: Code, world: World) -> list[Way]:
        """The ranked tiles and blocks.

        There are none if the arrays fit in cache and no tile is asked.
        """
        assert code.graph
        node, fixed = min(world.allgather(self._node)), plan.case.schedule or {}
        grids = sum(array.is_grid_sized for array in code.arrays)
        room = _CACHES_WORTH_TILING * node.cache_bytes * (plan.case.threads or 1)
        # Narrow arrays are tiled where wide ones would be, as only a tile fuses an addition.
        is_cached = grids * plan.layout().size * np.dtype(plan.case.real).itemsize <= room
        if is_cached and fixed.get("time_tile", 1) == 1 and not fixed.get("fuse"):
            return []
        macros = {**_usual_macros(world), **self._streaming_macros(code, world), **fixed}
        form = Form(cast(int, macros["jam"]), bool(macros["one_loop"]))
        if not self._ranked or self._ranked[0] is not plan:
            self._ranked = plan, ranked_ways(plan, code.graph, node, form)
        return self._ranked[1]

    def _streaming_macros(self, code: Code, world: World) -> dict[str, int]:
        """What differs for a large 3-D grid.

        Of the CPUs timed, only Zen 4 gains by prefetching rows. A lone 16-bit stencil is bound by
        converting its loads, and with 32 registers more planes can share them.
        """
        assert code.graph
        if code.graph.ndim < 3:
            return {}
        macros = {"prefetch_rows": 1} if all(world.allgather(is_zen_4())) else {}
        has_room = min(world.allgather(self.team.library.vector_bytes())) == _AVX512_BYTES
        is_lone = not any(stage.kept or stage.faces for stage in code.graph.stages)
        if has_room and is_lone and any(array.increment for array in code.arrays):
            macros["jam"] = 4
        return macros

    @cached_property
    def _node(self) -> Cores:
        """A node's threads share its caches, but none can use more than its own core reaches."""
        cpus = self.team.placement.node_cpus
        threads = self.team.job.node.size * self.team.placement.threads
        share = min((cache_bytes(cpus) or 0) // threads, cache_bytes(cpus[:1]) or 0)
        return Cores(share or _USUAL_CACHE_BYTES, threads, quick_cache_bytes(cpus[0]) or 0)


def _usual_macros(world: World) -> dict[str, int]:
    usual = {key: values[0] for key, values in _COMPILED.items()}
    if all(world.allgather(is_zen_5())):
        usual["one_loop"] = 0  # Its arithmetic is so quick that only sharing loads in a jam pays.
    return usual | _FOR_HALVED_VECTORS if any(world.allgather(halves_its_vectors())) else usual
