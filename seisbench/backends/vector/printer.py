"""A march as C, in the terms of `vector.h`."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from seisbench.backends.c_text import Arithmetic, block, plus, stored_as, strides_of
from seisbench.backends.vector.marching import Body, Face, March, Ring, Rows, level_of
from seisbench.backends.vector.strata import strata_of
from seisbench.compiler.arrays import ArrayRole, GridArray
from seisbench.compiler.expressions import HERE, Expressions, Load
from seisbench.compiler.scaling import factor_number
from seisbench.planning.axes import X, Y, Z

_LOADS = {"real": "AT", "wave": "WAVE_AT", "medium": "MEDIUM_AT"}


def print_stage(whole: March, parts: Sequence[March], dtype: str) -> Iterator[str]:
    """A stage's C functions. With SPLIT set, they compute its `parts` one after another."""
    name = whole.stage.name
    head = f"static void {name}_block(const struct run *run, const struct box b)"
    if parts:
        yield "#if SPLIT"
        for number, part in enumerate(parts):
            yield from _march(f"{name}_part{number}", part, dtype)
        yield from block(head, (f"{name}_part{n}(run, b);" for n in range(len(parts))))
        yield "#else"
    yield from _march(f"{name}_block", whole, dtype)
    if parts:
        yield "#endif"
    yield from block(
        f"void {name}(const struct run *run, struct box b)",
        [f"for_each_block(run, {name}_block, b);"],
    )


def _march(name: str, march: March, dtype: str) -> Iterator[str]:
    before, calls = ["WHOLE_ROWS_ONLY;"] if march.stage.before else [], []
    if march.rings:
        before.append(f"HOLD_RINGS({_ring_start(march, None)});")
    for number, rows in enumerate(march.rows):
        function, (low, high) = f"{name}_rows{number}", rows.extent(X)
        yield from block(f"ROWS({function})", _rows(march, rows, dtype))
        before.append(f"struct span inside{number} = whole_vectors(b);")
        before += (
            f"keep_to_level(&inside{number}, PROFILE(ARRAY_{array}){plus(offset[Z])}, "
            f"{_level(array, value)});"
            for (array, offset), value in _conditions(rows.loops, [Z])
        )
        first = f"GREATER(plane{plus(high)}, b.lo[0]{plus(high)}{plus(low - high, 'starts')})"
        planes = f"{first}, LEAST(plane + {march.depth}, b.hi[0]){plus(high)}"
        rings = "rings" if march.rings else "0"
        jam = ("CROWDED_JAM" if rows.is_crowded else "JAM") if rows.jams else 1
        calls.append(f"ON_PLANES({function}, {jam}, {rings}, inside{number}, {planes});")
    # Rings are filled from some planes before the block. That is a multiple of the depth, so that
    # the planes that are updated together start at the block's first.
    start = f" - starts*ROUND_UP({march.lead}, {march.depth})" if march.lead else ""
    each_turn = f"for (int plane = b.lo[0]{start}; plane < b.hi[0]; plane += {march.depth})"
    yield from block(
        f"FULL_WIDTH static void {name}(const struct run *run, struct box b)",
        [*before, *block(each_turn, calls)],
    )


