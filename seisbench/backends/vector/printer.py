"""A march as C, in the terms of `vector.h`."""

from collections.abc import Iterator

from seisbench.backends.c_text import Arithmetic, block, plus
from seisbench.backends.vector.marching import March, Ring, Rows
from seisbench.compiler.arrays import ArrayRole, GridArray
from seisbench.compiler.expressions import Offset
from seisbench.planning.axes import X, Y, Z


def print_march(march: March, dtype: str) -> Iterator[str]:
    name = march.stage.name
    statements = (line for rows in march.rows for line in _plane(march, rows, dtype))
    planes = f"for (int plane = b.lo[0]{plus(-march.lead)}; plane < b.hi[0]; plane++)"
    yield from block(
        f"static void {name}_block(const struct run *run, const struct box b)",
        [*_declarations(march), *block(planes, statements)],
    )
    yield from block(
        f"void {name}(const struct run *run, struct box b)",
        [f"for_each_block(run, {name}_block, b);"],
    )


def _declarations(march: March) -> Iterator[str]:
    stage = march.stage
    for name in stage.expressions.scalars(stage.roots):
        yield f"const real {name} = run->{name};"
    for array in sorted(stage.arrays, key=str):
        if array.axis is None:
            yield f"real *const {array}_origin = ORIGIN(ARRAY_{array});"
        else:
            yield f"const real *const {array} = PROFILE(ARRAY_{array});"
    for ring in march.rings:
        yield f"const int {ring.array}_rows = b.hi[1] - b.lo[1]{plus(ring.rows[1] - ring.rows[0])};"
    sizes = [f"{ring.planes}L*{ring.array}_rows" for ring in march.rings]
    start = f"scratch({' + '.join(sizes)})"
    for ring, size in zip(march.rings, sizes, strict=True):
        yield f"real *const {ring.array}_ring = {start};"
        start = f"{ring.array}_ring + {size}*PITCH"


def _plane(march: March, rows: Rows, dtype: str) -> Iterator[str]:
    (x_low, x_high), (y_low, y_high) = rows.statement.extent(X), rows.statement.extent(Y)
    each_row = f"for (int y = b.lo[1]{plus(y_low)}; y < b.hi[1]{plus(y_high)}; y++)"
    yield from block(
        f"if (plane >= b.lo[0]{plus(x_low - x_high)})" * (x_high - x_low < march.lead),
        [f"const int x = plane{plus(x_high)};", *block(each_row, _row(march, rows, dtype))],
    )


def _row(march: March, rows: Rows, dtype: str) -> Iterator[str]:
    for array in rows.arrays:
        yield f"real *restrict const {array} = {array}_origin + x*(long)SX + y*SY;"
    for ring, dx in rows.ring_planes:
        yield f"real *restrict const {_ring_row(ring.array, dx)} = {_in_ring(ring, dx)};"

    vectors = _Vectors(march.stage.expressions, dtype, rows.named)
    yield from (vectors.definition(n, "real") for n in rows.named if vectors.is_scalar(n))
    inside = [f"PREFETCH({array}, {_index(offset)});" for array, offset in rows.prefetches]
    inside += [vectors.definition(n, "vec") for n in rows.named if not vectors.is_scalar(n)]
    for array, root in rows.statement.values.items():
        row, value = (
            _ring_row(array, 0) if array.role == ArrayRole.KEPT else array,
            vectors.vector(root),
        )
        masked = f"store_within({row}, z, b.lo[2], b.hi[2], {value});"
        inside.append(masked if rows.edge == "mask" else f"AT({row}, z) = {value};")

    z_low, z_high = rows.statement.extent(Z)
    start = "b.lo[2] / W * W" + f" - ROUND_UP({-z_low}, W)" * (z_low < 0)
    yield from block(f"for (long z = {start}; z < b.hi[2]{plus(z_high)}; z += W)", inside)
    if rows.edge == "trim":
        yield from (f"trim({array}, b.hi[2]);" for array in rows.statement.values)


def _in_ring(ring: Ring, dx: int) -> str:
    row = f"y - b.lo[1]{plus(-ring.rows[0])}"
    return f"RING({ring.array}_ring, {ring.planes}, {ring.array}_rows, x{plus(dx)}, {row})"


def _ring_row(array: GridArray, dx: int) -> str:
    """The pointer to a kept value's row in the plane `dx` away."""
    return f"{array}_{'m' if dx < 0 else 'p'}{abs(dx)}"


def _index(offset: Offset) -> str:
    return f"z{plus(offset[X], 'SX')}{plus(offset[Y], 'SY')}{plus(offset[Z])}"


class _Vectors(Arithmetic):
    """What is the same all along a row stays a scalar."""

    def is_scalar(self, number: int) -> bool:
        return not self.expressions.varies(number)

    def vector(self, number: int) -> str:
        return f"SPLAT({self.text(number)})" if self.is_scalar(number) else self.text(number)

    def load(self, number: int) -> str:
        array, offset = self.expressions[number].array, self.expressions[number].offset
        assert array
        if array.axis in (X, Y):
            return f"{array}[{'xy'[array.axis]}{plus(offset[array.axis])}]"
        if array.role == ArrayRole.KEPT:
            return (
                f"AT({_ring_row(array, offset[X])}, z{plus(offset[Y], 'PITCH')}{plus(offset[Z])})"
            )
        return f"AT({array}, {_index(offset)})"

    def call(self, number: int) -> str:
        if self.is_scalar(number):
            return super().call(number)
        node = self.expressions[number]
        operands = ", ".join(map(self.vector, node.operands))
        if node.op == "max":
            return f"vec_max({operands})"
        return f"EACH({node.op}{self._suffix}, {operands})"
