"""Fortran's sequential files, in which the length of a record stands before and after it."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from seisbench.earth.formats.content import Content, Reader

_ENDIANS: tuple[Literal["little", "big"], ...] = ("little", "big")
_MARK_WIDTHS = (4, 8)
# Records of sizes, spacings or a title may come first.
_MOST_PREAMBLES, _LONGEST_PREAMBLE = 8, 96
_RECORDS_TRIED = 16


@dataclass(frozen=True)
class RecordContent(Content):
    """Records of one length, joined without their marks."""

    marked: Content
    first: int
    length: int
    mark_bytes: int

    @property
    def buffer_bytes(self) -> int:
        return self.marked.buffer_bytes

    @contextmanager
    def opened(self) -> Iterator[Reader]:
        stride = self.length + 2 * self.mark_bytes

        def read(offset: int, count: int) -> bytes:
            parts, end = [], min(offset + count, self.size)
            while offset < end:
                record, within = divmod(offset, self.length)
                wanted = min(self.length - within, end - offset)
                start = self.first + record * stride + self.mark_bytes + within
                parts.append(read_marked(start, wanted))
                offset += wanted
            return b"".join(parts)

        with self.marked.opened() as read_marked:
            yield read


def records_in(content: Content) -> RecordContent | None:
    """The whole array may be one record, or each trace or plane one, perhaps after short ones."""
    with content.opened() as read:
        for width, endian in itertools.product(_MARK_WIDTHS, _ENDIANS):
            first = 0
            for _ in range(1 + _MOST_PREAMBLES):
                length = int.from_bytes(read(first, width), endian)
                count, spare = divmod(content.size - first, stride := length + 2 * width)
                tried = range(first, content.size, stride)[:: 1 + count // _RECORDS_TRIED]
                if count and not spare and all(_is_marked(read, at, length, width) for at in tried):
                    size = count * length
                    return RecordContent(content.file, size, content, first, length, width)
                if length > _LONGEST_PREAMBLE or not _is_marked(read, first, length, width):
                    break
                first += stride
    return None


def _is_marked(read: Reader, start: int, length: int, width: int) -> bool:
    """Raw integers that are all alike would pass, so the values must differ from the mark."""
    mark = read(start, width)
    return (
        length in (int.from_bytes(mark, endian) for endian in _ENDIANS)
        and length > 0
        and read(start + width + length, width) == mark
        and read(start + width, 2 * width) != 2 * mark
    )
