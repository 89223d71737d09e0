"""Running the Operators of Devito's example solvers."""

from typing import Any

import devito
import numpy as np
from devito.exceptions import InvalidOperator
from numpy.typing import NDArray

from seisbench.backend.device.device import drawing
from seisbench.backend.devito_jit import DevitoJit
from seisbench.backend.devito_operator import TimedOperator, free_communicators, local_array
from seisbench.backend.memory import Memory
from seisbench.backend.runtime import Runtime
from seisbench.errors import InputError, UnsupportedError
from seisbench.measure.inputs import default_perturbation
from seisbench.measure.phases import Phases, add_to
from seisbench.measure.reference.arrays import Arrays
from seisbench.measure.reference.blocking import DEVITOS_BLOCK_SIZE, block_arguments, opt_for
from seisbench.measure.reference.solvers import build_operator, build_solver
from seisbench.measure.runner import Cost, Inputs, Runner, Timing
from seisbench.physics.equation import Role
from seisbench.planning.plan import Plan
from seisbench.record import Gradient

_ROLES: dict[str, tuple[Role, ...]] = {
    "forward": ("forward",),
    "adjoint": ("adjoint",),
    "jacobian": ("background", "perturbed"),
}
_LEVELS_A_STEP = 3


class ReferenceRunner(Runner):
    """Forward, adjoint and jacobian. Each Operator runs on the Functions that it was built with."""

    def __init__(self, plan: Plan, runtime: Runtime, phases: Phases, inputs: Inputs) -> None:
        if inputs.initial:
            raise UnsupportedError("the reference variant starts from rest; use --variant tuned")
        self.plan, self.runtime, self.inputs = plan, runtime, inputs
        self.jit = DevitoJit(plan.case, runtime)
        self.arrays = Arrays(plan, runtime.world)
        self.memory = Memory(runtime, align_owned=False)
        self.compiler = self.jit.toolchain.version
        self.compiler_flags = self.jit.toolchain.description
        self._phases = phases
        with self.jit.session():
            with phases("setup"):
                options = {"opt": opt_for(plan), **self.jit.target}
                self._solver = build_solver(plan, runtime.world, inputs.shift, **options)
            self.timed = self.build(plan.case.operator)
            self.functions = dict(self.timed.functions)
            self.blocks = dict.fromkeys(self.timed.block_sizes, (DEVITOS_BLOCK_SIZE,) * 2)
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

    def execute(self) -> Timing:
        with self.jit.session(), drawing(self.runtime.gpu) as draw:
            self.run(self.timed, self.functions)
        once = {"hoisted": self.timed.once_s()}
        return Timing(self.timed.sections_s(), once, gpu_watts=draw.watts)

    def field_norms(self) -> dict[str, float]:
        last = self._last_level()
        return {name: self.arrays.field_norm(f, last) for name, f in self.outputs().items()}

    def trace_norms(self) -> dict[str, float]:
        return {name: self.arrays.trace_norm(points) for name, points in self.recorded().items()}

    def traces(self) -> dict[str, NDArray[Any]]:
        found = {name: self.arrays.whole_traces(points) for name, points in self.recorded().items()}
        return {name: traces for name, traces in found.items() if traces is not None}

    def fields(self) -> dict[str, NDArray[Any]]:
        last = self._last_level()
        found = {name: self.arrays.whole_field(f, last) for name, f in self.outputs().items()}
        return {name: field for name, field in found.items() if field is not None}

    def buffer_norms(self) -> dict[str, float]:
        with self.jit.session():
            return {name: float(devito.norm(f)) for name, f in self.returned().items()}

    def close(self) -> None:
        """Devito's caches and SymPy's would keep every array alive."""
        free_communicators(self._solver.model.grid)
        vars(self).clear()
        devito.clear_cache()

    def outputs(self) -> dict[str, Any]:
        equation, roles = self.plan.equation, _ROLES[self.plan.case.operator]
        names = (equation.label(role, name) for role in roles for name in equation.fields())
        return {name: self.functions[name] for name in names}

    def recorded(self) -> dict[str, Any]:
        if self.plan.case.operator == "adjoint":  # the self-adjoint solver calls it src
            return {"srca": self.functions["srca" if "srca" in self.functions else "src"]}
        return {name: self.functions[name] for name in self.plan.equation.receivers()}

    def returned(self) -> dict[str, Any]:
        """What `benchmark.py` takes the norms of, which leaves out vectors and tensors."""
        return {**self.recorded(), **(self.outputs() if self.plan.equation.second_order else {})}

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
                pattern, name = given.perturbation or default_perturbation(plan), self.parameter()
                self.arrays.fill(
                    {name: self.functions["dm"]}, lambda box: {name: pattern(name, box)}
                )

    def wavelet(self) -> NDArray[Any]:
        given = self.inputs.wavelet
        return (self.plan.time.wavelet(self.plan.case.f0) if given is None else given)[:, None]

    def parameter(self) -> str:
        (name,) = self.plan.equation.parameters({"vp": np.ones(1)})
        return name

    def build(self, operator: str, **options: Any) -> TimedOperator:
        with self._phases("lowering"):
            try:
                built = TimedOperator(build_operator(self._solver, operator, **options))
            except (InvalidOperator, ValueError, TypeError) as error:
                if self.plan.case.opt == "advanced":
                    raise
                raise InputError(f"Devito refuses --opt: {error}") from None
        with self._phases("compiling"):
            built.compile()
        return built

    def run(self, operator: TimedOperator, functions: dict[str, Any]) -> None:
        """All steps, from rest."""
        for name in functions.keys() & operator.written:
            self.memory.zero(local_array(functions[name]))
        self.apply(operator, functions, self.plan.steps)

    def apply(self, operator: TimedOperator, functions: dict[str, Any], steps: int) -> None:
        arguments = self._arguments(operator, functions, steps)
        if self.jit.device:
            self.jit.device.apply(operator, arguments)
        else:
            operator.apply(arguments)

    def _arguments(
        self, operator: TimedOperator, functions: dict[str, Any], steps: int
    ) -> dict[str, Any]:
        first, threads = self.plan.time.first, self.runtime.placement.threads
        return {
            **{name: f for name, f in functions.items() if f is not operator.functions[name]},
            **block_arguments(operator.block_sizes, self.blocks, self.arrays.local_shape),
            "dt": self.plan.dt,
            "time_m": first,
            "time_M": first + steps - 1,
            "nthreads": threads,
            "nthreads_nonaffine": threads,
            "nthreads_nested": 1,
        }

    def _count(self) -> None:
        plan, allgather = self.plan, self.runtime.world.allgather
        arguments = self._arguments(self.timed, self.functions, plan.steps)
        flops, values, temporary_bytes = self.timed.counts(arguments)
        updates, itemsize = plan.points * plan.steps, np.dtype(plan.case.dtype).itemsize
        self.cost = Cost(
            sum(allgather(flops)) / updates, sum(allgather(values)) * itemsize / updates
        )
        grids = [f for f in self.functions.values() if f.is_Function and f.grid]
        self.working_set_bytes = temporary_bytes + sum(
            local_array(f)[: _LEVELS_A_STEP if f.is_TimeFunction else None].nbytes for f in grids
        )

    def _last_level(self) -> int:
        return 0 if self.plan.case.operator == "adjoint" else self.plan.time.samples - 1


