"""Reading positions from .npy, or from a table as editors and spreadsheets save it."""

import re
import warnings
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from seisbench.earth.formats.npy import is_npy, open_npy
from seisbench.earth.input_file import Stamp, reading, stamp
from seisbench.earth.model import Array
from seisbench.earth.quantities import METRES_IN
from seisbench.earth.table_header import (
    IN_PASSING,
    Form,
    Header,
    Meaning,
    unit_sizes,
    words_of,
)
from seisbench.earth.table_rows import Table
from seisbench.earth.text_table import is_number
from seisbench.errors import InputError

_AXES = {2: ("x", "z"), 3: ("x", "y", "z")}
_NAMES = {
    # x is last, because its names also come in such headings as "vertical distance".
    "z": "z|depth|tvd|vertical",
    "y": "y|north(ing)?",
    "elevation": "elev(ation)?|height|altitude",
    "x": "x|east(ing)?|offset|distance|dist|horizontal",
    "angle": "lat(itude)?|lon(?!g)|longitude",
}
_OWNERS = {
    "receiver": "r|g|rec|rcv|recv|receiver|geophone|hydrophone|group|station|sensor",
    "shot": "s|src|sou|source|shot",
}
_AFFIX = "coord(inate)?|pos(ition)?|loc(ation)?|utm|in"


def read_positions(name: str, ndim: int, what: str = "receiver") -> Array:
    """A read-only array with a row for each position, which errors call `what`."""
    return _read(stamp(name), ndim, what)[0]


def position_warnings(name: str, ndim: int, what: str = "receiver") -> tuple[str, ...]:
    return _read(stamp(name), ndim, what)[1]


@lru_cache(maxsize=4)
def _read(file: Stamp, ndim: int, what: str) -> tuple[Array, tuple[str, ...]]:
    # NumPy warns of an overflow, whose infinite position is refused later.
    with reading(file.path, "positions"), warnings.catch_warnings(action="ignore"):
        if is_npy(file.path):
            table, doubts = np.atleast_2d(open_npy(file).whole()), tuple[str, ...]()
        else:
            table, doubts = _from_text(file.path, ndim, what)
    if not table.size:
        otherwise = "use --receivers none" if what == "receiver" else "give a count"
        raise InputError(f"{file.path} holds no positions; list some, or {otherwise}")
    if table.ndim != 2 or table.shape[1] != ndim:
        raise InputError(
            f"{file.path} holds {' x '.join(map(str, table.shape))} numbers but the grid is "
            f"{ndim}-D; give a row for each {what}, with the columns {' '.join(_AXES[ndim])}"
        )
    table.flags.writeable = False
    return table, doubts


def _from_text(path: Path, ndim: int, what: str) -> tuple[Array, tuple[str, ...]]:
    """The positions, and any warnings."""
    axes = _AXES[ndim]
    remedy = f"give {' '.join(axes)} on every line"
    form = Form("position", remedy, axes, partial(_meaning, what), METRES_IN)
    table = Table(path, form)
    if table.is_empty:
        return np.empty((0, ndim)), ()
    header, columns = table.header, _columns(table, axes)
    if len(columns) != ndim:
        return table.rows(columns), ()  # The caller refuses it, and gives its shape.
    sizes, doubts = unit_sizes(header, table.above, dict(zip(columns, axes, strict=True)), form)
    across = _column_across_the_line(header, columns) if ndim == 2 else []
    rows = table.rows(columns + across)
    if (rows[:, ndim:] != rows[:1, ndim:]).any():
        raise header.error(
            f"{header.headings[across[0]]!r:.40} varies, but the grid is 2-D",
            "give a 3-D grid, or only the distance along the line and the depth",
        )
    positions = rows[:, :ndim] * sizes
    if _points_up(header, columns[-1]):
        if (heights := rows[rows[:, ndim - 1] > 0, ndim - 1]).size:
            raise header.error(
                f"{header.headings[columns[-1]]!r:.40} points up, so {heights[0]:g} lies above the "
                "model's top",
                "give depths below the top, in a column named depth",
            )
        positions[:, -1] = np.abs(positions[:, -1])
    return positions, doubts


def _meaning(what: str, words: list[str]) -> Meaning | None:
    """Plain x comes before rec_x, which comes before offset. For receivers, src_x comes last."""
    name = "".join(words)
    own, other = _OWNERS[what], "|".join(_OWNERS.values())
    for quantity, names in _NAMES.items():
        if name in ("x", "y", "z", "depth") and re.fullmatch(names, name):
            return Meaning(quantity)
        for rank, owner in ((2, ""), (1, own), (3, other)):
            affixes = f"({owner}|{_AFFIX}){{0,2}}"
            if re.fullmatch(f"{affixes}({names}){affixes}", name):
                return Meaning(quantity, rank)
    for quantity, names in _NAMES.items():  # such as "depth below datum"
        if any(re.fullmatch(names, word) for word in words):
            return Meaning(quantity, IN_PASSING)
    return None


def _columns(table: Table, axes: tuple[str, ...]) -> list[int]:
    """One for each axis. The axes that the header does not name take the other columns in order."""
    header = table.header
    named = {axis: header.column_of(axis) for axis in axes}
    if named["z"] is None:
        named["z"] = header.column_of("elevation")
    missing = [axis for axis in axes if named[axis] is None]
    spare = [column for column in range(table.width) if column not in named.values()]
    if len(spare) > len(missing):
        spare = [column for column in spare if not _holds_names(table, column)]
    if missing and len(spare) != len(missing):
        if header.line:
            raise _no_column(header, missing[0], axes)
        return list(range(table.width))
    for axis, column in zip(missing, spare, strict=False):
        if not _can_stand_for(table, column, axis):
            raise _no_column(header, axis, axes)
        named[axis] = column
    return [column for column in named.values() if column is not None]


def _holds_names(table: Table, column: int) -> bool:
    if table.header.line:
        return table.is_name_column(column) or not is_number(table.first_cells[column])
    return column == 0 and not is_number(table.first_cells[0])


def _can_stand_for(table: Table, column: int, axis: str) -> bool:
    words, meaning = words_of(table.header.headings[column]), table.header.meanings[column]
    if meaning and meaning.quantity == "y":
        # A line may run north. Devito calls the second axis of a 2-D grid y.
        return axis == "x" or not any("north" in word for word in words)
    if meaning:
        return meaning.quantity == "x" and axis == "y"
    # Stations along a line are often named by their distance.
    return not table.is_name_column(column) or (axis == "x" and table.width == 2)


def _no_column(header: Header, axis: str, axes: tuple[str, ...]) -> InputError:
    return header.error(
        f"none of {', '.join(header.headings)!r:.60} is {axis}, which a {len(axes)}-D grid needs",
        f"name the columns {' '.join(axes)}, in metres from the model's top corner",
    )


def _column_across_the_line(header: Header, columns: list[int]) -> list[int]:
    """A y that goes with the table's x. Map coordinates beside a plain x do not."""
    x = header.meanings[columns[0]]
    return [
        column
        for column, meaning in enumerate(header.meanings)
        if meaning and x and meaning == ("y", x.rank) and column not in columns
    ][:1]


def _points_up(header: Header, column: int) -> bool:
    meaning = header.meanings[column]
    words = words_of(header.headings[column])
    return bool(meaning and meaning.quantity == "elevation") or bool({"up", "upwards"} & {*words})
