"""Time tiles and block shapes for a grid that is larger than the caches, the likeliest first.

They are ranked by a rough price: the cache lines that a schedule moves for each vector of points.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from seisbench.backends.vector.marching import takes_single_planes, touches
from seisbench.backends.vector.splitting import split
from seisbench.compiler.arrays import WHOLE_GRID, ArrayRole, GridArray, share_of
from seisbench.compiler.calls import BETWEEN_SNAPSHOTS, loops_of_call
from seisbench.compiler.graph import Stage, StepGraph, TimeLoop
from seisbench.compiler.patches import corner_excess, patch_counts
from seisbench.compiler.schedule import Block, Choice, asked_for
from seisbench.compiler.time_tiles import SlotUse, Tiles, TimeTile, time_tile
from seisbench.planning.axes import Triple, X, Y, in_3d
from seisbench.planning.decomposition import may_tile_unasked
from seisbench.planning.layout import CACHE_LINE
from seisbench.planning.plan import Plan
from seisbench.planning.support import block_levels

# In units of one line from the cache, as fitted to timings of the built-in problems on two cores.
_A_LINE_FROM_MEMORY = 2.5
_AN_OPERATION = 0.3
_STARTING_A_STREAM = 128.0
_STARTING_A_BLOCK = 200.0
_USABLE_SHARE_OF_CACHE = 0.6
# Added where the last-level cache is slow. These values choose about the shapes that ran best on
# two Xeons.
_A_LINE_FETCHED_SLOWLY = 1.47
_A_LINE_FETCHED_AGAIN = 2.5
_USABLE_SHARE_OF_QUICK_CACHE = 0.45  # another thread often shares the core
# A node's memory feeds about so many threads at full speed, and at worst a fifth as fast.
_THREADS_THAT_MEMORY_FEEDS = 8
_MOST_STARVED = 5

Across = tuple[int, int]
"""A block's planes and rows."""
Way = dict[str, Choice]
"""`time_tile`, `fuse`, `split` and every stage's block."""

_STAGE_BY_STAGE = 0
_TILE_LENGTHS = (1, 2, 3, 4, 6, 8)
_PLANES = (2, 4, 8, 16, 32, 64, 128)
_MOST_PLANES_IN_A_TILE = 64  # others use the last-level cache too
_ROWS = (8, 12, 16, 20, 24, 32, 48, 64)
_BLOCKS_A_THREAD = 4
_MOST_IMBALANCE = 0.02
# Each further shape of a tile length counts as this much dearer, so the tuner sees several lengths.
_SAMENESS = 1.02
# The prices may misjudge a last-level cache, and a narrow march stays in the core's own.
# So the tuner always times stage after stage with about so many rows.
_NARROW_ROWS = (24, 12)


class Cores(NamedTuple):
    cache_bytes: int
    """A thread's share of the last-level cache."""
    threads: int
    """The threads of all the node's ranks."""
    quick_cache_bytes: int = 0
    """A core's second-level cache where the last level is slow, and otherwise 0."""


class Form(NamedTuple):
    """The compiled choices that bear on a price."""

    jam: int
    in_one_loop: bool


class Subdomain(NamedTuple):
    extent: Triple
    row_bytes: int
    borders: Sequence[int]
    """The number of borders between threads or ranks, along x and y."""
    width: int = 1
    """How many times as wide as the grids' values those are that a stage computes and keeps."""


class _Part(NamedTuple):
    """A stage, or one of the parts that it is split into."""

    footprints: Sequence[SlotUse]
    kept: list[tuple[int, int, tuple[int, int]]]
    """For each statement: its values, its operations, and its spread along x and y."""
    depth: int
    """The planes that it takes at once."""
    live: tuple[int, int]
    """The planes that its march holds on to, and all their rows beyond the block."""


