"""The native back end's schedules, and how they reach the time loops."""

from collections.abc import Iterator, Mapping
from functools import partial

from seisbench.backends.cards.finding import visible_cards
from seisbench.backends.gpu.code import NativeCode, write
from seisbench.backends.gpu.compression import quantiser_on
from seisbench.backends.gpu.device import NativeDevice
from seisbench.backends.gpu.examination import examine
from seisbench.backends.gpu.fitting import Fitter
from seisbench.backends.gpu.loops import QueuedLoops
from seisbench.backends.gpu.memory import QueuedMemory
from seisbench.backends.gpu.ranking import choices_in, marches, usual_choices
from seisbench.backends.gpu.tiles import Tile
from seisbench.backends.protocol import Code, Device, Diagnosis, QuantiserKernels
from seisbench.case import Case
from seisbench.compiler.graph import StepGraph
from seisbench.compiler.schedule import Block, Candidates, Schedule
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
        usual = usual_choices(self._device.processor)
        shapes = self._fitter(code, world, plan.case.schedule or {}).default_shapes()
        blocks = {stage: self._blocks(plan, shape)[0] for stage, shape in shapes.items()}
        return Schedule(blocks, {"time_tile": 1, **usual._asdict()})

    def candidates(self, plan: Plan, code: Code, world: World) -> Candidates:
        fitter, level = self._fitter(code, world, plan.case.schedule or {}), plan.case.autotune

        def by_stage() -> dict[str, dict[Block, str | None]]:
            shapes = {
                stage: fitter.shapes(stage)[: _SHAPES_TO_TRY[level]] for stage in code.blocked
            }
            fits = fitter.fit((stage, shape) for stage, each in shapes.items() for shape in each)
            found: dict[str, dict[Block, str | None]] = {stage: {} for stage in shapes}
            for (stage, shape), (_, objection) in fits.items():
                blocks = self._blocks(plan, shape)
                found[stage] |= dict.fromkeys(blocks[:1] if objection else blocks, objection)
            return found

        choices = _choices_to_try(fitter) if level in ("aggressive", "max") else {}
        return Candidates((), choices, blocks_are_compiled=True, by_stage=by_stage)

    def memory(self) -> QueuedMemory:
        return QueuedMemory(self._device)

    def time_loops(
        self, plan: Plan, graph: StepGraph, code: Code, domain: Domain, memory: Memory
    ) -> TimeLoops:
        assert isinstance(memory, QueuedMemory)
        return QueuedLoops(plan, graph, code.arrays, domain, memory, self._device)

    def install(
        self, graph: StepGraph, code: Code, schedule: Schedule, domain: Domain, loops: TimeLoops
    ) -> None:
        assert isinstance(loops, QueuedLoops)
        fitter = self._fitter(code, domain.world, schedule.choices)
        kernels = fitter.kernels(fitter.code.tiles(schedule.blocks))
        loops.bind_kernels(kernels)
        built = (tiled.built for each in kernels.values() for tiled in each)
        self._device.kernels = {name: r for each in built for name, r in each.resources.items()}

    def quantiser(self, plan: Plan, domain: Domain, memory: Memory) -> QuantiserKernels:
        assert isinstance(memory, QueuedMemory)
        return quantiser_on(self._device, plan, domain, memory)

    def _fitter(self, code: Code, world: World, entries: Mapping[str, object]) -> Fitter:
        assert isinstance(code, NativeCode)
        build = partial(self._device.builder.build, world=world, description=code.heading)
        processor = self._device.processor
        return Fitter(code, processor, choices_in(entries, processor), build)

    def _blocks(self, plan: Plan, shape: Tile) -> list[Block]:
        tiles = marches(shape, in_3d(plan.layout().shape, 1), self._device.processors)
        return [tile.as_block(plan.setting.ndim) for tile in tiles]


def _choices_to_try(fitter: Fitter) -> dict[str, tuple[int, ...]]:
    """A CPU has no waits for these to hide."""
    choices: dict[str, tuple[int, ...]] = {}
    if fitter.processor.copies_asynchronously:
        choices |= {"in_flight": (32, 48, 64, 0), "prefetch_planes": (0, 2)}
    if not fitter.processor.is_a_cpu:
        choices["barriers"] = (1, 2)
    if any(each.by_component for each in fitter.code.divisions.values()):
        choices["split"] = (0, 1)
    return choices
