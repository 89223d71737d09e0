"""Grids written as text: a trace or a depth on each line, or values that only -d gives a shape."""

import bisect
import codecs
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile

import numpy as np

from seisbench.earth.formats.content import Content, Reader
from seisbench.earth.formats.flat import FlatArray
from seisbench.earth.formats.raw import LAYOUTS, layout_doubt, shapes_that_fit
from seisbench.earth.formats.request import Request
from seisbench.earth.formats.stored import Shape, shape_text
from seisbench.earth.text_table import Line, cells_of, is_number, number_in
from seisbench.errors import InputError

_FLOAT = np.dtype(float)
_BLOCK_BYTES, _LONGEST_LINE = 2**18, 2**23
_MOST_TITLE_LINES = 200
_LONGEST_HEADER = 9  # numbers: the sizes, and then perhaps the spacings and the origin
_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x19\x1b-\x1f\x7f]")
_NOT_PLAIN = re.compile(rb"[^0-9.eE+\-\s]")
_LINE_OF_NUMBERS = re.compile(
    rb"(?:^|[\r\n])(?:\xef\xbb\xbf)?[ \t\"+.-]*\d[\d \t,;\"+.eEdD-]{2,}(?:[\r\n#%!]|\Z)"
)
_CHARACTERS_IN_PROSE = 20
# Programs wrap a long list of values at a few a line, and a list of points has three or four.
_NARROW, _LONG = 32, 5  # values a line; lines for each value of a line


