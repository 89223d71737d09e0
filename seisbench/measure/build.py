"""The workload for a plan."""

from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.typing import NDArray

from seisbench.backends.opening import open_backend
from seisbench.backends.protocol import Backend
from seisbench.errors import CannotRunError
from seisbench.planning.memory import PROCESS_BYTES
from seisbench.planning.plan import Plan, with_memory
from seisbench.reference import reference_workload
from seisbench.runtime.phases import Phases
from seisbench.runtime.world import World
from seisbench.solver.tuned import TunedGradient, TunedWorkload
from seisbench.solver.workload import Inputs, Workload
from seisbench.text import size

NO_INPUTS = Inputs()


@dataclass(frozen=True)
class Answer:
    """Whole traces and whole padded grids on rank 0; both are empty elsewhere."""

    traces: dict[str, NDArray[Any]]
    fields: dict[str, NDArray[Any]]


def build_workload(
    plan: Plan, backend: Backend, world: World, phases: Phases, inputs: Inputs = NO_INPUTS
) -> Workload:
    if plan.case.variant == "reference":
        return reference_workload(plan, backend.device, world, phases, inputs)
    if backend.device.room_bytes is not None:
        plan = _fitted(plan, backend.device.room_bytes, world)
    kind = TunedGradient if plan.checkpointing else TunedWorkload
    return kind(plan, backend, world, phases, inputs)


def _fitted(plan: Plan, room: int, world: World) -> Plan:
    """The plan with a gradient's checkpoints divided anew, for the device's own memory."""
    if plan.checkpointing:
        plan = world.from_root(partial(with_memory, plan, world.nodes, room=room))
    need = plan.memory_bytes // plan.ranks - PROCESS_BYTES - plan.scratch_bytes - plan.spilled_bytes
    if need > room:
        raise CannotRunError(
            f"this case needs about {size(need)} a rank on a GPU that has {size(room)} for it; "
            "use a smaller grid or more GPUs"
        )
    return plan


def solve(plan: Plan, world: World, inputs: Inputs = NO_INPUTS) -> Answer:
    """Run once, untuned and untimed, for the answer alone. For small grids."""
    backend = open_backend(plan.case, world)
    with closing(build_workload(plan, backend, world, Phases(), inputs)) as workload:
        workload.execute()
        return Answer(workload.traces(), workload.fields())
