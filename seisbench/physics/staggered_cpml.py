"""A CPML for velocities and stresses: one memory variable for each derivative across a face."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from seisbench.earth.damping import Indices
from seisbench.earth.model import Fields
from seisbench.physics.cpml import Face, faces
from seisbench.physics.equation import Setting
from seisbench.physics.scheme import Expr, Scheme

Changes = tuple[Mapping[str, Expr], Mapping[str, Expr]]
"""What is added to some wavefields, and to some memos."""
Response = Callable[[int, Mapping[int, Expr]], Changes]
"""Takes an axis and the layer's extra derivatives along it, and gives the changes they cause.

Each derivative is keyed by the axis of the velocity that it belongs to.
"""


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


class StaggeredCpml:
    def __init__(
        self,
        setting: Setting,
        tractions: Callable[[int], list[Traction]],
        slope: Callable[[Scheme, Expr, int, int, bool], Expr],
    ) -> None:
        self._faces, self._tractions, self._slope = faces(setting), tractions, slope
        self._spill = setting.space_order // 2

    def slabs(self) -> dict[str, Mapping[int, slice]]:
        return {
            each.memory: face.region()
            for of_stress in (True, False)
            for face, derivatives in self._derivatives(of_stress)
            for each in derivatives
        }

    def profiles(self, axis: int, index: Indices) -> Fields:
        each = (face.profiles(index) for face in self._faces if face.axis == axis)
        return {name: values for found in each for name, values in found.items()}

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
