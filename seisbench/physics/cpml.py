"""The convolutional perfectly matched layer, for a scalar wave and for velocities and stresses.

In the layer a derivative across the face becomes ∂f + ψ, with ψ⁺ = decay · ψ + gain · ∂f. A step
first updates the whole grid as if there were no layer, and then adds each face's share in stages
on that face alone. So the interior does no work for the layer, and ψ is held only in a thin slab.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from seisbench.earth.damping import Indices
from seisbench.earth.model import Array, Fields
from seisbench.physics.equation import Setting
from seisbench.physics.scheme import Expr, Scheme
from seisbench.physics.stencils import Stencils

_POWER = 2
# The share of the layer's greatest damping, and the power of the depth.
_STEADYING, _STEADYING_OF_A_PLATE = (1.0, 12), (0.4, 4)
_SPEEDS_AN_OCTAVE = 4
_LEAST_SHARE = 1e-6  # rounding gives less to isotropic rock

Push = Callable[[Expr], tuple[Expr, Mapping[str, Expr]]]
"""Takes an extra force, and gives what it adds to the new u and to each memo."""
Changes = tuple[Mapping[str, Expr], Mapping[str, Expr]]
"""What is added to some wavefields, and to some memos."""
Response = Callable[[int, Mapping[int, Expr]], Changes]
"""Takes an axis and the layer's extra derivatives along it, and gives the changes they cause.

Each derivative is keyed by the axis of the velocity that it belongs to.
"""


@dataclass(frozen=True)
class Face:
    setting: Setting
    axis: int
    outward: int
    """−1 for the face at the start of the axis, and 1 for that at its end."""

    def __str__(self) -> str:
        return f"{'xyz'[self.axis]}{int(self.outward > 0)}"

    def region(self, wider: int = 0) -> dict[int, slice]:
        """The layer and the physical grid's last node, with `wider` more points of that grid."""
        points = self.setting.nbl + 1 + wider
        return {self.axis: slice(-points, None) if self.outward > 0 else slice(points)}

    def recursion(self, s: Scheme, memory: str, derivative: Expr, between_nodes: bool) -> Expr:
        """A memory variable's next value. The adjoint's follows the same rule."""
        decay, gain = (
            s.profile(self._name(n, between_nodes), self.axis) for n in ("decay", "gain")
        )
        return decay * s.field(memory) + gain * derivative

    def depth(self, index: Indices, ahead: float) -> Array:
        """How far into the layer the points lie that are so far ahead of these, from 0 to 1."""
        physical = self.setting.physical[self.axis]
        edge = physical[-1] if self.outward > 0 else physical[0]
        points = self.outward * (index + ahead - edge)
        return np.asarray(np.clip(points / (self.setting.nbl + 0.5), 0, 1))

    def profiles(self, index: Indices, between: float) -> Fields:
        """A point between nodes lies `between` spacings ahead of the node that has its index."""
        grid, strongest, found = self.setting, _strongest(self.setting, self.axis), {}
        for between_nodes, ahead in ((False, 0.0), (True, between)):
            depth = self.depth(index, ahead)
            damping = strongest * depth**_POWER
            # The shift of frequency lets waves that are static or evanescent die away too.
            shift = math.pi * grid.f0 * (1 - 0.9 * depth)
            decay = np.exp(-(damping + shift) * grid.dt)
            found[self._name("decay", between_nodes)] = decay
            found[self._name("gain", between_nodes)] = damping / (damping + shift) * (decay - 1)
        return found

    def _name(self, profile: str, between_nodes: bool) -> str:
        return f"{profile}_{self}_between" if between_nodes else f"{profile}_{self}"


def faces(setting: Setting) -> list[Face]:
    """The faces that absorb. The list is empty unless the setting's layer is a CPML."""
    if setting.boundary != "cpml" or not setting.nbl:
        return []
    every = (Face(setting, axis, outward) for axis in setting.axes for outward in (-1, 1))
    return [face for face in every if face.outward > 0 or setting.origin[face.axis]]


