"""A text table of positions or of a wavelet: titles, at most one header, and rows of numbers."""

import codecs
import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from seisbench.errors import InputError
from seisbench.io import Array
from seisbench.io.formats.npy import holds_npy, open_npy
from seisbench.io.input_file import Content, Stamp

_MOST_BYTES, _LINES_TO_SAMPLE = 2**28, 200
SPS_START = re.compile(
    r"\s*(H00.*SPS|(H\d\d.*\s+)*"
    r"([SR][^,;\t\n]{45}[ \d-]{7}\.\d[ \d-]{8}\.\d|X[^,;\t\n]{37}[ \d]{9}[^,;\t\n]{31}\d))"
)
"""SPS begins with its header, or else with a record that has its numbers in their columns."""
_SEPARATORS = ";\t, "
# A heading may break inside its quotes. A cell with digits may not, lest a quote swallow a row.
_LINE = re.compile(r'(?:(?<![^,;\t\n])"[^"\d]*"|[^"\n]+|")*+\n')
# Neither the name `Geophone #1` nor a spreadsheet's `#N/A` or `#REF!` starts a comment.
_QUOTES_OR_COMMENT = re.compile(
    r'"[^"]*"|(?:^ *|(?<=\d)\s+)(?!#(?i:N/[AD]|NV)\b|#[A-Z/0]+[!?])(?P<mark>[#%!]+|//)'
    r"|(?<=[\d\s,;])(?P<spaced>[#%!]|//) "
)
_BRACKETS = re.compile(r"[(\[][^()\[\]]*[)\]]")
# These words of a heading do not change what it names.
_FILLER = r"in|(coord(inate)?|position|location)s?|pos|loc|utm|below|datum|surface|positive|down"
_UNIT_NOTE = re.compile(r"\W*(?:units?|(?:\w+ )?positions in|times? in)\W+(\w+)\W*")
# Text like this announces a unit, so it must name a known one.
_UNKNOWN_UNIT = re.compile(
    r"(?<!amplitude )\bunits?\s*[:=]"
    r"|(^\W*|\b([xyz]|all|depth|time|position|coordinate)s? (are )?)in \w+\W*$"
    r"|(\bin |[(\[_])(cells|grid|nodes|samples|ind(ex|ices)|idx|deg(rees)?)\b"
)
# A line with such a cell is a broken row, and must not pass for a title.
_BROKEN_NUMBER = re.compile(r"(?i)#?n/a|#[a-z/0]+[!?]|-?[\d.]+(k?m|ft|m?s)")
_GROUPED = re.compile(r"[+-]?\d{1,3}([,.\s])\d{3}(\1\d{3})*(?!\1)[,.]\d+")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[,.]\d{3}")
_SUMMARY = re.compile(
    r"(?i).*\b((sub)?totals?|totale|sum|summe|somme|suma|gesamt|average)\b.*"
    r"|\W*(all|count|mean|avg|mittelwert|moyenne|median|std|std?dev|(min|max)(imum)?)(\W\D*)?"
)


class Form(NamedTuple):
    """One kind of table."""

    row: str
    """What errors call a row."""
    quantities: tuple[str, ...]
    """The columns of a table without a header."""
    names: Sequence[tuple[str, str]]
    """Each quantity with a pattern of its headings, the best first."""
    units: Mapping[str, float]
    """The size of each unit. The first is taken where none is stated."""

    def rank(self, heading: str) -> int | None:
        """Where in `names` the heading is found."""
        name = self.name_in(_BRACKETS.sub(" ", heading)) or "".join(_words(heading))
        ranks = (rank for rank, (_, names) in enumerate(self.names) if re.fullmatch(names, name))
        return next(ranks, None)

    def name_in(self, text: str) -> str:
        words = (word for word in _words(text) if word not in self.units)
        return "".join(word for word in words if not re.fullmatch(_FILLER, word))

    def units_in(self, text: str) -> list[str]:
        text = re.sub(r"\b(k?m|ft)/s|['\u2019]s\b", " other ", text)  # a speed, or a genitive
        return [word for word in _words(text) if word in self.units]

    def quantities_in(self, text: str) -> tuple[str, ...]:
        """Those that its words name, but for a row's number: any title may speak of a shot."""
        named = (self.names[rank][0] for rank in map(self.rank, _words(text)) if rank is not None)
        return tuple(dict.fromkeys(each for each in named if each != "number"))


