"""Isotropic elastic waves in velocity and stress, linearised in λ, μ and ρ.

ρ v_t = ∇·τ        τ_t = λ (∇·v) I + μ (∇v + ∇vᵀ) + q I
"""

import itertools
import math
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from seisbench.earth.model import Array, Fields, inverse
from seisbench.physics.cpml import Changes, Traction
from seisbench.physics.equation import Setting, Tap
from seisbench.physics.mechanisms import AXIS_NAMES
from seisbench.physics.scheme import Expr, Scheme
from seisbench.physics.staggered import StaggeredEquation, average
from seisbench.physics.stencils import staggered_weights
from seisbench.physics.weights import staggered_bound, staggered_limit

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
    has_free_surface = True
    is_leapfrog = True
    has_backward_waves = True
    mechanisms = ("pressure", "force", "moment")
    flags = ("fit",)
    stress_name = "tau"

    @classmethod
    def why_no_cpml(cls, time_order: int) -> str | None:
        return None

    @cached_property
    def sea_floor(self) -> "SeaFloor":
        return SeaFloor(self.setting)

    def pairs(self) -> list[Pair]:
        return list(itertools.combinations_with_replacement(self.setting.axes, 2))

    def shear_pairs(self) -> list[Pair]:
        return list(itertools.combinations(self.setting.axes, 2))

    def stress(self, pair: Pair) -> str:
        return self.stress_name + suffix(pair)

    def fields(self) -> list[str]:
        return [*self.velocities(), *map(self.stress, self.pairs()), *self.source_fields()]

    def stagger(self, field: str) -> tuple[int, ...]:
        shear = {self.stress(pair): pair for pair in self.shear_pairs()}
        return shear.get(field) or super().stagger(field)

    def tractions(self, axis: int) -> list[Traction]:
        velocities = enumerate(self.velocities())
        return [Traction(self.stress(pair_of(i, axis)), name, i) for i, name in velocities]

    def slope(self, s: Scheme, expr: Expr, axis: int, velocity_axis: int, is_ahead: bool) -> Expr:
        if axis == velocity_axis:
            return super().slope(s, expr, axis, velocity_axis, is_ahead)
        return (self.sea_floor.ahead if is_ahead else self.sea_floor.behind)(s, expr, axis)

    def stress_mask(self, s: Scheme, pair: Pair) -> Expr:
        """The normal stress in depth also vanishes on a free surface."""
        below = self.surface.below(s) if pair == self.pairs()[-1] else 1
        return self.mask(s, *offset_axes(pair)) * below

    def parameters(self, medium: Fields) -> Fields:
        rho, mu = medium["rho"], medium["rho"] * medium["vs"] ** 2
        return {"lam": rho * medium["vp"] ** 2 - 2 * mu, "mu": mu, "rho": rho}

    def peaks(self, medium: Fields) -> Fields:
        return {"vp": medium["vp"], **self.parameters(medium)}

    def stable_step(self, peak: Mapping[str, float]) -> float:
        # Devito's speed alone is too low where the fastest rock is not the densest, as in salt.
        devitos = math.sqrt((peak["lam"] + 2 * peak["mu"]) / peak["rho"])
        return staggered_bound(self.setting, max(devitos, peak["vp"]))

    def step_limit(self, peak: Mapping[str, float]) -> float:
        return staggered_limit(self.setting, peak["vp"])

    def coefficient_reach(self) -> int:
        return self.sea_floor.reach

    def coefficients(self, medium: Fields) -> Fields:
        dt, mu = self.setting.dt, medium["mu"]
        shear = {at_point("mu", pair): dt * self._mean(mu, pair) for pair in self.shear_pairs()}
        lam = medium["lam"] * (1 - _relief(medium))
        moduli = {"lam": dt * lam, "mu": dt * mu, **shear}
        return super().coefficients(medium) | moduli | self.sea_floor.coefficients(mu)

    def usual_receivers(self) -> dict[str, list[Tap]]:
        velocities = enumerate(self.velocities())
        return {
            "rec1": [Tap(self.stress(self.pairs()[-1]), one_sided=True)],
            "rec2": [self.tap_at_nodes(name, behind=axis) for axis, name in velocities],
        }

    def step(self, s: Scheme) -> None:
        stresses = {pair: s.field(self.stress(pair)) for pair in self.pairs()}
        self.accelerate(s, self._divergence(s, stresses))
        strain = self.strain_rate(s)
        s.update(
            self.respond(s, s.field, s.coefficient, strain),
            {"strain" + suffix(pair): value for pair, value in strain.items()},
        )
        self.cpml.stretch(s, partial(self._deform, s), of_stress=False)

    def strain_rate(self, s: Scheme) -> Tensor:
        strain = self._strain(s, [s.field(name) for name in self.velocities()])
        return {p: value + self.fed_strain(s, self.stress(p)) for p, value in strain.items()}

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
            self.stress(pair): self.stress_mask(s, pair) * (old(self.stress(pair)) + value)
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
        by_name = {self.stress(pair): load for pair, load in loads.items()}
        self.cpml.remember_loads(s, by_name, of_stress=False)
        # A shear load is differenced along only two axes, so by itself it is kept at fewer points.
        normal = {pair: load for pair, load in loads.items() if not offset_axes(pair)}
        kept = dict(zip(normal, s.keep(*normal.values()), strict=True))
        kept |= {pair: s.keep(loads[pair])[0] for pair in self.shear_pairs()}
        momenta = self.adjoint_accelerate(s, self._divergence(s, kept, adjoint=True))
        strain = self._strain(s, momenta, adjoint=True)
        new = self.adjoint_decay(s)
        for pair, value in strain.items():
            new[self.stress(pair)] -= value
        s.update(new)
        self.cpml.spread_loads(s, of_stress=True)

    def adjoint_decay(self, s: Scheme) -> dict[str, Expr]:
        """The transpose of `respond` in the old values."""
        return {
            self.stress(pair): self.stress_mask(s, pair) * s.field(self.stress(pair))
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
        relief = _relief(medium)
        lam = (1 - relief) ** 2 * change["lam"] + 2 * relief**2 * change["mu"] * (mu > 0)
        arrays = {"lam": dt * lam, "mu": dt * change["mu"] * (mu > 0)}
        for pair in self.shear_pairs():
            softening = average(change["mu"] * inverse(mu) ** 2, pair)
            arrays[at_point("mu", pair)] = dt * self._mean(mu, pair) ** 2 * softening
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
            average(self._mean(mu, pair) ** 2 * image[at_point("mu", pair)], pair, -1)
            for pair in self.shear_pairs()
        )
        relief = _relief(medium)
        normal = image["mu"] + 2 * relief**2 * image["lam"]
        return {
            "lam": dt * (1 - relief) ** 2 * image["lam"],
            "mu": dt * (normal * (mu > 0) + shear * inverse(mu) ** 2),
            **super().gradient(medium, image),
        }

    def _remembered_strain(self, s: Scheme) -> Tensor:
        return {pair: s.memo("strain" + suffix(pair)) for pair in self.pairs()}

    def _deform(self, s: Scheme, axis: int, slopes: Mapping[int, Expr]) -> Changes:
        strain = dict.fromkeys(self.pairs(), 0) | {pair_of(i, axis): e for i, e in slopes.items()}
        memos = {"strain" + suffix(pair): value for pair, value in strain.items()}
        return self.respond(s, lambda _: 0, s.coefficient, strain), memos

    def _divergence(self, s: Scheme, tensor: Tensor, adjoint: bool = False) -> list[Expr]:
        def slope(stress: Expr, i: int, j: int) -> Expr:
            if i == j:
                return self.surface.ahead(s, stress, j)
            return self.sea_floor.behind(s, stress, j) + sum(
                self.surface.of_shear_images(s, share * stress, j, order, adjoint)
                for order, share in self.sea_floor.shares(s).items()
            )

        axes = self.setting.axes
        return [sum(slope(tensor[pair_of(i, j)], i, j) for j in axes) for i in axes]

    def _strain(self, s: Scheme, v: list[Expr], adjoint: bool = False) -> Tensor:
        """Minus the transpose of `_divergence` with the other value of `adjoint`.

        Shear components are the engineering ones.
        """

        def shear(velocity: Expr, axis: int) -> Expr:
            return self.sea_floor.ahead(s, velocity, axis) + sum(
                share * self.surface.of_lateral_images(s, velocity, axis, order, adjoint)
                for order, share in self.sea_floor.shares(s).items()
            )

        return {
            (i, j): self.surface.behind(s, v[i], i) if i == j else shear(v[i], j) + shear(v[j], i)
            for i, j in self.pairs()
        }

    def _mean(self, mu: Array, pair: Pair) -> Array:
        """μ at a shear point: the harmonic mean of its corners', which is 0 if one is a fluid.

        In Devito's example fluid corners drop out, and only a fluid at the first gives 0.
        """
        is_solid = average(np.sign(mu), pair) == 1 if self.setting.is_physical else mu > 0
        return inverse(average(inverse(mu), pair)) * is_solid


