"""What the lines above a table's rows say of its columns and their units."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from seisbench.earth.text_table import Line, cells_of, delimiter_of, is_number, split
from seisbench.errors import InputError

IN_PASSING = 4
"""The rank of a heading that has a quantity's name among other words."""

_BRACKETS = re.compile(r"[(\[][^()\[\]]*[)\]]")
_WORD = re.compile(r"[^\W_]+|°")
_AS_IN_A_HEADING = r"[\[_]|(?<!\w)\(|\((?!s\))"  # The last leaves out a plural, as in gun(s).
_IN_ANY_WAY = rf"\bin |\bunits?\W{{1,3}}|{_AS_IN_A_HEADING}"
_COUNTING_UNITS = {"°", "deg", "degrees", "cells", "nodes", "gridpoints", "index", "samples"}
# Words that a header or a note of units may hold without naming a column.
_FILLER = re.compile(
    r"all|and|are|is|in|of|the|given|units?|columns?|format|values|lengths|distances|depths|times"
    r"|coord(inate)?s?|positions?|locations?|(receiver|shot|source|geophone)s?"
)


class Meaning(NamedTuple):
    quantity: str
    rank: int = 0
    """Of two headings for one quantity, the one with the lower rank is taken."""


@dataclass(frozen=True)
class Form:
    """One kind of table."""

    row: str
    """What errors call a row."""
    remedy: str
    """What errors ask for in place of a bad row."""
    quantities: tuple[str, ...]
    meaning: Callable[[list[str]], Meaning | None]
    """Of the words of a heading, without its unit."""
    units: Mapping[str, float]
    """The size of each unit, by its name. The first is taken where none is given."""

    def meaning_of(self, heading: str) -> Meaning | None:
        words = words_of(_BRACKETS.sub("", heading)) or words_of(heading)
        return self.meaning([*words[:1], *(word for word in words[1:] if word not in self.units)])

    def unit_of(self, heading: str) -> str | None:
        words = words_of(heading)
        if words[1:] == ["s"] and not self.meaning_of(heading):
            return None  # It is a plural, as in airgun(s).
        named = (word for word in words if word in self.units)
        return next(named, words[-1] if words[1:] and words[-1] in _COUNTING_UNITS else None)


@dataclass(frozen=True)
class Header:
    path: Path
    line: Line | None
    headings: list[str]
    """Empty texts, where the table has no header."""
    meanings: list[Meaning | None]

    def column_of(self, quantity: str) -> int | None:
        ranks = {
            column: meaning.rank
            for column, meaning in enumerate(self.meanings)
            if meaning and meaning.quantity == quantity
        }
        best = [column for column in ranks if ranks[column] == min(ranks.values())]
        if len(best) > 1:
            first, second = (self.headings[column] for column in best[:2])
            raise self.error(
                f"{first!r:.40} and {second!r:.40} could both be {quantity}", "rename one of them"
            )
        return best[0] if best else None

    def error(self, cause: str, remedy: str) -> InputError:
        where = f" line {self.line.number}" if self.line else ""
        return InputError(f"{self.path}{where}: {cause}", remedy)


def words_of(text: str) -> list[str]:
    return _WORD.findall(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())


def find_header(path: Path, above: Sequence[Line], first_row: Line, form: Form) -> Header:
    """The line that fits the first row and names the most columns; of equals, the lowest."""
    width = len(cells_of(first_row.body))
    best, most = Header(path, None, [""] * width, [None] * width), 1
    for line in above:
        for headings in _ways_to_split(line, form):
            cells = first_row.cells_for(len(headings))
            # Words between spaces fit a row with empty cells only by chance.
            if not cells or not (delimiter_of(line.text) or all(cells)):
                continue
            meanings = [form.meaning_of(heading) for heading in headings]
            if line.is_comment:  # It may be a sentence, such as `# depth is down, x is along`.
                meanings = [each if each and each.rank < IN_PASSING else None for each in meanings]
            count = len({meaning.quantity for meaning in meanings if meaning})
            names_all = count >= min(len(form.quantities), len(headings))
            if count >= most and (names_all or _is_laid_out_like(line, headings, first_row)):
                best, most = Header(path, line, headings, meanings), count
                break
    return best


def unit_sizes(
    header: Header, above: Sequence[Line], columns: Mapping[int, str], form: Form
) -> tuple[list[float], tuple[str, ...]]:
    """What to multiply each of `columns` by, which are given with their quantities; and warnings.

    A line such as `Line 7, surveyed in feet` may or may not speak of the columns, so it gets one.
    """
    usual = next(iter(form.units))
    stated: dict[int, tuple[str, Line]] = {}
    for line in above:
        if _is_an_old_header(line, header, form):
            continue
        for column, unit in _units_in(line, header, columns, form).items():
            where = f"{header.path} line {line.number} gives {columns[column]} in {unit!r:.20}"
            if unit not in form.units:
                raise InputError(where, f"convert it to {usual}")
            earlier, its_line = stated.setdefault(column, (unit, line))
            if form.units[earlier] != form.units[unit]:
                raise InputError(f"{where}, but line {its_line.number} in {earlier!r}", "keep one")
    if unstated := [columns[column] for column in columns if column not in stated]:
        others = [(unit, line) for unit, line in stated.values() if form.units[unit] != 1]
        titles = [line for line in above if not line.is_comment and not stated]
        for unit, line in others or _mentions(header, titles, form, _AS_IN_A_HEADING):
            raise InputError(
                f"{header.path} line {line.number} speaks of {unit}, but {unstated[0]} has no unit",
                f"head its column {unstated[0]} ({unit}) or {unstated[0]} ({usual})",
            )
    doubts = tuple(
        f"{header.path} line {line.number} speaks of {unit}, but its columns have no unit and are "
        f"read as {usual}; to settle it, add the line # units: {unit}, or # units: {usual}"
        for unit, line in ([] if stated else _mentions(header, above, form, _IN_ANY_WAY)[:1])
    )
    return [form.units[stated[each][0]] if each in stated else 1.0 for each in columns], doubts


