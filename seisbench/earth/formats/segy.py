"""SEG-Y of revisions 0 to 2: one trace for each surface point, with samples in depth.

segyio knows neither open-ended text headers nor further trace headers, so the traces are found
here. Bytes are counted from 0, which is one less than in the standard.
"""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from seisbench.earth.formats.content import Content
from seisbench.earth.formats.labels import Labels
from seisbench.earth.formats.request import Request
from seisbench.earth.formats.stored import Shape, StoredArray
from seisbench.earth.formats.traces import HEADER_BYTES, SAMPLES_AT, Traces, grid_of
from seisbench.earth.quantities import METRES_IN
from seisbench.errors import InputError

_TEXT_BYTES, _FILE_HEADER_BYTES = 3200, 3600
_INTERVAL_AT, _SAMPLES_AT, _FORMAT_AT, _MEASUREMENT_AT = 3216, 3220, 3224, 3254
_MANY_SAMPLES_AT, _REVISION_AT, _MORE_TEXTS_AT, _MORE_HEADERS_AT = 3268, 3500, 3504, 3506
_FIRST_TRACE_AT, _TRAILERS_AT = 3520, 3528
_SCALAR_AT, _CDP_X_AT = 70, 180
_UNASSIGNED = slice(3300, 3500)
_FEET = 2
_MOST_TEXTS = 2**15
_END_OF_TEXT = re.compile(r"\(\(\s*SEG\s*:\s*EndText\s*\)\)", re.IGNORECASE)
_IBM = "IBM float"
_SAMPLE_TYPES = {
    1: _IBM,
    2: "int32",
    3: "int16",
    5: "float32",
    6: "float64",
    8: "int8",
    9: "int64",
    10: "uint32",
    11: "uint16",
    12: "uint64",
    16: "uint8",
}


def is_segy(content: Content) -> bool:
    """There is no signature, so the header must look like one and agree with the size."""
    header = content.read(0, _FILE_HEADER_BYTES)
    if len(header) < _FILE_HEADER_BYTES or not (found := _encoding(header)):
        return False
    is_text = any(header[:80].decode(code).isprintable() for code in ("latin-1", "cp037"))
    return (is_text or not any(header[_UNASSIGNED])) and any(_readings(content, *found))


def open_segy(request: Request, content: Content, shape: Shape | None) -> StoredArray:
    header = content.read(0, _FILE_HEADER_BYTES)
    endian, sample_type = _known_encoding(content.path, header)
    if len(header) < _FILE_HEADER_BYTES or not (
        traces := next(_readings(content, endian, sample_type), None)
    ):
        raise ValueError("its size is no whole number of traces of the length in its header")
    in_feet = struct.unpack_from(f"{traces.order}h", header, _MEASUREMENT_AT) == (_FEET,)
    steps = _steps(traces, header, METRES_IN["ft" if in_feet else "m"])
    labels = Labels(steps=steps, likely_units=("ft/s",) * in_feet)
    return grid_of(traces, request, shape, f"SEG-Y, {endian}-endian {sample_type}", labels)


def open_traces(path: Path, endian: str) -> Any:
    import segyio

    return segyio.open(path, ignore_geometry=True, endian=endian)


def encoding(path: Path) -> tuple[str, str]:
    """The byte order, and the type of the samples."""
    with path.open("rb") as file:
        return _known_encoding(path, file.read(_FILE_HEADER_BYTES))


def _known_encoding(path: Path, header: bytes) -> tuple[str, str]:
    if found := _encoding(header):
        return found
    raise InputError(
        f"{path} has no known SEG-Y sample format at byte {_FORMAT_AT + 1}; "
        "export it with IBM or IEEE floats, or rename it if it is raw binary"
    )


def _encoding(header: bytes) -> tuple[str, str] | None:
    """Few files flag their byte order, but the sample format's code is valid in only one."""
    code = header[_FORMAT_AT : _FORMAT_AT + 2]
    for endian, ordered in (("big", code), ("little", code[::-1])):
        if sample_type := _SAMPLE_TYPES.get(int.from_bytes(ordered, "big")):
            return endian, sample_type
    return None


def _readings(content: Content, endian: str, sample_type: str) -> Iterator[Traces]:
    """The layouts that fill the file exactly, the likeliest first.

    Older writers leave rubbish in the bytes that later revisions gave a meaning.
    """
    header, order = content.read(0, _FILE_HEADER_BYTES), ">" if endian == "big" else "<"
    dtype = np.dtype(order + np.dtype("uint32" if sample_type == _IBM else sample_type).str[1:])

    def word(kind: str, at: int) -> int:
        return int(struct.unpack_from(order + kind, header, at)[0])

    after_texts = _after_texts(content, word("h", _MORE_TEXTS_AT))
    samples = word("H", _SAMPLES_AT)
    # Where the traces start, their further headers, the trailers after them, and their samples.
    layouts = [(after_texts, 0, 0, samples), (_FILE_HEADER_BYTES, 0, 0, samples)]
    if 2 in header[_REVISION_AT : _REVISION_AT + 2]:
        first, many = word("Q", _FIRST_TRACE_AT) or after_texts, word("I", _MANY_SAMPLES_AT)
        trailers = max(0, word("i", _TRAILERS_AT))
        # Revision 2.0 counts the further headers in four bytes, and 2.1 in two.
        counts = word("I", _MORE_HEADERS_AT), word("H", _MORE_HEADERS_AT)
        layouts = [(first, more, trailers, many or samples) for more in counts] + layouts
    for first, more, trailers, samples in layouts:
        samples = (
            samples or struct.unpack(f"{order}H", content.read(first + SAMPLES_AT, 2).ljust(2))[0]
        )
        before = HEADER_BYTES * (1 + more)
        body = content.size - first - trailers * _TEXT_BYTES
        count, spare = divmod(body, before + samples * dtype.itemsize)
        if samples and count > 0 and not spare and first >= _FILE_HEADER_BYTES:
            yield Traces(content, order, dtype, first, before, samples, count, sample_type == _IBM)


def _after_texts(content: Content, count: int) -> int:
    """Where the extended text headers end. A count of -1 means that the last one says so."""
    if count >= 0:
        return _FILE_HEADER_BYTES + count * _TEXT_BYTES
    with content.opened() as read:
        for start in range(_FILE_HEADER_BYTES, content.size, _TEXT_BYTES)[:_MOST_TEXTS]:
            text = read(start, _TEXT_BYTES)
            if any(_END_OF_TEXT.search(text.decode(code)) for code in ("latin-1", "cp037")):
                return start + _TEXT_BYTES
    return _FILE_HEADER_BYTES


def _steps(traces: Traces, header: bytes, metres: float) -> dict[str, float]:
    """Along x between the first two traces, and down. Depth files give thousandths as µs."""
    if traces.count < 2:
        return {}
    (interval,) = struct.unpack_from(f"{traces.order}H", header, _INTERVAL_AT)
    scalar = int(traces.column(_SCALAR_AT, 1)[0])
    east, north = (np.diff(traces.column(_CDP_X_AT + 4 * axis, 2))[0] for axis in range(2))
    across = float(np.hypot(east, north)) * (scalar if scalar > 0 else 1 / (-scalar or 1))
    down = interval / 1000 if interval >= 1000 else interval
    return {"x": across * metres, "z": down * metres}
