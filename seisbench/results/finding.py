"""The result files that a user's paths stand for, and each of their entries once.

Of entries that share an id, true copies count once, and any others are refused.
"""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from seisbench.errors import InputError
from seisbench.identity import linked
from seisbench.record import CheckResult, Part, Prediction, Record, Submission
from seisbench.results import atomic
from seisbench.results.layout import Field, runs_of_planes
from seisbench.text import printable

Location = str | os.PathLike[str]
Locations = Location | Iterable[Location]

SUFFIXES = (".h5", ".hdf5")
_FOLDERS_FOR_A_HINT = 1000

Stored = Record | CheckResult | Prediction | Submission
Entry = TypeVar("Entry", bound=Stored)
Place = TypeVar("Place")

_NOUNS = {Record: "run", CheckResult: "check", Prediction: "prediction", Submission: "submission"}


def result_files(paths: Iterable[Locations], recursive: bool = False) -> list[Path]:
    files: list[Path] = []
    for path in _each(paths):
        try:
            if path.is_dir():
                folders = _folders(path) if recursive else [path]
                files += [file for folder in folders for file in _files_in(folder, path)]
            else:
                path.stat()
                files.append(path)
        except OSError as error:
            cause = f"cannot read {path}: {atomic.cause(error)}"
            raise InputError(cause, "name a result file or a folder of them") from None
    return list(dict.fromkeys(files))


def deeper_hint(paths: Iterable[Locations], recursive: bool) -> str:
    """Advice to add --recursive if subfolders hold HDF5 files, and otherwise an empty text."""
    for path in [] if recursive else filter(Path.is_dir, _each(paths)):
        for folder in islice(_folders(path), 1, _FOLDERS_FOR_A_HINT):
            if _files_in(folder, path):
                return printable(f"there are HDF5 files in {folder}, so add --recursive")
    return ""


def _each(paths: Iterable[Locations]) -> Iterator[Path]:
    for given in paths:
        yield from map(Path, [given] if isinstance(given, str | os.PathLike) else given)


def _folders(top: Path) -> Iterator[Path]:
    """Each folder once, through links too. Hidden ones hold running launches, and are left out."""
    seen = {top.resolve()}
    yield top
    for parent, names, _ in os.walk(top, followlinks=True):
        children = [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
        names.clear()
        for child in children:
            if (real := child.resolve()) not in seen:
                seen.add(real)
                names.append(child.name)
                yield child


def _files_in(folder: Path, top: Path) -> list[Path]:
    try:
        entries = sorted(folder.iterdir())
    except PermissionError:
        if folder == top:
            raise
        return []  # such as lost+found
    return [
        entry
        for entry in entries
        if entry.suffix.lower() in SUFFIXES and not (entry.name.startswith(".") or entry.is_dir())
    ]


class CopiesDifferError(InputError):
    """Nothing tells which of the two is true, so neither may be used."""

    def __init__(self, entry: Stored, first: object, second: object, difference: str) -> None:
        cause = f"{_NOUNS[type(entry)]} {entry.id} differs between {first} and {second}"
        super().__init__(
            f"{cause} ({difference})",
            "one of them was changed after it was stored, so leave that one out",
        )


def each_once(found: Iterable[tuple[Entry, Place]]) -> list[tuple[Entry, Place]]:
    """Each entry with the first place that holds it, oldest first."""
    firsts: dict[tuple[type, str], tuple[Entry, Place]] = {}
    for entry, place in found:
        first, first_place = firsts.setdefault((type(entry), entry.id), (entry, place))
        if entry is not first and (difference := next(_differences(first, entry, ""), None)):
            raise CopiesDifferError(entry, first_place, place, difference)
    return sorted(firsts.values(), key=lambda pair: (pair[0].created, pair[0].id))


def joined(places: Mapping[str, Iterable[Record]]) -> list[Record]:
    """The runs of several named places, oldest first and each once."""
    once = each_once((run, name) for name in places for run in places[name])
    return linked([run for run, _ in once])


def differing_array(first: Mapping[str, Field], second: Mapping[str, Field]) -> str | None:
    """The name of an array that the two do not hold alike. One may have been stripped of some."""
    fewer, more = sorted((first, second), key=len)
    for name, one in fewer.items():
        if name not in more:
            return name
        other = more[name]
        if (one.shape, one.dtype) != (other.shape, other.dtype):
            return name
        # Bytes are compared, since the NaN of an invalid run is not equal to itself.
        if any(one[part].tobytes() != other[part].tobytes() for part in runs_of_planes(one)):
            return name
    return None


def _differences(first: Any, second: Any, name: str) -> Iterator[str]:
    """A merge adds its release's keys with their defaults, so unknown keys need not be in both."""
    if isinstance(first, Part) and isinstance(second, Part):
        unstored = {key for key, field in type(first).model_fields.items() if field.exclude}
        others = {key: value for key, value in second if key not in unstored}
        members = [(key, value, others[key]) for key, value in first if key in others]
    elif isinstance(first, dict) and isinstance(second, dict):
        members = [(key, first.get(key), second.get(key)) for key in first | second]
    elif _is_list(first) and _is_list(second) and len(first) == len(second):
        members = [(str(index), one, second[index]) for index, one in enumerate(first)]
    else:
        if first != second and _text(first) != _text(second):
            yield f"{name}: {_text(first):.40} and {_text(second):.40}"
        return
    for key, one, other in members:
        yield from _differences(one, other, f"{name}.{key}" if name else key)


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple)


def _text(value: object) -> str:
    return json.dumps(value, default=dict, ensure_ascii=False)
