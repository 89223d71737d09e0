"""Arrays of one shape, back to back in a plain file, and read a slab at a time.

A file ends in a checksum of its name and its values. A node that dies can leave a file at its full
length, with zeros where its last writes should be.
"""

import math
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.errors import CannotRunError
from seisbench.results import atomic
from seisbench.results.layout import Field, runs_of_planes
from seisbench.workloads.solver.fields import LazyField

_CHECKSUM_BYTES = 4
_BYTES_AT_ONCE = 2**22


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn an OSError into one clear line. Put this around all use of a journal's files."""
    try:
        yield
    except OSError as error:
        raise CannotRunError(
            f"cannot use {path}: {atomic.cause(error)}",
            "mend that, and the same command goes on from the shots that are finished there",
        ) from None


@dataclass(frozen=True)
class ArrayFile:
    path: Path
    names: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    header_bytes: int = 0

    @property
    def nbytes(self) -> int:
        return self.header_bytes + len(self.names) * math.prod(self.shape) * self.dtype.itemsize

    def write(self, arrays: Mapping[str, Field]) -> None:
        """The file is whole or absent, whenever the writer dies."""
        with explained(self.path), atomic.draft_of(self.path, shared=False) as draft:
            self.write_draft(draft, arrays)

    def write_draft(self, draft: Path, arrays: Mapping[str, Field], header: bytes = b"") -> None:
        with draft.open("wb") as file:
            file.write(header)
            checksum = zlib.crc32(self.path.name.encode() + header)
            for name in self.names:
                for planes in runs_of_planes(arrays[name]):
                    values = np.ascontiguousarray(arrays[name][planes], self.dtype).data
                    file.write(values)
                    checksum = zlib.crc32(values, checksum)
            file.write(checksum.to_bytes(_CHECKSUM_BYTES))

    def header(self) -> bytes:
        with explained(self.path), self.path.open("rb") as file:
            return file.read(self.header_bytes)

    def open(self) -> dict[str, Field]:
        """It maps nothing, as mapped pages would count in the process's memory."""
        return {
            name: LazyField(self.shape, self.dtype, partial(self._read, number))
            for number, name in enumerate(self.names)
        }

    def is_sound(self) -> bool:
        """Whether the file is there, and holds what was written under its name."""
        if not self.path.is_file() or self.path.stat().st_size != self.nbytes + _CHECKSUM_BYTES:
            return False
        checksum = zlib.crc32(self.path.name.encode())
        with self.path.open("rb") as file:
            for left in range(self.nbytes, 0, -_BYTES_AT_ONCE):
                checksum = zlib.crc32(file.read(min(left, _BYTES_AT_ONCE)), checksum)
            return file.read() == checksum.to_bytes(_CHECKSUM_BYTES)

    def _read(self, number: int, planes: range) -> NDArray[Any]:
        values = np.empty((len(planes), *self.shape[1:]), self.dtype)
        plane_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        with explained(self.path), self.path.open("rb") as file:
            file.seek(self.header_bytes + (number * self.shape[0] + planes.start) * plane_bytes)
            if file.readinto(values.data) != values.nbytes:
                raise OSError("it has been cut short")
        return values
