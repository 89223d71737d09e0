"""The pass that turns several steps into one pass over memory.

A tile is the steps' stages and ports in their usual order, as phases. A block of the grid takes all
the phases before the next block takes any. Each phase does so on the block moved back a little
along x and y: by its lag. All that it reads has then been written, and all that it overwrites has
been read, so the arrays are still updated in place. The steps need not be of one time loop, so a
gradient's tiles run across its snapshots. A phase that `trails` takes turns with the one before it,
on slices of the block.
"""

import itertools
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from seisbench.compiler.arrays import NO_MARGINS, WHOLE_GRID, ArrayRole, GridArray, Margins
from seisbench.compiler.calls import loops_of_call
from seisbench.compiler.expressions import HERE, Offset, added
from seisbench.compiler.graph import (
    Port,
    Reads,
    Recall,
    Stage,
    StepGraph,
    Swap,
    TimeLoop,
    make_stage,
)
from seisbench.planning.axes import X, Y
from seisbench.planning.layout import bytes_a_value


class Slot(NamedTuple):
    """A piece of memory, known by the array that it holds when the tile starts.

    The certificate unrolls steps with code of its own, so that it cannot share a fault with this.
    """

    array: GridArray
    in_history: int | None = None


@dataclass(frozen=True)
class Phase:
    item: Stage | Port | Swap | Recall
    step: int
    """The step that it belongs to, counted from the tile's first step."""
    lag: tuple[int, int] = (0, 0)
    lead: tuple[int, int] = (0, 0)
    """The counterpart of the lag in the other direction.

    The borders between threads move forward by it, so that no thread needs the work of a thread
    before it.
    """
    beyond: Margins = NO_MARGINS
    """How far into its halos a rank computes, so that later phases need no exchange."""

    @property
    def trails(self) -> bool:
        """Whether it follows the phase before it a few planes behind, and not a whole block.

        A stage without a stencil does little but wait for its arrays, unless they were just used.
        """
        stage = self.item
        return isinstance(stage, Stage) and stage.region == WHOLE_GRID and not stage.reach()


class SlotUse(NamedTuple):
    """What all the phases of one block touch of one slot."""

    spread: tuple[int, int]
    """How much larger than the block that is, along x and y."""
    streams: int
    """Its trips through memory: one if it is read from there, plus one if it is written there.

    Each counts by the array's `width_of`.
    """


@dataclass(frozen=True)
class TimeTile:
    steps: int
    phases: tuple[Phase, ...]
    fetches: Reads
    """The halos to fill before it starts."""
    recalled: Reads
    """The halos to fill of each step's memos, where those come from a gradient's history."""
    footprints: tuple[SlotUse, ...]

    @property
    def streams(self) -> int:
        """The grid-sized arrays that it must read from memory, plus those that it writes there."""
        return sum(each.streams for each in self.footprints)

    def ghost_depth(self, axes: Iterable[int]) -> int:
        return max((max(p.beyond[axis]) for axis in axes for p in self.phases), default=0)


class _Access(NamedTuple):
    slot: Hashable
    """A slot, or one step's samples of a kind of trace, to which several ports may add."""
    reach: Margins
    writes: bool


class _Unrolled(NamedTuple):
    item: Stage | Port | Swap | Recall
    step: int
    slots: dict[GridArray, Slot]


def width_of(array: GridArray, dtype: str) -> int:
    """Its bytes a value, over a wavefield's. In mixed, an image is twice as wide."""
    return np.dtype(array.storage(dtype)).itemsize // bytes_a_value(dtype)


def time_tile(loops: Sequence[TimeLoop], dtype: str = "float32") -> TimeTile:
    """The tile that takes a step of each of these loops, in turn."""
    unrolled = list(_unroll(loops))
    accesses = [list(_accesses(each)) for each in unrolled]
    lags, leads = (
        zip(*(_skews(accesses, axis, side) for axis in (X, Y)), strict=True) for side in (1, 0)
    )
    margins, needed = _redundancy(unrolled)
    phases = tuple(
        Phase(each.item, each.step, *more)
        for each, *more in zip(unrolled, lags, leads, margins, strict=True)
    )
    fetches = _corners({slot: each for slot, each in needed.items() if slot.in_history is None})
    recalled = _corners({slot: e for slot, e in needed.items() if slot.in_history is not None})
    footprints = tuple(_footprints(phases, accesses, dtype))
    return TimeTile(len(loops), phases, fetches, recalled, footprints)


