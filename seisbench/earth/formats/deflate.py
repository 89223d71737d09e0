"""Reading at any offset of a deflated stream, as gzip, .npz and MATLAB files hold them."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from seisbench.earth.formats.content import Content, Reader

# zlib's names for what is wrapped round the stream.
GZIP, ZLIB, BARE = zlib.MAX_WBITS + 16, zlib.MAX_WBITS, -zlib.MAX_WBITS

_BLOCK_BYTES = 2**22
_INPUT_BYTES = 2**16
_STATE_BYTES = 2**16 + _INPUT_BYTES  # zlib's window and tables, and the input that it has left


@dataclass(frozen=True)
class InflatedContent(Content):
    packed: Content
    wrapping: int

    @classmethod
    def of(cls, packed: Content, wrapping: int) -> Self:
        """This inflates the whole stream once, which tests its checksum and gives its size."""
        inflater, size = _inflater(packed, wrapping), 0
        with packed.opened() as read:
            while len(block := inflater.block(size // _BLOCK_BYTES, read)) == _BLOCK_BYTES:
                size += _BLOCK_BYTES
        return cls(packed.file, size + len(block), packed, wrapping)

    @property
    def buffer_bytes(self) -> int:
        return 4 * min(self.size, _BLOCK_BYTES) + self.size // _BLOCK_BYTES * _STATE_BYTES

    @contextmanager
    def opened(self) -> Iterator[Reader]:
        inflater = _inflater(self.packed, self.wrapping)

        def read(offset: int, count: int) -> bytes:
            parts, end = [], min(offset + count, self.size)
            while 0 <= offset < end:
                number, within = divmod(offset, _BLOCK_BYTES)
                parts.append(inflater.block(number, read_packed)[within : within + end - offset])
                offset += _BLOCK_BYTES - within
            return b"".join(parts)

        with self.packed.opened() as read_packed:
            yield read


def inflated_start(packed: Content, count: int) -> bytes:
    """The first bytes of a zlib stream, at no more cost than theirs."""
    return zlib.decompressobj().decompress(packed.read(0, _INPUT_BYTES), count)


class _Inflater:
    """It keeps zlib's state at the start of each block, so that it can return there."""

    def __init__(self, wrapping: int) -> None:
        self._wrapping = wrapping
        self._starts: list[tuple[int, Any]] = [(0, zlib.decompressobj(wrapping))]
        self._last = -1, b""

    def block(self, number: int, read: Reader) -> bytes:
        if number != self._last[0]:
            for each in range(min(number, len(self._starts) - 1), number + 1):
                self._last = each, self._inflate(each, read)
        return self._last[1]

    def _inflate(self, number: int, read: Reader) -> bytes:
        position, state = self._starts[number]
        state, parts, missing = state.copy(), [], _BLOCK_BYTES
        while missing:
            data = read(position, _INPUT_BYTES)
            if state.eof:
                # A gzip file may be several streams, one after another.
                if self._wrapping != GZIP or not data.startswith(b"\x1f\x8b"):
                    break
                state = zlib.decompressobj(GZIP)
            parts.append(state.decompress(data, missing))
            if not (data or parts[-1] or state.eof):
                raise EOFError("its compressed data are cut short")
            missing -= len(parts[-1])
            position += len(data) - len(state.unused_data if state.eof else state.unconsumed_tail)
        if number + 1 == len(self._starts):
            self._starts.append((position, state))
        return b"".join(parts)


@lru_cache(maxsize=16)
def _inflater(_packed: Content, wrapping: int) -> _Inflater:
    """One for each stream in a process, as zlib's state cannot be sent to another rank."""
    return _Inflater(wrapping)
