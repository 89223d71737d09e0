"""Values that lie one after another: the body of a raw or a .npy file."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from seisbench.earth.formats.stored import (
    RowArray,
    RowReader,
    Shape,
    require_real,
    shape_text,
    type_name,
)
from seisbench.earth.input_file import Stamp


@dataclass(frozen=True)
class FlatArray(RowArray):
    """Read, not mapped: a map's pages stay resident, and parallel file systems serve maps badly."""

    dtype: np.dtype[Any]
    offset: int = 0

    @contextmanager
    def _open(self) -> Iterator[RowReader]:
        length = self.shape[self.axes[-1]]
        row_bytes = length * self.dtype.itemsize

        def read_rows(first: int, count: int) -> NDArray[Any]:
            file.seek(self.offset + first * row_bytes)
            data = file.read(count * row_bytes)
            if len(data) < count * row_bytes:
                raise EOFError("it has become shorter")
            return np.frombuffer(data, self.dtype).reshape(count, length)

        with self.path.open("rb") as file:
            yield read_rows


def axis_order(shape: Shape, *, fortran: bool) -> Shape:
    return tuple(range(len(shape)))[:: -1 if fortran else 1]


def is_npy(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX or path.suffix == ".npy"


def open_npy(file: Stamp) -> FlatArray:
    with file.path.open("rb") as stream:
        old = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
        try:
            shape, fortran, dtype = read_header(stream)
        except (SyntaxError, TokenError):
            raise ValueError("its header is damaged") from None
        offset = stream.tell()
    require_real(file.path, dtype)
    if file.size < offset + math.prod(shape) * dtype.itemsize:
        raise EOFError(f"it ends before its {shape_text(shape)} values do")
    description = f".npy, {type_name(dtype)}{', Fortran order' if fortran else ''}"
    axes = axis_order(shape, fortran=fortran)
    return FlatArray(file.path, shape, description, axes, dtype, offset)
