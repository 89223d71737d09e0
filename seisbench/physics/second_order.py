"""What acoustic and TTI share: m u_tt + d u_t = H(u) + q, linearised in m = 1/vp².

With c = dt²/m, a step is u⁺ = u + (u − u⁻ + c H) / (1 + c d / dt). The adjoint wavefield is
scaled by c, which makes its step the same with H transposed. In the physical scheme, d is m times a
rate that does not depend on the model.
"""

from collections.abc import Mapping
from functools import cached_property

from seisbench.earth.damping import Indices
from seisbench.earth.model import Fields
from seisbench.physics.equation import LinearisedEquation, Tap
from seisbench.physics.free_surface import FreeSurface
from seisbench.physics.scheme import Expr, Scheme


class SecondOrderEquation(LinearisedEquation):
    @cached_property
    def surface(self) -> FreeSurface:
        return FreeSurface(self.setting)

    def parameters(self, medium: Fields) -> Fields:
        return {"m": 1 / medium["vp"] ** 2}

    def coefficients(self, medium: Fields) -> Fields:
        return {"c": self.setting.dt**2 / medium["m"]}

    def profiles(self, axis: int, index: Indices) -> Fields:
        grid = self.setting
        if grid.is_physical:
            damping = 2 * grid.decay(axis, index)
        else:
            damping = grid.sponge(axis, index) / grid.dt
        return {"damping": damping, **self.surface.profiles(axis, index)}

    def advance(
        self, s: Scheme, forces: Mapping[str, Expr], remember: Mapping[str, Expr] = {}
    ) -> None:
        """Update each wavefield from its H, and remember the term that a change of m scales.

        Outside the sponge, that is its second difference in time.
        """
        new, memos = {}, dict(remember)
        for name, force in forces.items():
            velocity, push = s.field(name) - s.previous(name), s.coefficient("c") * force
            change = (velocity + push) * self.transmission(s)
            new[name] = s.field(name) + change
            if self.setting.is_physical:
                memos[f"{name}_tt"] = self.surface.below(s) * push
            else:
                memos[f"{name}_tt"] = change - velocity
        s.update(new, memos)

    def transmission(self, s: Scheme) -> Expr:
        """The share of a step's change that damping leaves. It is 0 on a free surface."""
        damping = sum(s.profile("damping", axis) for axis in self.setting.sponge_axes)
        if not self.setting.is_physical:
            damping *= s.coefficient("c")
        return self.surface.below(s) / (1 + damping)

    def memos(self) -> list[str]:
        return [f"{name}_tt" for name in self.fields()]

    def source(self) -> list[Tap]:
        return [Tap(target, "c") for name in self.fields() for target in (name, f"{name}_tt")]

    def receivers(self) -> dict[str, list[Tap]]:
        return {self.setting.scalar_trace: [Tap(name) for name in self.fields()]}

    def adjoint_sources(self) -> dict[str, list[Tap]]:
        return {self.setting.scalar_trace: [Tap(name, "c") for name in self.fields()]}

    def adjoint_receiver(self) -> list[Tap]:
        return self.receivers()[self.setting.scalar_trace]

    def perturb(self, medium: Fields, change: Fields) -> Fields:
        return {"contrast": -change["m"] / medium["m"]}

    def scatter(self, s: Scheme) -> dict[str, Expr]:
        strength = s.perturbation("contrast") * self.transmission(s)
        return {name: strength * s.memo(f"{name}_tt") for name in self.fields()}

    def correlate(self, s: Scheme) -> dict[str, Expr]:
        return {"contrast": sum(s.field(name) * s.memo(f"{name}_tt") for name in self.fields())}

    def gradient(self, medium: Fields, image: Fields) -> Fields:
        # The written adjoint, and so its image, is scaled by c; a derived one is not.
        scaled = self.uses_written_adjoint
        return {"m": image["contrast"] / -(self.setting.dt**2 if scaled else medium["m"])}
