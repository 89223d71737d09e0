"""The grid that the traces of SEG-Y or Seismic Unix form: one a surface point, sampled in depth."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seisbench.errors import InputError
from seisbench.io.formats import trace_headers as segy
from seisbench.io.formats.request import Request
from seisbench.io.formats.stored import Axis, FlatArray, Labels, Shape, axis_at
from seisbench.io.formats.trace_file import TraceFile, find_traces, from_ibm, open_traces
from seisbench.io.input_file import Content

Pair = tuple[int, int]
"""Where the inline and crossline numbers lie, counted from 1 as the standard does."""

# Programs that are older than the standard's pair, or ignore it, use the others.
_STANDARD = 189, 193
_CUSTOMARY = (_STANDARD, (9, 21), (221, 225), (5, 21))
_TWO_BYTE_FIELDS = (*range(29, 37), *range(69, 73), *range(89, 181))
_TRACES_AT_ONCE = 2**13
_ROUNDING = 0.01  # of a step that is taken from rounded positions


class _Surface(NamedTuple):
    shape: Shape
    by_crossline: bool = False

    @property
    def strides(self) -> Shape:
        """In traces."""
        return (1, self.shape[0]) if self.by_crossline else (*self.shape[1:], 1)


def holds_traces(content: Content) -> bool:
    return bool(find_traces(content.place()))


def open_grid(request: Request, content: Content, shape: Shape | None) -> FlatArray:
    request.choices({})
    file = open_traces(content.place())
    shape = request.as_batch(shape, file.count * file.samples)
    surface, layout = _surface(file, request, shape)
    axes = [axis._replace(unit=axis.unit or file.unit) for axis in _axes(file, surface)]
    return FlatArray(
        content.path,
        (*surface.shape, file.samples),
        f"{file.description}, {layout}",
        content,
        file.dtype,
        file.first + file.header_bytes,
        (*(file.stride * traces for traces in surface.strides), file.dtype.itemsize),
        from_ibm if file.is_ibm else np.asarray,
        labels=Labels(tuple(axes), likely_units=("ft/s",) if file.unit == "ft" else ()),
    )


def _surface(file: TraceFile, request: Request, shape: Shape | None) -> tuple[_Surface, str]:
    """A cube if the line numbers fill a sorted rectangle; else the traces in the file's order."""
    path, given = request.file.path, _given_pair(request)
    pair = given or _STANDARD
    lines = _line_numbers(file, pair)
    cube, is_sized = _rectangle(*lines), shape and math.prod(shape[:-1]) == file.count
    for other in () if cube or given else _likely_pairs(file):
        found = _rectangle(*_line_numbers(file, other))
        if found and other in _CUSTOMARY and (not shape or shape[:-1] == found.shape):
            pair, cube = other, found
            break
        if found and not (shape and len(shape) == 3) and not request.said("looks"):
            raise InputError(
                f"{path} numbers a grid of {found.shape[0]} x {found.shape[1]} traces in header "
                f"bytes {other[0]} and {other[1]}",
                f"if it is a cube, give {request.example(f'iline={other[0]}', f'xline={other[1]}')}"
                f" and no -d; if it is one line, give {request.example('as-is')}",
            )
    if cube:
        layout = "crossline-sorted" if cube.by_crossline else "inline-sorted"
        return cube, layout if pair == _STANDARD else f"{layout} by bytes {pair[0]} and {pair[1]}"
    counts = [len(np.unique(numbers)) for numbers in lines]
    if given and not (shape and len(shape) == 3):
        raise InputError(
            f"{path} has no grid of line numbers at header bytes {pair[0]} and {pair[1]}",
            "check them against its text header, or leave them out to read one line",
        )
    if not is_sized and min(counts) > 1 and max(counts) < file.count:
        raise InputError(
            f"{path} has {file.count} traces that are no sorted, full grid of its {counts[0]} "
            f"inlines and {counts[1]} crosslines (header bytes {pair[0]} and {pair[1]})",
            "sort and pad it, name other bytes with iline= and xline=, or give -d to take the "
            "traces in file order",
        )
    return _Surface(shape[:-1] if shape and is_sized else (file.count,)), "traces in file order"


