"""The pass that decides how a block of one stage is updated, a few planes at a time.

What the stage keeps is computed just far enough ahead in x, into a ring of planes, so it never
leaves the cache and is computed twice only at the block's edges. Each statement has a loop of its
own, unless `fusing.py` can make them one.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from seisbench.backends.c_text import worth_naming
from seisbench.backends.vector.fusing import fused, one_loop
from seisbench.backends.vector.splitting import sharing_rings
from seisbench.backends.vector.strata import USUAL_VALUES, flags_in, in_stratum
from seisbench.backends.vector.weights import with_weights_folded
from seisbench.compiler.arrays import WHOLE_AXIS, WHOLE_GRID, ArrayRole, GridArray
from seisbench.compiler.expressions import HERE, Expressions, Load, Offset, added
from seisbench.compiler.graph import Stage, Statement, StepGraph, TimeLoop, Values
from seisbench.physics.equation import WaveEquation
from seisbench.planning.axes import X, Y, Z, kernel_axes

Plateaus = Mapping[GridArray, float | None]
"""Each profile's value inside the absorbing layer: 0, 1, or None for any other constant."""

_LOADS_WORTH_SHUFFLES = 3
_MOST_LOADS_TO_JAM = 64
_REGISTERS_FOR_POINTERS = 16
_ENDS_OF_A_STENCIL = ((X, max), (Y, min), (Y, max), (Z, min), (Z, max))

Edge = Literal["spare", "clear", "mask"]


@dataclass(frozen=True)
class Interior:
    """A statement's cheaper form for the points inside the absorbing layer. It has no faces."""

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


@dataclass(frozen=True)
class Ring:
    arrays: tuple[GridArray, ...]
    """Their rows alternate, so that they share a pointer."""
    planes: int
    """How many it holds, with a jam of 1. In a fused loop, the newest may overwrite the oldest."""
    rows: tuple[int, int]
    """How far its planes go beyond the block, before and after it in y."""
    cycle: int | None
    """If it need hold only its last few rows, how many. That is a power of two."""
    drifts: bool
    """Whether each new plane is stored a little earlier along z than the one that it overwrites."""


class Body(NamedTuple):
    values: Values
    named: tuple[int, ...]
    strata: Sequence[tuple[GridArray, float, "Body"]]
    """Its cheaper forms, each for the depths at which a flag has some value."""
    flag_ends: Sequence[Load]
    """How far it reads flags. It needs only a few lines of each row, so no stream brings those."""


@dataclass(frozen=True)
class Face:
    """A stage on a face, within the rows of the update that it is folded into."""

    stage: Stage
    axis: int
    arrays: tuple[GridArray, ...]
    """The grid-sized arrays and slabs that it touches, and the update does not."""
    prefetches: tuple[Load, ...]
    shuffled: frozenset[Load]
    body: Body
    in_registers: frozenset[GridArray]
    """The update's new values, which it reads and changes before they are stored."""


@dataclass(frozen=True)
class Rows:
    """One statement, on the rows of a few planes."""

    statement: Statement
    arrays: tuple[GridArray, ...]
    """The grid-sized arrays that it touches."""
    rings: dict[Ring, range]
    """The planes of each ring that it touches, by their distance in x."""
    prefetches: tuple[Load, ...]
    """The rows that come from memory."""
    leading_rows: tuple[Load, ...]
    """Other rows that a stencil along y reaches first. At a block's edge, they are not in cache."""
    shuffled: frozenset[Load]
    """The loads along a row that are put together from whole vectors."""
    streamed: frozenset[GridArray]
    """The arrays that it writes with non-temporal stores, which bypass the caches."""
    jams: bool
    """Whether to jam it: to compute several planes at once, so that they share their loads."""
    body: Body
    interior: Interior | None
    inner_body: Body | None
    edge: Edge
    """What becomes of the lanes beyond a row's end. A ring has room to spare for them. On the
    grid they are stored as zeros, or, where a region ends within the row, not at all.
    """
    before: tuple[Face, ...]
    after: tuple[Face, ...]
    kept: tuple["Rows", ...] = ()
    """In a fused stage, what it keeps. These compute, row by row, what the update does not."""

    @property
    def loops(self) -> tuple["Rows", ...]:
        return (*self.kept, self)

    @property
    def all_arrays(self) -> list[GridArray]:
        return sorted({array for each in self.loops for array in each.arrays}, key=str)

    def extent(self, axis: int) -> tuple[int, int]:
        lows, highs = zip(*(each.statement.extent(axis) for each in self.loops), strict=True)
        return min(lows), max(highs)

    @property
    def is_crowded(self) -> bool:
        """Each array and each plane of a ring needs a pointer of its own."""
        return len(self.arrays) + sum(map(len, self.rings.values())) > _REGISTERS_FOR_POINTERS


