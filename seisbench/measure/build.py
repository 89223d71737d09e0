"""The runner for a plan."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.typing import NDArray

from seisbench.backend.device.device import Device
from seisbench.backend.runtime import Runtime
from seisbench.errors import CannotRunError
from seisbench.measure.blocks import explicit_blocks
from seisbench.measure.phases import Phases
from seisbench.measure.runner import Inputs, Runner
from seisbench.measure.tuned import TunedRunner
from seisbench.planning.memory import PROCESS_BYTES
from seisbench.planning.plan import Plan, with_memory
from seisbench.runtime.world import World
from seisbench.text import size

_DEFAULT_INPUTS = Inputs()


@dataclass(frozen=True)
class Answer:
    """Whole, on rank 0; empty elsewhere."""

    traces: dict[str, NDArray[Any]]
    fields: dict[str, NDArray[Any]]


def build_runner(
    plan: Plan, runtime: Runtime, phases: Phases, inputs: Inputs = _DEFAULT_INPUTS
) -> Runner:
    runner: Runner
    if runtime.gpu:
        plan = _fitted(plan, runtime.gpu, runtime.world)
    if plan.case.variant == "reference":
        from seisbench.measure.reference import reference_runner

        runner = reference_runner(plan, runtime, phases, inputs)
    elif plan.checkpointing:
        from seisbench.measure.gradient import GradientRunner

        runner = GradientRunner(plan, runtime, phases, inputs)
    else:
        runner = TunedRunner(plan, runtime, phases, inputs)
    if plan.case.block_shape:
        runner.blocks = explicit_blocks(plan.case.block_shape, list(runner.blocks))
    return runner


def _fitted(plan: Plan, gpu: Device, world: World) -> Plan:
    """With a gradient's checkpoints divided anew, for the device's memory."""
    room = gpu.room_bytes()
    if room is None:
        return plan
    if plan.checkpointing:
        plan = world.from_root(partial(with_memory, plan, world.nodes, max(room, 1)))
    need = plan.memory_bytes // plan.ranks - PROCESS_BYTES
    if plan.case.variant == "tuned" and need > room:
        raise CannotRunError(
            f"this case needs about {size(need)} a rank on a GPU that has {size(room)} for it; "
            "use a smaller grid or more GPUs"
        )
    return plan


def solve(plan: Plan, world: World, inputs: Inputs = _DEFAULT_INPUTS) -> Answer:
    """Run once, untuned and untimed, for the answer alone. For small grids."""
    runner = build_runner(plan, Runtime(plan.case, world), Phases(), inputs)
    try:
        runner.execute()
        return Answer(runner.traces(), runner.fields())
    finally:
        runner.close()
