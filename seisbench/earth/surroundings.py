"""How far round a source or a receiver the medium goes on without an interface."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.damping import Indices
from seisbench.earth.interpolation import SINC_RADIUS, cells
from seisbench.earth.model import Array, Model

_INTERFACE = 1.5  # The ratio of ρ vp² at two neighbouring nodes, above which one lies between them.
_PLANES_AT_ONCE = 16


class Surroundings(NamedTuple):
    """A row for each point. Nodes are counted from the model's corner, a column for each axis."""

    first: Indices
    last: Indices
    """The ends of a box of the point's own medium, within the nodes of its sinc."""
    is_cut: NDArray[np.bool_]
    """Whether that box lacks any of those nodes."""
    in_fluid: NDArray[np.bool_]

    def of(self, points: Indices) -> "Surroundings":
        first, last, is_cut, in_fluid = self
        return Surroundings(first[points], last[points], is_cut[points], in_fluid[points])


def surroundings(model: Model, places: Array) -> Surroundings:
    """`places` are in spacings. A point's own medium is that of its nearest node."""
    cell, nearest = cells(places), cells(places + 0.5)
    is_between = cell != -cells(-places)
    lowest, highest = cell - is_between * (SINC_RADIUS - 1), cell + is_between * SINC_RADIUS
    first, last, in_fluid = lowest.copy(), highest.copy(), np.zeros(len(places), bool)
    # On a node a point needs nothing of the model, unless it lies on a free surface.
    slab = np.where(is_between.any(axis=1) | (cell[:, -1] == 0), cell[:, 0] // _PLANES_AT_ONCE, -1)
    for number in set(slab.tolist()) - {-1}:
        some = np.flatnonzero(slab == number)
        corner = lowest[some].min(axis=0)
        box = tuple(map(range, corner, highest[some].max(axis=0) + 1))
        fields, shape = model.read_extended(box), tuple(map(len, box))
        own, low, high = (nodes[some] - corner for nodes in (nearest, lowest, highest))
        in_fluid[some] = np.broadcast_to(fields.get("vs", 0), shape)[tuple(own.T)] == 0
        stiffness = np.log(fields.get("rho", 1) * fields["vp"] ** 2)
        if interfaces := _interfaces(np.broadcast_to(stiffness, shape)):
            first[some], last[some] = corner + _grown(own, low, high, interfaces)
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
