"""SPS of revisions 0 and 2.1: source points (S), receiver points (R) and their relations (X)."""

import codecs
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from seisbench.earth.geometry import Indices
from seisbench.earth.model import Array
from seisbench.errors import InputError
from seisbench.gathers.headers import ENDS, DepthEvidence, Words, positions_of
from seisbench.io.input_file import reading
from seisbench.io.quantities import METRES_IN
from seisbench.io.table import SPS_START

_KINDS = {"S": "source points", "R": "receiver points", "X": "relations"}
# The first and the last column of each field, counted from 1: in revision 0, and in 2.1.
_POINT = {
    "line": ((2, 17), (2, 11)),
    "point": ((18, 25), (12, 21)),
    "index": ((26, 26), (24, 24)),
    "depth": ((33, 36), (31, 34)),
    "water depth": ((43, 46), (41, 46)),
    "easting": ((47, 55), (47, 55)),
    "northing": ((56, 65), (56, 65)),
    "elevation": ((66, 71), (66, 71)),
}
_RELATION = {
    "record": ((2, 11), (2, 15)),
    "line": ((14, 29), (18, 27)),
    "point": ((30, 37), (28, 37)),
    "index": ((38, 38), (38, 38)),
    "first channel": ((39, 42), (39, 43)),
    "last channel": ((43, 46), (44, 48)),
    "channel step": ((47, 47), (49, 49)),
    "receiver line": ((48, 63), (50, 59)),
    "first receiver": ((64, 71), (60, 69)),
    "last receiver": ((72, 79), (70, 79)),
    "receiver index": ((80, 80), (80, 80)),
}
_AFTER_THE_SOURCE = 38
_LENGTHS = ("easting", "northing", "depth", "water depth", "elevation")
_SEGY_WORDS = ("x", "y", "depth", "water_depth", "elevation")
_PLACES = dict.fromkeys(ENDS, ("the surface elevation", "the point depth", "its own field"))
# Only in revision 2.1 are two numbers of ten columns followed by two blanks.
_POINT_OF_2_1 = re.compile(r"[SR](?=.{0,9}\d)[ \d.-]{10}(?=.{0,9}\d)[ \d.-]{10}  ")
_ENDING = re.compile(r"(?i)\.[srx](ps|\d*)")
_BYTES_TO_RECOGNISE = 2**16

Station = tuple[str, int, float]
"""Its line, its index and its point."""


class Relations(NamedTuple):
    """Positions are eastings, northings and depths in metres."""

    sources: Array
    stations: Array
    runs: Indices
    """Rows of a shot, and the start and the stop of some stations that record it."""


class _Record(NamedTuple):
    path: Path
    number: int
    text: str

    def error(self, cause: str, remedy: str = "mend the record") -> InputError:
        return InputError(f"{self.path} line {self.number}: {self.text!r:.90} {cause}", remedy)


class _Fields:
    def __init__(self, record: _Record, is_2_1: bool) -> None:
        self._record, self._is_2_1 = record, is_2_1
        self._columns = _RELATION if record.text[0] == "X" else _POINT

    def text(self, name: str) -> str:
        first, last = self._columns[name][self._is_2_1]
        return self._record.text[first - 1 : last].strip()

    def number(self, name: str, default: float | None = None) -> float:
        text = self.text(name)
        if re.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)", text):
            return float(text)
        if text or default is None:
            first, last = self._columns[name][self._is_2_1]
            revision = "2.1" if self._is_2_1 else "0"
            where = f"columns {first}-{last}, where SPS {revision} has the {name}"
            raise self._record.error(f"has no number in {where}")
        return default

    def station(self, line: str = "line", index: str = "index", point: str = "point") -> Station:
        """The line 7.00 of one file may be the 7 of another."""
        name = re.sub(r"(?<=\d)\.0*$", "", self.text(line))
        return name, int(self.number(index, 1)), self.number(point)


class _Points:
    """Sorted by line and point, so that a stretch of a line is a run of them."""

    def __init__(self, records: list[_Record], is_2_1: bool, metres_a_unit: float) -> None:
        found: dict[Station, list[float]] = {}
        for record in records:
            fields = _Fields(record, is_2_1)
            lengths = [fields.number(n, None if n.endswith("ing") else 0) for n in _LENGTHS]
            if found.setdefault(fields.station(), lengths) != lengths:
                cause = "has the line, point and index of an earlier record, but another position"
                raise record.error(cause, "give a point that was moved a higher index")
        self.numbers = {station: number for number, station in enumerate(sorted(found))}
        columns = metres_a_unit * np.array([found[station] for station in self.numbers]).T
        self.lengths = dict(zip(_SEGY_WORDS, columns, strict=True))


class _Survey(NamedTuple):
    """It gives its lengths as SEG-Y's headers do, so that the same words settle their depths."""

    source: _Points
    receiver: _Points

    def metres(self, word: str) -> Array:
        end, _, name = word.replace("surface_", "").partition("_")
        lengths: dict[str, Array] = getattr(self, end).lengths
        return lengths.get(name, np.zeros_like(lengths["x"]))


def is_sps(path: Path) -> bool:
    with reading(path), path.open("rb") as file:
        start = file.read(_BYTES_TO_RECOGNISE).removeprefix(codecs.BOM_UTF8)
    return bool(SPS_START.match(start.decode("latin-1")))


