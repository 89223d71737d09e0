"""A case made definite: its model, grid, step and time axis, which no count of ranks changes."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from seisbench.case import DEFAULT_F0, KEYS, LAYER_KEYS, Case
from seisbench.earth.acquisition import receiver_positions, receiver_stations, source_position
from seisbench.earth.file_model import FileModel
from seisbench.earth.geometry import FixedSpread, Geometry
from seisbench.earth.model import Array, Model
from seisbench.earth.resampled_model import ResampledModel, original_of
from seisbench.earth.source_array import SourceArray, read_source_array
from seisbench.earth.wavelet import Wavelet, read_wavelet
from seisbench.io.input_file import absolute
from seisbench.physics.equation import Setting, WaveEquation
from seisbench.physics.registry import BUILT_IN, find_equation
from seisbench.planning.decomposition import Shape
from seisbench.planning.dispersion import (
    band_of,
    best_fit,
    check_cures,
    corrected_step,
    steps_of,
)
from seisbench.planning.environment import for_its_grid
from seisbench.planning.firing import Firing, check_firing, check_reciprocity, firings_of
from seisbench.planning.model_grid import on_its_grid, own_model
from seisbench.planning.offers import Offer, device_for, offers_for
from seisbench.planning.scheme import (
    Extremes,
    for_its_model,
    steadied,
    with_boundary,
    with_layer,
    with_scheme,
)
from seisbench.planning.support import check_axes, check_supported, images_by_parts
from seisbench.planning.time_axis import TimeAxis, time_axis
from seisbench.planning.variants import variant_of

_MOST_JOINED_WEIGHTS = 2**25


@dataclass(frozen=True)
class Simulation:
    """What is computed. A `Plan` adds how a job's ranks share it."""

    case: Case
    """With the defaults filled in, as a record stores it. It gives this simulation again."""
    model: Model
    extremes: Extremes
    setting: Setting
    time: TimeAxis
    geometry: Geometry
    """The shots that run."""
    whole_geometry: Geometry
    """All that the survey has, of which those may be a sample."""
    shots: int
    receiver_count: int
    """Of the shot that has the most."""
    given_wavelet: Array | None
    """The user's wavelet, one value for each row of the source's table."""
    source_array: SourceArray
    """A plain source has one element."""
    offers: tuple[Offer, ...]
    """The back ends that can take it, the preferred first."""
    warnings: tuple[str, ...]
    growth_remedy: str
    """What to try if the run blows up."""

    @cached_property
    def equation(self) -> WaveEquation:
        return find_equation(self.case.problem)(self.setting)

    def __getstate__(self) -> dict[str, object]:
        """A plug-in's class cannot be sent, so each rank makes its own equation."""
        return {name: value for name, value in vars(self).items() if name != "equation"}

    @property
    def files(self) -> FileModel | None:
        """The model as the user's files or arrays give it, unless it is a preset."""
        own = original_of(self.model)
        return own if isinstance(own, FileModel) else None

    @property
    def own_grid(self) -> tuple[Shape, tuple[float, ...]]:
        """The shape and the spacing on which sources and receivers are laid out."""
        if self.case.model_spacing and isinstance(self.model, ResampledModel):
            return self.model.original.shape, self.case.model_spacing
        return self.model.shape, self.setting.spacing

    @property
    def wavelet(self) -> Array:
        """The true source's value for each of `time.rows`."""
        given = self.given_wavelet
        return self.time.ricker(self.case.f0 or DEFAULT_F0) if given is None else given

    @property
    def kinds(self) -> tuple[str, ...]:
        """The names under which traces are stored."""
        return tuple(self.equation.receivers())

    @property
    def firings(self) -> list[Firing]:
        """The runs of each shot. Between them they give each of `kinds` once."""
        return self.firings_of(self.wavelet)

    def firings_of(self, wavelet: Array) -> list[Firing]:
        return firings_of(self.equation, self.source_array, self.time, wavelet)

    @property
    def steps(self) -> int:
        return self.time.steps

    @property
    def snapshots(self) -> int:
        """How many a gradient takes: one at the first step, then one every `snapshot_every`."""
        return math.ceil(self.steps / self.case.snapshot_every)

    @property
    def dt(self) -> float:
        return self.setting.dt

    @property
    def filters_traces(self) -> bool:
        """Above its wavelet's band, a linear equation's trace holds only what 16 bits have added.

        A plug-in may not be linear, and Devito's scheme leaves the ends of a trace zero.
        """
        case = self.case
        return case.dtype == "mixed" and case.problem in BUILT_IN and self.setting.is_physical

    @property
    def joins_time_maps(self) -> bool:
        """Whether so many traces are corrected that it pays to make their map one matrix."""
        time, traces = self.time, self.shots * self.receiver_count
        is_small = time.samples * time.rows <= _MOST_JOINED_WEIGHTS
        most_samples = traces if is_small else self.receiver_count
        return self.case.time_correction and time.samples <= most_samples

    @property
    def images_by_parts(self) -> bool:
        return images_by_parts(self.case, self.equation)

    @property
    def points(self) -> int:
        return math.prod(self.setting.shape)

    def receiver_positions(self) -> Array:
        """A row for each of the case's own receivers; in a survey, those of its largest shot."""
        if self.case.task and not self.case.observed:
            return self.geometry.receivers(int(self.geometry.receiver_counts().argmax()))
        return receiver_positions(self.case.receivers, *self.own_grid)

    def changed(self, **keys: Any) -> Self:
        """With other values of keys that have no say in the grid or the time axis."""
        return dataclasses.replace(self, case=self.case.replace(**keys))

    def tuned(self, keys: Mapping[str, Any]) -> Self:
        """With what `seisbench tune` found. Not every back end has every halo mode, say."""
        case = self.case.replace(**keys)
        return dataclasses.replace(self, case=case, offers=offers_for(case))


