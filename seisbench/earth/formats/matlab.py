"""MATLAB's level 5 files, as `save` writes them by default. Those of -v7.3 are HDF5.

SciPy can only load a variable whole, so its place in the file is found here.
"""

import dataclasses
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from seisbench.earth.formats.container import Member, choose, labels_of
from seisbench.earth.formats.content import Content, PartContent
from seisbench.earth.formats.deflate import ZLIB, InflatedContent, inflated_start
from seisbench.earth.formats.flat import FlatArray
from seisbench.earth.formats.request import Request
from seisbench.earth.formats.stored import Shape, type_name
from seisbench.earth.model import Array

_HEADER_BYTES = 128
_BYTE_ORDERS = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}  # the version, and a mark
_MATRIX, _COMPRESSED = 14, 15
_TYPES = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
}
_NUMERIC_CLASSES = range(6, 16)
_COMPLEX = 0x800
_LONGEST_HEAD = 1024
_MOST_VARIABLES = 10_000


@dataclass(frozen=True)
class _Variable:
    name: str
    shape: Shape
    dtype: np.dtype[Any]
    content: Content
    is_compressed: bool
    offset: int

    def array(self) -> FlatArray:
        content = InflatedContent.of(self.content, ZLIB) if self.is_compressed else self.content
        description = f"MATLAB variable {self.name}, {type_name(self.dtype)}"
        return FlatArray.without_gaps(
            content, self.shape, self.dtype, description, self.offset, fortran=True
        )

    def values(self) -> Array:
        return self.array().whole()


def is_matlab(start: bytes) -> bool:
    return start.startswith(b"MATLAB") and start[124:_HEADER_BYTES] in _BYTE_ORDERS


def open_matlab(request: Request, content: Content) -> FlatArray:
    variables = {variable.name: variable for variable in _variables(content)}
    name = choose(request, {name: each.shape for name, each in variables.items()}, "variable")
    beside = {name: Member(each.shape, each.values) for name, each in variables.items()}
    return dataclasses.replace(variables[name].array(), labels=labels_of(name, beside))


def _variables(content: Content) -> Iterator[_Variable]:
    """Those that are full arrays of real numbers; not structs, cells, text or sparse ones."""
    order, position = _BYTE_ORDERS[content.read(124, 4)], _HEADER_BYTES
    for _ in range(_MOST_VARIABLES):
        if len(tag := content.read(position, 8)) < 8:
            return
        kind, size = struct.unpack(f"{order}II", tag)
        if position + 8 + size > content.size:
            raise EOFError("it ends in the middle of a variable")
        if kind == _COMPRESSED:
            body = PartContent.of(content, position + 8, size)
            yield from _matrix(inflated_start(body, _LONGEST_HEAD), order, body, is_compressed=True)
        elif kind == _MATRIX and size:
            body = PartContent.of(content, position, 8 + size)
            yield from _matrix(body.read(0, _LONGEST_HEAD), order, body, is_compressed=False)
        position += 8 + size


def _matrix(head: bytes, order: str, body: Content, *, is_compressed: bool) -> Iterator[_Variable]:
    """After its tag, a matrix has four elements: its flags, its sizes, its name and its values."""
    elements = _elements(head, order)
    _, start, _ = next(elements)
    (flags,) = struct.unpack_from(f"{order}I", head, start)
    if flags & 0xFF not in _NUMERIC_CLASSES or flags & _COMPLEX:
        return
    _, start, size = next(elements)
    shape = struct.unpack_from(f"{order}{size // 4}i", head, start)
    _, start, size = next(elements)
    name = head[start : start + size].decode("ascii", "replace")
    kind, start, _ = next(elements)
    if name.isidentifier():  # the data of MATLAB's objects have no name
        yield _Variable(name, shape, np.dtype(order + _TYPES[kind]), body, is_compressed, start)


def _elements(head: bytes, order: str) -> Iterator[tuple[int, int, int]]:
    """The type, start and size of each."""
    position = 8
    while True:
        kind, size = struct.unpack_from(f"{order}II", head, position)
        if kind >> 16:  # up to four bytes lie in the tag itself
            yield kind & 0xFFFF, position + 4, kind >> 16
            position += 8
        else:
            yield kind, position + 8, size
            position += 8 + size + -size % 8
