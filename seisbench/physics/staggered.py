"""What the velocity-stress systems share: a staggered grid, its damping mask, and buoyancy.

The velocity along an axis lies half a point ahead along it; a shear stress, along both its axes.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from math import pi, prod, sqrt
from typing import ClassVar

import numpy as np

from seisbench.earth.damping import Indices, sponge
from seisbench.earth.model import Array, Fields
from seisbench.earth.time_dispersion import HIGHEST
from seisbench.physics.cpml import Changes, StaggeredCpml, steadying
from seisbench.physics.equation import LayerRisk, Setting
from seisbench.physics.free_surface import FreeSurface
from seisbench.physics.mechanisms import AXIS_NAMES as AXIS_NAMES
from seisbench.physics.mechanisms import VelocityStress
from seisbench.physics.scheme import Expr, Scheme
from seisbench.physics.weights import (
    OUTER_POINTS,
    SHARE_OF_THE_LIMIT,
    growth_in_a_corner,
    staggered_bound,
)

# The mask is stable down to this value at the longest stable step, and to -1 at a shorter one.
_LEAST_STABLE_MASK = -1 / 3


def average(values: Array, axes: Iterable[int], direction: int = 1) -> Array:
    """The mean with the next point along each axis; direction −1 is its transpose.

    It wraps round, which spoils only the margin of the box.
    """
    for axis in axes:
        values = (values + np.roll(values, -direction, axis)) / 2
    return values


def relaxation_time(q: Array) -> Array:
    """A standard linear solid's stress relaxation time, times the angular frequency of least Q."""
    time: Array = np.sqrt(1 + q**-2) - 1 / q
    return time


def relaxation_frequency(setting: Setting) -> float:
    """The angular frequency of least Q, as the trapezoidal rule must be given it.

    Once time is corrected, that rule still takes ω for ω / √(1 − (ω dt / 2)²). This undoes that
    at f0.
    """
    half_angle = pi * setting.f0 * setting.dt * setting.time_correction
    return 2 * pi * setting.f0 / sqrt(1 - min(half_angle, HIGHEST / 2) ** 2)


