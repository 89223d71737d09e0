"""What an HDF5 file says of a dataset, in attributes, dimension scales and its neighbours."""

import json
import posixpath
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from seisbench.earth.formats.container import Member, labels_of
from seisbench.earth.formats.labels import Labels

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
            file[name].attrs[key]
"""


def hdf5_labels(file: Any, name: str) -> Labels:
    folder, leaf = posixpath.split(name)
    group, dataset = file[folder], file[name]
    items = dict([*_plain_datasets(group), (leaf, dataset)])
    paths = ["/", folder, *(posixpath.join(folder, key) for key in items)]
    _try_the_heap(file, paths)
    beside = {
        key: Member(item.shape or (), partial(np.asarray, item, float), partial(_attributes, item))
        for key, item in items.items()
    }
    return labels_of(leaf, beside, _scales(dataset), _attributes(file) | _attributes(group))


def _try_the_heap(file: Any, paths: Sequence[str]) -> None:
    """HDF5 can loop for ever on damaged text, so a process that may be killed reads it first."""
    on_heap = [
        (path, key) for path in paths for key in _keys(file[path]) if _is_on_heap(file[path], key)
    ]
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


def _plain_datasets(group: Any) -> Iterator[tuple[str, Any]]:
    """The vectors and lone numbers, and JUDI's m, if their values lie in the file itself."""
    import h5py

    for key in group:
        if isinstance(key, str) and isinstance(group.get(key, getlink=True), h5py.HardLink):
            item = group[key]
            if not isinstance(item, h5py.Dataset) or item.dtype.kind not in "fiu":
                continue
            # NetCDF-4 gives a dimension without coordinates a dataset in which nothing is stored.
            is_stored = item.id.get_storage_size() and not (item.external or item.is_virtual)
            if is_stored and (key == "m" or sum(size > 1 for size in item.shape) < 2):
                yield key, item


def _scales(dataset: Any) -> list[str]:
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
