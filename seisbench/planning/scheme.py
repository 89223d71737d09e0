"""Which discrete problem a case means, and the absorbing layer that goes with it."""

import dataclasses
import math

from seisbench.case import DEFAULT_NBL, Case
from seisbench.earth.model import Model
from seisbench.errors import UnsupportedError
from seisbench.physics.cpml import layer_speed
from seisbench.physics.equation import Setting, WaveEquation
from seisbench.planning.extremes import Extremes
from seisbench.planning.support import why_no_cpml

_CPML_POINTS = 20


def with_scheme(case: Case, gives_data: bool) -> Case:
    """`gives_data` says that the caller wants true answers, even of a preset."""
    if case.variant == "reference" and case.scheme == "physical":
        raise UnsupportedError(
            "Devito's example solvers have only their own scheme",
            "use --scheme devito, or --variant tuned",
        )
    is_own = gives_data or bool(case.field or case.wavelet or case.task)
    default = "physical" if is_own and case.variant != "reference" else "devito"
    return case.replace(scheme=case.scheme or default)


def with_boundary(case: Case, kind: type[WaveEquation]) -> Case:
    has_cpml = not why_no_cpml(kind, case.time_order) and case.nbl not in (0, 1)
    default = "cpml" if case.scheme == "physical" and has_cpml else "sponge"
    return case.replace(boundary=case.boundary or default)


def for_its_model(setting: Setting, model: Model, extremes: Extremes) -> Setting:
    setting = dataclasses.replace(setting, layer_speed=layer_speed(extremes.most_vp))
    if not setting.is_physical:
        return setting
    has_solid = math.isfinite(extremes.least_vs)
    solid_surface = has_solid and setting.free_surface
    if solid_surface and extremes.has_fluid:
        solid_surface = bool(model.read((*map(range, model.shape[:-1]), range(1)))["vs"].any())
    return dataclasses.replace(
        setting,
        wets_a_solid=has_solid and extremes.has_fluid,
        solid_surface=solid_surface,
        density_contrast=extremes.density_contrast,
    )


def with_layer(setting: Setting, shape: tuple[int, ...], nbl: int | None, run_ms: float) -> Setting:
    """The setting on the model of this shape, padded with `nbl` points or with the default."""
    if nbl is None:
        nbl = _CPML_POINTS if setting.is_physical else DEFAULT_NBL
    bare = dataclasses.replace(setting, nbl=nbl)
    padded = (before + size + nbl for before, size in zip(bare.origin, shape, strict=True))
    return dataclasses.replace(bare, shape=tuple(padded))
