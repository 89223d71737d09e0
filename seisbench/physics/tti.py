"""Pseudo-acoustic waves in a tilted, transversely isotropic medium.

    m u_tt + d u_t = (1 + 2ε) Gh u + √(1 + 2δ) Gz v + q
    m v_tt + d v_t = √(1 + 2δ) Gh u + Gz v + q

Gz is the second derivative along the symmetry axis n, and Gh = ∇² − Gz the rest of the Laplacian.

Where ε is near δ, nothing pulls u − √(1 + 2δ) v back, so rounding u and v apart sets it drifting.
The wavefields "u" and "w" therefore hold u and u − v, which is small, as is its rounding. In the
transposed system u − v does drift, and they hold (u + v)/2 and v, so that the first is free of it.
"""

import math
from collections.abc import Mapping
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from seisbench.earth.damping import Indices
from seisbench.earth.model import Fields
from seisbench.physics.equation import Role, Tap
from seisbench.physics.free_surface import FreeSurface
from seisbench.physics.scheme import Expr, Scheme
from seisbench.physics.second_order import SecondOrderEquation
from seisbench.physics.weights import second_order_bound, second_order_limit

# The u and v of each system, as sums of what it holds.
_DIRECT = {"u": {"u": 1.0}, "w": {"u": 1.0, "w": -1.0}}
_TRANSPOSED = {"u": {"u": 2.0, "w": -1.0}, "w": {"w": 1.0}}
_PRODUCT = {"u": 2, "w": -1}
"""The weights that give the dot product of the two systems' (u, v), from what they hold."""


class TTI(SecondOrderEquation):
    needs = ("vp", "epsilon", "delta", "theta", "phi")
    has_free_surface = True
    is_leapfrog = True
    displaced_perturbation = True
    constant: ClassVar[Mapping[str, float]] = {
        "vp": 1.5,
        "epsilon": 0.3,
        "delta": 0.2,
        "theta": 0.7,
        "phi": 0.35,
    }
    second_differences: ClassVar[Mapping[str, str]] = {"u_tt": "u", "w_tt": "w"}
    labels: ClassVar[Mapping[Role, Mapping[str, str]]] = {
        "forward": {"w": "v"},
        "adjoint": {"u": "p", "w": "r"},
        "background": {"u": "u0", "w": "v0"},
        "perturbed": {"w": "dv"},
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
        return ["u", "w"]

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

    def source(self) -> list[Tap]:
        fed = self._fed(self.setting.is_reciprocal)
        return [*fed, *(Tap(f"{tap.field}_tt", "c") for tap in fed)]

    def receivers(self) -> dict[str, list[Tap]]:
        return {self.setting.scalar_trace: self._heard(self.setting.is_reciprocal)}

    def adjoint_sources(self) -> dict[str, list[Tap]]:
        return {self.setting.scalar_trace: self._fed(not self.setting.is_reciprocal)}

    def adjoint_receiver(self) -> list[Tap]:
        return self._heard(not self.setting.is_reciprocal)

    def correlate(self, s: Scheme) -> dict[str, Expr]:
        terms = (weight * s.field(n) * s.memo(f"{n}_tt") for n, weight in _PRODUCT.items())
        return {"contrast": sum(terms)}

    def shown(self, field: str, is_adjoint: bool = False) -> Mapping[str, float]:
        weights = (_DIRECT if is_adjoint == self.setting.is_reciprocal else _TRANSPOSED)[field]
        if is_adjoint and not self.uses_written_adjoint:
            return {name: weight / _PRODUCT[name] for name, weight in weights.items()}
        return weights

    def illuminating_fields(self) -> list[str]:
        return self.fields()

    def _fed(self, transposed: bool) -> list[Tap]:
        """These add the same to u and v."""
        return [Tap("u", "c"), Tap("w", "c")] if transposed else [Tap("u", "c")]

    def _heard(self, transposed: bool) -> list[Tap]:
        """These read u + v."""
        return [Tap("u", 2.0)] if transposed else [Tap("u", 2.0), Tap("w", -1.0)]

    def _direct(self, s: Scheme) -> None:
        u, w = s.field("u"), s.field("w")
        anellipticity, coupling = s.coefficient("anellipticity"), s.coefficient("coupling")
        axial_u, axial_v = self._along_axis(s, u, w)
        lateral = self.surface.laplacian(s, u) - axial_u
        force, excess = coupling * lateral + axial_v, anellipticity * lateral
        self.advance(s, {"u": excess + coupling * force, "w": excess + (coupling - 1) * force})

    def _transposed(self, s: Scheme) -> None:
        anellipticity, coupling = s.coefficient("anellipticity"), s.coefficient("coupling")
        half_v = s.field("w") / 2
        half_u = s.field("u") - half_v
        load = coupling * half_u + half_v
        p, r = s.keep(anellipticity * half_u + coupling * load, load)
        axial_r, axial_gap = self._along_axis(s, r, p)
        self.advance(s, {"u": self.surface.laplacian(s, p) + axial_gap, "w": 2 * axial_r})

    def _along_axis(self, s: Scheme, first: Expr, second: Expr) -> list[Expr]:
        """Gz of `first`, and of `first − second`. A derivative and its transpose make it symmetric.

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
        a, b = (cell / length**2 * sum(n[i] * slope(s, f, i) for i in n) for f in (first, second))
        slopes = s.keep(a, a - b)
        return [sum(divergence(s, n[i] * each, i) for i in n) for each in slopes]
