"""A case's shot and model apart from any grid, and the grids that they can be put on."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from seisbench.case import SURVEY_KEYS, Case
from seisbench.earth.acquisition import extent_of
from seisbench.earth.model import Array, Fields
from seisbench.earth.resampled_model import ResampledModel, covering_shape, original_of
from seisbench.earth.wavelet import Wavelet, read_wavelet
from seisbench.errors import InputError
from seisbench.physics.cpml import backward_share
from seisbench.planning.dispersion import Band
from seisbench.planning.simulation import Simulation, define
from seisbench.planning.support import why_no_cpml

RUNGS_AN_OCTAVE = 24
_FEWEST_POINTS, _OCTAVES = 2.5, 7  # the ladder runs from 2.5 to 320 points a wavelength
_MOST_PROBES = {"physical": 64, "devito": 12}  # In Devito's scheme, each rung has its own.
_SAMPLES_A_PERIOD = 20
_MARGIN = 0.6  # wavelengths round a probe, for moving it to a node and for interpolating there
_CPML_POINTS = 20
_LEAD_IN = 0.4  # periods; the Ricker wavelet then starts at a ten-millionth of its peak


def _find_extremes(simulation: Simulation) -> Fields:
    """The fields wherever the equation has a peak, or a speed or the density an extreme."""
    points: list[dict[str, float]] = []
    for piece in simulation.model.survey():
        peaks = (*simulation.equation.peaks(piece).values(), piece["vp"], _fastest_speeds(piece))
        shape = np.broadcast_shapes(*(values.shape for values in piece.values()))
        rho, vs = (piece.get(name, piece["vp"]) for name in ("rho", "vs"))
        least_solid = np.where(vs > 0, -vs, -np.inf)
        for quantity in (*peaks, -piece["vp"], rho, -rho, -vs, least_solid):
            at = np.unravel_index(np.broadcast_to(quantity, shape).argmax(), shape)
            points.append({name: np.broadcast_to(piece[name], shape)[at] for name in piece})
    return {name: np.array([point[name] for point in points]) for name in points[0]}


def _fastest_speeds(fields: Fields) -> Array:
    """At each point, that of the P wave in its fastest direction."""
    return np.asarray(fields["vp"] * np.sqrt(1 + 2 * np.maximum(fields.get("epsilon", 0.0), 0)))


@dataclass(frozen=True)
class Experiment:
    """Lengths are in metres from the corner of the case's own grid, and times in ms."""

    given: Simulation
    """The case as the user gave it."""
    source: Array
    wavelet: Wavelet | None
    period: float
    """The period at the wavelet's peak frequency."""
    duration: float
    wavelength: float
    """The slowest wave's length at that frequency."""
    top_speed: float
    furthest: float
    """How far the pulse can travel."""
    probes: Array
    """The receivers that are judged."""
    extremes: Fields
    """The model's values at the points that `_find_extremes` chose."""
    judges_echoes: bool
    """Whether the layer's echoes count as error. Those of edges that were asked for do not."""

    @classmethod
    def of(cls, given: Simulation, shot: int = 0, judges_echoes: bool = False) -> Self:
        case, source = given.case, given.geometry.sources[shot]
        duration = case.steps * given.dt if case.steps else case.tn
        wavelet, period, delay = None, 1 / given.setting.f0, 1 / given.setting.f0
        if case.wavelet and (values := given.given_wavelet) is not None:
            wavelet = read_wavelet(case.wavelet)
            if wavelet.times is None:
                times = given.time.sample_interval * np.arange(given.time.samples, dtype=float)
                wavelet = Wavelet(wavelet.name, times, wavelet.values)
            spectrum = abs(np.fft.rfft(values, 8 * len(values)))
            period = 8 * len(values) * given.dt / max(8, int(spectrum.argmax()))
            delay = given.dt * (int(abs(values).argmax()) - given.time.lead)
        extremes = _find_extremes(given)
        slowest = given.extremes.slowest
        fastest = float(_fastest_speeds(extremes).max())
        wavelength, furthest = slowest * period, fastest * (duration - delay)
        probes = _probes(given, shot, wavelength, furthest)
        found = period, duration, wavelength, fastest, furthest, probes, extremes
        return cls(given, source, wavelet, *found, judges_echoes)

    def for_shot(self, shot: int) -> Self:
        """Another shot of the survey, without another pass over the model."""
        probes = _probes(self.given, shot, self.wavelength, self.furthest)
        return replace(self, source=self.given.geometry.sources[shot], probes=probes)

    @property
    def has_bare_values(self) -> bool:
        """Whether the case's wavelet has no times, and so suits only its own samples."""
        name = self.given.case.wavelet
        return bool(name and read_wavelet(name).times is None)

    @cached_property
    def band(self) -> Band:
        return Band.of(self.given.case, self.wavelet, self.given.dt)

    @property
    def extent(self) -> Array:
        return extent_of(*self.given.own_grid)

    @property
    def lead_in(self) -> float:
        """How much earlier the Ricker wavelet starts in a trial than in a run.

        Devito's starts with a jump of a thousandth of its peak, which no grid resolves.
        """
        return 0.0 if self.wavelet or self.given.setting.is_physical else _LEAD_IN * self.period

    @property
    def times(self) -> Array:
        """The times at which traces are compared."""
        count = math.ceil(_SAMPLES_A_PERIOD * self.duration / self.period)
        return np.linspace(0, self.duration, count + 1)

    @cached_property
    def ladder(self) -> list[float]:
        """The spacings to choose from, the coarsest first. A rung is an index of this list."""
        points = _FEWEST_POINTS * 2 ** (np.arange(_OCTAVES * RUNGS_AN_OCTAVE + 1) / RUNGS_AN_OCTAVE)
        return [float(f"{self.wavelength / each:.3g}") for each in points]

    def probes_at(self, spacing: float) -> Array:
        """In Devito's scheme each moves to a node, or linear interpolation would set the error."""
        if self.given.setting.is_physical:
            return self.probes
        moved = self._anchor + np.round((self.probes - self._anchor) / spacing) * spacing
        if self.given.case.free_surface:
            moved[:, -1] = np.maximum(moved[:, -1], spacing)
        return np.asarray(moved)

    def through_the_source(self, spacing: float) -> float:
        """The spacing, made finer if need be, so that a node lies on the source.

        That matters only under a free surface, which fixes where the first node lies.
        """
        depth = float(self.source[-1] - self._anchor[-1])
        return depth / math.ceil(depth / spacing - 1e-9) if 2 * depth > spacing else spacing

    def whole(self, case: Case, spacing: float) -> Simulation:
        """The shot on the grid that `--model-spacing` would give it, with the case's boundary."""
        shape = covering_shape(self.extent, [spacing])
        return self._defined(case, self._resampled(spacing, 0 * self.extent, shape))

    def echoless(self, case: Case, spacing: float, through_the_source: bool = False) -> Simulation:
        """On a grid that sends no echo to the probes, for no finer grid would remove one.

        In the physical scheme its nodes are those of `whole`, unless one must lie on the source.
        """
        (low, high), boundary = self._echoless
        anchor = self._anchor * (through_the_source or not self.given.setting.is_physical)
        corner = anchor - spacing * np.ceil((anchor - low) / spacing - 1e-9)
        if self.given.case.free_surface:
            corner[-1] = 0
        model = self._resampled(spacing, corner, covering_shape(high - corner, [spacing]))
        found = self._defined(case.replace(**boundary, top_nbl=None, bottom_nbl=None), model)
        # An elastic CPML's plain damping would reflect grazing waves.
        return replace(found, setting=replace(found.setting, layer_cap=0.0))

    @cached_property
    def _echoless(self) -> tuple[tuple[Array, Array], dict[str, Any]]:
        """The corners of a box that sends no echo to the probes, and the keys of its boundary.

        It either holds all that a wave can visit on its way to a probe, or is the model with a
        CPML round it, where that is much smaller.
        """
        offsets, margin = self.probes - self.source, _MARGIN * self.wavelength
        across = (offsets**2).sum(axis=1, keepdims=True) - offsets**2
        travel_ms = self.duration + self.given.time.lead * self.given.dt
        radii = np.sqrt((self.top_speed * travel_ms) ** 2 - across) / 2
        middles = self.source + offsets / 2
        low = np.minimum(middles - radii, self.probes - margin).min(axis=0)
        high = np.maximum(middles + radii, self.probes + margin).max(axis=0)
        reach = abs(self.given.source_array.extent).max()
        low, high = low - reach, high + reach
        within = np.maximum(low, -margin), np.minimum(high, self.extent + margin)
        with_layer = np.prod(within[1] - within[0] + 4 * self.wavelength)
        if 2 * with_layer < np.prod(high - low) and _may_have_a_bare_cpml(self.given):
            return within, {"boundary": "cpml", "nbl": _CPML_POINTS}
        return (low, high), {"boundary": "sponge", "nbl": 0}

    @property
    def _anchor(self) -> Array:
        """The source, or the point of a free surface above it."""
        return np.append(self.source[:-1], 0) if self.given.case.free_surface else self.source

    def _resampled(self, spacing: float, corner: Array, shape: tuple[int, ...]) -> ResampledModel:
        own, (_, own_spacing) = original_of(self.given.model), self.given.own_grid
        spacings = (spacing,) * len(shape)
        return ResampledModel(own, own_spacing, corner.tolist(), spacings, shape, self.extremes)

    def _defined(self, case: Case, model: ResampledModel) -> Simulation:
        given, source = self.given.case, (self.source - model.corner).round(9).tolist()
        case = case.replace(**dict.fromkeys(SURVEY_KEYS), wavelet=None, receivers=len(self.probes))
        case = case.replace(shape=model.shape, spacing=model.spacing, source=source)
        # Planning would choose these anew, for a model of our own and for each step.
        case = case.replace(scheme=given.scheme, f0=given.f0)
        spread = given.spread if self.given.setting.is_reciprocal else None
        return define(case.replace(spread=spread), wavelet=self.wavelet, model=model)