class StaggeredEquation(VelocityStress):
    has_backward_waves: ClassVar[bool] = False
    """Whether layers can guide waves whose energy runs against their phase, which a PML feeds."""

    @cached_property
    def surface(self) -> FreeSurface:
        return FreeSurface(self.setting)

    @cached_property
    def cpml(self) -> StaggeredCpml:
        return StaggeredCpml(self.setting, self.tractions, self.slope)

    def slope(self, s: Scheme, expr: Expr, axis: int, velocity_axis: int, is_ahead: bool) -> Expr:
        """For a CPML: the step's derivative of a velocity, or of the stress that drives it."""
        return (s.ahead if is_ahead else s.behind)(expr, axis)

    def slabs(self) -> Mapping[str, Mapping[int, slice]]:
        return self.cpml.slabs()

    def profiles(self, axis: int, index: Indices) -> Fields:
        grid, size = self.setting, self.setting.shape[axis]
        here, next_ = (self._damping(axis, each) for each in (index, index + 1))
        # The mask is 0 past the grid, which halves its mean at the last point.
        edge = np.where((index == size - 1) & (grid.nbl > 0), 0.5, 1.0)
        boundaries = self.surface.profiles(axis, index) | self.cpml.profiles(axis, index)
        return {"damping": here, "half_damping": (here + next_) / 2, "half_edge": edge} | boundaries

    def _damping(self, axis: int, index: Indices) -> Array:
        grid = self.setting
        if not grid.is_physical:
            return np.minimum(grid.sponge(axis, index), grid.layer_cap)
        decay = grid.decay(axis, index) if grid.sponge_axes else steadying(grid, axis, index)
        return np.minimum(-np.expm1(-decay), 1 / grid.ndim)  # so that no corner's mask is negative

    def layer_risk(self, peak: Mapping[str, float], corner_vp: float) -> LayerRisk | None:
        grid = self.setting

        def dampings(nbl: int, points: int) -> list[Array]:
            return [sponge(np.arange(points), nbl, spacing) for spacing in grid.spacing]

        def is_safe(nbl: int) -> bool:
            return bool(1 - np.sum(dampings(nbl, 1)) >= _LEAST_STABLE_MASK)

        if is_safe(grid.nbl) or grid.dt > staggered_bound(grid, corner_vp) / SHARE_OF_THE_LIMIT:
            return None
        profiles = tuple(map(tuple, dampings(grid.nbl, OUTER_POINTS)))
        courants = tuple(corner_vp * grid.dt / spacing for spacing in grid.spacing)
        return LayerRisk(
            growth_in_a_corner(profiles, courants, grid.space_order),
            cap=1 / grid.ndim,
            remedy=f"--nbl {bisect_left(range(2**30), True, lo=grid.nbl, key=is_safe)}",
        )

    def mask(self, s: Scheme, *staggered: int) -> Expr:
        """What is left of a value after a step's damping, half a point ahead along these axes."""
        if not (self.setting.sponge_axes or (self.setting.is_physical and self.has_backward_waves)):
            return 1
        damping = sum(
            s.profile("half_damping" if axis in staggered else "damping", axis)
            for axis in self.setting.axes
        )
        return (1 - damping) * prod(s.profile("half_edge", axis) for axis in staggered)

    def coefficients(self, medium: Fields) -> Fields:
        dt, rho, pushed = self.setting.dt, medium["rho"], self.pushed_axes()
        if self.setting.is_physical:
            pushes = {f"push{axis}": dt / average(rho, [axis]) for axis in pushed}
            return {"half_inertia": rho / (2 * dt), **pushes}
        pushes = {f"push{axis}": average(dt / rho, [axis]) for axis in pushed}
        return {"half_buoyancy": dt / (2 * rho), **pushes}

    def buoyancy(self, s: Scheme, axis: int) -> Expr:
        """dt/ρ at a velocity's point. Averaging here spares two arrays.

        The point's mass is the mean of the two nodes'. Devito's example takes the mean of 1/ρ.
        """
        is_physical = self.setting.is_physical
        half = s.coefficient("half_inertia" if is_physical else "half_buoyancy")
        return (half + s.shift(half, axis)) ** (-1 if is_physical else 1)

    def accelerate(self, s: Scheme, forces: list[Expr]) -> None:
        """The velocity stage, from the force along each axis."""
        s.update(
            {
                name: self.mask(s, i) * (s.field(name) + self.buoyancy(s, i) * forces[i])
                for i, name in enumerate(self.velocities())
            },
            {f"force{i}": force for i, force in enumerate(forces)},
        )
        self.cpml.stretch(s, partial(self._push, s), of_stress=True)

    def _push(self, s: Scheme, _axis: int, forces: Mapping[int, Expr]) -> Changes:
        names = self.velocities()
        fields = {names[i]: self.mask(s, i) * self.buoyancy(s, i) * f for i, f in forces.items()}
        return fields, {f"force{i}": force for i, force in forces.items()}

    def adjoint_accelerate(self, s: Scheme, forces: list[Expr]) -> list[Expr]:
        """The adjoint velocity stage. Returns what the adjoint stress stage differentiates."""
        names = list(enumerate(self.velocities()))
        s.update({name: self.mask(s, i) * (s.field(name) - forces[i]) for i, name in names})
        self.cpml.spread_loads(s, of_stress=False, mask=partial(self.mask, s))
        momenta = {name: self.buoyancy(s, i) * s.field(name) for i, name in names}
        self.cpml.remember_loads(s, momenta, of_stress=True)
        return [s.keep(momentum)[0] for momentum in momenta.values()]

    def memos(self) -> list[str]:
        return [f"force{axis}" for axis in self.setting.axes]

    def perturb(self, medium: Fields, change: Fields) -> Fields:
        def of_buoyancy(axis: int) -> Array:
            at_nodes, between = self._buoyancy_slopes(medium["rho"], axis)
            return between * average(at_nodes * change["rho"], [axis])

        return {f"buoyancy{axis}": of_buoyancy(axis) for axis in self.setting.axes}

    def scatter(self, s: Scheme) -> dict[str, Expr]:
        return {
            name: self.mask(s, i) * s.perturbation(f"buoyancy{i}") * s.memo(f"force{i}")
            for i, name in enumerate(self.velocities())
        }

    def correlate(self, s: Scheme) -> dict[str, Expr]:
        return {
            f"buoyancy{i}": s.field(name) * s.memo(f"force{i}")
            for i, name in enumerate(self.velocities())
        }

    def illuminating_fields(self) -> list[str]:
        return self.velocities()

    def gradient(self, medium: Fields, image: Fields) -> Fields:
        def of_density(axis: int) -> Array:
            at_nodes, between = self._buoyancy_slopes(medium["rho"], axis)
            return at_nodes * average(between * image[f"buoyancy{axis}"], [axis], -1)

        return {"rho": np.asarray(sum(map(of_density, self.setting.axes)))}

    def _buoyancy_slopes(self, rho: Array, axis: int) -> tuple[Array | float, Array | float]:
        """The factors before and after the mean, by which a change of ρ changes `buoyancy`."""
        if self.setting.is_physical:
            return 1.0, -self.setting.dt / average(rho, [axis]) ** 2
        return -self.setting.dt / rho**2, 1.0
