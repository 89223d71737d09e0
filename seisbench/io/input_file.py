"""What every reader of a user's file shares: finding it, and one line when it cannot be read."""

import codecs
import csv
import hashlib
import os
import stat
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

from seisbench.errors import InputError
from seisbench.text import printable

_LONGEST_POINTER = 1024
_POINTERS = {
    b"version https://git-lfs": ("Git LFS", "git lfs pull"),
    b"/annex/objects/": ("git-annex", "git annex get"),
}
_SIGNS_OF_DAMAGE = (
    *(OSError, EOFError, LookupError, OverflowError, RuntimeError, TypeError, ValueError),
    *(BadZipFile, SyntaxError, csv.Error, struct.error, zlib.error),
)


class Stamp(NamedTuple):
    """A file as it is now; a key for caches."""

    path: Path
    size: int
    modified_ns: int


def absolute(name: str) -> Path:
    """A shell leaves the ~ in `vp=~/model` alone, and so does YAML."""
    try:
        return Path(name).expanduser().absolute()
    except RuntimeError:  # ~name, and no such user
        return Path(name).absolute()


def split_words(text: str) -> tuple[str, list[str]]:
    """`FILE:WORD,WORD`. A colon may be part of a name, so the longest path that exists wins."""
    ends = [len(text), *(end for end in range(len(text) - 1, 0, -1) if text[end] == ":")]
    end = next((end for end in ends if os.access(absolute(text[:end]), os.F_OK)), ends[-1])
    return text[:end], [word for word in map(str.strip, text[end + 1 :].split(",")) if word]


def stamp(name: str) -> Stamp:
    path = absolute(name)
    with reading(path):
        status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path} is a folder or a device; name a file")
    if not status.st_size:
        raise InputError(f"{path} is empty; write or copy it again")
    if status.st_size < _LONGEST_POINTER:
        _refuse_a_pointer(path)
    return Stamp(path, status.st_size, status.st_mtime_ns)


def _refuse_a_pointer(path: Path) -> None:
    """A clone has these in place of large files until they are fetched."""
    with reading(path), path.open("rb") as file:
        start = file.read(_LONGEST_POINTER).removeprefix(codecs.BOM_UTF8)
    for signature, (kind, command) in _POINTERS.items():
        if start.startswith(signature):
            raise InputError(
                f"{path} is a {kind} pointer, not the file that it stands for",
                f"run {command} in its repository",
            )


@contextmanager
def reading(path: Path, kind: str = "data") -> Iterator[None]:
    """Turns whatever a library raises on a bad file into an InputError."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{path} does not exist; check the path") from None
    except PermissionError:
        raise InputError(f"{path} may not be read by this user; check its permissions") from None
    except _SIGNS_OF_DAMAGE as error:
        cause = printable(" ".join(str(error).split()))
        raise InputError(
            f"{path} cannot be read as {kind} ({cause:.200}); write or copy it again"
        ) from None


def checksum(file: Stamp) -> str:
    with reading(file.path), file.path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
