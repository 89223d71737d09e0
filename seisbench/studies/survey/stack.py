"""The one sum of all the shots' images or gradients, in tiles that any group adds to.

A tile is a file that holds whole columns of the model, and one bit for each term of the sum, which
says whether the tile has that term yet. Groups take turns to replace it. So adding a term twice
changes nothing, and a shot that was killed halfway through its tiles can simply run again. A tile
that no window has reached has no file.
"""

import itertools
import math
import shutil
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.model import Box, window
from seisbench.planning.decomposition import Shape
from seisbench.planning.plan import Plan
from seisbench.planning.windows import Windows
from seisbench.results import atomic
from seisbench.results.layout import Field
from seisbench.runtime.domain import overlap
from seisbench.studies.survey.array_files import ArrayFile, explained
from seisbench.studies.survey.imaging import STACKED
from seisbench.workloads.solver.fields import LazyField
from seisbench.workloads.solver.medium import Medium

# Groups can add to different tiles at once, but each tile costs a few calls to the file system.
_TILES_A_WINDOW, _FEWEST_VALUES, _MOST_VALUES = 8, 2**18, 2**21

Tile = tuple[int, ...]
"""Its number along each axis."""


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

    def read(self, written: set[Tile], name: str, box: Box) -> NDArray[Any]:
        values = np.zeros(tuple(map(len, box)), self.dtype)
        for tile in written.intersection(self.touching(box)):
            whole, file = self.box(tile), self.file(tile)
            part = overlap(whole, box)
            planes, *rest = window(file.shape, whole, part)
            values[window(values.shape, box, part)] = file.open()[name][planes][:, *rest]
        return values

    def open(self, written: set[Tile]) -> dict[str, Field]:
        def read(name: str, planes: range) -> NDArray[Any]:
            return self.read(written, name, (planes, *map(range, self.grid[1:])))

        return {name: LazyField(self.grid, self.dtype, partial(read, name)) for name in self.names}


class Stack(Tiles):
    def add(self, term: int, tile: Tile, part: Box, values: Mapping[str, NDArray[Any]]) -> None:
        """`values` cover `part` of the tile."""
        file = self.file(tile)
        with explained(file.path), atomic.draft_of(file.path, shared=True, copies=False) as draft:
            if not file.path.exists():
                bits = bytearray(file.header_bytes)
                sums = {name: np.zeros(file.shape) for name in self.names}
            elif file.is_sound():
                bits = bytearray(file.header())
                sums = {name: old[:] for name, old in file.open().items()}
            else:  # a new checksum would hide the damage
                raise OSError("it has been damaged")
            if not _has(bits, term):
                bits[term // 8] |= 1 << term % 8
                with np.errstate(all="ignore"):  # the verdict tells of a sum that is not finite
                    for name, total in sums.items():
                        total[window(file.shape, self.box(tile), part)] += values[name]
            file.write_draft(draft, sums, bytes(bits))

    def recover(self) -> Callable[[int, Box], bool]:
        """Gives a test of whether a term is in all the tiles that its box touches.

        Damaged tiles are removed, and so are the turns and drafts of writers that were killed.
        """
        for turn in self.folder.glob(".*"):
            shutil.rmtree(turn, ignore_errors=True)
        held: dict[Tile, bytes] = defaultdict(bytes)
        for tile in self.written():
            if (file := self.file(tile)).is_sound():
                held[tile] = file.header()
            else:
                file.path.unlink()
        return lambda term, box: all(_has(held[tile], term) for tile in self.touching(box))


def _has(bits: bytes | bytearray, term: int) -> bool:
    return bool(bits and bits[term // 8] >> term % 8 & 1)


def stack_of(plan: Plan, folder: Path) -> Stack:
    """Sums are in float64, so that the order in which shots finish hardly shows."""
    names: tuple[str, ...] = STACKED if plan.case.task == "rtm" else ()
    if plan.case.task == "fwi":
        parameters = Medium(plan.equation, plan.model).parameter_names
        names = tuple(plan.equation.label("gradient", n) for n in parameters)
    tile, terms = _tile_shape(plan.windows, len(names) or 1), plan.shots * len(plan.firings)
    return Stack(folder, names, plan.model.shape, tile, np.dtype(np.float64), terms)


def _tile_shape(windows: Windows, arrays: int) -> Shape:
    """It follows from the window's shape, so adding a shot costs the same in any model."""
    *across, depth = np.minimum(np.add(windows.shape, 2 * windows.layer), windows.grid).tolist()
    values = arrays * math.prod(across) * depth / _TILES_A_WINDOW
    columns = min(max(values, _FEWEST_VALUES), _MOST_VALUES) / (arrays * depth)
    side = max(columns ** (1 / len(across)), 1)
    return (*(math.ceil(size / math.ceil(size / side)) for size in across), depth)
