"""For those who write an equation: Taylor's weights, and the steps that weights leave stable.

Devito's absorbing layers blow up where they damp too hard for an explicit step. Their growth is
what the worst mode is multiplied by in a step, in a uniform medium. `courants` is speed × dt /
spacing for each axis.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import hypot, sqrt

import numpy as np

from seisbench.earth.model import Array
from seisbench.earth.noise import noise
from seisbench.physics.equation import Setting
from seisbench.physics.stencils import centred_weights as centred_weights
from seisbench.physics.stencils import midpoint_weights as midpoint_weights
from seisbench.physics.stencils import second_derivative_weights as second_derivative_weights
from seisbench.physics.stencils import staggered_weights as staggered_weights

OUTER_POINTS = 10
"""The modes that grow live this near the grid's edge."""
_STEPS, _LAST_STEPS = 600, 100  # a mode that barely grows takes long to stand out
SHARE_OF_THE_LIMIT = 0.95

Profile = tuple[float, ...]


def second_order_bound(setting: Setting, speed: float) -> float:
    """A stable step for u_tt = speed² ∇²u.

    Devito's examples take Taylor's weights of twice the space order, which errs on the safe side.
    """
    weights = second_derivative_weights(2 * setting.space_order)
    total = 2 * sum(map(abs, weights)) + 2 * abs(sum(weights))
    if setting.fit_wavelength:
        total = (setting.stencils.fastest / SHARE_OF_THE_LIMIT) ** 2
    return sqrt(4 / (setting.ndim * total)) * min(setting.spacing) / speed


def staggered_bound(setting: Setting, speed: float) -> float:
    """A stable step for a staggered leapfrog scheme."""
    total = _staggered_gain(setting)
    return SHARE_OF_THE_LIMIT * min(setting.spacing) / (sqrt(setting.ndim) * total * speed)


def second_order_limit(setting: Setting, speed: float) -> float:
    """The step above which u_tt = speed² ∇²u is unstable, by von Neumann's analysis."""
    return 2 / (speed * setting.stencils.fastest * hypot(*(1 / h for h in setting.spacing)))


def staggered_limit(setting: Setting, speed: float) -> float:
    """The step above which a staggered leapfrog scheme is unstable."""
    total = _staggered_gain(setting)
    return 1 / (speed * total * hypot(*(1 / h for h in setting.spacing)))


def _staggered_gain(setting: Setting) -> float:
    """The most that a staggered difference can amplify a wave, over twice its speed.

    The mean density between two nodes keeps the nearest pair in bounds. The other weights can join
    the stiffest rock to the lightest fluid.
    """
    nearest, *further = map(abs, setting.stencils.staggered)
    return sum([nearest, *(weight * sqrt(setting.density_contrast) for weight in further)])


@lru_cache
def growth_at_a_face(loss: Profile, courants: tuple[float, ...], order: int) -> float:
    """The growth of u⁺ = u + (1 − loss)(u − u⁻) + c² ∇²u, with the shortest wave along the face."""
    size, shortest = len(loss), 2 * sum(map(abs, staggered_weights(order)))
    difference = _ahead(size + 2 * order, order)[:, order:-order]
    along = shortest**2 * (sum(c * c for c in courants) - min(courants) ** 2)
    stiffness = min(courants) ** 2 * difference.T @ difference + along * np.eye(size)
    left = np.diag(1 - np.array(loss))
    step = np.block([[np.eye(size) + left - stiffness, -left], [np.eye(size), 0 * left]])
    return float(abs(np.linalg.eigvals(step)).max())


@lru_cache
def growth_in_a_corner(
    dampings: Sequence[Profile], courants: tuple[float, ...], order: int
) -> float:
    """The growth of a pressure and velocities on a staggered grid, each masked by 1 − Σ damping."""
    ndim, size = len(dampings), len(dampings[0])
    mask = 1 - sum(np.ix_(*dampings))
    masks = [(mask + np.take(mask, [*range(1, size), -1], axis)) / 2 for axis in range(ndim)]
    ahead = _ahead(size, order)

    def along(matrix: Array, values: Array, axis: int) -> Array:
        return courants[axis] * np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis)

    pressure = noise("layer", (range(size),) * ndim) - 0.5
    velocities, factors = [0 * pressure] * ndim, []
    for _ in range(_STEPS):
        velocities = [masks[i] * (v + along(ahead, pressure, i)) for i, v in enumerate(velocities)]
        pressure = mask * (pressure - sum(along(ahead.T, v, i) for i, v in enumerate(velocities)))
        factors.append(float(np.linalg.norm([pressure, *velocities])))
        pressure, *velocities = (each / factors[-1] for each in (pressure, *velocities))
    return float(np.exp(np.log(factors[-_LAST_STEPS:]).mean()))


def _ahead(size: int, order: int) -> Array:
    """The first derivative half a point ahead, as a matrix."""
    weights = enumerate(staggered_weights(order), 1)
    return np.array(sum(w * (np.eye(size, k=k) - np.eye(size, k=1 - k)) for k, w in weights))
