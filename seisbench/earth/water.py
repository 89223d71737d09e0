"""Where a model's water column is."""

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.model import Box, Model
from seisbench.earth.presets import SLOWEST_SOLID_VP

_WARMEST_SEA_VP, _WITHIN_THE_SEA = 1.55, 0.01
_DEPTHS_AT_ONCE = 64


def water_column(model: Model, box: Box) -> NDArray[np.bool_]:
    """Which points of a box have only water between them and the top of the model.

    Gas sands can be slower than water, so the speed at a point alone does not tell. The model is
    read no deeper than the sea goes.
    """
    *across, depths = box
    water = np.zeros((*map(len, across), depths.stop), bool)
    top = model.read((*across, range(1)))["vp"]
    limit = np.maximum(SLOWEST_SOLID_VP, (top + _WITHIN_THE_SEA) * (top <= _WARMEST_SEA_VP))
    above = np.ones_like(water[..., :1])
    for first in range(0, depths.stop, _DEPTHS_AT_ONCE):
        span = range(depths.stop)[first : first + _DEPTHS_AT_ONCE]
        fields = model.read((*across, span))
        part = water[..., span.start : span.stop]
        part[:] = above & (fields["vs"] == 0 if "vs" in fields else fields["vp"] < limit)
        above = np.logical_and.accumulate(part, axis=-1, out=part)[..., -1:]
        if not above.any():
            break
    return water[..., depths.start :]
