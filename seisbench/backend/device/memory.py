"""Arrays on a device. Each has a twin on the host, untouched until a copy is asked for."""

import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from seisbench.backend.device.device import Device
from seisbench.backend.memory import Memory
from seisbench.errors import CannotRunError
from seisbench.planning.layout import Layout
from seisbench.text import size

_SEGMENT = 128  # bytes that a warp reads at once


class DeviceMemory(Memory):
    def __init__(self, device: Device) -> None:
        self._device, self._library = device, device.library
        self._twins: dict[int, tuple[NDArray[Any], int]] = {}
        self._allocations: list[int] = []
        self._release = weakref.finalize(self, _free, device.library, self._allocations)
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

    def address(self, array: NDArray[Any]) -> int:
        """Raises KeyError for an array that is not on the device, so no kernel can be given one."""
        return self._twins[id(array)][1]

    def zero(self, array: NDArray[Any]) -> None:
        if array.size:
            self._library.device_fill(self.address(array), None, array.nbytes)

    def copy(self, to: NDArray[Any], source: NDArray[Any]) -> None:
        self._library.device_fill(self.address(to), self.address(source), to.nbytes)

    def upload(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        for name, array in arrays.items():
            if array.size:
                with self._device.copying(name, "to_device", array.nbytes):
                    self._library.device_upload(
                        self.address(array), array.ctypes.data, array.nbytes
                    )

    def download(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        for name, array in arrays.items():
            if array.size:
                with self._device.copying(name, "to_host", array.nbytes):
                    self._library.device_download(
                        array.ctypes.data, self.address(array), array.nbytes
                    )

    def close(self) -> None:
        self._twins.clear()
        self._release()

    def _place(self, array: NDArray[Any], lead: int) -> None:
        """`lead` bytes into an allocation."""
        start = self._library.device_allocate(array.nbytes + _SEGMENT)
        if not start:
            raise CannotRunError(
                f"the GPU's memory ran out after {size(self._device.bytes_held)}; use a smaller "
                "grid or more GPUs, or see what else runs on it"
            )
        self._allocations.append(start)
        self._device.bytes_held += array.nbytes
        self._twins[id(array)] = array, start + lead


def _free(library: Any, allocations: list[int]) -> None:
    for address in allocations:
        library.device_free(address)
