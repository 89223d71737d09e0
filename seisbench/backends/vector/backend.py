"""The vector back end's schedules, and how its text is put together."""

from seisbench.backends.c_text import preamble
from seisbench.backends.host.allocation import HostMemory
from seisbench.backends.host.blocks import Sizes, candidate_blocks, default_block
from seisbench.backends.host.cpu import CpuBackend
from seisbench.backends.libraries import layout_macros
from seisbench.backends.protocol import Code
from seisbench.backends.vector import set_by_cflags
from seisbench.backends.vector.marching import march
from seisbench.backends.vector.printer import print_march
from seisbench.compiler.graph import StepGraph
from seisbench.compiler.schedule import Candidates, Schedule
from seisbench.planning.plan import Plan
from seisbench.runtime.domain import Domain
from seisbench.runtime.toolchain import c_source
from seisbench.runtime.world import World

# These loops stream along x, and like long runs of memory.
_SIZES = Sizes((64, 16, 1024, 32, 128, 8), (48, 24, 96, 12, 6, 192))
_PREFETCH_BYTES = (384, 0, 1024)
_AVX512_BYTES = 64


class VectorBackend(CpuBackend):
    name = "vector"

    @staticmethod
    def write(plan: Plan, graph: StepGraph) -> Code:
        lines = preamble(plan, "vector", graph.arrays)
        lines += [c_source("backends", "host/host.h", "ports.h", "vector/vector.h")]
        for stage in graph.stages:
            lines += print_march(march(stage), graph.dtype)
        flops = {stage.name: stage.flops for stage in graph.stages}
        streams = {stage.name: stage.streams for stage in graph.stages}
        return Code("\n".join([*lines, ""]), graph.arrays, flops, streams, tuple(flops))

    def default_schedule(self, plan: Plan, code: Code, world: World) -> Schedule:
        choices = {
            "time_tile": 1,
            "vector_bytes": self.team.library.vector_bytes(),
            "prefetch_bytes": _PREFETCH_BYTES[0],
        }
        blocks = dict.fromkeys(code.blocked, default_block(plan, _SIZES))
        return Schedule(blocks, choices | set_by_cflags(plan.case))

    def candidates(self, plan: Plan, code: Code, world: World) -> Candidates:
        """Each choice costs a compilation, so only the longest search tries them."""
        choices: dict[str, tuple[int, ...]] = {}
        if plan.case.autotune == "max":
            choices["prefetch_bytes"] = _PREFETCH_BYTES
            if self.team.library.vector_bytes() == _AVX512_BYTES:
                choices["vector_bytes"] = (_AVX512_BYTES, _AVX512_BYTES // 2)
        still_open = {
            key: each for key, each in choices.items() if key not in set_by_cflags(plan.case)
        }
        return Candidates(candidate_blocks(plan, _SIZES), still_open)

    def memory(self) -> HostMemory:
        return HostMemory(self.team, align_owned=True)

    def macros(self, schedule: Schedule, domain: Domain) -> dict[str, int]:
        """Ranks that differ only in x share a library."""
        sizes = {k: n for k, n in layout_macros(domain.layout).items() if k not in ("NX", "NY")}
        return sizes | {k.upper(): schedule.choices[k] for k in ("vector_bytes", "prefetch_bytes")}
