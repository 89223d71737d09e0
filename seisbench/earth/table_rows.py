"""The rows of numbers in a table, apart from its titles, count, comments and totals."""

import re
from array import array
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from seisbench.earth.model import Array
from seisbench.earth.table_header import Form, find_header, words_of
from seisbench.earth.text_table import (
    SPREADSHEET_ERROR,
    Line,
    cells_of,
    delimiter_of,
    is_number,
    lines_of,
    number_in,
)
from seisbench.errors import InputError

_MOST_NUMBERED_TITLES = 20
_NAME_HEADING = re.compile(
    r"(rec(eiver)?|shot|source|station|geophone|channel|point)?(id|name|label|no|nr|number|index)?"
)
_NUMBERED_NAME = re.compile(r"\s*#\d+[\s,;]")
_NEARLY_A_NUMBER = re.compile(r"#?n/a|na|null|none|#[a-z/0]+[!?]|-?[\d.]+ ?(k?m|ft|m?s)", re.I)
_TOTAL = re.compile(r"\W*((grand |sub-? ?)?totals?|sum)( of)?( [a-z]+)?\W*$")
_STATISTIC = re.compile(r"\W*(mean|average|avg|median|count|std ?(dev)?|stdev|(min|max)(imum)?)\W*")
_GROUPED = re.compile(
    r"[+-]?\d{1,3}(?P<between>[,.'\s])\d{3}((?P=between)\d{3})*(?!(?P=between))[,.]\d+"
)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[,.]\d{3}")


class Table:
    """A text file of one `Form`. Its rows can be read once."""

    def __init__(self, path: Path, form: Form) -> None:
        self._path, self._form = path, form
        lines = lines_of(path, form.row)
        head = _head(lines)
        self._count = _count_line(head)
        head = [line for line in head if line is not self._count]
        start = _first_row(head, form)
        self.above = head[:start]
        """The lines above the first row."""
        self.is_empty = start == len(head)
        first = Line(0, "", "") if self.is_empty else head[start]
        if first.is_comment:  # Every row starts with a name such as #1.
            first = Line.of(first.number, first.text.replace("#", "N", 1))
        self.header = find_header(path, self.above, first, form)
        self.width = len(self.header.headings)
        self.first_cells = first.cells_for(self.width) or [""] * self.width
        numbered = (line for line in self.above if _NUMBERED_NAME.match(line.text))
        self._lines = chain(numbered, head[start:], lines)

    def is_name_column(self, column: int) -> bool:
        """Whether the header calls it so, or leaves it without a heading."""
        heading = "".join(words_of(self.header.headings[column]))
        return bool(self.header.line and _NAME_HEADING.fullmatch(heading))

    def rows(self, columns: Sequence[int]) -> Array:
        spare = [column for column in range(self.width) if column not in columns]
        name_column = next(filter(self.is_name_column, spare), 0 if 0 in spare else None)
        numbers, names, marks = array("d"), list[str](), _DecimalMarks(self._path)
        numbered: dict[int, Line] = {}
        last = None
        for line in self._lines:
            cells = self._cells(line, has_names=0 in spare)
            if cells is None:
                continue
            name = "" if name_column is None else cells[name_column]
            if name and _TOTAL.match(name.lower()):
                continue
            try:
                numbers.extend([marks.read(cells[column], line) for column in columns])
            except ValueError:
                if line.is_comment or _is_summary(name) or _is_summary(cells[0]):
                    continue
                raise self._bad_row(line) from None
            if line.is_comment:
                numbered[len(names)] = line
            names.append(name)
            last = line
        marks.check()
        rows = np.array(numbers).reshape(-1, len(columns))
        if commented_out := self._commented_out(names, numbered):
            rows = np.delete(rows, list(commented_out), axis=0)
            names = [name for row, name in enumerate(names) if row not in commented_out]
        if last and name_column is not None:
            with np.errstate(all="ignore"):
                rows = self._without_statistics(rows, names, last)
        if self._count and (count := int(cells_of(self._count.body)[0])) != len(rows):
            raise InputError(
                f"{self._path} line {self._count.number} counts {count} {self._form.row}s, but "
                f"{len(rows)} follow",
                "correct or delete that line",
            )
        return rows

    def _cells(self, line: Line, has_names: bool) -> list[str] | None:
        """None for a line that is to be passed over."""
        if line.is_comment:
            if not (has_names and _NUMBERED_NAME.match(line.text)):
                return None
            return Line.of(line.number, line.text.replace("#", "", 1)).cells_for(self.width)
        if self.header.line and line.text == self.header.line.text:  # Files were joined.
            return None
        cells = line.cells_for(self.width)
        if cells is None and any(loose := cells_of(line.body)) and not _is_summary(loose[0]):
            raise self._bad_row(line)
        return cells if cells and any(cells) else None

    def _commented_out(self, names: list[str], numbered: dict[int, Line]) -> dict[int, Line]:
        """Among rows that are named 2 and 3, `#1` is a comment. Among others, it is a name."""
        others = {is_number(name) for row, name in enumerate(names) if row not in numbered}
        if numbered and len(others) > 1:
            line = next(iter(numbered.values()))
            raise InputError(
                f"{self._path} line {line.number}: {line.text.strip()!r:.60} may be a comment or a "
                f"{self._form.row}",
                "put a space after the # of a comment, or quotes round a name",
            )
        return numbered if others == {True} else {}

    def _without_statistics(self, rows: Array, names: list[str], last: Line) -> Array:
        """Drops the last rows if they are named Mean, Max and so on."""
        end = len(names)
        while end > 1 and _STATISTIC.fullmatch(names[end - 1].lower()):
            end -= 1
        data, labels = rows[:end], {name.lower() for name in names[end:]}
        if labels & {name.lower() for name in names[:end]}:  # Other rows have that name too.
            return rows
        if labels and all("min" in label or "max" in label for label in labels):
            # These also name the ends of a spread, and then they lie beyond the other rows.
            repeat = (rows[end:] == data.min(axis=0)) | (rows[end:] == data.max(axis=0))
            return data if repeat.all() else rows
        if not labels and end > 2 and not names[-1] and all(names[:-1]):
            sums = rows[:-1].sum(axis=0)
            if np.isclose(rows[-1], [sums, sums / (end - 1)], rtol=5e-3).any(axis=0).all():
                raise InputError(
                    f"{self._path} line {last.number}: {last.text.strip()!r:.60} has no name, and "
                    "holds the sums or means of the rows above",
                    f"delete it, or name it if it is a {self._form.row}",
                )
        return data

    def _bad_row(self, line: Line) -> InputError:
        where = f"{self._path} line {line.number}"
        if error := SPREADSHEET_ERROR.match(line.text):
            return InputError(f"{where} starts with {error[1]}", "mend that cell")
        return InputError(
            f"{where}: {line.text.strip()!r:.60} is not a {self._form.row}",
            f"{self._form.remedy}, and start a comment with #",
        )


