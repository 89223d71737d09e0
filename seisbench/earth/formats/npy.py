"""NumPy's .npy: a short header, and then the values."""

import io
import warnings
from pathlib import Path
from tokenize import TokenError

from numpy.lib import format as npy

from seisbench.earth.formats.content import Content, FileContent
from seisbench.earth.formats.flat import FlatArray
from seisbench.earth.formats.stored import type_name
from seisbench.earth.input_file import Stamp

SIGNATURE = npy.MAGIC_PREFIX
_LONGEST_HEADER = 2**14


def is_npy(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE or path.suffix == ".npy"


def open_npy(file: Stamp) -> FlatArray:
    return npy_array(FileContent.of(file))


def npy_array(content: Content, kind: str = ".npy") -> FlatArray:
    """Objects are refused by their type, so nothing is ever unpickled."""
    header = io.BytesIO(content.read(0, _LONGEST_HEADER))
    old = npy.read_magic(header) == (1, 0)
    read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
    try:
        with warnings.catch_warnings(action="ignore"):  # of headers that Python 2 wrote
            shape, fortran, dtype = read_header(header)
    except (SyntaxError, TokenError):
        raise ValueError("its header is damaged") from None
    description = f"{kind}, {type_name(dtype)}{', Fortran order' if fortran else ''}"
    return FlatArray.without_gaps(
        content, shape, dtype, description, header.tell(), fortran=fortran
    )
