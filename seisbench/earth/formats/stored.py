"""An array in a file, described without an open handle so that it can be sent to other ranks."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.input_file import reading
from seisbench.earth.model import Array, Box
from seisbench.errors import InputError

Shape = tuple[int, ...]
RowReader = Callable[[int, int], NDArray[Any]]
"""From the number of the first row and a count, those rows."""

PIECE_POINTS = 2**19


@dataclass(frozen=True)
class StoredArray(ABC):
    path: Path
    shape: Shape
    description: str
    doubt: str = field(default="", kw_only=True)
    """A line for the user, where the file may have been misread."""

    @property
    @abstractmethod
    def grain(self) -> Shape:
        """The block that is read whole to get at any one of its values."""

    @abstractmethod
    def _fill(self, box: Box, values: Array) -> None: ...

    def read(self, box: Box) -> Array:
        values = np.empty([len(span) for span in box])
        # Bytes that are no model may hold signalling NaNs, which warn when widened.
        with reading(self.path, self.description), np.errstate(invalid="ignore", over="ignore"):
            self._fill(box, values)
        return values


@dataclass(frozen=True)
class RowArray(StoredArray):
    """Stored as one row after another; a box costs the rows that cross it."""

    axes: Shape
    """The grid's axes from the slowest in the file to the fastest, along which rows run."""

    @abstractmethod
    def _open(self) -> AbstractContextManager[RowReader]: ...

    @property
    def grain(self) -> Shape:
        return tuple(size if axis == self.axes[-1] else 1 for axis, size in enumerate(self.shape))

    def _fill(self, box: Box, values: Array) -> None:
        *planes, rows, kept = (box[axis] for axis in self.axes)
        rows_a_plane, row_length = (self.shape[axis] for axis in self.axes[-2:])
        batch = max(1, PIECE_POINTS // row_length)
        as_stored = values.transpose(self.axes)
        targets = zip(planes[0], as_stored, strict=True) if planes else [(0, as_stored)]
        with self._open() as read_rows:
            for plane, target in targets:
                for done in range(0, len(rows), batch):
                    count = min(batch, len(rows) - done)
                    block = read_rows(plane * rows_a_plane + rows.start + done, count)
                    target[done : done + count] = block[:, kept.start : kept.stop]


def pieces(arrays: Sequence[StoredArray]) -> Iterator[Box]:
    """Boxes of bounded size that tile arrays of one shape and cut through few of their grains.

    With depth fastest these are runs of x-planes.
    """
    shape = arrays[0].shape
    tile = [min(size, max(a.grain[axis] for a in arrays)) for axis, size in enumerate(shape)]
    while math.prod(tile) > 8 * PIECE_POINTS:
        longest = tile.index(max(tile))
        tile[longest] = math.ceil(tile[longest] / 2)
    for axis in reversed(range(len(shape))):
        tile[axis] = min(shape[axis], tile[axis] * max(1, PIECE_POINTS // math.prod(tile)))
    cuts = [
        [range(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(shape, tile, strict=True)
    ]
    return itertools.product(*cuts)


def require_real(path: Path, dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "fiu":
        raise InputError(f"{path} holds {dtype!s:.60} values; save real numbers, such as float32")


def type_name(dtype: np.dtype[Any]) -> str:
    return {"<": "little-endian ", ">": "big-endian ", "|": ""}[dtype.str[0]] + dtype.name


def shape_text(shape: Sequence[int]) -> str:
    return " x ".join(map(str, shape))
