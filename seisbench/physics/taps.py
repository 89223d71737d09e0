"""The nodes that a tap touches round a source or a receiver, and their weights, axis by axis."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from seisbench.earth.interpolation import (
    SINC_RADIUS,
    Surroundings,
    Weights,
    lagrange,
    linear,
    sinc,
    surroundings,
)
from seisbench.earth.model import Array, Model
from seisbench.physics.equation import Setting, Tap, WaveEquation
from seisbench.physics.stencils import Stencils

_Image = Callable[[int], dict[int, float]]

_SURFACE_FROM_BELOW = {1: 3.0, 2: -3.0, 3: 1.0}
"""A quantity that does not vanish on a free surface is extrapolated to it from these nodes."""


def between(equation: WaveEquation, tap: Tap) -> tuple[int, ...]:
    """The axes along which what a tap reads lies between the nodes."""
    if not (equation.setting.is_physical or tap.one_sided):
        return ()  # Devito's examples take every field to lie on the nodes.
    ahead = equation.stagger(tap.field)
    return tuple(axis for axis in equation.setting.axes if (axis in ahead) != (axis == tap.behind))


def reach_of(equation: WaveEquation, tap: Tap) -> list[tuple[int, int]]:
    """By axis, how far a tap's nodes may lie before and after the cell of its point."""
    setting, reach = equation.setting, []
    radius = SINC_RADIUS if setting.is_physical else 1
    for axis in setting.axes:
        half = setting.space_order // 2 if axis == tap.behind else 0
        ahead = (axis in between(equation, tap)) * (-1 if axis == tap.behind else 1)
        reach.append((radius - 1 + (ahead > 0) + half, radius + (ahead < 0) + max(half - 1, 0)))
    return reach


class Sidedness(NamedTuple):
    """All that a one-sided tap's surroundings depend on, besides the model and the places."""

    between: tuple[int, ...]
    from_above: bool
    ends_at_the_surface: bool
    """Whether it has no mirror image above a solid's free surface."""

    def around(self, model: Model, places: Array) -> Surroundings:
        found = surroundings(model, places, self.between, self.from_above)
        if self.ends_at_the_surface:
            is_near = (found.first[:, -1] < 0) & ~found.in_fluid
            found.first[is_near, -1], found.is_cut[is_near, -1] = 0, True
        return found


def sidedness(equation: WaveEquation, tap: Tap) -> Sidedness | None:
    """None if the tap's weights do not depend on the model."""
    setting, axes = equation.setting, between(equation, tap)
    if not (setting.is_physical and tap.one_sided):
        return None
    return Sidedness(axes, tap.from_above, bool(axes) and setting.free_surface and not tap.vanishes)


def weights_along(
    equation: WaveEquation,
    tap: Tap,
    axis: int,
    metres: Array,
    span: range,
    around: Surroundings | None = None,
) -> Weights:
    """For points at these coordinates, and the nodes of the padded grid that are in `span`."""
    setting, physical = equation.setting, equation.setting.physical[axis]
    at_surface = setting.free_surface and axis == setting.ndim - 1
    axes, places = between(equation, tap), metres / setting.spacing[axis]
    ahead = 0.5 * (axis in axes)
    weights = sinc(places, ahead) if setting.is_physical else linear(places - ahead)
    if around and (is_cut := around.is_cut[:, axis]).any():
        polynomial = lagrange(places - ahead, around.first[:, axis], around.last[:, axis])
        weights = weights.unless(is_cut, polynomial)
    if at_surface:
        weights = _under_the_surface(weights, setting, tap, axes, around)

    undamped = range(-setting.undamped, len(physical) + setting.undamped)
    if tap.is_strain:
        weights = weights.within(undamped)
    if axis == tap.behind:
        weights = _differenced(weights.moved(axis in axes), setting, axis)
    if at_surface and not (setting.is_physical or axes):
        weights = weights.folded(_odd if tap.behind is None else _between_nodes(1))
    elif at_surface and axis == tap.behind:
        # As in the kernels, a velocity is mirrored evenly and a pressure oddly.
        on_nodes = _even if tap.is_strain else _odd
        weights = weights.folded(on_nodes if axis in axes else _between_nodes(1))
    start, stop = span.start - physical.start, span.stop - physical.start
    if not tap.is_strain:
        start, stop = max(start, undamped.start), min(stop, undamped.stop)
    return weights.within(range(start, stop)).moved(physical.start)


def vanishes(equation: WaveEquation, tap: Tap) -> bool:
    """Whether a tap is zero on a free surface."""
    is_as_devito = not (equation.setting.is_physical or between(equation, tap))
    return tap.behind is None if is_as_devito else tap.vanishes


@cache
def on_the_surface(stencils: Stencils) -> dict[int, float]:
    """By depth, the shares of nodes in the true lateral velocity on a solid's surface.

    That velocity slopes there, so its mirror image makes a kink, which a long stencil rounds off.
    The rounding is that of the even function whose differences are all 1, and is taken back out.
    """
    if (order := stencils.order) == 2:
        return {0: 1.0}
    depths = np.arange(4 * order)
    differences = np.zeros((len(depths), len(depths) + order))
    for k, weight in enumerate(stencils.staggered, 1):
        np.add.at(differences, (depths, depths + k), weight)
        np.add.at(differences, (depths, abs(depths + 1 - k)), -weight)
    ramp = np.arange(differences.shape[1])
    rises = differences @ ramp  # Far from the surface they are 1, or all but 1 if fitted.
    rounding = np.linalg.solve(differences[:, depths], rises[-1] - rises)
    slope = np.array([-1.5, 2, -0.5])
    shares = np.eye(3)[0] - rounding[0] * slope / (1 + slope @ rounding[:3])
    return dict(enumerate(shares.tolist()))


def _under_the_surface(
    weights: Weights, setting: Setting, tap: Tap, axes: tuple[int, ...], around: Surroundings | None
) -> Weights:
    """Fold back the weights of values above the surface. `axes` are those of `between`."""
    depth = setting.ndim - 1
    if depth in axes:
        is_left = depth == tap.behind  # It is folded once it has been differenced.
        return weights if is_left else weights.folded(_between_nodes(-1 if tap.vanishes else 1))
    if not (setting.is_physical or axes):
        return weights
    if tap.vanishes:
        return weights.folded(_odd)
    if not (axes and tap.one_sided):
        own = weights.folded(_odd_about_its_value)
    else:  # The surface has a value of its own, and none was taken from above it.
        shares = on_the_surface(setting.stencils if setting.is_physical else Stencils(2))
        own = weights.folded(lambda _: shares | {0: shares[0] * (1 + tap.is_source)})
    return own.unless(around.in_fluid, weights.folded(_odd)) if around else own


def _differenced(weights: Weights, setting: Setting, axis: int) -> Weights:
    ahead = [each / setting.spacing[axis] for each in setting.stencils.staggered]
    return weights.convolved([*(-each for each in reversed(ahead)), *ahead], -len(ahead))


def _odd(node: int) -> dict[int, float]:
    return {-node: -1.0} if node else {}


def _even(node: int) -> dict[int, float]:
    return {-node: 1.0}


def _odd_about_its_value(node: int) -> dict[int, float]:
    """f(−z) = 2 f(0) − f(z). What the kernels hold at node 0 is not the true f(0)."""
    shares = {below: share * (2 if node else 1) for below, share in _SURFACE_FROM_BELOW.items()}
    return shares | ({-node: shares.get(-node, 0) - 1} if node else {})


def _between_nodes(sign: float) -> _Image:
    return lambda node: {-1 - node: sign} if node < 0 else {node: 1.0}
