"""Pseudo-acoustic waves in a tilted, transversely isotropic medium.

    m u_tt + d u_t = (1 + 2ε) Gh u + √(1 + 2δ) Gz v + q
    m v_tt + d v_t = √(1 + 2δ) Gh u + Gz v + q

Gz is the second derivative along the symmetry axis n, and Gh = ∇² − Gz the rest of the Laplacian.
"""

import math
from collections.abc import Mapping
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from seisbench.earth.damping import Indices
from seisbench.earth.model import Fields
from seisbench.physics.equation import Role
from seisbench.physics.free_surface import FreeSurface
from seisbench.physics.scheme import Expr, Scheme
from seisbench.physics.second_order import SecondOrderEquation
from seisbench.physics.weights import second_order_bound, second_order_limit


class TTI(SecondOrderEquation):
    needs = ("vp", "epsilon", "delta", "theta", "phi")
    has_free_surface = True
    displaced_perturbation = True
    constant: ClassVar[Mapping[str, float]] = {
        "vp": 1.5,
        "epsilon": 0.3,
        "delta": 0.2,
        "theta": 0.7,
        "phi": 0.35,
    }
    labels: ClassVar[Mapping[Role, Mapping[str, str]]] = {
        "adjoint": {"u": "p", "v": "r"},
        "background": {"u": "u0", "v": "v0"},
        "gradient": {"m": "dm"},
    }

    @cached_property
    def surface(self) -> FreeSurface:
        order = self.setting.space_order
        return FreeSurface(self.setting, order if self.setting.is_physical else order // 2)

    @classmethod
    def why_no_cpml(cls, time_order: int) -> str | None:
        return (
            "under a tilt, some waves carry their energy against their phase, and a PML feeds them"
        )

    def fields(self) -> list[str]:
        return ["u", "v"]

    def reach(self) -> int:
        return super().reach() * (2 if self.setting.is_physical else 1)

    def profiles(self, axis: int, index: Indices) -> Fields:
        """A node on a free surface has half a cell."""
        return super().profiles(axis, index) | {"cell": np.clip(index + 0.5, 0, 1)}

    def peaks(self, medium: Fields) -> Fields:
        return {"vp": medium["vp"], "epsilon": medium["epsilon"]}

    def anisotropy(self, peak: Mapping[str, float]) -> float:
        return math.sqrt(1 + 2 * max(peak["epsilon"], 0))

    def stable_step(self, peak: Mapping[str, float]) -> float:
        return second_order_bound(self.setting, peak["vp"] * self.anisotropy(peak))

    def step_limit(self, peak: Mapping[str, float]) -> float:
        return second_order_limit(self.setting, peak["vp"] * self.anisotropy(peak))

    def coefficients(self, medium: Fields) -> Fields:
        """The axis is held as its stereographic projection t, which spares an array.

        The vector (t, ¼ − t²) lies along the axis, and has the length ¼ + t². The axis's lower end
        is projected, so that t is at most ½. 2(ε − δ) is held in place of 1 + 2ε, so that rounding
        cannot put ε below δ, where the system is unstable.
        """
        theta, phi = medium["theta"], medium["phi"]
        azimuth = [np.cos(phi), np.sin(phi)] if self.setting.ndim == 3 else [np.ones(1)]
        tilt = np.sin(theta) / (np.cos(theta) + np.copysign(1, np.cos(theta))) / 2
        return {
            **super().coefficients(medium),
            "anellipticity": 2 * (medium["epsilon"] - medium["delta"]),
            "coupling": np.sqrt(1 + 2 * medium["delta"]),
            **{f"tilt{axis}": tilt * part for axis, part in enumerate(azimuth)},
        }

    def step(self, s: Scheme) -> None:
        """This system is not self-adjoint, so only its transpose is reciprocal to it."""
        (self._transposed if self.setting.is_reciprocal else self._direct)(s)

    def adjoint_step(self, s: Scheme) -> None:
        (self._direct if self.setting.is_reciprocal else self._transposed)(s)

    def _direct(self, s: Scheme) -> None:
        u, v = s.field("u"), s.field("v")
        anellipticity, coupling = s.coefficient("anellipticity"), s.coefficient("coupling")
        axial_u, axial_v = self._along_axis(s, u, v)
        lateral = self.surface.laplacian(s, u) - axial_u
        force = coupling * lateral + axial_v
        self.advance(s, {"u": anellipticity * lateral + coupling * force, "v": force})

    def _transposed(self, s: Scheme) -> None:
        u, v = s.field("u"), s.field("v")
        anellipticity, coupling = s.coefficient("anellipticity"), s.coefficient("coupling")
        load = coupling * u + v
        p, r = s.keep(anellipticity * u + coupling * load, load)
        axial_p, axial_r = self._along_axis(s, p, r)
        self.advance(s, {"u": self.surface.laplacian(s, p) - axial_p, "v": axial_r})

    def _along_axis(self, s: Scheme, *fields: Expr) -> list[Expr]:
        """Gz of each field: a first derivative and its transpose, so that it is symmetric.

        Devito's example takes staggered ones of half the order. Those along two axes then lie at
        different points, so under a tilt its Gz is of second order.
        """
        grid, surface = self.setting, self.surface
        slope, divergence, cell = surface.ahead, surface.behind, surface.on_or_below(s)
        if grid.is_physical:
            slope, divergence = (partial(surface.centred, vanishes=v) for v in (True, False))
            cell = s.profile("cell", grid.ndim - 1) if grid.free_surface else 1
        tilts = [s.coefficient(f"tilt{axis}") for axis in grid.axes[:-1]]
        squared = sum(tilt**2 for tilt in tilts)
        n, length = dict(enumerate([*tilts, 0.25 - squared])), 0.25 + squared
        slopes = s.keep(*(cell / length**2 * sum(n[i] * slope(s, f, i) for i in n) for f in fields))
        return [sum(divergence(s, n[i] * each, i) for i in n) for each in slopes]
