"""Cheap tests of all a rank's points. They prove nothing, and only tell NumPy where to look."""

from typing import NamedTuple

import numpy as np

from seisbench.certificate.program import Program, Slot
from seisbench.certificate.seeds import Seeds
from seisbench.certificate.state import State
from seisbench.compiler.schedule import Schedule
from seisbench.earth.model import Array, Box
from seisbench.planning.support import block_levels
from seisbench.runtime.domain import Domain, overlap

_POINTS_A_STAGE = 2
_MOST_ROWS = 6

Point = tuple[int, ...]


class _Unchanged(NamedTuple):
    """A point that kept its seed. Greater tuples are likelier to have been skipped."""

    arrays: int
    values_in_row: int
    point: Point


def unchanged_points(program: Program, state: State, seeds: Seeds, domain: Domain) -> list[Point]:
    """The points that most look as if a stage had left them out.

    A value may also stay as it was by chance, or by physics, as a shear stress does in water.
    """
    grid = tuple(map(range, domain.shape))
    written: dict[tuple[str, Box], set[tuple[Slot, ...]]] = {}
    for update in program.updates:
        if all(box := overlap(update.region(grid), domain.box)):
            written.setdefault((update.stage.name, box), set()).add(update.written)
    points = []
    for (_, box), groups in written.items():
        found = [each for slots in groups for each in _unchanged(state, seeds, slots, box)]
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


def row_sums(program: Program, state: State, own: Box) -> Array:
    """For each array that is written, the sum of the squares along each row."""
    slots = sorted({slot for update in program.updates for slot in update.written}, key=str)

    def of_slab(slab: Box) -> Array:
        arrays = (state.values(slot, slab) for slot in slots)
        return np.array([np.einsum("...z,...z->...", values, values) for values in arrays])

    return np.concatenate(state.for_each_slab(own, of_slab), axis=1)


def odd_rows(sums: Array, other_sums: Array, own: Box, tolerance: float) -> list[Box]:
    """Some of the rows that are not finite, or that other blocks gave other values."""
    with np.errstate(all="ignore"):
        odd = np.argwhere(~(abs(sums - other_sums) <= tolerance * sums).all(axis=0))
    # The first and the last lie at the fringe of a fault, where it may be faint.
    spread = np.linspace(0, len(odd), _MOST_ROWS + 2)[1:-1].astype(int)
    rows = odd[np.unique(spread)] if len(odd) else odd
    return [(*(own[axis][n : n + 1] for axis, n in enumerate(row)), own[-1]) for row in rows]


def _unchanged(state: State, seeds: Seeds, slots: tuple[Slot, ...], box: Box) -> list[_Unchanged]:
    def likeliest(slab: Box) -> _Unchanged | None:
        same = (state.values(slot, slab) == seeds.in_box(str(slot), slab) for slot in slots)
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
