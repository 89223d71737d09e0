"""The spacing that model files state, which a case without -s takes."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from seisbench.errors import InputError
from seisbench.io.formats.grid_view import GridView
from seisbench.io.formats.labels import xyz
from seisbench.io.quantities import METRES_IN

DEFAULT_SPACING = 20.0

_FINEST, _COARSEST = 1e-6, 1e6  # metres
_LARGEST_STEP_IN_KM = 0.5
_SAME = 1e-3


class StatedSpacing(NamedTuple):
    path: Path
    metres: dict[str, float]
    """Along those of x, y and z for which the file gives one."""
    doubt: str = ""
    """Why it cannot be taken, and what to give."""


def stated_spacing(view: GridView, unit: str) -> StatedSpacing:
    """`unit` is that of the field's values."""
    named = dict(zip(xyz(len(view.shape)), view.labels.axes, strict=True))
    steps = {name: axis.step for name, axis in named.items() if axis.step}
    shared_unit = next((axis.unit for axis in named.values() if axis.unit), "")
    usual_unit = shared_unit or ("ft" if unit == "ft/s" else "m")
    metres = {
        # Six digits undo the rounding of float32.
        name: float(f"{step * METRES_IN.get(named[name].unit or usual_unit, math.nan):.6g}")
        for name, step in steps.items()
    }
    is_in_time = any(axis.name == "time" for axis in named.values())
    if is_in_time or not all(_FINEST <= step <= _COARSEST for step in metres.values()):
        doubt = "speaks of its spacing, but not as even steps of a length that can be read; give -s"
        return StatedSpacing(view.path, {}, doubt)
    if not shared_unit and 1 in steps.values():
        doubt = (
            "states steps of 1 with no unit, which may only count its points; give the spacing in "
            f"metres, as in -s {_flag(metres)} if the steps are true"
        )
        return StatedSpacing(view.path, {}, doubt)
    if not shared_unit and steps and min(steps.values()) < _LARGEST_STEP_IN_KM:
        in_km = _flag({name: 1000 * step for name, step in steps.items()})
        doubt = (
            f"states its spacing with no unit; give -s {in_km} if that is km, or -s {_flag(metres)}"
        )
        return StatedSpacing(view.path, {}, doubt)
    return StatedSpacing(view.path, metres)


def agreed_spacing(stated: Sequence[StatedSpacing], ndim: int) -> tuple[float, ...]:
    """The default only where no file speaks of one."""
    agreed: dict[str, float] = {}
    for each in stated:
        if each.doubt:
            raise InputError(f"{each.path} {each.doubt}")
        for name, step in each.metres.items():
            if not math.isclose(agreed.setdefault(name, step), step, rel_tol=_SAME):
                other = next(other for other in stated if name in other.metres)
                raise InputError(
                    f"{each.path} states a spacing of {spacing_text(each.metres)}, and "
                    f"{other.path} of {spacing_text(other.metres)}",
                    "put all fields on one grid, or give -s if they are",
                )
    if 0 < len(agreed) < ndim:
        path = next(each.path for each in stated if each.metres)
        missing = " and ".join(name for name in xyz(ndim) if name not in agreed)
        raise InputError(
            f"{path} states a spacing of {spacing_text(agreed)}, but none along {missing}",
            f"give one for each axis, or one for all, as in -s {next(iter(agreed.values())):g}",
        )
    return tuple(agreed.get(name, DEFAULT_SPACING) for name in xyz(ndim))


def spacing_text(metres: dict[str, float]) -> str:
    return " and ".join(f"{step:g} m along {name}" for name, step in metres.items())


def _flag(metres: dict[str, float]) -> str:
    steps = list(metres.values())
    return " ".join(f"{step:g}" for step in (steps[:1] if len(set(steps)) == 1 else steps))
