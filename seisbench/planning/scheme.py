"""Which discrete problem a case means for its model, with an absorbing layer that stays stable."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from seisbench.case import DEFAULT_NBL, LAYER_KEYS, Case, flag
from seisbench.earth.acquisition import extent_of
from seisbench.earth.interpolation import SINC_RADIUS
from seisbench.earth.model import Model
from seisbench.errors import UnsupportedError
from seisbench.physics.cpml import layer_speed
from seisbench.physics.equation import Setting, WaveEquation
from seisbench.planning.support import why_no_cpml
from seisbench.planning.variants import has_own_kernels, require_own_kernels

_CPML_POINTS, _CPML_POINTS_FOR_A_PLATE = 20, 30  # the second has a stronger damping to hide
_SOFTER = 0.75
_SPONGE_WAVELENGTHS, _FRESNEL_ZONES = 2.5, 2.4
# The mode that grows starts about ten times fainter for each point of the layer, down to rounding.
_MOST_HARMLESS_DECADES = 10
# Near the threshold, the model of the layer is this far from the real one, and this noisy.
_ERROR_OF_THE_GROWTH, _SURELY_GROWING = 1.05, 1.02
_STEP_ROUNDING = 1.001  # of a step that is given to four digits


@dataclass(frozen=True)
class Extremes:
    """What planning must know of a model's values, from one pass over them."""

    peak: dict[str, float]
    """The maximum of each of the equation's `peaks`."""
    ranges: dict[str, tuple[float, float]]
    """The least and the greatest value of each field."""
    least_solid_vs: float
    """It is infinite if there is no solid."""

    @classmethod
    def of(cls, equation: WaveEquation, model: Model) -> Self:
        peak: dict[str, float] = {}
        ranges: dict[str, tuple[float, float]] = {}
        least_vs = math.inf
        for piece in model.survey():
            for name, values in piece.items():
                ends = (*ranges.get(name, ()), float(values.min()), float(values.max()))
                ranges[name] = min(ends), max(ends)
            if "vs" in piece:
                least_vs = float(np.min(piece["vs"], where=piece["vs"] > 0, initial=least_vs))
            for name, values in equation.peaks(piece).items():
                peak[name] = max(peak.get(name, -math.inf), float(np.max(values)))
        return cls(peak, ranges, least_vs)

    @property
    def slowest(self) -> float:
        return min(self.ranges["vp"][0], self.least_solid_vs)

    @property
    def vp_varies(self) -> bool:
        least, most = self.ranges["vp"]
        return least < most

    @property
    def has_fluid(self) -> bool:
        return "vs" in self.ranges and self.ranges["vs"][0] == 0

    @property
    def density_contrast(self) -> float:
        least, most = self.ranges.get("rho", (1.0, 1.0))
        return most / least


def with_scheme(case: Case, gives_data: bool) -> Case:
    """`gives_data` says that the caller wants true answers, even of a preset."""
    if case.scheme == "physical":
        require_own_kernels(case, "have only their own scheme", "use --scheme devito")
    is_own = gives_data or bool(case.field or case.wavelet or case.task or case.model == "marine")
    is_own |= case.weights == "fitted" or case.time_correction
    default = "physical" if is_own and has_own_kernels(case) else "devito"
    return case.replace(scheme=case.scheme or default)


def with_boundary(case: Case, kind: type[WaveEquation]) -> Case:
    has_cpml = not why_no_cpml(kind, case.time_order) and case.nbl not in (0, 1)
    default = "cpml" if case.scheme == "physical" and has_cpml else "sponge"
    return case.replace(boundary=case.boundary or default)


def for_its_model(equation: WaveEquation, model: Model, extremes: Extremes) -> Setting:
    """The equation's setting, with what the model decides."""
    fastest = extremes.ranges["vp"][1] * equation.anisotropy(extremes.peak)
    setting = equation.setting_for(model, extremes.peak)
    setting = dataclasses.replace(setting, layer_speed=layer_speed(fastest))
    if not setting.is_physical:
        return setting
    has_solid = math.isfinite(extremes.least_solid_vs)
    solid_surface = has_solid and setting.free_surface
    if solid_surface and extremes.has_fluid:
        solid_surface = bool(model.read((*map(range, model.shape[:-1]), range(1)))["vs"].any())
    return dataclasses.replace(
        setting,
        wets_a_solid=has_solid and extremes.has_fluid,
        solid_surface=solid_surface,
        has_a_plate=solid_surface or (has_solid and _softens_with_depth(model)),
        density_contrast=extremes.density_contrast,
    )


def _softens_with_depth(model: Model) -> bool:
    """Whether vs falls well below that of the rock above, in a corner of the model."""
    *sides, depths = map(range, model.shape)
    corners = itertools.product(*((side[:1], side[-1:]) for side in sides))
    logs = (model.read((*corner, depths))["vs"].ravel() for corner in corners)
    return any((vs < _SOFTER * np.maximum.accumulate(vs)).any() for vs in logs)


