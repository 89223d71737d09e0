"""A model under a Gaussian blur, in which a migration or an inversion starts."""

import math
from collections.abc import Iterator, Sequence

from seisbench.earth.model import Array, Box, Fields, Model

_REACH = 4.0  # standard deviations


class SmoothedModel(Model):
    """Each field is blurred by itself, with a standard deviation of `length` metres.

    A weighted mean keeps within the model's extremes and keeps vs below vp, so the step that is
    stable in the given model is stable here.
    """

    def __init__(self, model: Model, length: float, spacing: Sequence[float]) -> None:
        self.shape, self._model = model.shape, model
        self._sigmas = [length / step for step in spacing]
        self._radii = [math.floor(_REACH * sigma + 0.5) for sigma in self._sigmas]

    def read(self, box: Box) -> Fields:
        around = tuple(
            range(max(span.start - radius, 0), min(span.stop + radius, size))
            for span, radius, size in zip(box, self._radii, self.shape, strict=True)
        )
        fields = self._model.read(around)
        return {name: self._blurred(fields.pop(name), around, box) for name in list(fields)}

    def survey(self) -> Iterator[Fields]:
        return self._model.survey()

    def _blurred(self, values: Array, around: Box, box: Box) -> Array:
        from scipy.ndimage import gaussian_filter1d

        for axis, (sigma, radius) in enumerate(zip(self._sigmas, self._radii, strict=True)):
            if radius and values.shape[axis] > 1:
                values = gaussian_filter1d(values, sigma, axis, mode="nearest", radius=radius)
                first = box[axis].start - around[axis].start
                values = values.take(range(first, first + len(box[axis])), axis)
        return values


class HeldBox(Model):
    """A model that is slow to compute, with one box of it held for the shots to read again."""

    def __init__(self, model: Model, box: Box, dtype: str) -> None:
        self.shape, self._model, self._box = model.shape, model, box
        self._fields = {name: values.astype(dtype) for name, values in model.read(box).items()}

    def read(self, box: Box) -> Fields:
        pairs = list(zip(box, self._box, strict=True))
        if any(span.start < held.start or span.stop > held.stop for span, held in pairs):
            return self._model.read(box)
        slices = [slice(span.start - held.start, span.stop - held.start) for span, held in pairs]

        def part(values: Array) -> Array:
            sizes = zip(slices, values.shape, strict=True)
            return values[tuple(each if n > 1 else slice(None) for each, n in sizes)].astype(float)

        return {name: part(values) for name, values in self._fields.items()}

    def survey(self) -> Iterator[Fields]:
        return self._model.survey()
