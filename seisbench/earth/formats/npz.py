"""NumPy's .npz: a zip archive of .npy files, each stored or deflated."""

import dataclasses
import struct
import zipfile
from contextlib import suppress
from functools import partial

from seisbench.earth.formats.container import Member, choose, labels_of
from seisbench.earth.formats.content import Content, PartContent
from seisbench.earth.formats.deflate import BARE, InflatedContent
from seisbench.earth.formats.flat import FlatArray
from seisbench.earth.formats.npy import npy_array
from seisbench.earth.formats.request import Request
from seisbench.errors import InputError
from seisbench.text import printable

SIGNATURE = b"PK\x03\x04"
_LOCAL_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of a name and of extras
_ENCRYPTED = 1
_BEST_DEFLATION = 1032


def open_npz(request: Request, content: Content) -> FlatArray:
    with zipfile.ZipFile(content.path) as archive:
        entries = [entry for entry in archive.infolist() if entry.filename.endswith(".npy")]
    if not entries:
        raise InputError(
            f"{content.path} is a zip archive; unpack it and name the model's own file"
        )
    arrays: dict[str, FlatArray] = {}
    for entry in entries:
        name = entry.filename.removesuffix(".npy")
        with suppress(InputError):  # it holds text or objects
            arrays[name] = npy_array(_member(content, entry), f".npz array {printable(name):.60}")
    name = choose(request, {name: array.shape for name, array in arrays.items()}, "array")
    beside = {
        key: Member(each.shape, partial(FlatArray.whole, each)) for key, each in arrays.items()
    }
    return dataclasses.replace(arrays[name], labels=labels_of(name, beside))


def _member(content: Content, entry: zipfile.ZipInfo) -> Content:
    """zipfile's own reader would start again at each step back, so the bytes are found here."""
    header = content.read(entry.header_offset, _LOCAL_HEADER.size)
    start = entry.header_offset + len(header) + sum(_LOCAL_HEADER.unpack(header))
    packed = PartContent.of(content, start, entry.compress_size)
    if entry.flag_bits & _ENCRYPTED:
        raise ValueError("it is encrypted")
    if entry.compress_type == zipfile.ZIP_STORED:
        return packed
    if entry.compress_type != zipfile.ZIP_DEFLATED:
        raise ValueError("it is compressed in a way that NumPy does not write")
    if entry.file_size > _BEST_DEFLATION * packed.size:
        raise ValueError("an array claims more bytes than it can hold")
    return InflatedContent(content.file, entry.file_size, packed, BARE)
