"""From the paths that a user gives to the result files that they stand for."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from seisbench.errors import InputError
from seisbench.results import atomic
from seisbench.text import printable

Location = str | os.PathLike[str]
Locations = Location | Iterable[Location]

SUFFIXES = (".h5", ".hdf5")
_FOLDERS_FOR_A_HINT = 1000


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
            message = (
                f"cannot read {path}: {atomic.cause(error)}; name a result file or a folder of them"
            )
            raise InputError(printable(message)) from None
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
