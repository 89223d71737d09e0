"""Moving values between seisbench and Devito's distributed Functions."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.backend.devito_operator import local_array
from seisbench.backend.domain import Domain
from seisbench.earth.model import Array, Box, Fields
from seisbench.measure.medium import Medium
from seisbench.planning.layout import Layout
from seisbench.planning.plan import Plan
from seisbench.runtime.world import World


class Arrays:
    """Devito shares out the grid as seisbench does, but each Function has a halo of its own."""

    def __init__(self, plan: Plan, world: World) -> None:
        self._plan, self._world = plan, world
        self._domain = Domain(plan, world)
        self.local_shape = self._domain.layout.shape

    def fill(self, functions: Mapping[str, Any], compute: Callable[[Box], Fields]) -> None:
        """Functions of one space order, halo included, a slab at a time."""
        domain = self._domain_of(next(iter(functions.values())))
        arrays = {name: local_array(function) for name, function in functions.items()}
        Medium(self._plan, domain, None).fill(arrays, compute, True)

    def field_norm(self, function: Any, time: int) -> float:
        return self._domain_of(function).norm(_level(function, time))

    def whole_field(self, function: Any, time: int) -> NDArray[Any] | None:
        return self._domain_of(function).whole(_level(function, time))

    def set_traces(self, points: Any, values: Array) -> None:
        """From (sample, receiver) in global order, or one column for all receivers."""
        table = local_array(points)
        first = sum(self._world.allgather(table.shape[1])[: self._world.rank])
        table[:] = values if values.shape[1] == 1 else values[:, first : first + table.shape[1]]

    def trace_norm(self, points: Any) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            own = sum(float(np.square(row, dtype=np.float64).sum()) for row in local_array(points))
        return float(np.sqrt(sum(self._world.allgather(own))))

    def whole_traces(self, points: Any) -> NDArray[Any] | None:
        """Devito deals out the points in rank order."""
        parts = self._world.gather(local_array(points))
        return np.concatenate(parts, axis=1) if parts else None

    def _domain_of(self, function: Any) -> Domain:
        domain = copy.copy(self._domain)
        domain.layout = Layout(self.local_shape, function.space_order, domain.layout.itemsize)
        return domain


def _level(function: Any, time: int) -> NDArray[Any]:
    array = local_array(function)
    return array[time % len(array)] if function.is_TimeFunction else array