def pair_of(i: int, j: int) -> Pair:
    return min(i, j), max(i, j)


def _relief(medium: Fields) -> Array | float:
    """The share of λ that is lost on a free surface, where the rock is free to bulge."""
    if "surface" not in medium:
        return 0.0
    return medium["surface"] * medium["lam"] / (medium["lam"] + 2 * medium["mu"])


class SeaFloor:
    """Shear differences that do not reach into a fluid.

    A fluid slips along a solid, so the velocity along the sea floor jumps there, and a long stencil
    would take the jump for shear. Near a fluid the order falls to 4, and next to it to 2, whose
    stencil never spans the floor. The difference of the stress is the transpose, so energy is kept.
    """

    def __init__(self, setting: Setting) -> None:
        order, self._spacing, self._stencils = (
            setting.space_order,
            setting.spacing,
            setting.stencils,
        )
        self._orders = sorted({2, min(4, order), order}) if setting.wets_a_solid else [order]
        self.reach = order // 2 if setting.wets_a_solid else 1

    def coefficients(self, mu: Array) -> Fields:
        """`fit` is 1 where a cell's longest shear stencils lie in the solid.

        It is −1 where only those of order 4 do, and else 0. One array thus serves three orders.
        """
        fit = np.zeros(mu.shape)
        for order in self._orders[1:]:
            fits, offsets = mu > 0, range(1 - order // 2, 1 + order // 2)
            for axis in range(mu.ndim):
                fits = np.logical_and.reduce([np.roll(fits, -n, axis) for n in offsets])
            fit[fits] = 1 if order == self._orders[-1] else -1
        return {"fit": fit} if self._orders[1:] else {}

    def shares(self, s: Scheme) -> dict[int, Expr]:
        """For each order, what is 1 where it is taken, and else 0."""
        if len(self._orders) == 1:
            return {self._orders[0]: 1}
        fit = s.coefficient("fit")
        if len(self._orders) == 2:
            return {2: 1 - fit, 4: fit}
        return {2: 1 - fit**2, 4: (fit**2 - fit) / 2, self._orders[-1]: (fit**2 + fit) / 2}

    def ahead(self, s: Scheme, velocity: Expr, axis: int) -> Expr:
        if len(self._orders) == 1:
            return s.ahead(velocity, axis)
        return sum(factor * self._ahead(s, velocity, axis, band) for factor, band in self._bands(s))

    def behind(self, s: Scheme, stress: Expr, axis: int) -> Expr:
        if len(self._orders) == 1:
            return s.behind(stress, axis)
        slope = sum(self._ahead(s, factor * stress, axis, band) for factor, band in self._bands(s))
        return s.shift(slope, axis, -1)

    def _bands(self, s: Scheme) -> list[tuple[Expr, dict[int, float]]]:
        """The stencil in parts: a function of `fit`, times the weights at some distances.

        Each point is then weighed once. Blending whole stencils would take twice the arithmetic.
        """
        fit, order = s.coefficient("fit"), self._orders[-1]
        longest, bands = dict(enumerate(self._stencils.staggered, 1)), []
        for k, least, fourth in zip((1, 2), (1, 0), staggered_weights(4), strict=True):
            most = longest.pop(k)
            bend = 0 if order == 4 else (most + fourth) / 2 - least
            bands.append((least + fit * (most - least - bend + bend * fit), {k: 1.0}))
        return [*bands, (self.shares(s)[order], longest)]

    def _ahead(self, s: Scheme, expr: Expr, axis: int, weights: Mapping[int, float]) -> Expr:
        terms = (
            w * (s.shift(expr, axis, k) - s.shift(expr, axis, 1 - k)) for k, w in weights.items()
        )
        return sum(terms) / self._spacing[axis]
