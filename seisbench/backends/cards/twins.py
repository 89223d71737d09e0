"""Arrays on a device. Each has a twin on the host, untouched until a copy is asked for."""

import weakref
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from seisbench.backends.cards.device import CardDevice
from seisbench.backends.cards.heap import Heap
from seisbench.errors import CannotRunError
from seisbench.planning.layout import Layout
from seisbench.record import Way
from seisbench.runtime.buffers import STAGING_MARGIN, Memory, Staged
from seisbench.text import size

_SEGMENT = 64  # values of 16 bits that a warp reads at once
_SLACK = 128  # bytes round a grid, into which a kernel's wide loads may reach


class _Twin(NamedTuple):
    on_host: NDArray[Any]
    """The host's array. It is held so that no other array can take its address."""
    allocation: int
    allocated_bytes: int
    address: int


class DeviceMemory(Memory):
    def __init__(self, device: CardDevice) -> None:
        self._ledger, self._heap = device.ledger, device.heap
        self.reachable_by_mpi = not device.stages_halos
        self._twins: dict[int, _Twin] = {}
        """The arrays that are on the device, by their address on the host."""
        self._spilled_bytes = 0
        self._release = weakref.finalize(self, _free, device.heap, self._twins)
        self._release.atexit = False  # the device's runtime may have gone by then

    def allocate(self, layout: Layout, dtype: DTypeLike) -> NDArray[Any]:
        try:
            array = np.zeros(layout.allocated, dtype)
        except MemoryError:
            raise CannotRunError("out of memory; use a smaller grid or more nodes") from None
        self._place_zeros(array, layout)
        return array

    def allocate_staged(self, layout: Layout, dtype: DTypeLike) -> Staged:
        try:
            room = self._heap.pinned(layout.nbytes + 2 * STAGING_MARGIN)
        except MemoryError:
            raise CannotRunError(
                "the host could not pin the buffers for snapshots",
                "use a smaller grid or more nodes, or --snapshots checkpoints",
            ) from None
        staged = Staged.within(room, layout, dtype)
        staged.grid.fill(0)
        self._place_zeros(staged.grid, layout)
        return staged

    def spill(self, layout: Layout, dtype: DTypeLike, name: str = "checkpoints") -> NDArray[Any]:
        try:
            grid = self._heap.pinned(layout.nbytes).view(dtype).reshape(layout.allocated)
        except MemoryError:
            raise CannotRunError(
                f"the host could pin only {size(self._spilled_bytes)} for {name}",
                "give a lower --memory",
            ) from None
        self._spilled_bytes += grid.nbytes
        return grid

    def share(self, array: NDArray[Any]) -> None:
        self._place(array, 0)

    def release(self, array: NDArray[Any]) -> None:
        self._heap.free(self._twins.pop(array.ctypes.data).allocation)
        self._ledger.bytes_held -= array.nbytes

    def address(self, array: NDArray[Any]) -> int:
        """Raises KeyError for an array that is not on the device, so no kernel can be given one."""
        return self._twins[array.ctypes.data].address if array.size else 0

    def allocation_of(self, array: NDArray[Any]) -> tuple[int, int]:
        """As `locate`, for an array, with no search."""
        twin = self._twins[array.ctypes.data]
        return twin.allocation, twin.address - twin.allocation

    def locate(self, address: int) -> tuple[int, int]:
        """The start of the allocation that holds a device address, and the bytes into it.

        The address of an empty array, 0, gives (0, 0).
        """
        if not address:
            return 0, 0
        for twin in self._twins.values():
            if 0 <= address - twin.allocation < twin.allocated_bytes:
                return twin.allocation, address - twin.allocation
        raise KeyError(address)

    def zero(self, array: NDArray[Any]) -> None:
        if array.size:
            self._heap.zero(self.address(array), array.nbytes)

    def copy(self, to: NDArray[Any], source: NDArray[Any]) -> None:
        self._heap.copy(self.address(to), self.address(source), to.nbytes)

    def upload(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        for name, array in arrays.items():
            if array.size:
                with self._ledger.copying(name, "to_device", array.nbytes):
                    self._heap.upload(self.address(array), array)

    def download(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        for name, array in arrays.items():
            if array.size:
                with self._ledger.copying(name, "to_host", array.nbytes):
                    self._heap.download(array, self.address(array))

    def stage(self, name: str, way: Way, place: NDArray[Any], grid: NDArray[Any]) -> None:
        with self._ledger.copying(name, way, grid.nbytes, recurs=True):
            if way == "to_host":
                self._heap.download(place, self.address(grid))
            else:
                self._heap.upload(self.address(grid), place)

    def count_staged(
        self, name: str, way: Way, nbytes: int, seconds: float, in_time_loop: bool = True
    ) -> None:
        self._ledger.count_staged(name, way, nbytes, seconds, in_time_loop)

    def unaccounted(self) -> AbstractContextManager[None]:
        return self._ledger.unaccounted()

    def close(self) -> None:
        self._release()

    def _place_zeros(self, grid: NDArray[Any], layout: Layout) -> None:
        """Grids of one layout start equally many values in, so that one index serves all types."""
        twin = self._place(grid, (_SEGMENT + -layout.origin % _SEGMENT) * layout.itemsize)
        self._heap.zero(twin.allocation, twin.allocated_bytes)

    def _place(self, array: NDArray[Any], lead: int) -> _Twin:
        """The twin starts `lead` bytes into its allocation."""
        nbytes = lead + array.nbytes + _SLACK
        start = self._heap.allocate(nbytes)
        if not start:
            raise CannotRunError(
                f"the GPU's memory ran out after {size(self._ledger.bytes_held)}; use a smaller "
                "grid or more GPUs, or see what else runs on it"
            )
        self._ledger.bytes_held += array.nbytes
        self._twins[array.ctypes.data] = twin = _Twin(array, start, nbytes, start + lead)
        return twin


def _free(heap: Heap, twins: dict[int, _Twin]) -> None:
    while twins:
        heap.free(twins.popitem()[1].allocation)
