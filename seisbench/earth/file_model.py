"""A model from files: checked once, on one rank, and then read by every rank in slabs."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from seisbench.earth import derived, model_checks, model_doubts
from seisbench.earth.file_spacing import StatedSpacing, spacing_text, stated_spacing
from seisbench.earth.formats import open_array
from seisbench.earth.formats.grid_view import (
    FEWEST_POINTS,
    GridView,
    no_grid,
    stored_shape,
    view_of,
)
from seisbench.earth.formats.held import HeldArray
from seisbench.earth.formats.recognise import Format, recognise
from seisbench.earth.formats.request import Request
from seisbench.earth.formats.stored import Shape, StoredArray, pieces, shape_text
from seisbench.earth.given import array_checksum
from seisbench.earth.input_file import checksum, stamp
from seisbench.earth.model import Box, Fields, Model
from seisbench.earth.quantities import QUANTITIES, SLOWNESSES, in_own_unit, own_range
from seisbench.earth.scan import Scan, scan
from seisbench.errors import InputError, UnsupportedError, suggestion

T = TypeVar("T")

_WITHOUT_A_SHAPE = (Format.TEXT, Format.FORTRAN, Format.RAW)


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
        requests = {request.field: request for request in _requests(files, names, held)}
        views, kinds = _open_alike(held, requests, shape)
        self._names, self._own = tuple(names), own
        self._arrays: dict[str, StoredArray] = {**held, **views}
        self._units: dict[str, str] = {}
        self._doubts_feet = False
        self.shape = self._arrays["vp"].shape
        self.slowest_axis = self._arrays["vp"].order[0]
        self.buffer_bytes = sum(array.buffer_bytes for array in self._arrays.values())
        self.files: dict[str, ModelFile] = {}
        self.spacings: dict[str, StatedSpacing] = {}
        self.notes: list[str] = []
        """Lines for the user on where each field came from."""
        self.warnings: list[str] = []
        for name, array in held.items():
            self._check(name, None)
            self.files[name] = ModelFile("", array_checksum(array.values), self._read_as(name))
        for name, request in requests.items():
            self._add_file(request, views[name], kinds[name], is_sized=bool(shape))
        self.warnings += model_doubts.unlike_vp(requests, views)
        if missing := [name for name in names if name not in self._arrays]:
            self.notes.append(f"{', '.join(missing)}: derived from vp")
        if self._arrays.keys() & {"vs", "qs", "epsilon", "delta"}:
            paths = {name: array.path for name, array in self._arrays.items()}
            checked = [*names, *["vs"] * ("qs" in names)]
            for box in self._pieces():
                fields = derived.complete(self._given(box), checked, own)
                model_checks.check_together(fields, box, paths)

    def read(self, box: Box) -> Fields:
        given = self._given(box)
        if "qs" in given and not given["qs"].all():
            # A fluid has no shear to attenuate, so any positive value gives the same waves.
            given["qs"] = np.where(given["qs"], given["qs"], derived.RULES["qs"](given["vp"]))
        return derived.complete(given, self._names, self._own)

    def survey(self) -> Iterator[Fields]:
        return map(self.read, self._pieces())

    @property
    def is_current(self) -> bool:
        """Whether the files of values that headers name are as they were."""
        files = filter(None, (array.values_file for array in self._arrays.values()))
        return all(stamp(str(file.path)) == file for file in files)

    def _given(self, box: Box) -> Fields:
        arrays = self._arrays.items()
        return {name: in_own_unit(array.read(box), self._units[name]) for name, array in arrays}

    def _pieces(self) -> Iterator[Box]:
        return pieces(list(self._arrays.values()))

    def _add_file(self, request: Request, view: GridView, kind: Format, *, is_sized: bool) -> None:
        name, file = request.field, view.values_file or request.file
        found = self._check(name, request)
        self.files[name] = ModelFile(str(file.path), checksum(file), self._read_as(name))
        self.warnings += model_doubts.doubts(
            request, view, found, self._units[name], is_sized=is_sized
        )
        if spacing := stated_spacing(view, kind, self._units[name]):
            self.spacings[name] = spacing
            self.notes[-1] += f"; it states a spacing of {spacing_text(spacing.metres)} m"

    def _check(self, name: str, request: Request | None) -> Scan:
        """Checks every value of one field, learns its unit, and notes how it was read."""
        array = self._arrays[name]
        found = scan(name, array)
        # A header's flag for feet is often about coordinates alone, and vp shows whether it is.
        if name == "vp":
            self._doubts_feet = model_checks.looks_metric(*found.range)
        unit = model_checks.unit_of(name, array, request, found, doubts_feet=self._doubts_feet)
        self._units[name] = unit
        values = model_checks.range_text(*found.range, unit)
        if unit in SLOWNESSES:
            values += (
                f", which is {model_checks.range_text(*own_range(*found.range, unit), 'km/s')}"
            )
        self.notes.append(
            f"{name}: {array.path.name} ({array.description}), {shape_text(array.shape)}, {values}"
        )
        return found

    def _read_as(self, name: str) -> str:
        return ", ".join(filter(None, [self._arrays[name].description, self._units[name]]))


def open_model(
    files: Mapping[str, str],
    names: Sequence[str],
    shape: Shape | None,
    own: Mapping[str, derived.Rule] = {},
) -> FileModel:
    """A FileModel that is shared between calls while no file changes its size or time."""
    key = tuple(files.items()), tuple(names), shape, tuple(own.items()), _requests(files, names)
    if not _open_model(*key).is_current:
        _open_model.cache_clear()
    return _open_model(*key)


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
    held: Mapping[str, StoredArray], requests: Mapping[str, Request], shape: Shape | None
) -> tuple[dict[str, GridView], dict[str, Format]]:
    """The files, all of one shape. Those that record none come last, to borrow another's."""
    found = {name: recognise(request.file) for name, request in requests.items()}
    views: dict[str, GridView] = {}
    origin, mend = "-d", "leave -d out, or make it match"
    for name in (*held, *sorted(found, key=lambda name: found[name][0] in _WITHOUT_A_SHAPE)):
        if request := requests.get(name):
            stored = open_array(request, *found[name], stored_shape(request, shape))
            views[name] = view_of(stored, request)
        array = views[name] if request else held[name]
        if len(array.shape) not in (2, 3) or min(array.shape) < FEWEST_POINTS:
            raise no_grid(array)
        if shape is None:
            shape, origin, mend = array.shape, str(array.path), "put all fields on one grid"
        if array.shape != shape:
            if request and array.shape == shape[::-1] and not request.said("axes"):
                first = views[name].axes[-1] == min(views[name].axes)
                word = "depth-last" if first else "depth-first"
                mend += f", or give {request.example(word)}"
            raise InputError(
                f"{array.path} is {shape_text(array.shape)} but {origin} is {shape_text(shape)}, "
                "depth last",
                mend,
            )
    return views, {name: kind for name, (kind, _) in found.items()}
