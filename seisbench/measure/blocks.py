"""Block shapes: the default, the user's, and the candidates that the tuner tries."""

import itertools
import math

from seisbench.errors import InputError
from seisbench.planning.plan import Plan

Shape = tuple[int, ...]

_DEFAULT_X, _DEFAULT_Y = 64, 16


def default_blocks(plan: Plan) -> Shape:
    nx, *rest = plan.layout().shape
    if len(rest) == 1:
        return (_even(nx, _DEFAULT_X // 2), rest[0])
    return (_even(nx, _DEFAULT_X), _even(rest[0], _DEFAULT_Y))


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
    level, (nx, *rest) = plan.case.autotune, plan.layout().shape
    count = {"basic": 2, "aggressive": 4, "max": 6}[level]
    if len(rest) == 1:
        xs, zs = (32, 8, 128, 16, 64, 4)[:count], (rest[0], 512, 128)[: count // 2]
        return _distinct([(_even(nx, x), min(z, rest[0])) for z in zs for x in xs])
    xs, ys = (64, 8, 1024, 24, 128, 4)[:count], (16, 8, 32, 4, 64, 12)[:count]
    places = sorted(itertools.product(range(count), repeat=2), key=sum)
    shapes: list[Shape] = [(_even(nx, xs[i]), _even(rest[0], ys[j])) for i, j in places]
    if level == "max":
        shapes += [(*shape, _even(rest[1], 128)) for shape in shapes[:6]]
    return _distinct(shapes)


def _even(length: int, size: int) -> int:
    """At most `size`, and such that the last block is not much smaller than the others."""
    return math.ceil(length / math.ceil(length / size))


def _distinct(shapes: list[Shape]) -> list[Shape]:
    return list(dict.fromkeys(shapes))
