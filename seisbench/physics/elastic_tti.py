"""Elastic waves in a tilted, transversely isotropic solid, linearised in vp, vs and ρ.

    ρ v_t = ∇·τ        τ_t = C e + q I        e = (∇v + ∇vᵀ) / 2
    C e = (λ tr e + α n·e·n) I + 2μ e + (α tr e + β n·e·n) n nᵀ + ζ (n nᵀ e + e n nᵀ)

n is the symmetry axis. The grid is that of `elastic`, on which a tilt couples strains that lie at
different points. So each shear strain is held times the root of its own stiffness, and only the
coupling is interpolated: to the nodes by J, and back by Jᵀ. With g those shear strains, twice the
energy is |g|² − |Jg|² plus the nodes' own e·C·e. J amplifies nothing, so that is positive in any
model, and the step conserves it.

The coefficient `root` is that root, at the shear strain's own point. `scale` is its inverse at the
nodes, which turns Jg back into a strain.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np

from seisbench.earth.damping import Indices
from seisbench.earth.model import Array, Fields, Model, inverse
from seisbench.earth.thomsen import Rock
from seisbench.errors import UnsupportedError
from seisbench.physics.cpml import Changes, backward_share, faces, steadying_of_anisotropy
from seisbench.physics.elastic import (
    Elastic,
    Pair,
    Tensor,
    offset_axes,
    pair_of,
    suffix,
    trace,
)
from seisbench.physics.equation import LayerRisk, LinearisedEquation, Setting, WaveEquation
from seisbench.physics.scheme import Expr, Scheme
from seisbench.physics.staggered import StaggeredEquation, average
from seisbench.physics.weights import staggered_limit

Arrays = Callable[[str], Expr]
"""Gives the array of a name, as `Scheme.field` and `Scheme.coefficient` do."""

_TO_NODES, _FROM_NODES = -1, 1
_FAINT = 0.01  # of ε or δ
_POINTS_READ_AT_ONCE = 2**19


class ElasticTTI(Elastic):
    needs = ("vp", "vs", "rho", "epsilon", "delta", "gamma", "theta", "phi")
    constant: ClassVar[Mapping[str, float]] = {
        **Elastic.constant,
        "epsilon": 0.3,
        "delta": 0.2,
        "gamma": 0.15,
        "theta": 0.7,
        "phi": 0.35,
    }
    has_free_surface = True
    is_leapfrog = True
    adjoint_step = WaveEquation.adjoint_step
    correlate = LinearisedEquation.correlate

    @classmethod
    def why_no_cpml(cls, time_order: int) -> str | None:
        return None

    def fields(self) -> list[str]:
        return super().fields() + self.scratch_fields()

    def scratch_fields(self) -> list[str]:
        strains = ["e" + suffix(pair) for pair in self.pairs()]
        return strains + ["coupling" + suffix(p) for p in self.shear_pairs()]

    def stagger(self, field: str) -> tuple[int, ...]:
        shear = {"e" + suffix(pair): pair for pair in self.shear_pairs()}
        return shear.get(field) or super().stagger(field)

    def reach_of_a_step(self) -> int:
        """Two derivatives and two interpolations follow one another."""
        return 4 * self.reach()

    def parameters(self, medium: Fields) -> Fields:
        return {name: medium[name] for name in ("vp", "vs", "rho")}

    def peaks(self, medium: Fields) -> Fields:
        rock = Rock(medium, self.setting.ndim)
        ignored = np.maximum(abs(medium["epsilon"]), abs(medium["delta"])) * (medium["vs"] == 0)
        found = {"fastest": rock.fastest(), "skew": _skew(rock), "ignored": ignored}
        return {"vp": medium["vp"], **super().parameters(medium), **found}

    def anisotropy(self, peak: Mapping[str, float]) -> float:
        return peak["fastest"] / peak["vp"]

    def stable_step(self, peak: Mapping[str, float]) -> float:
        return super().stable_step(peak) / self.anisotropy(peak)

    def step_limit(self, peak: Mapping[str, float]) -> float:
        return staggered_limit(self.setting, peak["fastest"])

    def layer_risk(self, peak: Mapping[str, float], corner_vp: float) -> LayerRisk | None:
        return super().layer_risk(peak, corner_vp * self.anisotropy(peak))

    def cautions(self, peak: Mapping[str, float], steps: int) -> list[str]:
        if peak["ignored"] < _FAINT:
            return []
        return [
            f"a fluid is isotropic, so an epsilon or delta of up to {peak['ignored']:.2g} is "
            "ignored where vs is 0; for anisotropy without shear waves, use -P tti"
        ]

    def setting_for(self, model: Model, peak: Mapping[str, float]) -> Setting:
        """The top decides whether a free surface can be, and how to steady a CPML there."""
        grid = self.setting
        if not (grid.free_surface or grid.boundary == "cpml"):
            return grid
        at_top = 0.0
        length, *across, _ = model.shape
        planes = max(_POINTS_READ_AT_ONCE // math.prod(across), 1)
        for start in range(0, length, planes):
            box = (range(length)[start : start + planes], *map(range, across), range(1))
            rock = Rock(model.read(box), grid.ndim)
            at_top = max(at_top, float(_skew(rock).max()))
            if grid.free_surface:
                _require_upright(rock, start)
        return replace(grid, backward_shares=(backward_share(peak["skew"]), backward_share(at_top)))

    def profiles(self, axis: int, index: Indices) -> Fields:
        return super().profiles(axis, index) | {
            name: steadying_of_anisotropy(self.setting, axis, index, ahead)
            for name, ahead in (("steadying", 0.0), ("half_steadying", 0.5))
        }

    def mask(self, s: Scheme, *staggered: int) -> Expr:
        return super().mask(s, *staggered) * math.prod(
            s.profile("half_steadying" if axis in staggered else "steadying", axis)
            for axis in (self.setting.axes if faces(self.setting) else ())
        )

    def coefficients(self, medium: Fields) -> Fields:
        rock = self._rock(medium)
        arrays, shear = self._stiffness(rock, medium["rho"])
        for pair, values in shear.items():
            arrays["root" + suffix(pair)] = np.sqrt(self._mean(values, pair))
            arrays["scale" + suffix(pair)] = np.sqrt(inverse(values))
        arrays |= {f"n{axis}": cosine for axis, cosine in enumerate(rock.axis)}
        arrays |= self.sea_floor.coefficients(rock.c44)
        return StaggeredEquation.coefficients(self, medium) | arrays

    def step(self, s: Scheme) -> None:
        """`coupling` holds Jg, and then what the nodes give back to the shear stresses.

        Fused into fewer updates, these would have nested stencils that leave a GPU half idle.
        """
        known, stress = s.coefficient, {pair: s.field(self.stress(pair)) for pair in self.pairs()}
        self.accelerate(s, self._divergence(s, stress))
        s.update(_named("e", _scaled(known, "root", self.strain_rate(s))))
        self.cpml.stretch(s, partial(self._deform, s), of_stress=False)

        strain = _read(s.field, "e", self.pairs())
        s.update(
            _named("coupling", self._interpolated(s, _shear(strain), _TO_NODES)),
            _named("strain", _shear(strain)),
        )

        coupling = _read(s.field, "coupling", self.shear_pairs())
        nodal = self._nodal_stress(s, known, strain | _scaled(known, "scale", coupling))
        nodal = _scaled(known, "scale", nodal)
        s.update(
            self._masked(s, _sum(_normal(nodal), stress)) | _named("coupling", _shear(nodal)),
            _named("strain", _normal(strain)),
        )

        load = _sum(self._interpolated(s, coupling, _FROM_NODES), strain)
        new = _sum(_scaled(known, "root", load), stress)
        s.update(self._masked(s, new), _named("load", load))

    def memos(self) -> list[str]:
        return super().memos() + ["load" + suffix(pair) for pair in self.shear_pairs()]

    def scatter(self, s: Scheme) -> dict[str, Expr]:
        """The product rule, on each update. `growth` is the relative change of `root`."""
        known, changed, strain = s.coefficient, s.perturbation, self._remembered_strain(s)
        interpolated = self._interpolated(s, strain, _TO_NODES)
        at_nodes = _scaled(known, "scale", interpolated)
        rescaled = dict.fromkeys(strain, 0) | _scaled(changed, "scale", _shear(interpolated))
        more = _sum(
            self._nodal_stress(s, changed, at_nodes), self._nodal_stress(s, known, rescaled)
        )
        nodal = _scaled(changed, "scale", _shear(self._nodal_stress(s, known, at_nodes)))
        load = _scaled(changed, "growth", _read(s.memo, "load", self.shear_pairs()))
        return {
            **StaggeredEquation.scatter(self, s),
            **_named("e", _scaled(changed, "growth", _shear(strain))),
            **_named("coupling", _sum(nodal, _scaled(known, "scale", more))),
            **self._masked(s, _normal(more) | _scaled(known, "root", load)),
        }

    def perturb(self, medium: Fields, change: Fields) -> Fields:
        rock = self._rock(medium)
        slopes = self._slopes(rock, medium["rho"])
        along = (sum(factor * change[name] for name, factor in each.items()) for each in slopes)
        arrays, more = self._moduli(rock, *along)
        for pair, values in self._stiffness(rock, medium["rho"])[1].items():
            softening = more[pair] * inverse(values) ** 2 / 2
            arrays["scale" + suffix(pair)] = -softening * np.sqrt(values)
            arrays["growth" + suffix(pair)] = self._mean(values, pair) * average(softening, pair)
        return StaggeredEquation.perturb(self, medium, change) | arrays

    def gradient(self, medium: Fields, image: Fields) -> Fields:
        rock, by_shear = self._rock(medium), {}
        for pair, values in self._stiffness(rock, medium["rho"])[1].items():
            growth = average(self._mean(values, pair) * image["growth" + suffix(pair)], pair, -1)
            scale = np.sqrt(values) * image["scale" + suffix(pair)]
            by_shear[pair] = (growth - scale) * inverse(values) ** 2 / 2
        gradients = {"vp": np.zeros(1), "vs": np.zeros(1)}
        gradients |= StaggeredEquation.gradient(self, medium, image)
        for unit, slopes in zip(np.eye(3), self._slopes(rock, medium["rho"]), strict=True):
            moduli, shear = self._moduli(rock, *unit)
            at_nodes = sum(image[name] * values for name, values in moduli.items())
            total = at_nodes + sum(by_shear[pair] * values for pair, values in shear.items())
            gradients |= {name: gradients[name] + total * by for name, by in slopes.items()}
        return gradients

    def _deform(self, s: Scheme, axis: int, slopes: Mapping[int, Expr]) -> Changes:
        strain = {pair_of(i, axis): slope for i, slope in slopes.items()}
        return _named("e", _scaled(s.coefficient, "root", strain)), {}

    def _masked(self, s: Scheme, stress: Tensor) -> dict[str, Expr]:
        return {self.stress(p): self.stress_mask(s, p) * value for p, value in stress.items()}

    def _nodal_stress(self, s: Scheme, modulus: Arrays, strain: Tensor) -> Tensor:
        """C e, less what each shear strain gives its own stress. It is linear in the moduli."""
        axes, dilation = self.setting.axes, trace(strain)
        n = [s.coefficient(f"n{i}") for i in axes]
        alpha, beta = modulus("alpha"), modulus("beta")
        half_zeta = modulus("half_zeta") if self.setting.ndim == 3 else 0
        twice = [sum((1 + (i == j)) * strain[pair_of(i, j)] * n[j] for j in axes) for i in axes]
        axial = sum(n[i] * twice[i] for i in axes) / 2
        pressure = modulus("lam") * dilation + alpha * axial
        # The anisotropic stress is n uᵀ + u nᵀ.
        u = [(alpha * dilation + beta * axial) / 2 * n[i] + half_zeta * twice[i] for i in axes]
        return {
            (i, j): pressure + 2 * (modulus("mu") * value + n[i] * u[i])
            if i == j
            else n[i] * u[j] + n[j] * u[i] - _stiffening(beta, half_zeta, n[i], n[j]) * value
            for (i, j), value in strain.items()
        }

    def _interpolated(self, s: Scheme, tensor: Tensor, way: int) -> Tensor:
        """With each shear component moved half a point along both its axes, by J or by Jᵀ."""
        weights = self.setting.stencils.midpoint

        def along(value: Expr, axis: int) -> Expr:
            return sum(
                weight * (s.shift(value, axis, way * k) + s.shift(value, axis, way * (1 - k)))
                for k, weight in enumerate(weights, 1)
            )

        # Kept together, each would be computed wherever any is needed, and would reach further.
        shear = _shear(tensor).items()
        return tensor | {(i, j): along(s.keep(along(value, j))[0], i) for (i, j), value in shear}

    def _rock(self, medium: Fields) -> Rock:
        """Smoothing may carry a tilt up to a free surface, where the axis must stay upright."""
        theta = medium["theta"] * (1 - medium.get("surface", 0))
        return Rock(medium | {"theta": theta}, self.setting.ndim)

    def _stiffness(self, rock: Rock, rho: Array) -> tuple[Fields, dict[Pair, Array]]:
        return self._moduli(rock, rho * rock.c33, rho * rock.c44, rho * rock.c13)

    def _slopes(self, rock: Rock, rho: Array) -> list[Fields]:
        """The derivatives of ρ c33, ρ c44 and ρ c13 by each parameter."""
        by_vp, by_vs = (2 * rho * rock.fields[name] for name in ("vp", "vs"))
        by_c33, by_c44 = rock.c13_slopes()
        return [
            {"vp": by_vp, "rho": rock.c33},
            {"vs": by_vs, "rho": rock.c44},
            {"vp": by_c33 * by_vp, "vs": by_c44 * by_vs, "rho": rock.c13},
        ]

    def _moduli(self, rock: Rock, *voigt: Array | float) -> tuple[Fields, dict[Pair, Array]]:
        """The moduli at the nodes and each shear strain's own stiffness there, all times dt.

        They are linear in `voigt`, which is ρ c33, ρ c44 and ρ c13, or a change of those.
        """
        c33, c44, c13 = (self.setting.dt * each for each in voigt)
        mu = c44 * (1 + 2 * rock.gamma)
        lam, half_zeta = c33 * (1 + 2 * rock.epsilon) - 2 * mu, c44 - mu
        beta = c33 + lam + 2 * mu - 2 * c13 - 4 * c44
        moduli = {"lam": lam, "mu": mu, "alpha": c13 - lam, "beta": beta}
        if self.setting.ndim == 3:
            moduli["half_zeta"] = half_zeta
        if "surface" in rock.fields:  # there λ loses c13²/c33, as the rock is free to bulge
            bulge = rock.fields["surface"] * rock.c13 / rock.c33
            moduli["lam"] = lam - bulge * (2 * c13 - bulge * c33)
        n, is_solid = rock.axis, rock.c44 > 0
        return moduli, {
            (i, j): is_solid * (mu + _stiffening(beta, half_zeta, n[i], n[j]))
            for i, j in self.shear_pairs()
        }


def _stiffening(beta: Expr, half_zeta: Expr, first: Expr, second: Expr) -> Expr:
    """What anisotropy adds to a shear strain's own stiffness, from the axis's two cosines."""
    return beta * first**2 * second**2 + half_zeta * (first**2 + second**2)


def _skew(rock: Rock) -> Array:
    """Where the axis is upright and δ is at most ε, no wave runs backward along a grid's axis."""
    return rock.skew() * (rock.is_tilted() | (rock.delta > rock.epsilon))


