"""How one rank's arrays lie in memory. All but slabs share a layout, and so one index."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from seisbench.planning.axes import Triple, in_3d

CACHE_LINE = 64
PAGE = 4096
_SETS = PAGE // CACHE_LINE  # of a first-level cache


def bytes_a_value(dtype: str) -> int:
    """Of a wavefield or a coefficient."""
    return {"mixed": 2, "float32": 4, "float64": 8}[dtype]


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    """The rank's own points."""
    halo: int
    itemsize: int
    padding: int = 0
    """Extra cache lines a row."""

    ghosts: tuple[tuple[int, int], ...] = ()
    """By axis, how much deeper the halo is before and after the own points, for time tiles."""

    @property
    def line(self) -> int:
        """The values of a cache line, at which rows and vectors start.

        A 16-bit array takes half lines, so that it has the same indices as one of float32.
        """
        return CACHE_LINE // max(self.itemsize, 4)

    @cached_property
    def margins(self) -> tuple[tuple[int, int], ...]:
        """By axis, all the points before and after the own ones."""
        ghosts = self.ghosts or ((0, 0),) * len(self.shape)
        return tuple((self.halo + before, self.halo + after) for before, after in ghosts)

    @cached_property
    def allocated(self) -> tuple[int, ...]:
        """Rows are whole cache lines, and no stencil's rows or planes share a cache set."""
        *outer, row = (
            size + sum(ends) for size, ends in zip(self.shape, self.margins, strict=True)
        )
        parts = [row]
        if self.ghosts and any(self.ghosts[-1]):
            # Vectors overhang at both ends, and must not reach the ghosts of the next row.
            parts = [self.margins[-1][0], row - self.margins[-1][0]]
        lines = sum(math.ceil(part / self.line) for part in parts)
        lines += (lines % 16 == 0) + self.padding
        if len(outer) == 2:
            rows = range(outer[1], outer[1] + 8)
            outer[1] = max(rows, key=lambda count: min(self._gap(count * lines), 3))
        return (*outer, lines * self.line)

    @cached_property
    def strides(self) -> tuple[int, ...]:
        return tuple(math.prod(self.allocated[axis + 1 :]) for axis in range(len(self.shape)))

    @property
    def kernel_strides(self) -> Triple:
        return in_3d(self.strides, 0)

    @property
    def origin(self) -> int:
        """Where the rank's first own point lies in an array."""
        return sum(n * step for (n, _), step in zip(self.margins, self.strides, strict=True))

    @property
    def size(self) -> int:
        return math.prod(self.allocated)

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def owned(self) -> tuple[slice, ...]:
        return tuple(
            slice(n, n + size) for (n, _), size in zip(self.margins, self.shape, strict=True)
        )

    @property
    def held(self) -> tuple[range, ...]:
        """The own points and their margins, counted from the first own point."""
        pairs = zip(self.shape, self.margins, strict=True)
        return tuple(range(-before, size + after) for size, (before, after) in pairs)

    def thinned(self, spans: Sequence[range | None]) -> tuple[Self, tuple[int, ...]]:
        """For a slab that has only these points along some axes, and where its own first point is.

        Both are counted from the rank's first own point. Its rows keep the alignment of the others.
        """
        shape, starts = list(self.shape), [0] * len(self.shape)
        ghosts = list(self.ghosts or ((0, 0),) * len(shape))
        for axis, span in enumerate(spans):
            if span is not None:
                unit = self.line if axis == len(shape) - 1 else 1
                starts[axis] = span.start // unit * unit
                shape[axis], ghosts[axis] = max(span.stop - starts[axis], 1), (0, 0)
        return replace(self, shape=tuple(shape), ghosts=tuple(ghosts)), tuple(starts)

    def _gap(self, plane_lines: int) -> int:
        """The fewest cache sets between two planes that one stencil reads."""
        places = (apart * plane_lines % _SETS for apart in range(1, 2 * self.halo + 1))
        return min((min(place, _SETS - place) for place in places), default=_SETS)
