"""Arrays that a Python caller gives in place of files."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seisbench.errors import InputError


def real_array(name: str, given: ArrayLike) -> NDArray[Any]:
    if np.ma.is_masked(given):
        raise InputError(f"{name} has masked values; fill them first")
    try:
        values = np.asarray(given)
    except ValueError:
        raise InputError(f"{name} has rows of unequal length; give a NumPy array") from None
    if values.dtype.kind not in "fiu":
        raise InputError(f"{name} holds {values.dtype!s:.60} values; give an array of real numbers")
    return values


def finite_array(name: str, given: ArrayLike) -> NDArray[Any]:
    values = real_array(name, given)
    if not np.isfinite(values).all():
        index = tuple(np.argwhere(~np.isfinite(values))[0].tolist())
        raise InputError(f"{name} is {values[index]} at index {index}; give finite values")
    return values


def array_checksum(*arrays: NDArray[Any]) -> str:
    digest = hashlib.sha256()
    for values in arrays:
        digest.update(f"{values.dtype.str}{values.shape}".encode())
        digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest()