class Words(NamedTuple):
    """What follows the colon in `FILE:columns=name,_,x,z,ft`."""

    columns: tuple[str, ...]
    unit: str
    all_rows: bool

    @classmethod
    def parse(cls, file: Stamp, words: Sequence[str], form: Form) -> "Words":
        columns, unit, all_rows = list[str](), "", False
        for word in map(str.lower, words):
            name = word if columns else word.partition("columns=")[2]
            if word == "all-rows":
                all_rows = True
            elif word in form.units and not unit:
                unit = word
            elif name in ("_", "name") or (name not in form.units and form.rank(name) is not None):
                columns.append(name)
            else:
                raise InputError(
                    f"{file.path} cannot be read as {word!r:.60}",
                    f"give one unit, such as {next(iter(form.units))}; all-rows; or columns="
                    f"{','.join(form.quantities)} in the file's order, with _ for one to skip",
                )
        return cls(tuple(columns), unit, all_rows)


class Line(NamedTuple):
    number: int
    body: str
    comment: str

    @property
    def text(self) -> str:
        return self.body or self.comment


class Table:
    """Every line from the first row on is a row or a comment. No row is ever passed over."""

    def __init__(self, file: Stamp, words: Words, form: Form) -> None:
        self._path, self.words, self._form = file.path, words, form
        self._lines = list(_lines(file))
        filled = [line for line in self._lines if line.body]
        self._separator = max(_SEPARATORS, key=lambda each: _fitness(filled, each))
        self.rows = filled[self._first_row(filled) :]
        if not self.rows:
            raise InputError(f"{self._path} holds no {form.row}s; list some, one a line")
        self._above = [line for line in self._lines if line.number < self.rows[0].number]
        self._header, self._headings = self._find_header()
        self.width = len(self._headings)
        self.names = words.columns or self._headings
        """Of the first columns; empty texts, if neither a header nor the user names them."""
        if len(self.names) > self.width:
            raise self.unnamed(f"has {self.width} columns, but {len(self.names)} are named")
        self._check_titles()

    def column(self, column: int) -> list[str]:
        return [self._cells(line)[column] for line in self.rows]

    def column_of(self, quantity: str) -> int | None:
        ranks = list(map(self._form.rank, self.names))
        for rank, (meant, _) in enumerate(self._form.names):
            if meant == quantity and rank in ranks:
                if ranks.count(rank) > 1:
                    raise self.unnamed(f"has {ranks.count(rank)} columns that could be {quantity}")
                return ranks.index(rank)
        return None

    def numbers(self, columns: Sequence[int]) -> Array:
        """A row for each of the table's, without regard to units."""
        numbers, marks = np.empty((len(self.rows), len(columns))), set[str]()
        doubtful: dict[str, tuple[Line, str]] = {}
        for row, line in enumerate(self.rows):
            cells = self._cells(line)
            for place, cell in enumerate(cells[column] for column in columns):
                if grouped := _GROUPED.fullmatch(cell):  # Two marks, as in 1,250.5, leave no doubt.
                    cell = cell.replace(grouped[1], "")
                if (number := number_in(cell)) is None:
                    raise self._bad_row(line)
                numbers[row, place] = number
                if _THOUSANDS.fullmatch(cell):
                    doubtful.setdefault(cell[-4], (line, cell))
                else:
                    marks.update({",", "."}.intersection(cell))
        for mark, (line, cell) in doubtful.items():
            if mark not in (marks or self._usual_mark(cell, columns)):
                cause = f"holds {cell}, which may be {number_in(cell)} or {cell.replace(mark, '')}"
                raise self.error(line, cause, "write 1200 or 1.2, with no mark between thousands")
        self._check_rows(numbers, columns)
        return numbers

    def unit_sizes(self, columns: Mapping[int, str]) -> list[float]:
        """What to multiply each of `columns` by, which are given with their quantities."""
        sizes, usual = self._form.units, next(iter(self._form.units))
        stated = dict.fromkeys(columns, self.words.unit) if self.words.unit else {}
        remarks = list(self._remarks_on_units(list(columns)))
        for line, unit, about in remarks:
            for column in about:
                if sizes[other := stated.setdefault(column, unit)] != sizes[unit]:
                    cause = f"gives {columns[column]} in {unit}, but it is also given in {other}"
                    raise self.error(line, cause, "keep one unit")
        unstated = [columns[column] for column in columns if column not in stated]
        for line, unit, _ in remarks:
            if unstated and sizes.get(unit) != 1:
                raise self.error(
                    line,
                    f"speaks of {unit or 'an unknown unit'}, but {unstated[0]} has no known unit",
                    f"give each heading its unit, or if all are in {unit or usual}, add that word: "
                    f"{self.with_word(unit or usual)}",
                )
        return [sizes[stated.get(column, usual)] for column in columns]

    def error(self, line: Line | None, cause: str, remedy: str) -> InputError:
        """With no line, the error is the header's."""
        line = line or self._header or self.rows[0]
        where = f"{self._path} line {line.number}"
        return InputError(f"{where}: {line.text.strip()!r:.60} {cause}", remedy)

    def unnamed(self, cause: str, line: Line | None = None) -> InputError:
        remedy = "name the columns in their order, with _ for one to skip,"
        if names := self._likely_names():
            return self.error(
                line, cause, f"{remedy} for example {self._path.name}:columns={names}"
            )
        wanted = " and ".join(self._form.quantities)
        return self.error(line, cause, f"{remedy} after {self._path.name}:columns=, as {wanted}")

    def _likely_names(self) -> str:
        """Only where the cells suggest them, since people type an example as it stands."""
        names = ",".join(self._form.quantities)
        if (spare := self.width - len(self._form.quantities)) <= 0:
            return names
        first, second = ([number_in(cell) for cell in self.column(each)] for each in (0, 1))
        if self.width == 6 and second[0] is None:  # SPECFEM's STATIONS
            return {"x,z": "name,_,x,elevation", "x,y,z": "name,_,y,x,_,z"}.get(names, "")
        counts = first in ([*range(len(first))], [*range(1, len(first) + 1)])
        if counts or first[0] is None:
            return f"_,{names}" if spare == 1 else ""
        return "x,_,z" if names == "x,z" and set(second) == {0} else ""

    def with_word(self, word: str) -> str:
        columns = ["columns=" + ",".join(self.words.columns)] if self.words.columns else []
        words = [*columns, self.words.unit, "all-rows" if self.words.all_rows else "", word]
        return f"{self._path.name}:{','.join(filter(None, words))}"

    def _cells(self, line: Line) -> list[str]:
        cells = _split(line.body, self._separator)
        if len(cells) < self.width or any(cells[self.width :]):
            raise self._bad_row(line)
        return cells

    def _usual_mark(self, cell: str, columns: Sequence[int]) -> str:
        """Of decimals. Cells that were pasted from a spreadsheet have none if 1.200 is beside 5."""
        wholes = (each for column in columns for each in self.column(column) if each.isdigit())
        if self._separator == "\t" and cell.endswith("0") and any(wholes):
            return ""
        return "," if self._separator == ";" else "."

    def _bad_row(self, line: Line) -> InputError:
        remedy = f"give plain numbers, in the columns of line {self.rows[0].number}"
        return self.error(line, f"is not a {self._form.row}", f"{remedy}; start a comment with #")

    def _first_row(self, lines: Sequence[Line]) -> int:
        """The first line with a number, but for a count and for titles above a header."""
        start = 0
        for index, line in enumerate(lines[:_LINES_TO_SAMPLE]):
            cells = _split(line.body, self._separator)
            numbers = _count_numbers(cells)
            # Between spaces, a title such as `Line 7 shot 12` has cells that are numbers.
            if numbers > 1 and (self._separator != " " or numbers > len(cells) / 2):
                break
            if not numbers and len(self._form.quantities_in(line.body)) > 1:
                start = index + 1
                break
        numbered = (index for index in range(start, len(lines)) if _has_a_number(lines[index]))
        first, second = next(numbered, len(lines)), next(numbered, None)
        if second and _filled(_split(lines[second].body, self._separator)) > 1:
            return first if _count_in(lines[first]) is None else second
        return first

    def _find_header(self) -> tuple[Line | None, list[str]]:
        """The line with a cell for each column that names the most, and those cells."""
        row = _split(self.rows[0].body, self._separator)
        header, headings, best = None, [""] * _filled(row), (False, 0)
        for line in self._above:
            cells = _cells_above(line, row, self._separator)
            named = len(self._form.quantities_in(" ".join(cells)))
            score = (bool(named and line.body), named)  # A comment may be an old header.
            if cells and score >= best and (named > 1 or self._may_be_headings(line, cells)):
                header, headings, best = line, cells, score
        return header, headings

    def _may_be_headings(self, line: Line, cells: Sequence[str]) -> bool:
        """`depth,along` and `lon,lat` may; `Depth profile` and `# constant depth` are prose."""
        if re.fullmatch(r" ?[A-Z][a-z]+( [a-z]+)+", line.text):
            return False
        if self._form.quantities_in(line.body or cells[0]):
            return True
        are_words = all(" " not in cell and self._form.name_in(cell) for cell in cells)
        return bool(line.body) and len(cells) > 1 and are_words

    def _check_titles(self) -> None:
        """A count must be right, and a header that does not fit must not pass for a title."""
        for line in self._above:
            if _count_in(line) not in (None, len(self.rows)):
                cause = f"counts the {self._form.row}s, but {len(self.rows)} follow"
                raise self.error(line, cause, "correct or delete that line")
            named = self._form.quantities_in(line.text)
            is_all_names = len(named) > 1 or (named and len(_words(line.text)) == 1)
            if is_all_names and named != self._form.quantities and not any(self.names):
                raise self.unnamed(f"may be a header, but the rows have {self.width} cells", line)

    def _check_rows(self, numbers: Array, columns: Sequence[int]) -> None:
        """A name such as #1 must not hide a row, and a summary must not pass for one."""
        for line in self._lines if 0 not in columns else ():
            is_numbered = not line.body and re.match(r"\d+[\s,;]", line.comment)
            if is_numbered and _count_numbers(_split(line.comment, self._separator)) > len(columns):
                remedy = "put a space after the # of a comment, or quotes round a name"
                raise self.error(line, f"may be a comment or a {self._form.row}", remedy)
        summaries = []
        for column in set(range(self.width)).difference(columns):
            labels = [cell.replace("_", " ") for cell in self.column(column)]
            summaries += [row for row, label in enumerate(labels) if _SUMMARY.fullmatch(label)]
            if column == 0 and len(labels) > 2 and all(labels[:-1]) and not labels[-1]:
                summaries.append(-1)
        # Sums may have no label. In a smaller table, rows may add up by chance.
        is_sum = numbers[-1].any() and np.allclose(numbers[:-1].sum(axis=0), numbers[-1], atol=0)
        if is_sum and len(numbers) > 4 and len(columns) > 1:
            summaries.append(-1)
        if summaries and not self.words.all_rows:
            remedy = f"delete it, or if it is a {self._form.row} give {self.with_word('all-rows')}"
            raise self.error(self.rows[summaries[0]], "may be a summary of other rows", remedy)

    def _remarks_on_units(self, columns: list[int]) -> Iterator[tuple[Line, str, list[int]]]:
        """Each unit, with the columns that it is stated for: none, if it is only mentioned."""
        form, header = self._form, self._header or self.rows[0]
        notes = {line.comment: line for line in self._lines if line.body or line != self._header}
        for column, heading in enumerate(self._headings):
            if column in columns:
                units = form.units_in(heading) + form.units_in(self.names[column])
                if form.name_in(" ".join(_BRACKETS.findall(heading))) and not self.words.unit:
                    yield header, "", []
                elif units:
                    yield from ((header, unit, [column]) for unit in units)
                else:
                    notes[heading] = header
            elif heading.lower() in form.units:
                notes[heading] = header
            elif re.search(r"(?i)units?\b", heading):
                cells = zip(self.column(column), self.rows, strict=True)
                notes |= {f"{heading}: {cell}": line for cell, line in cells}
        for line in self._above:
            if line.body and self._header and line.number > self._header.number:
                yield from self._row_of_units(line, columns)
            elif line != self._header:
                notes[line.text] = line
        for text, line in notes.items():
            if (note := _UNIT_NOTE.fullmatch(text.lower())) and note[1] in form.units:
                yield line, note[1], columns
            elif units := form.units_in(text):
                yield from ((line, unit, []) for unit in units)
            elif _UNKNOWN_UNIT.search(text.lower()):
                yield line, "", []

    def _row_of_units(self, line: Line, columns: list[int]) -> list[tuple[Line, str, list[int]]]:
        """What else lies between the header and the first numbers may be a broken row."""
        if not _words(line.body) or _count_in(line) is not None:
            return []
        cells = self._cells(line)
        units = [(line, word, [column]) for column in columns for word in _words(cells[column])]
        if not units or any(unit not in self._form.units for _, unit, _ in units):
            raise self.error(line, f"is neither a {self._form.row} nor known units", "correct it")
        return units


