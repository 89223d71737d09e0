"""What a propagator's arrays and tables should hold, worked out afresh from its plan."""

from collections.abc import Callable, Iterator
from functools import cached_property
from operator import itemgetter
from typing import Any, cast

import numpy as np

from seisbench.certificate.footprints import Footprints, footprints, furthest, snapped
from seisbench.certificate.program import Sized
from seisbench.compiler.arrays import ArrayRole, GridArray, points_of
from seisbench.compiler.graph import Port
from seisbench.earth.damping import Indices
from seisbench.earth.interpolation import Surroundings
from seisbench.earth.model import Array, Box, Fields
from seisbench.physics.equation import LinearisedEquation
from seisbench.physics.taps import Sidedness, sidedness
from seisbench.planning.axes import kernel_axes
from seisbench.planning.firing import Firing
from seisbench.planning.plan import Plan
from seisbench.runtime.domain import grown
from seisbench.workloads.solver.medium import Change, Medium, without_margin
from seisbench.workloads.solver.ports import AT_THE_SOURCE, tap_of

_POINTS_AT_ONCE = 512


class Truth:
    def __init__(
        self, plan: Plan, medium: Medium, perturbation: Change | None, firing: Firing
    ) -> None:
        self.plan, self._medium, self._perturbation = plan, medium, perturbation
        self.grid: Box = tuple(map(range, plan.setting.shape))
        self._firing = firing
        self._sources = self._in_spacings(plan.source_array.placed(np.array(plan.case.source)))
        self._cells: dict[str, Indices] = {}
        self._around: dict[tuple[Sidedness | None, bytes], Surroundings | None] = {}
        """Finding surroundings reads the model, and every port and step asks for the same ones."""

    def grids(self, role: ArrayRole, box: Box) -> Fields:
        """The coefficients or the perturbation, each of which broadcasts to the box."""
        equation, roomy = cast(LinearisedEquation, self.plan.equation), grown(box, 1)
        if role == ArrayRole.COEFFICIENT:
            arrays = self._medium.coefficients(roomy)
        else:
            assert self._perturbation
            change = self._medium.changes(self._perturbation, roomy)
            arrays = equation.perturb(self._medium.read(roomy), change)
        return {
            name: without_margin(1, np.array(values, float, ndmin=len(box)))
            for name, values in arrays.items()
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
        return furthest(self.plan.setting, tap_of(self.plan.equation, port))

    def footprints(self, port: Port, numbers: Indices) -> Iterator[tuple[slice, Footprints]]:
        """For these sources or receivers, a few at a time. A port's coefficient is left out."""
        equation, places = self.plan.equation, self._positions(port.trace)
        tap = tap_of(equation, port)
        factor = 1.0 if isinstance(tap.scale, str) else tap.scale
        factor *= self.plan.setting.source_strength if port.trace in AT_THE_SOURCE else 1
        factor *= self._firing.fires(tap)
        side = sidedness(equation, tap)
        for start in range(0, len(numbers), _POINTS_AT_ONCE):
            some = slice(start, start + _POINTS_AT_ONCE)
            points = places[numbers[some]]
            if (key := (side, points.tobytes())) not in self._around:
                self._around[key] = side.around(self.plan.model, points) if side else None
            yield some, footprints(equation, tap, points, factor, self._around[key])

    def listen(
        self, port: Port, numbers: Indices, values_at: Callable[[list[Indices]], Sized], sums: Sized
    ) -> None:
        """Add to `sums` what these receivers hear of an array through a port."""
        for some, each in self.footprints(port, numbers):
            sums.each(itemgetter(some)).add(each.read(values_at))

    @cached_property
    def _receivers(self) -> Array:
        return self._in_spacings(self.plan.receiver_positions())

    def _positions(self, trace: str) -> Array:
        if trace in AT_THE_SOURCE:
            return self._sources
        return self._receivers if trace in self._firing.kinds else self._receivers[:0]

    def _in_spacings(self, metres: Array) -> Array:
        return snapped(metres / self.plan.setting.spacing)


def inside(nodes: Indices, box: Box) -> Any:
    """For each row of `nodes`, whether it lies in the box."""
    pairs = zip(nodes.T, box, strict=True)
    return np.logical_and.reduce([(i >= span.start) & (i < span.stop) for i, span in pairs])
