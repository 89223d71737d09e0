"""Viscoelastic waves: the elastic system with one standard linear solid, as memory variables r.

    τ_t = λ P (∇·v) I + μ S (∇v + ∇vᵀ) + r
    r_t = −(r + λ (P − 1)(∇·v) I + μ (S − 1)(∇v + ∇vᵀ)) / t_s

P and S are the ratios of the strain relaxation times to the stress relaxation time t_s. So written,
it is Devito's example, in which qp is the Q of λ. In the physical scheme P multiplies λ + 2μ, so
that qp is the Q of the P wave.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

import numpy as np

from seisbench.earth.model import Array, Fields
from seisbench.physics.elastic import Elastic, Pair, Tensor, at_point, offset_axes, suffix, trace
from seisbench.physics.scheme import Expr, Scheme
from seisbench.physics.staggered import average, relaxation_frequency, relaxation_time
from seisbench.physics.weights import staggered_bound, staggered_limit

_STEP_FACTOR = 0.9


class Viscoelastic(Elastic):
    needs = ("vp", "vs", "rho", "qp", "qs")
    default_model = "constant"
    layers: ClassVar[Sequence[Mapping[str, float]]] = (
        {"vp": 1.6, "vs": 0.4, "rho": 1.3, "qp": 40.0, "qs": 30.0},
        {"vp": 2.2, "vs": 1.2, "rho": 2.0, "qp": 100.0, "qs": 70.0},
    )
    constant: ClassVar[Mapping[str, float]] = {
        "vp": 1.5,
        "vs": 1.2,
        "rho": 2.0,
        "qp": 100.0,
        "qs": 70.0,
    }
    stress_name = "t"

    def fields(self) -> list[str]:
        return super().fields() + [_memory(pair) for pair in self.pairs()]

    def peaks(self, medium: Fields) -> Fields:
        time = relaxation_time(medium["qp"])
        stiffening = np.maximum(time**-2, 1 + _shear_excess(time, medium["qs"]))
        return {**super().peaks(medium), "unrelaxed": medium["vp"] * np.sqrt(stiffening)}

    def stable_step(self, peak: Mapping[str, float]) -> float:
        unrelaxed = staggered_bound(self.setting, peak["unrelaxed"])
        return min(_STEP_FACTOR * super().stable_step(peak), unrelaxed)

    def step_limit(self, peak: Mapping[str, float]) -> float:
        return staggered_limit(self.setting, peak["unrelaxed"])

    def step_and_interval(self, peak: Mapping[str, float]) -> tuple[float, float]:
        if self.setting.is_physical:
            return super().step_and_interval(peak)
        # Devito's example samples its wavelet at the elastic step.
        steps = self.stable_step(peak), super().stable_step(peak)
        return self.setting.round_step(steps[0]), self.setting.round_step(steps[1])

    def coefficients(self, medium: Fields) -> Fields:
        time = relaxation_time(medium["qp"])
        excess = {
            at_point("excess", pair): _shear_excess(time, average(medium["qs"], offset_axes(pair)))
            for pair in self.pairs()
        }
        if not self.setting.is_physical:  # Devito's example takes f0 for an angular frequency
            return {**super().coefficients(medium), "rate": self.setting.f0 / time, **excess}
        # On a free surface λ is that of plane stress, which relaxes much as μ does.
        excess["bulk_excess"] = np.where(medium.get("surface", 0), excess["excess"], time**-2 - 1)
        # With these factors, the forward Euler step of `respond` is the trapezoidal rule.
        rate = relaxation_frequency(self.setting) / time
        half = self.setting.dt * rate / 2
        excess = {name: values / (1 - half) for name, values in excess.items()}
        return {**super().coefficients(medium), "rate": rate / (1 + half), **excess}

    def respond(
        self,
        s: Scheme,
        old: Callable[[str], Expr],
        modulus: Callable[[str], Expr],
        strain: Tensor,
    ) -> dict[str, Expr]:
        elastic = self.hooke(modulus, trace(strain), strain)
        excess = self.hooke(modulus, *self._excess(s, strain))
        rate, new = s.coefficient("rate"), {}
        for pair in self.pairs():
            mask, memory = self.stress_mask(s, pair), old(_memory(pair))
            memory = mask * (memory - rate * (s.dt * memory + excess[pair]))
            change = elastic[pair] + excess[pair] + s.dt * memory
            new[self.stress(pair)] = mask * (old(self.stress(pair)) + change)
            new[_memory(pair)] = memory
        return new

    def adjoint_decay(self, s: Scheme) -> dict[str, Expr]:
        left = 1 - s.dt * s.coefficient("rate")
        memories = {_memory(pair): left * value for pair, value in self._memory_load(s).items()}
        return {**super().adjoint_decay(s), **memories}

    def adjoint_load(self, s: Scheme) -> tuple[Expr, Tensor]:
        pressure, load = super().adjoint_load(s)
        memory, rate = self._memory_load(s), s.coefficient("rate")
        extra_pressure, extra = self._excess(s, {p: load[p] - rate * memory[p] for p in load})
        return pressure + extra_pressure, {pair: load[pair] + extra[pair] for pair in load}

    def _memory_load(self, s: Scheme) -> Tensor:
        _, load = super().adjoint_load(s)
        return {
            pair: self.stress_mask(s, pair) * (s.field(_memory(pair)) + s.dt * value)
            for pair, value in load.items()
        }

    def _excess(self, s: Scheme, tensor: Tensor) -> tuple[Expr, Tensor]:
        """What λ and μ multiply in the stress that relaxes. The map is its own transpose."""
        shear = {p: s.coefficient(at_point("excess", p)) * value for p, value in tensor.items()}
        if not self.setting.is_physical:
            return ((s.coefficient("rate") / s.f0) ** 2 - 1) * trace(tensor), shear
        bulk = s.coefficient("bulk_excess")
        more = (bulk - s.coefficient("excess")) * trace(tensor)
        return bulk * trace(tensor), {p: shear[p] + (0 if offset_axes(p) else more) for p in shear}


def _memory(pair: Pair) -> str:
    return "r" + suffix(pair)


def _shear_excess(time: Array, qs: Array) -> Array:
    """S − 1."""
    return (1 + time**2) / (time * (qs - time))
