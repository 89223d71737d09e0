"""The inputs that `benchmark.py` feeds the jacobian, in global coordinates."""

import functools

import numpy as np

from seisbench.earth.model import Array, Box, Fields
from seisbench.measure.runner import Pattern
from seisbench.physics.weights import centred_weights
from seisbench.planning.plan import Plan

_PLANE_STRENGTH, _PLANE_DEPTH = 0.1, 25
# These Operators of Devito's expect no halo round dm, and benchmark.py gives them one, which moves
# it by the space order along each axis. On a tiny grid that would move it out altogether.
_DISPLACED = ("acoustic", "tti")


def model_fields(plan: Plan, box: Box) -> Fields:
    """The model in a box of the padded grid."""
    nbl = plan.setting.nbl
    return plan.model.read_extended(tuple(range(s.start - nbl, s.stop - nbl) for s in box))


def default_perturbation(plan: Plan) -> Pattern:
    """Where `benchmark.py` really puts it, so that results compare."""
    pattern, order = _intended_perturbation(plan), plan.setting.space_order
    if plan.case.problem not in _DISPLACED or min(plan.setting.shape) <= 2 * order:
        return pattern

    def displaced(name: str, box: Box) -> Array:
        source = tuple(range(span.start - order, span.stop - order) for span in box)
        return functools.reduce(
            np.multiply, [i >= 0 for i in np.ix_(*source)], pattern(name, source)
        )

    return displaced


def _intended_perturbation(plan: Plan) -> Pattern:
    """The sum of vp's slopes; or, where vp is uniform, one horizontal plane."""
    if plan.vp_varies:
        return lambda _name, box: _summed_slopes(plan, box)
    depth = min(_PLANE_DEPTH, plan.setting.shape[-1] // 4)
    return lambda _name, box: np.where(np.array(box[-1]) == depth, _PLANE_STRENGTH, 0.0)


def _summed_slopes(plan: Plan, box: Box) -> Array:
    reach = plan.setting.space_order // 2
    vp = model_fields(plan, tuple(range(s.start - reach, s.stop + reach) for s in box))["vp"]
    total = np.zeros_like(vp)
    for axis, spacing in enumerate(plan.setting.spacing):
        for k, weight in enumerate(centred_weights(2 * reach), 1):
            total += weight / spacing * (np.roll(vp, -k, axis) - np.roll(vp, k, axis))
    return total[tuple(slice(reach, -reach) if size > 1 else slice(1) for size in vp.shape)]
