"""What every earth model offers, in km/s, g/cm³ and radians; and models made of others."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.io import Array as Array
from seisbench.io import Box as Box

Fields = dict[str, Array]
Each = Callable[[Callable[[Box], Any], Iterable[Box]], list[Any]]
"""As `map`, though it may work on several boxes at once."""

_BLUR_REACH = 4.0  # standard deviations


class Model(ABC):
    """Material properties on the physical grid, never held whole."""

    shape: tuple[int, ...]
    slowest_axis = 0
    """Slabs that are cut across this axis lie in one piece in the model's file."""
    margin = 0
    """A slab costs as much as if it had this many more planes on either side."""

    @abstractmethod
    def read(self, box: Box) -> Fields:
        """The fields in a box that lies inside the grid; each broadcasts to the box's shape."""

    @abstractmethod
    def survey(self) -> Iterator[Fields]:
        """Pieces of bounded size that between them hold the extremes of the whole model."""

    def read_extended(self, box: Box) -> Fields:
        """Like `read`, but past an edge of the grid the edge's values go on."""
        return extended(self, box, tuple(map(range, self.shape)))


def inverse(values: Array) -> Array:
    """It is 0 where they are, as a fluid's shear modulus is."""
    return np.asarray(np.divide(1, values, out=np.zeros_like(values), where=values > 0))


def extended(model: Model, box: Box, limits: Box) -> Fields:
    """The fields in a box. Past an edge of `limits`, that edge's values go on."""
    indices = [np.clip(span, own[0], own[-1]) for span, own in zip(box, limits, strict=True)]
    inside = model.read(tuple(range(index[0], index[-1] + 1) for index in indices))
    return {name: _extend(values, indices) for name, values in inside.items()}


@dataclass
class ArrayModel(Model):
    """Arrays on the physical grid that are taken as they are, such as a change of parameters."""

    shape: tuple[int, ...]
    arrays: Mapping[str, NDArray[Any]]

    def read(self, box: Box) -> Fields:
        slices = tuple(slice(span.start, span.stop) for span in box)
        return {name: values[slices].astype(float) for name, values in self.arrays.items()}

    def survey(self) -> Iterator[Fields]:
        yield self.read(tuple(map(range, self.shape)))


def window(
    shape: tuple[int, ...], whole: Box, box: Box, offset: Sequence[int] = (0, 0, 0)
) -> tuple[slice, ...]:
    """Where `box`, moved by `offset`, lies in an array of this shape that broadcasts to `whole`."""
    return tuple(
        slice(span.start + by - own.start, span.stop + by - own.start) if size > 1 else slice(1)
        for span, own, by, size in zip(box, whole, offset, shape, strict=False)
    )


def _extend(values: Array, indices: Sequence[NDArray[np.int64]]) -> Array:
    for axis, index in enumerate(indices):
        if values.shape[axis] not in (1, len(index)):
            values = values.take(index - index[0], axis=axis)
    return values


class SmoothedModel(Model):
    """Each field is blurred by itself, with a standard deviation of `length` metres.

    A weighted mean keeps within the model's extremes and keeps vs below vp, so the step that is
    stable in the given model is stable here. With `spares_fluids`, points where vs is 0 stay as
    they are, and have no weight in the means of the others.
    """

    def __init__(
        self, model: Model, length: float, spacing: Sequence[float], spares_fluids: bool = False
    ) -> None:
        self.shape, self._model, self._spares_fluids = model.shape, model, spares_fluids
        self._sigmas = [length / step for step in spacing]
        self.radii = [math.floor(_BLUR_REACH * sigma + 0.5) for sigma in self._sigmas]
        self.slowest_axis, self.margin = model.slowest_axis, self.radii[model.slowest_axis]

    def read(self, box: Box) -> Fields:
        around = tuple(
            range(max(span.start - radius, 0), min(span.stop + radius, size))
            for span, radius, size in zip(box, self.radii, self.shape, strict=True)
        )
        fields = self._model.read(around)
        if not self._spares_fluids:
            return {name: self._blurred(fields.pop(name), around, box) for name in list(fields)}
        solid = np.sign(fields["vs"])
        share = self._blurred(solid, around, box)
        is_solid = solid[window(solid.shape, around, box)] > 0

        def of_solids(values: Array) -> Array:
            mean = self._blurred(solid * values, around, box) / np.where(is_solid, share, 1)
            return np.where(is_solid, mean, values[window(values.shape, around, box)])

        return {name: of_solids(fields.pop(name)) for name in list(fields)}

    def survey(self) -> Iterator[Fields]:
        return self._model.survey()

    def _blurred(self, values: Array, around: Box, box: Box) -> Array:
        from scipy.ndimage import gaussian_filter1d

        for axis, (sigma, radius) in enumerate(zip(self._sigmas, self.radii, strict=True)):
            if radius and values.shape[axis] > 1:
                values = gaussian_filter1d(values, sigma, axis, mode="nearest", radius=radius)
                first = box[axis].start - around[axis].start
                values = values.take(range(first, first + len(box[axis])), axis)
        return values


class HeldBox(Model):
    """A model that is slow to compute, with one box of it held for a shot to read again.

    `slabs` make up the box, and are cut across the model's slowest axis.
    """

    def __init__(
        self, model: Model, box: Box, slabs: Iterable[Box], dtype: str, each: Each
    ) -> None:
        self.shape, self._model, self._box = model.shape, model, box
        shape, axis = tuple(map(len, box)), model.slowest_axis
        self._fields: dict[str, NDArray[Any]] = {}
        is_flat = False

        def hold(slab: Box) -> None:
            nonlocal is_flat
            fields = {} if is_flat else model.read(slab)
            if all(values.shape[axis] < len(slab[axis]) for values in fields.values()):
                is_flat = True
                return
            for name, values in fields.items():
                if name not in self._fields:  # of two threads that get here, the first counts
                    self._fields.setdefault(name, np.empty(shape, dtype))
                self._fields[name][window(shape, box, slab)] = values

        each(hold, slabs)
        if is_flat:  # Flat layers are only one column, however large the box.
            self._fields = {name: v.astype(dtype) for name, v in model.read(box).items()}

    def read(self, box: Box) -> Fields:
        pairs = zip(box, self._box, strict=True)
        if any(span.start < held.start or span.stop > held.stop for span, held in pairs):
            return self._model.read(box)
        return {
            name: v[window(v.shape, self._box, box)].astype(float)
            for name, v in self._fields.items()
        }

    def survey(self) -> Iterator[Fields]:
        return self._model.survey()
