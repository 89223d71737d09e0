"""The kernels that a case would get on a card, and their figures. It needs no card."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seisbench.backends.gpu.building import Built, compile_all
from seisbench.backends.gpu.code import write
from seisbench.backends.gpu.device import driver_class
from seisbench.backends.gpu.drivers.clang import Clang
from seisbench.backends.gpu.drivers.protocol import Compiler
from seisbench.backends.gpu.fitting import Fitter
from seisbench.backends.gpu.kernels import Kernel
from seisbench.backends.gpu.launching import Tiled
from seisbench.backends.gpu.machine_code import march_in_amd_assembly, march_in_cubin
from seisbench.backends.gpu.processors import TARGETS, processor_of
from seisbench.backends.gpu.ranking import choices_in
from seisbench.backends.lowered import graph_for
from seisbench.case import Case
from seisbench.compiler.arrays import share_of
from seisbench.compiler.schedule import Schedule, asked_for
from seisbench.errors import InputError, suggestion
from seisbench.machine.toolchain import split_flags
from seisbench.planning.axes import in_3d
from seisbench.planning.plan import Plan
from seisbench.planning.survey import plan_any


@dataclass(frozen=True)
class Figures:
    """Of one kernel. The manual's page on GPU kernels says how each is counted."""

    kernel: str
    tile: tuple[int, int, int]
    threads: int
    shared_bytes: int
    ring_planes: int
    barriers: int
    registers: int
    spills: bool
    resident_blocks: int
    resident_warps: int
    bytes_in_flight: int
    lead_planes: float | None
    instructions_per_point: float
    estimated_gpts_per_s: float


@dataclass(frozen=True)
class Inspected:
    figures: Figures
    files: dict[str, bytes]
    """Its source and what the compiler made of it, by their suffixes."""


@dataclass(frozen=True)
class Inspection:
    card: str
    """The one whose speed is estimated."""
    kernels: list[Inspected]


def inspect(case: Case, target: str) -> Inspection:
    """With the schedule that the case would start from, before any tuning."""
    if target not in TARGETS:
        raise InputError(f"--target cannot be {target!r:.60}; {suggestion(target, TARGETS)}")
    backend = processor_of(target).language
    plan = plan_any(case.replace(device="gpu", backend=backend, variant="tuned", compiler=None))
    fitter = fitter_for(plan, target)
    code, asked = fitter.code, asked_for(plan.case, fitter.code.blocked, fitter.code.graph)
    given = {stage: block for stage, block in asked.items() if isinstance(block, tuple)}
    Schedule(dict.fromkeys(code.blocked, ())).changed(given)  # It refuses an unknown stage.
    stages = fitter.kernels(fitter.default_shapes() | code.tiles(given)).values()
    kernels = [_inspected(tiled, fitter, plan) for each in stages for tiled in each]
    return Inspection(TARGETS[target].card, kernels)


def fitter_for(plan: Plan, target: str) -> Fitter:
    code, processor = write(plan, graph_for(plan)), processor_of(target)
    compiler = compiler_for(target, split_flags(plan.case.cflags))

    def build(texts: Sequence[str]) -> list[Built]:
        return [Built(binary, None) for binary in compile_all(compiler, texts, code.heading)]

    return Fitter(code, processor, choices_in(plan.case.schedule or {}, processor), build)


def compiler_for(target: str, flags: Sequence[str] = ()) -> Compiler:
    if processor_of(target).language == "hip":
        return Clang(target, flags)
    driver_class("cuda")  # It says what to install.
    from seisbench.backends.gpu.drivers.cuda import nvrtc_for

    return nvrtc_for(target, flags)


def _inspected(tiled: Tiled, fitter: Fitter, plan: Plan) -> Inspected:
    kernel, tile, lookahead, footprint, built = tiled
    source, image = fitter.code.text(kernel, tile, lookahead).encode(), built.binary.image
    if fitter.processor.language == "cuda":
        march, files = march_in_cubin(image), {"cu": source, "cubin": image}
    else:
        march, files = march_in_amd_assembly(image.decode()), {"hip": source, "s": image}
    occupancy = fitter.ranker.occupancy(kernel, tile, lookahead, built.registers)
    instructions = len(march.instructions) * footprint.threads / (tile.rows * tile.width)

    card = TARGETS[fitter.processor.architecture]
    busy = min(occupancy.bytes_in_flight / fitter.processor.enough_in_flight, 1) or 1
    by_memory = busy * card.gbytes_per_s / _bytes_a_point(kernel, fitter.code.dtype)
    by_issue = card.processors * card.lanes * card.clock_ghz / instructions
    share = share_of(kernel.stage.region, in_3d(plan.setting.shape, 1))
    figures = Figures(
        kernel.name,
        (tile.rows, tile.width, tile.values),
        *footprint,
        lookahead.ring if kernel.stream else 0,
        lookahead.barriers if kernel.stream and kernel.stream.planes else 0,
        built.registers or 0,
        built.spills,
        *occupancy,
        march.lead,
        instructions,
        min(by_memory, by_issue) / max(share, 1 / plan.points),
    )
    return Inspected(figures, files)


def _bytes_a_point(kernel: Kernel, dtype: str) -> int:
    return sum(np.dtype(array.storage(dtype)).itemsize for array in kernel.moved)
