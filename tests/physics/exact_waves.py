"""Exact traces of the Ricker wavelet, and shots in the physical scheme to hold against them."""

import numpy as np
from scipy.special import kv

import seisbench
from seisbench import Case
from seisbench.checks.verify.christoffel import upright_stiffness
from seisbench.checks.verify.green import Green

F0 = 0.01  # kHz
PLAIN = {"space_order": 8, "autotune": "off", "repeats": 1, "certify": False}


def shot(problem, model, spacing, source, receivers, wavelet=None, **keys):
    """The traces of `simulate`, with its own choice of scheme and layer."""
    np.save("receivers.npy", receivers)
    keys = {**PLAIN, "spacing": spacing, "source": source, "receivers": "receivers.npy", **keys}
    given = {
        name: (values, "km/s,as-is") if name == "vp" else values for name, values in model.items()
    }
    result = seisbench.simulate(Case(problem=problem, **keys), given, wavelet)
    assert result.record.status == "ok", result.record.reason
    return {name: traces.astype(float) for name, traces in result.traces.items()}


def worst(traces, expected):
    return max(np.linalg.norm(traces - expected, axis=0) / np.linalg.norm(expected, axis=0))


def of_a_ricker(response, samples, interval):
    """`response` gives a unit impulse's spectra, for a column of complex angular frequencies."""
    length = 4 * samples
    decay = 12 / (length * interval)  # It keeps poles off the axis, and damps what wraps round.
    frequencies = np.fft.rfftfreq(length, interval)
    omega = 2 * np.pi * frequencies[frequencies < 5 * F0, None] - 1j * decay
    ratio = omega / (2 * np.pi * F0)
    ricker = 2 / np.sqrt(np.pi) / F0 * ratio**2 * np.exp(-(ratio**2) - 1j * omega / F0)
    undo = np.exp(decay * interval * np.arange(samples))[:, None] / interval
    return {
        name: np.fft.irfft(ricker * spectra, length, axis=0)[:samples] * undo
        for name, spectra in response(omega).items()
    }


def in_a_uniform_medium(problem, medium, offsets, samples, interval):
    def response(omega):
        if problem == "elastic_tti":
            return _by_plane_waves(medium, offsets, omega)
        return Green(problem, medium, F0, offsets, omega, "physical").of_source()

    return of_a_ricker(response, samples, interval)


def _by_plane_waves(rock, offsets, omega):
    """A 2-D explosion in tilted rock, summed over wavenumbers in the frame of the rock's axis.

    The source repeats every 2 km, and is smoothed over much less than a wavelength.
    """
    step, most = 2 * np.pi / 2000, 0.4
    a, b = (k.ravel() for k in np.meshgrid(*[step * (np.arange(-128, 128) + 0.5)] * 2))
    c11, c13, c33, c44 = upright_stiffness(rock)[[0, 0, 2, 3], [0, 2, 2, 3]]
    sin, cos = np.sin(rock["theta"]), np.cos(rock["theta"])
    across, along = offsets @ [cos, -sin], offsets @ [sin, cos]
    waves = np.cos(np.outer(a, across) + np.outer(b, along)) * (step / (2 * np.pi)) ** 2
    waves *= np.exp(-((np.hypot(a, b) / (0.7 * most)) ** 8))[:, None]
    # The displacement is i (u, w), which Christoffel's matrix gives from the source's force.
    first, second = c11 * a**2 + c44 * b**2 - omega**2, c44 * a**2 + c33 * b**2 - omega**2
    mixed = (c13 + c44) * a * b
    scale = 1 / (1j * omega * (first * second - mixed**2))
    u, w = scale * (second * a - mixed * b), scale * (first * b - mixed * a)
    tau_aa, tau_bb = c11 * a * u + c13 * b * w, c13 * a * u + c33 * b * w
    tau_zz = sin**2 * tau_aa + cos**2 * tau_bb - 2 * sin * cos * c44 * (b * u + a * w)
    return {"rec1": -tau_zz @ waves, "rec2": -1j * omega / rock["rho"] * ((a * u + b * w) @ waves)}


def over_a_sea_floor(water, rock, offsets, heights, samples, interval):
    """The stress of a 2-D explosion in water, as a direct wave and a sum of reflected plane waves.

    `heights` are those of the source and of the receivers, above the floor.
    """
    step = 2 * np.pi / 20_000
    k = step * np.arange(-6000, 6001)

    def response(omega):
        s = 1j * omega
        fluid, p, shear = (
            np.sqrt(k**2 + (s / c) ** 2) for c in (water["vp"], rock["vp"], rock["vs"])
        )
        rayleigh = (k**2 + shear**2) ** 2 - 4 * k**2 * p * shear
        impedance = rock["rho"] * rayleigh * fluid * (rock["vs"] / s) ** 4
        reflection = (impedance - water["rho"] * p) / (impedance + water["rho"] * p)
        planes = reflection * np.exp(-fluid * sum(heights)) / (2 * fluid)
        echo = planes @ np.cos(np.outer(k, offsets)) * step
        direct = kv(0, s / water["vp"] * np.hypot(offsets, heights[0] - heights[1]))
        return {"rec1": (direct + echo) / (2 * np.pi) * s / water["vp"] ** 2}

    return of_a_ricker(response, samples, interval)["rec1"]
