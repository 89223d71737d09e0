"""The pass that gives a statement a cheaper form for the points inside the absorbing layer."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from seisbench.compiler.arrays import ArrayRole, GridArray
from seisbench.compiler.expressions import Expressions, Load
from seisbench.compiler.graph import StepGraph, Values
from seisbench.physics.equation import WaveEquation
from seisbench.planning.axes import Z, kernel_axes

Plateaus = Mapping[GridArray, float | None]
"""Each profile's value inside the absorbing layer: 0, 1, or None for any other constant."""


@dataclass(frozen=True)
class Interior:
    values: Values
    conditions: Mapping[Load, float | None]
    """A kernel uses `values` only where it finds that these loads give their plateaus."""


def plateaus(graph: StepGraph, equation: WaveEquation) -> Plateaus:
    """The profiles' values in the middle of the grid. Along x and y, only a 0 or a 1 saves work."""
    found: dict[GridArray, float | None] = {}
    for axis, size in enumerate(equation.setting.shape):
        middle = equation.profiles(axis, np.array([(size - 1) // 2]))
        for array in graph.arrays_of(ArrayRole.PROFILE):
            if array.axis == kernel_axes(graph.ndim)[axis] and array.name in middle:
                value = float(np.ravel(middle[array.name])[0])
                if value in (0, 1) or array.axis == Z:
                    found[array] = value if value in (0, 1) else None
    return found


def interior(expressions: Expressions, values: Values, expected: Plateaus) -> Interior | None:
    """The values with each profile replaced by its plateau, or None if they read no such profile.

    A plateau other than 0 or 1 becomes the scalar `level_of(array)`. This adds to `expressions`.
    """
    loads = expressions.loads(values.values())
    conditions = {load: expected[load.array] for load in loads if load.array in expected}
    nodes = {
        expressions.load(*load): expressions.scalar(level_of(load.array))
        if value is None
        else expressions.number(value)
        for load, value in conditions.items()
    }
    simpler = {array: expressions.substituted(root, nodes) for array, root in values.items()}
    return Interior(simpler, conditions) if conditions else None


def level_of(array: GridArray) -> str:
    return f"{array}_level"