class Tiles:
    """A step graph's tiles, each worked out once. `every` is the steps between snapshots.

    A tile is known by the names of its steps' loops, in the order in which it takes them.
    """

    def __init__(self, graph: StepGraph, every: int = 1) -> None:
        self.loops = {name: loop for name, loop in graph.loops.items() if loop.stages}
        self._every, self._dtype = every, graph.dtype
        self._known: dict[tuple[str, ...], TimeTile] = {}

    def of(self, names: tuple[str, ...]) -> TimeTile:
        if names not in self._known:
            self._known[names] = time_tile([self.loops[name] for name in names], self._dtype)
        return self._known[names]

    def of_call(self, loop: str, steps: int, length: int) -> list[tuple[str, ...]]:
        """A call's tiles in turn. They are cut from its earliest step: the latest may be short."""
        names = loops_of_call(loop, steps, self._every)
        way = -1 if self.loops[loop].backwards else 1
        return [tuple(names[n : n + length][::way]) for n in range(0, steps, length)][::way]

    def usual(self, loop: str, length: int) -> list[tuple[TimeTile, float]]:
        """The tiles of a long call, each with its share of them."""
        counts = Counter(self.of_call(loop, math.lcm(length, self._every), length))
        return [(self.of(names), count / counts.total()) for names, count in counts.items()]

    def longest(self, most: int, split_axes: Sequence[int], ghost_depth: int) -> int:
        """The longest tile, up to `most` steps, that the ghosts allow. 0 if they allow none."""

        def is_too_long(steps: int) -> bool:
            tiles = (tile for loop in self.loops for tile, _ in self.usual(loop, steps))
            return any(tile.ghost_depth(split_axes) > ghost_depth for tile in tiles)

        return bisect_left(range(1, most + 1), True, key=is_too_long) if split_axes else most


def _unroll(loops: Sequence[TimeLoop]) -> Iterator[_Unrolled]:
    moved: dict[GridArray, Slot] = {}
    in_history: int | None = None

    def slot(array: GridArray) -> Slot:
        return moved.get(array, Slot(array, in_history if array.role == ArrayRole.MEMO else None))

    for step, item in ((step, item) for step, loop in enumerate(loops) for item in loop.body):
        arrays: Iterable[GridArray] = ()
        match item:
            case Stage():
                arrays = (*item.reads_with_faces, *item.written)
            case Port():
                arrays = (item.array,)
            case Swap():
                newer, older = item.array, item.array.earlier()
                moved[newer], moved[older] = slot(older), slot(newer)
            case Recall():
                in_history = step
            case _:
                continue
        yield _Unrolled(item, step, {array: slot(array) for array in arrays})


def _accesses(each: _Unrolled) -> Iterator[_Access]:
    """What a phase reads and writes. One block reads all the points of a receiver that it holds."""
    item, slots = each.item, each.slots
    if isinstance(item, Stage):
        for part in item.parts:
            reads = _read_round_a_box(part).items()
            yield from (_Access(slots[array], reach, False) for array, reach in reads)
            yield from (_Access(slots[array], NO_MARGINS, True) for array in part.update.values)
    elif isinstance(item, Port) and item.into_grid:
        yield _Access(slots[item.array], NO_MARGINS, True)
    elif isinstance(item, Port):
        yield _Access(slots[item.array], item.reach, False)
        yield _Access((item.trace, each.step), NO_MARGINS, True)


def _read_round_a_box(stage: Stage) -> dict[GridArray, Margins]:
    """How far a stage reads each array beyond a box of points.

    Each statement is computed on a whole box, corners included, as the next block may use all of
    it.
    """
    corners: dict[GridArray, set[Offset]] = defaultdict(set)
    for statement in stage.statements:
        low, high = zip(*map(statement.extent, range(3)), strict=True)
        for array, offset in stage.expressions.loads(statement.values.values()):
            if array in stage.reads:
                corners[array] |= {added(offset, low), added(offset, high)}
    return {array: _reach(offsets) for array, offsets in corners.items()}


