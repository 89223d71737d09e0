"""The state that a certificate starts from. Any rank can work out any part of it, at once."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from seisbench.earth.damping import Indices
from seisbench.earth.model import Array, Box
from seisbench.earth.noise import noise

# Each row of a grid is a stretch of one table. These steps keep equal values far apart.
_PERIOD = 65521
_STEP_BY_ROW = (49460, 37336)

# Under even noise, a stencil's outermost weights would be lost in the rounding of its largest.
# Next to a lone spike on a faint background, each weight stands alone.
_POINTS_A_SPIKE = 512
_BACKGROUND = 2.0**-20


class Seeds:
    """No value is zero, and each is exact in float32."""

    def __init__(self, dtype: str, longest_row: int) -> None:
        even, chance = (noise(name, (range(_PERIOD),)) for name in ("seeds", "spikes"))
        self._strong: Array = np.where(even < 0.5, even - 1, even).astype(np.float32).astype(float)
        self._spiky: Array = self._strong * np.where(chance < 1 / _POINTS_A_SPIKE, 1.0, _BACKGROUND)
        self._rows = np.resize(self._spiky, _PERIOD + longest_row).astype(dtype)

    def in_box(self, name: str, box: Box) -> NDArray[Any]:
        """The seeds of the named array, in the run's precision."""
        *outer, depth = box
        starts = _places(name, [*np.ix_(*outer), np.array(depth.start)])
        values: NDArray[Any] = sliding_window_view(self._rows, len(depth))[starts]
        return values

    def at_nodes(self, name: str, nodes: Sequence[Indices]) -> Array:
        """The seeds of the named array. `nodes` has indices for each axis."""
        return self._spiky.take(_places(name, nodes))

    def of_trace(self, name: str, step: int, numbers: Indices) -> Array:
        """What these sources feed at one step."""
        return self._strong.take(_places(name, [np.array(step), numbers]))


def _places(name: str, indices: Sequence[Indices]) -> Indices:
    *outer, depth = indices
    across = sum(index * step for index, step in zip(outer, _STEP_BY_ROW, strict=False))
    places: Indices = (across + depth + zlib.crc32(name.encode())) % _PERIOD
    return places
