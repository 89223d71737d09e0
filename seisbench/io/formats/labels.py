"""What a file says of an array besides its values: its axes, their spacing, and its unit."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from seisbench.io import Array
from seisbench.io.quantities import METRES_IN

_AXIS_WORDS = {
    "z": r"n?z|depths?|elevation|altitude|height",
    "x": r"n?x|distance|offset|lateral|east(ing)?|in-?line|iline",
    "y": r"n?y|north(ing)?|cross-?line|xline",
    "time": r"t|time|twt",
}
_POINTING_UP = ("elevation", "altitude", "height")
_UNEVEN = 0.1  # of a step off an even grid, which leaves room for coordinates that were rounded


class Axis(NamedTuple):
    name: str = ""
    """x, y, z or time, where the file tells."""
    step: float | None = None
    """NaN where the file speaks of one that cannot be used."""
    unit: str = ""
    """Of the step."""
    starts_at_the_bottom: bool = False
    is_uneven: bool = False
    points: int = 0
    """How many coordinates it was learnt from, if any."""

    def completed_by(self, other: "Axis") -> "Axis":
        if self.step:
            return self._replace(unit=self.unit or other.unit)
        # A name such as z would vouch for the order of the axes, which `other` does not know.
        name = self.name or ("time" if other.name == "time" else "")
        return other._replace(name=name, unit=other.unit or self.unit)


class Labels(NamedTuple):
    axes: tuple[Axis, ...] = ()
    """In the order of the array's own axes; empty where the file says nothing of them."""
    are_inferred: bool = False
    """Whether the names of the axes follow only from their lengths, and so may be wrong."""
    by_name: Mapping[str, Axis] = {}
    """By x, y and z, where the file describes them without saying which axis is which."""
    unit: str = ""
    """Of the values, in the file's own spelling."""
    likely_units: tuple[str, ...] = ()
    """Those that follow from something else in the file. One is believed if the values fit it."""
    packing: tuple[float, float] = (1, 0)
    """A value is its stored number times the first, plus the second."""
    missing: tuple[float, ...] = ()
    """Stored numbers that stand for no value."""
    name: str = ""
    neighbours: Mapping[str, tuple[int, ...]] = {}
    """The shapes of all the file's arrays."""


def xyz(ndim: int) -> str:
    """The names of a model's axes."""
    return "xz" if ndim == 2 else "xyz"


def named_axis(label: str, step: float | None = None, unit: str = "") -> Axis:
    """From a label such as `Depth (km)`. A negative step runs against the axis."""
    word, *rest = re.split(r"[\s_()\[\],]+", label.strip().lower())
    name = next((name for name, words in _AXIS_WORDS.items() if re.fullmatch(words, word)), "")
    bracketed = "".join(re.findall(r"[(\[](\w+)[)\]]", label.lower())[:1])
    unit = unit.strip().lower() or next((each for each in rest if each in METRES_IN), bracketed)
    if re.fullmatch(r"lat(itude)?|lon(gitude)?", word):
        unit = "degrees"
    rises = name == "z" and bool(step) and (word in _POINTING_UP) == ((step or 0) > 0)
    return Axis(name, abs(step) if step else None, unit, rises)


def axis_at(label: str, coordinates: Array, unit: str = "", positive: str = "") -> Axis:
    """From the position of each point. `positive` is up or down, as NetCDF files say it."""
    steps = np.diff(coordinates)
    if not (steps.size and np.isfinite(coordinates).all() and (step := float(steps.mean()))):
        return named_axis(label)
    axis = named_axis(label, step, unit)
    if positive in ("up", "down"):
        axis = axis._replace(name="z", starts_at_the_bottom=(positive == "up") == (step > 0))
    elif axis.name == "z" and coordinates.max() <= 0:
        # Whatever it is called, an axis with no positive value counts upwards.
        axis = axis._replace(starts_at_the_bottom=step > 0)
    off_grid = abs(np.cumsum(steps - step)).max()
    return axis._replace(is_uneven=bool(off_grid > _UNEVEN * abs(step)), points=len(coordinates))
