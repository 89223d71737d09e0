"""What an HDF5 file says of a dataset, in attributes, dimension scales and its neighbours."""

import json
import posixpath
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from seisbench.io import Array
from seisbench.io.formats.container import Member

# What h5py raises for an attribute or a reference that it cannot follow.
_UNREADABLE = (OSError, KeyError, RuntimeError, TypeError, ValueError)
_TRIAL = """
import contextlib, json, resource, sys, h5py
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_CPU, (5, 5))
path, attributes = json.load(sys.stdin)
with h5py.File(path, "r", locking=False) as file:
    for name, key in attributes:
        with contextlib.suppress(Exception):
            file[name].attrs[key] if key else file[name][()]
"""


def members_of(file: Any, names: Sequence[str]) -> dict[str, Member]:
    import h5py

    found = ((name, file.get(name)) for name in names)
    return {
        name: Member(_shape(item), partial(_values, item), partial(_attributes, item))
        for name, item in found
        if isinstance(item, h5py.Dataset)
    }


def _shape(dataset: Any) -> tuple[int, ...]:
    """Julia stores a tuple, such as a model's spacings, as one record."""
    with suppress(*_UNREADABLE):
        if dataset.shape == () and dataset.dtype.names:
            return (len(dataset.dtype.names),)
    return dataset.shape or ()


def _values(dataset: Any) -> Array:
    """NaN unless they are numbers that lie in the file itself."""
    # NetCDF-4 gives a dimension without coordinates a dataset in which nothing is stored.
    if dataset.id.get_storage_size() and not (dataset.external or dataset.is_virtual):
        with suppress(*_UNREADABLE):
            if not dataset.dtype.hasobject:
                return np.array(dataset[()].tolist(), float)
    return np.full(_shape(dataset), np.nan)


def said_above(file: Any, name: str, datasets: Iterable[str]) -> dict[str, Any]:
    """The attributes of the groups that hold `name`, and any dataset in them that is a unit."""
    groups = [str(group) for group in reversed(PurePosixPath(name).parents)]
    near = [each for each in datasets if posixpath.dirname(each) in groups]
    units = [each for each in near if posixpath.basename(each).lower() in ("unit", "units")]
    units = [each for each in units if file[each].size == 1 and not file[each].external]
    _try_the_heap(file, [*groups, *near], units)
    said = {key: value for group in groups for key, value in _attributes(file[group]).items()}
    return said | {posixpath.basename(each): file[each][()] for each in units}


def _try_the_heap(file: Any, paths: Sequence[str], texts: Sequence[str]) -> None:
    """HDF5 can loop for ever on damaged text, so a process that may be killed reads it first."""
    on_heap = [
        (path, key) for path in paths for key in _keys(file[path]) if _is_on_heap(file[path], key)
    ]
    on_heap += [(path, "") for path in texts]
    if on_heap:
        request = json.dumps([file.filename, on_heap]).encode()
        trial = subprocess.run([sys.executable, "-Pc", _TRIAL], input=request, capture_output=True)
        if trial.returncode < 0:
            raise ValueError("its attributes are damaged")


def _is_on_heap(item: Any, key: str) -> bool:
    try:
        return bool(item.attrs.get_id(key).dtype.hasobject)
    except _UNREADABLE:
        return False


def scales_of(dataset: Any) -> list[str]:
    """The name of each axis's first dimension scale. A copied dataset may have lost them."""
    names = [""] * dataset.ndim
    with suppress(*_UNREADABLE):
        for axis, references in enumerate(dataset.attrs["DIMENSION_LIST"][: dataset.ndim]):
            if len(references):
                names[axis] = posixpath.basename(dataset.file[references[0]].name)
    return names


def _keys(item: Any) -> list[str]:
    with suppress(*_UNREADABLE):
        return [key for key in item.attrs if isinstance(key, str)]
    return []


def _attributes(item: Any) -> dict[str, Any]:
    """An attribute that h5py cannot read is no reason to refuse the values."""
    found = {}
    for key in _keys(item):
        with suppress(*_UNREADABLE):
            found[key] = item.attrs[key]
    return found