def _reach(offsets: Iterable[Offset]) -> Margins:
    return tuple((-min(along), max(along)) for along in zip(HERE, *offsets, strict=True))


def _skews(accesses: list[list[_Access]], axis: int, side: int) -> Iterator[int]:
    """The least lag of each phase for side 1, and the least lead for side 0."""
    written: dict[Hashable, int] = {}
    touched: dict[Hashable, int] = defaultdict(int)
    for each in accesses:
        after_writes = (written[a.slot] + a.reach[axis][side] for a in each if a.slot in written)
        skew = max([0, *after_writes, *(touched[a.slot] for a in each if a.writes)])
        for slot, reach, writes in each:
            touched[slot] = max(touched[slot], skew + reach[axis][1 - side])
            if writes:
                written[slot] = skew
        yield skew


def _redundancy(unrolled: list[_Unrolled]) -> tuple[list[Margins], dict[Slot, Margins]]:
    """How far each phase computes into the halos, and how far each slot's must be fetched.

    Working back from the last phase, each must cover all that the later ones read of it.
    """
    needed: dict[Slot, Margins] = defaultdict(lambda: NO_MARGINS)
    stages = {each.item.name: each.item for each in unrolled if isinstance(each.item, Stage)}
    sources = {part.name: _sources(part) for stage in stages.values() for part in stage.parts}
    margins = []
    for item, _, slots in reversed(unrolled):
        beyond = NO_MARGINS
        for part in reversed(item.parts) if isinstance(item, Stage) else ():
            wanted = {array: needed[slots[array]] for array in part.update.values}
            if part.region == WHOLE_GRID:
                needed.update(dict.fromkeys(map(slots.__getitem__, wanted), NO_MARGINS))
            for written, read, reach in sources[part.name]:
                pairs = zip(wanted[written], reach, strict=True)
                further = tuple((a + c, b + d) for (a, b), (c, d) in pairs)
                needed[slots[read]] = _widest([needed[slots[read]], further])
            beyond = _widest([beyond, *wanted.values()])
        margins.append(beyond)
    return margins[::-1], needed


def _corners(needed: Mapping[Slot, Margins]) -> Reads:
    """The reads that fill these halos."""
    found: dict[GridArray, frozenset[Offset]] = defaultdict(frozenset)
    for slot in sorted(needed, key=str):
        if needed[slot] != NO_MARGINS:
            ends = itertools.product(*((-a, b) for a, b in needed[slot]))
            found[slot.array] |= {(x, y, z) for x, y, z in ends}
    return dict(found)


def _sources(stage: Stage) -> list[tuple[GridArray, GridArray, Margins]]:
    """Each array that a stage writes, with each that it is computed from and how far away.

    Values are followed one by one, so that an image, which nothing reads, asks for no halo.
    """
    keepable = [statement.values for statement in stage.kept]
    return [
        (written, read, _reach(offsets))
        for written, root in stage.update.values.items()
        for read, offsets in make_stage(
            "", stage.expressions, {written: root}, keepable
        ).reads.items()
    ]


def _widest(margins: Iterable[Margins]) -> Margins:
    by_axis = zip(NO_MARGINS, *margins, strict=True)
    return tuple((max(a for a, _ in each), max(b for _, b in each)) for each in by_axis)


def _footprints(
    phases: Iterable[Phase], accesses: list[list[_Access]], dtype: str
) -> Iterator[SlotUse]:
    """Regions and slabs are left out, so that the memory traffic is never overestimated."""
    uses: dict[Hashable, list[tuple[Phase, _Access]]] = defaultdict(list)
    for phase, each in zip(phases, accesses, strict=True):
        if isinstance(phase.item, Stage) and phase.item.region == WHOLE_GRID:
            for access in each:
                if not cast(Slot, access.slot).array.is_slab:
                    uses[access.slot].append((phase, access))
    for slot, used in uses.items():
        x, y = (
            max(p.lag[axis] + a.reach[axis][0] for p, a in used)
            - min(p.lag[axis] - a.reach[axis][1] for p, a in used)
            for axis in (X, Y)
        )
        writes = [access.writes for _, access in used]
        trips = (not writes[0]) + any(writes)
        yield SlotUse((x, y), trips * width_of(cast(Slot, slot).array, dtype))
