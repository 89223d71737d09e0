"""A marine earth of any size: water, a dipping sea floor, folded shales and sands, and salt.

Every surface is a formula in x and y, and every rock is a row of one table. A box therefore costs
one look-up a point, and the table holds the extremes of the whole earth. Lengths are in units of
the model's depth, so a wider earth has more folds, and not flatter ones.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from seisbench.earth.model import Array, Box, Fields, Model
from seisbench.earth.noise import noise
from seisbench.earth.presets import RULES, WATER_VP, Rules, complete, gardner_density, known_fields

_ISOTROPIC = {"epsilon": 0.0, "delta": 0.0, "gamma": 0.0}
_WATER = {"vp": WATER_VP, "vs": 0.0, "rho": 1.0, "qp": 1e4, "qs": 1e4, **_ISOTROPIC}
_SALT = {"vp": 4.5, "vs": 2.6, "rho": 2.16, "qp": 1e3, "qs": 700.0, **_ISOTROPIC}
_SEDIMENTS = 2048
"""The table's first row is the water, then come this many sediments, and the salt is last."""

_SHALLOWEST_SEA, _DEEPENING = 0.1, 0.1
_STEEPEST_TILT = math.radians(60)
_NUDGE = 1e-5  # for the slopes of surfaces


@dataclass
class MarineModel(Model):
    """The 2-D earth is the section through the salt of a 3-D one."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    names: Sequence[str]
    own: Rules = field(default_factory=dict)

    def read(self, box: Box) -> Fields:
        x, y, z = self._coordinates(box)
        if z.max() < _SHALLOWEST_SEA:
            x, y, z = (np.zeros((1,) * len(box)),) * 3  # one point of water stands for them all
        # This is the depth under the sea floor that the rock would have without the folds.
        burial = (z - self._sea_floor(x, y)) / self._thickening(x, y)
        rows = np.clip(burial * _SEDIMENTS + 1, 0, _SEDIMENTS).astype(np.intp)
        top, base = self._salt(x, y)
        rows[(top < z) & (z < base)] = _SEDIMENTS + 1
        fields = {name: values.take(rows) for name, values in self._rocks.items()}
        if tilted := [name for name in ("theta", "phi") if name in self.names]:
            tilt, is_layered = self._tilt(x, y, burial), (rows > 0) & (rows <= _SEDIMENTS)
            fields |= {name: np.where(is_layered, tilt[name], 0.0) for name in tilted}
        return fields

    def survey(self) -> Iterator[Fields]:
        for theta, phi in itertools.product((-1, 0, 1), repeat=2):
            tilt = {"theta": theta * _STEEPEST_TILT, "phi": phi * math.pi / 2}
            tilted = (name for name in tilt if name in self.names)
            yield self._rocks | {name: np.full(_SEDIMENTS + 2, tilt[name]) for name in tilted}

    @cached_property
    def _rocks(self) -> Fields:
        sediments = _sediments(self._depth_m / 1e3)
        given = known_fields(("vp", *self.names)) & sediments.keys()
        rocks = {name: np.r_[_WATER[name], sediments[name], _SALT[name]] for name in given}
        return complete(rocks, [n for n in self.names if n not in ("theta", "phi")], self.own)

    @cached_property
    def _depth_m(self) -> float:
        return (self.shape[-1] - 1) * self.spacing[-1]

    @cached_property
    def _sides(self) -> list[float]:
        """The lengths along x and y."""
        pairs = zip(self.shape[:-1], self.spacing, strict=False)
        return [*((size - 1) * step / self._depth_m for size, step in pairs), 0.0][:2]

    def _coordinates(self, box: Box) -> tuple[Array, Array, Array]:
        """x and y count from the middle of the model."""
        pairs = zip(np.ix_(*box), self.spacing, strict=True)
        x, *y, z = (index * step / self._depth_m for index, step in pairs)
        length, width = self._sides
        return x - length / 2, y[0] - width / 2 if y else np.zeros((1, 1)), z

    def _sea_floor(self, x: Array, y: Array) -> Array:
        """A slope that is steepest in the middle of the model, and winds along y."""
        seaward = 3 * (x + 0.15 * np.sin(2.1 * y)) / max(self._sides[0], 1)
        return np.asarray(_SHALLOWEST_SEA + _DEEPENING * (1 + np.tanh(seaward)) / 2)

    def _thickening(self, x: Array, y: Array) -> Array:
        """Layers are thin over the crest of a fold or of the salt, so folds grow with depth."""
        along = x + 0.2 * np.sin(1.7 * y)
        folds = 0.11 * np.sin(4.3 * along + 3.3) + 0.03 * np.sin(9.1 * along - 2.3 * y)
        across, sideways = self._from_the_salt(x, y)
        return 1.22 + folds - 0.2 * np.exp(-(across**2 + sideways**2) / 2)

    def _from_the_salt(self, x: Array, y: Array) -> tuple[Array, Array]:
        """In half-widths of the salt, from its centre."""
        length, width = self._sides
        radii = np.clip([0.17 * length, 0.28 * width], 0.2, 0.9)
        return (x - 0.1 * length) / radii[0], y / radii[1]

    def _salt(self, x: Array, y: Array) -> tuple[Array, Array]:
        """The top and the base of a lumpy canopy on a tapering stem. Beyond its rim they meet."""
        u, v = self._from_the_salt(x, y)
        rim = (u + 0.15 * np.sin(3 * v)) ** 2 + (v * (1 + 0.2 * np.sin(2.5 * u))) ** 2
        bulge, middle = np.sqrt(np.maximum(1 - rim, 0)), 0.53 + 0.03 * u
        lumps = 1 + 0.15 * np.sin(5 * u + 2) * np.cos(3 * v)
        stem = 0.3 * np.exp(-((u + 0.2) ** 2 + v**2) / 0.07)
        return middle - 0.13 * bulge * lumps, middle + (0.07 + stem) * bulge

    def _tilt(self, x: Array, y: Array, burial: Array) -> Fields:
        """The normal of the layers. Theta has a sign, so phi stays within a right angle of x."""

        def slope(dx: float, dy: float) -> Array:
            floor, thickening = (
                (surface(x + dx, y + dy) - surface(x - dx, y - dy)) / (2 * _NUDGE)
                for surface in (self._sea_floor, self._thickening)
            )
            return floor + burial * thickening

        dip, phi = slope(_NUDGE, 0), np.zeros(1)
        if len(self.shape) == 3:
            sideways = slope(0, _NUDGE)
            phi = np.arctan2(sideways * np.copysign(1, dip), abs(dip))
            dip = np.copysign(np.sqrt(dip**2 + sideways**2), dip)
        return {"theta": np.clip(np.arctan(-dip), -_STEEPEST_TILT, _STEEPEST_TILT), "phi": phi}


def _sediments(depth_km: float) -> Fields:
    """Slow, anisotropic shales alternate with faster sands, and all stiffen as they are buried."""
    burial = np.arange(_SEDIMENTS) / _SEDIMENTS
    layers = (range(round(np.clip(17 * math.sqrt(depth_km), 8, 60))),)
    bases = np.cumsum(0.4 + noise("thickness", layers))
    layer = np.searchsorted(bases / bases[-1], burial)
    sandiness = ((-1) ** (layer + 1)) * (0.3 + 0.7 * noise("sand", layers)[layer])
    compaction = 1 - np.exp(-burial * math.sqrt(depth_km / 3))
    vp = (1.85 + 2.7 * compaction) * (1 + 0.06 * sandiness)
    epsilon = (0.04 + 0.07 * compaction) * (1 - 0.8 * sandiness)
    return {
        "vp": vp,
        "vs": vp / (2.3 - 0.6 * compaction - 0.05 * sandiness),
        "rho": gardner_density(vp),
        "qp": RULES["qp"](vp),
        "qs": RULES["qs"](vp),
        "epsilon": epsilon,
        "delta": 0.5 * epsilon,
        "gamma": 0.8 * epsilon,
    }