def steadying(setting: Setting, axis: int, index: Indices) -> Array:
    """A plain damping, a step, that outweighs what the layer feeds to a backward wave.

    It reflects grazing waves, so it is kept far out, and off the top face, along which shots run.
    """
    share, power = _STEADYING_OF_A_PLATE if setting.has_a_plate else _STEADYING
    depth = np.clip((setting.nbl - setting.from_edge(axis, index)) / (setting.nbl + 0.5), 0, 1)
    if axis == setting.ndim - 1:
        depth *= index > setting.origin[axis]
    damping = share * setting.dt * _strongest(setting, axis) * depth**power
    return np.minimum(damping, setting.layer_cap)


def backward_share(skew: float) -> float:
    """How much of the layer's damping to set against anisotropy, rounded up as `layer_speed` is.

    `skew` is the tangent of the largest angle ψ between a wave's energy and its phase. The layer
    feeds such a wave at up to (1/cos ψ − 1)/2 of the rate at which it damps one that comes head on.
    """
    share = (math.hypot(1, skew) - 1) / 2
    return 2 ** (math.ceil(2 * math.log2(share)) / 2) if share > _LEAST_SHARE else 0.0


def steadying_of_anisotropy(setting: Setting, axis: int, index: Indices, ahead: float) -> Array:
    """What is left of a value after a step of the plain damping that `backward_shares` ask for."""
    decay = np.zeros(len(index))
    for face in (face for face in faces(setting) if face.axis == axis):
        share = setting.backward_shares[axis == setting.ndim - 1 and face.outward < 0]
        decay += share * _strongest(setting, axis) * face.depth(index, ahead) ** _POWER
    return np.exp(-setting.dt * decay)


def layer_speed(fastest: float) -> float:
    """The speed that the layer is made for, rounded up.

    So a small change of the model leaves the layer as it is, and gradients stay exact.
    """
    return 2 ** (math.ceil(_SPEEDS_AN_OCTAVE * math.log2(fastest) + 0.5) / _SPEEDS_AN_OCTAVE)


def _strongest(setting: Setting, axis: int) -> float:
    """The damping at the layer's outer edge, in 1/ms.

    At normal incidence it reflects R, which is about 1e-8 for 10 points, and 2e-12 for 20. A
    grazing wave comes back with R^cos θ. With a smaller R, the steps in the damping reflect more.
    """
    minus_ln_r = 6 * math.sqrt(setting.nbl)
    strongest = (_POWER + 1) * setting.layer_speed * minus_ln_r
    return strongest / (2 * (setting.nbl + 0.5) * setting.spacing[axis])


class _Cpml:
    def __init__(self, setting: Setting) -> None:
        self._setting, self._faces = setting, faces(setting)

    def between(self, face: Face) -> float:
        """Where a first difference lies, in spacings ahead of its index."""
        return 0.5

    def profiles(self, axis: int, index: Indices) -> Fields:
        each = (f.profiles(index, self.between(f)) for f in self._faces if f.axis == axis)
        return {name: values for found in each for name, values in found.items()}