def _require_upright(rock: Rock, first_plane: int) -> None:
    if len(tilted := np.argwhere(rock.is_tilted())):
        x, *others = tilted[0].tolist()
        raise UnsupportedError(
            "a free surface needs an upright axis, and the rock is tilted at index "
            f"{(first_plane + x, *others)}",
            "set theta to 0 at depth 0, put water on top, or drop --free-surface",
        )


def _named(name: str, tensor: Tensor) -> dict[str, Expr]:
    return {name + suffix(pair): value for pair, value in tensor.items()}


def _read(arrays: Arrays, name: str, pairs: Iterable[Pair]) -> Tensor:
    return {pair: arrays(name + suffix(pair)) for pair in pairs}


def _normal(tensor: Tensor) -> Tensor:
    return {pair: value for pair, value in tensor.items() if not offset_axes(pair)}


def _shear(tensor: Tensor) -> Tensor:
    return {pair: value for pair, value in tensor.items() if offset_axes(pair)}


def _scaled(arrays: Arrays, name: str, tensor: Tensor) -> Tensor:
    """With each shear component times its own array of this name."""
    return tensor | {p: arrays(name + suffix(p)) * value for p, value in _shear(tensor).items()}


def _sum(tensor: Tensor, more: Tensor) -> Tensor:
    """It has the components of the first."""
    return {pair: value + more.get(pair, 0) for pair, value in tensor.items()}
