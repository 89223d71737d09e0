"""What the harness needs of a variant, so that both are tuned, timed and judged alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from seisbench.earth.model import Array, Box
from seisbench.record import Gradient

Blocks = Mapping[str, tuple[int, ...]]
"""Block sizes by loop nest, as `-bs` takes them."""
Pattern = Callable[[str, Box], Array]
"""Values by name in a box of the padded grid; they need only broadcast to its shape."""


@dataclass(frozen=True)
class Inputs:
    """What drives an operator, where it is not what `benchmark.py` would give it."""

    wavelet: Array | None = None
    """By sample."""
    data: Mapping[str, Array] | None = None
    """By kind of trace, (sample, receiver): what an adjoint or a gradient sends back."""
    perturbation: Pattern | None = None
    """By parameter: what a jacobian is applied to."""
    shift: Pattern | None = None
    """By parameter: added to the model."""
    initial: Pattern | None = None
    """By wavefield array: the state that the run starts from."""


@dataclass(frozen=True)
class Timing:
    """One execution on this rank."""

    sections_s: dict[str, float]
    """stencil, sources, receivers, halo, ...: all of the time loop, and nothing else."""
    once_s: dict[str, float] = field(default_factory=dict)
    """Work outside the time loop, by phase."""
    gradient: Gradient | None = None
    gpu_watts: float | None = None

    @property
    def seconds(self) -> float:
        return sum(self.sections_s.values())


@dataclass(frozen=True)
class Cost:
    """For one point and one step."""

    flops: float
    traffic_bytes: float
    """Compulsory: each loop nest reads each of its arrays once, and writes those that it writes."""


class Runner(ABC):
    """One case, built and ready to run. Every method is collective."""

    blocks: dict[str, tuple[int, ...]]
    """The block shape of each loop nest that has one, in nest order; assign to change it."""
    cost: Cost
    working_set_bytes: int
    """What this rank touches in a step."""
    compiler: str
    compiler_flags: str

    @abstractmethod
    def trial(self, steps: int) -> dict[str, float]:
        """Take a few steps, halo exchange included, and give this rank's seconds by timer.

        Each loop nest has a timer of its name.
        """

    @abstractmethod
    def execute(self) -> Timing:
        """Run the whole operator from its initial state."""

    @abstractmethod
    def field_norms(self) -> dict[str, float]:
        """Of each wavefield's final time level, or of each gradient; summed in float64."""

    @abstractmethod
    def trace_norms(self) -> dict[str, float]:
        """Of each kind of trace that the operator gives."""

    @abstractmethod
    def traces(self) -> dict[str, NDArray[Any]]:
        """(sample, receiver) in global receiver order on rank 0; empty elsewhere."""

    @abstractmethod
    def fields(self) -> dict[str, NDArray[Any]]:
        """What `field_norms` measures, whole, on rank 0; empty elsewhere. For small grids."""

    def buffer_norms(self) -> dict[str, float]:
        """What `--dump-norms` writes."""
        return {**self.trace_norms(), **self.field_norms()}

    def close(self) -> None:  # noqa: B027
        """Give back memory that the garbage collector does not know of."""
