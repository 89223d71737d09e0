"""Shear differences that do not reach into a fluid.

A fluid slips along a solid, so the velocity along the sea floor jumps there, and a long stencil
would take the jump for shear. Near a fluid the order falls to 4, and next to it to 2, whose stencil
never spans the floor. The difference of the stress is the transpose, so energy is kept.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from seisbench.earth.model import Array, Fields
from seisbench.physics.equation import Setting
from seisbench.physics.scheme import Expr, Scheme

Difference = Callable[[Expr, int], Expr]
"""Takes what is differenced, and the order."""


class SeaFloor:
    def __init__(self, setting: Setting) -> None:
        order = setting.space_order
        self._orders = sorted({2, min(4, order), order}) if setting.wets_a_solid else [order]
        self.reach = order // 2 if setting.wets_a_solid else 1

    def coefficients(self, mu: Array) -> Fields:
        """For each order but the least, 1 where a cell's shear stencils lie in the solid."""
        masks = {}
        for order in self._orders[1:]:
            fits, offsets = mu > 0, range(1 - order // 2, 1 + order // 2)
            for axis in range(mu.ndim):
                fits = np.logical_and.reduce([np.roll(fits, -n, axis) for n in offsets])
            masks[f"fits{order}"] = fits.astype(float)
        return masks

    def of_velocity(self, s: Scheme, difference: Difference, velocity: Expr) -> Expr:
        return sum(share * difference(velocity, order) for order, share in self._shares(s))

    def of_stress(self, s: Scheme, difference: Difference, stress: Expr) -> Expr:
        return sum(difference(share * stress, order) for order, share in self._shares(s))

    def _shares(self, s: Scheme) -> list[tuple[int, Expr]]:
        """Each order, with what is 1 where it is the highest that fits."""
        fits = [1, *(s.coefficient(f"fits{order}") for order in self._orders[1:]), 0]
        return list(
            zip(self._orders, (own - higher for own, higher in pairwise(fits)), strict=True)
        )