def read_table(file: Stamp, words: Words, form: Form) -> Table | Array:
    """A .npy file may stand in for a table."""
    content = Content.of(file)
    if not (holds_npy(content) or file.path.suffix == ".npy"):
        return Table(file, words, form)
    if words.columns:
        raise InputError(f"{file.path} is an array; drop columns=, and save only those to read")
    return open_npy(content).whole()


def number_in(cell: str) -> float | None:
    with suppress(ValueError):
        return float(cell)
    with suppress(ValueError):  # Fortran writes 1.5D+03.
        return float(re.sub(r",(?=\d)", ".", cell).lower().replace("d", "e").replace("−", "-"))
    return None


def _text_of(file: Stamp) -> str:
    """Other encodings are refused, since a lost letter can change a unit, as in µs."""
    if file.size > _MOST_BYTES:
        raise InputError(f"{file.path} is over {_MOST_BYTES >> 20} MiB", "give a .npy file")
    with file.path.open("rb") as stream:
        is_utf_16 = stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    text = file.path.read_text("utf-16" if is_utf_16 else "utf-8-sig", "surrogateescape")
    if bad := re.search("[\0\udc80-\udcff]", text):  # the latter are bytes that did not decode
        number = text.count("\n", 0, bad.start()) + 1
        raise InputError(
            f"{file.path} line {number} is not text in UTF-8",
            "save it as UTF-8 (in a spreadsheet, CSV UTF-8), or give a .npy file",
        )
    return text


