"""Where the traces of SEG-Y and Seismic Unix lie, in files that are put together byte by byte."""

import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
import segyio

from seisbench.errors import InputError
from seisbench.io.formats.trace_file import find_traces, from_ibm, open_traces

END = "((SEG: EndText))"


def values(count=8, samples=60):
    return 1500 + np.arange(count * samples, dtype="f4").reshape(count, samples) / 7


def packed(size, order, words):
    block = bytearray(size)
    for (byte, kind), value in words.items():
        struct.pack_into(order + kind, block, byte - 1, value)
    return bytes(block)


def written(data, order=">", words=None, *, texts=(), further=0, tail=0, lengths=True):
    """Seismic Unix, unless there are `words` for a file header."""
    content = b""
    if words is not None:
        words = {(3221, "H"): data.shape[1], (3225, "h"): 5, **words}
        content = packed(3600, order, words) + "".join(t.ljust(3200) for t in texts).encode("cp037")
    header = packed(240 * (1 + further), order, {(115, "H"): data.shape[1] if lengths else 0})
    content += b"".join(header + trace.astype(order + "f4").tobytes() for trace in data)
    Path("traces").write_bytes(content + bytes(tail))
    return Path("traces")


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("lengths", [True, False])
@pytest.mark.parametrize(
    ("words", "parts"),
    [
        ({}, {}),
        ({(3505, "I"): 0x33445566, (3501, "H"): 0x0277}, {}),
        ({(3501, "B"): 1, (3505, "h"): 3}, {"texts": "abc"}),
        ({(3501, "B"): 1, (3505, "h"): -1}, {"texts": ["a", "b", END]}),
        ({(3501, "B"): 2, (3507, "I"): 2}, {"further": 2}),
        ({(3501, "B"): 2, (3502, "B"): 1, (3507, "H"): 2, (3509, "H"): 5}, {"further": 2}),
        ({(3501, "B"): 2, (3521, "Q"): 6800, (3529, "i"): 2}, {"texts": "a", "tail": 6400}),
        ({(3501, "B"): 2, (3221, "H"): 0, (3269, "I"): 60}, {}),
    ],
)
def test_segy_is_read_as_its_header_states(words, parts, lengths, order):
    # With 60 samples, most of these files are also a whole number of plain traces.
    found = find_traces(written(values(), order, words, lengths=lengths, **parts))
    assert np.array_equal(pickle.loads(pickle.dumps(found)).traces(), values())


def test_rubbish_that_fits_is_settled_by_the_trace_headers_or_refused():
    data, rubbish = values(30), {(3505, "h"): 3}  # Three texts are as long as 20 traces.
    assert np.array_equal(find_traces(written(data[:, :40], ">", {})).traces(), data[:, :40])
    assert np.array_equal(find_traces(written(data, ">", rubbish, texts="abc")).traces(), data)
    with pytest.raises(InputError, match=r"could be 10 traces.*or 30 traces"):
        find_traces(written(data, ">", rubbish, lengths=False))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("samples", [60, 257, 3000])
def test_seismic_unix_in_either_byte_order(order, samples):
    found = find_traces(written(values(4, samples), order))
    assert found.is_su
    assert np.array_equal(found.traces(1, 3), values(4, samples)[1:3])
    assert found.headers()["samples"].tolist() == [samples] * 4


def test_a_byte_order_that_nothing_shows_is_refused():
    with pytest.raises(InputError, match=r"little-endian.*big-endian"):
        find_traces(written(np.zeros((4, 257))))


def test_raw_values_are_not_traces_and_one_trace_must_be_asked_for():
    for raw in (values(), np.full(6000, 1.5, "f4"), np.zeros(900)):
        raw.tofile("raw")
        assert find_traces(Path("raw")) is None
    assert find_traces(written(values(1))) is None
    assert np.array_equal(open_traces(Path("traces")).traces(), values(1))


def test_ibm_floats_are_those_of_segyio():
    rng = np.random.default_rng(0)
    data = (rng.normal(size=(5, 200)) * 10.0 ** rng.integers(-30, 30, (5, 200))).astype("f4")
    segyio.tools.from_array2D("ibm.sgy", data, format=1)
    found = find_traces(Path("ibm.sgy"))
    assert found.description == "SEG-Y, big-endian IBM float"
    with segyio.open("ibm.sgy") as file:
        assert np.array_equal(found.traces(), file.trace.raw[:])
    assert from_ibm(np.array([0xC276A000, 0, 0x7FFFFFFF], ">u4")).tolist() == [-118.625, 0, np.inf]
