"""Refusing values that no rock or fluid has, and telling a file's unit from its range."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from seisbench.earth.formats.request import Request
from seisbench.earth.formats.stored import StoredArray, pieces
from seisbench.earth.model import Array, Box, Fields
from seisbench.earth.quantities import quantity_of
from seisbench.errors import InputError

_LARGEST_VS_OVER_VP = math.sqrt(3) / 2  # where the bulk modulus reaches 0
_ROUNDING = 1e-6  # an elliptic model may have epsilon and delta in different precisions


class Extreme(NamedTuple):
    value: float
    position: tuple[int, ...]


class Scan(NamedTuple):
    unit: str
    least: float
    most: float


def scan(name: str, array: StoredArray, request: Request | None) -> Scan:
    """The unit and range of one field, whose every value is checked. Only a file has a request."""
    quantity = quantity_of(name)

    def refuse(at: Extreme, mend: str) -> InputError:
        return InputError(
            f"{array.path} ({array.description}): {name} is {at.value:g} at index {at.position}; "
            + mend
        )

    least, most = Extreme(math.inf, ()), Extreme(-math.inf, ())
    for box in pieces([array]):
        values = array.read(box)
        # Both argmin and argmax stop at the first NaN.
        low, high = (_at(values, box, index) for index in (values.argmin(), values.argmax()))
        for extreme in (low, high):
            if not math.isfinite(extreme.value):
                raise refuse(extreme, "fill such points with finite values")
        least = min(least, low, key=lambda extreme: extreme.value)
        most = max(most, high, key=lambda extreme: extreme.value)

    if quantity.positive and least.value <= 0:
        raise refuse(least, f"it must be above 0, so mend it or check that this is a {name} model")
    if quantity.least == 0 and least.value < 0:
        raise refuse(least, "it must be at least 0, which marks a fluid")
    unit = (request.unit if request else None) or quantity.unit_for(least.value, most.value)
    if unit is None:
        worst = most if quantity.unit_for(most.value, most.value) is None else least
        spans = " or ".join(range_text(*quantity.span(u), u) for u in quantity.recognised)
        mend = f"all values must lie within {spans}, not {range_text(least.value, most.value)}"
        if request and quantity.units:
            mend += f": mend them, or name the unit, as in {request.example(quantity.units[-1])}"
        raise refuse(worst, mend)
    return Scan(unit, least.value, most.value)


def check_together(fields: Fields, box: Box, paths: Mapping[str, Path]) -> None:
    """Checks the fields that bound one another; `paths` holds those that came from files."""

    def first(wrong: np.ndarray, *names: str) -> tuple[str, tuple[int, ...]]:
        spots = {name: _at(fields[name], box, wrong.argmax()) for name in names}
        quoted = [
            f"{name} is {spot.value:g} ({paths.get(name, 'derived from vp')})"
            for name, spot in spots.items()
        ]
        return " where ".join(quoted), spots[names[0]].position

    if "vs" in fields and (wrong := fields["vs"] >= _LARGEST_VS_OVER_VP * fields["vp"]).any():
        found, position = first(wrong, "vs", "vp")
        raise InputError(
            f"in km/s, {found} at index {position}; keep vs below {_LARGEST_VS_OVER_VP:.3f} vp "
            "for a positive bulk modulus, and check that the files are not swapped"
        )
    if {"delta", "epsilon"} <= fields.keys() and (
        wrong := fields["delta"] > fields["epsilon"] + _ROUNDING
    ).any():
        found, position = first(wrong, "delta", "epsilon")
        raise InputError(
            f"{found} at index {position}; TTI is unstable where delta exceeds epsilon, "
            "so give both fields, with delta clipped to epsilon"
        )


def range_text(least: float, most: float, unit: str = "") -> str:
    return f"{least:.5g} to {most:.5g} {unit}".rstrip()


def _at(values: Array, box: Box, flat_index: np.intp) -> Extreme:
    index = np.unravel_index(flat_index, values.shape)
    position = tuple(span[offset] for span, offset in zip(box, index, strict=True))
    return Extreme(float(values[index]), position)
