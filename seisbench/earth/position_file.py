"""Reading positions from .npy, or from a table as editors and spreadsheets save it."""

import codecs
import re
from array import array
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from seisbench.earth.formats.flat import is_npy, open_npy
from seisbench.earth.input_file import Stamp, reading, stamp
from seisbench.earth.model import Array
from seisbench.errors import InputError

_COMMENT = re.compile(r"#|%|!|//")
_UNIT = re.compile(r"\s*[(\[].*?[)\]]|_m\b")
_NOT_METRES = re.compile(r"[(\[_](km|ft|feet)\b")
_AXES = {2: ("x", "z"), 3: ("x", "y", "z")}
_LONGEST_LINE = 10_000


def read_positions(name: str, ndim: int) -> Array:
    """A read-only array with a row for each position."""
    return _read(stamp(name), ndim)


@lru_cache(maxsize=4)
def _read(file: Stamp, ndim: int) -> Array:
    with reading(file.path, "positions"):
        table = _from_npy(file) if is_npy(file.path) else _from_text(file.path, ndim)
    if not table.size:
        raise InputError(f"{file.path} holds no positions; list some, or use --receivers none")
    if table.ndim != 2 or table.shape[1] != ndim:
        raise InputError(
            f"{file.path} holds {' x '.join(map(str, table.shape))} numbers but the grid is "
            f"{ndim}-D; give a row for each receiver, with the columns {' '.join(_AXES[ndim])}"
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
    with path.open(encoding=_encoding(path), errors="replace") as text:
        for count, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), 1):
            if "\0" in line or len(line) == _LONGEST_LINE:
                raise InputError(f"{path} is not a table; give one position a line, or a .npy file")
            cells = _cells(_COMMENT.split(line, maxsplit=1)[0])
            if not width and not any(map(_is_number, cells)):
                header = line.lower() if cells or _names_axes(line.lower(), ndim) else header
                continue
            if not cells:
                continue
            if not width:
                width, columns = len(cells), _columns(path, header, len(cells), ndim)
            try:
                if len(cells) != width:
                    raise ValueError
                numbers.extend([_number(cells[column]) for column in columns])
            except ValueError:
                raise InputError(
                    f"{path} line {count}: {line.strip()!r:.60} is not a position; give "
                    f"{' '.join(_AXES[ndim])} on every line, and start a comment with #"
                ) from None
    return np.array(numbers).reshape(-1, len(columns) or ndim)


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return "utf-16" if wide else "utf-8-sig"


def _cells(line: str) -> list[str]:
    line = line.rstrip().rstrip(",;")
    if ";" in line or ("\t" in line.strip() and ",\t" not in line):
        # Where another mark parts the cells, a comma is a decimal comma.
        cells = line.replace(",", ".").split(";" if ";" in line else None)
    else:
        cells = line.split("," if "," in line else None)
    return [cell.strip().strip("\"'") for cell in cells]


def _number(cell: str) -> float:
    return float(cell.lower().replace("d", "e"))  # Fortran writes 1.5D+03


def _is_number(cell: str) -> bool:
    try:
        _number(cell)
    except ValueError:
        return False
    return True


def _names(header: str) -> list[str]:
    names = _cells(_UNIT.sub("", header.lstrip("#%!/ ")))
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
