"""How far below the model's top the sources and receivers lie, and when that is in doubt.

Programs differ in what they put in SEG-Y's elevations, depths, datums and water depths.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from seisbench.earth.model import Array
from seisbench.gathers.live_headers import LiveHeaders
from seisbench.gathers.words import ENDS, Words

_ELEVATION = {"source": "source_surface_elevation", "receiver": "receiver_elevation"}
_ELEVATION_BYTES = {"source": "bytes 45-48", "receiver": "bytes 41-44"}
_DEPTH_BYTES = {"source": "bytes 49-52", "receiver": "bytes 41-48 of the second header"}
_WATER_BYTES = {"source": "bytes 61-64", "receiver": "bytes 65-68"}
_DECIMALS = 9  # A sum of scaled words is 0 only to rounding.


class Doubt(NamedTuple):
    cause: str
    settled_by: dict[str, str]
    """Each word that would settle it, and when it is the right one."""


def depths(headers: LiveHeaders, end: str, words: Words) -> Array:
    """Of the sources or of the receivers."""
    elevation, depth, water = _stated(headers, end)
    below_zero = elevation if words.depth_positive else -elevation
    match words.depths_from.get(end):
        case "depth":
            return depth
        case "elevation":
            pass
        case "sea_floor":
            below_zero = np.where(water, water, below_zero + depth)
        case None if words.depth_positive:  # The one depth stands in either word, or in both.
            below_zero = np.where(elevation, elevation, depth)
        case _:
            below_zero = below_zero + depth
    top = headers.metres(f"{end}_datum") if words.datum is None else words.datum
    return np.where(np.round(top + below_zero, _DECIMALS) == 0, 0, top + below_zero)


def _stated(headers: LiveHeaders, end: str) -> list[Array]:
    names = _ELEVATION[end], f"{end}_depth", f"{end}_water_depth"
    return [headers.metres(name) for name in names]


class DepthEvidence:
    """What all the traces of a file show of their writer's convention."""

    def __init__(self, words: Words) -> None:
        self._words = words
        self._seen: dict[str, set[str]] = {end: set() for end in ENDS}
        self._shallowest = np.inf
        self.datums: set[float] = set()
        """Those of the headers, unless the user has given one."""

    def add(self, headers: LiveHeaders) -> None:
        for end, seen in self._seen.items():
            elevation, depth, water = _stated(headers, end)
            facts = {
                "an elevation": elevation != 0,
                "a positive elevation": elevation > 0,
                "water depth alone": (water != 0) & (elevation == 0) & (depth == 0),
                "two depths": (elevation != 0) & (depth != 0) & (elevation != depth),
                "not minus the depth": elevation != -depth,
            }
            seen.update(fact for fact, holds in facts.items() if holds.any())
            self._shallowest = min(self._shallowest, depths(headers, end, self._words).min())
            if self._words.datum is None:
                self.datums.update(np.round(headers.metres(f"{end}_datum"), _DECIMALS).tolist())

    def doubts(self) -> Iterator[Doubt]:
        """The first is the one to settle first."""
        own_top = {"datum=METRES": "with the elevation of the model's top"}
        if len(self.datums) > 1:
            span = f"{min(self.datums):g} to {max(self.datums):g} m"
            yield Doubt(f"has datums from {span} (bytes 53-60)", own_top)
        top = max(self.datums, default=self._words.datum or 0)
        if self._shallowest < 0:
            if not self._words.depth_positive:
                own_top = {"depth-positive": "if its elevations (bytes 41-48) are depths"} | own_top
            yield Doubt(
                f"puts sources or receivers up to {-self._shallowest:g} m above the model's top, "
                f"which is at elevation {top:g}",
                own_top,
            )
        if any(self.datums) and self._shallowest >= top:
            yield Doubt(
                f"has a datum of {top:g} m (bytes 53-60), but nothing above elevation 0",
                {f"datum={top:g}": "if the model's top is there", "datum=0": "if it is at 0"},
            )
        for end, other in (ENDS, ENDS[::-1]):
            if end not in self._words.depths_from:
                yield from self._doubts_of(end, other)

    def _doubts_of(self, end: str, other: str) -> Iterator[Doubt]:
        seen, elevations, below = self._seen[end], _ELEVATION_BYTES[end], _DEPTH_BYTES[end]
        if "water depth alone" in seen:
            yield Doubt(
                f"has {end}s with a water depth ({_WATER_BYTES[end]}), but no depth of their own",
                {
                    f"{end}s=sea-floor": "if they lie on the sea floor",
                    f"{end}s=both": "if they are at elevation 0",
                },
            )
        if self._words.depth_positive:
            is_stated_twice = "two depths" in seen
        else:
            is_stated_twice = "an elevation" in seen and "not minus the depth" not in seen
        if is_stated_twice:
            yield Doubt(
                f"gives the depth of its {end}s both in {elevations} and in {below}",
                {
                    f"{end}s=elevation": "if the first is right",
                    f"{end}s=depth": "if the second is",
                    f"{end}s=both": "if they add up",
                },
            )
        is_on_land = "a positive elevation" in self._seen[other] and not self._words.depth_positive
        if is_on_land and "an elevation" not in seen:
            yield Doubt(
                f"has {other}s above elevation 0, but no elevation for its {end}s ({elevations})",
                {
                    f"{end}s=depth": "if their depth counts from the model's top",
                    f"{end}s=both": "if it counts from elevation 0",
                },
            )
