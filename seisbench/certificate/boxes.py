"""Where a rank's results are worked out again: few points, but some of every kind.

Cheap tests of all its points add suspects. They prove nothing, and only tell NumPy where to look.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seisbench.certificate.program import Program, Slot
from seisbench.certificate.state import State
from seisbench.certificate.truth import Truth, inside
from seisbench.compiler.schedule import Block, Schedule
from seisbench.earth.model import Array, Box
from seisbench.planning.memory import CERTIFIED_POINTS
from seisbench.planning.support import block_levels
from seisbench.runtime.domain import grown, overlap

_CHECKED_WHOLE = 40_000  # points; so few cost less at once than as samples
_CORNER = 4
_POINTS_AT_ONCE = 2**17
_OFF_CENTRE = 0.41  # presets have their interfaces, and the source, at simple fractions

_POINTS_A_STAGE = 2
_MOST_ROWS = 6

Point = tuple[int, ...]


def sampled_boxes(program: Program, truth: Truth, own: Box, block: Block | None) -> list[Box]:
    """The boxes that NumPy checks, in and next to `own`, which is the rank's points."""
    boxes = [own]
    if not is_checked_whole([*map(len, own)]):
        physical = overlap(own, truth.plan.setting.physical)
        spot = [span[int(_OFF_CENTRE * len(span))] for span in (physical if all(physical) else own)]
        boxes = [*_corners(own), *_lines(own, spot, program.reach), _among_blocks(own, spot, block)]
    boxes = list(dict.fromkeys([*boxes, *_round_ports(program, truth, own)]))
    return [a for a in boxes if not any(a != b and overlap(a, b) == a for b in boxes)]


def is_checked_whole(shape: Sequence[int]) -> bool:
    return math.prod(shape) <= _CHECKED_WHOLE


