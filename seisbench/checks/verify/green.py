"""Exact waves in a uniform medium without bounds, by frequency, with time as exp(iωt).

They share no code with the equations that they check.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import hankel2

from seisbench.earth.model import Array

Spectrum = NDArray[Any]
"""A complex array, shaped (frequency, receiver)."""

_SELF_ADJOINT_LOSS = 2 * np.pi * 0.01 / 1000  # Q is 1000 at 10 Hz


@dataclass(frozen=True)
class Green:
    problem: str
    medium: Mapping[str, float]
    f0: float
    """In kHz; it sets the relaxation times."""
    offsets: Array
    """Each receiver's offset from the source, depth last."""
    omega: Spectrum
    scheme: str = "devito"

    def of_source(self) -> dict[str, Spectrum]:
        """The traces for the problem's own source term, as a unit impulse at a point."""
        omega, vp, rho = self.omega, self.medium["vp"], self.medium["rho"]
        if self.problem == "acoustic":
            return {"rec": self._scalar(omega / vp)}
        if self.problem == "tti":
            return {"rec": self._elliptic()}
        if self.problem == "acoustic_sa":
            k = omega * np.sqrt(1 - 1j * _SELF_ADJOINT_LOSS / omega) / vp
            return {"rec": rho * self._scalar(k)}
        if self.problem == "viscoacoustic":
            stiffening, _ = self._relaxation(2 * np.pi * self.f0)
            speed = vp * np.sqrt(stiffening)
            return {"rec": 1j * omega / speed**2 * self._scalar(omega / speed)}

        # An explosion: the displacement is the gradient of a potential.
        lam, mu = self._lame()
        k, z = omega * np.sqrt(rho / (lam + 2 * mu)), self.offsets[:, -1]
        strength = 1 / (1j * omega * (lam + 2 * mu))
        strain_zz = strength * (self._scalar(k, 1) + z**2 * self._scalar(k, 2))
        return self._elastic_traces(-strength * k**2 * self._scalar(k), strain_zz)

    def of_force(self, width: float) -> dict[str, Spectrum]:
        """The traces for a unit downward impulse, spread as a Gaussian: Stokes's solution."""
        rho, z, (lam, mu) = self.medium["rho"], self.offsets[:, -1], self._lame()
        kp, ks = (self.omega * np.sqrt(rho / modulus) for modulus in (lam + 2 * mu, mu))

        def slopes(k: Spectrum) -> tuple[Spectrum, Spectrum]:
            """First and third derivatives in depth. Seen from afar, the Gaussian is a filter."""
            scale = np.exp(-((k * width) ** 2) / 2) / (rho * self.omega**2)
            third = 3 * z * self._scalar(k, 2) + z**3 * self._scalar(k, 3)
            return scale * z * self._scalar(k, 1), scale * third

        (p_first, p_third), (s_first, s_third) = slopes(kp), slopes(ks)
        return self._elastic_traces(kp**2 * p_first, ks**2 * s_first + s_third - p_third)

    def _elliptic(self) -> Spectrum:
        """u + v where ε = δ, away from the source.

        With a = √(1 + 2ε), u = a v there. So v obeys the scalar equation, on axes that are
        stretched by a across the symmetry axis. The source also leaves u − a v = (1 − a) ∫∫q / m
        at its own point, which radiates through Gh.
        """
        theta, phi = self.medium["theta"], self.medium["phi"]
        ndim, a = self.offsets.shape[1], np.sqrt(1 + 2 * self.medium["epsilon"])
        azimuth = np.array([np.cos(phi), np.sin(phi)] if ndim == 3 else [1.0])
        axis = np.append(np.sin(theta) * azimuth, np.cos(theta))
        along = np.outer(self.offsets @ axis, axis)
        across = (self.offsets - along) / a
        stretched, k = replace(self, offsets=along + across), self.omega / self.medium["vp"]
        g, first, second = (stretched._scalar(k, times) for times in range(3))
        lateral = (ndim - 1) * first + (across**2).sum(axis=1) * second
        return np.asarray((1 + a) * (g - (1 - a) / a * lateral / k**2) / a ** (ndim - 1))

    def _scalar(self, k: Spectrum, times: int = 0) -> Spectrum:
        """g, where ∇²g + k²g = −δ, after so many applications of (1/r) d/dr."""
        r, half = np.linalg.norm(self.offsets, axis=1), self.offsets.shape[1] / 2 - 1
        factor = -0.25j * (k / (2 * np.pi * r)) ** half * (-k / r) ** times
        return np.asarray(factor * hankel2(half + times, k * r))

    def _elastic_traces(self, dilation: Spectrum, strain_zz: Spectrum) -> dict[str, Spectrum]:
        lam, mu = self._lame()
        return {"rec1": lam * dilation + 2 * mu * strain_zz, "rec2": 1j * self.omega * dilation}

    def _lame(self) -> tuple[Any, Any]:
        rho, vp, vs = (self.medium[name] for name in ("rho", "vp", "vs"))
        lam, mu = rho * (vp**2 - 2 * vs**2), rho * vs**2
        if self.problem != "viscoelastic":
            return lam, mu
        if self.scheme == "physical":
            of_p, of_s = self._relaxation(2 * np.pi * self.f0)
            return (lam + 2 * mu) * of_p - 2 * mu * of_s, mu * of_s
        of_lam, of_mu = self._relaxation(self.f0)  # f0 as an angular frequency, like Devito
        return lam * of_lam, mu * of_mu

    def _relaxation(self, centre: float) -> tuple[Spectrum, Spectrum]:
        """Modulus over relaxed modulus of standard linear solids with qp and qs at `centre`."""
        qp, qs = self.medium["qp"], self.medium["qs"]
        stress = (np.hypot(1, qp) - 1) / qp
        # Q = (1 + ω² t_strain t_stress) / (ω (t_strain − t_stress)), solved for t_strain.
        of_p, of_s = ((1 + q * stress) / (q - stress) for q in (qp, qs))
        rate = 1j * self.omega / centre
        return (1 + rate * of_p) / (1 + rate * stress), (1 + rate * of_s) / (1 + rate * stress)
