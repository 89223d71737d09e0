"""How records lie in an HDF5 file; docs/reference/results.md describes it.

Each is stored twice: as attributes and datasets for other tools, and as one JSON text, which is
what seisbench reads, because one dataset loads far faster than a hundred attributes.
"""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable
from urllib.parse import unquote

import h5py
import numpy as np
from numpy.typing import NDArray

FORMAT_VERSION = 1
RUNS = "runs"
CHECKS = "checks"
PREDICTIONS = "predictions"
SUBMISSIONS = "submissions"
TRACES = "traces"
FIELDS = "fields"
SOURCE_POSITIONS, RECEIVER_POSITIONS = "source_positions", "receiver_positions"
GEOMETRY = SOURCE_POSITIONS, RECEIVER_POSITIONS
"""These arrays of positions are stored in the same group as a survey's traces."""

# What seisbench reads has a fixed length: HDF5 can loop for ever on damaged variable-length text.
_SIGNATURE = np.bytes_("seisbench")
_JSON = "json"
_POINTS_A_SLAB = 2**21
_OPTIONS = {
    "libver": ("v108", "v110"),  # compact groups, yet open to the HDF5 of old clusters
    "locking": False,  # a file is never changed in place, and many file systems have no locks
}
_LONGEST_LIST_ATTRIBUTE = 8
# Any other filter would make HDF5 look for a plug-in to load.
_BUILT_IN_FILTERS = {h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_FLETCHER32}
_BEST_COMPRESSION = 1100  # deflate cannot exceed 1032 to 1


class LayoutError(Exception):
    """The content is not what seisbench writes. The message follows the file's name."""


class ForeignFileError(LayoutError):
    """The file never held results."""


@runtime_checkable
class Field(Protocol):
    """An array that may be too large to hold, and so is read in runs along its first axis.

    That axis is x for a grid, and the shot for a survey's gathers.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, planes: slice, /) -> NDArray[Any]: ...


def runs_of_planes(field: Field) -> Iterator[slice]:
    count, *plane = field.shape
    thickness = max(1, _POINTS_A_SLAB // max(1, math.prod(plane)))
    return (slice(start, min(start + thickness, count)) for start in range(0, count, thickness))


def create(path: Path) -> None:
    with h5py.File(path, "w", **_OPTIONS) as file:
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["format"] = _SIGNATURE
        file.create_group(RUNS)


def open_file(path: Path, mode: str = "r") -> h5py.File:
    file = h5py.File(path, mode, **_OPTIONS)
    try:
        version = file.attrs.get("format_version")
        if not isinstance(version, np.integer) or file.attrs.get("format") != _SIGNATURE:
            raise ForeignFileError("is an HDF5 file that seisbench did not write")
        if version > FORMAT_VERSION:
            raise LayoutError(
                f"has result format {version}, newer than {FORMAT_VERSION}; upgrade seisbench"
            )
    except BaseException:
        file.close()
        raise
    return file


def section(file: h5py.File, name: str) -> h5py.Group:
    """The group of one kind of entry. If missing, it is made, or None when reading."""
    if not file.id.links.exists(name.encode()):
        return file.create_group(name) if file.mode == "r+" else None
    return h5py.Group(_member(file.id, name))


def names(group: h5py.Group) -> list[str]:
    found: list[bytes] = []
    if group is not None:
        group.id.links.iterate(found.append)
    return [name.decode(errors="replace") for name in found]


def write_entry(
    parent: h5py.Group,
    entry: Mapping[str, Any],
    traces: Mapping[str, Field],
    fields: Mapping[str, Field],
) -> None:
    """Store a record or another entry under its id, unless it is already there."""
    name = link_name(entry["id"])
    if parent.id.links.exists(name.encode()):
        return
    group = parent.create_group(name)
    group[_JSON] = np.bytes_(json.dumps(entry, separators=(",", ":")))
    for kind, arrays in ((TRACES, traces), (FIELDS, fields)):
        for array_name, array in arrays.items():
            stored = group.require_group(kind).create_dataset(
                link_name(array_name), array.shape, array.dtype
            )
            for planes in runs_of_planes(array):
                stored[planes] = array[planes]
    taken = (_JSON, TRACES, FIELDS)
    _write_mapping(group, {key: entry[key] for key in entry if key not in taken})


def read_entry(parent: h5py.Group, name: str) -> Any:
    dataset = _member(_member(parent.id, name), _JSON)
    _check(dataset, "S")
    text = np.empty(dataset.shape, dataset.dtype)
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, text)
    return json.loads(text.item())


def open_arrays(parent: h5py.Group, id: str, kind: str) -> dict[str, h5py.Dataset]:
    """A run's TRACES or FIELDS, which can be read for as long as the file is open."""
    run = _member(parent.id, link_name(id))
    if not run.links.exists(kind.encode()):
        return {}
    group = h5py.Group(_member(run, kind))
    arrays = {unquote(member): _member(group.id, member) for member in names(group)}
    for data in arrays.values():
        _check(data, "fiu" if kind == TRACES else "f")
        if not data.shape:
            raise LayoutError("holds an array that has no axes")
    return {array: h5py.Dataset(data) for array, data in arrays.items()}


