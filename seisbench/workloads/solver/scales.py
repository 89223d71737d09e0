"""The scales of `--dtype mixed`: what a stored value is multiplied by, to give the true one.

Each is a power of two, and the same on every rank. In the other precisions, all are 1.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.compiler.arrays import ArrayRole, GridArray
from seisbench.compiler.graph import Port, StepGraph, Unit
from seisbench.compiler.peaks import peaks
from seisbench.earth.model import Array, Box, Each, Fields
from seisbench.errors import InputError
from seisbench.physics.equation import WaveEquation
from seisbench.planning.axes import kernel_axes
from seisbench.runtime.domain import Domain

STORED_PEAK = 2.0**8
"""Where a wavefield's estimated peak is stored. Float16 ends at 2**16, and fades below 2**-14."""
_LARGEST_INTEGER = np.iinfo(np.int16).max
# The fractions of their multiples fill the interval evenly, along every axis at once.
_DITHER_STEPS = (0.8191725133961645, 0.6710436067037893, 0.5497004779019703)


class Scales:
    def __init__(self, graph: StepGraph, equation: WaveEquation, domain: Domain) -> None:
        self._graph, self._equation, self._domain = graph, equation, domain
        self._scales: dict[GridArray, float] = {}
        self._largest = {a: self._largest_of(a) for a in graph.arrays if a.axis is not None}

    def __getitem__(self, array: GridArray) -> float:
        return self._scales.get(array.latest(), 1.0)

    def factor(self, unit: Unit) -> float:
        return math.prod(self[array] ** power for array, power in unit)

    def gain(self, port: Port) -> float:
        """What a port's weights are multiplied by, between true traces and stored values."""
        scale = self[port.array]
        return (self[port.scale] if port.scale else 1) * (1 / scale if port.into_grid else scale)

    def fill_integers(
        self,
        role: ArrayRole,
        arrays: Mapping[str, NDArray[Any]],
        values: Callable[[Box], Fields],
        slabs: Sequence[Box],
        each: Each,
    ) -> None:
        """It goes through the slabs twice, to hold no wide copy of them. Collective."""

        def sizes(slab: Box) -> list[np.float32]:
            fields = values(slab)
            return [np.float32(abs(fields[name]).max()) for name in arrays]

        own = np.max([np.zeros(len(arrays)), *each(sizes, slabs)], axis=0)
        largest = np.max(self._domain.world.allgather(own), axis=0).tolist()
        flags = self._equation.flags if role == ArrayRole.COEFFICIENT else ()
        for name, size in zip(arrays, largest, strict=True):
            if not math.isfinite(size):
                raise InputError(f"the array {name} is not finite in float32", "check the model")
            array = GridArray(role, name)
            self._largest[array] = size
            self._scales[array] = 1.0 if name in flags else _scale_of(size / _LARGEST_INTEGER)

        def fill(slab: Box) -> None:
            fields, shifts = values(slab), dither(slab)
            for name, buffer in arrays.items():
                stored = as_integers(fields[name], self[GridArray(role, name)], shifts)
                if name in flags and (stored != fields[name]).any():
                    raise InputError(f"{name} is no small whole number", "take it out of `flags`")
                buffer[self._domain.local(slab)] = stored

        each(fill, slabs)

    def choose(self, amounts: Mapping[Port, float], initial: Mapping[GridArray, float]) -> None:
        """Scale all that stages write, for what each port adds up to at a point, and any start."""
        fed = dict(initial)
        for port, amount in amounts.items():
            weight = self._largest[port.scale] if port.scale else 1.0
            fed[port.array] = max(amount * weight, fed.get(port.array, 0.0))
        setting = self._equation.setting
        found = peaks(self._graph, self._largest, {"dt": setting.dt, "f0": setting.f0}, fed)
        self._scales |= {array: _scale_of(peak / STORED_PEAK) for array, peak in found.items()}

    def _largest_of(self, profile: GridArray) -> float:
        setting = self._equation.setting
        if profile.role == ArrayRole.WINDOW or self._graph.dtype != "mixed":
            return 1.0
        axis = kernel_axes(setting.ndim).index(profile.axis)
        profiles = self._equation.profiles(axis, np.arange(setting.shape[axis]))
        return float(np.abs(profiles.get(profile.name, 0)).max())


def dither(box: Box) -> Array:
    """From 0 up to 1, by the point's place in the padded grid.

    Rounded to the nearest, a uniform layer would have one wrong speed, and its waves a phase error
    that grows. With these added before rounding down, a few neighbours are right on average.
    """
    shifts = np.asarray(sum(i * step for i, step in zip(np.ix_(*box), _DITHER_STEPS, strict=False)))
    return np.asarray(shifts - np.floor(shifts))


def as_integers(values: Array, scale: float, shifts: Array) -> NDArray[np.int16]:
    """Whole multiples of the scale, such as 0 and 1, stay exact."""
    return np.asarray(np.floor(np.float32(values) / np.float64(scale) + shifts), np.int16)


def _scale_of(least: float) -> float:
    return 2.0 ** math.ceil(math.log2(least)) if least else 1.0
