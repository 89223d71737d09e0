"""The spacing that model files state, and whether a case without -s takes it."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from seisbench.earth.formats.grid_view import GridView
from seisbench.earth.formats.labels import xyz
from seisbench.earth.formats.recognise import Format
from seisbench.earth.quantities import METRES_IN, SLOWNESSES

DEFAULT_SPACING = 20.0

_FINEST, _COARSEST = 1e-6, 1e6  # metres
_LARGEST_STEP_IN_KM = 0.5
_SAME = 1e-3


class StatedSpacing(NamedTuple):
    metres: tuple[float, ...]
    view: GridView
    is_taken: bool
    assumes_km: bool


def stated_spacing(view: GridView, kind: Format, unit: str) -> StatedSpacing | None:
    """`unit` is that of the field's values. A spacing counts only if every axis has one."""
    labels = view.labels
    names = xyz(len(view.shape))
    steps = [a.step or abs(labels.steps.get(n, 0)) for a, n in zip(labels.axes, names, strict=True)]
    shared_unit = next((axis.unit for axis in labels.axes if axis.unit), "")
    if not shared_unit and set(steps) == {1}:
        return None  # such coordinates only count the points
    assumes_km = not shared_unit and max(steps) < _LARGEST_STEP_IN_KM
    is_in_feet = unit == "ft/s" and kind != Format.SEGY  # whose reader gives metres
    shared_unit = shared_unit or ("km" if assumes_km else "ft" if is_in_feet else "m")
    factors = [METRES_IN.get(axis.unit or shared_unit, math.nan) for axis in labels.axes]
    # Six digits undo the rounding of float32.
    metres = tuple(float(f"{step * each:.6g}") for step, each in zip(steps, factors, strict=True))
    if not all(_FINEST <= step <= _COARSEST for step in metres):
        return None
    # Commands without -s have always run these at the default, and must keep their answers.
    is_plain_hdf5 = kind == Format.HDF5 and view.is_as_stored and unit not in SLOWNESSES
    return StatedSpacing(metres, view, not (is_plain_hdf5 or kind == Format.SEGY), assumes_km)


def spacing_without_a_flag(
    stated: Mapping[str, StatedSpacing],
) -> tuple[tuple[float, ...], list[str]]:
    """The spacing, and warnings about it."""
    taken = next((each for each in stated.values() if each.is_taken), None)
    metres, warnings = taken.metres if taken else (DEFAULT_SPACING,), []
    if taken and taken.assumes_km:
        warnings.append(
            f"{taken.view.path} gives its spacing no unit, so it is taken for km; to confirm "
            f"that, give -s {spacing_text(metres)}"
        )
    if taken and any(axis.is_uneven for axis in taken.view.labels.axes):
        warnings.append(
            f"{taken.view.path} has unevenly spaced points, which are run {spacing_text(metres)} m "
            "apart; resample it to a regular grid"
        )
    for each in stated.values():
        if not np.allclose(each.metres, metres, rtol=_SAME, atol=0):
            warnings.append(
                f"{each.view.path} states a spacing of {spacing_text(each.metres)} m, but "
                f"{spacing_text(metres)} m is used; to use the file's, give "
                f"-s {spacing_text(each.metres)}"
            )
    return metres, list(dict.fromkeys(warnings))


def spacing_text(metres: tuple[float, ...]) -> str:
    """As -s takes it."""
    return " ".join(f"{step:g}" for step in (metres[:1] if len(set(metres)) == 1 else metres))
