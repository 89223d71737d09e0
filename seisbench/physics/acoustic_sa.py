"""Self-adjoint variable-density acoustic waves: (b/vp²)(u_tt + (ω/Q) u_t) = ∇·(b ∇u) + q.

With g = dt² vp²/b and w = dt ω/Q, a step is u⁺ = u + (1 − w)(u − u⁻) + g ∇·(b ∇u). The adjoint
wavefield is scaled by g, which makes its step the same. Linearised in vp.
"""

import math
from collections.abc import Mapping
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from seisbench.earth.damping import INTERIOR_Q, Indices, inverse_q
from seisbench.earth.model import Fields
from seisbench.physics.cpml import VariableDensityCpml
from seisbench.physics.equation import LayerRisk, LinearisedEquation, Role, Tap
from seisbench.physics.free_surface import FreeSurface
from seisbench.physics.scheme import Expr, Scheme
from seisbench.physics.weights import (
    OUTER_POINTS,
    growth_at_a_face,
    second_order_bound,
    staggered_bound,
    staggered_limit,
)

_OMEGA = 2 * math.pi * 0.01  # Q is stated at 10 Hz, whatever the source
# A point is stable while w / 2 + (dt / limit)² is at most 1. The physical scheme keeps to these.
_MOST_LOSS, _SHARE_OF_THE_LIMIT = 0.5, 0.85
_ROUNDED_DOWN = 0.999