@dataclass(frozen=True)
class March:
    stage: Stage
    lead: int
    """How many planes before the block the first statement must start."""
    depth: str
    """The C for how many planes each statement takes in its turn."""
    rings: tuple[Ring, ...]
    rows: tuple[Rows, ...]

    @property
    def is_fused(self) -> bool:
        return any(each.kept for each in self.rows)

    @property
    def has_whole_rows(self) -> bool:
        return self.stage.region[Z] == WHOLE_AXIS


class _Touch(NamedTuple):
    """A load or a store, ordered so that the greatest is the first to reach a new row of memory."""

    plane: int
    earliness: int
    dx: int
    dy: int


def march(
    stage: Stage, plateaus: Plateaus, read_much_later: frozenset[GridArray], in_one_loop: bool
) -> March:
    depth = "1" if takes_single_planes(stage, in_one_loop) else "JAM"
    stage = with_weights_folded(stage)
    moved = fused(stage) if in_one_loop else None
    stage = with_weights_folded(moved) if moved else stage
    together = one_loop(stage) if moved else None
    rings = _rings(stage, together)
    # A region has few points, so further forms of its loops would mostly cost time to compile.
    everywhere = stage.region == WHOLE_GRID
    on_grid: Edge = "clear" if stage.region[Z] == WHOLE_AXIS else "mask"

    def rows(statement: Statement, part: Stage | None, prefetches: Collection[Load]) -> Rows:
        """`part` is what it updates, or None if it only keeps values."""
        touched = touches(stage, statement)
        arrays = tuple(sorted({a for a, _ in touched if a.role != ArrayRole.KEPT}, key=str))
        before, after = (part.before, part.after) if part else ((), ())
        inside = interior(stage.expressions, statement.values, plateaus) if everywhere else None
        if after and not inside:
            inside = Interior(statement.values, {})
        worth_a_jam = depth == "JAM" and (everywhere or any(at[X] for _, at in touched))
        return Rows(
            statement,
            arrays,
            rings={r: range(1 - r.planes, 1) for r in rings} if together else _held(rings, touched),
            prefetches=tuple(load for load in prefetches if not load.array.is_flag),
            leading_rows=tuple(x for x in _leading_rows(touched) if x not in prefetches),
            shuffled=_shuffled(touched),
            streamed=read_much_later.intersection(statement.values),
            jams=worth_a_jam and len(set(touched)) <= _MOST_LOADS_TO_JAM,
            body=_body(stage, statement.values),
            interior=inside,
            inner_body=_body(stage, inside.values) if inside else None,
            edge=on_grid if part else "spare",
            before=tuple(_face(face, arrays, ()) for face in before),
            after=tuple(_face(face, arrays, statement.values) for face in after),
        )

    lead = max(high - low for low, high in (each.extent(X) for each in stage.statements))
    if together:
        kept = tuple(rows(each, None, _first_touches(stage, [each])) for each in stage.kept)
        update = rows(together, stage, _first_touches(stage, [together]))
        return March(stage, lead, depth, rings, (replace(update, kept=kept),))
    loops: list[tuple[Statement, Stage | None]] = [(each, None) for each in stage.kept]
    loops += [(part.update, part) for part in sharing_rings(stage)]
    first_touches = _first_touches(stage, [statement for statement, _ in loops]).items()
    each_loop = (
        rows(statement, part, [load for load, where in first_touches if where == place])
        for place, (statement, part) in enumerate(loops)
    )
    return March(stage, lead, depth, rings, tuple(each_loop))


def takes_single_planes(stage: Stage, in_one_loop: bool) -> bool:
    """Where the update is too wide to jam, more planes at a time would only deepen the rings."""
    if not stage.kept:
        return False
    widths = (len(set(touches(stage, part.update))) for part in sharing_rings(stage))
    return bool(in_one_loop and fused(stage)) or min(widths) > _MOST_LOADS_TO_JAM


def _face(stage: Stage, at_hand: Collection[GridArray], in_registers: Iterable[GridArray]) -> Face:
    assert stage.face_axis is not None
    own = [load for load in _first_touches(stage, [stage.update]) if load.array not in at_hand]
    return Face(
        stage,
        stage.face_axis,
        arrays=tuple(load.array for load in own),
        prefetches=tuple(own),
        shuffled=_shuffled(touches(stage, stage.update)),
        body=_body(stage, stage.update.values),
        in_registers=frozenset(in_registers),
    )


