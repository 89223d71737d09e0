"""Reading positions from .npy, or from a table as editors and spreadsheets save it."""

import re
from array import array
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from seisbench.earth.formats.npy import is_npy, open_npy
from seisbench.earth.input_file import Stamp, reading, stamp
from seisbench.earth.model import Array
from seisbench.earth.text_table import cells_of, is_number, lines_of, number_in
from seisbench.errors import InputError

_UNIT = re.compile(r"\s*[(\[].*?[)\]]|_m\b")
_NOT_METRES = re.compile(r"[(\[_](km|ft|feet)\b")
_AXES = {2: ("x", "z"), 3: ("x", "y", "z")}


def read_positions(name: str, ndim: int, what: str = "receiver") -> Array:
    """A read-only array with a row for each position, which errors call `what`."""
    return _read(stamp(name), ndim, what)


@lru_cache(maxsize=4)
def _read(file: Stamp, ndim: int, what: str) -> Array:
    with reading(file.path, "positions"):
        table = _from_npy(file) if is_npy(file.path) else _from_text(file.path, ndim)
    if not table.size:
        otherwise = "use --receivers none" if what == "receiver" else "give a count"
        raise InputError(f"{file.path} holds no positions; list some, or {otherwise}")
    if table.ndim != 2 or table.shape[1] != ndim:
        raise InputError(
            f"{file.path} holds {' x '.join(map(str, table.shape))} numbers but the grid is "
            f"{ndim}-D; give a row for each {what}, with the columns {' '.join(_AXES[ndim])}"
        )
    table.flags.writeable = False
    return table


def _from_npy(file: Stamp) -> Array:
    open_npy(file)  # refuses objects, and a header that promises more than the file holds
    return np.atleast_2d(np.load(file.path, allow_pickle=False).astype(np.float64))


def _from_text(path: Path, ndim: int) -> Array:
    numbers = array("d")
    header = ""
    width = 0
    columns: Sequence[int] = ()
    for count, line, cells in lines_of(path, "position"):
        if not width and not any(map(is_number, cells)):
            header = line.lower() if cells or _names_axes(line.lower(), ndim) else header
            continue
        if not cells:
            continue
        if not width:
            width, columns = len(cells), _columns(path, header, len(cells), ndim)
        try:
            if len(cells) != width:
                raise ValueError
            numbers.extend([number_in(cells[column]) for column in columns])
        except ValueError:
            raise InputError(
                f"{path} line {count}: {line.strip()!r:.60} is not a position; give "
                f"{' '.join(_AXES[ndim])} on every line, and start a comment with #"
            ) from None
    return np.array(numbers).reshape(-1, len(columns) or ndim)


def _names(header: str) -> list[str]:
    names = cells_of(_UNIT.sub("", header.lstrip("#%!/ ")))
    return ["z" if name == "depth" else name for name in names]


def _names_axes(header: str, ndim: int) -> bool:
    return sorted(name for name in _names(header) if name in _AXES[3]) == list(_AXES[ndim])


def _columns(path: Path, header: str, width: int, ndim: int) -> Sequence[int]:
    """The columns that the header calls x, y and z, or else all of them."""
    if unit := _NOT_METRES.search(header):
        raise InputError(f"{path} gives positions in {unit[1]}; convert them to metres")
    names = _names(header)
    if len(names) == width and _names_axes(header, ndim):
        return [names.index(axis) for axis in _AXES[ndim]]
    return range(width)