def with_layer(
    setting: Setting, shape: tuple[int, ...], case: Case, extremes: Extremes, run_ms: float
) -> Setting:
    """The setting on a model of this shape, padded with the case's layer or with the default."""
    is_a_sponge = setting.is_physical and setting.boundary == "sponge"
    if case.top_nbl and (not is_a_sponge or setting.free_surface):
        raise UnsupportedError(
            "--top-nbl is for the physical scheme's sponge, without a free surface", "drop it"
        )
    if case.bottom_nbl and not is_a_sponge:
        raise UnsupportedError("--bottom-nbl is for the physical scheme's sponge", "drop it")
    if is_a_sponge:
        return _with_a_sponge(setting, shape, case, extremes, run_ms).round_a_model(shape)
    default = DEFAULT_NBL
    if setting.is_physical:
        default = _CPML_POINTS_FOR_A_PLATE if setting.has_a_plate else _CPML_POINTS
    nbl = default if case.nbl is None else case.nbl
    return dataclasses.replace(setting, nbl=nbl, top_nbl=None, bottom_nbl=None).round_a_model(shape)


def _with_a_sponge(
    setting: Setting, shape: tuple[int, ...], case: Case, extremes: Extremes, run_ms: float
) -> Setting:
    nbl, faces = case.nbl, {key: getattr(case, key) for key in LAYER_KEYS[1:]}
    points_a_ms = setting.layer_speed / min(setting.spacing)
    # A layer that no wave can cross and come back through needs no damping, and has no echo at all.
    too_far = max(math.ceil(points_a_ms * run_ms / 2), SINC_RADIUS) + SINC_RADIUS
    if nbl is None:
        # Waves that outrun the slowest rock have dived, and meet the faces steeply.
        needed = _against_grazing(setting, shape, extremes.ranges["vp"][0] * run_ms)
        head_on = math.ceil(_SPONGE_WAVELENGTHS * points_a_ms / setting.f0) + SINC_RADIUS
        nbl = min(max(head_on, needed["nbl"]), too_far)
        for key in ["bottom_nbl"] if setting.free_surface else faces:
            if not faces[key] and (points := min(needed[key], too_far)) > nbl:
                faces[key] = points
    for key, given in faces.items():
        if given and given < nbl:
            raise UnsupportedError(f"{flag(key)} is under --nbl's {nbl} points", "raise or drop it")
    if nbl >= too_far:
        setting = dataclasses.replace(setting, layer_cap=0.0)
    return dataclasses.replace(setting, nbl=nbl, **faces)


def _against_grazing(setting: Setting, shape: tuple[int, ...], furthest: float) -> dict[str, int]:
    """A wave that grazes a sponge is reflected by whatever damps within its Fresnel zone.

    Shots run along the top. Half of what lies between a face and its opposite counts as layer.
    """
    *widths, depth = extent_of(shape, setting.spacing)

    def points(axis: int, along: Sequence[float], distance: float) -> int:
        offset = min(math.hypot(*along), furthest)
        zone = math.sqrt(offset * setting.layer_speed / setting.f0)
        return math.ceil((_FRESNEL_ZONES * zone - distance / 2) / setting.spacing[axis])

    sides = max(points(n, widths[:n] + widths[n + 1 :], w) for n, w in enumerate(widths))
    return {"nbl": sides, "top_nbl": points(-1, widths, 0), "bottom_nbl": points(-1, widths, depth)}


def steadied(
    equation: WaveEquation, model: Model, peak: Mapping[str, float], stable_step: float, steps: int
) -> tuple[Setting, list[str], str]:
    """Devito's absorbing layer stays as it is, unless it would blow up within this run.

    Returns the setting, any warnings, and what to try if the run blows up all the same.
    """
    setting, warnings = equation.setting, []
    # The verdict would miss an instability that is still small when the run ends.
    if setting.dt > (limit := max(equation.step_limit(peak), _STEP_ROUNDING * stable_step)):
        raise UnsupportedError(
            f"--dt {setting.dt:g} is over {limit:.4g} ms, the longest step that is sure to be "
            "stable in this model's fastest rock",
            f"lower --dt to {stable_step:.4g} or less",
        )
    has_devitos_layer = setting.sponge_axes and not setting.is_physical
    risk = equation.layer_risk(peak, _fastest_corner(model)) if has_devitos_layer else None
    remedy = "lower --dt"
    if setting.boundary == "cpml":
        remedy = "a CPML can feed waves that layers guide, so try --boundary sponge"
    harmless = 10 ** (min(setting.nbl, _MOST_HARMLESS_DECADES) / steps)
    if risk and risk.growth > max(harmless, _SURELY_GROWING):
        setting = dataclasses.replace(setting, layer_cap=risk.cap)
        warnings.append(
            f"Devito's absorbing layer would blow up in this run, growing {risk.growth:.3g} times "
            f"a step, so its outer points damp less here; to keep Devito's, give {risk.remedy}"
        )
    elif risk:
        remedy = f"for a stable absorbing layer, give {risk.remedy}"
        if max(risk.growth, 1) * _ERROR_OF_THE_GROWTH > harmless:
            warnings.append(f"the absorbing layer may blow up in so long a run; give {risk.remedy}")
    if setting.dt > stable_step:
        warnings.append(
            f"--dt {setting.dt:g} is over the stable step of {stable_step:.4g} ms, and has "
            "less margin; lower it"
        )
        remedy = f"lower --dt to {stable_step:.4g} or less"
    return setting, warnings, remedy


def _fastest_corner(model: Model) -> float:
    corners = itertools.product(*((range(1), range(size - 1, size)) for size in model.shape))
    return max(float(np.max(model.read(corner)["vp"])) for corner in corners)
