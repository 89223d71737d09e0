"""The shape of one thread block's work, and how `-bs` spells it."""

import math
from typing import NamedTuple

from seisbench.errors import InputError, UnsupportedError
from seisbench.planning.support import block_levels

WIDEST_LOAD_BYTES = 16
MOST_THREADS = 1024
_VALUES = (1, 2, 4, 8)
_USUAL_THREADS = 256
_USUAL_WIDTH = 64
_SPELLING = "give planes, rows and width, and perhaps values a thread, as in 64 16 64 1 1 4"


class Tile(NamedTuple):
    march: int
    """The most planes along x."""
    rows: int
    width: int
    """Points along z."""
    values: int
    """Neighbours along z that one thread updates. They are loaded together, as one cell."""

    def cells(self, points: int) -> int:
        return math.ceil(points / self.values)

    def as_block(self, ndim: int) -> tuple[int, ...]:
        """The outer level is a thread block's work, and the inner one a thread's at one step."""
        if ndim == 2:
            return self.march, self.width, 1, self.values
        return self.march, self.rows, self.width, 1, 1, self.values


class Lookahead(NamedTuple):
    """How a march hides its waits. Each field is a macro of `lookahead.h` or `tile.h`."""

    ring: int
    """The planes that are on their way into shared memory. With 0, one is, into registers."""
    prefetch: int
    """The further planes that the second-level cache is asked for."""
    barriers: int
    """A step has 1 or 2. With 1, the planes in shared memory are held twice."""

    @property
    def planes(self) -> int:
        return max(self.ring, 1)

    def and_smaller(self) -> list["Lookahead"]:
        """For a kernel that has too little shared memory. A second barrier costs least."""
        rings = range(self.ring, -1, -1)
        return [self._replace(ring=n, barriers=b) for n in rings for b in range(self.barriers, 3)]


LEAST_LOOKAHEAD = Lookahead(ring=0, prefetch=0, barriers=2)


def check_block(sizes: tuple[int, ...], itemsize: int) -> None:
    """Refuse a block shape that no grid or card could take."""
    outer, *inner = block_levels(sizes)
    if inner and (set(inner[0][:-1]) != {1} or inner[0][-1] not in _VALUES):
        raise UnsupportedError(
            "on a GPU the inner level of --block-shape is 1, 2, 4 or 8 values along a row",
            _SPELLING,
        )
    if math.prod(outer[1:]) > MOST_THREADS * (
        inner[0][-1] if inner else WIDEST_LOAD_BYTES // itemsize
    ):
        raise UnsupportedError(
            f"--block-shape asks for a thread block of over {MOST_THREADS} threads",
            "try 64 16 64, or 32 256 on a 2-D grid",
        )


def tile_of(block: tuple[int, ...], ndim: int, itemsize: int) -> Tile:
    """The tile that a `-bs` shape stands for. Sizes that it leaves out get their defaults."""
    outer, *inner = block_levels(block)
    if inner and len(outer) != ndim:
        raise InputError("on a GPU two levels of --block-shape need every axis", _SPELLING)
    march, rows, width = (outer[0], 1, outer[1]) if ndim == 2 else (*outer, _USUAL_WIDTH)[:3]
    able = [n for n in _VALUES if width % n == 0 and n * itemsize <= WIDEST_LOAD_BYTES]
    enough = next((n for n in able if rows * width <= n * _USUAL_THREADS), able[-1])
    values = inner[0][-1] if inner else enough
    if values not in able:
        raise InputError(
            f"{values} values of this precision are more than one load of a thread",
            f"end --block-shape with {able[-1]}",
        )
    return Tile(march, rows, width, values)
