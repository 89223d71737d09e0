"""A dataset in an HDF5 file, which is also what NetCDF-4 and MATLAB 7.3 files are."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seisbench.errors import InputError
from seisbench.io import Array, Box
from seisbench.io.formats.container import choose
from seisbench.io.formats.container_labels import described
from seisbench.io.formats.content import Content
from seisbench.io.formats.hdf5_labels import members_of, said_above, scales_of
from seisbench.io.formats.request import Request
from seisbench.io.formats.stored import Shape, StoredArray, require_real, shape_text, type_name
from seisbench.io.input_file import stamp
from seisbench.text import printable, size

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_STARTS = (0, 512, 1024, 2048)  # a block of the writer's own may come first, as MATLAB's does
# A dataset may claim any size and store nothing. Deflate gains 1,032 times at the most.
_ALWAYS_BELIEVED_BYTES, _BEST_COMPRESSION = 2**28, 10_000


@dataclass(frozen=True)
class Hdf5Array(StoredArray):
    dataset: str
    chunks: Shape | None
    filtered_chunk_bytes: int

    @property
    def grain(self) -> Shape:
        return self.chunks or super().grain

    @property
    def buffer_bytes(self) -> int:
        # A filter holds a chunk before and after its work, in a buffer that grows by doubling.
        return 3 * self.filtered_chunk_bytes

    def fill(self, box: Box, values: Array) -> None:
        with _open(self.path) as file:
            values[...] = file[self.dataset][tuple(slice(s.start, s.stop) for s in box)]


def is_hdf5(content: Content) -> bool:
    return any(content.read(offset, len(_SIGNATURE)) == _SIGNATURE for offset in _STARTS)


def open_hdf5(request: Request, content: Content, _shape: Shape | None) -> Hdf5Array:
    path = content.path
    with _open(path) as file:
        members = members_of(file, _names(file, request))
        name = choose(request, members, "dataset")
        dataset = file[name]
        require_real(path, dataset.dtype)
        _check_storage(path, name, dataset)
        is_filtered = bool(dataset.chunks and dataset.id.get_create_plist().get_nfilters())
        array = Hdf5Array(
            path,
            dataset.shape or (),
            f"HDF5 dataset {printable(name):.200}, {type_name(dataset.dtype)}",
            name,
            dataset.chunks,
            math.prod(dataset.chunks) * dataset.dtype.itemsize if is_filtered else 0,
        )
        inherited = said_above(file, name, members)
        return described(array, name, members, scales_of(dataset), inherited)


def _open(path: Path) -> Any:
    import h5py

    # Many cluster file systems have no locks, and nothing is written.
    return h5py.File(path, "r", locking=False)


def _names(file: Any, request: Request) -> list[str]:
    """Of all that the file holds. A link is followed only if the user names it."""
    import h5py

    names: list[str] = []
    file.visit(names.append)
    if given := ",".join(request.words).strip("/"):
        parts = given.split("/")
        for end in range(1, len(parts) + 1):
            if isinstance(link := file.get("/".join(parts[:end]), getlink=True), h5py.ExternalLink):
                _size_of(request.file.path, link.filename)
        names.append(given)
    return [f"/{name}" for name in names if isinstance(name, str)]


def _check_storage(path: Path, name: str, dataset: Any) -> None:
    """Refuses a dataset whose reading would not end."""
    holder = Path(dataset.file.filename)
    others = {entry[0] for entry in dataset.external or ()}
    if dataset.is_virtual:
        others |= {source.file_name for source in dataset.virtual_sources()} - {"."}
    stored = holder.stat().st_size + sum(_size_of(holder, other) for other in others)
    claimed = math.prod(dataset.shape or ()) * dataset.dtype.itemsize
    if claimed > max(_ALWAYS_BELIEVED_BYTES, _BEST_COMPRESSION * stored):
        raise InputError(
            f"{path} has only {size(stored)} for the {shape_text(dataset.shape)} values of "
            f"{name!r:.60}; write the values into it, and close it"
        )


def _size_of(holder: Path, other: str) -> int:
    """Of a file that `holder` refers to, which must not be a device or a pipe."""
    places = (holder.parent / other, Path(other), holder.parent / Path(other).name)
    return stamp(str(next((place for place in places if place.exists()), places[0]))).size
