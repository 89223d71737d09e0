"""The native back end's schedules, and how they reach the time loops."""

from collections.abc import Iterator
from functools import partial

from seisbench.backends.cards.finding import EMULATED, visible_cards
from seisbench.backends.cards.twins import DeviceMemory
from seisbench.backends.gpu.code import NativeCode, write
from seisbench.backends.gpu.compression import quantiser_on
from seisbench.backends.gpu.device import NativeDevice
from seisbench.backends.gpu.examination import examine
from seisbench.backends.gpu.fitting import Fitter, marches
from seisbench.backends.gpu.loops import QueuedLoops
from seisbench.backends.gpu.tiles import Tile, tile_of
from seisbench.backends.protocol import Code, Device, Diagnosis, QuantiserKernels
from seisbench.case import Case
from seisbench.compiler.graph import StepGraph
from seisbench.compiler.schedule import Block, Candidates, Schedule
from seisbench.errors import InputError
from seisbench.machine.cores import Placement
from seisbench.machine.world import World
from seisbench.planning.axes import in_3d
from seisbench.planning.plan import Plan
from seisbench.runtime.buffers import Memory
from seisbench.runtime.domain import Domain
from seisbench.runtime.time_loop import TimeLoops

_SHAPES_TO_TRY = {"off": 1, "basic": 3, "aggressive": 6, "max": None}  # each costs a compilation


class NativeBackend:
    def __init__(self, case: Case, job: World, placement: Placement) -> None:
        self._device = NativeDevice(case, job, placement)
        self.device: Device = self._device
        self.name = self._device.language

    @staticmethod
    def hardware(case: Case) -> str:
        cards = visible_cards() if case.device != "emulated" else ()
        return cards[0].name if cards else ""

    @staticmethod
    def examine(case: Case, job: World) -> Iterator[Diagnosis]:
        return examine(case, job)

    @staticmethod
    def write(plan: Plan, graph: StepGraph) -> Code:
        return write(plan, graph)

    def default_schedule(self, plan: Plan, code: Code, world: World) -> Schedule:
        shapes = self._fitter(code, world).default_shapes()
        blocks = {stage: self._blocks(plan, shape)[0] for stage, shape in shapes.items()}
        return Schedule(blocks, {"time_tile": 1, "split": 0})

    def candidates(self, plan: Plan, code: Code, world: World) -> Candidates:
        fitter, level = self._fitter(code, world), plan.case.autotune

        def by_stage() -> dict[str, dict[Block, str | None]]:
            shapes = {
                stage: fitter.shapes(stage)[: _SHAPES_TO_TRY[level]] for stage in code.blocked
            }
            split = bool((plan.case.schedule or {}).get("split"))
            fits = fitter.fit(((s, shape) for s, each in shapes.items() for shape in each), split)
            found: dict[str, dict[Block, str | None]] = {stage: {} for stage in shapes}
            for (stage, shape), (_, objection) in fits.items():
                blocks = self._blocks(plan, shape)
                found[stage] |= dict.fromkeys(blocks[:1] if objection else blocks, objection)
            return found

        can_split = any(each.by_component for each in fitter.code.divisions.values())
        choices = {"split": (0, 1)} if can_split and level in ("aggressive", "max") else {}
        return Candidates((), choices, blocks_are_compiled=True, by_stage=by_stage)

    def memory(self) -> DeviceMemory:
        return DeviceMemory(self._device)

    def time_loops(
        self, plan: Plan, graph: StepGraph, code: Code, domain: Domain, memory: Memory
    ) -> TimeLoops:
        assert isinstance(memory, DeviceMemory)
        return QueuedLoops(plan, graph, code.arrays, domain, memory, self._device)

    def install(
        self, graph: StepGraph, code: Code, schedule: Schedule, domain: Domain, loops: TimeLoops
    ) -> None:
        assert isinstance(loops, QueuedLoops)
        fitter = self._fitter(code, domain.world)
        tiles = {
            s: tile_of(b, graph.ndim, fitter.code.itemsize) for s, b in schedule.blocks.items()
        }
        fits = fitter.fit(tiles.items(), split=bool(schedule.choices["split"]))
        for (stage, _), fit in fits.items():
            if not fit.kernels:
                raise InputError(
                    f"with this block shape, {stage} {fit.objection}",
                    "try fewer rows or a smaller width, or drop -bs",
                )
        loops.bind_kernels({stage: fit.kernels for (stage, _), fit in fits.items()})
        built = (tiled.built for fit in fits.values() for tiled in fit.kernels)
        self._device.kernels = {name: r for each in built for name, r in each.resources.items()}

    def quantiser(self, plan: Plan, domain: Domain, memory: Memory) -> QuantiserKernels:
        assert isinstance(memory, DeviceMemory)
        return quantiser_on(self._device, plan, domain, memory)

    def _fitter(self, code: Code, world: World) -> Fitter:
        assert isinstance(code, NativeCode)
        build = partial(self._device.builder.build, world=world, description=code.heading)
        return Fitter(code, self._device.block_room, build, self._device.card is EMULATED)

    def _blocks(self, plan: Plan, shape: Tile) -> list[Block]:
        tiles = marches(shape, in_3d(plan.layout().shape, 1), self._device.processors)
        return [tile.as_block(plan.setting.ndim) for tile in tiles]
