"""A free surface through the first nodes in depth, by the method of images.

Above it each quantity goes on as its mirror image: with the opposite sign if it vanishes on the
surface, and else with the same. Arrays are zero there, so a difference near the surface adds the
images that it would have read. Their weights are profiles that are zero further down, where a
kernel can leave them out.
"""

from functools import cache, lru_cache

import numpy as np

from seisbench.earth.damping import Indices
from seisbench.earth.model import Array, Fields
from seisbench.physics.equation import Setting
from seisbench.physics.scheme import Expr, Scheme
from seisbench.physics.stencils import Stencils


class FreeSurface:
    """Differences that allow for a free surface. If the setting has none, they are the plain ones.

    What is differenced must be zero above the surface, so multiply a kept value by `on_or_below` or
    `below`. `slope_order` is the order of the first derivatives; by default, the space order.
    """

    def __init__(self, setting: Setting, slope_order: int | None = None) -> None:
        self._setting, self._order = setting, slope_order or setting.space_order
        self._depth = setting.ndim - 1 if setting.free_surface else None

    def profiles(self, axis: int, index: Indices) -> Fields:
        if axis != self._depth:
            return {}
        return dict(_profiles(self._setting.stencils, self._setting.spacing[-1], tuple(index)))

    def below(self, s: Scheme) -> Expr:
        """1 under the surface, and 0 on it and above."""
        return 1 if self._depth is None else s.profile("below", self._depth)

    def on_or_below(self, s: Scheme) -> Expr:
        return 1 if self._depth is None else s.profile("on_or_below", self._depth)

    def laplacian(self, s: Scheme, expr: Expr) -> Expr:
        """The Laplacian, below the surface, of a quantity that vanishes on the surface."""
        depth, order = self._setting.ndim - 1, self._setting.space_order
        return expr.laplace - self._of_images(s, expr, depth, "curvature", order)

    def ahead(self, s: Scheme, expr: Expr, axis: int) -> Expr:
        """The derivative of a quantity at the nodes that vanishes on the surface, like pressure."""
        return s.ahead(expr, axis, self._order) + self._of_images(s, expr, axis, "slope")

    def behind(self, s: Scheme, expr: Expr, axis: int) -> Expr:
        """The derivative of a quantity between nodes that does not vanish on the surface.

        It is minus the transpose of `ahead`.
        """
        return s.behind(expr, axis, self._order) - self._of_images(s, expr, axis, "slope")

    def of_lateral_images(
        self, s: Scheme, expr: Expr, axis: int, order: int, adjoint: bool
    ) -> Expr:
        """What the images add to the derivative of a lateral velocity.

        A node on the surface has only half a cell, so the adjoint has other weights.
        """
        kind = "slope" if adjoint else "slope_from_below"
        return -self._of_images(s, expr, axis, kind, order)

    def of_shear_images(self, s: Scheme, expr: Expr, axis: int, order: int, adjoint: bool) -> Expr:
        """The same for a shear stress, which lies between nodes and vanishes on the surface."""
        kind = "slope_to_below" if adjoint else "slope"
        return self._of_images(s, expr, axis, kind, order)

    def centred(self, s: Scheme, expr: Expr, axis: int, vanishes: bool) -> Expr:
        """The derivative at the nodes, of a quantity there that vanishes on the surface or not.

        Each is minus the transpose of the other.
        """
        weights = enumerate(self._setting.stencils.of_order(self._order).centred, 1)
        plain = sum(w * (s.shift(expr, axis, k) - s.shift(expr, axis, -k)) for k, w in weights)
        images = self._of_images(s, expr, axis, "centred")
        return plain / self._setting.spacing[axis] + (images if vanishes else -images)

    def _of_images(self, s: Scheme, expr: Expr, axis: int, kind: str, order: int = 0) -> Expr:
        if axis != self._depth:
            return 0
        # Devito takes the stencil of the next even order for an odd one.
        order = order or self._order + self._order % 2
        offsets = _images(self._setting.stencils.of_order(order), self._setting.spacing[-1])[kind]
        return sum(s.profile(_name(kind, order, n), axis) * s.shift(expr, axis, n) for n in offsets)


@lru_cache(maxsize=8)  # callers ask for all the profiles once for each that they need
def _profiles(stencils: Stencils, spacing: float, depths: tuple[int, ...]) -> Fields:
    index = np.array(depths, np.int64)
    found = {"below": np.where(index > 0, 1.0, 0), "on_or_below": np.where(index >= 0, 1.0, 0)}
    for order in range(2, stencils.order + 1, 2):
        for kind, diagonals in _images(stencils.of_order(order), spacing).items():
            for offset, weights in diagonals.items():
                near = (index >= 0) & (index < len(weights))
                found[_name(kind, order, offset)] = near * weights.take(index, mode="clip")
    return found


@cache
def _images(stencils: Stencils, spacing: float) -> dict[str, dict[int, Array]]:
    """By kind of difference and by offset, the weight at each of the first depths.

    Depth j sees the image of depth m at a distance of j + m, so each matrix is a Hankel matrix.
    """
    size = stencils.order // 2 + 1
    j, m = np.indices((size, size))

    def hankel(weights: list[float]) -> Array:
        return np.asarray(np.pad(weights, (0, 2 * size))[j + m])

    slope = hankel(stencils.staggered) / spacing
    curvature = hankel([0.0, *stencils.second]) / spacing**2
    matrices = {
        "slope": slope,
        "slope_from_below": slope * (m > 0),
        "slope_to_below": slope * (j > 0),
        "centred": hankel([0.0, *stencils.centred]) / spacing,
        "curvature": curvature * (j > 0) * (m > 0),
    }
    return {
        kind: {n: row for n in range(1 - size, size) if (row := (each * (m - j == n)).sum(1)).any()}
        for kind, each in matrices.items()
    }


def _name(kind: str, order: int, offset: int) -> str:
    return f"{kind}{order}_{offset}".replace("-", "m")