class ScalarCpml(_Cpml):
    """For an equation of second order in time whose force is a sum of −Gᵀ b G u over the axes.

    G is a first difference. Both it and its transpose are stretched, so each face has two memory
    variables: ψ between the nodes, and ζ on them. In this class b = 1.

    −GᵀG must be exactly the centred second difference, or the layer is unstable. Such a G is found
    by spectral factorisation. It reads only outwards, which keeps the corrections thin.
    """

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.spill, self.adjoint_spill = 0, setting.space_order // 2 - 1
        """How much further into the physical grid the corrections reach."""

    def slabs(self) -> dict[str, Mapping[int, slice]]:
        return {name: face.region(self.spill) for face in self._faces for name in _memories(face)}

    def step(
        self, s: Scheme, update: Callable[[Scheme], None], push: Push, transposed: bool = False
    ) -> None:
        """One time step. `update` is the equation's update of the whole grid, without the layer.

        It must be its own adjoint. The transposed step takes the stretchings in the other order.
        """
        (self._transposed if transposed else self._direct)(s, update, push)

    def _direct(self, s: Scheme, update: Callable[[Scheme], None], push: Push) -> None:
        for face in self._faces:
            psi, _ = _memories(face)
            flux = self.flux(s, s.field("u"), face)
            s.update({psi: face.recursion(s, psi, flux, True)}, region=face.region())
        update(s)
        for face in self._faces:
            psi, zeta = _memories(face)
            inner = self.divergence(s, s.field(psi), face)
            outer = face.recursion(s, zeta, self.force(s, s.previous("u"), face) + inner, False)
            change, memos = push(inner + outer)
            s.update(
                {"u": s.field("u") + change, zeta: outer},
                {name: s.memo(name) + more for name, more in memos.items()},
                face.region(self.spill),
            )

    def _transposed(self, s: Scheme, update: Callable[[Scheme], None], push: Push) -> None:
        for face in self._faces:
            (psi, zeta), u = _memories(face), s.field("u")
            s.update({zeta: face.recursion(s, zeta, u, False)}, region=face.region())
            flux = self.flux(s, u + s.field(zeta), face)
            s.update({psi: face.recursion(s, psi, flux, True)}, region=face.region())
        update(s)
        for face in self._faces:
            psi, zeta = map(s.field, _memories(face))
            change, memos = push(self.divergence(s, psi, face) + self.force(s, zeta, face))
            s.update(
                {"u": s.field("u") + change},
                {name: s.memo(name) + more for name, more in memos.items()},
                face.region(self.adjoint_spill),
            )

    def between(self, face: Face) -> float:
        weights = _square_root(self._setting.stencils)
        k = np.arange(len(weights))
        return float(face.outward * (k**2 @ weights) / (k @ weights) / 2)

    def flux(self, s: Scheme, expr: Expr, face: Face) -> Expr:
        """b G."""
        return self._difference(s, expr, face, face.outward)

    def divergence(self, s: Scheme, expr: Expr, face: Face) -> Expr:
        """−Gᵀ."""
        return -self._difference(s, expr, face, -face.outward)

    def force(self, s: Scheme, expr: Expr, face: Face) -> Expr:
        """−Gᵀ b G."""
        return s.curvature(expr, face.axis)

    def _difference(self, s: Scheme, expr: Expr, face: Face, way: int) -> Expr:
        weights, spacing = _square_root(self._setting.stencils), self._setting.spacing[face.axis]
        return sum(w / spacing * s.shift(expr, face.axis, way * k) for k, w in enumerate(weights))


class VariableDensityCpml(ScalarCpml):
    """G is the staggered difference, and `buoyancy` gives b for an axis."""

    def __init__(self, setting: Setting, buoyancy: Callable[[Scheme, int], Expr]) -> None:
        super().__init__(setting)
        self._buoyancy = buoyancy
        self.spill, self.adjoint_spill = setting.space_order // 2, setting.space_order - 2

    def between(self, face: Face) -> float:
        return 0.5

    def flux(self, s: Scheme, expr: Expr, face: Face) -> Expr:
        return self._buoyancy(s, face.axis) * s.ahead(expr, face.axis)

    def divergence(self, s: Scheme, expr: Expr, face: Face) -> Expr:
        return s.behind(expr, face.axis)

    def force(self, s: Scheme, expr: Expr, face: Face) -> Expr:
        (flux,) = s.keep(self.flux(s, expr, face))
        return self.divergence(s, flux, face)


def _memories(face: Face) -> tuple[str, str]:
    return f"psi_{face}", f"zeta_{face}"