def define(
    case: Case,
    arrays: Mapping[str, ArrayLike] = {},
    wavelet: Wavelet | None = None,
    model: Model | None = None,
) -> Simulation:
    """Raises InputError for bad input, and reads no model until the flags have been checked.

    `arrays` and `wavelet` take the place of the case's own model fields and wavelet, and `model`
    of all its fields.
    """
    kind = find_equation(case.problem)
    case = with_boundary(with_scheme(case, gives_data=bool(arrays or wavelet or model)), kind)
    check_supported(case, kind)
    check_cures(case, kind)
    warnings = variant_of(case).review(case)
    offers = offers_for(case)
    warnings += offers[0].review(case)
    if case.space_order < kind.least_space_order:
        least = kind.least_space_order
        warnings.append(f"{case.problem} starts at space order {least}, so -so {least} is used")
        case = case.replace(space_order=least)

    find_extremes = _extremes_of_files if case.field and not (model or arrays) else _extremes
    if model:
        case = case.replace(model_spacing=None, model_shape=None)
    own = model or own_model(case, kind, arrays)
    case, of_environment = for_its_grid(case, len(own.shape))
    warnings += of_environment
    check_axes(case, len(own.shape))
    case, model = on_its_grid(case, own)
    setting = _setting(case)
    own_grid = own.shape, case.model_spacing or setting.spacing
    check_firing(case, kind(setting))
    array = SourceArray.point(setting.ndim)
    if case.source_array:
        array = read_source_array(case.source_array, setting.ndim)
    extremes = find_extremes(kind, setting, own)
    setting = for_its_model(kind(setting), model, extremes)
    check_reciprocity(case, setting)

    table = read_wavelet(case.wavelet) if case.wavelet else wavelet
    band = band_of(case, kind(setting), extremes, table)
    if band and case.weights == "fitted" and not case.fit_wavelength:
        length = best_fit(band, extremes, max(setting.spacing), case.space_order)
        case = case.replace(fit_wavelength=length)
        setting = dataclasses.replace(setting, fit_wavelength=length)
    stable_step, interval = steps_of(case, kind(setting), extremes.peak)
    step = stable_step
    if case.dt:
        step = interval = float(np.dtype(case.real).type(case.dt))
    if band and case.time_correction:
        step = interval = corrected_step(case, band, step)
    f0 = case.f0 or _default_f0(case, table, step)
    case, setting = case.replace(f0=f0), dataclasses.replace(setting, dt=step, f0=f0 / 1e3)
    time = time_axis(case, kind(setting), interval, table)
    setting = with_layer(setting, model.shape, case, extremes, time.steps * step)

    files = (case.field or {}).items()
    case = case.replace(
        problem=_absolute(case.problem) if case.problem.endswith(".py") else case.problem,
        **setting.layer,
        source=source_position(case.source, *own_grid).tolist(),
        receivers=_absolute(case.receivers) if _names_file(case.receivers) else case.receivers,
        field={name: _absolute(path) for name, path in files if name not in arrays} or None,
        wavelet=_absolute(case.wavelet) if case.wavelet and not wavelet else None,
        source_array=case.source_array and _absolute(case.source_array),
        scratch=case.scratch and _absolute(case.scratch),
        edit=case.edit and _absolute(case.edit),
        model=None if case.field or arrays else case.model or kind.default_model,
        opt=case.opt or "advanced",
        device=device_for(case),
        mpi_mode=case.mpi_mode or "basic",
    )
    setting, of_stability, remedy = steadied(
        kind(setting), model, extremes.peak, stable_step, time.steps
    )
    warnings += of_stability + kind(setting).cautions(extremes.peak, time.steps)
    stations = receiver_stations(case.receivers, *own_grid)
    geometry = FixedSpread(np.array([case.source]), stations)
    return Simulation(
        case=case,
        model=model,
        extremes=extremes,
        setting=setting,
        time=time,
        geometry=geometry,
        whole_geometry=geometry,
        shots=1,
        receiver_count=len(stations),
        given_wavelet=time.table_of(table, setting.is_physical) if table else None,
        source_array=array,
        offers=offers,
        warnings=tuple(warnings),
        growth_remedy=remedy,
    )