def _lines(file: Stamp) -> Iterator[Line]:
    """Those that are not blank."""
    text = _text_of(file)
    if SPS_START.match(text):
        raise InputError(f"{file.path} is an SPS file", "give it to a survey's --geometry")
    number = 1
    for line in _LINE.findall(text + "\n"):
        mark = next((each for each in _QUOTES_OR_COMMENT.finditer(line) if each.lastgroup), None)
        body, comment = (line[: mark.start()], line[mark.end() : -1]) if mark else (line[:-1], "")
        if body.strip(' \t,;"\x1a\xa0'):
            yield Line(number, body, comment)
        elif comment:
            yield Line(number, "", comment)
        number += line.count("\n")


def _split(text: str, separator: str) -> list[str]:
    text = " ".join(text.split()) if separator == " " else text.replace("\n", " ")
    cells = text.split(separator)
    if '"' in text:
        with suppress(csv.Error):
            (cells,) = csv.reader([text], delimiter=separator, skipinitialspace=True)
    return [cell.strip().strip("'") for cell in cells]


def _cells_above(line: Line, row: Sequence[str], separator: str) -> list[str]:
    """The line's cells, if some separator gives as many as `row` has."""
    text = re.sub(r"(?i)^ ?(columns|format):|(?<=\w) +(?=[(\[])", "", line.text)
    for cells in (_split(text, each) for each in separator + _SEPARATORS):
        if (width := max(_filled(cells), _filled(row))) <= min(len(cells), len(row)):
            return cells[:width]
    return []