class ReferenceGradientRunner(ReferenceRunner):
    """A forward run that keeps every time level, then the Operator that `benchmark.py` times."""

    def prepare(self) -> None:
        equation = self.plan.equation
        self._forward = self.build("forward", save=True)
        given = self._forward.functions
        self._history = {equation.label("background", f): given[f] for f in equation.fields()}
        self.functions.update(self._history, rec=given["rec"])
        with self._phases("setup"):
            self.arrays.set_traces(given["src"], self.wavelet())

    def execute(self) -> Timing:
        with self.jit.session(), drawing(self.runtime.gpu) as draw:
            self.run(self._forward, self._forward.functions)
            if self.inputs.data:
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
            bytes_held=sum(self.runtime.world.allgather(held)),
        )
        once = {"hoisted": self._forward.once_s() + self.timed.once_s()}
        return Timing(sections, once, gradient, draw.watts)

    def outputs(self) -> dict[str, Any]:
        name = self.plan.equation.label("gradient", self.parameter())
        return {name: self.functions[name]}

    def recorded(self) -> dict[str, Any]:
        return {}

    def returned(self) -> dict[str, Any]:
        if self.plan.case.problem != "acoustic_sa":
            return self.outputs()
        return {**self.outputs(), "u": self.functions["u0"], "du": self.functions["du"]}
