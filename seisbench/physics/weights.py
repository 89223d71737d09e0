"""Finite-difference weights and the stability bounds that follow from them."""

from math import factorial, hypot, prod, sqrt

from seisbench.physics.equation import Setting


def centred_weights(order: int) -> list[float]:
    """The first derivative's weights of f(x + k) − f(x − k), k ≥ 1, on a unit grid."""
    n = order // 2
    return [
        (-1) ** (k + 1) * factorial(n) ** 2 / (k * factorial(n - k) * factorial(n + k))
        for k in range(1, n + 1)
    ]


def second_derivative_weights(order: int) -> list[float]:
    """The second derivative's weights of f(x + k) − 2 f(x) + f(x − k), k ≥ 1, on a unit grid."""
    return [2 * w / k for k, w in enumerate(centred_weights(order), 1)]


def staggered_weights(order: int) -> list[float]:
    """The first derivative's weights of f(x + k − ½) − f(x − k + ½), k ≥ 1, on a unit grid."""
    odd = range(1, order, 2)
    return [prod(j * j / (j * j - k * k) for j in odd if j != k) / k for k in odd]


def second_order_bound(setting: Setting, speed: float) -> float:
    """A stable step for u_tt = speed² ∇²u.

    Devito's examples take the weights of twice the space order, which errs on the safe side.
    """
    weights = second_derivative_weights(2 * setting.space_order)
    total = 2 * sum(map(abs, weights)) + 2 * abs(sum(weights))
    return sqrt(4 / (setting.ndim * total)) * min(setting.spacing) / speed


def staggered_bound(setting: Setting, speed: float) -> float:
    """95% of the largest stable step of a staggered leapfrog scheme."""
    total = _staggered_gain(setting)
    return 0.95 * min(setting.spacing) / (sqrt(setting.ndim) * total * speed)


def second_order_limit(setting: Setting, speed: float) -> float:
    """The step above which u_tt = speed² ∇²u is unstable, by von Neumann's analysis."""
    at_nyquist = sum(second_derivative_weights(setting.space_order)[::2])
    return 1 / (speed * sqrt(at_nyquist) * hypot(*(1 / h for h in setting.spacing)))


def staggered_limit(setting: Setting, speed: float) -> float:
    """The step above which a staggered leapfrog scheme is unstable."""
    total = _staggered_gain(setting)
    return 1 / (speed * total * hypot(*(1 / h for h in setting.spacing)))


def _staggered_gain(setting: Setting) -> float:
    """The most that a staggered difference can amplify a wave, over twice its speed.

    The mean density between two nodes keeps the nearest pair in bounds. The other weights can join
    the stiffest rock to the lightest fluid.
    """
    nearest, *further = map(abs, staggered_weights(setting.space_order))
    return sum([nearest, *(weight * sqrt(setting.density_contrast) for weight in further)])
