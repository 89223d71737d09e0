"""Positions of receivers or shots, from a text table or a .npy file."""

import re
import warnings
from contextlib import suppress
from functools import lru_cache

import numpy as np

from seisbench.errors import InputError
from seisbench.io import Array
from seisbench.io.formats.stored import shape_text, xyz
from seisbench.io.input_file import Stamp, reading, split_words, stamp
from seisbench.io.quantities import METRES_IN
from seisbench.io.table import Form, Table, Words, number_in, read_table
from seisbench.text import counted

_NAMES = (
    *(("x", "x"), ("y", "y"), ("z", "z(up)?|depth")),
    *(("x", "east(ing)?|offset|dist(ance)?"), ("y", "north(ing)?"), ("z", "tvd")),
    ("elevation", "elev(ation)?|height|altitude"),
)
OWNERS = {
    "receiver": "r|g|rec|rcv|recv|receiver|geophone|hydrophone|group|station|sensor",
    "shot": "s|src|sou|source|shot",
}
_POINTS_UP = re.compile(r"(?i)elev|height|altitude|up(wards?)?\b(?<!group)")
SHOT_NUMBER = ("number", "(shot|source)(id|no|number|point)?|ffid")


def read_positions(name: str, ndim: int, what: str = "receiver", may_have_y: bool = False) -> Array:
    """A read-only array with a row for each `what`. `name` is `FILE` or `FILE:WORDS`.

    With `may_have_y`, a 2-D grid gets three columns from a file that has them.
    """
    path, words = split_words(name)
    file = stamp(path)
    if may_have_y and ndim == 2:
        with suppress(InputError):
            return read_positions(name, 3, what)
    return _read(file, Words.parse(file, words, _form(ndim, what)), ndim, what)


def with_depths(table: Table, column: int, values: Array) -> Array:
    """A column's heading says whether its values point up."""
    if not _POINTS_UP.search(table.names[column]):
        return values
    if (above := np.flatnonzero(values > 0)).size:
        cause = "has an elevation above the model's top, which is at 0"
        raise table.error(table.rows[above[0]], cause, "give depths, in a column named depth")
    return abs(values)


def _form(ndim: int, what: str) -> Form:
    """For receivers, rec_x comes before plain x, and src_x names the `other x`."""
    (other,) = OWNERS.keys() - {what}
    names = []
    for prefix, owner in (("", OWNERS[what]), ("", ""), ("other ", OWNERS[other])):
        for axis, name in _NAMES:
            names.append((prefix + axis, f"({owner})({name})(coord|pos)?|({name})({owner})"))
    return Form("position", tuple(xyz(ndim)), [*names, SHOT_NUMBER], METRES_IN)


@lru_cache(maxsize=4)
def _read(file: Stamp, words: Words, ndim: int, what: str) -> Array:
    form = _form(ndim, what)
    # NumPy warns of an overflow, whose infinite position is refused later.
    with reading(file.path, "positions"), warnings.catch_warnings(action="ignore"):
        if isinstance(table := read_table(file, words, form), Table):
            positions = _from_text(table, form.quantities, what)
        else:
            positions = np.atleast_2d(table) * np.float64(METRES_IN.get(words.unit, 1))
    if positions.ndim != 2 or positions.shape[1] != ndim or not positions.size:
        raise InputError(
            f"{file.path} holds {shape_text(positions.shape)} numbers but the grid is "
            f"{ndim}-D; give a row for each {what}, with the columns {' '.join(form.quantities)}"
        )
    positions.flags.writeable = False
    return positions


def _from_text(table: Table, axes: tuple[str, ...], what: str) -> Array:
    columns = _named_columns(table, axes) if any(table.names) else _columns_in_order(table, axes)
    sizes = table.unit_sizes(dict(zip(columns, axes, strict=True)))
    positions = table.numbers(columns) * sizes
    positions[:, -1] = with_depths(table, columns[-1], positions[:, -1])
    return _each_once(table, positions, columns, what)


