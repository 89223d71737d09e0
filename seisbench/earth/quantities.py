"""What values each field can take, and the units that people store it in."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.model import Array


@dataclass(frozen=True)
class Quantity:
    least: float
    most: float
    """The plausible range, in the model's own unit."""
    recognised: tuple[str, ...] = ("",)
    """Units told apart by range, the model's own first."""
    on_request: tuple[str, ...] = ()
    positive: bool = True

    @property
    def units(self) -> tuple[str, ...]:
        return tuple(filter(None, self.recognised + self.on_request))

    def span(self, unit: str) -> tuple[float, float]:
        return self.least * PER_OWN_UNIT[unit], self.most * PER_OWN_UNIT[unit]

    def unit_for(self, least: float, most: float) -> str | None:
        """The first unit in which all values from `least` to `most` are plausible."""
        spans = {unit: self.span(unit) for unit in self.recognised}
        return next((u for u, (low, high) in spans.items() if low <= least and most <= high), None)

    def plausible(self, values: Array) -> NDArray[np.bool_]:
        """Which values could be this quantity in some unit."""
        spans = [self.span(unit) for unit in self.recognised]
        within = [(low <= values) & (values <= high) for low, high in spans]
        return np.asarray(np.any(within, axis=0))


PER_OWN_UNIT: Mapping[str, float] = {
    "": 1,
    "km/s": 1,
    "m/s": 1000,
    "ft/s": 1000 / 0.3048,
    "g/cm3": 1,
    "kg/m3": 1000,
    "radians": 1,
    "degrees": 180 / math.pi,
}

_FULL_TURN = 2 * math.pi * (1 + 1e-6)  # float32 rounds 2π up
_ANGLE = Quantity(-_FULL_TURN, _FULL_TURN, ("radians", "degrees"), positive=False)
_QUALITY = Quantity(1, 1e12)
_THOMSEN = Quantity(-0.49, 2, positive=False)  # 1 + 2δ is under a root

QUANTITIES: Mapping[str, Quantity] = {
    # Nothing in the Earth is faster than 14 km/s, or denser than 14 g/cm³.
    "vp": Quantity(0.05, 14, ("km/s", "m/s"), ("ft/s",)),
    "vs": Quantity(0, 14, ("km/s", "m/s"), ("ft/s",), positive=False),
    "rho": Quantity(0.1, 14, ("g/cm3", "kg/m3")),
    "qp": _QUALITY,
    "qs": _QUALITY,
    "epsilon": _THOMSEN,
    "delta": _THOMSEN,
    "theta": _ANGLE,
    "phi": _ANGLE,
}

_ANY_NUMBER = Quantity(-math.inf, math.inf, positive=False)


def quantity_of(field: str) -> Quantity:
    """A plug-in's own field may hold any finite values, and has no unit to convert."""
    return QUANTITIES.get(field, _ANY_NUMBER)
