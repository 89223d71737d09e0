"""The weights of finite differences on a unit grid: Taylor's, or fitted to a band of wavenumbers.

Taylor's are exact for the longest waves. Fitted ones spread a small error over the whole band, and
so reach shorter waves with the same arithmetic. Each list has the weights for k = 1, 2, ...
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from math import factorial, prod

import numpy as np

from seisbench.earth.model import Array

WAVENUMBERS = np.linspace(0, np.pi, 2049)[1:]
"""In radians a spacing."""
FEWEST_POINTS = 6.0
"""A fit for fewer points a peak wavelength would spoil the waves that the grid can hold."""

_FASTER = np.geomspace(1, 2, 12)  # Faster rock and oblique paths give longer waves along an axis.
_PULL_TO_TAYLOR = 1e-4  # On a fine grid many weights fit equally well.
_UNDER_THE_CEILING = 1 - 1e-6  # room for the wavenumbers between those of the fit

Symbol = Callable[[Array, Array], Array]
"""What weight k makes of a wave, over the exact answer. It takes wavenumbers and k."""


def centred_weights(order: int) -> list[float]:
    """Taylor's, for the first derivative from f(x + k) − f(x − k)."""
    n = order // 2
    return [
        (-1) ** (k + 1) * factorial(n) ** 2 / (k * factorial(n - k) * factorial(n + k))
        for k in range(1, n + 1)
    ]


def second_derivative_weights(order: int) -> list[float]:
    """Taylor's, for the second derivative from f(x + k) − 2 f(x) + f(x − k)."""
    return [2 * w / k for k, w in enumerate(centred_weights(order), 1)]


def staggered_weights(order: int) -> list[float]:
    """Taylor's, for the first derivative from f(x + k − ½) − f(x − k + ½)."""
    odd = range(1, order, 2)
    return [prod(j * j / (j * j - k * k) for j in odd if j != k) / k for k in odd]


def midpoint_weights(order: int) -> list[float]:
    """Lagrange's, for f(x) from f(x + k − ½) + f(x − k + ½)."""
    return [weight * (k - 0.5) for k, weight in enumerate(staggered_weights(order), 1)]


@dataclass(frozen=True)
class Stencils:
    order: int
    points: float | None = None
    """The spacings in the peak wavelength of a Ricker pulse that they are fitted to, if any."""

    def of_order(self, order: int) -> "Stencils":
        """A stencil that is shortened, as at a sea floor, has Taylor's weights."""
        return self if order == self.order else Stencils(order)

    @property
    def second(self) -> list[float]:
        return self._weights(second_derivative_weights, _second)

    @property
    def staggered(self) -> list[float]:
        return self._weights(staggered_weights, _staggered)

    @property
    def centred(self) -> list[float]:
        """Taken twice, it never exceeds `second`, or TTI's lateral stiffness would be negative."""
        return self._weights(centred_weights, _centred, under=self)

    @property
    def midpoint(self) -> list[float]:
        """It amplifies no wave, which keeps the energy of a tilted solid positive."""
        return self._weights(midpoint_weights, _midpoint, under=1.0)

    @property
    def fastest(self) -> float:
        """The highest frequency that `second` gives any wave of unit speed, in radians."""
        return float((WAVENUMBERS * self.speeds()).max())

    def speeds(self, wavenumbers: Array = WAVENUMBERS) -> Array:
        """Of waves along an axis, over the true speed, by the second derivative."""
        return np.sqrt(_matrix(_second, self.order, wavenumbers) @ self.second)

    def _weights(
        self,
        taylor: Callable[[int], list[float]],
        symbol: Symbol,
        under: "Stencils | float | None" = None,
    ) -> list[float]:
        weights = taylor(self.order)
        return [*_fitted(tuple(weights), symbol, self.points, under)] if self.points else weights


def _second(wavenumber: Array, k: Array) -> Array:
    return np.asarray((2 * np.sin(k * wavenumber / 2) / wavenumber) ** 2)


def _staggered(wavenumber: Array, k: Array) -> Array:
    return _centred(wavenumber, k - 0.5)


def _centred(wavenumber: Array, k: Array) -> Array:
    return np.asarray(2 * np.sin(k * wavenumber) / wavenumber)


def _midpoint(wavenumber: Array, k: Array) -> Array:
    return np.asarray(2 * np.cos((k - 0.5) * wavenumber))


def _matrix(symbol: Symbol, order: int, wavenumbers: Array = WAVENUMBERS) -> Array:
    return symbol(wavenumbers[:, None], np.arange(1.0, order // 2 + 1))


@lru_cache(maxsize=256)
def _fitted(
    taylor: tuple[float, ...], symbol: Symbol, points: float, under: Stencils | float | None
) -> tuple[float, ...]:
    """By least squares. An error of speed counts by the pulse's power and the phase that it costs.

    The symbol stays `under` a number, or under the speeds of some stencils.
    """
    in_peaks = np.outer(_FASTER, WAVENUMBERS) * max(points, FEWEST_POINTS) / (2 * np.pi)
    importance = _FASTER @ (in_peaks**6 * np.exp(-2 * in_peaks**2))
    roots = np.sqrt(importance / (importance.sum() or 1))
    responses = _matrix(symbol, 2 * len(taylor))
    q, r = np.linalg.qr([*(roots[:, None] * responses), *(_PULL_TO_TAYLOR * np.eye(len(taylor)))])
    weights = taylor + np.linalg.solve(r, (roots * (1 - responses @ taylor)) @ q[: len(roots)])
    if under is not None:
        ceiling = _UNDER_THE_CEILING * (under.speeds() if isinstance(under, Stencils) else under)
        weights += _least_change(r, responses, ceiling - responses @ weights)
        weights /= (responses @ weights / ceiling).max(initial=1)  # for the solver's rounding
    return tuple(weights.tolist())


def _least_change(r: Array, responses: Array, room: Array) -> Array:
    """The x of least |r x| with `responses` x ≤ `room`, by Lawson and Hanson's least distance."""
    from scipy.optimize import nnls

    inverse = np.linalg.inv(r)
    system = -np.vstack([(responses @ inverse).T, room])
    last = np.eye(len(system))[-1]
    residual = system @ nnls(system, last)[0] - last
    return np.asarray(inverse @ (residual[:-1] / -residual[-1]))
