"""A SEG-Y line or cube: one trace for each surface point, with samples in depth."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.formats.stored import RowArray, RowReader, Shape
from seisbench.errors import InputError

_FORMAT_CODE_AT = 3224
_INLINE_BYTE, _CROSSLINE_BYTE = 189, 193
_SAMPLE_TYPES = {
    1: "IBM float",
    2: "int32",
    3: "int16",
    5: "float32",
    6: "float64",
    8: "int8",
    9: "int64",
    10: "uint32",
    11: "uint16",
    12: "uint64",
    16: "uint8",
}


@dataclass(frozen=True)
class SegyArray(RowArray):
    endian: str

    @contextmanager
    def _open(self) -> Iterator[RowReader]:
        with open_traces(self.path, self.endian) as file:
            yield lambda first, count: file.trace.raw[first : first + count]


def open_segy(path: Path, shape: Shape | None) -> SegyArray:
    endian, sample_type = encoding(path)
    with open_traces(path, endian) as file:
        depth = len(file.samples)
        inline, crossline = (file.attributes(at)[:] for at in (_INLINE_BYTE, _CROSSLINE_BYTE))
    surface: Shape | None
    if surface := _lattice(inline, crossline):
        axes, layout = (0, 1, 2), "inline-sorted"
    elif surface := _lattice(crossline, inline):
        surface, axes, layout = surface[::-1], (1, 0, 2), "crossline-sorted"
    else:
        surface = _surface_in_file_order(path, inline, crossline, shape)
        axes, layout = (0, 1, 2), "traces in file order"
    description = f"SEG-Y, {endian}-endian {sample_type}, {layout}"
    return SegyArray(path, (*surface, depth), description, axes[: len(surface) + 1], endian)


def open_traces(path: Path, endian: str) -> Any:
    import segyio

    return segyio.open(path, ignore_geometry=True, endian=endian)


def encoding(path: Path) -> tuple[str, str]:
    """Few files flag their byte order, but the sample format's code is valid in only one."""
    with path.open("rb") as file:
        file.seek(_FORMAT_CODE_AT)
        code = file.read(2)
    for endian, ordered in (("big", code), ("little", code[::-1])):
        if sample_type := _SAMPLE_TYPES.get(int.from_bytes(ordered, "big")):
            return endian, sample_type
    raise InputError(
        f"{path} has no known SEG-Y sample format at byte {_FORMAT_CODE_AT + 1}; "
        "export it with IBM or IEEE floats, or rename it if it is raw binary"
    )


def _lattice(slow: NDArray[np.int32], fast: NDArray[np.int32]) -> Shape | None:
    """The line counts, if the traces fill a rectangle one `slow` line after another."""
    lines, length = len(np.unique(slow)), len(np.unique(fast))
    if min(lines, length) < 2 or lines * length != len(slow):
        return None
    slow, fast = slow.reshape(lines, length), fast.reshape(lines, length)
    regular = (slow == slow[:, :1]).all() and (fast == fast[0]).all()
    return (lines, length) if regular and _ordered(slow[:, 0]) and _ordered(fast[0]) else None


def _ordered(numbers: NDArray[np.int32]) -> bool:
    rising = numbers[1:] > numbers[:-1]
    return bool(rising.all() or not rising.any())


def _surface_in_file_order(
    path: Path, inline: NDArray[np.int32], crossline: NDArray[np.int32], shape: Shape | None
) -> Shape:
    traces = len(inline)
    if shape and math.prod(shape[:-1]) == traces:
        return shape[:-1]
    lines = len(np.unique(inline)), len(np.unique(crossline))
    if min(lines) == 1 or max(lines) == traces:
        return (traces,)
    raise InputError(
        f"{path} has {traces} traces that are no sorted, full grid of its {lines[0]} inlines and "
        f"{lines[1]} crosslines (header bytes {_INLINE_BYTE} and {_CROSSLINE_BYTE}); "
        "sort and pad it, or give -d to take the traces in file order"
    )
