"""Sharing a rank's points among its threads, and cutting each share into a time tile's blocks."""

import itertools
import math
from bisect import bisect_left
from collections.abc import Sequence
from statistics import covariance
from typing import NamedTuple

from seisbench.compiler.graph import Stage
from seisbench.compiler.time_tiles import Phase
from seisbench.earth.model import Box
from seisbench.planning.axes import X

_MOST_JAMMED = 4


class Cuts(NamedTuple):
    """The blocks along x or y. A phase covers from one edge to the next, both less its lag."""

    edges: list[int]
    """Where each block starts, and then where the last one ends."""
    firsts: list[int]
    """The first block of each patch, and then the number of blocks."""


def patch_counts(extent: Sequence[int], threads: int) -> tuple[int, int]:
    """The patches along x and y, a thread each, with the least border between them.

    A tie goes to x, along which a patch is one stretch of memory.
    """
    nx, ny, _ = extent
    counts = [(threads // n, n) for n in range(1, min(threads, ny) + 1) if threads % n == 0]
    return min(counts, key=lambda count: (count[0] - 1) / nx + 1.05 * (count[1] - 1) / ny)


def corner_excess(phases: Sequence[Phase], extent: Sequence[int], patches: Sequence[int]) -> float:
    """The share of extra work in a corner's patch, which grows along both axes at once."""
    leads = [phase.lead for phase in phases if isinstance(phase.item, Stage)]
    if min(patches) == 1 or len(leads) == 1:
        return 0.0
    x, y = zip(*leads, strict=True)
    together = covariance(x, y) * (len(leads) - 1) / len(leads)
    return together * math.prod(patches) / math.prod(extent[:2])


def cuts(phases: Sequence[Phase], boxes: Sequence[Box], axis: int, patches: int, size: int) -> Cuts:
    """Patches get equal work. Blocks are as equal as they can be, and at most `size` long."""
    working = [(p, box) for p, box in zip(phases, boxes, strict=True) if box and all(box)]
    start = min((box[axis].start + p.lag[axis] for p, box in working), default=0)
    stop = max((box[axis].stop + p.lag[axis] for p, box in working), default=0)
    borders = [start, *_borders(working, axis, patches, range(start, stop + 1)), stop]
    edges, firsts = [start], [0]
    unit = math.gcd(size, _MOST_JAMMED) if axis == X else 1  # so that no jam is cut short
    for low, high in itertools.pairwise(borders):
        # The thread before waits for a patch's first block, so that must not be all of it.
        units = math.ceil((high - low) / unit)
        count = max(math.ceil(units / (size // unit)), min(patches, 2))
        edges += (min(low + unit * (units * n // count), high) for n in range(1, count + 1))
        firsts.append(len(edges) - 1)
    return Cuts(edges, firsts)


def _borders(working: list[tuple[Phase, Box]], axis: int, patches: int, places: range) -> list[int]:
    stages = [
        (max(p.item.flops, 1) * math.prod(map(len, box)) / len(box[axis]), p.lead[axis], box[axis])
        for p, box in working
        if isinstance(p.item, Stage) and patches > 1
    ]

    def work_before(border: int) -> float:
        return sum(w * min(max(border + lead - s.start, 0), len(s)) for w, lead, s in stages)

    def nearest(work: float) -> int:
        after = min(bisect_left(places, work, key=work_before), len(places) - 1)
        return min(places[max(after - 1, 0) : after + 1], key=lambda n: abs(work_before(n) - work))

    return [nearest(work_before(places[-1]) * n / patches) for n in range(1, patches)]
