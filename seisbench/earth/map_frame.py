"""Where the model lies on the map."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from seisbench.earth.model import Array
from seisbench.errors import InputError

_EAST = 90.0
_OFF_LINE_M = 25.0  # Field lines wander, and their coordinates are rounded.
ROUNDING_M = 1.0
"""How far a rounded map coordinate may lie beyond the side of the model that it is meant for."""
_DECIMALS = 6  # A turn leaves rounding errors, which would part equal coordinates.


@dataclass(frozen=True)
class MapFrame:
    """Seen from above, the model's y axis lies a quarter turn anticlockwise from its x axis."""

    origin: tuple[float, ...] = (0.0, 0.0)
    """The easting and the northing of the model's corner."""
    azimuth: float = _EAST
    """Of the model's x axis, in degrees clockwise from north."""

    @classmethod
    def of(cls, case: Mapping[str, Any]) -> Self | None:
        """From the keys of a case or of a record; None if they do not place the model."""
        origin, azimuth = case.get("map_origin"), case.get("map_azimuth")
        if origin is None and azimuth is None:
            return None
        return cls(tuple(origin or (0.0, 0.0)), _EAST if azimuth is None else azimuth % 360)

    def to_map(self, positions: Array) -> Array:
        """Rows of easting, northing and depth, from rows of x [y] and depth."""
        across = positions[..., :-1] @ self._axes()[: positions.shape[-1] - 1] + self.origin
        return np.concatenate([across, positions[..., -1:]], axis=-1)

    def to_model(self, positions: Array, ndim: int, what: str) -> Array:
        """The reverse of `to_map`. A 2-D model takes positions that lie close to its line."""
        if positions.shape[1] == 2:
            if self.azimuth % 180 != _EAST:
                raise InputError(
                    f"{what} has no northings, but the line does not run east or west",
                    "give them in a column y",
                )
            positions = np.insert(positions, 1, self.origin[1], axis=1)
        with np.errstate(all="ignore"):  # What overflows is refused as lying outside the model.
            across = ((positions[:, :2] - self.origin) @ self._axes().T).round(_DECIMALS)
        if ndim == 2 and (aside := abs(across[:, 1]).max(initial=0)) > _OFF_LINE_M:
            raise InputError(
                f"{what} has a position {aside:.6g} m to the side of the 2-D model's line",
                "check --map-origin and --map-azimuth, or give a 3-D grid",
            )
        return np.column_stack([across[:, : ndim - 1], positions[:, -1]])

    def _axes(self) -> Array:
        """The model's x and y as rows of east and north."""
        turn = math.radians(_EAST - self.azimuth)
        return np.array([[math.cos(turn), math.sin(turn)], [-math.sin(turn), math.cos(turn)]])
