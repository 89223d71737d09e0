"""The tuned variant: seisbench's own kernels on one rank's slab."""

import ctypes
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from seisbench.backend import program
from seisbench.backend.build import library_for, program_for
from seisbench.backend.device.device import drawing
from seisbench.backend.device.kernel import DeviceKernel
from seisbench.backend.device.memory import DeviceMemory
from seisbench.backend.domain import Domain
from seisbench.backend.kernel import Kernel
from seisbench.backend.memory import Memory
from seisbench.backend.runtime import Runtime
from seisbench.errors import InputError
from seisbench.measure.blocks import default_blocks
from seisbench.measure.inputs import default_perturbation
from seisbench.measure.medium import Medium
from seisbench.measure.phases import Phases, add_to
from seisbench.measure.runner import Cost, Inputs, Runner, Timing
from seisbench.measure.traces import Traces
from seisbench.physics.equation import LinearisedEquation, Role
from seisbench.planning.layout import Layout
from seisbench.planning.plan import Plan

_OUTPUTS: dict[str, dict[str, Role]] = {
    "forward": {program.FORWARD: "forward"},
    "adjoint": {program.ADJOINT: "adjoint"},
    "jacobian": {program.FORWARD: "background", program.PERTURBED: "perturbed"},
}
_SET_ONCE = (program.COEFFICIENT, program.PERTURBATION, program.PROFILE)
_CHANGED_BY_A_RUN = (program.FORWARD, program.PERTURBED, program.ADJOINT, program.IMAGE)


