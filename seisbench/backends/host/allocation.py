"""Arrays for kernels: aligned, staggered against each other, and first touched by the threads."""

import ctypes
import itertools
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from seisbench.compiler.patches import patch_counts
from seisbench.planning.axes import in_3d
from seisbench.planning.layout import CACHE_LINE, PAGE, Layout
from seisbench.record import Way
from seisbench.runtime.buffers import STAGING_MARGIN, Staged
from seisbench.runtime.openmp_team import OpenMpTeam

# Kernels read whole vectors, which may start before a row or end after it.
_SLACK = 4 * CACHE_LINE
# Arrays are walked in step, and would otherwise fight for the same cache sets.
_STAGGER = PAGE + 5 * CACHE_LINE
_STAGGERED_PLACES = 32


class HostMemory:
    """A `Memory` in which kernels use the very arrays that Python holds."""

    reachable_by_mpi = True

    def __init__(self, team: OpenMpTeam, align_owned: bool) -> None:
        """With `align_owned`, each row's first own point is aligned, as the vector loops want.

        Without it, the array's start is aligned, as Devito's loops want.
        """
        self._library, self._threads = team.library, team.placement.threads
        self._align_owned = align_owned
        self._places = itertools.cycle(range(_STAGGERED_PLACES))

    def allocate(self, layout: Layout, dtype: DTypeLike) -> NDArray[Any]:
        room = self.untouched(layout.nbytes, self._lead(layout))
        array = room.view(dtype).reshape(layout.allocated)
        self._touch_first(array, layout)
        return array

    def allocate_staged(self, layout: Layout, dtype: DTypeLike) -> Staged:
        room = self.untouched(layout.nbytes + 2 * STAGING_MARGIN, self._lead(layout))
        staged = Staged.within(room, layout, dtype)
        self._touch_first(staged.grid, layout)
        return staged

    def spill(self, layout: Layout, dtype: DTypeLike) -> NDArray[Any]:
        return self.allocate(layout, dtype)

    def untouched(self, nbytes: int, lead: int = 0) -> NDArray[np.uint8]:
        """Memory whose pages no thread has touched yet. The byte at `lead` starts a cache line."""
        span = _STAGGER * _STAGGERED_PLACES if nbytes > 2**22 else PAGE
        raw = np.empty(nbytes + span + 2 * _SLACK, np.uint8)  # NumPy asks for huge pages
        start = _SLACK + (next(self._places) * _STAGGER - raw.ctypes.data - _SLACK - lead) % span
        raw[start - _SLACK : start] = raw[start + nbytes : start + nbytes + _SLACK] = 0
        return raw[start : start + nbytes]

    def zero(self, array: NDArray[Any]) -> None:
        self._library.fill(array.ctypes.data, None, array.nbytes)

    def copy(self, to: NDArray[Any], source: NDArray[Any]) -> None:
        self._library.fill(to.ctypes.data, source.ctypes.data, to.nbytes)

    def address(self, array: NDArray[Any]) -> int:
        return int(array.ctypes.data)

    def share(self, array: NDArray[Any]) -> None:
        pass

    def release(self, array: NDArray[Any]) -> None:
        pass

    def upload(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        pass

    def download(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        pass

    def stage(self, name: str, way: Way, grid: NDArray[Any]) -> None:
        pass

    def count_staged(self, name: str, way: Way, nbytes: int, seconds: float) -> None:
        pass

    def unaccounted(self) -> AbstractContextManager[None]:
        return nullcontext()

    def close(self) -> None:
        pass

    def _lead(self, layout: Layout) -> int:
        return layout.margins[-1][0] * layout.itemsize if self._align_owned else 0

    def _touch_first(self, array: NDArray[Any], layout: Layout) -> None:
        if len(layout.shape) == 1:
            self.zero(array)
        else:
            *rows, row = in_3d(layout.allocated, 1)
            sizes = map(ctypes.c_long, (*rows, row * layout.itemsize))
            patches = patch_counts(in_3d(layout.shape, 1), self._threads)
            self._library.touch_first(ctypes.c_void_p(array.ctypes.data), *sizes, *patches)
