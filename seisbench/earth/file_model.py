"""A model from files: checked once, on one rank, and then read by every rank in slabs."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from seisbench.earth import derived, model_checks
from seisbench.earth.formats import format_of, open_array
from seisbench.earth.formats.request import Request
from seisbench.earth.formats.stored import Shape, StoredArray, pieces, shape_text
from seisbench.earth.input_file import checksum
from seisbench.earth.model import Box, Fields, Model
from seisbench.earth.quantities import PER_OWN_UNIT
from seisbench.errors import InputError, UnsupportedError

_FEWEST_POINTS = 3


class ModelFile(NamedTuple):
    path: str
    sha256: str
    read_as: str


class FileModel(Model):
    """The fields `names`, from `files` (`Case.field`) or else derived from vp.

    Making one scans the files. It keeps no handles and no values, so it is cheap to broadcast.
    """

    def __init__(self, files: Mapping[str, str], names: Sequence[str], shape: Shape | None) -> None:
        requests = _requests(files, names)
        self._names = tuple(names)
        self._arrays = _open_alike(requests, shape)
        self._per_own_unit: dict[str, float] = {}
        self.shape = self._arrays["vp"].shape
        self.files: dict[str, ModelFile] = {}
        self.notes: list[str] = []
        """Lines for the user on how each field was come by."""
        for request in requests:
            self._admit(request)
        if missing := [name for name in names if name not in files]:
            self.notes.append(f"{', '.join(missing)}: derived from vp")
        if files.keys() & {"vs", "epsilon", "delta"}:
            paths = {name: array.path for name, array in self._arrays.items()}
            for box in self._pieces():
                model_checks.check_together(self.read(box), box, paths)

    def read(self, box: Box) -> Fields:
        given = {name: array.read(box) for name, array in self._arrays.items()}
        for name, values in given.items():
            values /= self._per_own_unit[name]
        return derived.complete(given, self._names)

    def survey(self) -> Iterator[Fields]:
        return map(self.read, self._pieces())

    def _pieces(self) -> Iterator[Box]:
        return pieces(list(self._arrays.values()))

    def _admit(self, request: Request) -> None:
        name, array = request.field, self._arrays[request.field]
        unit, least, most = model_checks.scan(request, array)
        self._per_own_unit[name] = PER_OWN_UNIT[unit]
        read_as = f"{array.description}, {unit}" if unit else array.description
        self.files[name] = ModelFile(str(array.path), checksum(request.file), read_as)
        self.notes.append(
            f"{name}: {array.path.name} ({array.description}), {shape_text(array.shape)}, "
            + model_checks.range_text(least, most, unit)
        )
        if array.doubt:
            self.notes.append(array.doubt)


def open_model(files: Mapping[str, str], names: Sequence[str], shape: Shape | None) -> FileModel:
    """A FileModel that is shared between calls while no file changes its size or time."""
    return _open_model(tuple(files.items()), tuple(names), shape, _requests(files, names))


@lru_cache(maxsize=256)
def _open_model(
    files: tuple[tuple[str, str], ...],
    names: tuple[str, ...],
    shape: Shape | None,
    _state_of_files: tuple[Request, ...],
) -> FileModel:
    return FileModel(dict(files), names, shape)


def _requests(files: Mapping[str, str], names: Sequence[str]) -> tuple[Request, ...]:
    if "vp" not in files:
        raise InputError("a model from files needs vp; add --field vp=FILE")
    for name in files:
        if name not in names:
            raise UnsupportedError(
                f"this problem uses {', '.join(names)} but not {name}; leave out --field {name}"
            )
    return tuple(Request.parse(name, files[name]) for name in names if name in files)


def _open_alike(requests: Sequence[Request], shape: Shape | None) -> dict[str, StoredArray]:
    """The arrays, all of one shape. Raw files come last, to borrow another file's shape."""
    arrays = {}
    origin, mend = "-d", "leave -d out, or make it match"
    for request in sorted(requests, key=lambda request: format_of(request) == "raw"):
        array = arrays[request.field] = open_array(request, shape)
        if len(array.shape) not in (2, 3) or min(array.shape) < _FEWEST_POINTS:
            raise InputError(
                f"{array.path} has shape {array.shape}; save two or three axes of at least "
                f"{_FEWEST_POINTS} points each, depth last"
            )
        if shape is None:
            shape, origin, mend = array.shape, str(array.path), "put all fields on one grid"
        if array.shape != shape:
            raise InputError(
                f"{array.path} is {shape_text(array.shape)} but {origin} is {shape_text(shape)}; "
                f"{mend}, depth last"
            )
    return arrays
