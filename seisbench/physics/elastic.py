"""Isotropic elastic waves in velocity and stress, linearised in λ, μ and ρ.

ρ v_t = ∇·τ        τ_t = λ (∇·v) I + μ (∇v + ∇vᵀ) + q I
"""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import ClassVar

import numpy as np

from seisbench.earth.model import Array, Fields
from seisbench.physics.equation import Tap
from seisbench.physics.scheme import Expr, Scheme
from seisbench.physics.staggered import AXIS_NAMES, StaggeredEquation, average
from seisbench.physics.weights import staggered_bound

Pair = tuple[int, int]
Tensor = dict[Pair, Expr]
"""The upper triangle of a symmetric tensor."""


def offset_axes(pair: Pair) -> tuple[int, ...]:
    """The axes along which a tensor component lies half a point ahead."""
    return () if pair[0] == pair[1] else pair


def suffix(pair: Pair) -> str:
    return "_" + AXIS_NAMES[pair[0]] + AXIS_NAMES[pair[1]]


def at_point(name: str, pair: Pair) -> str:
    """The name of an array that is held once for the nodes and once for each shear point."""
    return name + suffix(pair) if offset_axes(pair) else name


def trace(tensor: Tensor) -> Expr:
    return sum(value for pair, value in tensor.items() if not offset_axes(pair))


