"""A model from files: checked once, on one rank, and then read by every rank in slabs."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from seisbench.earth.file_axes import (
    StatedSpacing,
    agreed_spacing,
    check_reading,
    spacing_text,
    stated_spacing,
)
from seisbench.earth.file_values import check_sign, check_together, range_text, scan, unit_of
from seisbench.earth.model import Box, Fields, Model
from seisbench.earth.presets import RULES, Rule, complete
from seisbench.errors import InputError, UnsupportedError, suggestion
from seisbench.io.formats import open_array, recognise
from seisbench.io.formats.container import name_beside
from seisbench.io.formats.grid_view import GridView, stored_shape, view_of
from seisbench.io.formats.request import Request
from seisbench.io.formats.stored import HeldArray, Shape, pieces, shape_text
from seisbench.io.input_file import array_checksum, checksum, real_array, stamp
from seisbench.io.quantities import QUANTITIES, SLOWNESSES, in_own_unit, own_range
from seisbench.record import InputFile

T = TypeVar("T")


class FileModel(Model):
    """The fields `names`: from `arrays`, from `files` (`Case.field`), beside vp, or else derived.

    Making one scans the files. It keeps no handles and none of their values, so it is cheap to
    broadcast. An array may come in a pair with the words that a file could have.
    """

    def __init__(
        self,
        files: Mapping[str, str],
        names: Sequence[str],
        shape: Shape | None,
        own: Mapping[str, Rule] = {},
        arrays: Mapping[str, ArrayLike] = {},
    ) -> None:
        given = _by_needed_name(arrays, names, "leave it out of the model")
        grid = _Grid(shape)
        for name, array in given.items():
            grid.add_array(name, array)
        grid.add_files(_requests(files, names, given))
        grid.add_files(_beside_vp(grid, names))
        self._names, self._own, self._arrays = tuple(names), own, grid.views
        self.shape = self._arrays["vp"].shape
        self.slowest_axis = self._arrays["vp"].order[0]
        self.buffer_bytes = sum(array.buffer_bytes for array in self._arrays.values())
        self._units: dict[str, str] = {}
        self._spacings: list[StatedSpacing] = []
        self.files: dict[str, InputFile] = {}
        self.notes: list[str] = []
        """Lines for the user on where each field came from."""
        # The units of vs and phi are judged by those of vp and theta.
        for name in sorted(self._arrays, key=lambda name: (name != "vp", names.index(name))):
            self._check(grid.requests[name], grid.requests["vp"], is_sized=bool(shape))
        if missing := [name for name in names if name not in self._arrays]:
            self.notes.append(f"{', '.join(missing)}: derived from vp")
        if self._arrays.keys() & {"vs", "qs", "epsilon", "delta", "gamma"}:
            paths = {name: array.path for name, array in self._arrays.items()}
            checked = [*names, "vs"] if "qs" in names else names
            for box in self._pieces():
                check_together(complete(self._given(box), checked, own), box, paths)

    def spacing(self) -> tuple[float, ...]:
        """For a case without -s. Raises InputError where the files leave it in doubt."""
        return agreed_spacing(self._spacings, len(self.shape))

    def read(self, box: Box) -> Fields:
        given = self._given(box)
        if "qs" in given and not given["qs"].all():
            # A fluid has no shear to attenuate, so any positive value gives the same waves.
            given["qs"] = np.where(given["qs"], given["qs"], RULES["qs"](given["vp"]))
        return complete(given, self._names, self._own)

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

    def _check(self, request: Request, vp: Request, *, is_sized: bool) -> None:
        """Checks every value of one field, learns its unit, and notes how it was read."""
        name, view = request.field, self._arrays[request.field]
        found = scan(name, view)
        check_sign(name, view, found)
        self._units[name] = unit = unit_of(request, view, found, self._units)
        check_reading(request, view, found, unit, vp, is_sized=is_sized)
        self._spacings.append(spacing := stated_spacing(view, self._units["vp"]))

        if isinstance(view.stored, HeldArray):
            path, sha256 = "", array_checksum(view.stored.values)
        else:
            file = view.values_file or request.file
            path, sha256 = str(file.path), checksum(file)
        fingerprint = hashlib.sha256(f"{view.shape} {unit} {found.digest}".encode()).hexdigest()
        read_as = ", ".join(filter(None, [view.description, unit]))
        self.files[name] = InputFile(
            path=path, sha256=sha256, read_as=read_as, fingerprint=fingerprint
        )

        note = f"{name}: {view.path.name} ({view.description}), {shape_text(view.shape)}, "
        note += range_text(*found.range, unit)
        if unit in SLOWNESSES:
            note += f", which is {range_text(*own_range(*found.range, unit), 'km/s')}"
        if spacing.metres:
            note += f"; it states a spacing of {spacing_text(spacing.metres)}"
        self.notes.append(note)


class _Grid:
    """The fields as they are opened, all of one shape."""

    def __init__(self, shape: Shape | None) -> None:
        self.requests: dict[str, Request] = {}
        self.views: dict[str, GridView] = {}
        self._shape, self._origin = shape, "-d"

    def add_array(self, name: str, given: ArrayLike) -> None:
        words = ""
        if isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], str):
            given, words = given
        request = Request.for_array(name, words)
        values = real_array(str(request.file.path), given)
        held = HeldArray(request.file.path, values.shape, f"an array of {values.dtype}", values)
        self._add(request, view_of(held, request))

    def add_files(self, requests: Sequence[Request]) -> None:
        """Those that record no shape come last, to borrow another's."""
        found = {request: recognise(request) for request in requests}
        for request in sorted(found, key=lambda request: not found[request][0].tells_shape):
            stored = open_array(request, *found[request], stored_shape(request, self._shape))
            self._add(request, view_of(stored, request))

    def _add(self, request: Request, view: GridView) -> None:
        if self._shape is None:
            self._shape, self._origin = view.shape, str(view.path)
        if view.shape != self._shape:
            remedy = "put all fields on one grid"
            if self._origin == "-d":
                remedy = "leave -d out, or make it match"
            if view.shape == self._shape[::-1] and not request.said("axes"):
                word = "depth-last" if view.axes[-1] == min(view.axes) else "depth-first"
                remedy += f", or give {request.example(word)}"
            raise InputError(
                f"{request.field} in {view.path} is {shape_text(view.shape)} but {self._origin} is "
                f"{shape_text(self._shape)}, depth last",
                remedy,
            )
        self.requests[request.field], self.views[request.field] = request, view