class Prices:
    """The prices of a call's mean step on one rank.

    A stage on a region counts only outside a tile, where it takes its points from memory again.
    `loops` has the loop that takes each step, from one snapshot to the next.
    """

    def __init__(
        self, loops: Sequence[TimeLoop], node: Cores, subdomain: Subdomain, form: Form
    ) -> None:
        self._node, self._subdomain = node, subdomain
        taken = [stage for loop in loops for stage in loop.stages]
        self.shares = {name: n / len(loops) for name, n in Counter(s.name for s in taken).items()}
        """The share of the steps that each stage has a part in."""
        everywhere = {stage.name: stage for stage in taken if stage.region == WHOLE_GRID}
        self._streams_of_regions = sum(
            stage.streams * share_of(stage.region, subdomain.extent) / len(loops)
            for stage in taken
            if stage.region != WHOLE_GRID
        )
        part = partial(_part, form=form, width=subdomain.width)
        self._stages = {
            name: (part(stage), [*map(part, split(stage, form.in_one_loop))])
            for name, stage in everywhere.items()
        }
        starvation = min(max(node.threads / _THREADS_THAT_MEMORY_FEEDS, 1), _MOST_STARVED)
        self._a_line_from_memory = _A_LINE_FROM_MEMORY * starvation

    def splits_well(self, stage: str, block: Across) -> bool:
        """Whether a block stays in cache from one part to the next."""
        if stage not in self._stages:
            return True
        whole, parts = self._stages[stage]
        return len(parts) == 1 or self._stays_in_cache(whole.footprints, block)

    def stage_by_stage(self, block: Across) -> float:
        price = self._a_line_from_memory * self._streams_of_regions
        for name, (whole, parts) in self._stages.items():
            streamed = sum(each.streams * _growth(each.spread, block) for each in whole.footprints)
            own = self._a_line_from_memory * streamed
            # A stage that stays whole crowds the caches, and saves nothing on its parts' price.
            own += sum(self._from_cache(part, block, runs_up=True) for part in parts)
            own += streamed * (not self.splits_well(name, block))
            price += self.shares[name] * own
        return price

    def in_tiles(self, tiles: Sequence[tuple[TimeTile, float]], block: Across) -> float:
        """The price with these shares of tiles, or infinity if a block would leave the cache."""
        parts = [(self.shares[n], part) for n, (_, each) in self._stages.items() for part in each]
        rings = sum(
            share * values * (part.depth + x) * (block[Y] + y)
            for share, part in parts
            for values, _, (x, y) in part.kept
        )
        if not all(self._stays_in_cache(t.footprints, block, t.steps * rings) for t, _ in tiles):
            return math.inf
        extent, borders = self._subdomain.extent, self._subdomain.borders
        streamed = sum(
            (share * each.streams / tile.steps)
            * (1 + each.spread[X] * borders[X] / extent[X])
            * (1 + each.spread[Y] * (1 / block[Y] + borders[Y] / extent[Y]))
            for tile, share in tiles
            for each in tile.footprints
        )
        cached = sum(share * self._from_cache(part, block, runs_up=False) for share, part in parts)
        if self._node.quick_cache_bytes:
            fetched = sum(s * _growth(f.spread, block) for s, p in parts for f in p.footprints)
            cached += _A_LINE_FETCHED_SLOWLY * fetched
        return self._a_line_from_memory * streamed + cached

    def _stays_in_cache(
        self, footprints: Sequence[SlotUse], block: Across, ring_rows: float = 0
    ) -> bool:
        """Whether a block's data fits in the cache.

        The spread along y counts by half, since each phase works on other rows of a plane, and
        those at either side are needed only briefly.
        """
        rows = sum((block[X] + f.spread[X]) * (block[Y] + f.spread[Y] / 2) for f in footprints)
        rows += ring_rows
        return rows * self._subdomain.row_bytes <= _USABLE_SHARE_OF_CACHE * self._node.cache_bytes

    def _from_cache(self, part: _Part, block: Across, runs_up: bool) -> float:
        planes, rows = block
        spreads = [each.spread for each in part.footprints]
        spreads += [spread for values, _, spread in part.kept for _ in range(values)]
        lines = sum(_growth(spread, (part.depth, rows)) for spread in spreads)
        again = sum(
            flops * (_growth((x * runs_up, y), block) - 1) for _, flops, (x, y) in part.kept
        )
        starts = _STARTING_A_STREAM * len(part.footprints) + _STARTING_A_BLOCK / planes
        lines_a_plane = rows * self._subdomain.row_bytes / CACHE_LINE
        slow = _A_LINE_FETCHED_AGAIN * self._missed_share(part, rows)
        return lines * (1 + slow) + _AN_OPERATION * again + starts / lines_a_plane

    def _missed_share(self, part: _Part, rows: int) -> float:
        """The share of the planes that a march reads again which have left the core's own cache.

        Rows beyond the block count by half here too.
        """
        quick, (planes, beyond) = self._node.quick_cache_bytes, part.live
        live = self._subdomain.row_bytes * (planes * rows + beyond / 2)
        return max(1 - _USABLE_SHARE_OF_QUICK_CACHE * quick / live, 0) if quick else 0


def _part(stage: Stage, form: Form, width: int) -> _Part:
    """Kept values and their operations count `width` times, as a price is for a line of a grid."""
    kept = []
    for each in stage.kept:
        x, y = (high - low for low, high in map(each.extent, (X, Y)))
        flops = stage.expressions.flops(each.values.values())
        kept.append((width * len(each.values), width * flops, (x, y)))
    depth = 1 if takes_single_planes(stage, form.in_one_loop) else form.jam
    return _Part(
        time_tile([TimeLoop((stage,))]).footprints, kept, depth, _live(stage, depth, width)
    )


