"""A stage as C, in the terms of `offload.h`: one kernel a statement, and one thread a point."""

from collections.abc import Iterator

from seisbench.backends.c_text import Arithmetic, block, plus, strides_of, worth_naming
from seisbench.compiler.arrays import WHOLE_AXIS, GridArray
from seisbench.compiler.expressions import HERE, Offset
from seisbench.compiler.graph import Stage, Statement
from seisbench.planning.axes import X, Y, Z

_SIGNATURE = "(const struct run *run, struct box b)"


def print_stage(stage: Stage, dtype: str) -> Iterator[str]:
    kernels = {f"{stage.name}_pass{n}": each for n, each in enumerate(stage.statements)}
    for name, statement in kernels.items():
        body = [*_bounds(stage, statement), *_kernel(stage, statement, dtype)]
        yield from block(f"static void {name}{_SIGNATURE}", body)
    yield from block(f"void {stage.name}{_SIGNATURE}", (f"{name}(run, b);" for name in kernels))


def _bounds(stage: Stage, statement: Statement) -> Iterator[str]:
    """A kernel's bounds. They are constants where possible, since each thread divides by them.

    That is safe because this back end's only halo mode gives a stage the rank's whole share of its
    region.
    """
    for axis, letter in enumerate("xyz"):
        low, high = statement.extent(axis)
        if stage.region[axis] == WHOLE_AXIS:
            yield f"enum {{ {letter}_m = {low}, {letter}_M = N{letter.upper()}{plus(high - 1)} }};"
        else:
            first, last = f"b.lo[{axis}]{plus(low)}", f"b.hi[{axis}]{plus(high - 1)}"
            yield f"const int {letter}_m = {first}, {letter}_M = {last};"


def _kernel(stage: Stage, statement: Statement, dtype: str) -> Iterator[str]:
    expressions, roots = stage.expressions, list(statement.values.values())
    arrays = sorted(
        {*statement.values, *(load.array for load in expressions.loads(roots))}, key=str
    )
    for name in expressions.scalars(roots):
        yield f"const real {name} = run->{name};"
    for array in arrays:
        start = " + HALO" if array.axis is not None else "" if array.is_slab else " + ORIGIN"
        yield f"real *restrict {array} = (real *)run->array[ARRAY_{array}]{start};"
        for part in ("origin", "sx", "sy") * array.is_slab:
            yield f"const long {array}_{part} = run->slab[ARRAY_{array}].{part};"
    point = _Point(expressions, dtype, worth_naming(expressions, statement.values))
    yield f"EACH_POINT({', '.join(map(str, arrays))})"
    yield from block(
        "",
        [
            "const long i = x*(long)SX + y*(long)SY + z;",
            *(point.definition(number, "real") for number in point.named),
            *(f"{_value(a, HERE)} = {point.text(root)};" for a, root in statement.values.items()),
        ],
    )
    yield "END_POINTS"


class _Point(Arithmetic):
    def load(self, number: int) -> str:
        ((array, offset),) = self.expressions.loads([number])
        if array.axis is not None:
            return f"{array}[{'xyz'[array.axis]}{plus(offset[array.axis])}]"
        return _value(array, offset)


def _value(array: GridArray, offset: Offset) -> str:
    sx, sy = strides_of(array)
    here = f"{array}_origin + x*{sx} + y*{sy} + z" if array.is_slab else "i"
    return f"{array}[{here}{plus(offset[X], sx)}{plus(offset[Y], sy)}{plus(offset[Z])}]"