class Elastic(StaggeredEquation):
    needs: ClassVar[tuple[str, ...]] = ("vp", "vs", "rho")
    constant: ClassVar[Mapping[str, float]] = {"vp": 1.5, "vs": 0.75, "rho": 1.0}
    stress_name = "tau"

    def pairs(self) -> list[Pair]:
        return list(itertools.combinations_with_replacement(self.setting.axes, 2))

    def shear_pairs(self) -> list[Pair]:
        return list(itertools.combinations(self.setting.axes, 2))

    def stress(self, pair: Pair) -> str:
        return self.stress_name + suffix(pair)

    def fields(self) -> list[str]:
        return self.velocities() + [self.stress(pair) for pair in self.pairs()]

    def parameters(self, medium: Fields) -> Fields:
        rho, mu = medium["rho"], medium["rho"] * medium["vs"] ** 2
        return {"lam": rho * medium["vp"] ** 2 - 2 * mu, "mu": mu, "rho": rho}

    def peaks(self, medium: Fields) -> Fields:
        return {"vp": medium["vp"], **self.parameters(medium)}

    def stable_step(self, peak: Mapping[str, float]) -> float:
        # Devito's speed alone is too low where the fastest rock is not the densest, as in salt.
        devitos = math.sqrt((peak["lam"] + 2 * peak["mu"]) / peak["rho"])
        return staggered_bound(self.setting, max(devitos, peak["vp"]))

    def coefficients(self, medium: Fields) -> Fields:
        dt, mu = self.setting.dt, medium["mu"]
        shear = {at_point("mu", pair): dt * _harmonic(mu, pair) for pair in self.shear_pairs()}
        return {**super().coefficients(medium), "lam": dt * medium["lam"], "mu": dt * mu, **shear}

    def source(self) -> list[Tap]:
        return [Tap(self.stress((i, i)), self.setting.dt) for i in self.setting.axes]

    def receivers(self) -> dict[str, list[Tap]]:
        return {
            "rec1": [Tap(self.stress(self.pairs()[-1]))],
            "rec2": [Tap(name, behind=axis) for axis, name in enumerate(self.velocities())],
        }

    def step(self, s: Scheme) -> None:
        stresses = {pair: s.field(self.stress(pair)) for pair in self.pairs()}
        self.accelerate(s, self._divergence(s, stresses))
        strain = self._strain(s, [s.field(name) for name in self.velocities()])
        s.update(
            self.respond(s, s.field, s.coefficient, strain),
            {"strain" + suffix(pair): value for pair, value in strain.items()},
        )

    def respond(
        self,
        s: Scheme,
        old: Callable[[str], Expr],
        modulus: Callable[[str], Expr],
        strain: Tensor,
    ) -> dict[str, Expr]:
        """The stress stage's new values: linear in the old ones, and in the moduli."""
        change = self.hooke(modulus, trace(strain), strain)
        return {
            self.stress(pair): self.mask(s, *offset_axes(pair)) * (old(self.stress(pair)) + value)
            for pair, value in change.items()
        }

    def hooke(self, modulus: Callable[[str], Expr], dilation: Expr, strain: Tensor) -> Tensor:
        return {
            pair: modulus(at_point("mu", pair)) * value
            if offset_axes(pair)
            else modulus("lam") * dilation + 2 * modulus("mu") * value
            for pair, value in strain.items()
        }

    def adjoint_step(self, s: Scheme) -> None:
        loads = self.hooke(s.coefficient, *self.adjoint_load(s))
        kept = dict(zip(loads, s.keep(*loads.values()), strict=True))
        strain = self._strain(s, self.adjoint_accelerate(s, self._divergence(s, kept)))
        new = self.adjoint_decay(s)
        for pair, value in strain.items():
            new[self.stress(pair)] -= value
        s.update(new)

    def adjoint_decay(self, s: Scheme) -> dict[str, Expr]:
        """The transpose of `respond` in the old values."""
        return {
            self.stress(pair): self.mask(s, *offset_axes(pair)) * s.field(self.stress(pair))
            for pair in self.pairs()
        }

    def adjoint_load(self, s: Scheme) -> tuple[Expr, Tensor]:
        """The transpose of `respond` in what λ multiplies, and in what μ multiplies."""
        decayed = Elastic.adjoint_decay(self, s)
        load = {pair: decayed[self.stress(pair)] for pair in self.pairs()}
        return trace(load), load

    def memos(self) -> list[str]:
        return super().memos() + ["strain" + suffix(pair) for pair in self.pairs()]

    def perturb(self, medium: Fields, change: Fields) -> Fields:
        dt, mu = self.setting.dt, medium["mu"]
        arrays = {"lam": dt * change["lam"], "mu": dt * change["mu"] * (mu > 0)}
        for pair in self.shear_pairs():
            softening = average(change["mu"] * _inverse(mu) ** 2, pair)
            arrays[at_point("mu", pair)] = dt * _harmonic(mu, pair) ** 2 * softening
        return {**super().perturb(medium, change), **arrays}

    def scatter(self, s: Scheme) -> dict[str, Expr]:
        stresses = self.respond(s, lambda _: 0, s.perturbation, self._remembered_strain(s))
        return {**super().scatter(s), **stresses}

    def correlate(self, s: Scheme) -> dict[str, Expr]:
        strain, (pressure, load) = self._remembered_strain(s), self.adjoint_load(s)
        work = {pair: load[pair] * strain[pair] for pair in strain}
        shear = {at_point("mu", pair): work[pair] for pair in self.shear_pairs()}
        normal = {"lam": pressure * trace(strain), "mu": 2 * trace(work)}
        return {**super().correlate(s), **normal, **shear}

    def gradient(self, medium: Fields, image: Fields) -> Fields:
        dt, mu = self.setting.dt, medium["mu"]
        shear = sum(
            average(_harmonic(mu, pair) ** 2 * image[at_point("mu", pair)], pair, -1)
            for pair in self.shear_pairs()
        )
        return {
            "lam": dt * image["lam"],
            "mu": dt * (image["mu"] * (mu > 0) + shear * _inverse(mu) ** 2),
            **super().gradient(medium, image),
        }

    def _remembered_strain(self, s: Scheme) -> Tensor:
        return {pair: s.memo("strain" + suffix(pair)) for pair in self.pairs()}

    def _divergence(self, s: Scheme, tensor: Tensor) -> list[Expr]:
        axes = self.setting.axes
        return [
            sum((s.ahead if i == j else s.behind)(tensor[min(i, j), max(i, j)], j) for j in axes)
            for i in axes
        ]

    def _strain(self, s: Scheme, v: list[Expr]) -> Tensor:
        """Minus the transpose of `_divergence`; shear components are the engineering ones."""
        return {
            (i, j): s.behind(v[i], i) if i == j else s.ahead(v[i], j) + s.ahead(v[j], i)
            for i, j in self.pairs()
        }


def _inverse(values: Array) -> Array:
    inverse: Array = np.divide(1, values, out=np.zeros_like(values), where=values > 0)
    return inverse


def _harmonic(mu: Array, pair: Pair) -> Array:
    """μ at a shear point, by Devito's rule: fluid corners drop out; a fluid node gives 0."""
    return _inverse(average(_inverse(mu), pair)) * (mu > 0)
