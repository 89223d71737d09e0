"""The sources and receivers of a system in velocities and stresses, and their reciprocal pairs.

Stresses are positive in tension. Under reciprocity a receiver of velocity becomes a force, and one
of stress a source of strain. A force becomes a receiver of velocity, and a source of stress one of
strain. No such receiver has a weight that depends on the model, so gradients stay exact.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from seisbench.earth.model import Array
from seisbench.physics.cpml import Traction
from seisbench.physics.equation import LinearisedEquation, Tap
from seisbench.physics.scheme import Expr, Scheme

AXIS_NAMES = "xyz"
_FED_STRAIN = "fed_strain"
"""A rate of strain that the step adds to that of the velocities. Only a port ever changes it."""


class VelocityStress(LinearisedEquation):
    second_order = False
    mechanisms: ClassVar[tuple[str, ...]] = ("pressure", "force")

    def tractions(self, axis: int) -> list[Traction]:
        """The stresses that are differentiated along this axis."""
        raise NotImplementedError

    def usual_receivers(self) -> dict[str, list[Tap]]:
        """What is recorded without `--record`."""
        raise NotImplementedError

    def velocities(self) -> list[str]:
        return [f"v_{AXIS_NAMES[axis]}" for axis in self.setting.axes]

    def stagger(self, field: str) -> tuple[int, ...]:
        named = enumerate(self.velocities())
        return tuple(axis for axis, name in named if field in (name, f"force{axis}"))

    def lag(self, field: str) -> float:
        return 0.5 if field in self.velocities() else 0.0

    def source(self) -> list[Tap]:
        if not self.setting.is_reciprocal:
            return self._true_source()
        kinds = self._true_receivers().items()
        return [replace(tap, dual_of=kind) for kind, taps in kinds for tap in self._fed_for(taps)]

    def receivers(self) -> dict[str, list[Tap]]:
        if not self.setting.is_reciprocal:
            return self._true_receivers()
        return {kind: list(self._read_for(taps)) for kind, taps in self._true_receivers().items()}

    def dual_wavelet(self, kind: str, wavelet: Array) -> Array:
        """Each row of a trace comes out as in the direct run, so both are resampled alike."""
        feeds_stress = not self._moves(self._true_source())
        reads_stress = not self._moves(self._true_receivers()[kind])
        if feeds_stress:  # The receivers read a rate of strain, where a strain is wanted.
            wavelet = np.append(0, wavelet.cumsum()[:-1])
        if reads_stress:  # The fed strain keeps its value, so its port adds the changes.
            wavelet = np.append(np.diff(wavelet), 0)
        return wavelet if feeds_stress == reads_stress else -wavelet

    def fed_fields(self) -> list[str]:
        return self.velocities() if self.setting.is_reciprocal else super().fed_fields()

    def source_fields(self) -> list[str]:
        """The wavefields that a step needs for `fed_strain`."""
        return [_FED_STRAIN] if self._strained() else []

    def fed_strain(self, s: Scheme, stress: str) -> Expr:
        """What a reciprocal source adds to the rate of strain that drives this stress."""
        shares = self._strained()
        return shares[stress] * s.field(_FED_STRAIN) if stress in shares else 0

    def pushed_axes(self) -> list[int]:
        """Those along which the source exerts a force. Its port needs their buoyancy."""
        may_push = self.setting.is_reciprocal or self.setting.mechanism == "force"
        fed = {tap.field for tap in self.source()} if may_push else set()
        return [axis for axis, name in enumerate(self.velocities()) if name in fed]

    def tap_at_nodes(self, field: str, scale: float = 1.0, behind: int | None = None) -> Tap:
        """Of a normal stress or strain."""
        return Tap(field, scale, behind, not self.setting.solid_surface, one_sided=True)

    def _true_source(self) -> list[Tap]:
        setting = self.setting
        if setting.moment:
            return self._moment(setting.moment)
        if setting.mechanism == "force":
            return self._force(self._velocity(str(setting.source_type)[-1]))
        # Devito's source adds to the tension, so that its stresses have the sign of a pressure.
        return self._pressure(-setting.dt if setting.record else setting.dt)

    def _true_receivers(self) -> dict[str, list[Tap]]:
        if not self.setting.record:
            return self.usual_receivers()
        pressure = self._pressure(-1 / len(self._normal_stresses()))
        return {
            name: pressure if name == "p" else [self._velocity(name[-1])]
            for name in self.setting.record
        }

    def _normal_stresses(self) -> list[str]:
        each = ((axis, t) for axis in self.setting.axes for t in self.tractions(axis))
        return list(dict.fromkeys(t.stress for axis, t in each if t.velocity_axis == axis))

    def _pressure(self, scale: float) -> list[Tap]:
        in_water = bool(self.setting.record and self.setting.wets_a_solid)
        taps = (self.tap_at_nodes(name, scale) for name in self._normal_stresses())
        return [replace(tap, from_above=in_water) for tap in taps]

    def _velocity(self, direction: str) -> Tap:
        """The direction z is down, on a grid of two axes too."""
        setting = self.setting
        if direction == "z":
            return Tap(self.velocities()[-1], vanishes=False, one_sided=True)
        is_solid = setting.solid_surface if setting.is_physical else "vs" in self.needs
        return Tap(f"v_{direction}", vanishes=not is_solid, one_sided=True)

    def _force(self, velocity: Tap) -> list[Tap]:
        axis = self.velocities().index(velocity.field)
        return [
            replace(velocity, scale=f"push{axis}", is_source=True, is_early=True),
            replace(velocity, field=f"force{axis}", is_source=True),
        ]

    def _moment(self, components: tuple[float, ...]) -> list[Tap]:
        """The normal components come first, and then xy, xz and yz."""
        axes, taps = self.setting.axes, []
        pairs = [*((i, i) for i in axes), *((i, j) for i in axes for j in axes[i + 1 :])]
        for (i, j), size in zip(pairs, components, strict=True):
            stress = next(t.stress for t in self.tractions(j) if t.velocity_axis == i)
            tap = self.tap_at_nodes(stress, -self.setting.dt * size)
            if i != j:  # A shear traction on the surface is zero.
                tap = replace(tap, vanishes=j == axes[-1] or self._velocity("x").vanishes)
            if size:
                taps.append(replace(tap, is_source=True))
        return taps

    def _moves(self, taps: list[Tap]) -> bool:
        """Whether these taps are on velocities, and not on stresses."""
        return taps[0].field in self.velocities()

    def _strained(self) -> dict[str, float]:
        """Under reciprocity, each stress's share of the one kind of trace that reads stresses."""
        kinds = self._true_receivers().values() if self.setting.is_reciprocal else ()
        return {t.field: float(t.scale) for taps in kinds if not self._moves(taps) for t in taps}

    def _fed_for(self, receiver: list[Tap]) -> list[Tap]:
        if self._moves(receiver):
            return [tap for velocity in receiver for tap in self._force(velocity)]
        return [replace(receiver[0], field=_FED_STRAIN, scale=1.0, is_early=True)]

    def _read_for(self, receiver: list[Tap]) -> Iterator[Tap]:
        source = [replace(tap, is_source=False, is_early=False) for tap in self._true_source()]
        if self._moves(source):
            yield replace(source[0], scale=1.0)
            return
        for tap in source:
            for axis in self.setting.axes:
                for each in self.tractions(axis):
                    if each.stress == tap.field:
                        yield replace(tap, field=each.velocity, behind=axis, is_strain=True)
        # The fed strain counts too, where a source lies within a few points of the node.
        shares = {} if self._moves(receiver) else self._strained()
        if normal := [tap for tap in source if tap.field in shares]:
            total = sum(float(tap.scale) * shares[tap.field] for tap in normal)
            yield replace(normal[0], field=_FED_STRAIN, scale=total)
