"""The passes that decide which halo points travel, and where in a step's work they do.

Only those that are read travel, at any depth.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from seisbench.case import OVERLAPPING_MODES
from seisbench.compiler.arrays import GridArray
from seisbench.compiler.expressions import HERE, Offset
from seisbench.compiler.graph import Fetch, Item, Port, Reads, Recall, Stage, Swap, TimeLoop
from seisbench.planning.axes import Triple

Side = Triple
"""−1, 0 or 1 along each axis: one of a rank's faces, edges or corners."""
Part = Literal["whole", "core", "rims"]


@dataclass(frozen=True)
class Piece:
    """One array's part of a message."""

    array: GridArray
    below: Triple
    above: Triple
    """How far it goes beyond the receiver's own points at each end of each axis."""

    def halo(self, side: Side, shape: Triple) -> tuple[range, ...]:
        """The points that the receiver fills, counted from its first own point."""
        return tuple(
            range(size if way > 0 else -below, 0 if way < 0 else size + above)
            for way, size, below, above in zip(side, shape, self.below, self.above, strict=True)
        )

    def rim(self, side: Side, shape: Triple) -> tuple[range, ...]:
        """The points of `halo`, counted from the sender's first own point."""
        axes = zip(self.halo(side, shape), side, shape, strict=True)
        return tuple(range(s.start - way * size, s.stop - way * size) for s, way, size in axes)


@dataclass(frozen=True)
class Message:
    side: Side
    """The side of the receiver whose halo it fills, which is where the sender lies."""
    pieces: tuple[Piece, ...]


Round = tuple[Message, ...]
"""Messages that are in flight together."""


def at_once(reads: Reads, split_axes: Sequence[int]) -> list[Round]:
    """One round, with a message of its own for each edge and corner that is read."""
    return list(filter(None, [_round(reads, split_axes, carried_axes=())]))


def axis_by_axis(reads: Reads, split_axes: Sequence[int]) -> list[Round]:
    """One round for each axis, to faces only. The later faces carry the edges and corners."""
    rounds = (_round(reads, [axis], split_axes[:n]) for n, axis in enumerate(split_axes))
    return list(filter(None, rounds))


def _sides_reached(offset: Offset, axes: Sequence[int]) -> set[Side]:
    """The sides that a read at this offset reaches. A diagonal read reaches the faces too."""
    x, y, z = ({0, ((n > 0) - (n < 0)) * (axis in axes)} for axis, n in enumerate(offset))
    return set(itertools.product(x, y, z)) - {HERE}


def _round(reads: Reads, axes: Sequence[int], carried_axes: Sequence[int]) -> Round:
    offsets: dict[Side, dict[GridArray, list[Offset]]] = defaultdict(lambda: defaultdict(list))
    for array in (array for array in reads if array.needs_exchange):
        for offset in reads[array]:
            for side in _sides_reached(offset, axes):
                offsets[side][array].append(offset)

    def depth(side: Side, each: list[Offset], way: int) -> Triple:
        x, y, z = (
            max(0, *(way * at[axis] for at in each)) if side[axis] or axis in carried_axes else 0
            for axis in range(3)
        )
        return x, y, z

    return tuple(
        Message(
            side, tuple(Piece(a, depth(side, at, -1), depth(side, at, 1)) for a, at in by.items())
        )
        for side, by in sorted(offsets.items())
    )


@dataclass(frozen=True)
class Start:
    """Packs a round's messages and sets them off."""

    messages: Round
    beside_core: bool = False
    """Whether a stage's core is under way, so that a GPU must pack on its second stream."""


@dataclass(frozen=True)
class Finish:
    """Waits for a round's messages, and unpacks them."""

    messages: Round


@dataclass(frozen=True)
class Compute:
    stage: Stage
    part: Part
    polling: Round | None = None
    """The round to poll while it computes, since many MPIs move messages only inside a call."""


Action = Port | Swap | Recall | Start | Finish | Compute


def rounds_for(reads: Reads, split_axes: Sequence[int], mpi_mode: str) -> list[Round]:
    """The rounds that fill the halos of these reads.

    In Devito, modes such as `diag2` differ from `diag` by holding their buffers for the whole run.
    Here every mode does that, so the two are the same.
    """
    return (axis_by_axis if mpi_mode == "basic" else at_once)(reads, split_axes)


def with_stale_halos(loop: TimeLoop) -> Iterator[tuple[Item, Reads]]:
    """Each item, with the reads whose halos no earlier item of the step has left filled."""
    filled: dict[GridArray, frozenset[Offset]] = defaultdict(frozenset)
    for item in loop.body:
        reads = item.reads if isinstance(item, Fetch) else {}
        if isinstance(item, Stage):
            reads = item.reads_with_faces
        stale = {array: each for array, each in reads.items() if not each <= filled[array]}
        yield item, stale
        filled.update({array: filled[array] | each for array, each in stale.items()})
        match item:
            case Stage():
                filled.update(dict.fromkeys(item.written, frozenset()))
            case Port(into_grid=True):
                filled[item.array] = frozenset()
            case Swap(array):
                filled[array], filled[array.earlier()] = filled[array.earlier()], filled[array]


def sequence(
    loop: TimeLoop, split_axes: Sequence[int], mpi_mode: str, always_overlap: bool = False
) -> Iterator[Action]:
    """What one step does on a rank, where the grid is split along these of the kernel's axes."""
    overlaps = always_overlap or mpi_mode in OVERLAPPING_MODES
    for item, reads in with_stale_halos(loop):
        if not isinstance(item, Stage | Fetch):
            yield item
            continue
        rounds = rounds_for(reads, split_axes, mpi_mode)
        if isinstance(item, Stage) and rounds and overlaps:
            first, *later = rounds
            yield Start(first)
            yield Compute(item, "core", first if mpi_mode == "full" else None)
            yield Finish(first)
            for messages in later:
                yield from (Start(messages, beside_core=True), Finish(messages))
            yield Compute(item, "rims")
            continue
        for messages in rounds:
            yield from (Start(messages), Finish(messages))
        if isinstance(item, Stage):
            yield Compute(item, "whole")
