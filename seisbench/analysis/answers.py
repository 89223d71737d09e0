"""What is kept of a right gather, image or gradient, by which another's error is measured.

It is a few kilobytes whatever the product's size, and is stored in tenders, so the sums that it
takes of a product must never change.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field as Constrained

from seisbench.earth.noise import noise
from seisbench.record import Part
from seisbench.results.layout import FIELDS, GEOMETRY, TRACES, Field, runs_of_planes

SUMS = 512
"""With so many, an error is known to 3% of itself."""
MOST_GAIN = 30.0
_GAIN_REACH = 0.05  # of the axis, either way, so that a wave's own zeros get no gain
_PICTURES = ("vp", "wavefield")


class Answer(Part):
    """Late samples and deep points are faint, and a gain makes their errors count too."""

    shape: list[int]
    axis: int = Constrained(description="That of time in traces, and of depth in a field")
    gain: list[float] = Constrained(description="Along that axis")
    sums: list[float] = Constrained(description="Of the gained values, with random signs")
    norm: float = Constrained(gt=0, description="Of the gained values")

    @classmethod
    def of(cls, name: str, product: Field) -> Self | None:
        """`name` is as `products` gives it. None for a product that is all zero."""
        from scipy.ndimage import maximum_filter1d

        axis = len(product.shape) - (2 if name.startswith(TRACES) else 1)
        squares = np.zeros(product.shape[axis])
        for box, values in _slabs(product):
            others = tuple(n for n in range(values.ndim) if n != axis)
            squares[box[axis].start : box[axis].stop] += np.square(values).sum(axis=others)
        if not squares.any():
            return None
        levels = maximum_filter1d(np.sqrt(squares), 1 + 2 * int(_GAIN_REACH * len(squares)))
        gain = _rounded(1 / np.maximum(levels, levels.max() / MOST_GAIN), 3)
        sums, norm = _sums(product, axis, gain), math.sqrt(squares @ np.square(gain))
        return cls(shape=[*product.shape], axis=axis, gain=gain, sums=_rounded(sums, 7), norm=norm)

    def error_of(self, product: Field) -> float:
        """The L2 error under the gain. It is infinite for another shape, or values not finite."""
        if [*product.shape] != self.shape:
            return math.inf
        with np.errstate(all="ignore"):
            error = np.linalg.norm(_sums(product, self.axis, self.gain) - self.sums) / self.norm
        return float(error) if np.isfinite(error) else math.inf


def products(
    traces: Mapping[str, Field], fields: Mapping[str, Field], is_survey: bool
) -> dict[str, Field]:
    """A run's arrays that are its answer, under names such as traces/rec and fields/image."""
    pictures = _PICTURES if is_survey else ()
    named = {f"{TRACES}/{name}": each for name, each in traces.items() if name not in GEOMETRY}
    named |= {f"{FIELDS}/{name}": each for name, each in fields.items() if name not in pictures}
    return {name: each for name, each in named.items() if all(each.shape)}


def answers_of(found: Mapping[str, Field]) -> dict[str, Answer]:
    return {name: answer for name in found if (answer := Answer.of(name, found[name]))}


def errors_of(found: Mapping[str, Field], answers: Mapping[str, Answer]) -> dict[str, float]:
    """A product that is missing has an infinite error."""
    return {n: each.error_of(found[n]) if n in found else math.inf for n, each in answers.items()}


def _slabs(product: Field) -> Iterator[tuple[tuple[range, ...], NDArray[np.float64]]]:
    for planes in runs_of_planes(product):
        box = (range(planes.start, planes.stop), *map(range, product.shape[1:]))
        yield box, np.asarray(product[planes], np.float64)


def _sums(product: Field, axis: int, gain: list[float]) -> NDArray[np.float64]:
    """Each value goes to one sum, so two products' sums are about as far apart as they are."""
    signed = np.zeros(2 * SUMS)
    for box, values in _slabs(product):
        own = np.reshape(gain[box[axis].start : box[axis].stop], (-1, *[1] * len(box[axis + 1 :])))
        places = (noise("answer", box) * len(signed)).astype(np.intp)
        signed += np.bincount(places.ravel(), (values * own).ravel(), len(signed))
    return signed[:SUMS] - signed[SUMS:]


def _rounded(values: NDArray[Any], digits: int) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in values]
