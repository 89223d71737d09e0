"""What planning must know of a model's values, from one pass over them."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from seisbench.earth.model import Model
from seisbench.physics.equation import WaveEquation


@dataclass(frozen=True)
class Extremes:
    peak: dict[str, float]
    """The maximum of each of the equation's `peaks`."""
    least_vp: float
    most_vp: float
    least_vs: float
    """Among the solids. It is infinite if there are none."""
    has_fluid: bool
    density_contrast: float

    @classmethod
    def of(cls, equation: WaveEquation, model: Model) -> Self:
        peak: dict[str, float] = {}
        speeds: list[float] = []
        densities: list[float] = []
        least_vs, has_fluid = math.inf, False
        for piece in model.survey():
            speeds += [float(piece["vp"].min()), float(piece["vp"].max())]
            if "rho" in piece:
                densities += [float(piece["rho"].min()), float(piece["rho"].max())]
            if "vs" in piece:
                least_vs = float(np.min(piece["vs"], where=piece["vs"] > 0, initial=least_vs))
                has_fluid |= not piece["vs"].all()
            for name, values in equation.peaks(piece).items():
                peak[name] = max(peak.get(name, -math.inf), float(np.max(values)))
        contrast = max(densities, default=1.0) / min(densities, default=1.0)
        return cls(peak, min(speeds), max(speeds), least_vs, has_fluid, contrast)

    @property
    def slowest(self) -> float:
        return min(self.least_vp, self.least_vs)
