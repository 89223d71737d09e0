"""What the rest of seisbench asks of a back end, and of the device that it runs on."""

import ctypes
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from numpy.typing import NDArray

from seisbench.case import Case
from seisbench.compiler.arrays import GridArray
from seisbench.compiler.graph import StepGraph
from seisbench.compiler.schedule import Candidates, Schedule
from seisbench.errors import CannotRunError
from seisbench.machine.cores import Placement
from seisbench.machine.toolchain import Toolchain
from seisbench.machine.world import World
from seisbench.planning.plan import Plan
from seisbench.record import Gpu, Metrics, Transfers
from seisbench.runtime.buffers import Memory
from seisbench.runtime.domain import Domain
from seisbench.runtime.team import OpenMpTeam, Team
from seisbench.runtime.time_loop import TimeLoops

Health = Literal["ok", "absent", "warning", "failed"]
"""Absent means that this machine lacks an option.

Failed means that the runs asked about cannot work.
"""


QuantiserKernels = Callable[[str, Sequence[tuple[NDArray[Any], int]], Sequence[int]], None]
"""Runs a kernel of `quantiser.h`, in its turn among the steps. It takes the kernel's name, its
three arrays with the index at which it starts in each, and the members of its `struct extent`."""


@dataclass(frozen=True)
class Code:
    """A step graph's stages as one text, which does not depend on the size of a rank's grid."""

    source: str
    arrays: tuple[GridArray, ...]
    """The graph's arrays and any that hold kept values, in the order of their numbers in the text.
    """
    flops: Mapping[str, int]
    """Each stage's operations a point."""
    streams: Mapping[str, int]
    """The grid-sized arrays that each stage reads from memory, plus those that it writes there."""
    blocked: tuple[str, ...]
    """The stages that take a block shape."""
    graph: StepGraph | None = field(default=None, kw_only=True)
    """The step graph that it carries out, if the back end has folded faces into its stages."""

    @property
    def heading(self) -> str:
        """The comment on the text's first line, which describes its libraries in the cache."""
        return self.source.partition("\n")[0].strip("/* ")


@dataclass
class Draw:
    watts: float | None = None
    """This rank's share of the mean power, once the block that measured it has ended."""


class RoofKernels(Protocol):
    """The kernels of `measure/roofline.c` in one precision, or a device's own like them."""

    flops_a_round: int

    def stream(self, name: str, buffer: int, nbytes: int) -> Callable[[], object]: ...

    def multiply_add(self, tasks: int, rounds: int, growth: float) -> Callable[[], object]: ...

    def wait(self) -> None:
        """Wait until all the kernels that were started have ended."""


@dataclass(frozen=True)
class RoofBench:
    """What it takes to measure a device's roofs."""

    kernels: str | Callable[[str], RoofKernels]
    """The C to put before `roofline.c`, or a function from a precision to the device's kernels."""
    obtain: Callable[[int], int | None]
    release: Callable[[int], None]
    own_memory_bytes: int | None = None
    """The size of the buffer to stream through. None if the device uses the host's memory."""
    tasks: int | None = None
    """How many tasks fill the device. None if it runs on the host's threads."""


class DevitoTarget(Protocol):
    """How Devito's own Operators, which the reference variant times, get onto a device."""

    team: OpenMpTeam
    keywords: Mapping[str, str]
    """The keywords with which an Operator is built."""
    arguments: Mapping[str, int]
    """The further arguments with which an Operator is applied."""

    def options(self) -> dict[str, Any]:
        """What Devito needs besides `--opt` in order to honour `-bs`."""

    def toolchain(self, devitos: Toolchain) -> Toolchain:
        """The toolchain for the device, given the one that Devito would use on the host."""

    def load(self, source: str, toolchain: Toolchain, world: World) -> ctypes.CDLL: ...

    def applying(
        self, sizes: Mapping[str, int], written: Sequence[str], untimed_s: Callable[[], float]
    ) -> AbstractContextManager[None]:
        """Wrap each run of an Operator whose arrays have these sizes in bytes."""


class Device(Protocol):
    """Where one rank's kernels run. Methods that give facts are collective over the job."""

    kind: str
    """The value of `--device`, for the record."""
    name: str
    team: Team
    toolchain: Toolchain
    warnings: list[str]
    room_bytes: int | None
    """What a rank's arrays may take, where the device has a known memory of its own."""
    sharers: int | None
    """How many ranks share this card. None on a CPU."""
    has_own_meter: bool
    """Whether `drawing` gives its power, which is otherwise read from the host's counters."""

    def drawing(self) -> AbstractContextManager[Draw]: ...

    def description(self, metrics: Metrics) -> Gpu | None: ...

    def transfers(self, want_each: bool) -> Transfers | None: ...

    def roof_bench(self) -> RoofBench: ...

    def devito_target(self, plan: Plan) -> DevitoTarget: ...


@dataclass(frozen=True)
class Diagnosis:
    """The outcome of one check of `seisbench doctor`."""

    check: str
    verdict: Health
    detail: str
    """Unless all is well, it ends with the remedy."""


class Backend(Protocol):
    """It writes the stages of a step graph, compiles them, and owns the memory that they use."""

    name: str
    device: Device

    def __init__(self, case: Case, job: World, placement: Placement) -> None:
        """Collective. Raises CannotRunError, on every rank, if it does not work here."""

    @staticmethod
    def hardware(case: Case) -> str:
        """The name of the card that a remembered schedule holds for, if any. It must be quick."""

    @staticmethod
    def examine(case: Case, job: World) -> Iterator[Diagnosis]:
        """This back end's checks for `seisbench doctor`, whichever the case asks for.

        Collective.
        """

    @staticmethod
    def write(plan: Plan, graph: StepGraph) -> Code:
        """Generate the text of the stages. This needs no device."""

    def default_schedule(self, plan: Plan, code: Code, world: World) -> Schedule:
        """The schedule before tuning. It may compile, so it is collective over the grid's ranks."""

    def candidates(self, plan: Plan, code: Code, world: World) -> Candidates:
        """The schedules to time at the case's level of `--autotune`."""

    def memory(self) -> Memory:
        """A new `Memory`, for the arrays of one propagator."""

    def time_loops(
        self, plan: Plan, graph: StepGraph, code: Code, domain: Domain, memory: Memory
    ) -> TimeLoops:
        """New time loops, which can take no step until `install` has given them kernels."""

    def install(
        self, graph: StepGraph, code: Code, schedule: Schedule, domain: Domain, loops: TimeLoops
    ) -> None:
        """Compile whatever the schedule needs that is not yet loaded, and bind it to the loops.

        Collective over the domain.
        """

    def quantiser(self, plan: Plan, domain: Domain, memory: Memory) -> QuantiserKernels:
        """Compile `quantiser.h` for the case's `--compress`. Collective over the domain."""


def second_choice(name: str, failure: CannotRunError) -> str:
    """The warning for a back end that runs only because a better one failed."""
    return f"--backend {name} ran, as the default cannot: {failure}"
