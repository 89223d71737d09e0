"""A dataset in an HDF5 file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seisbench.earth.formats.request import Request
from seisbench.earth.formats.stored import Shape, StoredArray, require_real, type_name
from seisbench.earth.model import Array, Box
from seisbench.earth.quantities import QUANTITIES
from seisbench.errors import InputError

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_LISTED = 8


@dataclass(frozen=True)
class Hdf5Array(StoredArray):
    dataset: str
    chunks: Shape | None

    @property
    def grain(self) -> Shape:
        return self.chunks or (1,) * len(self.shape)

    def _fill(self, box: Box, values: Array) -> None:
        with _open(self.path) as file:
            file[self.dataset].read_direct(values, tuple(slice(s.start, s.stop) for s in box))


def is_hdf5(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(512 + len(_SIGNATURE))  # MATLAB puts 512 bytes of its own first
    return _SIGNATURE in (start[:8], start[512:]) or path.suffix.lower() in (".h5", ".hdf5")


def open_hdf5(request: Request) -> Hdf5Array:
    import h5py

    path = request.file.path
    with _open(path) as file:
        name = ",".join(request.words) or _only_choice(request, _grids(file))
        dataset = file.get(name)
        if not isinstance(dataset, h5py.Dataset):
            raise InputError(f"{path} has no dataset {name!r:.60}; {_mend(request, _grids(file))}")
        require_real(path, dataset.dtype)
        name = "/" + name.lstrip("/")
        description = f"HDF5 dataset {name}, {type_name(dataset.dtype)}"
        return Hdf5Array(path, dataset.shape or (), description, name, dataset.chunks)


def _open(path: Path) -> Any:
    import h5py

    # Many cluster file systems have no locks, and nothing is written.
    return h5py.File(path, "r", locking=False)


def _grids(file: Any) -> list[str]:
    """The names of the 2-D and 3-D datasets."""
    names: list[str] = []
    file.visit(names.append)
    return [f"/{name}" for name in names if getattr(file[name], "ndim", 0) in (2, 3)]


def _only_choice(request: Request, grids: list[str]) -> str:
    leaves = {name: name.rpartition("/")[2].lower() for name in grids}
    named = [name for name in grids if leaves[name] == request.field]
    if len(named) == 1:
        return named[0]
    if len(grids) == 1 and leaves[grids[0]] not in QUANTITIES:
        return grids[0]
    raise InputError(
        f"{request.file.path} has {len(named) or 'no'} datasets named {request.field}; "
        + _mend(request, named or grids)
    )


def _mend(request: Request, grids: list[str]) -> str:
    if not grids:
        return "save the field in it as a 2-D or 3-D dataset"
    listed = ", ".join(grids[:_LISTED]) + (", ..." if len(grids) > _LISTED else "")
    return f"choose from {listed}, as in --field {request.field}=FILE:{grids[0]}"
