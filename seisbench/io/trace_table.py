"""A table with a row for each trace: its shot, its source and its receiver."""

import re
import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seisbench.errors import InputError
from seisbench.io import Array
from seisbench.io.formats.stored import shape_text, xyz
from seisbench.io.input_file import Stamp, reading
from seisbench.io.position_file import OWNERS, SHOT_NUMBER, with_depths
from seisbench.io.quantities import METRES_IN
from seisbench.io.table import Form, Table, Words, number_in, read_table
from seisbench.text import counted

_AXES = (
    *(("x", "x"), ("y", "y"), ("z", "z(up)?|depth")),
    *(("x", "east(ing)?"), ("y", "north(ing)?"), ("z", "tvd")),
    ("elevation", "elev(ation)?|height|altitude"),
)
_ENDS = {"s": OWNERS["shot"], "r": OWNERS["receiver"]}
_RECORD_NUMBER = "number", "fldr|(field)?record(id|no|number)?|shotindex|sp"
_FARTHEST_M = 1e15
_SCALARS = "scalco|scalel"


class TraceTable(NamedTuple):
    """Positions are x, y and depth in metres, or x and depth where the file has no y."""

    sources: Array
    """A row for each shot, in the order of the file."""
    shots: NDArray[np.int64]
    """The shot of each trace."""
    receivers: Array
    """A row for each trace."""


def read_traces(file: Stamp, typed: list[str], ndim: int) -> TraceTable:
    form = _form(ndim)
    words = Words.parse(file, typed, form)
    # NumPy warns of an overflow, whose infinite position is refused below.
    with reading(file.path, "traces"), warnings.catch_warnings(action="ignore"):
        table = read_table(file, words, form)
        if isinstance(table, Table):
            labels, positions = _from_text(table, ndim)
        else:
            labels, positions = _from_array(file, np.atleast_2d(table), form)
            positions *= METRES_IN.get(words.unit, 1)

    def refusal(row: int, cause: str, remedy: str) -> InputError:
        if isinstance(table, Table):
            return table.error(table.rows[row], cause, remedy)
        return InputError(f"{file.path} row {row + 1} {cause}", remedy)

    if not (finite := (abs(positions) < _FARTHEST_M).all(axis=1)).all():
        raise refusal(int(finite.argmin()), "is not a trace", "give plain numbers")
    sources, receivers = np.hsplit(positions, 2)
    shots, firsts = numbered(sources if labels is None else labels[:, None])
    if (moved := (sources != sources[firsts[shots]]).any(axis=1)).any():
        cause = "has the number of an earlier shot, but another source"
        raise refusal(int(moved.argmax()), cause, "give each shot a number of its own")
    traces, earliest = numbered(np.column_stack([shots, receivers]))
    if len(earliest) < len(traces) and not words.all_rows:
        row = int((earliest[traces] != np.arange(len(traces))).argmax())
        remedy = "give all components one row, number a repeated shot anew, or add :all-rows"
        raise refusal(row, "repeats an earlier trace", remedy)
    return TraceTable(sources[firsts], shots, receivers)


def numbered(rows: NDArray[np.generic]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Equal rows get one number, in the order of their coming. Also gives where each first came."""
    order = np.lexsort(rows.T)
    is_new = np.append(True, (rows[order[1:]] != rows[order[:-1]]).any(axis=1))
    firsts, numbers = order[is_new], np.empty(len(rows), np.int64)
    numbers[order] = np.argsort(np.argsort(firsts))[is_new.cumsum() - 1]
    return numbers, np.sort(firsts)


def _form(ndim: int) -> Form:
    """Beside a source's own columns, a plain x is the receiver's."""
    names = [
        (end + axis, f"({owner})({name})(coord|pos)?|({name})({owner})")
        for end, owner in (*_ENDS.items(), ("r", ""))
        for axis, name in _AXES
    ]
    columns = ("shot", *(end + axis for end in _ENDS for axis in xyz(ndim)))
    return Form("trace", columns, [*names, SHOT_NUMBER, _RECORD_NUMBER], METRES_IN)


def _in_order(width: int, ndim: int) -> tuple[int | None, list[int]] | None:
    """The columns of the shot and of the positions. A 2-D grid may be given a y too."""
    if width // 2 not in (ndim, 3):
        return None
    return 0 if width % 2 else None, list(range(width % 2, width))


def _from_array(file: Stamp, rows: Array, form: Form) -> tuple[Array | None, Array]:
    ndim = len(form.quantities) // 2
    if rows.ndim != 2 or not rows.size or not (found := _in_order(rows.shape[1], ndim)):
        raise InputError(
            f"{file.path} holds {shape_text(rows.shape)} numbers but the grid is {ndim}-D",
            f"give a row for each trace, with the columns {' '.join(form.quantities)}",
        )
    shot, columns = found
    return None if shot is None else rows[:, shot], rows[:, columns].astype(np.float64)


def _from_text(table: Table, ndim: int) -> tuple[Array | None, Array]:
    if any(table.names):
        shot, columns = table.column_of("number"), _named_columns(table, ndim)
    elif found := _in_order(table.width, ndim):
        shot, columns = found
    else:
        width = counted(table.width, "column")
        raise table.unnamed(f"has {width} and no header that fits, but the grid is {ndim}-D")
    axes = [end + axis for end in _ENDS for axis in xyz(len(columns) // 2)]
    positions = table.numbers(columns) * table.unit_sizes(dict(zip(columns, axes, strict=True)))
    for last in (len(columns) // 2 - 1, -1):
        positions[:, last] = with_depths(table, columns[last], positions[:, last])
    if shot is None:
        return None, positions
    cells, known = table.column(shot), dict[str, int]()
    if "" in cells:
        raise table.error(table.rows[cells.index("")], "has no shot", "give it on every row")
    return np.array([known.setdefault(cell, len(known)) for cell in cells]), positions


def _named_columns(table: Table, ndim: int) -> list[int]:
    for column, name in enumerate(table.names):
        is_scalar = re.fullmatch(_SCALARS, name.lower())
        if is_scalar and {*map(number_in, table.column(column))} - {0, 1, -1}:
            raise table.error(None, f"has a scalar, {name}", "apply it, and drop that column")
    has_y = ndim == 3 or any(table.column_of(f"{end}y") is not None for end in _ENDS)
    columns = []
    for end in _ENDS:
        depth, elevation = table.column_of(f"{end}z"), table.column_of(f"{end}elevation")
        if depth is not None and elevation is not None and table.numbers([elevation]).any():
            raise table.unnamed(f"has both {table.names[depth]} and {table.names[elevation]}")
        for axis in xyz(3 if has_y else 2):
            found = elevation if axis == "z" and depth is None else table.column_of(end + axis)
            if found is None:
                raise table.unnamed(f"has no column that is named {end}{axis}")
            columns.append(found)
    return columns
