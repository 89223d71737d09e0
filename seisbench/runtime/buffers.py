"""What the runtime and the solver need of a back end's memory."""

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from seisbench.planning.layout import CACHE_LINE, PAGE, Layout
from seisbench.record import Way

STAGING_MARGIN = 2 * PAGE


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
        """A grid that takes no room on a device. Only `copy` may use it, with an allocated one."""
        return self.allocate(layout, dtype)

    def allocate_staged(self, layout: Layout, dtype: DTypeLike) -> Staged:
        """As `allocate`, for a grid that goes to the host and comes back again and again."""
        raise NotImplementedError

    def stage(self, name: str, way: Way, grid: NDArray[Any]) -> None:
        """Download or upload a grid of `allocate_staged`. Its copies are recorded as one total."""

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

    def count_staged(self, name: str, way: Way, nbytes: int, seconds: float) -> None:
        """Record the copies of halos that the time loop sent through the host."""

    def unaccounted(self) -> AbstractContextManager[None]:
        """Leave the copies made inside out of the record, as they belong to a check."""
        return nullcontext()

    def close(self) -> None:
        """Free the memory that the garbage collector does not know of."""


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
