"""Running the Operators of Devito's example solvers."""

from contextlib import nullcontext
from functools import partial
from typing import Any

import devito
import numpy as np
from numpy.typing import NDArray

from seisbench.backends.host.blocks import DEVITOS_SIZES, candidate_blocks
from seisbench.backends.protocol import Device
from seisbench.case.values import split_opt
from seisbench.compiler.devito_settings import refusing_opt
from seisbench.compiler.schedule import Candidates, Schedule, blocks_asked_for
from seisbench.errors import UnsupportedError
from seisbench.machine.world import World
from seisbench.planning.plan import Plan
from seisbench.record import Gradient
from seisbench.runtime.phases import Phases, add_to
from seisbench.workloads.reference.arrays import Arrays
from seisbench.workloads.reference.jit import DevitoJit
from seisbench.workloads.reference.operator import (
    DEVITOS_BLOCK,
    TimedOperator,
    block_arguments,
    free_communicators,
    local_array,
)
from seisbench.workloads.reference.solvers import build_operator, build_solver
from seisbench.workloads.solver.fields import SpreadField
from seisbench.workloads.solver.medium import Medium, default_perturbation
from seisbench.workloads.workload import OUTPUT_ROLES, Cost, Inputs, Timing, Workload

_LEVELS_A_STEP = 3


class ReferenceWorkload(Workload):
    """Forward, adjoint and jacobian. Each Operator runs on the Functions that it was built with."""

    def __init__(
        self, plan: Plan, device: Device, world: World, phases: Phases, inputs: Inputs
    ) -> None:
        if inputs.initial:
            raise UnsupportedError("the reference variant starts from rest; use --variant tuned")
        self.plan, self.device, self.world, self.inputs = plan, device, world, inputs
        self.jit = DevitoJit(plan, device, world)
        self.arrays = Arrays(plan, world)
        self.toolchain = self.jit.toolchain
        self._phases = phases
        with self.jit.session():
            with phases("setup"):
                level, options = split_opt(plan.case.opt or "advanced")
                opt = level, self.jit.target.options() | options
                keywords = self.jit.target.keywords
                self._solver = build_solver(plan, world, inputs.shift, opt=opt, **keywords)
            self.timed = self.build(plan.case.operator)
            self.functions = dict(self.timed.functions)
            nests = list(self.timed.block_sizes)
            blocks = dict.fromkeys(nests, DEVITOS_BLOCK) | blocks_asked_for(plan.case, nests)
            self.schedule = Schedule(blocks)
            self.prepare()
            with phases("setup"):
                self._count()

    def trial(self, steps: int) -> dict[str, float]:
        seconds: dict[str, float] = {}
        with self.jit.session():
            for done in range(0, steps, self.plan.steps):
                self.apply(self.timed, self.functions, min(steps - done, self.plan.steps))
                add_to(seconds, self.timed.nests_s())
        return seconds

    @property
    def cost(self) -> Cost:
        return self._cost

    def candidates(self) -> Candidates:
        return Candidates(candidate_blocks(self.plan, DEVITOS_SIZES, cut_rows=False))

    def execute(self) -> Timing:
        with self.jit.session():
            with self.device.drawing() as draw:
                self.run(self.timed, self.functions)
            once = {"hoisted": self.timed.once_s()}
            return Timing(self.timed.sections_s(), once, device_watts=draw.watts)

    def outputs(self) -> dict[str, SpreadField]:
        operator, functions = self.plan.case.operator, self.output_functions().items()
        last = 0 if operator == "adjoint" else self.plan.time.samples - 1
        is_gradient = operator == "jacobian_adjoint"
        return {name: self.arrays.field(f, last, is_gradient) for name, f in functions}

    def trace_norms(self) -> dict[str, float]:
        return {name: self.arrays.trace_norm(points) for name, points in self.recorded().items()}

    def traces(self) -> dict[str, NDArray[Any]]:
        found = {name: self.arrays.whole_traces(points) for name, points in self.recorded().items()}
        return {name: traces for name, traces in found.items() if traces is not None}

    def buffer_norms(self) -> dict[str, float]:
        with self.jit.session():
            return {name: float(devito.norm(f)) for name, f in self.returned().items()}

    def close(self) -> None:
        """Devito's caches and SymPy's would keep every array alive."""
        free_communicators(self._solver.model.grid)
        vars(self).clear()
        devito.clear_cache()

    def output_functions(self) -> dict[str, Any]:
        equation, roles = self.plan.equation, OUTPUT_ROLES[self.plan.case.operator]
        names = (equation.label(role, name) for role in roles for name in equation.fields())
        return {name: self.functions[name] for name in names}

    def recorded(self) -> dict[str, Any]:
        if self.plan.case.operator == "adjoint":  # the self-adjoint solver calls it src
            return {"srca": self.functions["srca" if "srca" in self.functions else "src"]}
        return {name: self.functions[name] for name in self.plan.equation.receivers()}

    def returned(self) -> dict[str, Any]:
        """What `benchmark.py` takes the norms of, which leaves out vectors and tensors."""
        return {
            **self.recorded(),
            **(self.output_functions() if self.plan.equation.second_order else {}),
        }

    def prepare(self) -> None:
        """Give the Operator its inputs."""
        plan, given = self.plan, self.inputs
        with self._phases("setup"):
            if plan.case.operator == "adjoint":
                data = given.data["rec"] if given.data else self.wavelet()[::-1]
                self.arrays.set_traces(self.functions["rec"], data)
            else:
                self.arrays.set_traces(self.functions["src"], self.wavelet())
            if plan.case.operator == "jacobian":
                change = given.perturbation or default_perturbation(plan)
                changes = partial(Medium(plan.equation, plan.model).changes, change)
                self.arrays.fill({self.parameter(): self.functions["dm"]}, changes)

    def wavelet(self) -> NDArray[Any]:
        given = self.inputs.wavelet
        return (self.plan.wavelet if given is None else given)[:, None]

    def parameter(self) -> str:
        (name,) = self.plan.equation.parameters({"vp": np.ones(1)})
        return name

    def build(self, operator: str, **options: Any) -> TimedOperator:
        with self._phases("lowering"):
            with nullcontext() if self.plan.case.opt == "advanced" else refusing_opt():
                built = build_operator(self._solver, operator, **options)
            timed = TimedOperator(built)
        with self._phases("compiling"):
            timed.compile()
        return timed

    def run(self, operator: TimedOperator, functions: dict[str, Any]) -> None:
        """Zero what the Operator writes, and take all the steps."""
        for name in functions.keys() & operator.written:
            self.jit.memory.zero(local_array(functions[name]))
        self.apply(operator, functions, self.plan.steps)

    def apply(self, operator: TimedOperator, functions: dict[str, Any], steps: int) -> None:
        arguments = self._arguments(operator, functions, steps)
        given = {name: arguments.get(name, f) for name, f in operator.functions.items()}
        sizes = {name: local_array(function).nbytes for name, function in given.items()}
        with self.jit.target.applying(sizes, operator.written, operator.untimed_s):
            operator.apply(arguments)

    def _arguments(
        self, operator: TimedOperator, functions: dict[str, Any], steps: int
    ) -> dict[str, Any]:
        first, threads = self.plan.time.first, self.device.team.placement.threads
        return {
            **{name: f for name, f in functions.items() if f is not operator.functions[name]},
            **block_arguments(operator.block_sizes, self.schedule.blocks, self.arrays.local_shape),
            **self.jit.target.arguments,
            "dt": self.plan.dt,
            "time_m": first,
            "time_M": first + steps - 1,
            "nthreads": threads,
            "nthreads_nonaffine": threads,
            "nthreads_nested": 1,
        }

    def _count(self) -> None:
        plan, allgather = self.plan, self.world.allgather
        arguments = self._arguments(self.timed, self.functions, plan.steps)
        flops, values, temporary_bytes = self.timed.counts(arguments)
        updates, itemsize = plan.points * plan.steps, np.dtype(plan.case.dtype).itemsize
        self._cost = Cost(
            sum(allgather(flops)) / updates, sum(allgather(values)) * itemsize / updates
        )
        grids = [f for f in self.functions.values() if f.is_Function and f.grid]
        self.working_set_bytes = temporary_bytes + sum(
            local_array(f)[: _LEVELS_A_STEP if f.is_TimeFunction else None].nbytes for f in grids
        )


