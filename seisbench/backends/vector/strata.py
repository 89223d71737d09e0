"""The pass that simplifies a stage for the depths at which a flag has one value.

An elastic stencil, for one, is weighed by a flag that varies only near the sea floor. In the rock
and in the water, a kernel then neither reads the flag nor does the arithmetic that it calls for.
"""

from seisbench.backends.vector.weights import folded
from seisbench.compiler.arrays import ArrayRole, GridArray
from seisbench.compiler.expressions import Expressions
from seisbench.compiler.graph import Stage, Values
from seisbench.planning.axes import Z

USUAL_VALUES = (1.0, 0.0)
"""The values for which a flag has forms of its own, the commoner first."""


def strata_of(flag: GridArray) -> GridArray:
    return GridArray(ArrayRole.STRATA, flag.name, axis=Z)


def flags_in(expressions: Expressions, values: Values) -> list[GridArray]:
    return sorted({a for a, _ in expressions.loads(values.values()) if a.is_flag}, key=str)


def in_stratum(expressions: Expressions, values: Values, flag: GridArray, value: float) -> Values:
    loads = (load for load in expressions.loads(values.values()) if load.array == flag)
    known = {expressions.load(*load): expressions.number(value) for load in loads}
    simpler = {array: expressions.substituted(root, known) for array, root in values.items()}
    return folded(expressions, simpler, {})


def usual_flops(stage: Stage) -> int:
    """With each flag at its commonest value."""
    expressions, count = stage.expressions, 0
    for statement in stage.statements:
        values = statement.values
        for flag in flags_in(expressions, values):
            values = in_stratum(expressions, values, flag, USUAL_VALUES[0])
        count += expressions.flops(values.values())
    return count