def _given_pair(request: Request) -> Pair | None:
    inline, crossline = request.said("iline"), request.said("xline")
    if not (inline or crossline):
        return None
    pair, last = (int(inline or _STANDARD[0]), int(crossline or _STANDARD[1])), 237
    if not all(1 <= byte <= last for byte in pair):
        raise InputError(
            f"{request.file.path} has trace headers of {segy.TRACE_HEADER_BYTES} bytes",
            f"give iline and xline from 1 to {last}",
        )
    return pair


def _line_numbers(file: TraceFile, pair: Pair) -> list[NDArray[Any]]:
    fields = {str(n): (at, "i2" if at in _TWO_BYTE_FIELDS else "i4") for n, at in enumerate(pair)}
    layout, parts = segy.header_type(fields, segy.TRACE_HEADER_BYTES, file.order), []
    for start in range(0, file.count, _TRACES_AT_ONCE):
        headers = file.raw_headers(start, start + _TRACES_AT_ONCE).view(layout)[:, 0]
        parts.append(np.array([headers[name] for name in fields]))
    return list(np.concatenate(parts, axis=1))


def _likely_pairs(file: TraceFile) -> Iterator[Pair]:
    """Fields of which one repeats its values and the other steps as often, in the first traces."""
    steps_at, repeats_at = {}, {}
    for number, column in enumerate(file.raw_headers(0, _TRACES_AT_ONCE).view("i4").T):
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


def _rectangle(inline: NDArray[Any], crossline: NDArray[Any]) -> _Surface | None:
    """If the traces fill one, line after line."""
    shape = len(np.unique(inline)), len(np.unique(crossline))
    if min(shape) < 2 or math.prod(shape) != len(inline):
        return None
    for by_crossline in (False, True):
        x, y = (n.reshape(shape, order="F" if by_crossline else "C") for n in (inline, crossline))
        are_sorted = all(len(set(np.sign(np.diff(line)))) == 1 for line in (x[:, 0], y[0]))
        if are_sorted and (x == x[:, :1]).all() and (y == y[0]).all():
            return _Surface(shape, by_crossline)
    return None


def _axes(file: TraceFile, surface: _Surface) -> list[Axis]:
    first = file.headers(0, 1)[0]
    # Depth files give their interval in thousandths, as time files do, or else in whole units.
    interval = float(file.file_words["interval_us"] or first["interval_us"])
    down = interval / 1000 if interval >= 1000 else interval if interval < 100 else math.nan
    if not file.is_su:
        across = [_along(file, *each) for each in zip(surface.shape, surface.strides, strict=True)]
        return _as_exported(file, across, interval) or [*across, Axis(step=down or None)]
    across = [Axis()] * len(surface.shape)
    if len(across) == 1:
        across = [Axis(step=abs(float(first["d2"])) or None)]
    return [*across, Axis(step=abs(float(first["d1"])) or down or None)]


def _as_exported(file: TraceFile, across: list[Axis], interval: float) -> list[Axis]:
    """The exact steps of seisbench's own export, unless another program has changed its grid."""
    text = file.file_header[: segy.TEXT_BYTES].decode(segy.TEXT_ENCODING)
    found = re.search(segy.SPACING_LINE.format(steps=r"(\d+\.?\d*(?: \d+\.?\d*)+)"), text)
    steps = [float(word) for word in found[1].split()] if found else []
    if len(steps) != len(across) + 1 or interval not in np.rint([steps[-1], 1000 * steps[-1]]):
        return []
    pairs = zip(across, steps, strict=False)
    agree = all(math.isclose(axis.step or 0, step, rel_tol=_ROUNDING) for axis, step in pairs)
    return [Axis(step=step) for step in steps] if agree else []


def _along(file: TraceFile, count: int, stride: int) -> Axis:
    """From the CDP positions of some traces along one edge of the surface."""
    apart = 1 + count // 64
    traces = range(0, count * stride, apart * stride)
    headers = np.concatenate([file.headers(trace, trace + 1) for trace in traces])
    east, north = (
        segy.scaled(headers[x], headers["coordinate_scalar"]) for x in ("cdp_x", "cdp_y")
    )
    axis = axis_at("", np.hypot(east - east[0], north - north[0]))
    if axis.step and (axis.is_uneven or (headers["coordinate_units"] > segy.LENGTH).any()):
        return Axis(step=math.nan)
    return Axis(step=axis.step and axis.step / apart)
