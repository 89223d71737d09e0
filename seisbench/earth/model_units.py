"""The unit of a field: the user's, else the file's, else the only one that its values suit."""

import math
from collections.abc import Mapping, Sequence

from seisbench.earth.scan import Scan, bad_value
from seisbench.errors import InputError
from seisbench.io.formats.request import Request
from seisbench.io.formats.stored import StoredArray
from seisbench.io.quantities import METRES_IN, SLOWNESSES, own_range, quantity_of, unit_named

# In km/s: from water to the mantle; and from loose soil. Only these ranges are ever suggested.
_USUAL_VP, _UNUSUAL_VP = (1.4, 8.6), (0.3, 8.6)
_LEAST_TOP_VP = 1.3  # km/s; the slowness of rock is below it, in s/km
_LEAST_TOP_VS = 0.02  # km/s; any vs in km/s is in the range of m/s too
_RIGHT_ANGLE = math.pi / 2 * (1 + 1e-6)
_METRIC_SPEEDS = ("km/s", "m/s")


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