class ReferenceGradient(ReferenceWorkload):
    """A forward run that keeps every time level, then the Operator that `benchmark.py` times."""

    def prepare(self) -> None:
        equation = self.plan.equation
        self._forward = self.build("forward", save=True)
        given = self._forward.functions
        self._history = {
            equation.label("background", name): given[equation.label("forward", name)]
            for name in equation.fields()
        }
        self.functions.update(self._history, rec=given["rec"])
        with self._phases("setup"):
            self.arrays.set_traces(given["src"], self.wavelet())

    def execute(self) -> Timing:
        with self.jit.session(), self.device.drawing() as draw:
            self.run(self._forward, self._forward.functions)
            if self.inputs.data:
                self._modelled = self.arrays.whole_traces(self.functions["rec"])
                self.arrays.set_traces(self.functions["rec"], self.inputs.data["rec"])
            self.run(self.timed, self.functions)
        sections = self.timed.sections_s()
        held = sum(local_array(function).nbytes for function in self._history.values())
        gradient = Gradient(
            strategy="history",
            forward_s=sum(self._forward.sections_s().values()),
            recompute_s=0.0,
            backward_s=sum(sections.values()),
            recompute_factor=1.0,
            bytes_held=sum(self.world.allgather(held)),
        )
        once = {"hoisted": self._forward.once_s() + self.timed.once_s()}
        return Timing(sections, once, gradient, draw.watts)

    def forward_norms(self) -> dict[str, float]:
        last, equation = self.plan.time.samples - 1, self.plan.equation
        histories = {n: self._history[equation.label("background", n)] for n in equation.fields()}
        return {name: self.arrays.field(f, last, False).norm() for name, f in histories.items()}

    def output_functions(self) -> dict[str, Any]:
        name = self.plan.equation.label("gradient", self.parameter())
        return {name: self.functions[name]}

    def recorded(self) -> dict[str, Any]:
        return {}

    def traces(self) -> dict[str, NDArray[Any]]:
        modelled = (
            self._modelled if self.inputs.data else self.arrays.whole_traces(self.functions["rec"])
        )
        return {} if modelled is None else {"rec": modelled}

    def returned(self) -> dict[str, Any]:
        if self.plan.case.problem != "acoustic_sa":
            return self.output_functions()
        return {**self.output_functions(), "u": self.functions["u0"], "du": self.functions["du"]}
