"""Filling a rank's arrays from the model, a slab at a time."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.backend.domain import Domain, grown
from seisbench.earth.model import Array, Box, Fields
from seisbench.errors import InputError
from seisbench.measure.inputs import model_fields
from seisbench.measure.runner import Pattern
from seisbench.planning.plan import Plan


class Medium:
    """The model's fields and the equation's parameters, in any box.

    Past the padded grid they are those of its edge, and are never perturbed.
    """

    def __init__(self, plan: Plan, domain: Domain, shift: Pattern | None) -> None:
        self._plan, self._domain, self._shift = plan, domain, shift
        self._equation = plan.equation
        corner = tuple(range(1) for _ in domain.box)
        self.parameter_names = list(self._equation.parameters(model_fields(plan, corner)))

    def read(self, box: Box) -> Fields:
        fields = model_fields(self._plan, box)
        parameters = self._equation.parameters(fields)
        if self._shift:
            shifts = self.changes(self._shift, box)
            parameters = {name: values + shifts[name] for name, values in parameters.items()}
        return {**fields, **parameters}

    def changes(self, pattern: Pattern, box: Box) -> Fields:
        return {name: self.inside(pattern(name, box), box) for name in self.parameter_names}

    def inside(self, values: Array, box: Box) -> Array:
        """The values, and zero past the padded grid."""
        for index, size in zip(np.ix_(*box), self._domain.shape, strict=True):
            values = values * ((index >= 0) & (index < size))
        return values

    def fill(
        self, arrays: Mapping[str, NDArray[Any]], compute: Callable[[Box], Fields], halo: bool
    ) -> None:
        """`compute` may spoil the outermost points of the box that it is given."""
        for slab in self._domain.slabs(self._domain.layout.halo if halo else 0):
            box = grown(slab, 1)
            computed = compute(box)
            for name, array in arrays.items():
                if name not in computed:
                    raise InputError(f"the equation reads an array {name!r} that it never computes")
                values = np.broadcast_to(computed[name], tuple(map(len, box)))
                array[self._domain.local(slab)] = values[(slice(1, -1),) * len(box)]
