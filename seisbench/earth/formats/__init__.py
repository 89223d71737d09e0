"""The formats of model files. Each gives a `StoredArray`, which reads one box at a time."""

from seisbench.earth.formats.flat import is_npy, open_npy
from seisbench.earth.formats.hdf5 import is_hdf5, open_hdf5
from seisbench.earth.formats.raw import open_raw
from seisbench.earth.formats.request import Request
from seisbench.earth.formats.segy import open_segy
from seisbench.earth.formats.stored import Shape, StoredArray
from seisbench.earth.input_file import reading
from seisbench.errors import InputError

_ARCHIVES = (".bz2", ".gz", ".npz", ".tar", ".tgz", ".xz", ".zip", ".zst")


def format_of(request: Request) -> str:
    path = request.file.path
    if path.suffix.lower() in _ARCHIVES:
        raise InputError(f"{path} is an archive; unpack it and name the model's own file")
    if path.suffix.lower() in (".sgy", ".segy"):
        return "SEG-Y"
    with reading(path):
        return ".npy" if is_npy(path) else "HDF5" if is_hdf5(path) else "raw"


def open_array(request: Request, shape: Shape | None) -> StoredArray:
    """The array in a file. `shape` is used only where the file does not tell its own."""
    kind = format_of(request)
    with reading(request.file.path, kind):
        if kind == "raw":
            return open_raw(request, shape)
        if kind == "HDF5":
            return open_hdf5(request)
        request.choices({})
        return open_npy(request.file) if kind == ".npy" else open_segy(request.file.path, shape)
