"""Arrays for kernels: aligned, staggered against each other, and first touched by the threads."""

import ctypes
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from seisbench.backend.runtime import Runtime
from seisbench.errors import CannotRunError
from seisbench.planning.layout import CACHE_LINE, PAGE, Layout

# Kernels read whole vectors, which may start before a row or end after it.
_SLACK = 4 * CACHE_LINE
# Arrays are walked in step, and would otherwise fight for the same cache sets.
_STAGGER = PAGE + 5 * CACHE_LINE
_STAGGERED_PLACES = 32


class Memory:
    """Where kernels find their arrays: here, the host. Use it inside `Runtime.threads`."""

    def __init__(self, runtime: Runtime, align_owned: bool) -> None:
        """Our own loops want each row's first owned point aligned; Devito's, the array's start."""
        self._library = runtime.library
        self._align_owned = align_owned
        self._places = itertools.cycle(range(_STAGGERED_PLACES))

    def allocate(self, layout: Layout, dtype: DTypeLike) -> NDArray[Any]:
        """Zeroed."""
        span = _STAGGER * _STAGGERED_PLACES if layout.nbytes > 2**22 else PAGE
        try:
            raw = np.empty(layout.nbytes + span + 2 * _SLACK, np.uint8)  # NumPy asks for huge pages
        except MemoryError:
            raise CannotRunError("out of memory; use a smaller grid or more nodes") from None
        self._library.fill(raw.ctypes.data, None, raw.nbytes)
        lead = layout.halo * layout.itemsize if self._align_owned else 0
        start = _SLACK + (next(self._places) * _STAGGER - raw.ctypes.data - _SLACK - lead) % span
        return raw[start : start + layout.nbytes].view(dtype).reshape(layout.allocated)

    def zero(self, array: NDArray[Any]) -> None:
        self._library.fill(array.ctypes.data, None, array.nbytes)

    def copy(self, to: NDArray[Any], source: NDArray[Any]) -> None:
        self._library.fill(to.ctypes.data, source.ctypes.data, to.nbytes)

    def share(self, array: NDArray[Any]) -> None:
        """Make room, where kernels run, for a contiguous array that was not allocated here."""

    def address(self, array: NDArray[Any]) -> int:
        """Where kernels find it."""
        return int(array.ctypes.data)

    def upload(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Let kernels see what Python wrote."""

    def download(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Let Python see what kernels wrote."""

    def close(self) -> None:
        """Give back what the garbage collector does not know of."""


class DataObject(ctypes.Structure):
    """Devito's `struct dataobj`, through which its loops and halo exchanges see an array."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("size", ctypes.POINTER(ctypes.c_int)),
        ("nbytes", ctypes.c_ulong),
        ("npsize", ctypes.POINTER(ctypes.c_ulong)),
        ("dsize", ctypes.POINTER(ctypes.c_ulong)),
        ("hsize", ctypes.POINTER(ctypes.c_int)),
        ("hofs", ctypes.POINTER(ctypes.c_int)),
        ("oofs", ctypes.POINTER(ctypes.c_int)),
        ("dmap", ctypes.c_void_p),
    )


def describe(array: NDArray[Any], layout: Layout, address: int) -> DataObject:
    halo, shape = layout.halo, layout.shape
    return DataObject(
        data=address,
        size=c_array(ctypes.c_int, array.shape),
        nbytes=array.nbytes,
        npsize=c_array(ctypes.c_ulong, [size + 2 * halo for size in shape]),
        dsize=c_array(ctypes.c_ulong, shape),
        hsize=c_array(ctypes.c_int, [halo] * 2 * len(shape)),
        hofs=c_array(ctypes.c_int, [end for size in shape for end in (0, halo + size)]),
        oofs=c_array(ctypes.c_int, [end for size in shape for end in (halo, size)]),
    )


def c_array(kind: Any, values: Any) -> Any:
    return (kind * len(values))(*values)
