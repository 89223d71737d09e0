"""A model on another grid than its own, by averaging that keeps its interfaces where they are."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from seisbench.earth.damping import Indices
from seisbench.earth.model import Array, Box, Fields, Model, inverse

POINTS_AT_ONCE = 2**19  # of the original, which may be far finer
_OWN_RULES = ("vp", "vs", "qp", "qs", "theta", "phi")


def covering_shape(extent: Array, spacing: Sequence[float]) -> tuple[int, ...]:
    """The fewest points that reach so far along each axis."""
    steps = np.ceil(extent / spacing - 1e-9)
    return tuple(max(int(each) + 1, 3) for each in steps)


@dataclass
class ResampledModel(Model):
    """Each point of `original` stands for its cell, and each new point for the mean over its own.

    So an interface stays where it is, wherever the new nodes fall. Stiffnesses and Q are averaged
    harmonically, as a wave feels thin layers. Past the original's edges, their values go on.
    """

    original: Model
    original_spacing: Sequence[float]
    corner: Sequence[float]
    """Where the new grid's first point lies in the original, in metres."""
    spacing: Sequence[float]
    shape: tuple[int, ...]
    extremes: Fields | None = None
    """Points that hold the original's extremes, so that a search over grids reads it only once."""

    def __post_init__(self) -> None:
        self.slowest_axis = self.original.slowest_axis

    def read(self, box: Box) -> Fields:
        axis, span = self.slowest_axis, box[self.slowest_axis]
        ratios = np.maximum(np.divide(self.spacing, self.original_spacing), 1)
        a_plane = math.prod(map(len, box)) / len(span) * ratios.prod()
        planes = max(int(POINTS_AT_ONCE / a_plane), 1)
        spans = [span[start : start + planes] for start in range(0, len(span), planes)]
        slabs = [self._means((*box[:axis], each, *box[axis + 1 :])) for each in spans]
        return {name: _joined([slab[name] for slab in slabs], spans, axis) for name in slabs[0]}

    def survey(self) -> Iterator[Fields]:
        """No mean is faster than all its parts, so the original's stable step holds here."""
        return iter([self.extremes]) if self.extremes else self.original.survey()

    def _means(self, box: Box) -> Fields:
        overlaps = [self._overlaps(axis, span) for axis, span in enumerate(box)]
        fields = self.original.read(tuple(range(n.min(), n.max() + 1) for n, _ in overlaps))

        def mean(values: Array) -> Array:
            for axis, (points, shares) in enumerate(overlaps):
                if values.shape[axis] > 1:
                    along = np.moveaxis(values, axis, -1)
                    parts = zip(points - points.min(), shares, strict=True)
                    total = sum(along[..., each] * share for each, share in parts)
                    values = np.moveaxis(np.asarray(total), -1, axis)
            return values

        means = {name: mean(values) for name, values in fields.items() if name not in _OWN_RULES}
        for name in (name for name in ("vp", "vs") if name in fields):
            stiffness = fields.get("rho", 1.0) * fields[name] ** 2
            is_stiff = mean(1.0 * (stiffness == 0)) == 0  # a cell with any fluid takes no shear
            compliance = means.get("rho", 1.0) * mean(inverse(stiffness))
            means[name] = is_stiff * np.sqrt(inverse(compliance))
        means |= {n: inverse(mean(inverse(fields[n]))) for n in ("qp", "qs") if n in fields}
        return means | _mean_axis(fields, len(box), mean)

    def _overlaps(self, axis: int, span: range) -> tuple[Indices, Array]:
        """The original points in each new cell, and their shares of it: (part, cell)."""
        size, own = self.original.shape[axis], self.original_spacing[axis]
        nodes = ((self.corner[axis] + np.array(span) * self.spacing[axis]) / own).round(9)
        half = np.where((nodes > 0) & (nodes < size - 1), self.spacing[axis] / own, 1) / 2
        # The absorbing layer repeats a node on the edge, so that has the edge's own values.
        nodes = nodes.clip(0, size - 1) + 0.5  # Cell n is now from n to n + 1.
        starts, ends = (nodes - half).round(9), (nodes + half).round(9)
        first = np.floor(starts).astype(np.int64)
        points = first + np.arange((np.ceil(ends) - first).max(), dtype=np.int64)[:, None]
        inside = np.minimum(points + 1, ends) - np.maximum(points, starts)
        return points.clip(0, size - 1), inside.clip(0) / (ends - starts)


def _mean_axis(fields: Fields, ndim: int, mean: Callable[[Array], Array]) -> Fields:
    """An axis of symmetry is the same turned end for end, so its angles cannot be averaged."""
    azimuth = {"phi": mean(fields["phi"])} if "phi" in fields else {}
    if "theta" not in fields:
        return azimuth
    theta = fields["theta"]
    if ndim == 2 or not azimuth:
        return azimuth | {"theta": np.arctan2(mean(np.sin(2 * theta)), mean(np.cos(2 * theta))) / 2}
    n = np.sin(theta) * np.cos(fields["phi"]), np.sin(theta) * np.sin(fields["phi"]), np.cos(theta)
    products = np.broadcast_arrays(*(mean(a * b) for a in n for b in n))
    tensor = np.stack(products, -1).reshape(*products[0].shape, 3, 3)
    # Each column of a high power lies along the main direction, and the longest most surely.
    power = np.linalg.matrix_power(tensor, 8)
    longest = power.diagonal(0, -2, -1).argmax(-1)[..., None, None]
    x, y, z = np.moveaxis(np.take_along_axis(power, longest, -1)[..., 0], -1, 0)
    return {"theta": np.arctan2(np.hypot(x, y), z), "phi": np.arctan2(y, x)}


def _joined(slabs: list[Array], spans: list[range], axis: int) -> Array:
    """A field that does not vary along the axis keeps its single plane."""
    if all(each.shape[axis] == 1 and np.array_equal(each, slabs[0]) for each in slabs):
        return slabs[0]
    shape = np.broadcast_shapes(*(each.take([0], axis).shape for each in slabs))
    whole = ((*shape[:axis], len(span), *shape[axis + 1 :]) for span in spans)
    return np.concatenate([*map(np.broadcast_to, slabs, whole)], axis)


def original_of(model: Model) -> Model:
    return model.original if isinstance(model, ResampledModel) else model
