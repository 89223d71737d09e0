"""Classic NetCDF, with 32-bit or 64-bit offsets. NetCDF-4 is HDF5."""

import dataclasses
import warnings
from functools import partial
from typing import Any

import numpy as np

from seisbench.earth.formats.container import Member, choose, labels_of
from seisbench.earth.formats.content import Content
from seisbench.earth.formats.flat import FlatArray
from seisbench.earth.formats.request import Request
from seisbench.earth.formats.stored import type_name
from seisbench.text import printable

SIGNATURES = (b"CDF\x01", b"CDF\x02")


def open_netcdf(request: Request, content: Content) -> FlatArray:
    # SciPy warns if it is closed while an error's traceback still refers to its map.
    with warnings.catch_warnings(action="ignore"):
        arrays, dimensions, attributes = _header(content)
    name = choose(request, {name: array.shape for name, array in arrays.items()}, "variable")
    beside = {
        name: Member(array.shape, array.whole, partial(dict, attributes[name]))
        for name, array in arrays.items()
    }
    labels = labels_of(name, beside, dimensions[name], attributes[""])
    return dataclasses.replace(arrays[name], labels=labels)


def _header(
    content: Content,
) -> tuple[dict[str, FlatArray], dict[str, tuple[str, ...]], dict[str, dict[str, Any]]]:
    """Each variable's array, dimensions and attributes. The file's attributes are under ""."""
    from scipy.io import netcdf_file

    class Header(netcdf_file):  # type: ignore[misc]
        def __setattr__(self, name: str, value: Any) -> None:
            """SciPy would let a file's attribute, such as `mode`, replace one of its own."""
            if "_attributes" in vars(self) and hasattr(self, name):
                return
            super().__setattr__(name, value)

        def __del__(self) -> None:
            """The stream is closed by its owner, and the map with the last array on it."""

    with content.path.open("rb") as stream:
        # With a map, SciPy reads only the header, and each array tells where its values lie.
        file = Header(stream, mmap=True)
    variables = {
        name: each for name, each in file.variables.items() if each.data.dtype.kind in "fiu"
    }
    arrays = {name: _located(content, name, each.data) for name, each in variables.items()}
    attributes = {name: each._attributes for name, each in variables.items()}
    dimensions = {name: each.dimensions for name, each in variables.items()}
    return arrays, dimensions, {**attributes, "": file._attributes}


def _located(content: Content, name: str, mapped: np.ndarray) -> FlatArray:
    whole_file = mapped
    while isinstance(whole_file.base, np.ndarray):
        whole_file = whole_file.base
    offset = mapped.ctypes.data - whole_file.ctypes.data if mapped.size else 0
    description = f"NetCDF variable {printable(name):.60}, {type_name(mapped.dtype)}"
    return FlatArray(
        content.path, mapped.shape, description, content, mapped.dtype, offset, mapped.strides
    )
