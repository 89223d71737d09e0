"""An array in a file, described without an open handle so that it can be sent to other ranks."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.errors import InputError
from seisbench.io import Array, Box
from seisbench.io.formats.labels import Labels
from seisbench.io.input_file import Stamp, reading

Shape = tuple[int, ...]

PIECE_POINTS = 2**19


@dataclass(frozen=True)
class StoredArray(ABC):
    path: Path
    shape: Shape
    description: str
    labels: Labels = field(default=Labels(), kw_only=True)
    doubt: str = field(default="", kw_only=True)
    """Why the file may have been misread, and what to give if so."""
    values_file: Stamp | None = field(default=None, kw_only=True)
    """Where the values are, if `path` is only their header."""

    @property
    def order(self) -> Shape:
        """The axes, from the slowest in the file to the fastest."""
        return tuple(range(len(self.shape)))

    @property
    def grain(self) -> Shape:
        """The block that is read whole to get at any one of its values."""
        return (1,) * len(self.shape)

    @property
    def buffer_bytes(self) -> int:
        """What a read holds besides its result, where that can be more than a few megabytes."""
        return 0

    @abstractmethod
    def fill(self, box: Box, values: Array) -> None:
        """Put the numbers that are stored in `box` into `values`, which may be a strided view."""

    def read(self, box: Box) -> Array:
        values = np.empty([len(span) for span in box])
        # Bytes that are no model may hold signalling NaNs, which warn when widened.
        with reading(self.path, self.description), np.errstate(invalid="ignore", over="ignore"):
            self.fill(box, values)
            for marker in self.labels.missing:
                values[values == marker] = np.nan
            if self.labels.packing != (1, 0):
                values *= self.labels.packing[0]
                values += self.labels.packing[1]
        return values

    def whole(self) -> Array:
        return self.read(tuple(map(range, self.shape)))


@dataclass(frozen=True)
class HeldArray(StoredArray):
    """An array that Python gave, treated like a file so that it gets a file's checks."""

    values: NDArray[Any]

    def fill(self, box: Box, values: Array) -> None:
        values[:] = self.values[tuple(slice(span.start, span.stop) for span in box)]


def pieces(arrays: Sequence[StoredArray]) -> Iterator[Box]:
    """Boxes of bounded size that tile arrays of one shape and cut through few of their grains.

    They come in the order in which the first array is stored.
    """
    shape, order = arrays[0].shape, arrays[0].order
    tile = [min(size, max(a.grain[axis] for a in arrays)) for axis, size in enumerate(shape)]
    while math.prod(tile) > 8 * PIECE_POINTS:
        longest = tile.index(max(tile))
        tile[longest] = math.ceil(tile[longest] / 2)
    for axis in reversed(order):
        tile[axis] = min(shape[axis], tile[axis] * max(1, PIECE_POINTS // math.prod(tile)))
    for starts in itertools.product(*(range(0, shape[axis], tile[axis]) for axis in order)):
        corner = sorted(zip(order, starts, strict=True))
        yield tuple(range(start, min(start + tile[axis], shape[axis])) for axis, start in corner)


def require_real(path: Path, dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "fiu":
        raise InputError(f"{path} holds {dtype!s:.60} values; save real numbers, such as float32")


def type_name(dtype: np.dtype[Any]) -> str:
    return {"<": "little-endian ", ">": "big-endian ", "|": ""}[dtype.str[0]] + dtype.name


def shape_text(shape: Sequence[int]) -> str:
    return " x ".join(map(str, shape))
