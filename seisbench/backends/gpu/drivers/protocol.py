"""What the native back end asks of CUDA, HIP and OpenCL."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from seisbench.backends.cards.finding import Card
from seisbench.backends.cards.heap import Heap
from seisbench.errors import CannotRunError
from seisbench.machine.toolchain import Toolchain

Launch = Callable[[], None]
"""Puts work on a queue, and returns without waiting for it."""
Event = Any
Function = Any


class Pointer(NamedTuple):
    """A kernel's argument that is the start of an allocation."""

    address: int


Argument = Pointer | np.int32 | np.int64 | np.float32 | np.float64


@dataclass(frozen=True)
class Limits:
    threads: int
    """The most threads of one thread block."""
    shared_bytes: int
    """The most shared memory that one thread block may have."""
    processors: int
    """NVIDIA's multiprocessors, or compute units."""


class Binary(NamedTuple):
    image: bytes
    messages: str
    """What the compiler said, with each kernel's registers and spills if it gives them."""


class Compiler(Protocol):
    toolchain: Toolchain
    """Part of the cache's key. It differs between any two compilers whose binaries could differ."""

    def compile(self, source: str) -> Binary:
        """Any thread may call it. Raises CannotRunError with the compiler's first complaint.

        The text's name in messages is kernel.c.
        """


class Queue(Protocol):
    """Work that the device does in order. Only `wait` holds up the host."""

    def launcher(
        self, function: Function, blocks: Sequence[int], threads: int, arguments: Sequence[Argument]
    ) -> Launch:
        """`blocks` has three sizes, the fastest first. The result may be called many times."""

    def upload(self, address: int, array: NDArray[Any]) -> None:
        """The array is in use until a later event. Unless it is pinned, the host may be held up."""

    def download(self, array: NDArray[Any], address: int) -> None: ...

    def copy(self, to: int, source: int, nbytes: int) -> None: ...

    def zero(self, address: int, nbytes: int) -> None: ...

    def mark(self) -> Event:
        """An event that happens once all the work now on this queue has ended."""

    def follow(self, event: Event) -> None:
        """What comes next on this queue starts after an event of another."""

    def wait(self, event: Event) -> None: ...

    def seconds(self, first: Event, last: Event) -> float:
        """The time between two events, both of which must have happened."""

    def capture(self, launches: Sequence[Launch]) -> Launch | None:
        """One launch for all of these, if the library has graphs. Nothing is run yet."""


class Driver(Heap, Protocol):
    """One card. Every failure is a CannotRunError that names the call and the remedy."""

    card: Card
    limits: Limits
    compiler: Compiler
    takes_mpi: bool
    """Whether its addresses are real ones, which a GPU-aware MPI could use."""

    def __init__(self, number: int, emulated: bool, flags: Sequence[str]) -> None:
        """Takes the card at that place in `cards`. `flags` go to the compiler."""

    @staticmethod
    def cards(emulated: bool) -> Sequence[Card]:
        """The visible cards.

        If there is none, or no library, it raises an error with the remedy.
        """

    def free_bytes(self) -> int | None:
        """The card's free memory, if the library can tell."""

    def load(self, binary: Binary, name: str, shared_bytes: int = 0) -> Function:
        """`shared_bytes` is the size of its `SHARED_ARRAY`s, which CUDA allots at each launch."""

    def queue(self, urgent: bool = False) -> Queue:
        """A new queue. The kernels of an urgent one go ahead of the waiting blocks of others."""


def complaint(compiler: str, messages: str) -> CannotRunError:
    lines = [line.strip() for line in messages.splitlines() if line.strip()] or ["no message"]
    cause = next((line for line in lines if "error" in line), lines[0])
    return CannotRunError(f"{compiler} failed: {cause}", "check --cflags", see_doctor=True)
