"""Models that need no file, and the rules that give every other field from vp, for files too."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from seisbench.earth.model import Array, Box, Fields, Model
from seisbench.earth.noise import noise
from seisbench.errors import InputError

Rule = float | Callable[[Array], Array]
"""A field's value, or how it follows from vp."""
Rules = Mapping[str, Rule]

WATER_VP = 1.5
SLOWEST_SOLID_VP = 1.51

# Every mix of these is physical: vs stays well under vp, and delta under epsilon.
RANDOM_RANGES = {
    "vp": (2.0, 3.5),
    "vs": (0.8, 1.3),
    "rho": (1.8, 2.4),
    "qp": (40.0, 120.0),
    "qs": (30.0, 90.0),
    "epsilon": (0.15, 0.3),
    "delta": (0.0, 0.15),
    "gamma": (0.0, 0.15),
    "theta": (0.0, 1.0),
    "phi": (0.0, 1.0),
}


def gardner_density(vp: Array) -> Array:
    return 0.31 * (1000 * vp) ** 0.25


def _quality(vp: Array) -> Array:
    return 3.516e-6 * (1000 * vp) ** 2.2


def _rising(rate: float) -> Callable[[Array], Array]:
    return lambda vp: rate * np.maximum(vp - WATER_VP, 0)


RULES: dict[str, Callable[[Array], Array]] = {
    "vs": lambda vp: np.where(vp < SLOWEST_SOLID_VP, 0.0, vp / 2),
    "rho": lambda vp: np.where(vp < SLOWEST_SOLID_VP, 1.0, gardner_density(vp)),
    "qp": _quality,
    "qs": lambda vp: 0.7 * _quality(vp),
    "epsilon": _rising(0.1),
    "delta": _rising(0.05),
    "gamma": _rising(0.05),
    "theta": _rising(0.5),
    "phi": _rising(0.25),
}


def known_fields(names: Collection[str]) -> set[str]:
    """Those that are not a plug-in's own. Only anisotropic solids have Thomsen's gamma."""
    known = {"vp", *RULES} if {"vs", "epsilon"} <= {*names} else {"vp", *RULES} - {"gamma"}
    return known.intersection(names)


def complete(given: Fields, names: Collection[str], own: Rules) -> Fields:
    """The named fields: as given, or else derived from vp, by a plug-in's `own` rules first."""
    rules = {**{name: RULES[name] for name in known_fields(names) - {"vp"}}, **own}
    return {name: given[name] if name in given else _derived(name, given, rules) for name in names}


def _derived(name: str, given: Fields, rules: Rules) -> Array:
    rule = rules.get(name)
    if rule is None:
        raise InputError(
            f"the equation needs a field {name} that this model lacks; give --field {name}=FILE, "
            f"or state own_fields = {{{name!r}: VALUE}} in its class"
        )
    value = rule(given["vp"]) if callable(rule) else rule
    return np.zeros_like(given["vp"]) + value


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
        drawn = known_fields(("vp", *self.names))
        return {name: span for name, span in RANDOM_RANGES.items() if name in drawn}
