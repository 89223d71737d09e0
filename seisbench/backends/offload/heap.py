"""A device's memory, through the functions of `device.c`."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray


class OffloadHeap:
    """A `Heap`. It copies and zeroes whole words of four bytes."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        address, size = ctypes.c_void_p, ctypes.c_size_t
        library.device_allocate.argtypes, library.device_allocate.restype = (size,), address
        library.device_free.argtypes = (address,)
        for name in ("device_upload", "device_download", "device_fill"):
            getattr(library, name).argtypes = (address, address, size)

    def allocate(self, nbytes: int) -> int | None:
        address: int | None = self._library.device_allocate(nbytes)
        return address

    def free(self, address: int) -> None:
        self._library.device_free(address)

    def pinned(self, nbytes: int) -> NDArray[np.uint8]:
        """It is pageable, since the directives have no portable way to pin memory."""
        return np.zeros(nbytes, np.uint8)

    def upload(self, address: int, array: NDArray[Any]) -> None:
        self._library.device_upload(address, array.ctypes.data, array.nbytes)

    def download(self, array: NDArray[Any], address: int) -> None:
        self._library.device_download(array.ctypes.data, address, array.nbytes)

    def copy(self, to: int, source: int, nbytes: int) -> None:
        self._library.device_fill(to, source, nbytes)

    def zero(self, address: int, nbytes: int) -> None:
        self._library.device_fill(address, None, nbytes)