def _fitness(lines: Sequence[Line], separator: str) -> tuple[int, int]:
    """The right separator gives two numbers on the most lines, and then the most even rows."""
    rows = [_split(line.body, separator) for line in lines[:_LINES_TO_SAMPLE]]
    widths = {len(row) for row in rows if _count_numbers(row) > 1}
    return sum(min(_count_numbers(row), 2) for row in rows), -len(widths)


def _filled(cells: Sequence[str]) -> int:
    """How many there are, without the empty ones at the end."""
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _count_numbers(cells: Sequence[str]) -> int:
    return sum(number_in(cell) is not None for cell in cells)


def _has_a_number(line: Line) -> bool:
    parts = re.split(r"[\s,;\"']+", f"{line.body} {line.comment}")
    return _count_numbers(parts) > 0 or any(map(_BROKEN_NUMBER.fullmatch, parts))


def _count_in(line: Line) -> int | None:
    found = re.fullmatch(r'\s*"?(\d{1,9})[\s",;]*', line.body)
    return int(found[1]) if found else None


def _words(text: str) -> list[str]:
    words = re.findall(r"[^\W_]+|°", re.sub(r"(?<=[a-z])(?=[A-Z](?!S\b))", " ", text).lower())
    return [*words[:-1], "inch"] if words[-1:] == ["in"] else words
