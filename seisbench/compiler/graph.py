"""The step graph: what each time loop of an operator computes, in what order, and from what."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeVar

from seisbench.compiler.arrays import WHOLE_AXIS, WHOLE_GRID, ArrayRole, GridArray, Margins, Region
from seisbench.compiler.expressions import HERE, Expressions, Offset, added
from seisbench.errors import InputError

T = TypeVar("T")

Values = Mapping[GridArray, int]
"""For each array, the node that gives its new value."""
Reads = Mapping[GridArray, frozenset[Offset]]
Unit = tuple[tuple[GridArray, int], ...]
"""A product of arrays' scales, each with its power."""


@dataclass(frozen=True)
class Statement:
    """Values that are all computed before any is stored."""

    values: Values
    points: frozenset[Offset]
    """The offsets at which its values are needed for its stage to update one point."""

    def extent(self, axis: int) -> tuple[int, int]:
        along = [point[axis] for point in self.points]
        return min(along), max(along)


@dataclass(frozen=True)
class Stage:
    """One pass over a region: the values that it keeps, and then its update."""

    name: str
    expressions: Expressions
    kept: tuple[Statement, ...]
    update: Statement
    region: Region
    reads: Reads
    """The grid-sized arrays that it reads, directly or through what it keeps, and where."""
    before: tuple["Stage", ...] = ()
    """The faces at the ends of rows that are folded into it, and done before each row."""
    after: tuple["Stage", ...] = ()
    """The faces that are folded into it, and done at each of their points after its update."""

    @property
    def faces(self) -> tuple["Stage", ...]:
        return (*self.before, *self.after)

    @cached_property
    def parts(self) -> tuple["Stage", ...]:
        """The stages without faces that do the same, one after another."""
        return (*self.before, replace(self, before=(), after=()), *self.after)

    @property
    def face_axis(self) -> int | None:
        """The axis along which its region is cut, if there is just one."""
        cut = [axis for axis, span in enumerate(self.region) if span != WHOLE_AXIS]
        return cut[0] if len(cut) == 1 else None

    @property
    def written(self) -> list[GridArray]:
        """The arrays that it or its faces write."""
        return list(dict.fromkeys(a for part in self.parts for a in part.update.values))

    @cached_property
    def reads_with_faces(self) -> Reads:
        found: dict[GridArray, frozenset[Offset]] = defaultdict(frozenset)
        for part in self.parts:
            for array, offsets in part.reads.items():
                found[array] |= offsets
        return dict(found)

    @property
    def statements(self) -> tuple[Statement, ...]:
        return (*self.kept, self.update)

    @property
    def roots(self) -> list[int]:
        return [root for statement in self.statements for root in statement.values.values()]

    @property
    def arrays(self) -> set[GridArray]:
        """The arrays that it or its faces read or write, apart from its kept values."""
        roots = (root for part in self.parts for root in part.roots)
        loaded = (load.array for load in self.expressions.loads(roots))
        return {array for array in (*loaded, *self.written) if array.role != ArrayRole.KEPT}

    @cached_property
    def flops(self) -> int:
        return sum(self.expressions.flops(each.values.values()) for each in self.statements)

    @property
    def streams(self) -> int:
        """Arrays read, plus arrays written, if its kept values never go to memory."""
        return len(self.reads) + len(self.update.values)

    @property
    def streams_apart(self) -> int:
        """Arrays read, plus arrays written, if each statement is a kernel of its own.

        Kept values then go through memory, and count.
        """
        count = 0
        for each in self.statements:
            loads = self.expressions.loads(each.values.values())
            count += len({load.array for load in loads if load.array.axis is None})
            count += len(each.values)
        return count

    def giving(self, values: Values) -> "Stage":
        """The stage with other new values. It keeps only what those need."""
        keepable = [statement.values for statement in self.kept]
        return make_stage(self.name, self.expressions, values, keepable, self.region)

    def only(self, arrays: Collection[GridArray]) -> "Stage":
        """The stage and its faces, as far as they write these arrays."""

        def narrowed(part: Stage) -> Stage:
            return part.giving({a: root for a, root in part.update.values.items() if a in arrays})

        before, after = (
            tuple(face for face in map(narrowed, faces) if face.update.values)
            for faces in (self.before, self.after)
        )
        return replace(narrowed(self), before=before, after=after)

    def reach(self, profiles_too: bool = False) -> int:
        """The depth of halo that it needs, if each statement is computed on a whole box."""
        return max(
            (
                abs(end + load.offset[axis])
                for each in self.statements
                for load in self.expressions.loads(each.values.values())
                if profiles_too or load.array.axis is None
                for axis in range(3)
                for end in each.extent(axis)
            ),
            default=0,
        )


@dataclass(frozen=True)
class Port:
    """One tap, between an array and a kind of trace."""

    trace: str
    array: GridArray
    taps: Literal["source", "receivers", "adjoint_sources", "adjoint_receiver"]
    """The equation's method that gives the tap."""
    number: int
    """Which it is, of that method's taps for this trace and this array."""
    into_grid: bool
    scale: GridArray | None
    """The coefficient that weighs it."""
    reach: Margins
    """How far a point's nodes lie from its cell, which is the node at or before its position."""


@dataclass(frozen=True)
class Swap:
    """A wavefield's new values have overwritten its earlier level, so the two change places."""

    array: GridArray


@dataclass(frozen=True)
class Recall:
    """From here on, the memos are those of this step in the gradient's history."""


@dataclass(frozen=True)
class Fetch:
    """Fills halos that the solver itself goes on to read."""

    reads: Reads