def _columns_in_order(table: Table, axes: tuple[str, ...]) -> list[int]:
    has_names = number_in(table.column(0)[0]) is None
    if table.width == len(axes) or (has_names and table.width == len(axes) + 1):
        return list(range(table.width))[-len(axes) :]
    columns = counted(table.width, "column")
    raise table.unnamed(f"has {columns} and no header that fits, but the grid is {len(axes)}-D")


def _named_columns(table: Table, axes: tuple[str, ...]) -> list[int]:
    # A file of shots alone may be given for the receivers, and the other way round.
    whose = "other " if table.column_of("x") is None else ""
    columns = []
    for axis in axes:
        column = table.column_of(whose + axis)
        if column is None and axis == "z":
            column = table.column_of(whose + "elevation")
        if column is None:
            raise table.unnamed(f"has no column that is named {axis}")
        columns.append(column)
    x_name = table.names[columns[0]].lower()
    if x_name.startswith(("offset", "dist")) and table.column_of("other x") is not None:
        raise table.unnamed("has an offset, which may count from a source or from the model's edge")
    if "y" not in axes and (y := table.column_of(whose + "y")) is not None:
        is_of_a_map = "north" in table.names[y].lower() and "x" in x_name
        if len(set(map(number_in, table.column(y)))) > 1 and not is_of_a_map:
            raise table.unnamed("has a y that varies, but the grid is 2-D")
    return columns


def _each_once(table: Table, positions: Array, columns: list[int], what: str) -> Array:
    """A table with a row for each trace repeats each receiver for every shot, and the reverse."""
    partners = ["other x", "other y", "other z", "other elevation"]
    if what == "receiver":
        partners.append("number")
    found = {table.column_of(quantity) for quantity in partners}
    keys = [table.column(column) for column in found if column is not None]
    if columns[0] in found:
        keys = []
    if not keys and what == "shot" and (number := table.column_of("number")) is not None:
        return _first_of_each_shot(table, positions, table.column(number))
    # Positions may repeat under names of their own, but a further number may count channels.
    others = [table.column(each)[0] for each in range(table.width) if each not in columns]
    has_only_names = len(others) < 2 and all(number_in(cell) is None for cell in others)
    if not keys and (table.words.all_rows or has_only_names):
        return positions
    as_listed = f"keep every row with {table.with_word('all-rows')}"
    groups: dict[tuple[str, ...], dict[bytes, int]] = {}
    for row, position in enumerate(positions):
        group = groups.setdefault(tuple(key[row] for key in keys), {})
        if (first := group.setdefault(position.tobytes(), row)) != row:
            remedy = "give each pair of a shot and a receiver one row, in columns like sx,sz,rx,rz"
            cause = f"repeats the {what} of line {table.rows[first].number}"
            raise table.error(
                table.rows[row], cause, remedy if keys else f"{remedy}, or {as_listed}"
            )
    spread, *rest = groups.values()
    for group in rest:
        if odd := group.keys() ^ spread.keys():
            if table.words.all_rows:
                return positions
            row = min(row for each, row in (*spread.items(), *group.items()) if each in odd)
            cause = "is a trace, and the shots of this table do not all have the same receivers"
            remedy = f"give the table to a survey's --geometry, or {as_listed}"
            raise table.error(table.rows[row], cause, remedy)
    return positions[list(spread.values())]


def _first_of_each_shot(table: Table, positions: Array, numbers: list[str]) -> Array:
    firsts: dict[str, int] = {}
    for row, number in enumerate(numbers):
        if (positions[first := firsts.setdefault(number, row)] != positions[row]).any():
            cause = f"puts the shot of line {table.rows[first].number} at another place"
            raise table.error(table.rows[row], cause, "name the source's own columns sx and sz")
    return positions[list(firsts.values())]
