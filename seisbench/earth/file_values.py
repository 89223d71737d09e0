"""A field's values: one pass over them, their unit, and refusing those that no rock or fluid has.

The unit is the user's, else the file's, else the only one that the values suit.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from seisbench.earth.model import Array, Box, Fields
from seisbench.earth.noise import digest
from seisbench.earth.thomsen import Rock
from seisbench.errors import InputError
from seisbench.io.formats.request import Request
from seisbench.io.formats.stored import StoredArray, pieces
from seisbench.io.quantities import METRES_IN, SLOWNESSES, own_range, quantity_of, unit_named

_LARGEST_VS_OVER_VP = math.sqrt(3) / 2  # where the bulk modulus reaches 0
_ROUNDING = 1e-6  # an elliptic model may have epsilon and delta in different precisions

# In km/s: from water to the mantle; and from loose soil. Only these ranges are ever suggested.
_USUAL_VP, _UNUSUAL_VP = (1.4, 8.6), (0.3, 8.6)
_LEAST_TOP_VP = 1.3  # km/s; the slowness of rock is below it, in s/km
_LEAST_TOP_VS = 0.02  # km/s; any vs in km/s is in the range of m/s too
_RIGHT_ANGLE = math.pi / 2 * (1 + 1e-6)
_METRIC_SPEEDS = ("km/s", "m/s")


class Point(NamedTuple):
    value: float
    position: tuple[int, ...]


class Scan(NamedTuple):
    least: Point
    most: Point
    profiles: list[Array]
    """For each axis, the mean of each plane across it."""
    digest: int
    """The same for the same numbers at the same places, whatever file held them."""

    @property
    def range(self) -> tuple[float, float]:
        return self.least.value, self.most.value


def scan(name: str, array: StoredArray) -> Scan:
    """Refuses what is not finite. A zero that only marks a fluid is not counted as the least."""
    least, most = Point(math.inf, ()), Point(-math.inf, ())
    profiles, total = [np.zeros(size) for size in array.shape], 0
    for box in pieces([array]):
        values = array.read(box)
        # Both argmin and argmax stop at the first NaN.
        low, high = (point_at(values, box, index) for index in (values.argmin(), values.argmax()))
        for extreme in (low, high):
            if not math.isfinite(extreme.value):
                raise bad_value(name, array, extreme, "fill such points with finite values")
        if not low.value and quantity_of(name).zero_in_a_fluid:
            counted = np.where(values, values, np.inf)
            low = point_at(counted, box, counted.argmin())
        least = low if low.value < least.value else least
        most = high if high.value > most.value else most
        total += digest(values, box)
        with np.errstate(over="ignore", invalid="ignore"):  # such values are refused later
            for axis, span in enumerate(box):
                others = tuple(other for other in range(len(box)) if other != axis)
                profiles[axis][span.start : span.stop] += values.sum(others)
    points = math.prod(array.shape)
    return Scan(least, most, [sums / (points / len(sums)) for sums in profiles], total % 2**64)


def bad_value(name: str, array: StoredArray, at: Point, remedy: str) -> InputError:
    cause = f"{array.path} ({array.description}): {name} is {at.value:g} at index {at.position}"
    return InputError(cause, remedy)


def point_at(values: Array, box: Box, flat_index: np.intp) -> Point:
    index = np.unravel_index(flat_index, values.shape)
    position = tuple(span[offset] for span, offset in zip(box, index, strict=True))
    return Point(float(values[index]), position)


def check_sign(name: str, array: StoredArray, scan: Scan) -> None:
    quantity, least = quantity_of(name), scan.least
    if name == "vp" and least.value == 0 < scan.most.value:
        remedy = (
            "it must be above 0, so give water its speed of 1500 m/s, or check that this is not vs"
        )
    elif quantity.positive and least.value <= 0:
        remedy = f"it must be above 0, so mend it or check that this is a {name} model"
    elif quantity.zero_in_a_fluid and least.value < 0:
        remedy = "it must be above 0, or 0 in a fluid"
    elif quantity.least == 0 and least.value < 0:
        remedy = "it must be at least 0, which marks a fluid"
    else:
        return
    raise bad_value(name, array, least, remedy)


def check_together(fields: Fields, box: Box, paths: Mapping[str, Path]) -> None:
    """Checks the fields that bound one another; `paths` holds those that came from files."""

    def first(wrong: np.ndarray, *names: str) -> str:
        spots = {name: point_at(fields[name], box, wrong.argmax()) for name in names}
        quoted = [
            f"{name} is {spot.value:g} ({paths.get(name, 'derived from vp')})"
            for name, spot in spots.items()
        ]
        return f"{quoted[0]} where {', '.join(quoted[1:])} at index {spots[names[0]].position}"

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
    if {"vs", "epsilon", "delta", "gamma"} <= fields.keys():
        if (wrong := ~Rock(fields, len(box)).is_possible()).any():
            names = ("delta", "epsilon", "gamma", "vs", "vp")
            raise InputError(
                f"{first(wrong, *names)}; no solid has such a stiffness, which is not positive, so "
                "bring the anisotropy nearer to 0, or check vs"
            )
    elif {"delta", "epsilon"} <= fields.keys() and (
        wrong := fields["delta"] > fields["epsilon"] + _ROUNDING
    ).any():
        raise InputError(
            f"{first(wrong, 'delta', 'epsilon')}; TTI is unstable where delta exceeds epsilon, "
            "so give both fields, with delta clipped to epsilon"
        )


def unit_of(request: Request, array: StoredArray, scan: Scan, settled: Mapping[str, str]) -> str:
    """`settled` holds the units of the fields before this one, of which vp is the first."""
    name, quantity, values = request.field, quantity_of(request.field), scan.range

    def suits(unit: str) -> bool:
        is_faint = name == "vs" and 0 < own_range(*values, unit)[1] < _LEAST_TOP_VS
        return quantity.fits(*values, unit) and not is_faint

    def asking(cause: str, units: Sequence[str]) -> InputError:
        own = quantity.recognised[0]
        readings = (
            f"{request.example(unit)} for {range_text(*own_range(*values, unit), own)}"
            for unit in dict.fromkeys(units)
        )
        return InputError(
            f"{array.path} holds {name} of {range_text(*values)}, {cause}",
            f"name the unit, as in {', or '.join(readings)}",
        )

    if given := request.said("unit"):
        if suits(given) or (request.said("looks") and math.isfinite(own_range(*values, given)[1])):
            return given
        raise _out_of_range(request, array, scan)
    stated, by_range = _stated_units(name, array), quantity.unit_for(*values)
    unit = next((each for each in stated if each in quantity.units and suits(each)), by_range)
    if unit is None:
        raise _out_of_range(request, array, scan)
    if stated and unit not in stated:
        raise asking(f"which does not suit its own unit, {stated[0]!r:.40}", [unit])
    # A header's flag for feet is often about coordinates alone, and vp shows whether it is.
    if name == "vp" and unit == "ft/s" and {"m/s", "ft/s"} & {*_likely_units(*values)} == {"m/s"}:
        raise asking("which it says is in feet, but which looks like m/s", ["m/s", "ft/s"])
    is_its_own = unit == unit_named(array.labels.unit)
    if not (is_its_own or values == (0, 0)) and (rival := _unlike_the_others(name, unit, settled)):
        raise asking(f"and {rival[0]} is in {rival[1]}", [rival[1], unit])
    if not stated and (rivals := _rivals(name, unit, *values, settled)):
        raise asking(f"which could be {' or '.join([*rivals, unit])}", [*rivals, unit])
    return unit


def _stated_units(name: str, array: StoredArray) -> list[str]:
    """The array's own, or else those of this field's that the rest of the file implies."""
    labels, units = array.labels, quantity_of(name).units
    # A length is the unit of the axes.
    if units and labels.unit and labels.unit.lower() not in METRES_IN:
        return [unit_named(labels.unit)]
    lengths = [unit_named(axis.unit) for axis in labels.axes]
    implied = [*labels.likely_units, *(f"{each}/s" for each in lengths if each in ("ft", "kft"))]
    return [unit for unit in map(unit_named, implied) if unit in units]


def _unlike_the_others(name: str, unit: str, settled: Mapping[str, str]) -> tuple[str, str] | None:
    """The field that this one is seldom stored apart from, with its unit, if that is another."""
    partner = {"vs": "vp", "phi": "theta"}.get(name, "")
    other = settled.get(partner, unit)
    return None if other == unit or {other, unit} <= {*_METRIC_SPEEDS} else (partner, other)


def _rivals(
    name: str, unit: str, least: float, most: float, settled: Mapping[str, str]
) -> list[str]:
    """Other units in which the values are as likely as in the one that their range gives."""
    if unit == "radians":
        follows_theta = name == "phi" and "theta" in settled
        return ["degrees"] if max(-least, most) > _RIGHT_ANGLE and not follows_theta else []
    if name != "vp":
        return []
    fastest = own_range(least, most, unit)[1]
    if fastest <= _LEAST_TOP_VP:
        return [each for each in _likely_units(least, most) if each in SLOWNESSES]
    if unit == "m/s" and "ft/s" in _likely_units(least, most, _USUAL_VP):
        return ["ft/s"]
    return ["ft/s" if unit == "m/s" else "kft/s"] if fastest > _USUAL_VP[1] else []


def _likely_units(least: float, most: float, *ranges: tuple[float, float]) -> list[str]:
    """Those in which values from `least` to `most` are the speeds of ordinary rock."""
    speeds = {unit: own_range(least, most, unit) for unit in quantity_of("vp").units}
    for slowest, fastest in ranges or (_USUAL_VP, _UNUSUAL_VP):
        if units := [u for u, (low, high) in speeds.items() if slowest <= low and high <= fastest]:
            return units
    return []


def _out_of_range(request: Request, array: StoredArray, scan: Scan) -> InputError:
    name, quantity, (least, most) = request.field, quantity_of(request.field), scan.range
    worst = scan.most if quantity.unit_for(most, most) is None else scan.least
    spans = " or ".join(range_text(*quantity.span(unit), unit) for unit in quantity.recognised)
    cause = f"all values must lie within {spans}, not {range_text(least, most)}"
    remedy = f"mend them, or check that this is a {name} model"
    if name in ("vp", "vs") and (likely := _likely_units(least, most)):
        speeds = range_text(*own_range(least, most, likely[0]), "km/s")
        remedy = f"name the unit, as in {request.example(likely[0])} for {speeds}"
    if given := request.said("unit"):
        own = range_text(*own_range(least, most, given), quantity.recognised[0])
        cause = f"as {given} the values would be {own}"
        remedy += f"; if they are meant, give {request.example('as-is')}"
    elif name == "rho" and (unit := quantity.unit_for(most, most)):
        remedy += f"; if the lightest is air, give {request.example(unit, 'as-is')}"
    return bad_value(name, array, worst, f"{cause}: {remedy}")


def range_text(least: float, most: float, unit: str = "") -> str:
    return f"{least:.5g} to {most:.5g} {unit}".rstrip()