class SelfAdjointAcoustic(LinearisedEquation):
    needs = ("vp", "rho")
    least_space_order = 8
    has_free_surface = True
    is_leapfrog = True
    default_model = "constant"
    # The force is u_tt but for the loss, which is 1/Q of it, or 0.1% at 10 Hz.
    second_differences: ClassVar[Mapping[str, str]] = {"force": "u"}
    labels: ClassVar[Mapping[Role, Mapping[str, str]]] = {
        "adjoint": {"u": "v"},
        "background": {"u": "u0"},
        "gradient": {"vp": "dm"},
    }

    @cached_property
    def surface(self) -> FreeSurface:
        return FreeSurface(self.setting)

    @cached_property
    def cpml(self) -> VariableDensityCpml:
        return VariableDensityCpml(self.setting, self.buoyancy)

    @classmethod
    def why_no_cpml(cls, time_order: int) -> str | None:
        return None

    def slabs(self) -> Mapping[str, Mapping[int, slice]]:
        return self.cpml.slabs()

    def fields(self) -> list[str]:
        return ["u"]

    def reach(self) -> int:
        return self.setting.space_order - 1

    def stable_step(self, peak: Mapping[str, float]) -> float:
        if self.setting.time_correction:  # Half the step would then be no more accurate.
            return _ROUNDED_DOWN * self.step_limit(peak)
        return min(0.5 * second_order_bound(self.setting, peak["vp"]), self.step_limit(peak))

    def step_limit(self, peak: Mapping[str, float]) -> float:
        share = _SHARE_OF_THE_LIMIT if self.setting.is_physical else 1
        return share * staggered_limit(self.setting, peak["vp"])

    def step_and_interval(self, peak: Mapping[str, float]) -> tuple[float, float]:
        # Devito's example samples its wavelet at twice the step that it takes.
        step, stretch = self.stable_step(peak), 1 if self.setting.is_physical else 2
        return self.setting.round_step(step), self.setting.round_step(stretch * step)

    def layer_risk(self, peak: Mapping[str, float], corner_vp: float) -> LayerRisk | None:
        # A point is stable while dt · rate / 2 + (dt / bound)² is at most 1.
        grid, bound = self.setting, staggered_bound(self.setting, peak["vp"])
        rates = _OMEGA * inverse_q(np.arange(OUTER_POINTS), grid.nbl)
        longest = 2 / (rates[0] / 2 + math.hypot(rates[0] / 2, 2 / bound))
        if not longest < grid.dt < bound:
            return None
        courants = tuple(corner_vp * grid.dt / spacing for spacing in grid.spacing)
        return LayerRisk(
            growth_at_a_face(tuple(grid.dt * rates), courants, grid.space_order),
            cap=2 * (1 - (grid.dt / bound) ** 2),
            remedy=f"--dt {math.floor(100 * longest) / 100 or longest:.3g}",
        )

    def parameters(self, medium: Fields) -> Fields:
        return {"vp": medium["vp"]}

    def coefficients(self, medium: Fields) -> Fields:
        rho = medium["rho"]
        inertia = {"half_rho": rho / 2} if self.setting.is_physical else {"b": 1 / rho}
        return {"g": (self.setting.dt * medium["vp"]) ** 2 * rho, **inertia}

    def buoyancy(self, s: Scheme, axis: int) -> Expr:
        """b half a point ahead. Devito's example takes that of the node."""
        if not self.setting.is_physical:
            return s.coefficient("b")
        half = s.coefficient("half_rho")
        return 1 / (half + s.shift(half, axis))

    def profiles(self, axis: int, index: Indices) -> Fields:
        grid, has_sponge = self.setting, axis in self.setting.sponge_axes
        if grid.is_physical:
            of_sponge = -np.expm1(-2 * has_sponge * grid.decay(axis, index))
            loss = np.minimum(grid.dt * _OMEGA / INTERIOR_Q + of_sponge, _MOST_LOSS)
        else:
            loss = grid.dt * _OMEGA * inverse_q(grid.from_edge(axis, index), grid.nbl * has_sponge)
            loss = np.minimum(loss, grid.layer_cap)
        boundaries = self.surface.profiles(axis, index) | self.cpml.profiles(axis, index)
        return {"loss": loss, **boundaries}

    def step(self, s: Scheme) -> None:
        self.cpml.step(s, self._update, partial(self._push, s), self.setting.is_reciprocal)

    def adjoint_step(self, s: Scheme) -> None:
        self.cpml.step(s, self._update, partial(self._push, s), not self.setting.is_reciprocal)

    def _update(self, s: Scheme) -> None:
        u, axes, surface = s.field("u"), self.setting.axes, self.surface
        b = [self.buoyancy(s, axis) for axis in axes]
        b[-1] *= surface.on_or_below(s)
        fluxes = [s.keep(b[axis] * surface.ahead(s, u, axis))[0] for axis in axes]
        force, memos = self._push(s, sum(surface.behind(s, fluxes[axis], axis) for axis in axes))
        loss = s.maximum(*(s.profile("loss", axis) for axis in axes))
        s.update({"u": u + (1 - loss) * (u - s.previous("u")) + force}, memos)

    def _push(self, s: Scheme, divergence: Expr) -> tuple[Expr, dict[str, Expr]]:
        force = s.coefficient("g") * self.surface.below(s) * divergence
        return force, {"force": force}

    def source(self) -> list[Tap]:
        return [Tap("u", "g"), Tap("force", "g")]

    def receivers(self) -> dict[str, list[Tap]]:
        return {self.setting.scalar_trace: [Tap("u")]}

    def adjoint_sources(self) -> dict[str, list[Tap]]:
        return {self.setting.scalar_trace: [Tap("u", "g")]}

    def adjoint_receiver(self) -> list[Tap]:
        return [Tap("u")]

    def memos(self) -> list[str]:
        return ["force"]

    def perturb(self, medium: Fields, change: Fields) -> Fields:
        return {"contrast": 2 * change["vp"] / medium["vp"]}

    def scatter(self, s: Scheme) -> dict[str, Expr]:
        return {"u": s.perturbation("contrast") * s.memo("force")}

    def correlate(self, s: Scheme) -> dict[str, Expr]:
        return {"contrast": s.field("u") * s.memo("force")}

    def gradient(self, medium: Fields, image: Fields) -> Fields:
        # The written adjoint, and so its image, is scaled by g; a derived one is not.
        scale = self.coefficients(medium)["g"] if self.uses_written_adjoint else 1
        return {"vp": 2 * image["contrast"] / (medium["vp"] * scale)}
