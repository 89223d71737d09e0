"""Telling a file's format from its content. The suffix counts only where the content fits none."""

import codecs
from enum import StrEnum

from seisbench.earth.formats import netcdf, npy, npz
from seisbench.earth.formats.content import Content, FileContent
from seisbench.earth.formats.deflate import GZIP, InflatedContent
from seisbench.earth.formats.fortran import records_in
from seisbench.earth.formats.hdf5 import is_hdf5
from seisbench.earth.formats.matlab import is_matlab
from seisbench.earth.formats.rsf import is_rsf
from seisbench.earth.formats.segy import is_segy
from seisbench.earth.formats.su import is_su
from seisbench.earth.formats.text import is_text
from seisbench.earth.input_file import Stamp, reading
from seisbench.errors import InputError


class Format(StrEnum):
    NPY = ".npy"
    NPZ = ".npz"
    HDF5 = "HDF5"
    MATLAB = "MATLAB"
    NETCDF = "NetCDF"
    RSF = "RSF"
    SEGY = "SEG-Y"
    SU = "Seismic Unix"
    TEXT = "text"
    FORTRAN = "Fortran records"
    RAW = "raw"


_START_BYTES = 4096
_GZIP = b"\x1f\x8b\x08"
_OPENED_BY_PATH = (Format.NPZ, Format.HDF5, Format.NETCDF)
# A damaged file of one of these gets its own format's message.
_BY_SUFFIX = {
    ".npy": Format.NPY,
    ".npz": Format.NPZ,
    ".h5": Format.HDF5,
    ".hdf5": Format.HDF5,
    ".sgy": Format.SEGY,
    ".segy": Format.SEGY,
}
_UNPACK = "unpack it and name the model's own file"
_SAVE_AGAIN = "save its values with numpy.save"
# What each signature, at its offset, marks, and the mend.
_NOT_READ = (
    (257, b"ustar", "a tar archive", _UNPACK),
    (4, b"1AY&SY", "compressed with bzip2", _UNPACK),
    (0, b"\xfd7zXZ\0", "compressed with xz", _UNPACK),
    (0, b"\x28\xb5\x2f\xfd", "compressed with zstd", _UNPACK),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7z archive", _UNPACK),
    (0, b"CDF\x05", "NetCDF in the CDF-5 format", "convert it with nccopy -k netCDF-4"),
    (0, b"\x89PNG\r\n", "a picture", "name the file of the model's values"),
    (0, b"\xff\xd8\xff\xe0\0\x10JFIF", "a picture", "name the file of the model's values"),
    (0, b"%PDF-", "a PDF document", "name the file of the model's values"),
    (0, b"\x80\x04\x95", "a Python pickle, which could run code", _SAVE_AGAIN),
    (0, b"\x80\x05\x95", "a Python pickle, which could run code", _SAVE_AGAIN),
)


def recognise(file: Stamp) -> tuple[Format, Content]:
    """The content is what the format's reader takes, without gzip or Fortran's record marks."""
    content: Content = FileContent.of(file)
    with reading(file.path, "gzip"):
        if content.read(0, len(_GZIP)) == _GZIP:
            content = InflatedContent.of(content, GZIP)
    with reading(file.path):
        start = content.read(0, _START_BYTES)
        _refuse_what_is_no_model(file, start)
        kind = _by_content(content, start)
        if kind is None and (records := records_in(content)):
            return Format.FORTRAN, records
    if isinstance(content, InflatedContent) and (kind in _OPENED_BY_PATH or start[:3] == _GZIP):
        raise InputError(f"{file.path} holds {kind or 'gzip'} inside gzip", _UNPACK)
    return kind or _BY_SUFFIX.get(file.path.suffix.lower(), Format.RAW), content


def _by_content(content: Content, start: bytes) -> Format | None:
    """Signatures come first, and then the formats that are known only by how they add up."""
    if start.startswith(npy.SIGNATURE):
        return Format.NPY
    if start.startswith(npz.SIGNATURE):
        return Format.NPZ
    if start.startswith(netcdf.SIGNATURES):
        return Format.NETCDF
    if is_hdf5(start):
        return Format.HDF5
    if is_matlab(start):
        return Format.MATLAB
    if is_segy(content):
        return Format.SEGY
    if is_rsf(content):
        return Format.RSF
    if is_text(start):
        return Format.TEXT
    return Format.SU if is_su(content) else None


def _refuse_what_is_no_model(file: Stamp, start: bytes) -> None:
    if not start:
        raise InputError(f"{file.path} holds nothing", "write or copy it again")
    for offset, signature, what, mend in _NOT_READ:
        if start.startswith(signature, offset):
            raise InputError(f"{file.path} is {what}", mend)
    if start.lstrip()[:14].lower().startswith((b"<!doctype html", b"<html")):
        raise InputError(f"{file.path} is a web page", "download the file that the page offers")
    is_wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if is_wide and len(start) > 2 and is_text(start.decode("utf-16", "replace").encode()):
        raise InputError(f"{file.path} is text in UTF-16", "save it as UTF-8")
