"""What a wave equation states. It knows nothing of timing, MPI, devices or files."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.damping import Indices, decay_rate, sponge
from seisbench.earth.interpolation import SINC_RADIUS
from seisbench.earth.model import Array, Box, Fields, Model
from seisbench.physics.scheme import Expr, Scheme
from seisbench.physics.stencils import Stencils

Role = Literal["forward", "adjoint", "background", "perturbed", "gradient"]


@dataclass(frozen=True)
class Setting:
    """The discretisation. Lengths are in m, times in ms, frequencies in kHz."""

    shape: tuple[int, ...]
    """The grid's points along each axis, absorbing layer included."""
    spacing: tuple[float, ...]
    nbl: int
    space_order: int
    time_order: int
    dtype: str
    f0: float
    dt: float
    layer_cap: float = math.inf
    """The most that the absorbing layer may take in a step, along one axis; see `LayerRisk`."""
    top_nbl: int | None = None
    bottom_nbl: int | None = None
    """The points of the physical scheme's sponge above and below, if they are not `nbl`."""
    boundary: str = "sponge"
    layer_speed: float = math.nan
    """The speed in km/s for which a CPML, or the physical scheme's sponge, is made."""
    free_surface: bool = False
    snapshot_every: int = 1
    task: str | None = None
    """The survey's task, if this is a shot of a survey."""
    scheme: str = "devito"
    fit_wavelength: float | None = None
    """The peak wavelength for which the weights of differences are fitted. None for Taylor's."""
    time_correction: bool = False
    source_type: str | None = None
    moment: tuple[float, ...] | None = None
    record: tuple[str, ...] | None = None
    """The kinds of trace that were asked for, in place of the equation's usual ones."""
    spread: str | None = None
    wets_a_solid: bool = False
    """In the physical scheme, whether the model has both a fluid and a solid."""
    solid_surface: bool = False
    """In the physical scheme, whether any of the free surface is solid."""
    has_a_plate: bool = False
    """In the physical scheme, whether a solid layer guides waves into the model's sides."""
    density_contrast: float = 1.0
    """In the physical scheme, the model's greatest density over its least."""
    backward_shares: tuple[float, float] = (0.0, 0.0)
    """How much of a CPML's damping anisotropy can turn into growth: elsewhere, and at the top."""
    derives_adjoint: bool = False
    """Whether to derive the adjoint although `adjoint_step` is there, as it failed a dot test."""

    @property
    def is_physical(self) -> bool:
        return self.scheme == "physical"

    @property
    def stencils(self) -> Stencils:
        """All axes share them, so they are fitted for the coarsest."""
        points = self.fit_wavelength and self.fit_wavelength / max(self.spacing)
        return Stencils(self.space_order, points)

    @property
    def mechanism(self) -> str:
        """Whether the source is a pressure, a force or a moment."""
        return "moment" if self.moment else (self.source_type or "pressure").partition("-")[0]

    @property
    def is_reciprocal(self) -> bool:
        """Whether a run's source stands for the true receiver, and its receivers for sources."""
        return self.spread == "nodes"

    @property
    def scalar_trace(self) -> str:
        """The name of the one kind of trace that a scalar wave gives."""
        return "p" if self.record else "rec"

    @property
    def source_strength(self) -> float:
        """What a source's weights add up to. A true point source is spread over one cell."""
        return 1 / math.prod(self.spacing) if self.is_physical else 1.0

    @property
    def undamped(self) -> int:
        """How many of the layer's points sources and receivers may touch. No sponge acts there."""
        return (
            min(SINC_RADIUS, self.nbl // 2) if self.is_physical and self.sponge_axes else self.nbl
        )

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def axes(self) -> range:
        return range(self.ndim)

    @property
    def layer(self) -> dict[str, int | None]:
        """As a case's keys."""
        return {"nbl": self.nbl, "top_nbl": self.top_nbl, "bottom_nbl": self.bottom_nbl}

    @property
    def origin(self) -> tuple[int, ...]:
        """Where the physical grid starts in the padded one."""
        return (self.nbl,) * (self.ndim - 1) + (
            0 if self.free_surface else self.top_nbl or self.nbl,
        )

    @property
    def beyond(self) -> tuple[int, ...]:
        """The layer's points after the physical grid."""
        return (self.nbl,) * (self.ndim - 1) + (self.bottom_nbl or self.nbl,)

    @property
    def physical(self) -> Box:
        """The physical grid, as indices of the padded one."""
        ends = (size - layer for size, layer in zip(self.shape, self.beyond, strict=True))
        return tuple(map(range, self.origin, ends))

    def round_a_model(self, shape: tuple[int, ...]) -> Self:
        """With the grid that its layer makes of a model of this shape."""
        sizes = zip(self.origin, shape, self.beyond, strict=True)
        return replace(self, shape=tuple(map(sum, sizes)))

    @property
    def sponge_axes(self) -> range:
        """The axes along which a sponge damps. There are none if the layer is a CPML."""
        return self.axes if self.boundary == "sponge" else range(0)

    def from_edge(self, axis: int, index: Indices) -> Indices:
        """How many points lie between these indices and the nearest face that absorbs."""
        to_end = self.shape[axis] - 1 - index
        return np.maximum(np.minimum(index, to_end) if self.origin[axis] else to_end, 0)

    def sponge(self, axis: int, index: Indices) -> Array:
        return sponge(self.from_edge(axis, index), self.nbl, self.spacing[axis])

    def decay(self, axis: int, index: Indices) -> Array:
        """The physical scheme's sponge: by how much a wave's logarithm falls in one step."""
        speed = self.layer_speed / self.spacing[axis]
        faces = (index, self.origin[axis]), (self.shape[axis] - 1 - index, self.beyond[axis])
        # A thicker face can absorb more. It must, as the surface's ghost may leave a faint signal.
        first, last = (
            decay_rate(n.clip(0), max(w - self.undamped, 0), speed) * math.sqrt(w / (self.nbl or 1))
            for n, w in faces
        )
        return np.minimum(self.dt * np.maximum(first, last), self.layer_cap)

    def round_step(self, step: float) -> float:
        """To four digits, as Devito's examples have it, and exact in the run's precision."""
        return float(np.dtype(self.dtype).type(f"{step:.3e}"))


@dataclass(frozen=True)
class Tap:
    """One term of what a source feeds, or a receiver reads, at its position."""

    field: str
    scale: float | str = 1.0
    """A number, or the name of a coefficient."""
    behind: int | None = None
    """If it is set, the tap is the field's derivative along this axis, half a point behind."""
    vanishes: bool = True
    """Whether it is zero on a free surface, as a pressure is. Only the physical scheme asks."""
    one_sided: bool = False
    """Whether it jumps or bends at an interface, as a stress or a velocity does.

    The physical scheme then takes no value from across one.
    It vanishes on a fluid's surface, whatever `vanishes` says, unless it lies between depths.
    """
    from_above: bool = False
    """Whether a one-sided point that lies just on an interface belongs to the upper medium."""
    is_source: bool = False
    """Whether it is spread over a cell, of which a node on a free surface has only half."""
    is_early: bool = False
    """Whether a source is added before the step, as a force must be if stresses are to feel it."""
    is_strain: bool = False
    """Whether its derivative is just the step's own, of a velocity and even into a sponge."""
    dual_of: str | None = None
    """Under reciprocity, the one kind of trace for which this source is fired."""


@dataclass(frozen=True)
class LayerRisk:
    """An absorbing layer that damps so hard that it may blow up."""

    growth: float
    """What the worst mode is multiplied by in a step."""
    cap: float
    """A `Setting.layer_cap` under which it is stable."""
    remedy: str
    """The flag that makes it stable as it is, such as --nbl 20."""


class WaveEquation(ABC):
    """An equation that supports `-op forward` and `-op adjoint`.

    A step reads the receivers, makes its updates, then adds the source, unless that `is_early`.
    """

    needs: ClassVar[tuple[str, ...]] = ("vp",)
    """The model fields that it uses."""
    own_fields: ClassVar[Mapping[str, float | Callable[[Array], Array]]] = {}
    """For each of `needs` that seisbench does not know: its value, or a rule that gives it from
    vp. It serves wherever no file, and no entry in `layers` or `constant`, gives the field.
    """
    flags: ClassVar[tuple[str, ...]] = ()
    """The coefficients that hold only small whole numbers, and mostly 1 or 0 over whole ranges of
    depth. At such depths, a back end may take a form of the step that does not read them.
    """
    second_order: ClassVar[bool] = True
    """Whether wavefields keep the step before; else the system is first order in time."""
    time_orders: ClassVar[tuple[int, ...]] = (2,)
    least_space_order: ClassVar[int] = 2
    default_model: ClassVar[str] = "layered"
    layers: ClassVar[Sequence[Mapping[str, float]]] = ({"vp": 1.5}, {"vp": 2.5}, {"vp": 3.5})
    """`--model layered`. Fields left out here and in `constant` are derived from vp."""
    constant: ClassVar[Mapping[str, float]] = {"vp": 1.5}
    labels: ClassVar[Mapping[Role, Mapping[str, str]]] = {}
    """Output names that differ from `label`'s rule."""
    same_as: ClassVar[str | None] = None
    """For a plug-in: the built-in problem whose exact solutions `seisbench test` holds it to."""
    has_free_surface: ClassVar[bool] = False
    """Whether `step` has a free surface where the setting asks for one."""
    is_leapfrog: ClassVar[bool] = False
    """Whether `step` is linear, and its only error in time is that of centred differences."""
    mechanisms: ClassVar[tuple[str, ...]] = ("pressure",)
    """Each `setting.mechanism` that `source` gives."""
    displaced_perturbation: ClassVar[bool] = False
    """Whether the jacobian's default input is moved by the space order along each axis. Devito's
    `benchmark.py` does that by mistake for two problems, and results must compare with its own.
    A plug-in has no counterpart there, so for one this is ignored.
    """

    def __init__(self, setting: Setting) -> None:
        self.setting = setting

    @abstractmethod
    def fields(self) -> list[str]:
        """The wavefields."""

    @abstractmethod
    def stable_step(self, peak: Mapping[str, float]) -> float:
        """The time step, given the maximum of each of `peaks`. `setting.dt` is not yet known."""

    @abstractmethod
    def coefficients(self, medium: Fields) -> Fields:
        """Arrays that `step` reads, from a box of the model's fields and of `parameters`.

        Each value may depend on the medium within `coefficient_reach` of its point.
        """

    @abstractmethod
    def step(self, s: Scheme) -> None:
        """One time step, as calls of `s.update`."""

    @abstractmethod
    def source(self) -> list[Tap]:
        """Where the wavelet goes. A tap on a memo is used only while memos are stored."""

    @abstractmethod
    def receivers(self) -> dict[str, list[Tap]]:
        """What each kind of trace sums."""

    @classmethod
    def why_no_cpml(cls, time_order: int) -> str | None:
        """Why `--boundary cpml` is refused, or None if `step` supports it."""
        return "its step has none"

    def stagger(self, field: str) -> tuple[int, ...]:
        """The axes along which a wavefield lies half a point ahead of the nodes."""
        return ()

    def lag(self, field: str) -> float:
        """By how many steps a wavefield's time lies behind that of the step."""
        return 0.0

    def scratch_fields(self) -> list[str]:
        """Those of `fields` that a step writes everywhere before it reads them, and no tap touches.

        They only carry values from one update to the next, so a checkpoint leaves them out.
        """
        return []

    def slabs(self) -> Mapping[str, Mapping[int, slice]]:
        """Further wavefields that are zero outside a thin region, and are held only there.

        They have one time level. A stage may write one within its region, and read one if the
        stage's region is no more than `reach` wider.
        """
        return {}

    def adjoint_step(self, s: Scheme) -> None:
        """The transpose of `step`, on adjoint wavefields of the same names.

        Where an equation leaves this out, the transpose is derived from `step`.
        """
        raise NotImplementedError

    @property
    def uses_written_adjoint(self) -> bool:
        """Whether `adjoint_step` and `correlate` run, and not the transposes that are derived."""
        return states(type(self), "adjoint_step") and not self.setting.derives_adjoint

    @property
    def adjoint_taps(self) -> tuple[str, str]:
        """The methods that give the taps which the adjoint hears, and those which it feeds."""
        if self.uses_written_adjoint:
            return "adjoint_receiver", "adjoint_sources"
        return "source", "receivers"

    def dual_wavelet(self, kind: str, wavelet: Array) -> Array:
        """Under reciprocity: what the source injects, so that the receivers give this kind."""
        return wavelet

    def fed_fields(self) -> list[str]:
        """The wavefields that show what the source has sent out."""
        fed = (tap.field for tap in self.source())
        return [name for name in dict.fromkeys(fed) if name in self.fields()]

    def adjoint_sources(self) -> dict[str, list[Tap]]:
        """Where each kind of trace enters the wavefields of `adjoint_step`."""
        return self.receivers()

    def adjoint_receiver(self) -> list[Tap]:
        """What `srca` sums of the wavefields of `adjoint_step`."""
        return [tap for tap in self.source() if tap.field in self.fields()]

    def greens_function(
        self, medium: Mapping[str, float], offsets: Array, omega: NDArray[Any]
    ) -> dict[str, NDArray[Any]]:
        """For a plug-in: the exact traces of a unit impulse at a point of a uniform medium.

        `offsets` has a row for each receiver. `omega` is a column of complex angular frequencies,
        with time as exp(iωt). Each kind of trace is shaped (frequency, receiver).
        """
        raise NotImplementedError

    def reach(self) -> int:
        """The furthest neighbour that one `update` reads, through anything kept: the halo."""
        return self.setting.space_order // 2

    def reach_of_a_step(self) -> int:
        """How far a whole step reads. A system of first order has two updates, one on the other."""
        return self.reach() * (1 if self.second_order else 2)

    def setting_for(self, model: Model, peak: Mapping[str, float]) -> Setting:
        """The setting, with what only this equation asks of its model. It may refuse the model."""
        return self.setting

    def coefficient_reach(self) -> int:
        """How far from its own point a coefficient depends on the medium."""
        return 1

    def peaks(self, medium: Fields) -> Fields:
        """Pointwise quantities whose maxima over the model set the step."""
        return {"vp": medium["vp"]}

    def anisotropy(self, peak: Mapping[str, float]) -> float:
        """The most by which a wave is faster than vp, as a factor."""
        return 1.0

    def step_and_interval(self, peak: Mapping[str, float]) -> tuple[float, float]:
        """The step taken, and the interval at which the wavelet is sampled."""
        step = self.setting.round_step(self.stable_step(peak))
        return step, step

    def step_limit(self, peak: Mapping[str, float]) -> float:
        """A longer `--dt` than both this and the default step is refused."""
        return 0.0

    def cautions(self, peak: Mapping[str, float], steps: int) -> list[str]:
        """Warnings about a run of this many steps."""
        return []

    def layer_risk(self, peak: Mapping[str, float], corner_vp: float) -> LayerRisk | None:
        """How the absorbing layer may blow up, or None if it is surely stable.

        `corner_vp` is the speed at the fastest corner of the model.
        """
        return None

    def parameters(self, medium: Fields) -> Fields:
        """What the jacobian perturbs, from the model's fields."""
        return {}

    def profiles(self, axis: int, index: Indices) -> Fields:
        """1-D arrays that `step` reads, at these indices of the padded grid."""
        return {}

    def shown(self, field: str, is_adjoint: bool = False) -> Mapping[str, float]:
        """What results give in place of a wavefield, as the weights of those that it sums."""
        return {field: 1.0}

    def label(self, role: Role, name: str) -> str:
        """What results call a wavefield, or a parameter's gradient."""
        prefix = {"perturbed": "d", "gradient": "grad_"}.get(role, "")
        return self.labels.get(role, {}).get(name, prefix + name)


class LinearisedEquation(WaveEquation):
    """Adds the jacobian and the gradient.

    The jacobian is `step` on perturbed wavefields plus `scatter`. The gradient is `adjoint_step`
    plus `correlate`, the transpose of `scatter`; and then `gradient`, the transpose of `perturb`.
    """

    second_differences: ClassVar[Mapping[str, str]] = {}
    """If every memo is a wavefield's u⁺ − 2u + u⁻, outside the absorbing layer: that wavefield.

    An RTM in mixed precision then stores the wavefields, and differentiates the residual. That
    holds only if it is declared in or below the class that defines `step`.
    """

    @abstractmethod
    def memos(self) -> list[str]:
        """The names of the memos, which `step` stores for the jacobian and the gradient."""

    @abstractmethod
    def perturb(self, medium: Fields, change: Fields) -> Fields:
        """Arrays that `scatter` reads, linear in a change of the parameters."""

    @abstractmethod
    def scatter(self, s: Scheme) -> dict[str, Expr]:
        """What the perturbation adds to each perturbed wavefield's update."""

    def correlate(self, s: Scheme) -> dict[str, Expr]:
        """What a step adds to the image of each array of `perturb`.

        Wavefields are the adjoint ones as the last `update` of `adjoint_step` finds them.
        So the two go together: without an `adjoint_step`, this is derived from `scatter`.
        """
        raise NotImplementedError

    def illumination(self, s: Scheme) -> Expr:
        """What a step adds to the strength of the forward wave, by which RTM divides its image.

        The weight gives it the size of the squared memos of a wave at f0. It may not read those
        themselves: as derivatives, they magnify the short waves that rounding makes.
        """
        weight = self.illumination_weight(s.f0, s.dt)
        waves = (self.shown(name).items() for name in self.illuminating_fields())
        return weight * sum(sum(share * s.field(n) for n, share in each) ** 2 for each in waves)

    def illumination_weight(self, f0: Expr, dt: Expr) -> Expr:
        rate = 2 * math.pi * f0
        return (rate * dt) ** 4 if self.second_order else rate**2

    def illuminating_fields(self) -> list[str]:
        return self.fed_fields()

    @abstractmethod
    def gradient(self, medium: Fields, image: Fields) -> Fields:
        """The gradient of each parameter, from the images.

        Each value may depend on the images at its point and one point behind.
        """


def states(equation: type[WaveEquation], method: str) -> bool:
    """Whether an equation has its own version of one of the optional methods."""
    inherited = (getattr(base, method, None) for base in (WaveEquation, LinearisedEquation))
    return getattr(equation, method, None) not in (None, *inherited)