def _rows(march: March, rows: Rows, dtype: str) -> Iterator[str]:
    yield f"enum {{ IS_FUSED = {int(bool(rows.kept))} }};"
    roots = [root for each in rows.loops for root in each.body.values.values()]
    yield from _scalars_and_profiles(march.stage.expressions, roots)
    for face in (*rows.before, *rows.after):
        start, stop = face.stage.region[face.axis]
        ends = f"{face.axis}, {start or 0}, {'INT_MAX' if stop is None else stop}"
        yield f"const struct span {_span(face)} = face_in(run, b, {ends});"
        if face.axis == Z and face in rows.after:
            yield f"keep_off(&inside, {_span(face)});"
    for array in dict.fromkeys(a for (a, _), v in _conditions(rows.loops, [Z]) if v is None):
        yield f"const real {level_of(array)} = {_level(array, None)};"
    for array in rows.all_arrays:
        kind = stored_as(array, dtype)
        in_grid = f"{kind} *const {array}_plane = ORIGIN({kind}, ARRAY_{array}) + x*(long)SX;"
        yield f"SLAB_PLANE({kind}, {array}, x);" if array.is_slab else in_grid
    for ring, planes in rows.rings.items():
        name, first_row = ring.arrays[0], _ring_start(march, ring)
        if ring.cycle:
            yield f"real *const {name}_rows = RING_ROW({first_row});"
        else:
            place = f"{planes.start}, {len(planes)}, {first_row}, {_ring_shape(march, ring)}"
            yield f"RING_PLANES({name}_planes, {place});"
            if ring.drifts:
                yield f"{name}_planes[0] += DRIFTED;"
    low, high = rows.extent(Y)
    yield from block(
        f"for (int y = b.lo[1]{plus(low)}; y < b.hi[1]{plus(high)}; y++)", _row(march, rows, dtype)
    )


def _scalars_and_profiles(expressions: Expressions, roots: Collection[int]) -> Iterator[str]:
    for name in expressions.scalars(roots):
        number = factor_number(name)
        yield f"const real {name} = run->{name if number is None else f'factor[{number}]'};"
    loads = expressions.loads(roots)
    for array in sorted({array for array, _ in loads if array.axis is not None}, key=str):
        yield f"const real *const {array} = PROFILE(ARRAY_{array});"


def _row(march: March, rows: Rows, dtype: str) -> Iterator[str]:
    for array in rows.all_arrays:
        kind, stride = stored_as(array, dtype), strides_of(array)[Y]
        yield f"{kind} *const {array} = {array}_plane + y*{stride};"
    if any(each.prefetches for each in rows.loops) and march.has_whole_rows:
        low, high = rows.extent(Y)
        yield f"const long ahead = rows_ahead(y, b.lo[1]{plus(low)}, b.hi[1]{plus(high)}, jam);"
    if rows.kept:
        yield f"const int updates = {_takes_row(rows)};"
    beside = [each for each in rows.kept if each.body.values.keys() <= rows.body.values.keys()]
    for kept in (each for each in rows.kept if each not in beside):
        yield from block(f"if ({_takes_row(kept)})", _along_a_row(march, kept, dtype))
    lines: list[str] = []
    for face in rows.before:
        lines += block(f"EACH_VECTOR_OF({_span(face)})", _face(face, rows, dtype))
    lines += _along_a_row(march, rows, dtype)
    yield from block("if (updates)", lines) if rows.kept else lines
    if beside:
        yield from _vectors_left(march, beside, dtype)


def _takes_row(rows: Rows) -> str:
    (first, _), (low, high) = map(rows.statement.extent, (X, Y))
    return f"x >= b.lo[0]{plus(first)} && y >= b.lo[1]{plus(low)} && y < b.hi[1]{plus(high)}"


def _vectors_left(march: March, beside: Sequence[Rows], dtype: str) -> Iterator[str]:
    """The kept values of a row that a fused loop has left, as the update is not needed there.

    As in that loop, all loads come before any store, since a ring's newest plane may be its oldest.
    """
    lines: list[str] = []
    stores: list[str] = []
    newest = frozenset[GridArray]()
    for kept in beside:
        low, high = kept.statement.extent(Z)
        vectors = _Vectors(march.stage.expressions, dtype, kept.body.named, kept, False, newest)
        test = f"if ({_takes_row(kept)} && takes_vector(b, z, {low}, {high}))"
        lines += [_new_values(kept.body), *block(test, _computed(march, vectors, kept.body))]
        stores += block(test, _stored(vectors, kept.body, kept.edge))
        newest |= kept.body.values.keys()
    ends = [end for kept in beside for end in kept.statement.extent(Z)]
    yield from block(f"EACH_VECTOR_LEFT(updates, {min(ends)}, {max(ends)})", [*lines, *stores])


