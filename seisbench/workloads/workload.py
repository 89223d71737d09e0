"""What `measure/` needs of a variant, so that all are tuned, timed and judged alike."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from seisbench.backends.protocol import Device
from seisbench.compiler.schedule import Candidates, Schedule
from seisbench.earth.model import Array
from seisbench.machine.toolchain import Toolchain
from seisbench.physics.equation import Role
from seisbench.planning.firing import Firing
from seisbench.planning.plan import Plan
from seisbench.record import Gradient
from seisbench.runtime.halos import Traffic
from seisbench.workloads.solver.fields import SpreadField
from seisbench.workloads.solver.medium import Change, Pattern
from seisbench.workloads.solver.propagator import Propagator

OUTPUT_ROLES: dict[str, tuple[Role, ...]] = {
    "forward": ("forward",),
    "adjoint": ("adjoint",),
    "jacobian": ("background", "perturbed"),
}
"""The wavefields that each operator gives. Its sources feed the first."""


@dataclass(frozen=True)
class Inputs:
    """What drives an operator, where it is not what the plan and `benchmark.py` would give it."""

    wavelet: Array | None = None
    """It has one value for each sample of a trace."""
    data: Mapping[str, Array] | None = None
    """What an adjoint or a gradient sends back: by kind of trace, (sample, receiver)."""
    perturbation: Change | None = None
    """What a jacobian is applied to."""
    shift: Change | None = None
    """What is added to the model's parameters."""
    initial: Pattern | None = None
    """The state that the run starts from, by wavefield array. It precedes any lead-in."""

    def injected(self, plan: Plan) -> Array:
        """The source's value for each row of its table."""
        if self.wavelet is None:
            return plan.wavelet
        return plan.time.to_source()(self.wavelet[:, None])[:, 0]

    def firing(self, plan: Plan) -> Firing:
        return plan.firings_of(self.injected(plan))[0]

    def sent_back(self, plan: Plan, kinds: Iterable[str]) -> Mapping[str, Array]:
        """An adjoint's data, or else one trace of each kind: the wavelet, reversed."""
        stand_in = plan.time.to_traces("src")(self.injected(plan)[:, None])[::-1]
        return self.data or dict.fromkeys(kinds, stand_in)


@dataclass(frozen=True)
class Timing:
    """One execution on this rank."""

    sections_s: dict[str, float]
    """stencil, sources, receivers, halo, ...: all of the time loop, and nothing else."""
    once_s: dict[str, float] = field(default_factory=dict)
    """Work outside the time loop, by phase."""
    gradient: Gradient | None = None
    device_watts: float | None = None
    halo_s: dict[str, float] = field(default_factory=dict)
    """The halo section as packing, waiting and unpacking, where they are timed apart."""

    @property
    def seconds(self) -> float:
        return sum(self.sections_s.values())

    @property
    def total_s(self) -> float:
        """For a gradient, `seconds` is only the way back."""
        return self.gradient.total_s if self.gradient else self.seconds


@dataclass(frozen=True)
class Cost:
    """The work of updating one point once."""

    flops: float
    traffic_bytes: float
    """The least traffic to memory, with each pass reading and writing each of its arrays once."""


class Workload(ABC):
    """One case, built and ready to run. Every method is collective.

    It is tuned only if it offers `candidates`, and certified only if it has a `propagator`.
    """

    plan: Plan
    """The plan as it runs, for a gradient's memory may have been divided anew for its device."""
    device: Device
    propagator: Propagator | None = None
    """What takes its steps, if seisbench wrote the kernels."""
    schedule = Schedule({})
    working_set_bytes: int
    """What this rank touches in a step."""
    traffic: Traffic | None = None
    """This rank's messages in the sections of the last execution, where they are counted."""
    toolchain: Toolchain
    backend_name: str | None = None
    step_flops: float | None = None
    """A point's operations in a step without a snapshot, if seisbench wrote the kernels."""

    @property
    @abstractmethod
    def cost(self) -> Cost:
        """It depends on the present schedule and, for a gradient, on the last execution."""

    @abstractmethod
    def execute(self) -> Timing:
        """Run the whole operator from its initial state."""

    @abstractmethod
    def outputs(self) -> dict[str, SpreadField]:
        """Each wavefield's final time level, or each gradient. They outlive `close`."""

    @abstractmethod
    def trace_norms(self) -> dict[str, float]:
        """The norm of each kind of trace that the operator gives."""

    @abstractmethod
    def traces(self) -> dict[str, NDArray[Any]]:
        """Each kind of trace as (sample, receiver) in global order on rank 0; empty elsewhere.

        A gradient gives the traces of its forward pass.
        """

    @abstractmethod
    def close(self) -> None:
        """Release what the garbage collector cannot, such as MPI requests and device memory."""

    def candidates(self) -> Candidates:
        """What the tuner may try, at the case's level of `--autotune`."""
        return Candidates(())

    def use(self, schedule: Schedule) -> None:
        """The first use of a schedule may compile."""
        self.schedule = schedule

    def trial(self, steps: int) -> dict[str, float]:
        """Take a few steps to tune or to warm up, and give this rank's seconds by timer.

        Each stage has a timer of its name. A workload that can only run whole does nothing.
        """
        return {}

    def field_norms(self) -> dict[str, float]:
        return {name: field.norm() for name, field in self.outputs().items()}

    def forward_norms(self) -> dict[str, float]:
        """For a gradient: by wavefield, the norms at the end of its forward pass."""
        return {}

    def fields(self) -> dict[str, NDArray[Any]]:
        """The outputs on the whole padded grid, on rank 0; empty elsewhere. For small grids."""
        found = {name: field.whole() for name, field in self.outputs().items()}
        return {name: values for name, values in found.items() if values is not None}

    def buffer_norms(self) -> dict[str, float]:
        """What `--dump-norms` writes."""
        return {**self.trace_norms(), **self.field_norms()}
