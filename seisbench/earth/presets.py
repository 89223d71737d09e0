"""Models that need no file."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from seisbench.earth.derived import Rules, complete
from seisbench.earth.model import Box, Fields, Model
from seisbench.earth.noise import noise

# Every mix of these is physical: vs stays well under vp, and delta under epsilon.
RANDOM_RANGES = {
    "vp": (2.0, 3.5),
    "vs": (0.8, 1.3),
    "rho": (1.8, 2.4),
    "qp": (40.0, 120.0),
    "qs": (30.0, 90.0),
    "epsilon": (0.15, 0.3),
    "delta": (0.0, 0.15),
    "theta": (0.0, 1.0),
    "phi": (0.0, 1.0),
}


@dataclass
class LayeredModel(Model):
    """Flat layers a third of the depth thick; the last goes on to the bottom."""

    shape: tuple[int, ...]
    names: Sequence[str]
    layers: Sequence[Mapping[str, float]]
    own: Rules = field(default_factory=dict)

    def read(self, box: Box) -> Fields:
        layer = np.minimum(np.array(box[-1]) // (self.shape[-1] // 3), len(self.layers) - 1)
        column = (1,) * (len(box) - 1) + (-1,)
        return {name: values[layer].reshape(column) for name, values in self._table().items()}

    def survey(self) -> Iterator[Fields]:
        yield self._table()

    def _table(self) -> Fields:
        given = {name: np.array([layer[name] for layer in self.layers]) for name in self.layers[0]}
        return complete(given, self.names, self.own)


@dataclass
class RandomModel(Model):
    """Every field drawn afresh at every point, so that no kernel can gain from structure."""

    shape: tuple[int, ...]
    names: Sequence[str]
    own: Rules = field(default_factory=dict)

    def read(self, box: Box) -> Fields:
        ranges = self._ranges().items()
        drawn = {name: low + (high - low) * noise(name, box) for name, (low, high) in ranges}
        return complete(drawn, self.names, self.own)

    def survey(self) -> Iterator[Fields]:
        ranges = self._ranges()
        corners = np.array(list(itertools.product(*ranges.values())))
        yield complete(dict(zip(ranges, corners.T, strict=True)), self.names, self.own)

    def _ranges(self) -> dict[str, tuple[float, float]]:
        return {name: span for name, span in RANDOM_RANGES.items() if name in ("vp", *self.names)}
