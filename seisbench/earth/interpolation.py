"""The weights by which a point between nodes is read from the grid, or fed into it.

They are products of one weight for each axis, so each is along one axis, in spacings. How far they
may reach depends on the point's surroundings: how far its medium goes on without an interface.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.damping import Indices
from seisbench.earth.model import Array, Model

SINC_RADIUS = 4
"""The windowed sinc has this many nodes on each side."""
KAISER_SHAPE = 6.2
"""The window with the least error for waves of four nodes or more."""

_ON_NODE = 1e-9
_TERMS_OF_I0 = 18

_INTERFACE = 1.5  # The ratio of ρ vp² at two neighbouring nodes, above which one lies between them.
_SLIP = 100.0  # more than any contrast in the logarithm of ρ vp²
_PLANES_AT_ONCE = 16


@dataclass(frozen=True)
class Weights:
    """For each point, the weights of a run of nodes."""

    first: NDArray[np.int64]
    values: Array
    """Shaped (node of the run, point). Shorter runs end in zeros."""

    @property
    def counts(self) -> NDArray[np.int64]:
        """The length of each run, up to its last weight that is not zero."""
        counts = np.zeros_like(self.first)
        for count, row in enumerate(self.values, 1):
            counts[row != 0] = count
        return counts

    def moved(self, nodes: int) -> "Weights":
        return Weights(self.first + nodes, self.values)

    def unless(self, points: NDArray[np.bool_], others: "Weights") -> "Weights":
        """With the weights of `others` for these points."""
        width = max(len(self.values), len(others.values))
        own, theirs = (
            np.pad(w.values, ((0, width - len(w.values)), (0, 0))) for w in (self, others)
        )
        return Weights(np.where(points, others.first, self.first), np.where(points, theirs, own))

    def convolved(self, stencil: Sequence[float], start: int) -> "Weights":
        """Each node becomes a stencil, which starts at the offset `start` from it."""
        values = np.zeros((len(self.values) + len(stencil) - 1, len(self.first)))
        for offset, weight in enumerate(stencil):
            values[offset : offset + len(self.values)] += weight * self.values
        return Weights(self.first + start, values)

    def folded(self, image: Callable[[int], Mapping[int, float]]) -> "Weights":
        """Each node up to 0 hands its weight to the nodes of its image, in the shares given."""
        if (least := int(self.first.min(initial=1))) > 0:
            return self
        width = len(self.values)
        images = [image(node) if node <= 0 else {node: 1.0} for node in range(least, width)]
        shares = np.zeros((max(width, *(1 + n for each in images for n in each), 1), len(images)))
        for column, each in enumerate(images):
            shares[list(each), column] = list(each.values())
        values = np.pad(self.values, ((0, len(shares) - width), (0, 0)))
        for first in range(least, 1):
            points = self.first == first
            of_run = shares[:, first - least :][:, :width]
            values[:, points] = np.einsum("in,np->ip", of_run, self.values[:, points])
        return Weights(np.maximum(self.first, 0), values)

    def within(self, span: range) -> "Weights":
        """Without the nodes outside `span`. Each run starts at a weight that is not zero."""
        first, values = self.first.copy(), self.values.copy()
        for offset, row in enumerate(values):
            row[(first < span.start - offset) | (first >= span.stop - offset)] = 0
        late = np.flatnonzero((values[0] == 0) & values.any(axis=0))
        while len(late):
            first[late] += 1
            values[:, late] = np.roll(values[:, late], -1, axis=0)
            late = late[values[0, late] == 0]
        return Weights(first, values[: max(np.flatnonzero(values.any(axis=1)), default=0) + 1])


def cells(places: Array) -> NDArray[np.int64]:
    """The node at or before each place. One that is a rounding error short of a node is on it."""
    return np.floor(places + _ON_NODE).astype(np.int64)


def linear(places: Array) -> Weights:
    node, fraction = _split(places)
    return Weights(node, np.array([1 - fraction, fraction][: 1 + fraction.any()]))


def sinc(places: Array, ahead: float = 0) -> Weights:
    """A sinc in a Kaiser window, after Hicks (2002), of values that lie `ahead` of their nodes.

    A point that lies on a value has one weight.
    """
    node, fraction = _split(np.add(*_split(places)) - ahead)
    between = np.flatnonzero(fraction)
    values = np.zeros((2 * SINC_RADIUS if len(between) else 1, len(node)))
    values[0] = 1
    for row, offset in zip(values, range(1 - SINC_RADIUS, 1 + SINC_RADIUS), strict=False):
        apart = offset - fraction[between]
        # The sine is the same at every node but for its sign, so it cancels in the division below.
        row[between] = (-1) ** offset * _kaiser(apart) / apart
    values /= values.sum(axis=0)
    node[between] -= SINC_RADIUS - 1
    return Weights(node, values)


def lagrange(places: Array, first: NDArray[np.int64], last: NDArray[np.int64]) -> Weights:
    """The cubic through the nearest nodes from `first` to `last`; outside them, the parabola."""
    counts = np.minimum(last - first + 1, np.where((first <= places) & (places <= last), 4, 3))
    start = (cells(places) - 1).clip(first, last + 1 - counts)
    values = (np.arange(4)[:, None] < counts).astype(float)
    for node, other in itertools.permutations(range(4), 2):
        values[node] *= np.where(other < counts, (places - start - other) / (node - other), 1)
    return Weights(start, values)


def _split(places: Array) -> tuple[NDArray[np.int64], Array]:
    node = cells(places)
    fraction = places - node
    return node, np.where(fraction < _ON_NODE, 0, fraction)


def _kaiser(apart: Array) -> Array:
    """By the power series of I₀, which is several times as quick as NumPy's."""
    square = (KAISER_SHAPE / 2) ** 2 * (1 - (apart / SINC_RADIUS) ** 2)
    total = np.zeros_like(square)
    for power in reversed(range(_TERMS_OF_I0)):
        total *= square
        total += math.factorial(power) ** -2
    return total