def _probes(given: Simulation, shot: int, nearest: float, furthest: float) -> Array:
    """A few receivers, spread from the distance `nearest` to `furthest` from the source."""
    receivers, most = given.geometry.receivers(shot), _MOST_PROBES[given.setting.scheme]
    distances = np.linalg.norm(receivers - given.geometry.sources[shot], axis=1)
    usable = np.flatnonzero((distances >= nearest) & (distances <= furthest))
    if not len(usable):
        raise InputError(
            f"no receiver lies a wavelength ({nearest:.4g} m) or more from the source and within "
            f"the {max(0, furthest):.4g} m that the pulse can travel, so no trace can be judged",
            "lengthen --tn" if (distances >= nearest).any() else "give --receivers that far away",
        )
    usable = usable[np.argsort(distances[usable], kind="stable")]
    picks = np.linspace(len(usable) - 1, 0, min(len(usable), most)).round().astype(int)
    return np.asarray(receivers[usable[picks]])


def rounded_down(value: float) -> float:
    """To three digits, so that a user can type the value."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 2)
    return float(f"{math.floor(value / unit + 1e-9) * unit:.3g}")


def _may_have_a_bare_cpml(given: Simulation) -> bool:
    """Plates and tilted rock have waves that one would feed."""
    is_tilted = backward_share(given.extremes.peak.get("skew", 0.0))
    has_one = not why_no_cpml(type(given.equation), given.case.time_order)
    return has_one and not (given.setting.has_a_plate or is_tilted)
