"""`-bs` and `--opt` in Devito's terms."""

import math
from collections.abc import Mapping
from typing import Any

from seisbench.measure.runner import Blocks
from seisbench.planning.plan import Plan
from seisbench.planning.support import block_levels
from seisbench.planning.tiles import whole_tile
from seisbench.values import split_opt

DEVITOS_BLOCK_SIZE = 16

_MOST_BUFFERED_LEVELS = 3


def opt_for(plan: Plan) -> tuple[str, dict[str, Any]]:
    """`--opt`, with whatever more Devito needs to make the loops that `-bs` sizes."""
    level, options = split_opt(plan.case.opt or "advanced")
    if plan.case.device != "cpu":
        return level, {**_device_options(plan), **options}
    shapes = [block_levels(sizes) for sizes in plan.case.block_shape or ()]
    if shapes:
        options["blocklevels"] = max(map(len, shapes))
    if any(len(levels[0]) == plan.setting.ndim for levels in shapes):
        options["blockinner"] = True
    return level, options


def _device_options(plan: Plan) -> dict[str, Any]:
    """Only Devito's OpenACC reads the tiles, which it lists from the innermost axis."""
    case = plan.case
    levels = plan.time.samples if case.operator == "jacobian_adjoint" else _MOST_BUFFERED_LEVELS
    largest = levels * math.prod(size + 2 * case.space_order for size in plan.layout().shape)
    largest = max(largest, plan.time.samples * plan.receiver_count)
    options: dict[str, Any] = {"index-mode": "int64"} if largest >= 2**31 else {}
    if case.block_shape:
        tiles = tuple(whole_tile(sizes, plan.setting.ndim)[::-1] for sizes in case.block_shape)
        options["par-tile"] = tiles if len(tiles) > 1 else tiles[0]
    return options


def block_arguments(
    names: Mapping[str, Mapping[tuple[int, int], str]], blocks: Blocks, extent: tuple[int, ...]
) -> dict[str, int]:
    """Cut to this rank's extent, as Devito demands. An axis with no size is left whole."""
    arguments = {}
    for nest in names.keys() & blocks.keys():
        levels = [(*sizes, *extent[len(sizes) :]) for sizes in block_levels(blocks[nest])]
        for (level, axis), name in names[nest].items():
            inner = min(levels[-1][axis], extent[axis])
            outer = min(levels[0][axis], extent[axis]) // inner * inner
            arguments[name] = inner if level else outer
    return arguments
