"""Traces with a header each, as SEG-Y and Seismic Unix hold them, and the grid that they form."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.formats.content import Content
from seisbench.earth.formats.flat import FlatArray
from seisbench.earth.formats.labels import Labels
from seisbench.earth.formats.request import Request
from seisbench.earth.formats.stored import Shape
from seisbench.earth.model import Array
from seisbench.errors import InputError

HEADER_BYTES = 240
SAMPLES_AT = 114

# Where the inline and crossline numbers lie, counted from 1 as the standard does. The first
# pair is the standard's; programs that are older than it, or ignore it, use the others.
_STANDARD = 189, 193
_CUSTOMARY = (_STANDARD, (9, 21), (221, 225), (5, 21))
_TWO_BYTE_FIELDS = (range(29, 37), range(69, 73), range(89, 181))
_TRACES_SEARCHED = 2**13


@dataclass(frozen=True)
class IbmArray(FlatArray):
    def _numbers(self, block: NDArray[Any]) -> NDArray[Any]:
        import segyio
        import segyio._segyio  # which segyio.tools.native needs, but does not import

        return np.asarray(segyio.tools.native(block.astype(">u4", order="C"), copy=False))


class Traces(NamedTuple):
    content: Content
    order: str
    """Of bytes: < or >."""
    dtype: np.dtype[Any]
    first: int
    header_bytes: int
    samples: int
    count: int  # type: ignore[assignment]
    is_ibm: bool = False

    @property
    def stride(self) -> int:
        return self.header_bytes + self.samples * self.dtype.itemsize

    def column(self, offset: int, most: int | None = None) -> Array:
        """One header field of each trace, or of the first few."""
        width = 2 if any(offset + 1 in fields for fields in _TWO_BYTE_FIELDS) else 4
        return self.words(offset, width, 1, most)[:, 0]

    def words(self, offset: int, width: int, across: int, most: int | None) -> Array:
        shape, dtype = (min(self.count, most or self.count), across), f"{self.order}i{width}"
        content, start = self.content, self.first + offset
        return FlatArray(
            content.path, shape, "traces", content, np.dtype(dtype), start, (self.stride, width)
        ).whole()


class _Lattice(NamedTuple):
    surface: Shape
    by_crossline: bool


def grid_of(
    traces: Traces, request: Request, shape: Shape | None, kind: str, labels: Labels
) -> FlatArray:
    """A cube if the line numbers fill a sorted rectangle; else the traces in the file's order."""
    given, doubt = _given_bytes(request), ""
    shape = request.as_batch(shape, traces.count * traces.samples)
    found = {pair: _lattice(traces, pair) for pair in [given or _STANDARD]}
    if not given and not found[_STANDARD]:
        found = {pair: _lattice(traces, pair) for pair in _likely_pairs(traces)}
    pair, lattice = next(((pair, each) for pair, each in found.items() if each), (None, None))
    if pair and lattice and pair != (given or _STANDARD):
        sized_otherwise = shape is not None and shape[:-1] != lattice.surface
        if sized_otherwise or pair not in _CUSTOMARY:
            doubt = _cube_doubt(request, shape, pair, lattice)
            lattice = None

    if pair and lattice:
        surface, layout = lattice.surface, f"{'cross' if lattice.by_crossline else 'in'}line-sorted"
        layout += f" by bytes {pair[0]} and {pair[1]}" * (pair != _STANDARD)
    else:
        surface, layout = _in_file_order(traces, given or _STANDARD, shape), "traces in file order"
        if given and len(surface) == 1:
            raise InputError(
                f"{request.file.path} has no grid of line numbers at header bytes {given[0]} and "
                f"{given[1]}",
                "check them against its text header, or leave them out to read one line",
            )
    between = [traces.stride * size for size in (*surface[1:], 1)]
    if lattice and lattice.by_crossline:
        between = [traces.stride, traces.stride * surface[0]]
    if len(surface) == 2:
        labels = labels._replace(steps={})  # two neighbours tell only one horizontal step
    return (IbmArray if traces.is_ibm else FlatArray)(
        traces.content.path,
        (*surface, traces.samples),
        f"{kind}, {layout}",
        traces.content,
        traces.dtype,
        traces.first + traces.header_bytes,
        (*between, traces.dtype.itemsize),
        labels=labels,
        doubt=doubt,
    )


