"""The offload back end: its schedules, its C in the terms of `offload.h`, and its checks."""

from collections.abc import Iterator

from seisbench.backends.c_text import (
    Arithmetic,
    Libraries,
    block,
    layout_macros,
    plus,
    preamble,
    strides_of,
    worth_naming,
)
from seisbench.backends.cards.examination import describe_device
from seisbench.backends.cards.finding import EMULATED, Card, visible_cards
from seisbench.backends.cards.resources import resources_of
from seisbench.backends.cards.twins import DeviceMemory
from seisbench.backends.offload.device import OffloadDevice
from seisbench.backends.offload.tiles import Tile, tiles, whole_tile
from seisbench.backends.offload.toolchains import attempts
from seisbench.backends.protocol import Code, Device, Diagnosis, Health, QuantiserKernels
from seisbench.backends.quantiser import quantiser_in_c
from seisbench.case import Case
from seisbench.compiler.arrays import WHOLE_AXIS, GridArray
from seisbench.compiler.expressions import HERE, Offset
from seisbench.compiler.graph import Stage, Statement, StepGraph
from seisbench.compiler.schedule import Candidates, Schedule
from seisbench.errors import CannotRunError
from seisbench.machine.cores import Placement, place
from seisbench.machine.toolchain import c_source
from seisbench.machine.world import World
from seisbench.planning.axes import X, Y, Z, in_3d
from seisbench.planning.layout import Layout
from seisbench.planning.plan import Plan
from seisbench.runtime.buffers import Memory
from seisbench.runtime.compiled_loops import CompiledLoops
from seisbench.runtime.domain import Domain
from seisbench.runtime.time_loop import TimeLoops

_HEADERS = ("offload/offload.h", "offload/primitives.h", "ports.h", "offload/taps.h")
_SIGNATURE = "(const struct run *run, struct box b)"


class OffloadBackend:
    def __init__(self, case: Case, job: World, placement: Placement) -> None:
        self._device = OffloadDevice(case, job, placement)
        self.device: Device = self._device
        self.name = self._device.offloader.language
        self._libraries = Libraries(self._device.toolchain)

    @staticmethod
    def hardware(case: Case) -> str:
        cards = visible_cards() if case.device == "gpu" else ()
        return cards[0].name if cards else ""

    @staticmethod
    def examine(case: Case, job: World) -> Iterator[Diagnosis]:
        found = job.from_root(lambda: list(_check_toolchains(case)))
        yield from found
        if case.device in ("gpu", "emulated") and all(each.verdict != "failed" for each in found):
            try:
                device = OffloadDevice(case, job, place(job, case.threads))
            except CannotRunError as error:
                yield Diagnosis("device", "failed", str(error))
            else:
                yield from describe_device(device, job)

    @staticmethod
    def write(plan: Plan, graph: StepGraph) -> Code:
        arrays = (*graph.arrays, *graph.kept)
        lines = preamble(plan, "offload", graph, arrays)
        lines += [c_source("backends", *_HEADERS)]
        for stage in graph.stages:
            lines += _print_stage(stage, graph.dtype)
        flops = {stage.name: stage.flops for stage in graph.stages}
        streams = {stage.name: stage.streams_apart for stage in graph.stages}
        return Code("\n".join([*lines, ""]), arrays, flops, streams, tuple(flops))

    def default_schedule(self, plan: Plan, code: Code, world: World) -> Schedule:
        return Schedule(dict.fromkeys(code.blocked, tiles(plan.setting.ndim)[0]), {"time_tile": 1})

    def candidates(self, plan: Plan, code: Code, world: World) -> Candidates:
        return Candidates(tiles(plan.setting.ndim, plan.case.autotune), blocks_are_compiled=True)

    def memory(self) -> DeviceMemory:
        return DeviceMemory(self._device)

    def time_loops(
        self, plan: Plan, graph: StepGraph, code: Code, domain: Domain, memory: Memory
    ) -> TimeLoops:
        return CompiledLoops(plan, graph, code.arrays, domain, memory, self._device.host_team)

    def install(
        self, graph: StepGraph, code: Code, schedule: Schedule, domain: Domain, loops: TimeLoops
    ) -> None:
        """A tile's shape is compiled in, so each stage comes from the library of its own tile."""
        assert isinstance(loops, CompiledLoops)
        self._device.kernels = {}
        for name, tile in schedule.blocks.items():
            library = self._libraries.get(code, tile_macros(domain.layout, tile), domain)
            loops.bind_primitives(library)
            loops.bind_stage(name, library, None)
            figures = resources_of(library).items()
            self._device.kernels |= {k: v for k, v in figures if k.startswith(f"{name}_pass")}

    def quantiser(self, plan: Plan, domain: Domain, memory: Memory) -> QuantiserKernels:
        before, after = (c_source("backends.offload", n) for n in ("offload.h", "compression.h"))
        return quantiser_in_c(before, after, self._device.toolchain, plan, domain, memory)


