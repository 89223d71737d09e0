"""Sharing the grid among ranks, as Devito does."""

import math
from functools import cache

from seisbench.earth.model import Box
from seisbench.errors import UnsupportedError

Shape = tuple[int, ...]


@cache
def topologies(ranks: int, ndim: int) -> list[Shape]:
    """Every way to lay out the ranks, the most even first, and the depth axis split last."""
    if ndim == 1:
        return [(ranks,)]
    small = [n for n in range(1, math.isqrt(ranks) + 1) if ranks % n == 0]
    divisors = {*small, *(ranks // n for n in small)}
    found = [(n, *rest) for n in divisors for rest in topologies(ranks // n, ndim - 1)]
    return sorted(found, key=lambda sizes: (max(sizes) - min(sizes), sum(sizes), sizes[::-1]))


def choose_topology(given: Shape | None, ranks: int, shape: Shape, halo: int) -> Shape:
    if given and math.prod(given) != ranks:
        raise UnsupportedError(
            f"--topology {_spaced(given)} is for {math.prod(given)} ranks, not {ranks}; "
            "change one of them"
        )
    options = [given] if given else topologies(ranks, len(shape))
    for topology in options:
        if thinnest(shape, topology) >= halo:
            return topology
    raise UnsupportedError(
        f"{_spaced(options[0])} ranks leave a subdomain {thinnest(shape, options[0]):.0f} points "
        f"thick, thinner than the halo of {halo}; use fewer ranks, a larger grid or a lower order"
    )


def thinnest(shape: Shape, topology: Shape) -> float:
    """The fewest points that a rank has along an axis that is split."""
    sizes = [size // parts for size, parts in zip(shape, topology, strict=True) if parts > 1]
    return min(sizes, default=math.inf)


def owned_box(shape: Shape, topology: Shape, coordinates: Shape) -> Box:
    """A rank's points; the first ranks along an axis take one of the leftover points each."""
    spans = []
    for size, parts, place in zip(shape, topology, coordinates, strict=True):
        each, leftover = divmod(size, parts)
        start = place * each + min(place, leftover)
        spans.append(range(start, start + each + (place < leftover)))
    return tuple(spans)


def _spaced(sizes: Shape) -> str:
    return " ".join(map(str, sizes))