class _DecimalMarks:
    """Reads numbers, and notices where 1,200 or 1.200 may stand for twelve hundred."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._certain: set[str] = set()
        """The marks in numbers that can be read in only one way; "" for a whole number."""
        self._doubtful: dict[str, tuple[str, Line]] = {}

    def read(self, cell: str, line: Line) -> float:
        if grouped := _GROUPED.fullmatch(
            cell
        ):  # With both marks, as in 1,250.5, there is no doubt.
            cell = cell.replace(grouped["between"], "")
        number = number_in(cell.replace(",", "."))
        mark = "," if "," in cell else "." if "." in cell else ""
        if _THOUSANDS.fullmatch(cell):
            self._doubtful.setdefault(mark, (cell, line))
        else:
            self._certain.add(mark)
        return number

    def check(self) -> None:
        for mark, (cell, line) in self._doubtful.items():
            # Semicolons go with decimal commas, and so do three decimals in every number.
            is_odd = mark == "," and "" in self._certain and delimiter_of(line.body) != ";"
            if mark not in self._certain and (self._certain - {""} or is_odd):
                raise InputError(
                    f"{self._path} line {line.number}: {cell} may be {cell.replace(',', '.')} or "
                    f"{cell.replace(mark, '')}",
                    "write the numbers with decimal points, and no mark between thousands",
                )


def _head(lines: Iterator[Line]) -> list[Line]:
    """Enough lines to hold the titles, the header and the first row."""
    head, numbered = [], 0
    for line in lines:
        head.append(line)
        numbered += _is_row(line)
        if numbered > _MOST_NUMBERED_TITLES:
            break
    return head


def _count_line(head: Sequence[Line]) -> Line | None:
    """A whole number alone, above rows of several cells."""
    rows = [(line, cells_of(line.body)) for line in head if _is_row(line)]
    if len(rows) < 2 or len(rows[0][1]) != 1 or len(rows[1][1]) < 2:
        return None
    return rows[0][0] if re.fullmatch(r"[1-9]\d{0,9}", rows[0][1][0]) else None


def _first_row(head: Sequence[Line], form: Form) -> int:
    """Its index. A title may hold a number, if a full header follows that it does not fit."""
    rows = [index for index, line in enumerate(head) if _is_row(line)]
    if not rows:
        numbered = (index for index, line in enumerate(head) if _NUMBERED_NAME.match(line.text))
        return next(numbered, len(head))
    wanted = len(form.quantities)
    for index, line in enumerate(head[: rows[-1]]):
        if index > rows[0] and index not in rows:
            headings = cells_of(line.body)
            titles = (cells_of(head[row].body) for row in rows if row < index)
            named = {each.quantity for each in map(form.meaning_of, headings) if each}
            if len(named) >= wanted and not any(
                all(map(is_number, cells))
                or (sum(map(is_number, cells)) >= wanted and len(cells) <= len(headings))
                for cells in titles
            ):
                return next(row for row in rows if row > index)
    return rows[0]


def _is_row(line: Line) -> bool:
    """Whether it holds a number, or something that stands in for one."""
    cells = cells_of(line.body)
    if any(map(is_number, cells)) or SPREADSHEET_ERROR.match(line.text):
        return True
    if line.is_comment:
        return False
    # A name may hold a comment mark or a delimiter, and a row must not pass for a title then.
    comment = line.text[len(line.body) :]
    is_remark = line.body[-1].isspace() and not comment[1:2].isdigit()
    text = line.body if is_remark else line.text
    if not is_remark and sum(map(is_number, cells_of(comment))) > 1:
        return True
    parts = [part.strip(' "') for part in re.split(r"[,;\t]", text.rstrip(",; \t"))]
    later = parts[1:] or cells[1:]
    return any(map(is_number, parts)) or bool(later and all(map(_NEARLY_A_NUMBER.fullmatch, later)))


def _is_summary(name: str) -> bool:
    return bool(_TOTAL.match(name.lower()) or _STATISTIC.fullmatch(name.lower()))
