"""The formats of model files. Each gives a `StoredArray`, which reads one box at a time."""

import dataclasses

from seisbench.earth.formats.content import Content
from seisbench.earth.formats.deflate import InflatedContent
from seisbench.earth.formats.hdf5 import open_hdf5
from seisbench.earth.formats.matlab import open_matlab
from seisbench.earth.formats.netcdf import open_netcdf
from seisbench.earth.formats.npy import npy_array
from seisbench.earth.formats.npz import open_npz
from seisbench.earth.formats.raw import open_raw
from seisbench.earth.formats.recognise import Format
from seisbench.earth.formats.request import Request
from seisbench.earth.formats.rsf import open_rsf
from seisbench.earth.formats.segy import open_segy
from seisbench.earth.formats.stored import Shape, StoredArray
from seisbench.earth.formats.su import open_su
from seisbench.earth.formats.text import open_text
from seisbench.earth.input_file import reading
from seisbench.errors import InputError


def open_array(
    request: Request, kind: Format, content: Content, shape: Shape | None
) -> StoredArray:
    """The array as it is stored. `shape` is used only where the file does not tell its own."""
    if kind not in (Format.SEGY, Format.SU) and (request.said("iline") or request.said("xline")):
        raise InputError(
            f"{request.file.path} is {kind}, which has no trace headers",
            "leave out iline and xline",
        )
    with reading(request.file.path, kind):
        array = _open(request, kind, content, shape)
    if isinstance(content, InflatedContent):
        return dataclasses.replace(array, description=f"gzip of {array.description}")
    return array


def _open(request: Request, kind: Format, content: Content, shape: Shape | None) -> StoredArray:
    if kind in (Format.NPY, Format.RSF, Format.SEGY, Format.SU):
        request.choices({})  # they have no words of their own
    match kind:
        case Format.NPY:
            return npy_array(content)
        case Format.NPZ:
            return open_npz(request, content)
        case Format.HDF5:
            return open_hdf5(request)
        case Format.MATLAB:
            return open_matlab(request, content)
        case Format.NETCDF:
            return open_netcdf(request, content)
        case Format.RSF:
            return open_rsf(content)
        case Format.SEGY:
            return open_segy(request, content, shape)
        case Format.SU:
            return open_su(request, content, shape)
        case Format.TEXT:
            return open_text(request, content, shape)
        case Format.FORTRAN | Format.RAW:
            return open_raw(request, content, shape, kind)