def _live(stage: Stage, depth: int, width: int) -> tuple[int, int]:
    rows: dict[GridArray, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for each in stage.statements:
        for array, (dx, dy, _) in touches(stage, each):
            rows[array][each.extent(X)[1] + dx] += [end + dy for end in each.extent(Y)]
    each_array = [(width if a.role == ArrayRole.KEPT else 1, held) for a, held in rows.items()]
    planes = sum(n * (max(held) - min(held) + depth) for n, held in each_array)
    return planes, sum(n * (max(y) - min(y)) for n, held in each_array for y in held.values())


def _growth(spread: Sequence[int], block: Across) -> float:
    return (1 + spread[X] / block[X]) * (1 + spread[Y] / block[Y])


def ranked_ways(plan: Plan, graph: StepGraph, node: Cores, form: Form) -> list[Way]:
    """Schedules in order of their price. All have the time tile and blocks that the case fixes."""
    layout, threads, every = plan.layout(), plan.case.threads or 1, plan.case.snapshot_every
    tiles = Tiles(graph, every)
    extent, ranks = in_3d(layout.shape, 1), in_3d(plan.topology, 1)
    patches = patch_counts(extent, threads)
    borders = [patches[axis] - 1 + min(ranks[axis] - 1, 2) for axis in (X, Y)]
    width = np.dtype(plan.case.real).itemsize // layout.itemsize
    subdomain = Subdomain(extent, layout.allocated[-1] * layout.itemsize, borders, width)
    calls = {
        name: [tiles.loops[each] for each in loops_of_call(name, every, every)]
        for name in (BETWEEN_SNAPSHOTS if every > 1 else tiles.loops)
    }
    prices = {name: Prices(loops, node, subdomain, form) for name, loops in calls.items()}
    shapes = list(dict.fromkeys(itertools.product(_PLANES, (min(n, extent[Y]) for n in _ROWS))))
    small = [
        s for s in shapes if _BLOCKS_A_THREAD * threads * math.prod(s) <= math.prod(extent[:2])
    ] or shapes[:1]
    given = asked_for(plan.case, [stage.name for stage in graph.stages], graph)

    def priced(loop: str, steps: int) -> list[tuple[float, Across]]:
        if steps == _STAGE_BY_STAGE:
            return sorted((prices[loop].stage_by_stage(s), s) for s in small)
        usual = tiles.usual(loop, steps)
        short = (s for s in shapes if s[X] <= _MOST_PLANES_IN_A_TILE)
        return sorted((prices[loop].in_tiles(usual, s), s) for s in short)

    def way(steps: int, by_loop: Mapping[str, Across]) -> Way:
        blocks, splits_well = dict[str, Block](), True
        for loop, (planes, rows) in by_loop.items():
            for stage in prices[loop].shares:
                priced_block = (planes, rows if graph.ndim == 3 else extent[-1])
                blocks[stage] = cast(Block, given.get(stage, priced_block))
                inner = block_levels(blocks[stage])[-1]
                across = (inner[0], inner[1] if graph.ndim == 3 else 1)
                splits_well &= steps > 0 or prices[loop].splits_well(stage, across)
        tiling = {"time_tile": max(steps, 1), "fuse": int(steps > 0), "split": int(splits_well)}
        return {**tiling, **blocks}

    def narrow(most_rows: int) -> Way:
        rows = max(s[Y] for s in small if s[Y] <= most_rows)
        fitting = [s for s in small if s[Y] == rows]
        by_loop = {loop: min(fitting, key=each.stage_by_stage) for loop, each in prices.items()}
        return way(_STAGE_BY_STAGE, by_loop)

    ways, lengths = [], _lengths(plan, tiles, list(calls), patches)
    for steps in lengths:
        for place, each in enumerate(zip(*(priced(loop, steps) for loop in prices), strict=True)):
            by_loop = {loop: shape for loop, (_, shape) in zip(prices, each, strict=True)}
            ways.append((sum(price for price, _ in each) * _SAMENESS**place, way(steps, by_loop)))
    ways.sort(key=lambda pair: pair[0])
    first, *others = [each for price, each in ways if price < math.inf] or [ways[0][1]]
    cautious = [*map(narrow, _NARROW_ROWS)] if _STAGE_BY_STAGE in lengths else []
    return [first, *cautious, *others]


def _lengths(plan: Plan, tiles: Tiles, calls: list[str], patches: tuple[int, int]) -> list[int]:
    fixed = plan.case.schedule or {}
    asked, must_fuse = fixed.get("time_tile"), fixed.get("fuse") == 1
    if isinstance(asked, int) and asked > 1:
        return [asked]
    longest = 0
    if may_tile_unasked(plan.case, plan.ranks):
        split_axes = [axis for axis, ranks in enumerate(in_3d(plan.topology, 1)) if ranks > 1]
        most = 1 if asked else plan.longest_tile_unasked
        longest = tiles.longest(most, split_axes, plan.ghost_depth)

    def is_balanced(steps: int) -> bool:
        extent = in_3d(plan.layout().shape, 1)
        each = (tile for loop in calls for tile, _ in tiles.usual(loop, steps))
        return all(corner_excess(t.phases, extent, patches) <= _MOST_IMBALANCE for t in each)

    lengths = [steps for steps in _TILE_LENGTHS if steps <= longest and is_balanced(steps)]
    return (lengths or [1]) if must_fuse else [_STAGE_BY_STAGE, *lengths]
