"""Cache blocks on a CPU: the default shape, and the candidates that the tuner tries."""

import itertools
import math
from typing import NamedTuple

from seisbench.compiler.schedule import Block
from seisbench.planning.plan import Plan


class Sizes(NamedTuple):
    """Block sizes on a 3-D grid, the likeliest first."""

    x: tuple[int, ...]
    y: tuple[int, ...]


DEVITOS_SIZES = Sizes((16, 8, 32, 64, 4, 128), (16, 8, 32, 4, 64, 128))
"""Devito's loops like blocks that fit a cache whole."""

_SIZES_IN_2D = (32, 8, 128, 16, 64, 4)
_SIZES_AN_AXIS = {"off": 1, "basic": 2, "aggressive": 4, "max": 6}
_BLOCKS_A_THREAD = 4
_SMALLEST = 4


def default_block(plan: Plan, sizes: Sizes) -> Block:
    extent, shape = plan.layout().shape, list(_shapes(plan, sizes, 1)[0])
    wanted = _BLOCKS_A_THREAD * (plan.case.threads or 1)
    # Halve it until every thread has a few; a row stays whole.
    while math.prod(math.ceil(n / size) for n, size in zip(extent, shape, strict=False)) < wanted:
        axis = shape.index(max(shape[: len(extent) - 1]))
        if shape[axis] < 2 * _SMALLEST:
            break
        shape[axis] = math.ceil(shape[axis] / 2)
    return tuple(shape)


def candidate_blocks(plan: Plan, sizes: Sizes, cut_rows: bool = True) -> list[Block]:
    shapes = _shapes(plan, sizes, _SIZES_AN_AXIS[plan.case.autotune])
    if cut_rows and plan.case.autotune == "max" and plan.setting.ndim == 3:
        shapes += [(*shape, _even(plan.layout().shape[2], 128)) for shape in shapes[:4]]
    return list(dict.fromkeys(shapes))


def _shapes(plan: Plan, sizes: Sizes, count: int) -> list[Block]:
    """The block shapes that can be made from the first `count` sizes along each axis."""
    nx, *rest = plan.layout().shape
    if len(rest) == 1:
        zs = (rest[0], 512, 128)[: math.ceil(count / 2)]
        return [(_even(nx, x), min(z, rest[0])) for z in zs for x in _SIZES_IN_2D[:count]]
    places = sorted(itertools.product(range(count), repeat=2), key=sum)
    return [(_even(nx, sizes.x[i]), _even(rest[0], sizes.y[j])) for i, j in places]


def _even(length: int, size: int) -> int:
    """A size of at most `size` that leaves the last block not much smaller than the others."""
    return math.ceil(length / math.ceil(length / size))
