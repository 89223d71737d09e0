"""How fast Devito's absorbing layers blow up, where they damp too hard for an explicit step.

Each function gives what the worst mode is multiplied by in a step, in a uniform medium. `courants`
is speed × dt / spacing for each axis.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from seisbench.earth.model import Array
from seisbench.earth.noise import noise
from seisbench.physics.weights import staggered_weights

OUTER_POINTS = 10
"""The modes that grow live this near the grid's edge."""
_STEPS, _LAST_STEPS = 600, 100  # a mode that barely grows takes long to stand out

Profile = tuple[float, ...]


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