def history_written(loop: TimeLoop) -> frozenset[GridArray]:
    """The memos that a time loop writes for another one to read."""
    written = {array for stage in loop.stages for array in stage.update.values}
    read = {array for stage in loop.stages for array in stage.reads}
    read |= {a for s in loop.stages for a in s.reads_with_faces if a not in s.update.values}
    return frozenset(array for array in written - read if array.role == ArrayRole.MEMO)


def _body(stage: Stage, values: Values) -> Body:
    expressions, strata, ends = stage.expressions, [], []
    for flag in flags_in(expressions, values):
        for value in USUAL_VALUES:
            strata.append((flag, value, _body(stage, in_stratum(expressions, values, flag, value))))
        loads = [load for load in expressions.loads(values.values()) if load.array == flag]
        ends += [end(loads, key=lambda x: x.offset[a]) for a, end in _ENDS_OF_A_STENCIL]
    return Body(values, worth_naming(expressions, values), strata, [*dict.fromkeys(ends)])


def _leading_rows(loads: list[Load]) -> list[Load]:
    rows: dict[tuple[GridArray, int], set[int]] = defaultdict(set)
    for array, (dx, dy, _) in loads:
        if array.role != ArrayRole.KEPT and not array.is_flag:
            rows[array, dx].add(dy)
    stencils = ((a, dx, max(dy)) for (a, dx), dy in rows.items() if len(dy) > 2 and max(dy) > 0)
    return [Load(array, (dx, dy, 0)) for array, dx, dy in stencils]


def _shuffled(loads: list[Load]) -> frozenset[Load]:
    askew = {load for load in loads if load.offset[Z]}
    in_row = Counter((array, offset[:Z]) for array, offset in askew)
    return frozenset(x for x in askew if in_row[x.array, x.offset[:Z]] >= _LOADS_WORTH_SHUFFLES)


def touches(stage: Stage, statement: Statement) -> list[Load]:
    loads = stage.expressions.loads(statement.values.values())
    stores = (Load(array, HERE) for array in statement.values)
    return [load for load in (*loads, *stores) if load.array.axis is None]


def _rings(stage: Stage, together: Statement | None) -> tuple[Ring, ...]:
    """`together` is a fused stage's one loop. A value that it uses only at once needs no ring."""
    reads: dict[GridArray, list[Offset]] = defaultdict(list)
    for reader in stage.statements:
        for array, offset in stage.expressions.loads(reader.values.values()):
            reads[array].append(added(offset, (reader.extent(X)[1], 0, 0)))
    rings: list[Ring] = []
    for maker in stage.kept:
        alike: dict[Ring, list[GridArray]] = defaultdict(list)
        for array in maker.values:
            planes = maker.extent(X)[1] - min(reads[array])[X] + 1
            ring = Ring((), planes, maker.extent(Y), cycle=None, drifts=False)
            is_beside = together is not None and array in together.values
            if not is_beside or set(reads[array]) != {HERE}:
                alike[_shrunk(ring, reads[array], is_beside) if together else ring].append(array)
        rings += (replace(ring, arrays=tuple(arrays)) for ring, arrays in alike.items())
    return tuple(rings)


def _shrunk(ring: Ring, reads: list[Offset], is_beside: bool) -> Ring:
    """A fused loop's ring. Each row that it need not touch is one less to fetch into the cache.

    `is_beside` says that its values are computed vector by vector beside the update.
    """
    oldest, first_row, _ = min(reads)
    if ring.planes == 1:
        return replace(ring, cycle=2 ** (-first_row).bit_length())
    if not is_beside or first_row < 0:
        return ring
    drifts = any(at[:Z] == (oldest, 0) and at[Z] for at in reads)
    if drifts and ring.planes > 2:
        return ring
    return replace(ring, planes=ring.planes - 1, drifts=drifts)


def _held(rings: Iterable[Ring], loads: list[Load]) -> dict[Ring, range]:
    planes = {ring: [at[X] for array, at in loads if array in ring.arrays] for ring in rings}
    return {ring: range(min(dx), max(dx) + 1) for ring, dx in planes.items() if dx}


def _first_touches(stage: Stage, statements: list[Statement]) -> dict[Load, int]:
    """For each array, where it is first touched, and the place of the statement that does it."""
    first: dict[GridArray, _Touch] = {}
    for place, statement in enumerate(statements):
        for array, (dx, dy, _) in touches(stage, statement):
            if array.role != ArrayRole.KEPT:
                touch = _Touch(statement.extent(X)[1] + dx, -place, dx, dy)
                first[array] = max(touch, first.get(array, touch))
    in_order = ((array, first[array]) for array in sorted(first, key=str))
    return {Load(array, (touch.dx, touch.dy, 0)): -touch.earliness for array, touch in in_order}