class TunedRunner(Runner):
    """Forward, adjoint and jacobian, each of which is one time loop."""

    def __init__(self, plan: Plan, runtime: Runtime, phases: Phases, inputs: Inputs) -> None:
        self.plan, self.runtime, self.inputs = plan, runtime, inputs
        self.equation = cast(LinearisedEquation, plan.equation)
        self.domain = Domain(plan, runtime.world)
        with phases("lowering"):
            self.program = runtime.world.from_root(lambda: program_for(plan))
        with phases("compiling"):
            library = self.compile(self.program.source)
        gpu = runtime.gpu
        self.memory = DeviceMemory(gpu) if gpu else Memory(runtime, not plan.devito_loops)
        parts = (plan, self.domain, self.program, library, self.memory)
        self.kernel = DeviceKernel(*parts, gpu) if gpu else Kernel(*parts)
        self.medium = Medium(plan, self.domain, inputs.shift)
        with phases("setup"), runtime.threads():
            self._set_up()

        nests = self.program.nests
        self.blocks = {nest.name: default_blocks(plan) for nest in nests if nest.has_blocks}
        self.cost = self.cost_of({plan.case.operator: 1})
        grids = [name for name in self.program.arrays if not name.startswith(program.PROFILE)]
        self.working_set_bytes = len(grids) * self.domain.layout.nbytes
        self.compiler = runtime.toolchain.version
        self.compiler_flags = runtime.toolchain.description

    def compile(self, source: str) -> ctypes.CDLL:
        """`program.source`, or an edit of it."""
        return library_for(self.plan, source, self.domain.layout, self.runtime)

    def trial(self, steps: int) -> dict[str, float]:
        self.kernel.set_blocks(self.blocks)
        seconds: dict[str, float] = {}
        with self.runtime.threads():
            for _ in range(steps):
                for loop in dict.fromkeys(nest.loop for nest in self.program.nests):
                    add_to(seconds, self.kernel.call(loop, 0, 1))
        return seconds

    def execute(self) -> Timing:
        with self.runtime.threads():
            self.reset()
            with drawing(self.runtime.gpu) as draw:
                self.runtime.world.barrier()
                timers = self.kernel.call(self.plan.case.operator, 0, self.plan.steps)
        self.ports.complete()
        self.memory.download(self.outputs())
        return Timing(self.sections(timers), gpu_watts=draw.watts)

    def field_norms(self) -> dict[str, float]:
        return {label: self.domain.norm(array) for label, array in self.outputs().items()}

    def trace_norms(self) -> dict[str, float]:
        return self.ports.norms()

    def traces(self) -> dict[str, NDArray[Any]]:
        return self.ports.whole()

    def fields(self) -> dict[str, NDArray[Any]]:
        found = {label: self.domain.whole(array) for label, array in self.outputs().items()}
        return {label: field for label, field in found.items() if field is not None}

    def close(self) -> None:
        self.memory.close()

    def outputs(self) -> dict[str, NDArray[Any]]:
        return {
            self.equation.label(role, name): self.kernel.array(prefix + name)
            for prefix, role in _OUTPUTS[self.plan.case.operator].items()
            for name in self.equation.fields()
        }

    def named(self, prefix: str) -> dict[str, NDArray[Any]]:
        """The arrays of one kind, by the equation's names for them."""
        names = (name for name in self.program.arrays if name.startswith(prefix))
        return {name.removeprefix(prefix): self.kernel.array(name) for name in names}

    def allocate(self) -> NDArray[Any]:
        return self.memory.allocate(self.domain.layout, self.plan.case.dtype)

    def reset(self) -> None:
        self.kernel.set_blocks(self.blocks)
        for name in self.program.arrays:
            if name.startswith(_CHANGED_BY_A_RUN):
                self.memory.zero(self.kernel.array(name))
                if self.inputs.initial and not name.startswith(program.IMAGE):
                    self._start(name)
        for name in self.ports.recorded:
            self.memory.zero(self.ports.tables[name])

    def sections(self, timers: Mapping[str, float]) -> dict[str, float]:
        nests = {nest.name for nest in self.program.nests}
        others = {name: seconds for name, seconds in timers.items() if name not in nests}
        return {"stencil": sum(timers.get(name, 0.0) for name in nests), **others}

    def cost_of(self, passes: Mapping[str, float]) -> Cost:
        """From how many times each time loop goes through the steps."""
        nests = [(nest, passes.get(nest.loop, 0)) for nest in self.program.nests]
        streams = sum(nest.streams * times for nest, times in nests)
        return Cost(
            sum(n.flops * times for n, times in nests), streams * self.domain.layout.itemsize
        )

    def _start(self, name: str) -> None:
        initial = self.inputs.initial
        assert initial
        arrays = {name: self.kernel.array(name)}
        self.medium.fill(arrays, lambda box: {name: initial(name, box)}, False)
        self.memory.upload(arrays)

    def _set_up(self) -> None:
        in_history = self.program.memos if self.plan.checkpointing else ()
        for name in self.program.arrays:
            if name.startswith(program.PROFILE):
                self._bind_profile(name)
            elif name not in in_history:
                self.kernel.bind(name, self.allocate(), self.domain.layout)
        equation, medium = self.equation, self.medium
        coefficients = self.named(program.COEFFICIENT)
        self.medium.fill(coefficients, lambda box: equation.coefficients(medium.read(box)), True)
        if self.plan.case.operator == "jacobian":
            pattern = self.inputs.perturbation or default_perturbation(self.plan)
            self.medium.fill(
                self.named(program.PERTURBATION),
                lambda box: equation.perturb(medium.read(box), medium.changes(pattern, box)),
                True,
            )
        fixed = (name for name in self.program.arrays if name.startswith(_SET_ONCE))
        self.memory.upload({name: self.kernel.array(name) for name in fixed})
        self._set_up_ports(coefficients)

    def _set_up_ports(self, coefficients: Mapping[str, NDArray[Any]]) -> None:
        plan, given = self.plan, self.inputs
        self.ports = Traces(
            plan, self.domain, self.program.ports, coefficients.__getitem__, self.memory
        )
        self.kernel.bind_ports(self.ports.structs())
        wavelet = plan.time.wavelet(plan.case.f0) if given.wavelet is None else given.wavelet
        if plan.case.operator == "adjoint":
            self.ports.set(
                given.data
                or dict.fromkeys(self.ports.tables.keys() - {"srca"}, wavelet[::-1, None])
            )
        else:
            self.ports.set({"src": wavelet[:, None]})

    def _bind_profile(self, name: str) -> None:
        key, _, digit = name.removeprefix(program.PROFILE).rpartition("_")
        own, halo = self.domain.box[int(digit)], self.domain.layout.halo
        profiles = self.equation.profiles(int(digit), np.arange(own.start - halo, own.stop + halo))
        if key not in profiles:
            raise InputError(f"the equation reads a profile {key!r} that it never computes")
        layout = Layout((len(own),), halo, self.domain.layout.itemsize)
        array = self.memory.allocate(layout, self.plan.case.dtype)
        array[: len(own) + 2 * halo] = profiles[key]
        self.kernel.bind(name, array, layout)
