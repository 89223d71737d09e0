"""The bytes that a format reads, at any offset: a file's own, or those that it holds packed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from seisbench.earth.input_file import Stamp

Reader = Callable[[int, int], bytes]
"""From an offset and a count, those bytes; fewer where the content ends."""


@dataclass(frozen=True)
class Content(ABC):
    """It holds no open handle, so it can be sent to other ranks."""

    file: Stamp
    size: int

    @property
    def path(self) -> Path:
        return self.file.path

    @property
    def buffer_bytes(self) -> int:
        """What a process holds in order to read it."""
        return 0

    @abstractmethod
    def opened(self) -> AbstractContextManager[Reader]: ...

    def read(self, offset: int, count: int) -> bytes:
        with self.opened() as read:
            return read(offset, count)


@dataclass(frozen=True)
class FileContent(Content):
    """Read, not mapped: a map's pages stay resident, and parallel file systems serve maps badly."""

    @classmethod
    def of(cls, file: Stamp) -> Self:
        return cls(file, file.size)

    @contextmanager
    def opened(self) -> Iterator[Reader]:
        def read(offset: int, count: int) -> bytes:
            if not 0 <= offset < self.size:
                return b""
            stream.seek(offset)
            return stream.read(max(0, min(count, self.size - offset)))

        with self.path.open("rb") as stream:
            yield read


@dataclass(frozen=True)
class PartContent(Content):
    """The `size` bytes of another content that begin at `start`."""

    whole: Content
    start: int

    @classmethod
    def of(cls, whole: Content, start: int, size: int | None = None) -> Self:
        rest = max(0, whole.size - start)
        return cls(whole.file, rest if size is None else min(size, rest), whole, start)

    @property
    def buffer_bytes(self) -> int:
        return self.whole.buffer_bytes

    @contextmanager
    def opened(self) -> Iterator[Reader]:
        with self.whole.opened() as read:
            yield lambda offset, count: read(self.start + offset, min(count, self.size - offset))
