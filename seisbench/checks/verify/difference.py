"""Comparing two answers trace by trace and point by point, and how far apart they may be.

`docs/benchmarking/correctness.md` gives the same rules.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from seisbench.checks.verify.check import Finding
from seisbench.earth.model import Array
from seisbench.measure.verdict import rounding
from seisbench.planning.decomposition import owned_box
from seisbench.planning.plan import Plan
from seisbench.workloads.build import Answer

_UNITS_A_STEP_SQUARED = 1 / 8
_WORST_OF_MANY = 2
_FEWEST_STEPS = 16  # coefficients, sources and a starting state round too
ROUNDED_WEIGHTS = 1e-8
"""Devito rounds the weights of a receiver's derivative to 9 digits; seisbench does not."""

# Rounding is relative to the waves nearby, so a faint trace is measured against a louder one.
_FAINTEST_TRACE = 0.1
_WIDEST_TOLERANCE = 0.05

Difference = tuple[float, str]
"""A relative error, and where it is."""


def from_exact(dtype: str, steps: int) -> float:
    """What rounding can move a trace by, in the L2 norm.

    Each 16-bit store adds about a fifth of its epsilon, and those errors add up like noise.
    """
    if dtype == "mixed":
        return 2 * float(np.finfo(np.float16).eps) * math.sqrt(max(steps, _FEWEST_STEPS))
    return rounding(dtype, steps)


def between_codes(dtype: str, steps: int) -> float:
    """Two codes also round a stencil's weights differently.

    That acts as a steady force, whose effect grows as the square of the number of steps. Beside
    16-bit stores it is nothing, but the worst of many points has several times their typical error.
    """
    if dtype == "mixed":
        return _WORST_OF_MANY * from_exact(dtype, steps)
    return rounding(dtype, steps) + _UNITS_A_STEP_SQUARED * float(np.finfo(dtype).eps) * steps**2


def largest_difference(plan: Plan, found: Answer, expected: Answer) -> Difference:
    """`plan` is that of `found`. Missing, all-zero or non-finite output gives an infinite error."""
    outputs = {**expected.traces, **expected.fields}
    if missing := outputs.keys() - {*found.traces, *found.fields}:
        return math.inf, f"{min(missing)} is missing"
    if not any(values.any() for values in outputs.values()):
        return math.inf, "both answers are zero everywhere"
    return max(_differences(plan, found, expected), key=lambda difference: difference[0])


def judged(subject: str, difference: Difference, allowed: float, dtype: str) -> Finding:
    """A tolerance so wide that any answer would do proves nothing.

    In a long run with 16-bit stores, their residue may be all that is left of a wavefield.
    """
    error, where = difference
    is_explained = math.isfinite(error) if dtype == "mixed" else error <= allowed
    if allowed > _WIDEST_TOLERANCE and is_explained:
        return Finding(subject, detail="rounding could hide a fault; use fewer steps, or float64")
    return Finding(subject, error, allowed, where)


def receiver_place(plan: Plan, name: str, number: int) -> str:
    grid = plan.setting
    receivers = plan.receiver_positions()
    position = np.array(plan.case.source) if name == "srca" else receivers[number]
    node = (position / grid.spacing).astype(int) + grid.origin
    return f"{name} trace {number} at {_metres(position)} on rank {_owner(plan, node.tolist())}"


def _differences(plan: Plan, found: Answer, expected: Answer) -> Iterator[Difference]:
    for name, field in expected.fields.items():
        error, node, values = _worst(found.fields[name], field, _peaks(field).max())
        position = (np.array(node) - plan.setting.origin) * plan.setting.spacing
        yield error, f"{name} at {_metres(position)} on rank {_owner(plan, node)}: {values}"
    for name, traces in expected.traces.items():
        if traces.size:
            peaks = _peaks(traces)
            scale = np.maximum(peaks, _FAINTEST_TRACE * peaks.max())
            error, (sample, number), values = _worst(found.traces[name], traces, scale)
            yield error, f"{receiver_place(plan, name, number)}, sample {sample}: {values}"


def _peaks(values: Array) -> Array:
    peaks: Array = np.abs(np.nan_to_num(values, posinf=0, neginf=0)).max(axis=0)
    return peaks


def _worst(found: Array, expected: Array, scale: Array) -> tuple[float, tuple[int, ...], str]:
    errors = np.where(found == expected, 0, np.abs(found - expected) / scale)
    errors[~(np.isfinite(found) & np.isfinite(expected))] = math.inf
    index = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
    return float(errors[index]), index, f"{found[index]:.9g}, not {expected[index]:.9g}"


def _metres(position: Array) -> str:
    return f"({', '.join(f'{value:.5g}' for value in position)}) m"


def _owner(plan: Plan, node: Sequence[int]) -> int:
    boxes = (owned_box(plan.setting.shape, plan.topology, at) for at in np.ndindex(plan.topology))
    return next(rank for rank, box in enumerate(boxes) if all(map(range.__contains__, box, node)))