def _is_an_old_header(line: Line, header: Header, form: Form) -> bool:
    """A header that was commented out does not speak for the one that took its place."""
    if not (line.is_comment and header.line and not header.line.is_comment):
        return False
    cells = cells_of(line.text.lstrip("#%!/ "))
    return len(cells) == len(header.headings) > 1 and all(map(form.meaning_of, cells))


def _ways_to_split(line: Line, form: Form) -> Iterator[list[str]]:
    """A line of words as headings. Between spaces, a word may belong to the heading before it."""
    whole = line.text.strip(" ").lstrip("#%!/ ")
    for text in dict.fromkeys((Line.of(line.number, whole).body, whole)):
        text = re.sub(r"(?<=\w) +(?=[(\[])", "", text)
        text = _BRACKETS.sub(lambda found: re.sub(r"[\s,;]+", "_", found[0]), text)
        cells = cells_of(text)
        if not cells or any(map(is_number, cells)):
            return
        delimiter = delimiter_of(text)
        if delimiter and not (delimiter == "\t" and "\t\t" in text):  # Those tabs only align.
            yield split(text.rstrip().rstrip(",;"), delimiter)
        if delimiter in (None, "\t"):
            yield _with_units_joined(cells, form)
            yield cells
            yield _with_units_joined([cell for cell in cells if not _is_filler(cell)], form)


def _with_units_joined(cells: Sequence[str], form: Form) -> list[str]:
    headings: list[str] = []
    for cell in cells:
        if headings and cell.lower() in (*form.units, "in", "/"):
            headings[-1] += f" {cell}"
        else:
            headings.append(cell)
    return headings


def _is_filler(text: str) -> bool:
    return all(map(_FILLER.fullmatch, words_of(text)))


def _is_laid_out_like(line: Line, headings: Sequence[str], row: Line) -> bool:
    """Tells a header that names only some columns from a remark such as `# depth fixed`."""
    delimiter = delimiter_of(line.text)
    if delimiter != delimiter_of(row.body) and {delimiter, delimiter_of(row.body)} != {None, "\t"}:
        return False
    if delimiter:
        return not (line.is_comment and any(" " in heading for heading in headings))
    is_title = re.fullmatch(r"[A-Z][a-z]+( [a-z]{3,})+", line.text.strip())  # as in "Long offset"
    return not (line.is_comment or is_title)


def _units_in(line: Line, header: Header, columns: Mapping[int, str], form: Form) -> dict[int, str]:
    """By column: from the header, from a row of units, or from a note such as `units: ft`."""
    if line == header.line:
        units = {column: form.unit_of(header.headings[column]) for column in columns}
        return {column: unit for column, unit in units.items() if unit}
    for cells in _ways_to_split(line, form):
        if len(cells) == len(header.headings):
            by_column = {column: cells[column] for column in columns}
        elif len(cells) == len(columns) and all(len(words_of(cell)) == 1 for cell in cells):
            by_column = dict(zip(sorted(columns), cells, strict=True))  # A name has no unit.
        else:
            continue
        known = {column: form.unit_of(cell) for column, cell in by_column.items()}
        is_terse = all(len(words_of(_BRACKETS.sub("", cell))) <= 1 for cell in cells)
        is_below = header.line and line.number > header.line.number and not line.is_comment
        if is_terse and is_below and any(known.values()):
            # In a row of units, a word that is no known unit is an unknown one.
            return {
                column: known[column] or cell
                for column, cell in by_column.items()
                if words_of(cell)
            }
        if all(known.values()) and (is_terse or not line.is_comment) and len(cells) > 1:
            return {column: unit for column, unit in known.items() if unit}
    words = [word for word in words_of(line.text) if not _FILLER.fullmatch(word)]
    # In `# t s`, the s may as well be the signal.
    if words and words[-1] in form.units and not re.fullmatch(r"\W*\w+ +s\s*", line.text):
        meanings = [form.meaning([word]) for word in words[:-1] if word != words[-1]]
        if all(meanings):
            named = {meaning.quantity for meaning in meanings if meaning} or columns.values()
            return {column: words[-1] for column in columns if columns[column] in named}
    return {}


def _mentions(
    header: Header, above: Sequence[Line], form: Form, before: str
) -> list[tuple[str, Line]]:
    """The lines that name an unusual unit after the pattern `before`, each with that unit."""
    others = "|".join(unit for unit, size in form.units.items() if size != 1)
    mention = re.compile(rf"(?:{before})({others})(?![\w/])")
    mentions = []
    for line in above:
        # A unit in a heading belongs to that column alone.
        text = line.text.removeprefix(line.body) if line == header.line else line.text
        is_mixed = any(form.units.get(word) == 1 for word in words_of(text))
        if (found := mention.search(text.lower())) and not is_mixed:
            mentions.append((found[1], line))
    return mentions
