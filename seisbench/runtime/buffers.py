"""What the runtime and the solver need of a back end's memory."""

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from seisbench.planning.layout import CACHE_LINE, PAGE, Layout
from seisbench.record import Way

STAGING_MARGIN = 2 * PAGE
_SQUARES_AT_ONCE = 2**18

Pairs = Sequence[tuple[NDArray[Any], NDArray[Any]]]
"""Places on the host, each with its grid. A place is a spilled grid, or a staged one itself."""


class Staged(NamedTuple):
    """A grid whose pages on the host hold nothing else, so that direct I/O can move them."""

    grid: NDArray[Any]
    room: NDArray[np.uint8]
    """Its bytes, and `STAGING_MARGIN` more at each end."""

    @classmethod
    def within(cls, room: NDArray[np.uint8], layout: Layout, dtype: DTypeLike) -> "Staged":
        room[:STAGING_MARGIN] = room[-STAGING_MARGIN:] = 0
        return cls(room[STAGING_MARGIN:-STAGING_MARGIN].view(dtype).reshape(layout.allocated), room)


class Memory:
    """A back end's arrays. Python holds each on the host; kernels may use a copy on a device.

    The methods that are given here suit kernels that use the host's own arrays.
    """

    reachable_by_mpi: bool
    """Whether MPI takes the addresses that kernels use."""

    def allocate(self, layout: Layout, dtype: DTypeLike) -> NDArray[Any]:
        """A grid of zeros. Like `zero` and `copy`, call it inside `Team.threads`."""
        raise NotImplementedError

    def spill(self, layout: Layout, dtype: DTypeLike, name: str = "checkpoints") -> NDArray[Any]:
        """A grid that takes no room on a device. Only a ferry may use it."""
        return self.allocate(layout, dtype)

    def allocate_staged(self, layout: Layout, dtype: DTypeLike) -> Staged:
        """As `allocate`, for a grid that goes to the host and comes back again and again."""
        raise NotImplementedError

    def ferry(self, name: str) -> "Ferry":
        """The record gives the copies of all ferries of one name as one total."""
        return Ferry(self, name)

    def stage(self, name: str, way: Way, place: NDArray[Any], grid: NDArray[Any]) -> None:
        """Make one copy for a ferry."""
        if place is not grid:
            self.copy(*((place, grid) if way == "to_host" else (grid, place)))

    def share(self, array: NDArray[Any]) -> None:
        """Make room, where kernels run, for a contiguous array that was not allocated here."""

    def release(self, array: NDArray[Any]) -> None:
        """Give back the room that `share` or `allocate` made on a device."""

    def address(self, array: NDArray[Any]) -> int:
        """Where kernels find an array, or a view of its start."""
        raise NotImplementedError

    def zero(self, array: NDArray[Any]) -> None:
        raise NotImplementedError

    def copy(self, to: NDArray[Any], source: NDArray[Any]) -> None:
        raise NotImplementedError

    def upload(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Let kernels see what Python wrote. The names label the copies in the record."""

    def download(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Let Python see what kernels wrote."""

    def count_staged(
        self, name: str, way: Way, nbytes: int, seconds: float, in_time_loop: bool = True
    ) -> None:
        """Record copies that recur, such as those of halos that go through the host."""

    def unaccounted(self) -> AbstractContextManager[None]:
        """Leave the copies made inside out of the record, as they belong to a check."""
        return nullcontext()

    def close(self) -> None:
        """Free the memory that the garbage collector does not know of."""


class Ferry:
    """Carries the values of some grids to the host and back, again and again.

    A device may do that beside the steps. With the methods that are given here, it does not.
    """

    lags = False
    """Whether a copy may go on after its call has returned."""

    def __init__(self, memory: Memory, name: str) -> None:
        self._memory, self._name = memory, name

    def send(self, pairs: Pairs) -> None:
        """Copy what the work so far leaves in the grids. Nothing may write them until `claim`."""
        for pair in pairs:
            self._memory.stage(self._name, "to_host", *pair)

    def fetch(self, pairs: Pairs) -> None:
        """Fill the grids for the work that follows."""
        for pair in pairs:
            self._memory.stage(self._name, "to_device", *pair)

    def claim(self) -> None:
        """Let the work that follows write the grids."""

    def release(self) -> None:
        """No more work will use the grids before `fetch` or `claim`, so a fetch may start now."""

    def wait(self) -> None:
        """Let the host use its places. Only then are the copies in the record."""


class Buffer:
    """Room for a table whose size changes from shot to shot. It grows only when it must."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._bytes: NDArray[np.uint8] | None = None

    def shaped(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """A view of the buffer with this shape. It is not cleared, so it may hold old values."""
        nbytes = math.prod(shape) * np.dtype(dtype).itemsize
        if self._bytes is None or nbytes > len(self._bytes):
            if self._bytes is not None:
                self._memory.release(self._bytes)
            self._bytes = np.zeros(max(nbytes, CACHE_LINE), np.uint8)
            self._memory.share(self._bytes)
        return self._bytes[:nbytes].view(dtype).reshape(shape)

    def holding(self, name: str, values: NDArray[Any]) -> NDArray[Any]:
        """Copy these values into the buffer, where kernels find them too, and return the copy."""
        table = self.shaped(values.shape, values.dtype)
        table[:] = values
        self._memory.upload({name: table})
        return table


def sum_of_squares(values: NDArray[Any]) -> float:
    """In float64, a few rows at a time, as one plane may be a whole 2-D grid or gather."""
    planes = np.atleast_3d(values.T).T
    rows = max(_SQUARES_AT_ONCE // max(planes.shape[2], 1), 1)
    parts = (plane[n : n + rows] for plane in planes for n in range(0, len(plane), rows))
    with np.errstate(over="ignore", invalid="ignore"):
        return sum(float(np.square(part, dtype=np.float64).sum()) for part in parts)
