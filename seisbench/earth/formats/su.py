"""Seismic Unix: SEG-Y's traces without its file header, in the byte order of their writer."""

import struct

import numpy as np

from seisbench.earth.formats.content import Content
from seisbench.earth.formats.labels import Labels
from seisbench.earth.formats.request import Request
from seisbench.earth.formats.stored import Shape, StoredArray, type_name
from seisbench.earth.formats.traces import HEADER_BYTES, SAMPLES_AT, Traces, grid_of

_STEPS_AT = 180  # d1, f1 and d2
_TRACES_TRIED = 8


def is_su(content: Content) -> bool:
    return bool(_readings(content))


def open_su(request: Request, content: Content, shape: Shape | None) -> StoredArray:
    if not (readings := _readings(content)):
        raise ValueError("its size is no whole number of traces of one length")
    traces = max(readings, key=_share_of_ordinary_values)
    down, _, across = struct.unpack(f"{traces.order}3f", content.read(_STEPS_AT, 12))
    labels = Labels(steps={"x": across, "z": down})
    return grid_of(traces, request, shape, f"Seismic Unix, {type_name(traces.dtype)}", labels)


def _readings(content: Content) -> list[Traces]:
    """In each byte order in which the headers agree with the size. There is no signature."""
    if len(header := content.read(0, HEADER_BYTES)) < HEADER_BYTES:
        return []
    words = np.frombuffer(header, np.uint16)
    # Most of a header is unused. Raw values that are as round repeat after eight bytes.
    count, before = words[SAMPLES_AT // 2], words[SAMPLES_AT // 2 - 4]
    if np.count_nonzero(words) > len(words) // 3 or count in (0, before):
        return []
    readings = []
    for order in "<>":
        (samples,) = struct.unpack_from(f"{order}H", header, SAMPLES_AT)
        dtype = np.dtype(f"{order}f4")
        number, spare = divmod(content.size, stride := HEADER_BYTES + samples * dtype.itemsize)
        tried = np.linspace(0, number - 1, _TRACES_TRIED).astype(int).tolist()
        counts = (content.read(trace * stride + SAMPLES_AT, 2) for trace in tried)
        if number > 1 and not spare and set(counts) == {count.tobytes()}:
            readings.append(Traces(content, order, dtype, 0, HEADER_BYTES, samples, number))
    return readings


def _share_of_ordinary_values(traces: Traces) -> float:
    """A count such as 257 reads alike in both byte orders, but floats do not."""
    data = traces.content.read(
        traces.stride * (traces.count // 2) + HEADER_BYTES, 4 * traces.samples
    )
    with np.errstate(invalid="ignore"):
        sizes = np.abs(np.frombuffer(data, traces.dtype))
        return float(((sizes > 1e-8) & (sizes < 1e7)).mean())