def _along_a_row(march: March, rows: Rows, dtype: str) -> Iterator[str]:
    low, high = rows.statement.extent(Z)
    yield f"long z = ROUND_DOWN(b.lo[2]{plus(low)}, W);"
    end = f"b.hi[2]{plus(high)}"
    vectors = _Vectors(march.stage.expressions, dtype, (), rows)
    for load, name in _carried(rows, dtype).items():
        yield f"START_CARRYING({name}, {vectors.loader(load)}, {vectors.address(load)});"
    general = [*_vector(march, rows, rows.body, dtype, rows.edge, rows.after)]
    if not rows.inner_body:
        yield from block(f"for (; z < {end}; z += W)", general)
        return
    tests = [f"{_across_rows(load)} == {value:g}" for load, value in _conditions([rows], [X, Y])]
    yield "int crosses = !is_left_over && inside.lo < inside.hi;"
    if tests:
        yield f"EACH_PLANE crosses &= {' && '.join(tests)};"
    yield from (f"crosses &= !{_meets(face)};" for face in rows.after if face.axis != Z)
    yield from block(
        f"for (long stop = crosses ? inside.lo : {end};; stop = {end}, crosses = 0)",
        [
            *block("for (; z < stop; z += W)", general),
            "if (!crosses) break;",
            *block(
                "for (; z < inside.hi; z += W)",
                _vector(march, rows, rows.inner_body, dtype, "spare"),
            ),
        ],
    )


def _vector(
    march: March, rows: Rows, body: Body, dtype: str, edge: str, faces: Sequence[Face] = ()
) -> Iterator[str]:
    """All the planes' loads come before any store, so that the planes share them."""
    carried = _carried(rows, dtype)
    vectors = _Vectors(march.stage.expressions, dtype, (), rows, bool(faces), carried=carried)
    yield from (f"PIN({array});" for array in rows.arrays if faces)
    for load, name in carried.items():
        yield f"CARRY({name}, {vectors.loader(load)}, {vectors.address(load)});"
    yield _new_values(body)
    yield from _computed(march, vectors, body)
    for face in faces:
        yield from block(f"if ({_meets(face)})", _face(face, rows, dtype))
    yield from _stored(vectors, body, edge)


def _carried(rows: Rows, dtype: str) -> dict[Load, str]:
    """The rows of 16-bit values that are shuffled, with the names of their converted vectors."""
    shuffled = {Load(array, (dx, dy, 0)) for array, (dx, dy, _) in rows.shuffled}
    narrow = (load for load in shuffled if stored_as(load.array, dtype) != "real")
    return {load: f"carried{n}" for n, load in enumerate(sorted(narrow, key=str))}


def _new_values(body: Body) -> str:
    return f"vec {', '.join(f'new_{array}[JAM]' for array in body.values)};"


def _computed(march: March, vectors: "_Vectors", body: Body) -> Iterator[str]:
    def in_form(form: Body) -> Iterator[str]:
        own = replace(vectors, named=form.named)
        lines = [f"PREFETCH_FLAG({own.address(x)}, {x.offset[Z]});" for x in form.flag_ends]
        lines += own.definitions()
        lines += [f"new_{array}[j] = {own.vector(root)};" for array, root in form.values.items()]
        return block("EACH_PLANE", lines)

    rows = vectors.rows
    lines = [
        f"PREFETCH{'_STREAMED' * (load.array in rows.streamed)}({vectors.address(load)});"
        if march.has_whole_rows
        else f"PREFETCH_ACROSS({vectors.address(load)}, {strides_of(load.array)[Y]});"
        for load in rows.prefetches
    ]
    lines += [f"PREFETCH_NEAR({vectors.address(load)});" for load in rows.leading_rows]
    yield from block("EACH_PLANE", lines) if lines else ()
    yield from _by_stratum(body, in_form)


