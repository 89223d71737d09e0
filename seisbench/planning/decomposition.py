"""Sharing the grid among ranks, as Devito divides it, and the ghosts that time tiles need."""

import math
from functools import cache

from seisbench.case import OVERLAPPING_MODES, Case
from seisbench.earth.model import Box
from seisbench.errors import UnsupportedError
from seisbench.physics.equation import WaveEquation
from seisbench.planning.layout import Layout
from seisbench.planning.offers import Offer
from seisbench.planning.support import fixed_blocks
from seisbench.planning.variants import has_own_kernels

Shape = tuple[int, ...]

_MOST_HALO_FOR_WHOLE_ROWS = 0.2
"""The halo's share of a rank's own points; docs/benchmarking/clusters.md has the measurements."""

_MOST_GROWTH = 1.07
LONGEST_TILE_UNASKED = 8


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
    """A 0 in `given` leaves that axis open, as in MPI_Dims_create."""
    given = given or (0,) * len(shape)
    options = [
        topology
        for topology in topologies(ranks, len(shape))
        if all(asked in (0, parts) for asked, parts in zip(given, topology, strict=True))
    ]
    if not options:
        count = str(math.prod(filter(None, given)))
        if 0 in given:
            count = f"a multiple of {count}"
        raise UnsupportedError(
            f"--topology {_spaced(given)} is for {count} ranks, not {ranks}; change one of them"
        )
    for topology in options:
        if thinnest(shape, topology) >= halo:
            return topology
    raise UnsupportedError(
        f"{_spaced(options[0])} ranks leave a subdomain {thinnest(shape, options[0]):.0f} points "
        f"thick, thinner than the halo of {halo}; use fewer ranks, a larger grid or a lower order"
    )


def whole_rows(ranks: int, shape: Shape, halo: int) -> Shape | None:
    """A 3-D topology that leaves depth unsplit, unless its larger halos would cost more."""
    if len(shape) < 3:
        return None
    topology = (*topologies(ranks, 2)[0], 1)
    if thinnest(shape, topology) < halo:
        return None
    inner = tuple(int(parts > 2) for parts in topology)
    subdomain = tuple(map(len, owned_box(shape, topology, inner)))
    share = halo_points(subdomain, topology, inner, halo) / math.prod(subdomain)
    return topology if share <= _MOST_HALO_FOR_WHOLE_ROWS else None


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


def halo_points(subdomain: Shape, topology: Shape, coordinates: Shape, reach: int) -> int:
    """The points of other ranks that lie within `reach` of a rank's faces."""
    axes = zip(subdomain, topology, coordinates, strict=True)
    faces = ((size, (place > 0) + (place < parts - 1)) for size, parts, place in axes)
    return sum(count * reach * math.prod(subdomain) // size for size, count in faces)


def _spaced(sizes: Shape) -> str:
    return " ".join(map(str, sizes))


def may_tile_unasked(case: Case, ranks: int) -> bool:
    """Given block shapes and overlapping halo modes work stage by stage, which rules out tiles."""
    overlaps = ranks > 1 and case.mpi_mode in OVERLAPPING_MODES
    return not (overlaps or fixed_blocks(case) or (case.schedule or {}).get("fuse") == 0)


def ghost_depth(
    case: Case, equation: WaveEquation, topology: Shape, offer: Offer, run_steps: int
) -> int:
    """How much deeper than one stencil's reach a rank's halos are, so that it can take time tiles.

    They are deep enough for the tile that the case names, or else as deep as costs little memory.
    Only neighbours send halos, so the thinnest subdomain is the limit.
    """
    shape, reach = equation.setting.shape, equation.reach()
    choices = case.schedule or {}
    may_tile = offer.tiles_time and has_own_kernels(case) and choices.get("fuse") != 0
    if math.prod(topology) == 1 or not may_tile:
        return 0
    a_step = equation.reach_of_a_step()
    # The last step's own reach lies in the plain halo, unless a CPML computes its ψ there.
    spared = 0 if equation.second_order and equation.slabs() else reach
    deepest = int(thinnest(shape, topology)) - reach
    if isinstance(steps := choices.get("time_tile"), int):
        scattering = reach if case.operator == "jacobian" else 0  # it may have its own stencil
        return max(min(min(steps, run_steps) * a_step - spared + scattering, deepest), 0)

    def growth(depth: int) -> float:
        axes = zip(shape, topology, strict=True)
        return math.prod(1 + depth * min(n - 1, 2) / (size / n + 2 * reach) for size, n in axes)

    depth = min(a_step - spared, deepest) if choices.get("fuse") else 0
    if may_tile_unasked(case, math.prod(topology)):
        for steps in range(1, LONGEST_TILE_UNASKED + 1):
            needed = steps * a_step - spared
            if needed <= deepest and growth(needed) <= _MOST_GROWTH:
                depth = max(depth, needed)
    return max(depth, 0)


def buffer_bytes(layout: Layout, topology: Shape, ghost_depth: int) -> int:
    """Room to send and to receive the deepest halos of one array. Those along x need none."""
    held = [len(span) for span in layout.held]
    _, *across = zip(held, topology, strict=True)
    faces = sum(min(ranks - 1, 2) * math.prod(held) // size for size, ranks in across)
    return 2 * faces * (layout.halo + ghost_depth) * layout.itemsize
