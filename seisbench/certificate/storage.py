"""What a propagator's arrays make of the values that are stored in them, in true units.

Float32 arithmetic is so much finer than a 16-bit store that it seldom changes how that rounds. So
NumPy rounds too, and carries on only the doubt that is left.
"""

import math
from typing import Any

import numpy as np

from seisbench.certificate.program import Sized
from seisbench.compiler.arrays import GridArray
from seisbench.compiler.graph import Port
from seisbench.earth.model import Array, Box
from seisbench.workloads.solver.compression import HALF_A_UNIT
from seisbench.workloads.solver.propagator import Propagator
from seisbench.workloads.solver.scales import as_integers, dither

TOLERANCE = {"float32": 1e-5, "float64": 1e-10}
"""The arithmetic's largest error, relative to what a value would be if no terms cancelled."""

_LEAST_NORMAL = 2.0**-14


class Storage:
    """In float32 and float64, it leaves every value as it is."""

    def __init__(self, propagator: Propagator) -> None:
        """Collective."""
        propagator.choose_scales()
        self._scales, self._dtype = propagator.scales, propagator.plan.case.dtype
        self.tolerance = TOLERANCE[propagator.plan.case.real]
        self.is_mixed = self._dtype == "mixed"
        self.units_fed = self._units_fed(propagator) if self.is_mixed else {}
        """For each kind of fed trace, a sample that adds up to about 1 to a stored value."""

    def type_of(self, array: GridArray) -> str:
        return array.storage(self._dtype)

    def rounds(self, array: GridArray) -> bool:
        return self.type_of(array) == "float16"

    def scale(self, array: GridArray) -> float:
        return self._scales[array]

    def true(self, array: GridArray, stored: Any) -> Array:
        return np.asarray(np.multiply(stored, self.scale(array), dtype=float))

    def filled(self, array: GridArray, values: Array, box: Box) -> Array:
        """A coefficient or a perturbation, as it is held on a box."""
        if self.type_of(array) != "int16":
            return values
        return self.true(array, as_integers(values, self.scale(array), dither(box)))

    def stored(self, array: GridArray, new: Sized) -> Sized:
        """The range into which a kernel's value rounds. One that may overflow is undefined."""
        if not self.rounds(array):
            return new
        room, scale = new.room(self.tolerance), self.scale(array)
        ends = (np.float16((new.value + way * room) / scale) for way in (-1, 1))
        low, high = (self.true(array, end) for end in ends)
        return Sized((low + high) / 2, np.maximum(abs(low), abs(high)), (high - low) / 2)

    def give_or_take(self, array: GridArray, values: Sized, roundings: Any) -> Sized:
        """The values, if the kernel may have rounded them or their partial sums so many times."""
        if not self.rounds(array):
            return values
        largest = values.size + values.doubt + _LEAST_NORMAL * self.scale(array)
        return values._replace(doubt=values.doubt + largest * np.expm1(HALF_A_UNIT * roundings))

    def _units_fed(self, propagator: Propagator) -> dict[str, float]:
        def gain(port: Port) -> float:
            coefficient = self.scale(port.scale) * np.iinfo(np.int16).max if port.scale else 1
            return propagator.traces.ports.strength(port) * coefficient / self.scale(port.array)

        ports, units = [port for port in propagator.lowered.ports if port.into_grid], {}
        for trace in sorted(propagator.traces.fed):
            own = max(gain(port) for port in ports if port.trace == trace)
            largest = max(propagator.world.allgather(own)) or 1
            units[trace] = 2.0 ** -math.ceil(math.log2(largest))
        return units