def _stored(vectors: "_Vectors", body: Body, edge: str) -> Iterator[str]:
    in_rings = {array for ring in vectors.rows.rings for array in ring.arrays}
    for array in (a for a in body.values if a.role != ArrayRole.KEPT or a in in_rings):
        value = f"new_{array}[j]"
        if array.role != ArrayRole.KEPT and edge == "mask":
            value = f"within(b.lo[2] - z, b.hi[2] - z, {value}, {vectors.at(Load(array, HERE))})"
        elif array.role != ArrayRole.KEPT and edge == "clear":
            value = f"first_lanes({value}, b.hi[2] - z)"
        is_streamed = array in vectors.rows.streamed and edge != "mask"
        yield f"EACH_PLANE {vectors.store(array, value, is_streamed)}"


def _face(face: Face, update: Rows, dtype: str) -> Iterator[str]:
    """Its pointers are found only here, so that they take no registers from the other points."""
    expressions, values, span = face.stage.expressions, face.body.values, _span(face)
    yield from _scalars_and_profiles(expressions, values.values())
    laid_like = {array.region: array for array in face.arrays}
    for array in face.arrays:
        kind = stored_as(array, dtype)
        in_slab = f"SLAB_ROW({kind}, {array}, {laid_like[array.region]});"
        yield in_slab if array.is_slab else f"GRID_ROW({kind}, {array});"
    touched = {*face.stage.reads, *values} - face.in_registers
    yield from (f"PIN({array});" for array in sorted(touched, key=str))
    rows = replace(update, shuffled=face.shuffled)

    def computed(form: Body) -> Iterator[str]:
        vectors = _Vectors(expressions, dtype, form.named, rows, True, face.in_registers)
        lines = [
            f"PREFETCH_PLANES({vectors.address(load)}, {strides_of(load.array)[X]});"
            for load in face.prefetches
        ]
        lines += vectors.definitions()
        for array, root in form.values.items():
            place, value = vectors.load(expressions.load(array)), vectors.vector(root)
            if face.axis == Z:
                value = f"within({span}.lo - z, {span}.hi - z, {value}, {place})"
            elif array not in face.in_registers:
                value = f"first_lanes({value}, b.hi[2] - z)"
            lines.append(vectors.store(array, value))
        return block("EACH_PLANE" + f" if (meets({span}, x + j, 1))" * (face.axis == X), lines)

    yield from _by_stratum(face.body, computed)


def _by_stratum(body: Body, computed: Callable[[Body], Iterator[str]]) -> Iterator[str]:
    for flag, value, form in body.strata:
        test = f"if (STRATUM(ARRAY_{strata_of(flag)}) == {value:g})"
        yield from block(test, _by_stratum(form, computed))
        yield "else"
    yield from computed(body)


def _span(face: Face) -> str:
    return f"face_{face.stage.name}"


def _meets(face: Face) -> str:
    """The C that tells whether any of the points at hand lies in a face."""
    return f"meets({_span(face)}, {('x, jam', 'y, 1', 'z, W')[face.axis]})"


def _conditions(loops: Sequence[Rows], axes: Sequence[int]) -> list[tuple[Load, float | None]]:
    found = {k: v for rows in loops if rows.interior for k, v in rows.interior.conditions.items()}
    return [(load, value) for load, value in found.items() if load.array.axis in axes]


def _level(array: GridArray, value: float | None) -> str:
    return f"PROFILE(ARRAY_{array})[middle(b)]" if value is None else f"{value:g}"


def _ring_start(march: March, ring: Ring | None) -> str:
    """The row at which a ring starts. For None, the row at which the last ring ends."""
    earlier = march.rings[: march.rings.index(ring)] if ring else march.rings
    sizes = (
        f"{len(r.arrays) * r.cycle}"
        if r.cycle
        else f"RING_ROWS({_ring_shape(march, r)})" + " + ROWS_TO_DRIFT" * r.drifts
        for r in earlier
    )
    return " + ".join(sizes) or "0"


