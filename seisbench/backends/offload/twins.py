"""Arrays on a device. Each has a twin on the host, untouched until a copy is asked for."""

import weakref
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from seisbench.backends.offload.device import OffloadDevice
from seisbench.errors import CannotRunError
from seisbench.planning.layout import Layout
from seisbench.record import Way
from seisbench.text import size

_SEGMENT = 128  # bytes that a warp reads at once


class _Twin(NamedTuple):
    on_host: NDArray[Any]
    """Held, so that no other array can take its address."""
    allocation: int
    address: int


class DeviceMemory:
    """A `Memory`."""

    def __init__(self, device: OffloadDevice) -> None:
        self._ledger, self._library = device.ledger, device.library
        self.reachable_by_mpi = not device.stages_halos
        self._twins: dict[int, _Twin] = {}
        """By the address on the host."""
        self._release = weakref.finalize(self, _free, device.library, self._twins)
        self._release.atexit = False  # the offload runtime may have gone by then

    def allocate(self, layout: Layout, dtype: DTypeLike) -> NDArray[Any]:
        try:
            array = np.zeros(layout.allocated, dtype)
        except MemoryError:
            raise CannotRunError("out of memory; use a smaller grid or more nodes") from None
        self._place(array, -layout.halo * layout.itemsize % _SEGMENT)
        self.zero(array)
        return array

    def share(self, array: NDArray[Any]) -> None:
        self._place(array, 0)

    def release(self, array: NDArray[Any]) -> None:
        self._library.device_free(self._twins.pop(array.ctypes.data).allocation)
        self._ledger.bytes_held -= array.nbytes

    def address(self, array: NDArray[Any]) -> int:
        """Raises KeyError for an array that is not on the device, so no kernel can be given one."""
        return self._twins[array.ctypes.data].address if array.size else 0

    def zero(self, array: NDArray[Any]) -> None:
        if array.size:
            self._library.device_fill(self.address(array), None, array.nbytes)

    def copy(self, to: NDArray[Any], source: NDArray[Any]) -> None:
        self._library.device_fill(self.address(to), self.address(source), to.nbytes)

    def upload(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        for name, array in arrays.items():
            if array.size:
                with self._ledger.copying(name, "to_device", array.nbytes):
                    self._library.device_upload(
                        self.address(array), array.ctypes.data, array.nbytes
                    )

    def download(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        for name, array in arrays.items():
            if array.size:
                with self._ledger.copying(name, "to_host", array.nbytes):
                    self._library.device_download(
                        array.ctypes.data, self.address(array), array.nbytes
                    )

    def count_staged(self, name: str, way: Way, nbytes: int, seconds: float) -> None:
        self._ledger.count_staged(name, way, nbytes, seconds)

    def unaccounted(self) -> AbstractContextManager[None]:
        return self._ledger.unaccounted()

    def close(self) -> None:
        self._release()

    def _place(self, array: NDArray[Any], lead: int) -> None:
        """The twin starts `lead` bytes into its allocation."""
        start = self._library.device_allocate(array.nbytes + _SEGMENT)
        if not start:
            raise CannotRunError(
                f"the GPU's memory ran out after {size(self._ledger.bytes_held)}; use a smaller "
                "grid or more GPUs, or see what else runs on it"
            )
        self._ledger.bytes_held += array.nbytes
        self._twins[array.ctypes.data] = _Twin(array, start, start + lead)


def _free(library: Any, twins: dict[int, _Twin]) -> None:
    while twins:
        library.device_free(twins.popitem()[1].allocation)