@dataclass(frozen=True)
class TextContent(Content):
    """The numbers of a text as the bytes of float64, parsed a block of whole lines at a time."""

    text: Content
    starts: tuple[int, ...]
    """Where each block starts in the text, and then where the last one ends."""
    counts: tuple[int, ...]
    """How many numbers come before each of those places."""
    width: int
    """The numbers on a line, or 0 if lines differ."""

    @property
    def buffer_bytes(self) -> int:
        return self.text.buffer_bytes

    @contextmanager
    def opened(self) -> Iterator[Reader]:
        def read(offset: int, count: int) -> bytes:
            first = bisect.bisect_right(self.counts, offset // _FLOAT.itemsize) - 1
            last = bisect.bisect_left(self.counts, (offset + count) / _FLOAT.itemsize)
            spans = zip(self.starts[first:last], self.starts[first + 1 :], strict=False)
            data = b"".join(_numbers(read_text(start, end - start)) for start, end in spans)
            return data[offset - self.counts[first] * _FLOAT.itemsize :][:count]

        with self.text.opened() as read_text:
            yield read


def is_text(start: bytes) -> bool:
    """A few raw values, repeated, can pass for characters; but not for numbers or for prose."""
    if _CONTROL.search(start) or sum(byte < 128 for byte in start) < 0.9 * len(start):
        return False
    is_prose = re.search(rb"[A-Za-z]{3}", start) and len(set(start)) >= _CHARACTERS_IN_PROSE
    return bool(is_prose or _LINE_OF_NUMBERS.search(start))


def open_text(request: Request, content: Content, shape: Shape | None) -> FlatArray:
    """`shape` is that of the array, which may be the model's with depth first."""
    layout = request.choices({"layout": LAYOUTS}).get("layout")
    fortran = layout == "x-fastest"
    start, sizes = _after_the_title(content)
    numbers = parsed(content, start)
    count, width = numbers.counts[-1], numbers.width
    table = (count // width, width) if width > 1 else ()
    is_wide = table and (width >= _NARROW or table[0] <= _LONG * width)
    shape = request.as_batch(shape, count) or sizes
    is_table = table and (sorted(shape) == sorted(table) or (is_wide and math.prod(shape) != count))
    if is_table:
        shape = table[::-1] if fortran else table
    if not shape or math.prod(shape) != count:
        raise InputError(_wrong_count(request, numbers, shape))
    doubt = "" if is_table or layout else layout_doubt(request, numbers, shape, _FLOAT)
    return FlatArray.without_gaps(numbers, shape, _FLOAT, "text", fortran=fortran, doubt=doubt)


def parsed(text: Content, start: int = 0) -> TextContent:
    """This reads all of the text once, to check it and to learn where its numbers lie."""
    starts, counts, widths = [start], [0], set()
    with text.opened() as read:
        while block := _whole_lines(read, starts[-1], text):
            try:
                rows = _rows(block)
                counts.append(counts[-1] + len(_numbers(block)) // _FLOAT.itemsize)
            except ValueError:
                raise _not_a_number(text, starts[-1], block) from None
            starts.append(starts[-1] + len(block))
            widths |= set(map(len, rows))
    width = widths.pop() if len(widths) == 1 else 0
    size = counts[-1] * _FLOAT.itemsize
    return TextContent(text.file, size, text, tuple(starts), tuple(counts), width)


def _after_the_title(text: Content) -> tuple[int, Shape]:
    """Where the values start, and the sizes if a line of them comes first."""
    with text.opened() as read:
        block = _whole_lines(read, 0, text)
    start = len(codecs.BOM_UTF8) * block.startswith(codecs.BOM_UTF8)
    for line in block[start:].splitlines(keepends=True)[:_MOST_TITLE_LINES]:
        cells = _cells(line)
        if cells and is_number(cells[0] or "0"):
            whole = tuple(map(int, takewhile(re.compile(r"[0-9]{1,8}").fullmatch, cells[:3])))
            if len(whole) >= 2 and len(cells) <= _LONGEST_HEADER:
                count = parsed(text, start + len(line)).counts[-1]
                for sizes in (whole[:2], whole):
                    if math.prod(sizes) == count:
                        return start + len(line), sizes
            return start, ()
        start += len(line)
    opening = block[:60].decode(errors="replace")
    raise InputError(
        f"{text.path} is text that starts {opening!r}, not a grid of numbers",
        "name the file of the model's values",
    )


def _whole_lines(read: Reader, start: int, text: Content) -> bytes:
    for count in (_BLOCK_BYTES, _LONGEST_LINE):
        block = read(start, count)
        if len(block) < count:
            return block
        if end := 1 + max(block.rfind(b"\n"), block.rfind(b"\r")):
            return block[:end]
    raise InputError(f"{text.path} has a line of over 8 MB", "put one trace on each line")


def _cells(line: bytes) -> list[str]:
    return cells_of(Line.of(0, line.decode(errors="replace").rstrip("\r\n\x1a")).body)


def _rows(block: bytes) -> list[list[str]]:
    if _NOT_PLAIN.search(block):
        return list(filter(None, map(_cells, block.splitlines())))
    return list(filter(None, map(str.split, block.decode().splitlines())))


@lru_cache(maxsize=8)
def _numbers(block: bytes) -> bytes:
    if _NOT_PLAIN.search(block):
        return np.array([number_in(cell) for row in _rows(block) for cell in row], _FLOAT).tobytes()
    return np.array(block.split(), _FLOAT).tobytes()


def _not_a_number(text: Content, start: int, block: bytes) -> InputError:
    with text.opened() as read:
        earlier = range(0, start, _BLOCK_BYTES)
        before = sum(read(at, min(_BLOCK_BYTES, start - at)).count(b"\n") for at in earlier)
    number, cell = next(
        (number, cell)
        for number, line in enumerate(block.splitlines(), before + 1)
        for cell in _cells(line)
        if not is_number(cell)
    )
    return InputError(
        f"{text.path} line {number}: {cell!r:.40} is not a number",
        "give only the model's values, with no names of rows or columns and no empty cells",
    )


def _wrong_count(request: Request, numbers: TextContent, shape: Shape) -> str:
    count, path = numbers.counts[-1], numbers.path
    if numbers.width in (3, 4) and (not shape or count == numbers.width * math.prod(shape)):
        return (
            f"{path} has {numbers.width} numbers on each line, like a list of points; keep only "
            "the column of values, and give -d; or give -d now if they are all values"
        )
    cause = f"{path} is text with {count} values, in lines that do not give their shape"
    if shape:
        cause = f"{path} holds {count} values but a {shape_text(shape)} grid has {math.prod(shape)}"
    return f"{cause}; {shapes_that_fit(request, numbers, _FLOAT)}"
