"""The tuned variant as a workload: a propagator, given the plan's model and shot."""

import dataclasses
import math
import time
from collections import Counter
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from seisbench.backends.protocol import Backend
from seisbench.compiler.arrays import ArrayRole, share_of_grid
from seisbench.compiler.calls import BETWEEN_SNAPSHOTS, loops_of_call
from seisbench.compiler.graph import Stage
from seisbench.compiler.schedule import Candidates, Schedule
from seisbench.compiler.time_tiles import width_of
from seisbench.machine.world import World
from seisbench.planning.plan import Plan
from seisbench.runtime.phases import Phases, add_to
from seisbench.runtime.time_loop import HALO_TIMERS
from seisbench.workloads.solver.fields import SpreadField
from seisbench.workloads.solver.medium import Blend, default_perturbation
from seisbench.workloads.solver.propagator import Propagator, Timers
from seisbench.workloads.solver.traces import Shot
from seisbench.workloads.workload import OUTPUT_ROLES, Cost, Inputs, Timing, Workload

if TYPE_CHECKING:
    from seisbench.workloads.solver.gradient import Data

_ARRAYS = {
    "forward": ArrayRole.FORWARD,
    "background": ArrayRole.FORWARD,
    "adjoint": ArrayRole.ADJOINT,
    "perturbed": ArrayRole.PERTURBED,
}


def tuned_workload(
    plan: Plan, backend: Backend, world: World, phases: Phases, inputs: Inputs
) -> Workload:
    plan = plan.one_window().on_device(backend.device.room_bytes)
    kind = TunedGradient if plan.checkpointing else TunedWorkload
    return kind(plan, backend, world, phases, inputs)


class TunedWorkload(Workload):
    """Forward, adjoint and jacobian, each of which is one time loop."""

    propagator: Propagator

    def __init__(
        self, plan: Plan, backend: Backend, world: World, phases: Phases, inputs: Inputs
    ) -> None:
        self.plan, self.inputs, self.device = plan, inputs, backend.device
        self.propagator = propagator = Propagator(plan, backend, world, phases)
        with phases("setup"):
            operator = plan.case.operator
            propagator.set_model(plan.model, inputs.shift)
            propagator.set_shot(dataclasses.replace(Shot.of(plan), firing=inputs.firing(plan)))
            if operator == "jacobian":
                propagator.set_perturbation(inputs.perturbation or default_perturbation(plan))
            if operator == "adjoint":
                propagator.traces.set_data(inputs.sent_back(plan, propagator.traces.fed))

        self.schedule = propagator.schedule
        self._passes = {"reverse" if plan.checkpointing else plan.case.operator: 1.0}
        """How many times the calls of each time loop go through the steps."""
        grids = (array for array in propagator.code.arrays if array.axis is None)
        self.working_set_bytes = sum(propagator.domain.layout_of(a).nbytes for a in grids)
        self.toolchain, self.backend_name = backend.device.toolchain, backend.name
        plain = propagator.graph.loops["forward" if plan.checkpointing else plan.case.operator]
        self.step_flops = sum(self._cost_of(stage)[0] for stage in plain.stages)

    def candidates(self) -> Candidates:
        return self.propagator.candidates()

    def use(self, schedule: Schedule) -> None:
        self.propagator.use(schedule)
        self.schedule = self.propagator.schedule

    def trial(self, steps: int) -> dict[str, float]:
        """It takes whole time tiles, and gives the seconds of `steps` of their steps."""
        propagator, seconds = self.propagator, Timers()
        length = min(self.schedule.choices["time_tile"], *propagator.longest_calls.values())
        calls = math.ceil(steps / length)
        with propagator.team.threads():
            for loop, share in [*self._trial_shares(length).items()] * calls:
                weight = share * steps / (calls * length)
                timers = propagator.take_steps(loop, range(length))
                add_to(seconds, {timer: weight * each for timer, each in timers.items()})
        return seconds

    def execute(self) -> Timing:
        propagator = self.propagator
        with propagator.team.threads():
            propagator.reset(self.inputs.initial)
            propagator.loops.traffic.clear()
            with self.device.drawing() as draw:
                propagator.world.barrier()
                timers = propagator.take_steps(self.plan.case.operator, range(self.plan.steps))
        self.traffic = propagator.loops.traffic.copy()
        propagator.traces.complete()
        for role in OUTPUT_ROLES[self.plan.case.operator]:
            held, label = propagator.buffers(_ARRAYS[role]), self.plan.equation.label
            names = (name for name in self.plan.equation.fields() if name in held)
            propagator.memory.download({label(role, name): held[name] for name in names})
        return self.timing(timers, device_watts=draw.watts)

    def outputs(self) -> dict[str, SpreadField]:
        equation, fields = self.plan.equation, dict[str, SpreadField]()
        for role in OUTPUT_ROLES[self.plan.case.operator]:
            shown = self.propagator.shown(_ARRAYS[role])
            fields |= {equation.label(role, name): field for name, field in shown.items()}
        return fields

    def trace_norms(self) -> dict[str, float]:
        return self.propagator.traces.norms()

    def traces(self) -> dict[str, NDArray[Any]]:
        return self.propagator.traces.whole()

    def close(self) -> None:
        self.propagator.close()

    def timing(self, timers: Timers, **more: Any) -> Timing:
        others = dict(timers)
        stencil = sum(others.pop(stage.name) for stage in self.propagator.graph.stages)
        halo = {name: others.pop(name) for name in HALO_TIMERS}
        sections = {"stencil": stencil, **others, "halo": sum(halo.values())}
        return Timing(sections, halo_s=halo, **more)

    @property
    def cost(self) -> Cost:
        propagator, flops, streams = self.propagator, 0.0, 0.0
        for called, times in self._passes.items():
            steps = propagator.longest_calls[called]
            counts = Counter(loops_of_call(called, steps, self.plan.case.snapshot_every))
            apart = 0.0
            for loop, count in counts.items():
                for stage in propagator.graph.loops[loop].stages:
                    own = self._cost_of(stage)
                    flops += times * count / steps * own[0]
                    apart += count / steps * own[1]
            streams += times * (propagator.loops.streams_a_step(called, steps) or apart)
        return Cost(flops, streams * propagator.domain.layout.itemsize)

    def _cost_of(self, stage: Stage) -> tuple[float, float]:
        """Its operations and streams for each point of the grid. A folded face adds its slabs."""
        code, shape = self.propagator.code, self.plan.setting.shape
        share = share_of_grid(stage.region, shape)
        flops, streams = share * code.flops[stage.name], share * code.streams[stage.name]
        # A back end counts each array once, however wide it is.
        arrays, dtype = (*stage.reads, *stage.update.values), self.plan.case.dtype
        streams += share * sum(width_of(array, dtype) - 1 for array in arrays)
        for face in stage.faces:
            share = share_of_grid(face.region, shape)
            flops += share * face.flops
            streams += share * sum(array.is_slab for array in (*face.reads, *face.update.values))
        return flops, streams

    def _trial_shares(self, length: int) -> dict[str, float]:
        """The loops that a trial calls for so many steps, and the weight of each.

        A call that starts with a snapshot may have more than its share, and plain steps make up.
        """
        every = self.plan.case.snapshot_every
        if every == 1:
            return {name: 1.0 for name, loop in self.propagator.graph.loops.items() if loop.stages}
        mixed = length / (every * math.ceil(length / every))
        plain = dict.fromkeys(BETWEEN_SNAPSHOTS.values(), 1 - mixed) if mixed < 1 else {}
        return dict.fromkeys(BETWEEN_SNAPSHOTS, mixed) | plain