def _beside_vp(grid: _Grid, names: Sequence[str]) -> list[Request]:
    """The fields that have no file of their own, but lie in vp's."""
    vp, labels = grid.requests["vp"], grid.views["vp"].labels
    found: dict[str, Request] = {}
    for field in () if vp.said("neighbours") else names:
        name, is_sure = name_beside(labels, field)
        if not name or field in grid.requests:
            continue
        found[field] = vp.for_neighbour(field, name)
        to_derive = f"to derive the fields that you give no file, give {vp.example('alone')}"
        if (shape := labels.neighbours[name]) != labels.neighbours[labels.name]:
            raise InputError(
                f"{vp.file.path} also holds {name!r:.200}, but in the shape {shape}",
                f"if it is the {field} of this vp, save it in vp's shape; {to_derive}",
            )
        # Without a tilt, phi is more likely a porosity.
        if not is_sure or (field == "phi" and "theta" not in (*found, *grid.requests)):
            raise InputError(
                f"{vp.file.path} also holds {name!r:.200}, which may be the {field} of this vp",
                f"if so, give {found[field].example()}; {to_derive}",
            )
    return list(found.values())


def open_model(
    files: Mapping[str, str],
    names: Sequence[str],
    shape: Shape | None,
    own: Mapping[str, Rule] = {},
) -> FileModel:
    """A FileModel that is shared between calls while no file changes its size or time."""
    key = tuple(files.items()), tuple(names), shape, tuple(own.items()), _requests(files, names)
    if not _open_model(*key).is_current:
        _open_model.cache_clear()
    return _open_model(*key)


@lru_cache(maxsize=32)
def _open_model(
    files: tuple[tuple[str, str], ...],
    names: tuple[str, ...],
    shape: Shape | None,
    own: tuple[tuple[str, Rule], ...],
    _state_of_files: tuple[Request, ...],
) -> FileModel:
    return FileModel(dict(files), names, shape, dict(own))


def _by_needed_name(given: Mapping[str, T], names: Sequence[str], remedy: str) -> dict[str, T]:
    """Under the equation's own spelling of each name, and in its order."""
    lower = {str(name).lower(): value for name, value in given.items()}
    for name in lower.keys() - {name.lower() for name in names}:
        if name not in QUANTITIES:
            raise InputError(f"there is no field {name!r:.60}; {suggestion(name, names)}")
        raise UnsupportedError(
            f"this problem uses {', '.join(names)} but not {name}; {remedy.format(name)}"
        )
    return {name: lower[name.lower()] for name in names if name.lower() in lower}


def _requests(
    files: Mapping[str, str], names: Sequence[str], held: Collection[str] = ()
) -> tuple[Request, ...]:
    needed = _by_needed_name(files, names, "leave out --field {}")
    if "vp" not in (*needed, *held):
        remedy = "give it too" if held else "add --field vp=FILE"
        raise InputError(f"a model from {'arrays' if held else 'files'} needs vp; {remedy}")
    return tuple(Request.parse(name, text) for name, text in needed.items() if name not in held)