def _ring_shape(march: March, ring: Ring) -> str:
    above, below = ring.rows
    return f"{len(ring.arrays)}, {march.depth}{plus(ring.planes - 1)}, {above}, {below}"


@dataclass
class _Vectors(Arithmetic):
    """What is the same all along a row stays a scalar."""

    rows: Rows
    is_pinned: bool = False
    in_registers: frozenset[GridArray] = frozenset()
    carried: Mapping[Load, str] = field(default_factory=dict)

    def definitions(self) -> list[str]:
        return [self.definition(n, "real" if self.is_scalar(n) else "vec") for n in self.named]

    def is_scalar(self, number: int) -> bool:
        return not self.expressions.varies(number)

    def vector(self, number: int) -> str:
        return f"SPLAT({self.text(number)})" if self.is_scalar(number) else self.text(number)

    def address(self, load: Load) -> str:
        array, (dx, dy, dz) = load
        if array.axis == Z:
            return f"{array} + z{plus(dz)}"
        if array.role != ArrayRole.KEPT:
            sx, sy = strides_of(array)
            start = f"{array}_here" if self.is_pinned else f"{array} + z"
            return f"{start} + {_in_brackets('j', dx)}*{sx}{plus(dy, sy)}{plus(dz)}"
        ring = next(ring for ring in self.rows.rings if array in ring.arrays)
        first, row = ring.arrays[0], _in_brackets("y", dy)
        if ring.cycle:
            start, row = f"{first}_rows", f"({row} & {ring.cycle - 1})"
        else:
            held = self.rows.rings[ring]
            start = f"{first}_planes[j{plus((dx - held.start) % len(held))}]"
            start += plus(-dx * ring.drifts, "DRIFT")
        within_row = plus(ring.arrays.index(array), "PITCH") + plus(dz)
        return f"{start} + z + {row}*{len(ring.arrays)}L*PITCH{within_row}"

    def load(self, number: int) -> str:
        (load,) = self.expressions.loads([number])
        array, (dx, dy, dz) = load
        if array.axis in (X, Y):
            return _across_rows(load)
        if array in self.in_registers and load.offset == HERE:
            return f"new_{array}[j]"
        text = self.at(load)
        if load in self.rows.shuffled:
            text = f"BESIDE({self.loader(load)}, {self.address(Load(array, (dx, dy, 0)))}, {dz})"
        for (other, (plane, row, _)), name in self.carried.items():
            if (other, row) == (array, dy) and (plane == dx or self.rows.jams):
                text = f"CARRIED({name}, j{plus(dx - plane)}, {dz}, {text})"
        return text

    def loader(self, load: Load) -> str:
        return _LOADS[stored_as(load.array, self.dtype)]

    def at(self, load: Load) -> str:
        return f"{self.loader(load)}({self.address(load)})"

    def store(self, array: GridArray, value: str, is_streamed: bool = False) -> str:
        if array in self.in_registers:
            return f"new_{array}[j] = {value};"
        place = self.address(Load(array, HERE))
        if stored_as(array, self.dtype) == "wave":
            return f"SET_WAVE({place}, {value});"
        return f"STREAM({place}, {value});" if is_streamed else f"AT({place}) = {value};"

    def call(self, number: int) -> str:
        if self.is_scalar(number):
            return super().call(number)
        node = self.expressions[number]
        operands = ", ".join(map(self.vector, node.operands))
        if node.op == "max":
            return f"vec_max({operands})"
        return f"EACH({node.op}{self._suffix}, {operands})"


def _across_rows(load: Load) -> str:
    """The C for a load of a profile along x or y."""
    return f"{load.array}[{'x + j' if load.array.axis == X else 'y'}{plus(sum(load.offset))}]"


def _in_brackets(index: str, offset: int) -> str:
    return f"({index}{plus(offset)})" if offset else index