Item = Stage | Port | Swap | Recall | Fetch


@dataclass(frozen=True)
class TimeLoop:
    body: tuple[Item, ...]
    backwards: bool = False

    @property
    def stages(self) -> list[Stage]:
        return [item for item in self.body if isinstance(item, Stage)]


@dataclass(frozen=True)
class StepGraph:
    loops: Mapping[str, TimeLoop]
    ndim: int
    dtype: str
    """As `--dtype` gives it."""
    halo: int
    factors: tuple[Unit, ...] = ()
    """What the scalars stand for that `scaling.py` has put into its stages."""

    @cached_property
    def stages(self) -> list[Stage]:
        return self._all(Stage)

    @cached_property
    def ports(self) -> list[Port]:
        return list(dict.fromkeys(self._all(Port)))

    @cached_property
    def arrays(self) -> tuple[GridArray, ...]:
        found = {array for stage in self.stages for array in stage.arrays}
        found.update(array for port in self.ports for array in (port.array, port.scale) if array)
        found.update(a for swap in self._all(Swap) for a in (swap.array, swap.array.earlier()))
        return tuple(sorted(found, key=str))

    @cached_property
    def kept(self) -> tuple[GridArray, ...]:
        """The kept values of all stages, for a back end that holds them in grid-sized arrays."""
        found = {array for stage in self.stages for each in stage.kept for array in each.values}
        return tuple(sorted(found, key=str))

    def arrays_of(self, *roles: ArrayRole) -> list[GridArray]:
        return [array for array in self.arrays if array.role in roles]

    def _all(self, kind: type[T]) -> list[T]:
        items = (item for loop in self.loops.values() for item in loop.body)
        return [item for item in items if isinstance(item, kind)]


def make_stage(
    name: str,
    expressions: Expressions,
    values: Values,
    keepable: Sequence[Values],
    region: Region = WHOLE_GRID,
) -> Stage:
    """The stage that gives arrays these values.

    Each group of `keepable` may read the groups before it. Only the values that are used are kept.
    """
    reads: dict[GridArray, set[Offset]] = defaultdict(set)

    def follow(root: int, points: set[Offset]) -> None:
        for array, offset in expressions.loads([root]):
            if array.axis is None:
                reads[array].update(added(point, offset) for point in points)

    for root in values.values():
        follow(root, {HERE})
    kept: list[Statement] = []
    for group in reversed(keepable):
        wanted = {array: reads.pop(array) for array in group if array in reads}
        for array, points in wanted.items():
            follow(group[array], points)
        kept[:0] = _statements(expressions, group, wanted)
    for array in values:
        if reads.get(array, set()) - {HERE}:
            raise InputError(
                f"one update both changes {array.name} in place and reads its neighbours",
                "split it in two",
            )
    frozen = {array: frozenset(reads[array]) for array in sorted(reads, key=str)}
    update = Statement(values, frozenset([HERE]))
    return Stage(name, expressions, tuple(kept), update, region, frozen)


def _statements(
    expressions: Expressions, group: Values, wanted: Mapping[GridArray, set[Offset]]
) -> list[Statement]:
    """A statement is computed wherever any of its values is needed.

    A value that reads other kept values could not be, as those are there only where it is needed.
    So it shares a statement only with values that are needed at the same points.
    """
    everywhere = frozenset().union(*wanted.values())
    by_points: dict[frozenset[Offset], dict[GridArray, int]] = defaultdict(dict)
    for array, points in wanted.items():
        is_nested = any(a.role == ArrayRole.KEPT for a, _ in expressions.loads([group[array]]))
        by_points[frozenset(points) if is_nested else everywhere][array] = group[array]
    return [Statement(values, points) for points, values in by_points.items()]


def components(stage: Stage) -> list[Stage]:
    """A wide stage in parts that can be computed one after another.

    New values stay together if they share a derivative, or one needs the other's old value. Where
    values are kept, so do those that share a coefficient's neighbours, as TTI's share its axis.
    """
    groups: list[tuple[list[GridArray], set[object]]] = []
    written = stage.written
    for array in written:
        alone = stage.only([array])
        loads = stage.expressions.loads(r for p in alone.parts for r in p.update.values.values())
        about = (x for x in loads if x.array.axis is None and x.offset != HERE)
        ties: set[object] = {x for x in about if x.array.needs_exchange or stage.kept}
        ties |= {array} | (alone.reads_with_faces.keys() & written)
        tied = [group for group in groups if group[1] & ties]
        groups = [group for group in groups if group not in tied]
        members = [array, *(member for group in tied for member in group[0])]
        groups.append((members, ties.union(*(group[1] for group in tied))))
    parts = [stage.only(members) for members, _ in groups]
    # A face needs a loop over the whole grid to lie in.
    if not all(part.update.values for part in parts):
        return [stage]
    return _without_pointwise(stage, parts)


def _without_pointwise(stage: Stage, parts: list[Stage]) -> list[Stage]:
    """A part with no stencil, such as an image, joins the one that reads most of its arrays.

    By itself it would only take them from memory again.
    """
    for part in parts:
        others = [other for other in parts if other is not part]
        if not others or any(offsets != {HERE} for offsets in part.reads.values()):
            continue
        host = max(others, key=lambda other: len(other.reads.keys() & part.reads.keys()))
        if host.reads.keys() & part.reads.keys():
            joined = stage.only([*host.written, *part.written])
            return _without_pointwise(stage, [joined if o is host else o for o in others])
    return parts
