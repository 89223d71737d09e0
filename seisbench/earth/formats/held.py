"""An array that Python gave, treated like a file so that it gets a file's checks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from numpy.typing import ArrayLike, NDArray

from seisbench.earth.formats.stored import StoredArray
from seisbench.earth.given import real_array
from seisbench.earth.model import Array, Box


@dataclass(frozen=True)
class HeldArray(StoredArray):
    values: NDArray[Any]

    @classmethod
    def of(cls, name: str, given: ArrayLike) -> Self:
        values = real_array(name, given)
        return cls(Path(name), values.shape, f"an array of {values.dtype}", values)

    def fill(self, box: Box, values: Array) -> None:
        values[:] = self.values[tuple(slice(span.start, span.stop) for span in box)]
