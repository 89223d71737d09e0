"""A model from files: checked once, on one rank, and then read by every rank in slabs."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

from numpy.typing import ArrayLike

from seisbench.earth import derived, model_checks
from seisbench.earth.formats import format_of, open_array
from seisbench.earth.formats.held import HeldArray
from seisbench.earth.formats.request import Request
from seisbench.earth.formats.stored import Shape, StoredArray, pieces, shape_text
from seisbench.earth.given import array_checksum
from seisbench.earth.input_file import checksum
from seisbench.earth.model import Box, Fields, Model
from seisbench.earth.quantities import PER_OWN_UNIT, QUANTITIES
from seisbench.errors import InputError, UnsupportedError, suggestion

T = TypeVar("T")

_FEWEST_POINTS = 3


class ModelFile(NamedTuple):
    path: str
    sha256: str
    read_as: str


class FileModel(Model):
    """The fields `names`: from `arrays`, else from `files` (`Case.field`), else derived from vp.

    Making one scans the files. It keeps no handles and none of their values, so it is cheap to
    broadcast.
    """

    def __init__(
        self,
        files: Mapping[str, str],
        names: Sequence[str],
        shape: Shape | None,
        own: Mapping[str, derived.Rule] = {},
        arrays: Mapping[str, ArrayLike] = {},
    ) -> None:
        held = {
            name: HeldArray.of(f"model[{name!r}]", values)
            for name, values in _by_needed_name(arrays, names, "leave it out of the model").items()
        }
        requests = _requests(files, names, held)
        self._names, self._own = tuple(names), own
        self._arrays = _open_alike(held, requests, shape)
        self._per_own_unit: dict[str, float] = {}
        self.shape = self._arrays["vp"].shape
        self.files: dict[str, ModelFile] = {}
        self.notes: list[str] = []
        """Lines for the user on how each field was come by."""
        for name, array in held.items():
            self.files[name] = ModelFile("", array_checksum(array.values), self._admit(name, None))
        for request in requests:
            read_as, file = self._admit(request.field, request), request.file
            self.files[request.field] = ModelFile(str(file.path), checksum(file), read_as)
        if missing := [name for name in names if name not in self._arrays]:
            self.notes.append(f"{', '.join(missing)}: derived from vp")
        if self._arrays.keys() & {"vs", "epsilon", "delta"}:
            paths = {name: array.path for name, array in self._arrays.items()}
            for box in self._pieces():
                model_checks.check_together(self.read(box), box, paths)

    def read(self, box: Box) -> Fields:
        given = {name: array.read(box) for name, array in self._arrays.items()}
        for name, values in given.items():
            values /= self._per_own_unit[name]
        return derived.complete(given, self._names, self._own)

    def survey(self) -> Iterator[Fields]:
        return map(self.read, self._pieces())

    def _pieces(self) -> Iterator[Box]:
        return pieces(list(self._arrays.values()))

    def _admit(self, name: str, request: Request | None) -> str:
        """Check one field and learn its unit. Returns how it was read."""
        array = self._arrays[name]
        unit, least, most = model_checks.scan(name, array, request)
        self._per_own_unit[name] = PER_OWN_UNIT[unit]
        self.notes.append(
            f"{name}: {array.path.name} ({array.description}), {shape_text(array.shape)}, "
            + model_checks.range_text(least, most, unit)
        )
        if array.doubt:
            self.notes.append(array.doubt)
        return f"{array.description}, {unit}" if unit else array.description


def open_model(
    files: Mapping[str, str],
    names: Sequence[str],
    shape: Shape | None,
    own: Mapping[str, derived.Rule] = {},
) -> FileModel:
    """A FileModel that is shared between calls while no file changes its size or time."""
    state = _requests(files, names)
    return _open_model(tuple(files.items()), tuple(names), shape, tuple(own.items()), state)


@lru_cache(maxsize=256)
def _open_model(
    files: tuple[tuple[str, str], ...],
    names: tuple[str, ...],
    shape: Shape | None,
    own: tuple[tuple[str, derived.Rule], ...],
    _state_of_files: tuple[Request, ...],
) -> FileModel:
    return FileModel(dict(files), names, shape, dict(own))


def _by_needed_name(given: Mapping[str, T], names: Sequence[str], mend: str) -> dict[str, T]:
    """Under the equation's own spelling of each name, and in its order."""
    lower = {str(name).lower(): value for name, value in given.items()}
    for name in lower.keys() - {name.lower() for name in names}:
        if name not in QUANTITIES:
            raise InputError(f"there is no field {name!r:.60}; {suggestion(name, names)}")
        raise UnsupportedError(
            f"this problem uses {', '.join(names)} but not {name}; {mend.format(name)}"
        )
    return {name: lower[name.lower()] for name in names if name.lower() in lower}


def _requests(
    files: Mapping[str, str], names: Sequence[str], held: Collection[str] = ()
) -> tuple[Request, ...]:
    needed = _by_needed_name(files, names, "leave out --field {}")
    if "vp" not in (*needed, *held):
        mend = "give it too" if held else "add --field vp=FILE"
        raise InputError(f"a model from {'arrays' if held else 'files'} needs vp; {mend}")
    return tuple(Request.parse(name, text) for name, text in needed.items() if name not in held)


def _open_alike(
    held: Mapping[str, StoredArray], requests: Sequence[Request], shape: Shape | None
) -> dict[str, StoredArray]:
    """The arrays, all of one shape. Raw files come last, to borrow another's shape."""
    arrays = dict(held)
    origin, mend = "-d", "leave -d out, or make it match"
    files = {r.field: r for r in sorted(requests, key=lambda r: format_of(r) == "raw")}
    for name in (*held, *files):
        if name in files:
            arrays[name] = open_array(files[name], shape)
        array = arrays[name]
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