def tile_macros(layout: Layout, tile: Tile) -> dict[str, int]:
    sizes = in_3d(whole_tile(tile, len(layout.shape)), 1)
    return layout_macros(layout) | dict(zip(("TILE_X", "TILE_Y", "TILE_Z"), sizes, strict=True))


def _check_toolchains(case: Case) -> Iterator[Diagnosis]:
    """Each that might offload here. One that is missing fails only where --device asks for it."""
    for card in visible_cards()[:1]:
        yield from _toolchains("offload", card, case, "gpu")
    yield from _toolchains("emulation", EMULATED, case, "emulated")


def _toolchains(check: str, card: Card, case: Case, device: str) -> Iterator[Diagnosis]:
    asked = case.device == device
    try:
        tried = list(attempts(card, *((case.compiler, case.cflags, case.backend) if asked else ())))
    except CannotRunError as error:
        yield Diagnosis(check, "failed", str(error))
        return
    lacking: Health = "failed" if asked and all(each.failure for each in tried) else "absent"
    for attempt in tried:
        name = str(attempt.offloader)
        if attempt.toolchain:
            name += f" at {attempt.toolchain.command}"
        if attempt.failure:
            yield Diagnosis(check, lacking, f"{name} {attempt.failure}; {attempt.offloader.remedy}")
        else:
            yield Diagnosis(check, "ok", f"{name} ran a kernel")


def _print_stage(stage: Stage, dtype: str) -> Iterator[str]:
    """One kernel a statement, and one thread a point."""
    kernels = {f"{stage.name}_pass{n}": each for n, each in enumerate(stage.statements)}
    for name, statement in kernels.items():
        body = [*_bounds(stage, statement), *_kernel(stage, statement, dtype)]
        yield from block(f"static void {name}{_SIGNATURE}", body)
    yield from block(f"void {stage.name}{_SIGNATURE}", (f"{name}(run, b);" for name in kernels))


def _bounds(stage: Stage, statement: Statement) -> Iterator[str]:
    """A kernel's bounds. They are constants where possible, since each thread divides by them.

    That is safe because this back end's only halo mode gives a stage the rank's whole share of its
    region.
    """
    for axis, letter in enumerate("xyz"):
        low, high = statement.extent(axis)
        if stage.region[axis] == WHOLE_AXIS:
            yield f"enum {{ {letter}_m = {low}, {letter}_M = N{letter.upper()}{plus(high - 1)} }};"
        else:
            first, last = f"b.lo[{axis}]{plus(low)}", f"b.hi[{axis}]{plus(high - 1)}"
            yield f"const int {letter}_m = {first}, {letter}_M = {last};"


def _kernel(stage: Stage, statement: Statement, dtype: str) -> Iterator[str]:
    expressions, roots = stage.expressions, list(statement.values.values())
    arrays = sorted(
        {*statement.values, *(load.array for load in expressions.loads(roots))}, key=str
    )
    for name in expressions.scalars(roots):
        yield f"const real {name} = run->{name};"
    for array in arrays:
        start = " + HALO" if array.axis is not None else "" if array.is_slab else " + ORIGIN"
        yield f"real *restrict {array} = (real *)run->array[ARRAY_{array}]{start};"
        if array.is_slab:
            for part in ("origin", "sx", "sy"):
                yield f"const long {array}_{part} = run->slab[ARRAY_{array}].{part};"
    point = _Point(expressions, dtype, worth_naming(expressions, statement.values))
    yield f"EACH_POINT({', '.join(map(str, arrays))})"
    yield from block(
        "",
        [
            "const long i = x*(long)SX + y*(long)SY + z;",
            *(point.definition(number, "real") for number in point.named),
            *(f"{_value(a, HERE)} = {point.text(root)};" for a, root in statement.values.items()),
        ],
    )
    yield "END_POINTS"


class _Point(Arithmetic):
    def load(self, number: int) -> str:
        ((array, offset),) = self.expressions.loads([number])
        if array.axis is not None:
            return f"{array}[{'xyz'[array.axis]}{plus(offset[array.axis])}]"
        return _value(array, offset)


def _value(array: GridArray, offset: Offset) -> str:
    sx, sy = strides_of(array)
    here = f"{array}_origin + x*{sx} + y*{sy} + z" if array.is_slab else "i"
    return f"{array}[{here}{plus(offset[X], sx)}{plus(offset[Y], sy)}{plus(offset[Z])}]"
