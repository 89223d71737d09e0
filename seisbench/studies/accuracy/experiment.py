"""A case's shot and model apart from any grid, and the grids that they can be put on."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from seisbench.case import Case
from seisbench.earth.acquisition import extent_of
from seisbench.earth.model import Array, Box, Fields, Model
from seisbench.earth.wavelet import Wavelet, read_wavelet
from seisbench.errors import InputError, UnsupportedError
from seisbench.physics.registry import find_equation
from seisbench.planning.simulation import Simulation, define
from seisbench.planning.support import check_supported

RUNGS_AN_OCTAVE = 12
_FEWEST_POINTS, _OCTAVES = 2.5, 7  # the ladder runs from 2.5 to 320 points a wavelength
_MOST_PROBES = 12
_SAMPLES_A_PERIOD = 20
_MARGIN = 0.6  # wavelengths round a probe, for moving it to a node and for interpolating there
_CPML_POINTS = 20
_LEAD_IN = 0.4  # periods; the Ricker wavelet then starts at a ten-millionth of its peak


@dataclass
class ResampledModel(Model):
    """Each point of `original` stands for its cell, and each new point for the mean over its own.

    So an interface stays where it is, wherever the new nodes fall. Stiffnesses are averaged
    harmonically, as a wave feels thin layers. Past the original's edges, their values go on.
    """

    original: Model
    original_spacing: Sequence[float]
    corner: Sequence[float]
    """Where the new grid's first point lies in the original, in metres."""
    spacing: float
    shape: tuple[int, ...]
    extremes: Fields
    """From `_find_extremes`. A search plans hundreds of grids, and must not read files for each."""

    def read(self, box: Box) -> Fields:
        overlaps = [self._overlaps(axis, span) for axis, span in enumerate(box)]
        fields = self.original.read(tuple(span for span, _ in overlaps))

        def mean(values: Array) -> Array:
            for axis, (_, shares) in enumerate(overlaps):
                if values.shape[axis] > 1:
                    values = np.moveaxis(np.tensordot(shares, values, (1, axis)), 0, axis)
            return values

        means = {name: mean(values) for name, values in fields.items() if name not in ("vp", "vs")}
        for name in fields.keys() - means.keys():
            stiffness = fields.get("rho", 1.0) * fields[name] ** 2
            compliance = mean(1 / np.where(stiffness > 0, stiffness, 1))
            is_stiff = mean(1.0 * (stiffness == 0)) == 0  # a cell with any fluid takes no shear
            means[name] = is_stiff / np.sqrt(means.get("rho", 1.0) * compliance)
        return means

    def survey(self) -> Iterator[Fields]:
        yield self.extremes

    def _overlaps(self, axis: int, span: range) -> tuple[range, Array]:
        """The original points that `span` touches, and each one's share of each new cell."""
        walls = self.corner[axis] + (np.arange(span.start, span.stop + 1) - 0.5) * self.spacing
        walls = walls / self.original_spacing[axis] + 0.5  # cell n now runs from n to n + 1
        first, last = np.floor(walls[[0, -1]]).astype(int).clip(0, self.original.shape[axis] - 1)
        inner = np.arange(first + 1, last + 1)
        before = np.clip((inner - walls[:-1, None]) / np.diff(walls)[:, None], 0, 1)
        return range(first, last + 1), np.diff(before.round(9), axis=1, prepend=0, append=1)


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
    wavelet: Wavelet | None
    period: float
    """The period at the wavelet's peak frequency."""
    duration: float
    wavelength: float
    """The slowest wave's length at that frequency."""
    top_speed: float
    probes: Array
    """The receivers that are judged."""
    extremes: Fields
    """The model's values at the points that `_find_extremes` chose."""

    @classmethod
    def of(cls, given: Simulation) -> Self:
        case = given.case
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
        probes = _probes(given, slowest * period, fastest * (duration - delay))
        return cls(given, wavelet, period, duration, slowest * period, fastest, probes, extremes)

    @property
    def source(self) -> Array:
        return np.array(self.given.case.source)

    @property
    def extent(self) -> Array:
        return extent_of(self.given.model.shape, self.given.setting.spacing)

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
        """The case itself on another grid: the same earth, boundaries and count of receivers."""
        model = self._resampled(spacing, 0 * self.extent, self.extent)
        case = case.replace(receivers=self.given.receiver_count, tn=self.duration, steps=None)
        return self._defined(case, model)

    def echoless_model(self, spacing: float) -> ResampledModel:
        """A grid on which no echo of an edge reaches the probes. No finer grid would remove one."""
        return self._resampled(spacing, *self._echoless[0])

    def echoless(self, case: Case, model: ResampledModel) -> Simulation:
        """The case on an `echoless_model`, with the boundary that this needs."""
        return self._defined(case.replace(**self._echoless[1]), model)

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
        if 2 * with_layer < np.prod(high - low) and _has_cpml(self.given.case):
            return within, {"boundary": "cpml", "nbl": _CPML_POINTS}
        return (low, high), {"boundary": "sponge", "nbl": 0}

    @property
    def _anchor(self) -> Array:
        """A node of every grid: the source, or the point of a free surface above it."""
        return np.append(self.source[:-1], 0) if self.given.case.free_surface else self.source

    def _resampled(self, spacing: float, low: Array, high: Array) -> ResampledModel:
        """The model on a grid that has a node at the anchor and covers the box between corners."""
        before, after = (np.ceil(abs(side - self._anchor) / spacing - 1e-9) for side in (low, high))
        if self.given.case.free_surface:
            before[-1] = 0
        corner, shape = self._anchor - before * spacing, np.maximum(before + after + 1, 3)
        own, sizes = self.given.setting.spacing, tuple(map(int, shape))
        return ResampledModel(self.given.model, own, corner.tolist(), spacing, sizes, self.extremes)

    def _defined(self, case: Case, model: ResampledModel) -> Simulation:
        source = (self.source - model.corner).round(9).tolist()
        case = case.replace(shape=model.shape, spacing=model.spacing, source=source, wavelet=None)
        # Planning would choose these anew, for a model of our own and for each step.
        case = case.replace(scheme=self.given.case.scheme, f0=self.given.case.f0)
        return define(case, wavelet=self.wavelet, model=model)


def _probes(given: Simulation, nearest: float, furthest: float) -> Array:
    """A few receivers, spread from the distance `nearest` to `furthest` from the source."""
    receivers = given.receiver_positions()
    distances = np.linalg.norm(receivers - np.array(given.case.source), axis=1)
    usable = np.flatnonzero((distances >= nearest) & (distances <= furthest))
    if not len(usable):
        raise InputError(
            f"no receiver lies a wavelength ({nearest:.4g} m) or more from the source and within "
            f"the {max(0, furthest):.4g} m that the pulse can travel, so no trace can be judged",
            "lengthen --tn" if (distances >= nearest).any() else "give --receivers that far away",
        )
    usable = usable[np.argsort(distances[usable], kind="stable")]
    picks = np.linspace(len(usable) - 1, 0, min(len(usable), _MOST_PROBES)).round().astype(int)
    return np.asarray(receivers[usable[picks]])


def _has_cpml(case: Case) -> bool:
    try:
        check_supported(case.replace(boundary="cpml", variant="tuned"), find_equation(case.problem))
    except UnsupportedError:
        return False
    return True
