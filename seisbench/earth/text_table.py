"""The lines and cells of a table, as editors and spreadsheets save it."""

import codecs
import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from seisbench.errors import InputError

_COMMENT = re.compile(r"#|%|!|//")
SPREADSHEET_ERROR = re.compile(r"\s*(#(N/[AD]|n/a|NV\b|[A-Z/0]+[!?]))")
_QUOTED = re.compile(r'"[^"]*"')
_QUOTED_OR_COMMENT = re.compile(f"{_QUOTED.pattern}|({_COMMENT.pattern})")
_LONGEST_LINE = 10_000
_MOST_LINES_A_HEADER = 20


class Line(NamedTuple):
    number: int
    text: str
    body: str
    """The text before any comment."""

    @classmethod
    def of(cls, number: int, text: str) -> Self:
        if not _COMMENT.search(text):
            return cls(number, text, text)
        error = SPREADSHEET_ERROR.match(text)  # It is a cell, though it starts like a comment.
        marks = _QUOTED_OR_COMMENT.finditer(text, error.end() if error else 0)
        return cls(number, text, text[: next((mark.start() for mark in marks if mark[1]), None)])

    @property
    def is_comment(self) -> bool:
        return not self.body.strip()

    def cells_for(self, width: int) -> list[str] | None:
        """The cells as written, if the line can be split into `width` of them.

        The whole text is tried last, because a name such as `Geophone #1` holds a comment mark.
        """
        for text in (self.body, self.text):
            cells = split(text, delimiter_of(text))
            if len(cells) >= width and not any(cells[width:]):
                return cells[:width]
            if len(cells := cells_of(text)) == width:
                return cells
        # A name between commas may hold a tab or a semicolon.
        cells = split(self.body, ",")
        return cells if len(cells) == width > 1 else None


def lines_of(path: Path, row: str) -> Iterator[Line]:
    """Those that are not blank. `row` says what a line should hold, for a file that is no text."""
    # A heading may break inside its quotes. Lines with digits are never joined, lest a stray quote
    # swallow a row.
    held: list[Line] = []
    for line in _unjoined_lines(path, row):
        if any(map(str.isdigit, line.text)) or len(held) == _MOST_LINES_A_HEADER:
            yield from (*held, line)
            held = []
        elif held or line.body.count('"') % 2:
            held.append(line)
            if (text := " ".join(each.text for each in held)).count('"') % 2 == 0:
                yield Line.of(held[0].number, text)
                held = []
        else:
            yield line
    yield from held


def _unjoined_lines(path: Path, row: str) -> Iterator[Line]:
    with path.open(encoding=_encoding_of(path), errors="replace") as file:
        for number, text in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
            if "\0" in text or len(text) == _LONGEST_LINE:
                raise InputError(f"{path} is not a table; give one {row} a line, or a .npy file")
            text = text.rstrip("\n\x1a")
            if text.strip().strip(",;"):
                yield Line.of(number, text)


def cells_of(line: str) -> list[str]:
    """Without empty cells at the end, and with points for decimal commas."""
    line = line.rstrip().rstrip(",;")
    delimiter = delimiter_of(line)
    cells = split(line, None if delimiter == "\t" else delimiter)  # Tabs may only align.
    # Where another mark parts the cells, a comma is a decimal comma.
    return cells if delimiter == "," else [cell.replace(",", ".") for cell in cells]


def delimiter_of(line: str) -> str | None:
    """None stands for runs of spaces."""
    bare = _QUOTED.sub('""', _unwrapped(line)) if '"' in line else line
    if ";" in bare.rstrip().rstrip(",;"):
        return ";"
    if "\t" in bare.strip() and ",\t" not in bare:
        return "\t"
    return "," if "," in bare else ";" if ";" in bare else None


def split(line: str, delimiter: str | None) -> list[str]:
    cells = line.split(delimiter)
    if '"' in line:
        line = _unwrapped(line)
        cells = line.split(delimiter)
        text = line if delimiter else " ".join(cells)
        with suppress(csv.Error):
            (cells,) = csv.reader([text], delimiter=delimiter or " ", skipinitialspace=True)
    return [cell.strip().strip("\"'") for cell in cells]


def number_in(cell: str) -> float:
    return float(cell.lower().replace("d", "e").replace("−", "-"))  # Fortran writes 1.5D+03.


def is_number(cell: str) -> bool:
    try:
        number_in(cell)
    except ValueError:
        return False
    return True


def _encoding_of(path: Path) -> str:
    with path.open("rb") as file:
        wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return "utf-16" if wide else "utf-8-sig"


def _unwrapped(line: str) -> str:
    """A spreadsheet that took a whole row for one cell saves it between quotes."""
    return line.strip()[1:-1] if _QUOTED.fullmatch(line.strip()) else line
