"""What values each field can take, and the units that people store it in."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from seisbench.io import Array


class Unit(NamedTuple):
    per_own_unit: float
    power: int = 1
    """A slowness is a velocity to the power -1 or -2."""


UNITS: Mapping[str, Unit] = {
    "": Unit(1),
    "km/s": Unit(1),
    "m/s": Unit(1000),
    "ft/s": Unit(1000 / 0.3048),
    "kft/s": Unit(1 / 0.3048),
    "s/km": Unit(1, -1),
    "s/m": Unit(1000, -1),
    "us/ft": Unit(1 / 304.8, -1),
    "s2/km2": Unit(1, -2),
    "s2/m2": Unit(1000, -2),
    "g/cm3": Unit(1),
    "kg/m3": Unit(1000),
    "radians": Unit(1),
    "degrees": Unit(180 / math.pi),
}
METRES_IN: Mapping[str, float] = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0),
    **dict.fromkeys(("km", "kilometre", "kilometres", "kilometer", "kilometers"), 1000.0),
    **dict.fromkeys(("ft", "foot", "feet"), 0.3048),
    **dict.fromkeys(("ftus", "usft"), 1200 / 3937),  # the US survey foot
    "kft": 304.8,
    **dict.fromkeys(("cm", "centimetres", "centimeters"), 0.01),
    **dict.fromkeys(("mm", "millimetres", "millimeters"), 0.001),
    **dict.fromkeys(("yd", "yds", "yard", "yards"), 0.9144),
    **dict.fromkeys(("mi", "mile", "miles"), 1609.344),
    **dict.fromkeys(("fathom", "fathoms"), 1.8288),
    **dict.fromkeys(("inch", "inches"), 0.0254),
}
SLOWNESSES = tuple(name for name, unit in UNITS.items() if unit.power < 0)

# In this order, they turn what files write, such as "metres per second" or "kg m-3", into a name.
_RESPELLINGS = (
    (r"\*\*|[\^{}\[\]]", ""),
    (r"\bkilomet(er|re)s?", "km"),
    (r"\bmet(er|re)s?", "m"),
    (r"\b(feet|foot)\b", "ft"),
    (r"\bsec(ond)?s?", "s"),
    (r"\s*(/|\bper\b)\s*", "/"),
    (r"[\s.*·]+([a-z]+)-(\d)$", r"/\1\2"),
    (r"1$", ""),
    (r"^\(s/(k?m)\)2$", r"s2/\g<1>2"),
    (r"^gm?/cc$", "g/cm3"),
    (r"^deg(ree)?$", "degrees"),
    (r"^rad(ian)?$", "radians"),
)


def in_own_unit(values: ArrayLike, unit: str) -> Array:
    """In km/s, g/cm³ or radians."""
    per_own_unit, power = UNITS[unit]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if power != 1:
            values = np.power(values, 1 / power)
        return np.asarray(np.divide(values, per_own_unit))


def own_range(least: float, most: float, unit: str) -> tuple[float, float]:
    low, high = sorted(in_own_unit([least, most], unit).tolist())
    return low, high


def unit_named(text: str) -> str:
    """The name in UNITS, if `text` is a spelling of one."""
    text = text.lower().strip().translate(str.maketrans("¹²³⁻_µμ", "123- uu"))
    for pattern, replacement in _RESPELLINGS:
        text = re.sub(pattern, replacement, text)
    return text


@dataclass(frozen=True)
class Quantity:
    least: float
    most: float
    """The plausible range, in the model's own unit."""
    recognised: tuple[str, ...] = ("",)
    """Units told apart by range, the model's own first."""
    when_said: tuple[str, ...] = ()
    """Units that the file or the user must name."""
    positive: bool = True
    zero_in_a_fluid: bool = False

    @property
    def units(self) -> tuple[str, ...]:
        return tuple(filter(None, self.recognised + self.when_said))

    def span(self, unit: str) -> tuple[float, float]:
        """The plausible range in a recognised unit."""
        return self.least * UNITS[unit].per_own_unit, self.most * UNITS[unit].per_own_unit

    def fits(self, least: float, most: float, unit: str) -> bool:
        low, high = own_range(least, most, unit)
        return self.least <= low and high <= self.most

    def unit_for(self, least: float, most: float) -> str | None:
        """The first unit in which all values from `least` to `most` are plausible."""
        return next((unit for unit in self.recognised if self.fits(least, most, unit)), None)


_FULL_TURN = 2 * math.pi * (1 + 1e-6)  # float32 rounds 2π up
_ANGLE = Quantity(-_FULL_TURN, _FULL_TURN, ("radians", "degrees"), positive=False)
_THOMSEN = Quantity(-0.49, 2, positive=False)  # 1 + 2δ is under a root
_ANY_NUMBER = Quantity(-math.inf, math.inf, positive=False)
_OTHER_SPEEDS = ("ft/s", "kft/s", *SLOWNESSES)

QUANTITIES: Mapping[str, Quantity] = {
    # Nothing in the Earth is faster than 14 km/s, or denser than 14 g/cm³.
    "vp": Quantity(0.05, 14, ("km/s", "m/s"), _OTHER_SPEEDS),
    "vs": Quantity(0, 14, ("km/s", "m/s"), _OTHER_SPEEDS, positive=False),
    "rho": Quantity(0.1, 14, ("g/cm3", "kg/m3")),
    "qp": Quantity(1, 1e12),
    "qs": Quantity(1, 1e12, positive=False, zero_in_a_fluid=True),
    "epsilon": _THOMSEN,
    "delta": _THOMSEN,
    "gamma": _ANY_NUMBER,  # a plug-in may mean something else by it; the stiffness bounds Thomsen's
    "theta": _ANGLE,
    "phi": _ANGLE,
}


def quantity_of(field: str) -> Quantity:
    """A plug-in's own field may hold any finite values, and has no unit to convert."""
    return QUANTITIES.get(field, _ANY_NUMBER)
