"""Keeping a run from blowing up, and knowing which flag would help one that does."""

import dataclasses
import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from seisbench.case import Case
from seisbench.earth.model import Model
from seisbench.errors import InputError
from seisbench.physics.equation import Setting, WaveEquation

# The mode that grows starts about ten times fainter for each point of the layer, down to rounding.
_MOST_HARMLESS_DECADES = 10


class Steadied(NamedTuple):
    setting: Setting
    warnings: list[str]
    remedy: str
    """What to try if the run blows up all the same."""


def check_scales(case: Case) -> None:
    """Kernels hold the squares of the step and of the spacing, and their inverses."""
    largest = float(np.finfo(case.dtype).max) ** (1 / 3)
    given = [("--dt", "ms", case.dt), *(("--spacing", "metres", h) for h in case.spacing or ())]
    for flag, unit, value in given:
        if value and not 1 / largest < value < largest:
            raise InputError(
                f"{flag} {value:g} is too {'small' if value < 1 else 'large'} to compute with in "
                f"{case.dtype}",
                f"give it in {unit}",
            )


def steadied(
    equation: WaveEquation, model: Model, peak: Mapping[str, float], stable_step: float, steps: int
) -> Steadied:
    """Devito's absorbing layer stays as it is, unless it would blow up within this run."""
    setting, warnings = equation.setting, []
    remedy = "lower --dt"
    if setting.dt > stable_step:
        warnings.append(
            f"--dt {setting.dt:g} is over the stable step of {stable_step:.4g} ms; lower it"
        )
        remedy = f"lower --dt to {stable_step:.4g} or less"
    if not (risk := equation.layer_risk(peak, _fastest_corner(model))):
        return Steadied(setting, warnings, remedy)
    if steps * math.log10(risk.growth) <= min(setting.nbl, _MOST_HARMLESS_DECADES):
        return Steadied(setting, warnings, f"for a stable absorbing layer, give {risk.remedy}")
    warnings.append(
        f"Devito's absorbing layer would blow up in this run, growing {risk.growth:.3g} times a "
        f"step, so its outer points damp less here; to keep Devito's, give {risk.remedy}"
    )
    return Steadied(dataclasses.replace(setting, layer_cap=risk.cap), warnings, remedy)


def _fastest_corner(model: Model) -> float:
    corners = itertools.product(*((range(1), range(size - 1, size)) for size in model.shape))
    return max(float(np.max(model.read(corner)["vp"])) for corner in corners)
