"""The Devito back end's schedules, and its text through the cache."""

import dataclasses

from seisbench.backends.c_text import preamble
from seisbench.backends.host.blocks import DEVITOS_SIZES, candidate_blocks, default_block
from seisbench.backends.host.cpu import CpuBackend, HostMemory
from seisbench.backends.lowered import through_devito
from seisbench.backends.protocol import Code
from seisbench.compiler.graph import StepGraph
from seisbench.compiler.schedule import Candidates, Schedule
from seisbench.machine.toolchain import c_source
from seisbench.machine.world import World
from seisbench.physics.equation import WaveEquation
from seisbench.planning.plan import Plan
from seisbench.planning.support import block_levels, fixed_blocks
from seisbench.runtime.domain import Domain


class DevitoBackend(CpuBackend):
    name = "devito"

    @staticmethod
    def write(plan: Plan, graph: StepGraph) -> Code:
        opt = plan.case.opt or "advanced"
        levels = max((len(block_levels(sizes)) for sizes in fixed_blocks(plan.case)), default=1)
        author = f"devito {opt} two levels" if levels > 1 else f"devito {opt}"

        def build(equation: WaveEquation) -> Code:
            from seisbench.backends.devito.operators import write_stages

            return write_stages(equation, plan.case.operator, graph, opt, levels)

        stages = through_devito(plan, author, build)
        head = [
            *preamble(plan, author, graph, stages.arrays),
            c_source("backends", "host/host.h"),
        ]
        return dataclasses.replace(stages, source="\n".join([*head, stages.source]))

    def default_schedule(self, plan: Plan, code: Code, world: World) -> Schedule:
        blocks = dict.fromkeys(code.blocked, default_block(plan, DEVITOS_SIZES))
        return Schedule(blocks, {"time_tile": 1})

    def candidates(self, plan: Plan, code: Code, world: World) -> Candidates:
        return Candidates(candidate_blocks(plan, DEVITOS_SIZES))

    def memory(self) -> HostMemory:
        return HostMemory(self.team, align_owned=False)

    def macros(self, schedule: Schedule, domain: Domain) -> dict[str, int]:
        return {
            "HALO": domain.layout.halo,
            **{f"ALLOCATED_{axis}": size for axis, size in enumerate(domain.layout.allocated)},
            **{f"OWNED_{axis}": size for axis, size in enumerate(domain.layout.shape)},
        }
