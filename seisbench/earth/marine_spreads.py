"""Towed streamers and ocean-bottom nodes, laid out over a model of any size."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from seisbench.earth.acquisition import in_middles
from seisbench.earth.model import Array, Model
from seisbench.earth.stations import Lattice, evenly
from seisbench.earth.water import water_column
from seisbench.errors import InputError

# These are usual at sea, in metres. A small model gets less.
GUN_DEPTH, CABLE_DEPTH = 10.0, 20.0
_CABLES, _CABLE_LENGTH, _CABLE_SPACING = 12, 8000.0, 100.0
_NEAR_OFFSET, _CHANNEL_SPACING, _GUN_SPACING = 100.0, 12.5, 50.0
_FEWEST_CHANNELS, _FEWEST_GUNS_A_SIDE = 8, 20
_MOST_POSITIONS = 10**7
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Streamer:
    """Straight cables behind a vessel that sails along x. The fields are named as a case's keys."""

    cables: int
    cable_spacing: float
    cable_length: float
    near_offset: float
    receivers: int
    """Of all the cables together."""

    @classmethod
    def fitting(
        cls,
        extent: Array,
        cables: int | None,
        spacing: float | None,
        length: float | None,
        near: float | None,
        receivers: int | None,
    ) -> Self:
        """What is not given is as at sea, but takes no more than half of a side of the model."""
        half_length, half_width = extent[0] / 2, extent[1] / 2 if len(extent) == 3 else 0.0
        near = min(_NEAR_OFFSET, half_length / 10) if near is None else near
        length = length or min(_CABLE_LENGTH, max(half_length - near, half_length / 10))
        spacing = spacing or min(_CABLE_SPACING, half_width / max(3, (cables or 0) - 1)) or 1.0
        room = min(_CABLES, int(half_width / spacing + _ROUNDING) + 1)
        cables = cables or max(n for n in range(1, room + 1) if (receivers or n) % n == 0)
        channels = max(_FEWEST_CHANNELS, round(length / _CHANNEL_SPACING) + 1)
        streamer = cls(cables, spacing, length, near, receivers or cables * channels)
        streamer._check(extent)
        return streamer

    def towed(self, ndim: int, depth: float) -> Array:
        """The receivers of a source at x = y = 0: cable after cable, each from its near end."""
        behind = self.near_offset + np.linspace(0, self.cable_length, self.receivers // self.cables)
        aside, along = np.meshgrid(evenly(self.cables, -self._side, self._side), -behind)
        columns = [along.T.ravel(), aside.T.ravel()][: ndim - 1]
        return np.column_stack([*columns, np.full(self.receivers, depth)])

    def spread_evenly(self, count: int, extent: Array, guns: Array, depth: float) -> Array:
        """So many sources, over all the area in which cables and guns stay inside the model."""
        first, last = self._area(extent, guns)
        sides = np.append(np.maximum(last - first, _ROUNDING), extent[-1])
        return in_middles(count, first, last, depth, sides.tolist())

    def sailed(self, interval: float, extent: Array, guns: Array, depth: float) -> Array:
        """Sources along lines that lie half a spread apart, so that midpoints leave no gap."""
        steps = (interval, self.cables * self.cable_spacing / 2)
        axes = [_spaced(*each) for each in zip(*self._area(extent, guns), steps, strict=False)]
        return _crossed(axes, depth, "--shot-spacing", "F")

    @property
    def _side(self) -> float:
        return (self.cables - 1) * self.cable_spacing / 2

    def _area(self, extent: Array, guns: Array) -> tuple[Array, Array]:
        """`guns` has the least and the greatest offsets of a source's elements."""
        cables = np.array([[-self.near_offset - self.cable_length, -self._side], [0, self._side]])
        first = -np.minimum(cables[0, : len(extent) - 1], guns[0, :-1])
        last = extent[:-1] - np.maximum(cables[1, : len(extent) - 1], guns[1, :-1])
        return first, np.maximum(first, last)

    def _check(self, extent: Array) -> None:
        if self.receivers % self.cables:
            raise InputError(
                f"{self.receivers:,} receivers cannot be shared among {self.cables:,} cables",
                "give --receivers a multiple of --cables",
            )
        if (tail := self.near_offset + self.cable_length) > extent[0]:
            raise InputError(
                f"the cables end {tail:g} m behind the source, in a model of {extent[0]:g} m",
                "lower --cable-length or --near-offset",
            )
        if 2 * self._side > extent[-2]:
            raise InputError(
                f"the cables span {2 * self._side:g} m, in a model {extent[-2]:g} m wide",
                "lower --cables or --cable-spacing",
            )
        if self.receivers > _MOST_POSITIONS:
            raise InputError(f"the cables would have {self.receivers:,} receivers", "give fewer")


def gun_spacing(extent: Array, spacing: tuple[float, ...]) -> float:
    """Of the sources over nodes. Closer than the grid's points, they would add nothing."""
    return float(max(*spacing[:-1], min(_GUN_SPACING, extent[:-1].min() / _FEWEST_GUNS_A_SIDE)))


def carpet(interval: float, extent: Array, depth: float) -> Lattice:
    """Sources this far apart, over the whole model."""
    *across, along = (_spaced(0, side, interval) for side in extent[:-1])
    lines = across[0][:, None] if across else np.empty((1, 0))
    _check_count(len(lines) * len(along), "--shot-spacing", 10 * _MOST_POSITIONS)
    return Lattice(lines, np.full(len(lines), len(along)), (along[0], along[-1]), depth)


def node_grid(interval: float, extent: Array) -> Array:
    """Nodes this far apart, at least half as far from the model's sides, and at depth 0."""
    margins = np.minimum(interval, extent[:-1]) / 2
    axes = [_spaced(m, side - m, interval) for m, side in zip(margins, extent, strict=False)]
    return _crossed(axes, 0.0, "--node-spacing", "C")


def water_depths(model: Model, spacing: tuple[float, ...], positions: Array) -> Array:
    """How many points of water lie in the grid's column that is nearest to each position.

    The model is read one line at a time, and no deeper than the sea goes.
    """
    columns = np.rint(positions[:, :-1] / spacing[:-1]).astype(int)
    lines = columns[:, 0] if len(spacing) == 3 else np.zeros(len(columns), int)
    points = np.empty(len(columns))
    for line in np.unique(lines):
        own = np.flatnonzero(lines == line)
        first, last = columns[own].min(axis=0), columns[own].max(axis=0)
        box = (*map(range, first, last + 1), range(model.shape[-1]))
        points[own] = water_column(model, box)[*(columns[own] - first).T].sum(axis=-1)
    return points


def _spaced(first: float, last: float, step: float) -> Array:
    """As many as fit, in the middle of the stretch."""
    gaps = (last - first) / step + _ROUNDING
    _check_count(gaps, f"a spacing of {step:g} m", _MOST_POSITIONS)
    spare = max(0, last - first - int(gaps) * step)
    return np.minimum(first + spare / 2 + step * np.arange(int(gaps) + 1), last)


def _crossed(axes: list[Array], depth: float, key: str, order: str) -> Array:
    _check_count(count := math.prod(map(len, axes)), key, _MOST_POSITIONS)
    grids = np.meshgrid(*axes, indexing="ij")
    columns = [grid.ravel() if order == "C" else grid.T.ravel() for grid in grids]
    return np.column_stack([*columns, np.full(count, depth)])


def _check_count(count: float, cause: str, most: int) -> None:
    if count > most:
        raise InputError(
            f"{cause} gives over {most:,} positions", "give a wider spacing, in metres"
        )
