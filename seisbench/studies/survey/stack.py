"""The one sum of all the shots' images or gradients, in tiles that any group adds to.

A tile is a file that holds whole columns of the model, and one bit for each term of the sum, which
says whether the tile has that term yet. Groups take turns to replace it. So a shot that was killed
halfway through its tiles can run again, and go only into the others. A tile that no window has
reached has no file.
"""

import itertools
import math
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.model import Box, window
from seisbench.planning.decomposition import Shape
from seisbench.planning.plan import Plan
from seisbench.planning.windows import Windows, stack_tiling
from seisbench.results import atomic
from seisbench.results.layout import Field
from seisbench.runtime.domain import overlap
from seisbench.studies.survey.array_files import ArrayFile, explained
from seisbench.studies.survey.imaging import STACKED
from seisbench.workloads.solver.fields import LazyField
from seisbench.workloads.solver.medium import Medium

Tile = tuple[int, ...]
"""Its number along each axis."""


class Sums(NamedTuple):
    """Some terms, added up on one tile."""

    terms: int
    """It has a bit for each."""
    arrays: Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Tiles:
    """Arrays on the model's grid. They are zero where a tile has no file."""

    folder: Path
    names: tuple[str, ...]
    grid: Shape
    tile_shape: Shape
    dtype: np.dtype[Any]
    terms: int = 0
    """How many terms a tile keeps account of."""

    def touching(self, box: Box) -> list[Tile]:
        pairs = zip(box, self.tile_shape, strict=True)
        return list(itertools.product(*(range(s.start // n, -(-s.stop // n)) for s, n in pairs)))

    def reached_by(self, windows: Windows) -> list[Tile]:
        """Those touching what any window covers. Of a long survey's shots, many reach the same."""
        firsts = np.maximum(windows.corners - windows.layer, 0) // self.tile_shape
        lasts = (windows.corners + windows.shape + windows.layer - 1) // self.tile_shape
        is_reached = np.zeros(-(-np.array(self.grid) // self.tile_shape), bool)
        for first, last in np.unique(np.stack([firsts, lasts], axis=1), axis=0):
            is_reached[*map(slice, first, last + 1)] = True
        return list(map(tuple, np.argwhere(is_reached).tolist()))

    def box(self, tile: Tile) -> Box:
        axes = zip(tile, self.tile_shape, self.grid, strict=True)
        return tuple(range(size)[number * n : (number + 1) * n] for number, n, size in axes)

    def file(self, tile: Tile) -> ArrayFile:
        path, shape = self.folder / "_".join(map(str, tile)), tuple(map(len, self.box(tile)))
        return ArrayFile(path, self.names, shape, self.dtype, math.ceil(self.terms / 8))

    def written(self) -> set[Tile]:
        with explained(self.folder):
            return {tuple(map(int, path.name.split("_"))) for path in self.folder.glob("[0-9]*")}

    def read(
        self, written: set[Tile], name: str, box: Box, unwritten: Mapping[Tile, Sums] = {}
    ) -> NDArray[Any]:
        """Tiles that are `unwritten` take the place of their files. It may be a view of one."""
        parts: dict[Box, NDArray[Any]] = {}
        for tile in (each for each in self.touching(box) if each in written or each in unwritten):
            whole, file = self.box(tile), self.file(tile)
            part = overlap(whole, box)
            planes, *rest = window(file.shape, whole, part)
            arrays = unwritten[tile].arrays if tile in unwritten else file.open()
            parts[part] = arrays[name][planes][:, *rest]
        if box in parts:
            return parts[box]
        values = np.zeros(tuple(map(len, box)), self.dtype)
        for part, own in parts.items():
            values[window(values.shape, box, part)] = own
        return values

    def open(self, written: set[Tile]) -> dict[str, Field]:
        def read(name: str, planes: range) -> NDArray[Any]:
            return self.read(written, name, (planes, *map(range, self.grid[1:])))

        return {name: LazyField(self.grid, self.dtype, partial(read, name)) for name in self.names}


class Stack(Tiles):
    def zeros(self, tile: Tile) -> Sums:
        arrays = np.zeros((len(self.names), *self.file(tile).shape))
        return Sums(0, dict(zip(self.names, arrays, strict=True)))

    def load(self, tile: Tile) -> Sums:
        file = self.file(tile)
        with explained(file.path):
            if not file.path.exists():
                return self.zeros(tile)
            if not file.is_sound():  # a new checksum would hide the damage
                raise OSError("it has been damaged")
            return Sums(self._terms_in(tile), {name: old[:] for name, old in file.open().items()})

    def add(self, tile: Tile, new: Sums) -> None:
        """`new` has either none of the file's terms, or all of them."""
        file = self.file(tile)
        with explained(file.path), atomic.draft_of(file.path, shared=True, copies=False) as draft:
            old = self.load(tile)
            if old.terms & ~new.terms:
                if old.terms & new.terms:
                    raise OSError("it already has some of these shots")
                with np.errstate(all="ignore"):  # the verdict tells of a sum that is not finite
                    for name, total in old.arrays.items():
                        total += new.arrays[name]
                new = Sums(old.terms | new.terms, old.arrays)
            file.write_draft(draft, new.arrays, new.terms.to_bytes(file.header_bytes, "little"))

    def recover(self) -> dict[Tile, int]:
        """The terms that each tile has.

        Damaged tiles are removed, and so are the turns and drafts of writers that were killed.
        """
        for turn in self.folder.glob(".*"):
            shutil.rmtree(turn, ignore_errors=True)
        for file in map(self.file, self.written()):
            if not file.is_sound():
                file.path.unlink()
        return {tile: self._terms_in(tile) for tile in self.written()}

    def _terms_in(self, tile: Tile) -> int:
        return int.from_bytes(self.file(tile).header(), "little")


def stack_of(plan: Plan, folder: Path) -> Stack:
    """Sums are in float64, so that the order in which shots finish hardly shows."""
    names: tuple[str, ...] = STACKED if plan.case.task == "rtm" else ()
    if plan.case.task == "fwi":
        parameters = Medium(plan.equation, plan.model).parameter_names
        names = tuple(plan.equation.label("gradient", n) for n in parameters)
    (tile, _), terms = stack_tiling(plan, len(names) or 1), plan.shots * len(plan.firings)
    return Stack(folder, names, plan.model.shape, tile, np.dtype(np.float64), terms)
