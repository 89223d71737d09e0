"""Constant-density acoustic waves: m u_tt + d u_t = ∇²u + q.

At time order 4 the right side gains ∇²(c ∇²u) / 12, the modified equation's correction.
"""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from seisbench.earth.damping import Indices
from seisbench.earth.model import Fields
from seisbench.physics.cpml import ScalarCpml
from seisbench.physics.equation import Role
from seisbench.physics.scheme import Expr, Scheme
from seisbench.physics.second_order import SecondOrderEquation
from seisbench.physics.weights import second_order_bound, second_order_limit

_FOURTH_ORDER_GAIN = 1.73  # just under √3


class Acoustic(SecondOrderEquation):
    time_orders = (2, 4)
    has_free_surface = True
    is_leapfrog = True
    displaced_perturbation = True
    # `scaled_laplacian` is u_tt but for terms in dt⁴, and enters only a correction.
    second_differences: ClassVar[Mapping[str, str]] = {"u_tt": "u", "scaled_laplacian": "u"}
    labels: ClassVar[Mapping[Role, Mapping[str, str]]] = {
        "adjoint": {"u": "v"},
        "perturbed": {"u": "U"},
        "gradient": {"m": "grad"},
    }

    @property
    def corrected(self) -> bool:
        return self.setting.time_order == 4

    @cached_property
    def cpml(self) -> ScalarCpml:
        return ScalarCpml(self.setting)

    @classmethod
    def why_no_cpml(cls, time_order: int) -> str | None:
        return (
            "the correction of -to 4 is not stretched, and would grow" if time_order == 4 else None
        )

    def slabs(self) -> Mapping[str, Mapping[int, slice]]:
        return self.cpml.slabs()

    def profiles(self, axis: int, index: Indices) -> Fields:
        return super().profiles(axis, index) | self.cpml.profiles(axis, index)

    def fields(self) -> list[str]:
        return ["u"]

    def reach(self) -> int:
        return super().reach() * (2 if self.corrected else 1)

    def stable_step(self, peak: Mapping[str, float]) -> float:
        return second_order_bound(self.setting, peak["vp"])

    def step_limit(self, peak: Mapping[str, float]) -> float:
        gain = _FOURTH_ORDER_GAIN if self.corrected else 1
        return gain * second_order_limit(self.setting, peak["vp"])

    def step_and_interval(self, peak: Mapping[str, float]) -> tuple[float, float]:
        step, _ = super().step_and_interval(peak)
        if self.corrected:
            step = float(np.dtype(self.setting.dtype).type(_FOURTH_ORDER_GAIN * step))
        return step, step

    def step(self, s: Scheme) -> None:
        self.cpml.step(s, self._update, partial(self._push, s), self.setting.is_reciprocal)

    def adjoint_step(self, s: Scheme) -> None:
        self.cpml.step(s, self._update, partial(self._push, s), not self.setting.is_reciprocal)

    def _update(self, s: Scheme) -> None:
        force = self.surface.laplacian(s, s.field("u"))
        if not self.corrected:
            self.advance(s, {"u": force})
            return
        c = s.coefficient("c")
        (scaled,) = s.keep(self.surface.below(s) * c * force)
        force = scaled / c + self.surface.laplacian(s, scaled) / 12
        self.advance(s, {"u": force}, {"scaled_laplacian": scaled})

    def _push(self, s: Scheme, force: Expr) -> tuple[Expr, dict[str, Expr]]:
        change = s.coefficient("c") * self.transmission(s) * force
        return change, {"u_tt": change}

    def memos(self) -> list[str]:
        return super().memos() + (["scaled_laplacian"] if self.corrected else [])

    def perturb(self, medium: Fields, change: Fields) -> Fields:
        arrays = super().perturb(medium, change)
        return {**arrays, "correction": arrays["contrast"] / 12} if self.corrected else arrays

    def scatter(self, s: Scheme) -> dict[str, Expr]:
        terms = super().scatter(s)
        if self.corrected:
            (change,) = s.keep(s.perturbation("correction") * s.memo("scaled_laplacian"))
            terms["u"] += self._push(s, self.surface.laplacian(s, change))[0]
        return terms

    def correlate(self, s: Scheme) -> dict[str, Expr]:
        terms = super().correlate(s)
        if self.corrected:
            terms["correction"] = s.memo("scaled_laplacian") * self.surface.laplacian(
                s, s.field("u")
            )
        return terms

    def gradient(self, medium: Fields, image: Fields) -> Fields:
        result = super().gradient(medium, image)
        if self.corrected:
            result["m"] = result["m"] - image["correction"] / (12 * medium["m"])
        return result