@cache
def _square_root(stencils: Stencils) -> list[float]:
    """The weights of G at 0, 1, ..., order/2 points on, with most of their size at the start."""
    side = stencils.second
    symbol = np.array([*side[::-1], -2 * sum(side), *side])
    roots = np.roots(np.polydiv(symbol, [1.0, -2.0, 1.0])[0])
    smoothing = np.atleast_1d(np.poly(roots[abs(roots) < 1]).real)
    slope = math.sqrt(sum(k * k * w for k, w in enumerate(side, 1)))  # of the longest waves
    return [*map(float, np.convolve([-1, 1], slope * smoothing / smoothing.sum()))]


class Traction(NamedTuple):
    """A stress and a velocity, each of which is driven by the other's derivative along one axis."""

    stress: str
    velocity: str
    velocity_axis: int


class _Derivative(NamedTuple):
    memory: str
    of: str
    drives: str
    velocity_axis: int
    is_ahead: bool


class StaggeredCpml(_Cpml):
    """For velocities and stresses: one memory variable for each derivative across a face."""

    def __init__(
        self,
        setting: Setting,
        tractions: Callable[[int], list[Traction]],
        slope: Callable[[Scheme, Expr, int, int, bool], Expr],
    ) -> None:
        super().__init__(setting)
        self._tractions, self._slope = tractions, slope
        self._spill = setting.space_order // 2

    def slabs(self) -> dict[str, Mapping[int, slice]]:
        return {
            each.memory: face.region()
            for of_stress in (True, False)
            for face, derivatives in self._derivatives(of_stress)
            for each in derivatives
        }

    def stretch(self, s: Scheme, respond: Response, of_stress: bool) -> None:
        """Correct for the layer, after the stage that differentiates stresses or velocities."""
        for face, derivatives in self._derivatives(of_stress):
            new = {}
            for memory, of, _, velocity_axis, is_ahead in derivatives:
                slope = self._slope(s, s.field(of), face.axis, velocity_axis, is_ahead)
                new[memory] = face.recursion(s, memory, slope, is_ahead)
            fields, memos = respond(
                face.axis, {d.velocity_axis: new[d.memory] for d in derivatives}
            )
            s.update(
                new | {name: s.field(name) + more for name, more in fields.items() if more != 0},
                {name: s.memo(name) + more for name, more in memos.items() if more != 0},
                face.region(),
            )

    def remember_loads(self, s: Scheme, loads: Mapping[str, Expr], of_stress: bool) -> None:
        """The first half of `stretch`'s transpose. `loads` is keyed by the driven wavefield."""
        for face, derivatives in self._derivatives(of_stress):
            new = {
                d.memory: face.recursion(s, d.memory, loads[d.drives], d.is_ahead)
                for d in derivatives
            }
            s.update(new, region=face.region())

    def spread_loads(
        self, s: Scheme, of_stress: bool, mask: Callable[[int], Expr] = lambda _: 1
    ) -> None:
        """The second half of `stretch`'s transpose.

        It follows the transpose of the stage itself, which has applied `mask` for each velocity.
        """
        for face, derivatives in self._derivatives(of_stress):
            new = {
                of: s.field(of)
                - mask(axis) * self._slope(s, s.field(memory), face.axis, axis, not is_ahead)
                for memory, of, _, axis, is_ahead in derivatives
            }
            s.update(new, region=face.region(self._spill))

    def _derivatives(self, of_stress: bool) -> Iterator[tuple[Face, list[_Derivative]]]:
        for face in self._faces:
            derivatives = []
            for stress, velocity, axis in self._tractions(face.axis):
                of, drives = (stress, velocity) if of_stress else (velocity, stress)
                is_ahead = (axis == face.axis) == of_stress
                derivatives.append(_Derivative(f"psi_{of}_{face}", of, drives, axis, is_ahead))
            yield face, derivatives
