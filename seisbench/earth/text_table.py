"""Tables of numbers as editors and spreadsheets save them."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from seisbench.errors import InputError

COMMENT = re.compile(r"#|%|!|//")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_LONGEST_LINE = 10_000


class Line(NamedTuple):
    number: int
    text: str
    cells: list[str]
    """Those before any comment."""


def lines_of(path: Path, row: str) -> Iterator[Line]:
    """`row` says what a line should hold, for the error where the file is no text."""
    with path.open(encoding=_encoding(path), errors="replace") as file:
        for count, text in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
            if "\0" in text or len(text) == _LONGEST_LINE:
                raise InputError(f"{path} is not a table; give one {row} a line, or a .npy file")
            if error := _SPREADSHEET_ERROR.match(text):  # which would pass for a comment
                raise InputError(f"{path} line {count} starts with {error[0]}; mend that cell")
            yield Line(count, text, cells_of(COMMENT.split(text, maxsplit=1)[0]))


def cells_of(line: str) -> list[str]:
    line = line.rstrip().rstrip(",;")
    if ";" in line or ("\t" in line.strip() and ",\t" not in line):
        # Where another mark parts the cells, a comma is a decimal comma.
        cells = line.replace(",", ".").split(";" if ";" in line else None)
    else:
        cells = line.split("," if "," in line else None)
    return [cell.strip().strip("\"'") for cell in cells]


def number_in(cell: str) -> float:
    return float(cell.lower().replace("d", "e"))  # Fortran writes 1.5D+03


def is_number(cell: str) -> bool:
    try:
        number_in(cell)
    except ValueError:
        return False
    return True


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return "utf-16" if wide else "utf-8-sig"