def in_pieces(line: Box, axis: int, reach: int) -> Iterator[Box]:
    """Cut a line of points into pieces, so that the check's memory does not grow with the grid."""
    length = max(_POINTS_AT_ONCE // (2 * reach + 1) ** (len(line) - 1) - 2 * reach, 2 * reach)
    for start in range(0, len(line[axis]), length):
        yield (*line[:axis], line[axis][start : start + length], *line[axis + 1 :])


def box_at(point: Sequence[int]) -> Box:
    return tuple(range(index, index + 1) for index in point)


def _corners(own: Box) -> Iterator[Box]:
    """Between them they read the halo of every face, edge and corner, or the grid's outside."""
    return itertools.product(*((span[:_CORNER], span[-_CORNER:]) for span in own))


def _lines(own: Box, spot: Sequence[int], reach: int) -> Iterator[Box]:
    """A line along each axis. They cross every block's edge and each face's absorbing layer."""
    point = box_at(spot)
    for axis, span in enumerate(own):
        yield from in_pieces((*point[:axis], span, *point[axis + 1 :]), axis, reach)


def _among_blocks(own: Box, spot: Sequence[int], block: Block | None) -> Box:
    """A box round a corner at which blocks meet, large enough for several of the seeds' spikes."""
    half = round(CERTIFIED_POINTS ** (1 / len(own))) // 2
    centre = list(spot)
    for axis, (span, size) in enumerate(zip(own, block or (), strict=False)):
        centre[axis] = min(span[size::size], key=lambda n: abs(n - spot[axis]), default=spot[axis])
    return overlap(tuple(range(index - half, index + half) for index in centre), own)


def _round_ports(program: Program, truth: Truth, own: Box) -> Iterator[Box]:
    """The first, the middle and the last of each kind of source and receiver near this rank."""
    reaches: dict[str, int] = {}
    for port in {tapping.port for tapping in program.tappings}:
        reaches[port.trace] = max(reaches.get(port.trace, 0), truth.reach(port))
    for trace, reach in sorted(reaches.items()):
        cells = truth.cells(trace)
        near = cells[inside(cells, grown(own, reach))]
        for row in np.linspace(0, len(near) - 1, min(len(near), 3)).astype(int):
            yield overlap(grown(box_at(near[row]), reach), truth.grid)


class _Unchanged(NamedTuple):
    """A point that kept its seed. Greater tuples are likelier to have been skipped."""

    arrays: int
    values_in_row: int
    point: Point


def unchanged_points(state: State) -> list[Point]:
    """The points that most look as if a stage had left them out.

    A value may also stay as it was by chance, or by physics, as a shear stress does in water.
    """
    grid = tuple(map(range, state.propagator.domain.shape))
    written: dict[tuple[str, Box], set[tuple[Slot, ...]]] = {}
    for update in state.program.updates:
        if all(box := overlap(update.region(grid), state.own)):
            written.setdefault((update.stage.name, box), set()).add(update.written)
    points = []
    for (_, box), groups in written.items():
        found = [each for slots in groups for each in _unchanged(state, slots, box)]
        points += [each.point for each in sorted(found, reverse=True)[:_POINTS_A_STAGE]]
    return points


def in_other_blocks(schedule: Schedule, shape: tuple[int, ...]) -> Schedule:
    """The schedule with blocks of half the size. Rows keep their length, to suit the vectors."""
    halved = {}
    for stage, block in schedule.blocks.items():
        inner = block_levels(block)[-1]
        across = (max(min(n, whole) // 2, 1) for n, whole in zip(inner, shape[:-1], strict=False))
        halved[stage] = (*across, *inner[len(shape) - 1 :])
    return schedule.changed(halved)


def row_sums(state: State) -> Array:
    """For each array that is written, the sum of the squares along each row."""
    slots = sorted({slot for update in state.program.updates for slot in update.written}, key=str)

    def of_slab(slab: Box) -> Array:
        arrays = (_widened(state.values(slot, slab)) for slot in slots)
        return np.array([np.einsum("...z,...z->...", values, values) for values in arrays])

    return np.concatenate(state.for_each_slab(state.own, of_slab), axis=1)


def odd_rows(sums: Array, other_sums: Array, own: Box, tolerance: float) -> list[Box]:
    """Some of the rows that are not finite, or that other blocks gave other values."""
    with np.errstate(all="ignore"):
        odd = np.argwhere(~(abs(sums - other_sums) <= tolerance * sums).all(axis=0))
    # The first and the last lie at the fringe of a fault, where it may be faint.
    spread = np.linspace(0, len(odd), _MOST_ROWS + 2)[1:-1].astype(int)
    rows = odd[np.unique(spread)] if len(odd) else odd
    return [(*(own[axis][n : n + 1] for axis, n in enumerate(row)), own[-1]) for row in rows]


def _unchanged(state: State, slots: tuple[Slot, ...], box: Box) -> list[_Unchanged]:
    def likeliest(slab: Box) -> _Unchanged | None:
        same = (_bits(state.values(s, slab)) == _bits(state.seeds.in_box(s, slab)) for s in slots)
        counts = np.asarray(sum(each.view(np.uint8) for each in same))
        if not (most := counts.max()):
            return None
        rows = np.argwhere(counts.max(axis=-1) == most)
        totals = counts[tuple(rows.T)].sum(axis=-1)
        row = tuple(rows[totals.argmax()])
        place = (*row, counts[row].argmax())
        point = tuple(span[index] for span, index in zip(slab, place, strict=True))
        return _Unchanged(int(most), int(totals.max()), point)

    return list(filter(None, state.for_each_slab(box, likeliest)))


def _bits(values: NDArray[Any]) -> NDArray[Any]:
    """NumPy compares integers ten times as fast as float16."""
    return values.view(f"u{values.itemsize}")


def _widened(values: NDArray[Any]) -> NDArray[Any]:
    """A table is twice as fast as NumPy's conversion of float16."""
    return _every_float16().take(_bits(values)) if values.dtype == np.float16 else values


@cache
def _every_float16() -> NDArray[np.float32]:
    return np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
