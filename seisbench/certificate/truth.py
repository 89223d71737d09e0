"""What a propagator's arrays and tables should hold, worked out afresh from its plan."""

import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from seisbench.compiler.arrays import ArrayRole, GridArray, points_of
from seisbench.compiler.graph import Port
from seisbench.earth.acquisition import receiver_positions
from seisbench.earth.damping import Indices
from seisbench.earth.model import Array, Box, Fields
from seisbench.physics.equation import LinearisedEquation, Tap
from seisbench.physics.weights import staggered_weights
from seisbench.planning.axes import kernel_axes
from seisbench.planning.plan import Plan
from seisbench.runtime.domain import grown
from seisbench.solver.medium import Change, Medium
from seisbench.solver.ports import AT_THE_SOURCE, taps_of

_ON_NODE = 1e-9  # spacings


class Terms(NamedTuple):
    """How one tap joins some sources or receivers to nodes of the grid; a row for each term."""

    number: Indices
    node: Indices
    weight: Array
    size: float
    """The weight of a point that lies on a node. Rounding a position errs relative to this."""
    scale: GridArray | None
    """The coefficient that multiplies the weight, at the node."""


class Truth:
    def __init__(self, plan: Plan, medium: Medium, perturbation: Change | None) -> None:
        self.plan, self._medium, self._perturbation = plan, medium, perturbation
        self.grid: Box = tuple(map(range, plan.setting.shape))
        self._source = self._in_spacings(np.array([plan.case.source]))
        self._cells: dict[str, Indices] = {}

    def grids(self, role: ArrayRole, box: Box) -> Fields:
        """The coefficients or the perturbation, each of which broadcasts to the box."""
        equation, roomy = cast(LinearisedEquation, self.plan.equation), grown(box, 1)
        if role == ArrayRole.COEFFICIENT:
            arrays = self._medium.coefficients(roomy)
        else:
            assert self._perturbation
            change = self._medium.changes(self._perturbation, roomy)
            arrays = equation.perturb(self._medium.read(roomy), change)
        whole = {name: np.array(values, float, ndmin=len(box)) for name, values in arrays.items()}
        return {
            name: values[tuple(slice(1, -1) if n > 1 else slice(1) for n in values.shape)]
            for name, values in whole.items()
        }

    def profile(self, array: GridArray, box: Box) -> Array:
        """A profile or a window, which broadcasts to the box."""
        axis = kernel_axes(len(box)).index(cast(int, array.axis))
        index = np.array(box[axis])
        values: Any
        if array.role == ArrayRole.WINDOW:
            values = np.isin(index, points_of(array.span, len(self.grid[axis])))
        else:
            values = self.plan.equation.profiles(axis, index)[array.name]
        along = np.broadcast_to(values, index.shape).astype(float)
        return along.reshape([-1 if each == axis else 1 for each in range(len(box))])

    def cells(self, trace: str) -> Indices:
        """For each source or receiver of a kind of trace, the node at or just before it."""
        if trace not in self._cells:
            physical = np.floor(self._positions(trace)).astype(np.int64)
            self._cells[trace] = np.asfortranarray(physical + self.plan.setting.origin)
        return self._cells[trace]

    def reach(self, port: Port) -> int:
        """How far from its cell a source or a receiver touches the grid."""
        taps = taps_of(self.plan.equation, port)
        return 1 + max(self.plan.setting.space_order // 2 * (t.behind is not None) for t in taps)

    def terms(self, port: Port, numbers: Indices) -> Iterator[Terms]:
        """Multilinear interpolation for these sources or receivers, on nodes inside the grid."""
        if not len(numbers):
            return
        positions = self._positions(port.trace)[numbers]
        corners = np.array([*itertools.product((0, 1), repeat=len(self.grid))])
        nodes = np.floor(positions)[:, None] + corners
        shares = (1 - abs(nodes - positions[:, None])).prod(axis=2)
        which, corner = np.nonzero(shares)
        nodes = nodes[which, corner].astype(np.int64) + self.plan.setting.origin
        for tap in taps_of(self.plan.equation, port):
            name, number = (tap.scale, 1.0) if isinstance(tap.scale, str) else (None, tap.scale)
            scale = GridArray(ArrayRole.COEFFICIENT, name) if name else None
            for offset, factor in self._difference(tap):
                moved, kept = self._under_surface(nodes + offset, tap)
                weights = factor * number * shares[which, corner][kept]
                size = abs(factor * number)
                yield Terms(numbers[which][kept], moved[kept], weights, size, scale)

    @cached_property
    def _receivers(self) -> Array:
        plan, spacing = self.plan, self.plan.setting.spacing
        return self._in_spacings(receiver_positions(plan.case.receivers, plan.model.shape, spacing))

    def _positions(self, trace: str) -> Array:
        return self._source if trace in AT_THE_SOURCE else self._receivers

    def _in_spacings(self, metres: Array) -> Array:
        positions = metres / self.plan.setting.spacing
        return np.where(abs(positions - positions.round()) < _ON_NODE, positions.round(), positions)

    def _under_surface(self, nodes: Indices, tap: Tap) -> tuple[Indices, Any]:
        """The nodes that a tap really touches, and which of them count."""
        box, depth = self.grid, nodes[:, -1]
        if self.plan.setting.free_surface and tap.behind is None:
            box = (*box[:-1], box[-1][1:])
        elif self.plan.setting.free_surface:
            depth[depth < 0] = abs(depth[depth < 0] + 0.5) - 0.5
        return nodes, inside(nodes, box)

    def _difference(self, tap: Tap) -> Iterator[tuple[Indices, float]]:
        setting = self.plan.setting
        along = np.array([axis == tap.behind for axis in setting.axes], np.int64)
        if tap.behind is None:
            yield along, 1.0
            return
        for further, weight in enumerate(staggered_weights(setting.space_order)):
            yield along * further, weight / setting.spacing[tap.behind]
            yield along * (-1 - further), -weight / setting.spacing[tap.behind]


def inside(nodes: Indices, box: Box) -> Any:
    """For each row of `nodes`, whether it lies in the box."""
    pairs = zip(nodes.T, box, strict=True)
    return np.logical_and.reduce([(i >= span.start) & (i < span.stop) for i, span in pairs])
