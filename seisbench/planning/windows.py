"""The part of the model in which each shot of a survey runs, and a fair sample of the shots.

All windows have one shape, as kernels are compiled and arrays are laid out for one. A survey
without an aperture, and a lone shot, have the one window that is the whole model.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from seisbench.case import Case
from seisbench.earth.damping import Indices
from seisbench.earth.geometry import Geometry
from seisbench.earth.interpolation import cells
from seisbench.earth.model import Array, Box, Fields, Model, extended
from seisbench.planning.decomposition import Shape
from seisbench.planning.simulation import Simulation

_FEWEST_POINTS = 3  # as in any model
_FAIR_WITHIN = 0.02
_GOLDEN = (5**0.5 - 1) / 2
# Groups can add to different tiles at once, but each tile costs a few calls to the file system.
_TILES_A_WINDOW, _FEWEST_VALUES, _MOST_VALUES = 8, 2**18, 2**21


@dataclass(frozen=True)
class Windows:
    """Boxes are in the indices of the whole model."""

    grid: Shape
    """The whole model's shape."""
    shape: Shape
    corners: Indices
    """Shaped (shot, axis)."""
    layer: int
    """The points of the absorbing layer."""

    @property
    def move(self) -> bool:
        """Whether they are smaller than the model."""
        return self.shape != self.grid

    def box(self, shot: int) -> Box:
        pairs = zip(self.corners[shot].tolist(), self.shape, strict=True)
        return tuple(range(start, start + size) for start, size in pairs)

    def covered(self, shot: int) -> Box:
        """A window with as much of its absorbing layer as lies in the model.

        The layer holds the model's own rock, and its gradient is stacked where it lies. If it
        repeated the window's edge, that edge would collect it all and leave a seam in the sum.
        """
        return tuple(
            range(max(span.start - self.layer, 0), min(span.stop + self.layer, size))
            for span, size in zip(self.box(shot), self.grid, strict=True)
        )

    def view(self, shot: int, model: Model) -> Model:
        return _Window(model, self.box(shot), self.covered(shot)) if self.move else model


class _Window(Model):
    """A box of a model, counted from its own corner. Beyond it the model goes on, for a way."""

    def __init__(self, model: Model, box: Box, covered: Box) -> None:
        self.shape, self.slowest_axis = tuple(map(len, box)), model.slowest_axis
        self._model, self._corner, self._covered = model, [s.start for s in box], covered

    def read(self, box: Box) -> Fields:
        return self._model.read(moved(box, self._corner))

    def read_extended(self, box: Box) -> Fields:
        return extended(self._model, moved(box, self._corner), self._covered)

    def survey(self) -> Iterator[Fields]:
        return self._model.survey()


def moved(box: Box, by: Sequence[int]) -> Box:
    return tuple(range(s.start + n, s.stop + n) for s, n in zip(box, by, strict=True))


def windows_of(simulation: Simulation) -> Windows:
    """Each is centred on what its shot needs, and then shifted to lie in the model.

    Their shape suits all the shots that the survey has, so a sample of them costs what they would.
    """
    grid, layer = simulation.model.shape, simulation.setting.nbl
    if simulation.case.aperture is None:
        return Windows(grid, grid, np.zeros((simulation.shots, len(grid)), np.int64), layer)
    _, sizes = needed_boxes(simulation, simulation.whole_geometry)
    shape = np.maximum(sizes.max(axis=0), _FEWEST_POINTS)
    firsts, sizes = needed_boxes(simulation, simulation.geometry)
    corners = np.clip(firsts - (shape - sizes) // 2, 0, grid - shape)
    return Windows(grid, tuple(shape.tolist()), corners, layer)


def needed_boxes(simulation: Simulation, geometry: Geometry) -> tuple[Indices, Indices]:
    """The first point and the size of each shot's least window, both shaped (shot, axis)."""
    grid, aperture = np.array(simulation.model.shape), simulation.case.aperture
    assert aperture is not None

    def places(metres: Array) -> Array:
        return np.asarray(np.clip(metres / simulation.setting.spacing, 0, grid - 1))

    least, greatest = geometry.bounds().swapaxes(0, 1)
    nearest, furthest = simulation.source_array.extent
    first = cells(places(np.minimum(least, geometry.sources + nearest) - aperture))
    last = -cells(-places(np.maximum(greatest, geometry.sources + furthest) + aperture))
    first[:, -1], last[:, -1] = 0, grid[-1] - 1
    return first, last + 1 - first


def in_windows(simulation: Simulation) -> Simulation:
    """With the padded grid of a window. Its step, its layer and its model stay the survey's."""
    setting = simulation.setting.round_a_model(windows_of(simulation).shape)
    return dataclasses.replace(simulation, setting=setting)


def window_cautions(simulation: Simulation) -> Iterator[str]:
    if simulation.case.aperture is not None and not is_windowed(simulation):
        yield (
            "each window is the whole model, which a shot's receivers and --aperture span; for "
            "smaller ones, give a lower --max-offset or --aperture"
        )


def is_windowed(simulation: Simulation) -> bool:
    """For one that `in_windows` gave, whether its grid is smaller than its model."""
    return tuple(map(len, simulation.setting.physical)) != simulation.model.shape


def stack_tiling(simulation: Simulation, arrays: int) -> tuple[Shape, int]:
    """The shape of the stack's tiles, and the most that one shot touches, after `in_windows`.

    It follows from the window's shape, so adding a shot costs the same in any model.
    """
    grid, setting = np.array(simulation.model.shape), simulation.setting
    covered = np.minimum([len(span) + 2 * setting.nbl for span in setting.physical], grid)
    *across, depth = covered.tolist()
    values = arrays * math.prod(across) * depth / _TILES_A_WINDOW
    columns = min(max(values, _FEWEST_VALUES), _MOST_VALUES) / (arrays * depth)
    side = max(columns ** (1 / len(across)), 1)
    tile = (*(math.ceil(size / math.ceil(size / side)) for size in across), depth)
    touched = np.minimum(np.ceil((covered - 1) / tile) + 1, np.ceil(grid / tile))
    return tile, int(touched.prod())


def fair_sample(geometry: Geometry, count: int, case: Case) -> Indices:
    """The numbers of `count` shots, one from each of as many equal stretches of the survey.

    Of recorded gathers alone, that is each stretch's middle shot. Windows are all of one size, so
    only receivers set the costs of shots apart. Where the case has windows or a geometry, shots
    are therefore swapped within their stretches until the sample has the survey's mean count.
    """
    total, numbers = len(geometry), np.arange(count)
    chosen = (2 * numbers + 1) * total // (2 * count)
    if all(key is None for key in (case.aperture, case.geometry, case.spread, case.max_offset)):
        return chosen
    ends = np.arange(count + 1) * total // count
    if geometry.sources.shape[1] == 3:  # in a lattice, all the middles could lie on one line
        chosen = ends[:-1] + (np.diff(ends) * ((0.5 + numbers * _GOLDEN) % 1)).astype(int)
    receivers = geometry.receiver_counts()
    share = count * receivers.mean()
    owed = share - receivers[chosen].sum()
    for number, (start, stop) in enumerate(itertools.pairwise(ends)):
        if abs(owed) <= _FAIR_WITHIN * share:
            break
        owed += receivers[chosen[number]]
        apart = abs(np.arange(start, stop) - chosen[number])
        chosen[number] = start + np.lexsort((apart, abs(owed - receivers[start:stop])))[0]
        owed -= receivers[chosen[number]]
    return chosen