def read_sps(path: Path, words: Words) -> Relations:
    records = _records_beside(path)
    is_2_1, unit = bool(_POINT_OF_2_1.match(records["S"][0].text)), _metres_a_unit(records["H"])
    survey = _Survey(*(_Points(records[kind], is_2_1, unit) for kind in "SR"))
    evidence = DepthEvidence(words, _PLACES)
    evidence.add(survey)
    evidence.refuse_doubts(path, path)

    shots: dict[tuple[str, int], int] = {}
    stretches: dict[str, list[tuple[int, int]]] = {}  # Many shots have the same.
    runs: dict[tuple[int, int, int], None] = {}  # Each component may have a relation of its own.
    for record in records["X"]:
        fields, tail = _Fields(record, is_2_1), record.text[_AFTER_THE_SOURCE:]
        if (source := survey.source.numbers.get(fields.station())) is None:
            raise record.error(f"names a source point that {records['S'][0].path.name} lacks")
        shot = shots.setdefault((fields.text("record"), source), len(shots))
        if tail not in stretches:
            stretches[tail] = _stretches(record, fields, survey.receiver)
        runs.update(dict.fromkeys((shot, *stretch) for stretch in stretches[tail]))
    sources, stations = (positions_of(survey, end, words) for end in ENDS)
    return Relations(sources[[source for _, source in shots]], stations, np.array(list(runs)))


def _stretches(record: _Record, fields: _Fields, points: _Points) -> list[tuple[int, int]]:
    """The channels go to all the points between two, or else to evenly numbered ones."""
    ends = ("first receiver", "last receiver")
    first, last = sorted(fields.station("receiver line", "receiver index", end) for end in ends)
    span = abs(fields.number("last channel") - fields.number("first channel"))
    channels = int(span // (fields.number("channel step", 1) or 1)) + 1
    if first not in points.numbers or last not in points.numbers:
        raise record.error("names a receiver point that no R record has")
    start, stop = points.numbers[first], points.numbers[last] + 1
    if stop - start == channels:
        return [(start, stop)]
    evenly = [(*first[:2], point) for point in np.linspace(first[2], last[2], channels).round(2)]
    if stop - start < channels or channels == 1 or not points.numbers.keys() >= {*evenly}:
        raise record.error(f"has {channels} channels for {stop - start} receiver points")
    return [(number, number + 1) for number in map(points.numbers.__getitem__, evenly)]


def files_of_sps(path: Path) -> set[Path]:
    return {record.path for records in _records_beside(path).values() for record in records}


def _records_beside(path: Path) -> dict[str, list[_Record]]:
    """By their first letter. What the named file lacks comes from its partners."""
    read = cache(_records_in)
    records = dict(read(path))
    for kind in sorted(_KINDS.keys() - records.keys()):
        holders = [partner for partner in _partners(path) if kind in read(partner)]
        if len(holders) > 1:
            names = " and ".join(holder.name for holder in holders[:2])
            raise InputError(f"{names} could each hold the {_KINDS[kind]} of {path}", "move one")
        if not holders:
            raise InputError(
                f"{path} is SPS, but no file beside it has its {_KINDS[kind]} ({kind} records)",
                f"give all three one name but for the ending, as in {path.stem}.{kind.lower()}ps",
            )
        records[kind] = read(holders[0])[kind]
        records["H"] = [*records.get("H", []), *read(holders[0]).get("H", [])]
    return {"H": [], **records}


def _partners(path: Path) -> Iterator[Path]:
    """They are named alike, but for the ending or for the letters S, R and X."""

    def pattern(name: str) -> str:
        return re.sub("[srx]", "s", name.lower())

    with reading(path.parent):
        files = sorted(each for each in path.parent.iterdir() if each != path and each.is_file())
    for file in files:
        is_like = file.stem.lower() == path.stem.lower() or pattern(file.name) == pattern(path.name)
        if is_like and (_ENDING.fullmatch(file.suffix) or is_sps(file)):
            yield file


def _records_in(path: Path) -> dict[str, list[_Record]]:
    with reading(path, "SPS"):
        lines = path.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines()
    records: dict[str, list[_Record]] = {}
    for number, line in enumerate(lines, 1):
        record = _Record(path, number, line.decode("latin-1").rstrip(" \x1a"))
        if record.text[:1] in ("", "C") or record.text == "EOF":  # C is a comment.
            continue
        if record.text[0] not in "HSRX" or ("\t" in record.text and record.text[0] != "H"):
            raise record.error("is no SPS record", "begin each with H, S, R or X, and use no tabs")
        records.setdefault(record.text[0], []).append(record)
    return records


def _metres_a_unit(headers: list[_Record]) -> float:
    """H201 gives the factor, and H20 the unit's name."""
    factors, feet = dict[float, _Record](), None
    for record in headers:
        value = record.text[32:].replace(",", ".")
        if record.text.startswith("H201") and (found := re.search(r"[0-9]*\.?[0-9]+", value)):
            factors[round(float(found[0]), 8)] = record
        if record.text[:4] in ("H20 ", "H200") and re.search("(?i)f(ee|oo)?t", value):
            feet = record
    factor = max(factors, default=1.0)
    if len(factors) > 1 or not 0 < factor < np.inf:
        raise factors[factor].error("must give one factor to metres, the same in all three files")
    if feet and not np.isclose(factor, METRES_IN["ft"], rtol=1e-4):
        raise feet.error("names feet, but no H201 record gives their factor to metres", "add one")
    return factor
