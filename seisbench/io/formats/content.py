"""The bytes that a format reads at any offset: a file's own, or a decoded copy of them."""

import errno
import fcntl
import os
import secrets
import tempfile
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, Self

from seisbench.errors import CannotRunError
from seisbench.io.input_file import Stamp


@dataclass(frozen=True)
class Content:
    """It holds no open handle, so it can be sent to other ranks."""

    file: Stamp
    size: int

    @classmethod
    def of(cls, file: Stamp) -> Self:
        return cls(file, file.size)

    @property
    def path(self) -> Path:
        """The user's file, for messages."""
        return self.file.path

    def place(self) -> Path:
        """Where the bytes lie on this node."""
        return self.path

    def open(self) -> BinaryIO:
        # It is not mapped: a map's pages stay resident, and parallel file systems serve maps badly.
        return self.place().open("rb")

    def read(self, offset: int, count: int) -> bytes:
        with self.open() as stream:
            stream.seek(min(offset, self.size))
            return stream.read(count)


@dataclass(frozen=True)
class _Decoded(Content):
    name: str
    source: Content
    decoder: Callable[..., Any]
    details: tuple[Hashable, ...]

    def place(self) -> Path:
        path = Path(tempfile.gettempdir(), self.name)
        if not (path.exists() and path.stat().st_size == self.size):
            weakref.finalize(self, path.unlink, missing_ok=True)
            _decode(path, self.size, self.source, self.decoder, self.details)
        return path


@lru_cache(maxsize=16)
def decoded(
    source: Content, decoder: Callable[..., Any], *details: Hashable
) -> tuple[Content, Any]:
    """What `decoder(source, target, *details)` writes, and what it returns.

    The copy is a temporary file, which each node makes once and its ranks share.
    """
    path = Path(tempfile.gettempdir(), f"seisbench-model-{secrets.token_hex(16)}")
    findings = _decode(path, -1, source, decoder, details)
    content = _Decoded(source.file, path.stat().st_size, path.name, source, decoder, details)
    weakref.finalize(content, path.unlink, missing_ok=True)
    return content, findings


def _decode(
    path: Path, size: int, source: Content, decoder: Callable[..., Any], details: tuple[Any, ...]
) -> Any:
    """Does nothing if another rank has written all `size` bytes by the time that its turn comes."""
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as target:
            if size >= 0:
                fcntl.flock(target, fcntl.LOCK_EX)
            return decoder(source, target, *details) if path.stat().st_size != size else None
    except BaseException as error:
        path.unlink(missing_ok=True)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise CannotRunError(
                f"{path.parent} has no room for the decoded values of {source.path}",
                "point TMPDIR at a larger folder, or save the model as .npy",
            ) from None
        raise
