"""`-bs` and `--opt` in Devito's terms."""

from collections.abc import Mapping
from typing import Any

from seisbench.measure.runner import Blocks
from seisbench.planning.plan import Plan
from seisbench.planning.support import block_levels
from seisbench.values import split_opt

DEVITOS_BLOCK_SIZE = 16


def opt_for(plan: Plan) -> tuple[str, dict[str, Any]]:
    """`--opt`, with whatever more Devito needs to make the loops that `-bs` sizes."""
    level, options = split_opt(plan.case.opt or "advanced")
    shapes = [block_levels(sizes) for sizes in plan.case.block_shape or ()]
    if shapes:
        options["blocklevels"] = max(map(len, shapes))
    if any(len(levels[0]) == plan.setting.ndim for levels in shapes):
        options["blockinner"] = True
    return level, options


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