class TunedGradient(TunedWorkload):
    def __init__(
        self, plan: Plan, backend: Backend, world: World, phases: Phases, inputs: Inputs
    ) -> None:
        # Other operators start sooner without checkpoint_schedules, which loads Numba if it can.
        from seisbench.workloads.solver.gradient import AdjointState

        super().__init__(plan, backend, world, phases, inputs)
        assert plan.checkpointing
        try:
            with phases("setup"):
                self._adjoint_state = AdjointState(self.propagator, plan.checkpointing)
        except BaseException:
            self.propagator.close()  # or MPI's complaints of open requests would bury the error
            raise

    def execute(self, data: "Data | None" = None, blend: Blend | None = None) -> Timing:
        """`data` takes the place of the inputs' own."""
        propagator = self.propagator
        propagator.reset(self.inputs.initial)
        with self.device.drawing() as draw:
            propagator.world.barrier()
            passes = self._adjoint_state.correlate(data or self.inputs.data)
        self.traffic = propagator.loops.traffic.copy()
        start = time.perf_counter()
        self._adjoint_state.finish(blend)
        finishing = time.perf_counter() - start

        again = (+passes.recomputed_steps).items()
        self._passes = {"reverse": 1.0} | {loop: steps / self.plan.steps for loop, steps in again}
        gradient = self._adjoint_state.summary(passes, finishing)
        add_to(passes.backward, passes.recompute)
        once_s = {"gradient": finishing}
        return self.timing(
            passes.backward, once_s=once_s, gradient=gradient, device_watts=draw.watts
        )

    def outputs(self) -> dict[str, SpreadField]:
        gradients = self._adjoint_state.gradients.items()
        return {self.plan.equation.label("gradient", name): field for name, field in gradients}

    def forward_norms(self) -> dict[str, float]:
        return self._adjoint_state.forward_norms

    def trace_norms(self) -> dict[str, float]:
        return {}

    def traces(self) -> dict[str, NDArray[Any]]:
        return self._adjoint_state.modelled_traces()

    def close(self) -> None:
        self._adjoint_state.close()
        super().close()
