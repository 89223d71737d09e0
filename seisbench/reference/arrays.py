"""Moving values between seisbench and Devito's distributed Functions."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.model import Array, Box, Fields
from seisbench.planning.plan import Plan
from seisbench.reference.operator import local_array
from seisbench.runtime.domain import Domain
from seisbench.runtime.world import World
from seisbench.solver.fields import SpreadField
from seisbench.solver.medium import fill_with_halo


class Arrays:
    """Devito shares out the grid as seisbench does, but each Function has a halo of its own."""

    def __init__(self, plan: Plan, world: World) -> None:
        self._plan, self._world = plan, world
        self.local_shape = Domain(plan, world, 0).layout.shape

    def fill(self, functions: Mapping[str, Any], compute: Callable[[Box], Fields]) -> None:
        """Fill Functions of one space order, halos included, a few planes at a time."""
        arrays = {name: local_array(function) for name, function in functions.items()}
        domain = self._domain_of(next(iter(functions.values())))
        fill_with_halo(arrays, domain, compute, self._plan.model.slowest_axis)

    def field(self, function: Any, time: int, is_gradient: bool) -> SpreadField:
        array = local_array(function)
        level = array[time % len(array)] if function.is_TimeFunction else array
        return SpreadField(self._domain_of(function), level, is_gradient)

    def set_traces(self, points: Any, values: Array) -> None:
        """Set traces from (sample, receiver) in global order, or from one column for them all."""
        table = local_array(points)
        first = sum(self._world.allgather(table.shape[1])[: self._world.rank])
        table[:] = values if values.shape[1] == 1 else values[:, first : first + table.shape[1]]

    def trace_norm(self, points: Any) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            own = sum(float(np.square(row, dtype=np.float64).sum()) for row in local_array(points))
        return float(np.sqrt(sum(self._world.allgather(own))))

    def whole_traces(self, points: Any) -> NDArray[Any] | None:
        """All the traces on rank 0, and None elsewhere.

        Devito deals out the points in rank order.
        """
        parts = self._world.gather(local_array(points))
        return np.concatenate(parts, axis=1) if parts else None

    def _domain_of(self, function: Any) -> Domain:
        return Domain(self._plan, self._world, function.space_order)