class Surroundings(NamedTuple):
    """A row for each point. Nodes are counted from the model's corner, a column for each axis."""

    first: Indices
    last: Indices
    """The ends of a box of values in the point's own medium, within those of its sinc."""
    is_cut: NDArray[np.bool_]
    """Whether that box lacks any of those values."""
    in_fluid: NDArray[np.bool_]

    def of(self, points: Indices) -> "Surroundings":
        first, last, is_cut, in_fluid = self
        return Surroundings(first[points], last[points], is_cut[points], in_fluid[points])


def surroundings(
    model: Model, places: Array, between: Sequence[int] = (), from_above: bool = False
) -> Surroundings:
    """For values that lie half a point ahead along the axes `between`. `places` are in spacings.

    A point's own medium is that of its nearest node, and an interface lies midway between two. A
    velocity that crosses it there belongs to both media, and a shear stress to neither.
    """
    is_ahead = np.isin(range(places.shape[1]), between)
    cell, nearest = cells(places - is_ahead / 2), cells(places + 0.5)
    if from_above:
        nearest[:, -1] = -cells(0.5 - places[:, -1])
    is_between = (cell != -cells(-places)) | is_ahead
    lowest, highest = cell - is_between * (SINC_RADIUS - 1), cell + is_between * SINC_RADIUS
    # The values of a box of nodes start and end this much before it does.
    early, short = is_ahead * (len(between) == 1), is_ahead * (len(between) > 1)
    starts, ends = lowest + early, highest + short
    first, last, in_fluid = starts.copy(), ends.copy(), np.zeros(len(places), bool)
    # On a node a point needs nothing of the model, unless it lies on a free surface.
    slab = np.where(is_between.any(axis=1) | (cell[:, -1] == 0), cell[:, 0] // _PLANES_AT_ONCE, -2)
    for number in set(slab.tolist()) - {-2}:
        some = np.flatnonzero(slab == number)
        corner = starts[some].min(axis=0)
        box = tuple(map(range, corner, ends[some].max(axis=0) + 1))
        fields, shape = model.read_extended(box), tuple(map(len, box))
        own, low, high = (nodes[some] - corner for nodes in (nearest, starts, ends))
        is_fluid = np.broadcast_to(fields.get("vs", 0) == 0, shape)
        in_fluid[some] = is_fluid[tuple(own.T)]
        stiffness = np.log(fields.get("rho", 1) * fields["vp"] ** 2)
        if between:  # Water slips along even the softest mud.
            stiffness = np.where(is_fluid, stiffness - _SLIP, stiffness)
        if interfaces := _interfaces(np.broadcast_to(stiffness, shape)):
            first[some], last[some] = corner + _grown(own, low, high, interfaces)
    first, last = first - early, np.maximum(last - short, first - early)
    return Surroundings(first, last, (first > lowest) | (last < highest), in_fluid)


def _interfaces(stiffness: Array) -> dict[int, Indices]:
    """For each axis that crosses any, how many lie before each node, summed along all the axes."""
    found = {}
    for axis in range(stiffness.ndim):
        counts: NDArray[Any] = abs(np.diff(stiffness, axis=axis)) > math.log(_INTERFACE)
        if counts.any():
            for each in range(stiffness.ndim):
                counts = counts.cumsum(each, np.int32)
            found[axis] = np.pad(counts, (1, 0))
    return found


def _grown(own: Indices, low: Indices, high: Indices, interfaces: dict[int, Indices]) -> Indices:
    """The ends of boxes that grow from the nodes `own`, a face at a time, until an interface."""
    ends, axes = np.array([own, own]), range(own.shape[1])
    for _, axis, end in itertools.product(range(SINC_RADIUS), reversed(axes), (0, 1)):
        larger = ends.copy()
        larger[end, :, axis] = (ends[end, :, axis] + 2 * end - 1).clip(low[:, axis], high[:, axis])
        inside = np.zeros(len(own), np.int64)
        for across, sums in interfaces.items():
            bounds = np.array([larger[0], larger[1] + np.not_equal(axes, across)])
            for corner in itertools.product((0, 1), repeat=len(axes)):
                inside += (-1) ** corner.count(0) * sums[tuple(bounds[corner, :, axes])]
        ends[:, inside == 0] = larger[:, inside == 0]
    return ends
