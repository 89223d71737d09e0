"""Madagascar's RSF, and the SEP format before it: a text header of KEY=VALUE, and raw values."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from seisbench.earth.formats.content import Content, FileContent, PartContent
from seisbench.earth.formats.flat import FlatArray
from seisbench.earth.formats.labels import Axis, Labels, named_axis
from seisbench.earth.formats.stored import type_name
from seisbench.earth.formats.text import parsed
from seisbench.earth.input_file import stamp
from seisbench.errors import InputError

_END_OF_HEADER = b"\x0c\x0c\x04"  # where the values follow in the same file
_LONGEST_HEADER = 2**20
_ENTRY = re.compile(r"""(?<!\S)(\w{1,40})=("[^"\n]*"|'[^'\n]*'|\S*)""")
_FORMS = {"native": "=", "xdr": ">", "ascii": ""}
_TYPES = {"float": "f4", "double": "f8", "short": "i2", "int": "i4", "long": "i8", "uchar": "u1"}
_MOST_AXES = 9


def is_rsf(content: Content) -> bool:
    header = _header(content)
    return b"\0" not in header and {"n1", "in"} <= _entries(header).keys()


def open_rsf(content: Content) -> FlatArray:
    header = _header(content)
    said = _entries(header)
    if not {"n1", "in"} <= said.keys():
        raise ValueError("its header lacks n1= or in=")
    form, _, kind = (data_format := said.get("data_format", "xdr_float")).partition("_")
    if form not in _FORMS or kind not in _TYPES:
        raise InputError(
            f"{content.path} has data_format={data_format!r:.60}",
            "convert it to real numbers, with sfdd type=float form=native",
        )
    sizes = [int(said.get(f"n{axis}", 1)) for axis in range(1, _MOST_AXES + 1)]
    ndim = max([1, *(axis for axis, size in enumerate(sizes, 1) if size != 1)])
    shape = tuple(sizes[:ndim][::-1])  # n1 is the fastest

    values: Content = PartContent.of(content, len(header) + len(_END_OF_HEADER))
    apart = None if said["in"] == "stdin" else stamp(str(_values_path(content.path, said["in"])))
    if apart:
        values = FileContent.of(apart)
    dtype = np.dtype(float if form == "ascii" else _FORMS[form] + _TYPES[kind])
    if form == "ascii":
        values = parsed(values)
    if values.size < (needs := math.prod(shape) * dtype.itemsize):
        raise InputError(
            f"{values.path} holds {values.size // dtype.itemsize} values, and the header "
            f"{content.path.name} gives {needs // dtype.itemsize}",
            "copy it again, or mend n1, n2 and n3",
        )
    axes = tuple(_axis(said, axis) for axis in range(ndim, 0, -1))
    return FlatArray.without_gaps(
        values,
        shape,
        dtype,
        f"RSF, {'text' if form == 'ascii' else type_name(dtype)}",
        labels=Labels(axes, unit=said.get("unit", "")),
        values_file=apart,
    )


def _header(content: Content) -> bytes:
    return content.read(0, _LONGEST_HEADER).partition(_END_OF_HEADER)[0]


def _entries(header: bytes) -> dict[str, str]:
    """Each program adds its own lines, so the last value of a key holds."""
    text = re.sub(r"(?m)^[ \t]*#.*", "", header.decode(errors="replace"))
    return {key: value.strip("\"'") for key, value in _ENTRY.findall(text)}


def _values_path(header: Path, name: str) -> Path:
    """A header keeps the path of the machine that wrote it, so its own folder is tried too."""
    for place in (header.parent / name, header.parent / Path(name).name):
        if place.exists():
            return place
    raise InputError(
        f"{header} is an RSF header whose values, {name!r:.200}, are missing",
        "put that file beside it",
    )


def _axis(said: Mapping[str, str], number: int) -> Axis:
    label, unit = said.get(f"label{number}", ""), said.get(f"unit{number}", "")
    return named_axis(label, float(said.get(f"d{number}", 0)), unit)