def _given_bytes(request: Request) -> tuple[int, int] | None:
    inline, crossline = request.said("iline"), request.said("xline")
    if not (inline or crossline):
        return None
    pair = int(inline or _STANDARD[0]), int(crossline or _STANDARD[1])
    if not all(1 <= byte <= HEADER_BYTES - 3 for byte in pair):
        raise InputError(
            f"{request.file.path} has trace headers of {HEADER_BYTES} bytes",
            f"give iline and xline from 1 to {HEADER_BYTES - 3}",
        )
    return pair


def _likely_pairs(traces: Traces) -> Iterator[tuple[int, int]]:
    """Fields of which one repeats its values and the other steps as often, in the first traces."""
    columns = traces.words(0, 4, HEADER_BYTES // 4, _TRACES_SEARCHED).T
    steps_at, repeats_at = {}, {}
    for number, column in enumerate(columns):
        is_first = column == column[0]
        if is_first.all():
            continue
        if is_first[1]:
            steps_at[1 + 4 * number] = int(is_first.argmin())
        elif is_first[1:].any():
            repeats_at[1 + 4 * number] = 1 + int(is_first[1:].argmax())
    pairs = [(s, f) for s in steps_at for f in repeats_at if steps_at[s] == repeats_at[f]]
    yield from (pair for pair in _CUSTOMARY if pair in pairs or pair[::-1] in pairs)
    yield from pairs[:1]


def _lattice(traces: Traces, pair: tuple[int, int]) -> _Lattice | None:
    inline, crossline = (traces.column(byte - 1) for byte in pair)
    if surface := _line_counts(inline, crossline):
        return _Lattice(surface, by_crossline=False)
    if surface := _line_counts(crossline, inline):
        return _Lattice(surface[::-1], by_crossline=True)
    return None


def _line_counts(slow: Array, fast: Array) -> Shape | None:
    """If the traces fill a rectangle one `slow` line after another."""
    lines, length = len(np.unique(slow)), len(np.unique(fast))
    if min(lines, length) < 2 or lines * length != len(slow):
        return None
    slow, fast = slow.reshape(lines, length), fast.reshape(lines, length)
    regular = (slow == slow[:, :1]).all() and (fast == fast[0]).all()
    return (lines, length) if regular and _ordered(slow[:, 0]) and _ordered(fast[0]) else None


def _ordered(numbers: Array) -> bool:
    rising = numbers[1:] > numbers[:-1]
    return bool(rising.all() or not rising.any())


def _cube_doubt(
    request: Request, shape: Shape | None, pair: tuple[int, int], lattice: _Lattice
) -> str:
    if shape and len(shape) == 3:
        return ""  # the user has said how the traces lie
    return (
        f"{request.file.path} is read as one line, but header bytes {pair[0]} and {pair[1]} number "
        f"a grid of {lattice.surface[0]} x {lattice.surface[1]} traces; if it is a cube, give "
        + request.example(f"iline={pair[0]}", f"xline={pair[1]}")
        + ", and leave -d out" * bool(shape)
    )


def _in_file_order(traces: Traces, pair: tuple[int, int], shape: Shape | None) -> Shape:
    if shape and math.prod(shape[:-1]) == traces.count:
        return shape[:-1]
    lines = [len(np.unique(traces.column(byte - 1))) for byte in pair]
    if min(lines) == 1 or max(lines) == traces.count:
        return (traces.count,)
    raise InputError(
        f"{traces.content.path} has {traces.count} traces that are no sorted, full grid of its "
        f"{lines[0]} inlines and {lines[1]} crosslines (header bytes {pair[0]} and {pair[1]}); "
        "sort and pad it, name other bytes with iline= and xline=, or give -d to take the traces "
        "in file order"
    )
