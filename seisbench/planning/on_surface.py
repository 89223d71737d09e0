"""Sources and receivers on a free surface, where a pressure or a stress vanishes.

SEG-Y without elevations puts them all there.
"""

from collections.abc import Iterable

import numpy as np

from seisbench.earth.model import Array
from seisbench.errors import InputError
from seisbench.physics.equation import WaveEquation
from seisbench.physics.taps import vanishes

_MEND = "give a depth of more than 0, or drop --free-surface"


def check_sources(equation: WaveEquation, sources: Array, origin: str) -> None:
    if equation.setting.free_surface and len(silent := np.flatnonzero(sources[:, -1] == 0)):
        raise InputError(
            f"{origin}: shot {silent[0] + 1} lies on the free surface, where a pressure vanishes",
            _MEND,
        )


def receiver_cautions(equation: WaveEquation, spreads: Iterable[Array], origin: str) -> list[str]:
    """`spreads` has each shot's receivers. Raises InputError if none of them can record."""
    if not equation.setting.free_surface:
        return []
    deaf, count = np.sum([(np.sum(each[:, -1] == 0), len(each)) for each in spreads], axis=0)
    kinds = equation.receivers()
    vanishing = [k for k, taps in kinds.items() if all(vanishes(equation.setting, t) for t in taps)]
    if not (deaf and vanishing):
        return []
    verb = "is" if len(vanishing) == 1 else "are"
    cause = f"the free surface, where {' and '.join(vanishing)} {verb} always zero"
    if deaf == count and len(vanishing) == len(kinds):
        raise InputError(f"{origin}: every receiver lies on {cause}", _MEND)
    return [f"{origin} has {deaf:,} of {count:,} receivers on {cause}; {_MEND}"]
