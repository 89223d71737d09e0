"""Transversely isotropic rock, from its speeds along the axis and Thomsen's ε, δ and γ."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.model import Array, Fields

_UPRIGHT = 1e-6  # the sine of a tilt; float32 rounds π by less


@dataclass(frozen=True)
class Rock:
    """Each stiffness is over the density, in Voigt's notation, with the symmetry axis third.

    A fluid is isotropic, whatever its fields say. Waves in the plane of a 2-D grid do not feel γ.
    """

    fields: Fields
    ndim: int

    @cached_property
    def epsilon(self) -> Array:
        return self._in_solids("epsilon")

    @cached_property
    def delta(self) -> Array:
        return self._in_solids("delta")

    @cached_property
    def gamma(self) -> Array:
        return self._in_solids("gamma") if self.ndim == 3 else np.zeros(1)

    @cached_property
    def c33(self) -> Array:
        return self.fields["vp"] ** 2

    @cached_property
    def c44(self) -> Array:
        return self.fields["vs"] ** 2

    @cached_property
    def c13(self) -> Array:
        return np.sqrt((self.c33 - self.c44) * (self._moveout - self.c44)) - self.c44

    @cached_property
    def axis(self) -> list[Array]:
        """The unit vector along the symmetry axis."""
        theta, phi = self.fields["theta"], self.fields["phi"]
        azimuth = [np.cos(phi), np.sin(phi)] if self.ndim == 3 else [np.ones(1)]
        return [*(np.sin(theta) * part for part in azimuth), np.cos(theta)]

    def c13_slopes(self) -> tuple[Array, Array]:
        """Its derivatives by c33 and by c44, at a fixed δ."""
        ratio = np.sqrt((self._moveout - self.c44) / (self.c33 - self.c44))
        return (ratio + (1 + 2 * self.delta) / ratio) / 2, -(ratio + 1 / ratio) / 2 - 1

    def is_tilted(self) -> NDArray[np.bool_]:
        """Isotropic rock is not, whatever its angles."""
        is_anisotropic = (self.epsilon != 0) | (self.delta != 0) | (self.gamma != 0)
        return np.asarray(is_anisotropic & (abs(np.sin(self.fields["theta"])) > _UPRIGHT))

    def is_possible(self) -> NDArray[np.bool_]:
        """Whether the stiffness is real, and every strain of a solid takes energy."""
        c11 = self.c33 * (1 + 2 * self.epsilon)
        c66 = self.c44 * (1 + 2 * self.gamma) * (self.ndim == 3)
        with np.errstate(invalid="ignore"):
            is_positive = (self.c13**2 < self.c33 * (c11 - c66)) & (self.gamma > -0.5)
        return np.asarray((self.c44 == 0) | (is_positive & (self._moveout > self.c44)))

    def fastest(self) -> Array:
        """A speed that no wave exceeds. Where δ is at most ε or 0, the qP wave reaches it."""
        most = np.maximum(np.maximum(self.epsilon, self.delta), 0)
        return np.asarray(self.fields["vp"] * np.sqrt(1 + 2 * most))

    def skew(self) -> Array:
        """About the tangent of the largest angle between a wave's energy and its phase.

        Each wave's squared speed is taken as a sinusoid of the direction. That of qP or SH has its
        extremes along the axis and across it, and that of qSV at 0° and 45°.
        """
        c11, c33, c44 = self.c33 * (1 + 2 * self.epsilon), self.c33, self.c44
        oblique = (c11 + c33 + 2 * c44 - np.hypot(c11 - c33, 2 * (self.c13 + c44))) / 4
        of_sv = np.divide(oblique, c44, out=np.ones_like(oblique), where=c44 > 0)

        def of_ratio(ratio: Array) -> Array:
            return abs(ratio - 1) / np.sqrt(ratio)

        of_p = np.maximum(of_ratio(1 + 2 * self.epsilon), of_ratio(1 + 2 * self.delta))
        return np.maximum(np.maximum(of_p, of_ratio(1 + 2 * self.gamma)) / 2, of_ratio(of_sv))

    @cached_property
    def _moveout(self) -> Array:
        """The square of the qP wave's normal-moveout speed."""
        return self.c33 * (1 + 2 * self.delta)

    def _in_solids(self, name: str) -> Array:
        return self.fields[name] * (self.fields["vs"] > 0)
