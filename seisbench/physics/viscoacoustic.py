"""Acoustic waves in a standard linear solid whose Q is least, and equal to qp, at f0.

    ρ v_t = ∇p        p_t = κ (1 + e) ∇·v + r + q        r_t = −(r + κ e ∇·v) / t_s

κ = ρ vp² is the relaxed modulus, t_s the stress relaxation time, and 1 + e = 1/(2π f0 t_s)². The
memory variable r steps by the trapezoidal rule. Linearised in κ and ρ.
"""

from collections.abc import Mapping
from functools import partial
from typing import ClassVar

from seisbench.earth.model import Fields
from seisbench.physics.cpml import Changes, Traction
from seisbench.physics.equation import Tap
from seisbench.physics.scheme import Expr, Scheme
from seisbench.physics.staggered import StaggeredEquation, relaxation_frequency, relaxation_time
from seisbench.physics.weights import staggered_bound, staggered_limit


class Viscoacoustic(StaggeredEquation):
    needs = ("vp", "rho", "qp")
    constant: ClassVar[Mapping[str, float]] = {"vp": 1.5, "rho": 2.0, "qp": 100.0}
    has_free_surface = True
    is_leapfrog = True

    @classmethod
    def why_no_cpml(cls, time_order: int) -> str | None:
        return None

    def tractions(self, axis: int) -> list[Traction]:
        return [Traction("p", self.velocities()[axis], axis)]

    def fields(self) -> list[str]:
        return [*self.velocities(), "p", "r", *self.source_fields()]

    def parameters(self, medium: Fields) -> Fields:
        return {"kappa": medium["rho"] * medium["vp"] ** 2, "rho": medium["rho"]}

    def peaks(self, medium: Fields) -> Fields:
        return {"unrelaxed": medium["vp"] / relaxation_time(medium["qp"])}

    def stable_step(self, peak: Mapping[str, float]) -> float:
        return staggered_bound(self.setting, peak["unrelaxed"])

    def step_limit(self, peak: Mapping[str, float]) -> float:
        return staggered_limit(self.setting, peak["unrelaxed"])

    def coefficients(self, medium: Fields) -> Fields:
        dt, time = self.setting.dt, relaxation_time(medium["qp"])
        rate = relaxation_frequency(self.setting) / time
        return {
            **super().coefficients(medium),
            "kappa": dt * medium["kappa"],
            "excess": time**-2 - 1,
            "rate": rate / (1 + dt * rate / 2),
        }

    def usual_receivers(self) -> dict[str, list[Tap]]:
        return {"rec": [Tap("p", one_sided=True)]}

    def step(self, s: Scheme) -> None:
        p = s.field("p")
        self.accelerate(s, [self.surface.ahead(s, p, axis) for axis in self.setting.axes])
        dilation = self._divergence(s, [s.field(name) for name in self.velocities()])
        dilation += self.fed_strain(s, "p")
        new = self._respond(s, p, s.field("r"), s.coefficient("kappa") * dilation)
        s.update(new, {"dilation": dilation})
        self.cpml.stretch(s, partial(self._squeeze, s), of_stress=False)

    def adjoint_step(self, s: Scheme) -> None:
        p, r, load = self._adjoint_respond(s)
        load *= s.coefficient("kappa")
        self.cpml.remember_loads(s, {"p": load}, of_stress=False)
        (kept,) = s.keep(load)
        forces = [self.surface.ahead(s, kept, axis) for axis in self.setting.axes]
        s.update({"p": p - self._divergence(s, self.adjoint_accelerate(s, forces)), "r": r})
        self.cpml.spread_loads(s, of_stress=True)

    def memos(self) -> list[str]:
        return [*super().memos(), "dilation"]

    def perturb(self, medium: Fields, change: Fields) -> Fields:
        return {**super().perturb(medium, change), "kappa": self.setting.dt * change["kappa"]}

    def scatter(self, s: Scheme) -> dict[str, Expr]:
        squeeze = s.perturbation("kappa") * s.memo("dilation")
        return {**super().scatter(s), **self._respond(s, 0, 0, squeeze)}

    def correlate(self, s: Scheme) -> dict[str, Expr]:
        *_, load = self._adjoint_respond(s)
        return {**super().correlate(s), "kappa": load * s.memo("dilation")}

    def gradient(self, medium: Fields, image: Fields) -> Fields:
        return {"kappa": self.setting.dt * image["kappa"], **super().gradient(medium, image)}

    def _divergence(self, s: Scheme, vector: list[Expr]) -> Expr:
        return sum(self.surface.behind(s, part, axis) for axis, part in enumerate(vector))

    def _squeeze(self, s: Scheme, axis: int, slopes: Mapping[int, Expr]) -> Changes:
        fields = self._respond(s, 0, 0, s.coefficient("kappa") * slopes[axis])
        return fields, {"dilation": slopes[axis]}

    def _pressure_mask(self, s: Scheme) -> Expr:
        return self.mask(s) * self.surface.below(s)

    def _respond(self, s: Scheme, p: Expr, r: Expr, squeeze: Expr) -> dict[str, Expr]:
        """The new p and r, where `squeeze` is dt κ ∇·v."""
        relaxing = s.dt * r + s.coefficient("excess") * squeeze
        released = s.coefficient("rate") * relaxing
        return {
            "p": self._pressure_mask(s) * (p + squeeze + relaxing - s.dt / 2 * released),
            "r": self._pressure_mask(s) * (r - released),
        }

    def _adjoint_respond(self, s: Scheme) -> tuple[Expr, Expr, Expr]:
        """The transpose of `_respond`, in p, r and the squeeze."""
        p, r = (self._pressure_mask(s) * s.field(name) for name in "pr")
        relaxing = p - s.coefficient("rate") * (r + s.dt / 2 * p)
        return p, r + s.dt * relaxing, p + s.coefficient("excess") * relaxing
