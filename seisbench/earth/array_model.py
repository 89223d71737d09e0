"""Arrays on the physical grid that are taken as they are, such as a change of the parameters."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from seisbench.earth.model import Box, Fields, Model


@dataclass
class ArrayModel(Model):
    shape: tuple[int, ...]
    arrays: Mapping[str, NDArray[Any]]

    def read(self, box: Box) -> Fields:
        slices = tuple(slice(span.start, span.stop) for span in box)
        return {name: values[slices].astype(float) for name, values in self.arrays.items()}

    def survey(self) -> Iterator[Fields]:
        yield self.read(tuple(map(range, self.shape)))
