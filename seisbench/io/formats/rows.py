"""The length of a row among values that have no shape. Many a wrong -d fits their count."""

import math
from typing import Any

import numpy as np

from seisbench.io import Array
from seisbench.io.formats.content import Content
from seisbench.io.formats.request import Request
from seisbench.io.formats.stored import PIECE_POINTS, Shape

LAYOUTS = ("depth-fastest", "x-fastest")

_TREND_DOWN_A_TRACE = 0.2  # of its mean; rows along x seldom change so much on average
_FEWEST_JUMPS = 4


def shapes_that_fit(request: Request, content: Content, dtype: np.dtype[Any]) -> str:
    """The remedy for a shape that is wrong or missing."""
    count, spare = divmod(content.size, dtype.itemsize)
    if spare or not (row := _likeliest_row(first_values(content, dtype), count)):
        return "no grid fits, so check that it is complete and has no header"
    is_x_fastest = request.said("axes") == "depth-first" or "x-fastest" in request.words
    nx, nz = (row, count // row) if is_x_fastest else (count // row, row)
    return f"give sizes whose product is {count}, depth last, such as -d {nx} {nz}"


def layout_doubt(
    request: Request, content: Content, shape: Shape, dtype: np.dtype[Any], skipped: int = 0
) -> str:
    """Rows show as a likeness of values a row apart, or as a jump where each one ends."""
    start, own, reverse = first_values(content, dtype)[skipped:], shape[-1], shape[0]
    if request.said("index") or len(request.said("axes")) in (2, 3) or len(start) < 2 * own:
        return ""

    def are_alike(row: int) -> bool:
        # Within a long trace, values only a few samples apart are alike too.
        return 3 * _roughness(start, row) < min(_roughness(start, n) for n in (own, row // 2 or 1))

    def jumps(row: int) -> bool:
        at_ends, usual = _jumps(start, row), 3 * _roughness(start, 1)
        # A few rows may end on the edge of a body by chance.
        are_many = np.count_nonzero(at_ends > usual) >= max(_FEWEST_JUMPS, len(at_ends) / 5)
        return bool(are_many and at_ends.mean() > max(usual, 1.5 * _jumps(start, own).mean()))

    if 2 * reverse <= len(start) and (are_alike(reverse) or jumps(reverse)):
        row, is_depth_first = reverse, request.said("axes") == "depth-first"
        means = start[: len(start) // row * row].reshape(-1, row).mean(axis=0)
        are_traces = np.ptp(means) > _TREND_DOWN_A_TRACE * abs(means.mean())
        remedy = f"give -d {' '.join(map(str, shape if is_depth_first else shape[::-1]))}"
        if are_traces == is_depth_first:  # -d is right
            words = [] if are_traces else ["depth-first"]
            remedy = f"give {request.changed(dropping=['axes']).example(*words)}"
    elif (row := _likeliest_row(start, math.prod(shape))) % own and are_alike(row):
        remedy = shapes_that_fit(request, content, dtype)
    else:
        return ""
    return f"{content.path} seems to have rows of {row} values, not {own}; if so, {remedy}"


def _likeliest_row(start: Array, count: int) -> int:
    """0 if `count` has no two factors of at least 3."""
    small = [size for size in range(3, math.isqrt(count) + 1) if count % size == 0]
    rows = sorted(n for n in {*small, *(count // n for n in small)} if 2 * n <= len(start))
    row = min(rows, key=lambda size: _roughness(start, size), default=0)
    if row and row == rows[0]:
        # Rows along x are too smooth for that, but the values jump where each one ends.
        jumps = {size: _jumps(start, size).mean() for size in rows}
        return next(size for size in rows if jumps[size] >= 0.8 * max(jumps.values()))
    return row


def first_values(content: Content, dtype: np.dtype[Any]) -> Array:
    data = content.read(0, PIECE_POINTS * dtype.itemsize)
    with np.errstate(invalid="ignore"):
        values = np.frombuffer(data, dtype, len(data) // dtype.itemsize).astype(float)
    return np.asarray(np.nan_to_num(values).clip(-1e12, 1e12))


def _roughness(values: Array, stride: int) -> float:
    return float(np.abs(values[stride:] - values[:-stride]).mean())


def _jumps(values: Array, row: int) -> Array:
    """From the end of each row to the start of the next."""
    return abs(values[row::row] - values[row - 1 : -1 : row])
