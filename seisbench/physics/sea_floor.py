"""Shear differences that do not reach into a fluid.

A fluid slips along a solid, so the velocity along the sea floor jumps there. A long stencil would
take the jump for shear. Near a fluid it gives way to the stencil of two points, which never spans
the floor where μ is not zero. The difference of the stress is its transpose, so energy is kept.
"""

from collections.abc import Callable

import numpy as np

from seisbench.earth.model import Array, Fields
from seisbench.physics.equation import Setting
from seisbench.physics.scheme import Expr, Scheme

Difference = Callable[[Expr, int], Expr]
"""Takes what is differenced, and the order."""


class SeaFloor:
    def __init__(self, setting: Setting) -> None:
        self._order = setting.space_order
        self.shortens = setting.wets_a_solid and self._order > 2
        self.reach = self._order // 2 if self.shortens else 1

    def coefficients(self, mu: Array) -> Fields:
        """`dry` is 1 where all the long stencils of a cell's shear stresses lie in the solid."""
        if not self.shortens:
            return {}
        dry = mu > 0
        for axis in range(mu.ndim):
            near = (np.roll(dry, -n, axis) for n in range(1 - self.reach, 1 + self.reach))
            dry = np.logical_and.reduce([*near])
        return {"dry": dry.astype(float)}

    def of_velocity(self, s: Scheme, difference: Difference, velocity: Expr) -> Expr:
        long = difference(velocity, self._order)
        if not self.shortens:
            return long
        short = difference(velocity, 2)
        return short + s.coefficient("dry") * (long - short)

    def of_stress(self, s: Scheme, difference: Difference, stress: Expr) -> Expr:
        if not self.shortens:
            return difference(stress, self._order)
        dry = s.coefficient("dry") * stress
        return difference(dry, self._order) + difference(stress - dry, 2)