def shortened(simulation: Simulation, steps: int) -> Simulation:
    """The same grid, layer and receivers for about so many steps, by which to judge its speed."""
    case, every = simulation.case, simulation.case.snapshot_every
    if simulation.steps <= (steps := max(steps, 2 * every)):
        return simulation
    # A wavelet's file or a mute need not suit so few steps, and they have no say in their speed.
    case = case.replace(steps=steps, sample_interval=None, wavelet=None, mute=None, mute_taper=None)
    if simulation.case.wavelet and every > 1:
        # The Ricker in its place has six snapshots a period, or it would be refused as aliased.
        case = case.replace(f0=min(1e3 * simulation.setting.f0, 1e3 / (6 * every * simulation.dt)))
    time = time_axis(case, simulation.equation, simulation.time.interval, None)
    return dataclasses.replace(simulation, case=case, time=time, given_wavelet=None)


def keys_at_their_default(simulation: Simulation) -> set[str]:
    """Those that depend on other keys, and would be chosen as they are if they were left open."""
    case, step, extremes = simulation.case, simulation.dt, simulation.extremes
    table = read_wavelet(case.wavelet) if case.wavelet else None
    defaults: dict[str, Any] = {"f0": _default_f0(case, table, step)}
    unlayered, run_ms = case.replace(**dict.fromkeys(LAYER_KEYS)), simulation.steps * step
    layer = with_layer(simulation.setting, simulation.model.shape, unlayered, extremes, run_ms)
    if layer.layer == simulation.setting.layer:
        defaults |= layer.layer
    if case.model_spacing:
        defaults["shape"] = case.shape
    asked = case.replace(f0=None) if case.f0 == defaults["f0"] else case
    if case.fit_wavelength and (band := band_of(asked, simulation.equation, extremes, table)):
        defaults["fit_wavelength"] = best_fit(band, extremes, max(layer.spacing), case.space_order)
    found = {name for name, default in defaults.items() if getattr(case, name) == default}
    # The boundary's default depends on the layer's width, which may itself be left open.
    left_open = (case.replace(boundary=None, nbl=nbl) for nbl in (None, case.nbl))
    kind = type(simulation.equation)
    if all(with_boundary(each, kind).boundary == case.boundary for each in left_open):
        found.add("boundary")
    return found


def _default_f0(case: Case, table: Wavelet | None, step: float) -> float:
    if table and case.scheme == "physical":
        return table.frequency(step, case.sample_interval or step) or DEFAULT_F0
    return DEFAULT_F0


def _extremes(kind: type[WaveEquation], setting: Setting, model: Model) -> Extremes:
    return Extremes.of(kind(setting), model)


# `open_model` gives the same model until a file changes, so cases that share one read it once.
_extremes_of_files = lru_cache(maxsize=32)(_extremes)


def _setting(case: Case) -> Setting:
    """The setting with zeros for its layer and its time step, until those are chosen."""
    same = Setting.__annotations__.keys() & KEYS.keys() - {"nbl", "f0", "dt"}
    given = {name: getattr(case, name) for name in same}
    given["dtype"] = case.real
    f0 = (case.f0 or DEFAULT_F0) / 1e3
    return Setting(nbl=0, f0=f0, dt=0.0, layer_speed=0.0, **given)


def _names_file(receivers: int | str | None) -> bool:
    return isinstance(receivers, str) and receivers != "none"


def _absolute(path: object) -> str:
    return str(absolute(str(path)))
