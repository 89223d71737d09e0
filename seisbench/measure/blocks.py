"""Block shapes: the default, the user's, and the candidates that the tuner tries."""

import itertools
import math

from seisbench.errors import InputError
from seisbench.planning.plan import Plan
from seisbench.planning.tiles import tiles

Shape = tuple[int, ...]

# Sizes along x and y, the likeliest first. Our loops stream along x and like long runs of memory;
# Devito's like blocks that fit a cache whole.
_OUR_SIZES = (64, 16, 1024, 32, 128, 8), (48, 24, 96, 12, 6, 192)
_DEVITOS_SIZES = (16, 8, 32, 64, 4, 128), (16, 8, 32, 4, 64, 128)
_SIZES_IN_2D = (32, 8, 128, 16, 64, 4)
_BLOCKS_A_THREAD = 4
_SMALLEST = 4


def default_blocks(plan: Plan) -> Shape:
    if plan.case.device != "cpu":
        return tiles(plan.setting.ndim)[0]
    extent, (sizes, *_) = plan.layout().shape, _shapes(plan, 1)
    wanted, shape = _BLOCKS_A_THREAD * (plan.case.threads or 1), list(sizes)
    # Halve it until every thread has a few; a row stays whole.
    while math.prod(math.ceil(n / size) for n, size in zip(extent, shape, strict=False)) < wanted:
        axis = shape.index(max(shape[: len(extent) - 1]))
        if shape[axis] < 2 * _SMALLEST:
            break
        shape[axis] = math.ceil(shape[axis] / 2)
    return tuple(shape)


def explicit_blocks(shapes: tuple[Shape, ...], nests: list[str]) -> dict[str, Shape]:
    if len(shapes) == 1 or not nests:
        return dict.fromkeys(nests, shapes[0])
    if len(shapes) != len(nests):
        raise InputError(
            f"--block-shape was given {len(shapes)} times, but the loop nests are "
            f"{', '.join(nests)}; give it once, or once for each"
        )
    return dict(zip(nests, shapes, strict=True))


def candidates(plan: Plan) -> list[Shape]:
    """The likeliest first, as the time may run out."""
    if plan.case.device != "cpu":
        return tiles(plan.setting.ndim, plan.case.autotune)
    shapes = _shapes(plan, {"basic": 2, "aggressive": 4, "max": 6}[plan.case.autotune])
    if plan.case.autotune == "max" and plan.setting.ndim == 3 and plan.case.variant == "tuned":
        shapes += [(*shape, _even(plan.layout().shape[2], 128)) for shape in shapes[:4]]
    return list(dict.fromkeys(shapes))


def _shapes(plan: Plan, count: int) -> list[Shape]:
    """From the first `count` sizes along each axis."""
    nx, *rest = plan.layout().shape
    if len(rest) == 1:
        zs = (rest[0], 512, 128)[: math.ceil(count / 2)]
        return [(_even(nx, x), min(z, rest[0])) for z in zs for x in _SIZES_IN_2D[:count]]
    ours = plan.case.variant == "tuned" and not plan.devito_loops
    xs, ys = _OUR_SIZES if ours else _DEVITOS_SIZES
    places = sorted(itertools.product(range(count), repeat=2), key=sum)
    return [(_even(nx, xs[i]), _even(rest[0], ys[j])) for i, j in places]


def _even(length: int, size: int) -> int:
    """At most `size`, and such that the last block is not much smaller than the others."""
    return math.ceil(length / math.ceil(length / size))