def link_name(key: str) -> str:
    """`key` as HDF5 can hold it: a slash would nest, and a lone dot is the group itself."""
    name = _text(key).replace("%", "%25").replace("/", "%2F")
    return {"": "%00", ".": "%2E"}.get(name, name)


def _text(value: str) -> str:
    return value.encode(errors="backslashreplace").decode().replace("\0", "\\0")


def _write_mapping(group: h5py.Group, mapping: Mapping[str, Any]) -> None:
    for key, value in mapping.items():
        name = link_name(key)
        if value is None or value == {} or value == []:
            continue
        if isinstance(value, dict):
            _write_mapping(group.create_group(name), value)
        elif isinstance(value, list) and all(isinstance(row, dict) for row in value):
            _write_columns(group.create_group(name), value)
        elif isinstance(value, list) and not _is_short_tuple(value):
            group[name] = _array(value)
        else:
            group.attrs[name] = _array(value)


def _is_short_tuple(values: list[Any]) -> bool:
    """Shapes and block sizes read best beside the other inputs."""
    return len(values) <= _LONGEST_LIST_ATTRIBUTE and not any(
        isinstance(value, float | str) for value in values
    )


def _write_columns(group: h5py.Group, rows: list[dict[str, Any]]) -> None:
    for key in dict.fromkeys(key for row in rows for key in row):
        column = [row.get(key) for row in rows]
        if all(isinstance(cell, list) and {*map(type, cell)} <= {float} for cell in column):
            width = max(len(cell or []) for cell in column)
            column = [[*(cell or []), *[np.nan] * width][:width] for cell in column]
        group[link_name(key)] = _array(["" if cell is None else cell for cell in column])


def _array(value: Any) -> NDArray[Any]:
    """Numbers as numbers, text as UTF-8, and whatever is neither as JSON text."""
    if isinstance(value, str):
        return np.array(_text(value), dtype=h5py.string_dtype())
    if isinstance(value, list) and all(isinstance(member, str) for member in value):
        return np.array([_text(member) for member in value], dtype=h5py.string_dtype())
    try:
        array = np.array(value)
    except ValueError:
        return _array(json.dumps(value))
    return array if array.dtype.kind in "biuf" else _array(json.dumps(value))


def _member(parent: Any, name: str) -> Any:
    """Open what `parent` holds under `name`, never following a link to somewhere else."""
    if parent.links.get_info(name.encode()).type != h5py.h5l.TYPE_HARD:
        raise LayoutError("links to data elsewhere, which seisbench does not follow")
    return h5py.h5o.open(parent, name.encode())


def _check(dataset: Any, kinds: str) -> None:
    storage = dataset.get_create_plist()
    if storage.get_external_count() or storage.get_layout() == h5py.h5d.VIRTUAL:
        raise LayoutError("keeps data in other files, which seisbench does not read")
    if {storage.get_filter(i)[0] for i in range(storage.get_nfilters())} - _BUILT_IN_FILTERS:
        raise LayoutError("needs an HDF5 plug-in; repack it with h5repack -f GZIP=4")
    dtype = dataset.dtype
    claimed_bytes = dataset.get_space().get_simple_extent_npoints() * dtype.itemsize
    if dtype.kind not in kinds or claimed_bytes > _BEST_COMPRESSION * dataset.get_storage_size():
        raise LayoutError("holds a dataset of the wrong type or size")
