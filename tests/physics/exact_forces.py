"""The exact velocities of forces and moments in uniform rock, for a Ricker wavelet.

Each function gives (sample, receiver, component), with depth last. s is iω.
"""

import numpy as np
from exact_waves import of_a_ricker
from scipy.special import j0, j1, kv

ROCK = {"vp": 3.0, "vs": 1.7, "rho": 2.2}
VP, VS, RHO = ROCK.values()

_K_STEP = 2 * np.pi / 8000  # So coarse a sum repeats the source every 8 km.
_K = _K_STEP * (np.arange(1500) + 0.5)
# On the surface the sum converges only under a taper, which lies far above any wave's number.
_WEIGHTS = (_K_STEP / np.pi * np.exp(-((1.6 * _K / _K[-1]) ** 8)))[:, None]


def _in_time(response, samples, interval):
    parts = of_a_ricker(lambda omega: dict(enumerate(response(1j * omega))), samples, interval)
    return np.stack(list(parts.values()), axis=-1)


def _displacement(s, offsets, axis):
    """Stokes's solution for an impulse along an axis, as in Aki and Richards, and its 2-D form."""
    r = np.linalg.norm(offsets, axis=1)
    p, q = s * r / VP, s * r / VS
    for i, cosine in enumerate(offsets.T / r):
        along, same = cosine * offsets[:, axis] / r, i == axis
        if offsets.shape[1] == 3:
            near = ((1 + p) * np.exp(-p) - (1 + q) * np.exp(-q)) / (s * r) ** 2
            far = along * np.exp(-p) / VP**2 - (along - same) * np.exp(-q) / VS**2
            yield (far + (3 * along - same) * near) / (4 * np.pi * RHO * r)
        else:
            near = kv(1, p) / (p * VP**2) - kv(1, q) / (q * VS**2)
            far = along * kv(0, p) / VP**2 - (along - same) * kv(0, q) / VS**2
            yield (far + (2 * along - same) * near) / (2 * np.pi * RHO)


def of_a_force(offsets, axis, samples, interval):
    return _in_time(lambda s: [s * u for u in _displacement(s, offsets, axis)], samples, interval)


def of_a_moment(offsets, tensor, samples, interval):
    """A moment is pairs of opposite forces. The wavelet is its rate, so a displacement serves."""

    def response(s):
        total, arms = 0, 1e-3 * np.eye(len(tensor))
        for (i, j), size in np.ndenumerate(tensor):
            ahead, behind = (
                np.array([*_displacement(s, offsets - w * arms[j], i)]) for w in (1, -1)
            )
            total = total + size * (ahead - behind) / 2e-3
        return total

    return _in_time(response, samples, interval)


def of_lambs_problem(distances, depths, ndim, samples, interval):
    """The radial and the downward velocity, under a downward force on a half-space's surface."""

    def response(s):
        return _under_a_load(s, 1, distances, depths, ndim)

    return _in_time(response, samples, interval)


def on_a_sea_floor(water, height, distances, samples, interval):
    """The water's pressure and the rock's two velocities, of a 2-D explosion so high above."""

    def response(s):
        vertical = np.sqrt(_K**2 + (s / water["vp"]) ** 2)
        incident = s / water["vp"] ** 2 * np.exp(-vertical * height) / (2 * vertical)
        # The floor gives way, and the water must follow it.
        pressure = 2 * incident / (1 + water["rho"] * s * _plane_waves(s, 0)[1] / vertical)
        heard = pressure @ (_WEIGHTS * np.cos(np.outer(_K, distances)))
        return [heard, *_under_a_load(s, pressure, distances, 0 * distances, 2)]

    return _in_time(response, samples, interval)


def _plane_waves(s, depth):
    """For each wavenumber of a unit load on the surface, the radial and the downward velocity."""
    alpha, beta = (np.sqrt(_K**2 + (s / speed) ** 2) for speed in (VP, VS))
    gamma, p, q = _K**2 + beta**2, np.exp(-alpha * depth), np.exp(-beta * depth)
    scale = s / (RHO * VS**2 * (gamma**2 - 4 * _K**2 * alpha * beta))
    return scale * _K * (gamma * p - 2 * alpha * beta * q), scale * alpha * (
        gamma * p - 2 * _K**2 * q
    )


def _under_a_load(s, load, distances, depths, ndim):
    phases = np.outer(_K, distances)
    shapes = np.sin(phases), np.cos(phases)
    if ndim == 3:
        shapes = j1(phases) * _K[:, None] / 2, j0(phases) * _K[:, None] / 2
    found = np.zeros((2, len(s), len(depths)), complex)
    for depth in set(depths):
        for velocity, waves, shape in zip(found, _plane_waves(s, depth), shapes, strict=True):
            velocity[:, depths == depth] = (load * waves) @ (_WEIGHTS * shape)[:, depths == depth]
    return found
