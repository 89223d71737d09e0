"""The rule that gives every other field from vp, for presets and for files alike."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from seisbench.earth.model import Array, Fields
from seisbench.errors import InputError

Rule = float | Callable[[Array], Array]
"""A field's value, or how it follows from vp."""
Rules = Mapping[str, Rule]

WATER_VP = 1.5
_SLOWEST_SOLID_VP = 1.51


def gardner_density(vp: Array) -> Array:
    return 0.31 * (1000 * vp) ** 0.25


def _quality(vp: Array) -> Array:
    return 3.516e-6 * (1000 * vp) ** 2.2


def _rising(rate: float) -> Callable[[Array], Array]:
    return lambda vp: rate * np.maximum(vp - WATER_VP, 0)


RULES: dict[str, Callable[[Array], Array]] = {
    "vs": lambda vp: np.where(vp < _SLOWEST_SOLID_VP, 0.0, vp / 2),
    "rho": lambda vp: np.where(vp < _SLOWEST_SOLID_VP, 1.0, gardner_density(vp)),
    "qp": _quality,
    "qs": lambda vp: 0.7 * _quality(vp),
    "epsilon": _rising(0.1),
    "delta": _rising(0.05),
    "theta": _rising(0.5),
    "phi": _rising(0.25),
}


def complete(given: Fields, names: Iterable[str], own: Rules) -> Fields:
    """The named fields: as given, or else derived from vp, by a plug-in's `own` rules first."""
    return {name: given[name] if name in given else _derived(name, given, own) for name in names}


def _derived(name: str, given: Fields, own: Rules) -> Array:
    rule = own.get(name, RULES.get(name))
    if rule is None:
        raise InputError(
            f"the equation needs a field {name} that this model lacks; give --field {name}=FILE, "
            f"or state own_fields = {{{name!r}: VALUE}} in its class"
        )
    value = rule(given["vp"]) if callable(rule) else rule
    return np.zeros_like(given["vp"]) + value
