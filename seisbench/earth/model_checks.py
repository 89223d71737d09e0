"""Refusing values that no rock or fluid has, and settling the unit of a field."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from seisbench.earth.formats.request import Request
from seisbench.earth.formats.stored import StoredArray
from seisbench.earth.model import Box, Fields
from seisbench.earth.quantities import SLOWNESSES, own_range, quantity_of, unit_named
from seisbench.earth.scan import Scan, bad_value, point_at
from seisbench.errors import InputError

_LARGEST_VS_OVER_VP = math.sqrt(3) / 2  # where the bulk modulus reaches 0
_ROUNDING = 1e-6  # an elliptic model may have epsilon and delta in different precisions
# In km/s: from water to the mantle; and from loose soil. Only these ranges are ever suggested.
_USUAL_VP, _UNUSUAL_VP = (1.4, 8.6), (0.3, 8.6)
_LEAST_TOP_VS = 0.02  # km/s


def unit_of(
    name: str, array: StoredArray, request: Request | None, scan: Scan, *, doubts_feet: bool
) -> str:
    """The user's, else the file's if the values fit it, else the first that they fit.

    Only a file has a request. With `doubts_feet`, only the array's own unit can say feet.
    """
    _check_sign(name, array, scan)
    quantity, given = quantity_of(name), request.said("unit") if request else ""
    if given and (given not in SLOWNESSES or quantity.fits(*scan.range, given)):
        return given
    if not given:
        for unit in stated_units(name, array):
            # Any vs in km/s is in the range of m/s too.
            fastest = own_range(*scan.range, unit)[1]
            is_faint = name == "vs" and 0 < fastest < _LEAST_TOP_VS
            is_doubted = doubts_feet and unit == "ft/s" != unit_named(array.labels.unit)
            if quantity.fits(*scan.range, unit) and not (is_faint or is_doubted):
                return unit
        if (by_range := quantity.unit_for(*scan.range)) is not None:
            return by_range

    least, most = scan.range
    worst = scan.most if quantity.unit_for(most, most) is None else scan.least
    spans = " or ".join(range_text(*quantity.span(unit), unit) for unit in quantity.recognised)
    mend = f"all values must lie within {spans}, not {range_text(least, most)}"
    if given:
        mend = (
            f"as {given} the values would be {range_text(*own_range(least, most, given), 'km/s')}"
        )
    likely = likely_units(least, most) if name in ("vp", "vs") else []
    if request and likely:
        example = request.example(likely[0])
        speeds = range_text(*own_range(least, most, likely[0]), "km/s")
        raise bad_value(name, array, worst, f"{mend}: name the unit, as in {example} for {speeds}")
    raise bad_value(name, array, worst, f"{mend}: mend them, or check that this is a {name} model")


def stated_units(name: str, array: StoredArray) -> list[str]:
    """Those of this field's that the file names or implies, the most direct first."""
    labels = array.labels
    of_lengths = [f"{axis.unit}/s" for axis in labels.axes if _is_imperial(axis.unit)]
    named = map(unit_named, [labels.unit, *labels.likely_units, *of_lengths])
    return [unit for unit in named if unit in quantity_of(name).units]


def _is_imperial(length: str) -> bool:
    return unit_named(length) in ("ft", "kft")


def looks_metric(least: float, most: float) -> bool:
    """Whether a vp is that of ordinary rock in m/s, and too slow for any in ft/s."""
    likely = likely_units(least, most)
    return "m/s" in likely and "ft/s" not in likely


def likely_units(least: float, most: float) -> list[str]:
    """Those in which values from `least` to `most` are the speeds of ordinary rock."""
    speeds = {unit: own_range(least, most, unit) for unit in quantity_of("vp").units}
    for slowest, fastest in (_USUAL_VP, _UNUSUAL_VP):
        if units := [u for u, (low, high) in speeds.items() if slowest <= low and high <= fastest]:
            return units
    return []


def _check_sign(name: str, array: StoredArray, scan: Scan) -> None:
    quantity, least = quantity_of(name), scan.least
    if name == "vp" and least.value == 0 < scan.most.value:
        mend = (
            "it must be above 0, so give water its speed of 1500 m/s, or check that this is not vs"
        )
    elif quantity.positive and least.value <= 0:
        mend = f"it must be above 0, so mend it or check that this is a {name} model"
    elif quantity.zero_in_a_fluid and least.value < 0:
        mend = "it must be above 0, or 0 in a fluid"
    elif quantity.least == 0 and least.value < 0:
        mend = "it must be at least 0, which marks a fluid"
    else:
        return
    raise bad_value(name, array, least, mend)


def check_together(fields: Fields, box: Box, paths: Mapping[str, Path]) -> None:
    """Checks the fields that bound one another; `paths` holds those that came from files."""

    def first(wrong: np.ndarray, *names: str) -> str:
        spots = {name: point_at(fields[name], box, wrong.argmax()) for name in names}
        quoted = [
            f"{name} is {spot.value:g} ({paths.get(name, 'derived from vp')})"
            for name, spot in spots.items()
        ]
        return f"{' where '.join(quoted)} at index {spots[names[0]].position}"

    if "vs" in fields and (wrong := fields["vs"] >= _LARGEST_VS_OVER_VP * fields["vp"]).any():
        raise InputError(
            f"in km/s, {first(wrong, 'vs', 'vp')}; keep vs below {_LARGEST_VS_OVER_VP:.3f} vp "
            "for a positive bulk modulus, and check that the files are not swapped"
        )
    if "qs" in fields and (wrong := (fields["qs"] == 0) & (fields["vs"] > 0)).any():
        raise InputError(
            f"{first(wrong, 'qs', 'vs')}; qs may be 0 only in a fluid, where vs is 0 too, so give "
            "a solid a large qs for no attenuation"
        )
    if {"delta", "epsilon"} <= fields.keys() and (
        wrong := fields["delta"] > fields["epsilon"] + _ROUNDING
    ).any():
        raise InputError(
            f"{first(wrong, 'delta', 'epsilon')}; TTI is unstable where delta exceeds epsilon, "
            "so give both fields, with delta clipped to epsilon"
        )


def range_text(least: float, most: float, unit: str = "") -> str:
    return f"{least:.5g} to {most:.5g} {unit}".rstrip()
