"""What every file of shot gathers offers."""

from abc import ABC, abstractmethod
from typing import Any

from numpy.typing import NDArray

from seisbench.earth.model import Array
from seisbench.record import InputFile


class Gathers(ABC):
    """Read a shot at a time. No file stays open, so it can be pickled and sent to other ranks.

    Positions are metres from the model's top corner: x [y] z, with z downwards.
    """

    path: str
    """Given to `open_gathers`, it opens these gathers even if the file has gained other runs."""
    sources: Array
    """Shaped (shot, axis)."""
    interval_ms: float
    samples: int
    """The number in every trace. The first sample is at time 0."""
    kinds: tuple[str, ...]
    """The names of the traces that each receiver has, such as rec."""
    most_receivers: int
    """The largest number of receivers that any shot has."""

    @abstractmethod
    def receivers(self, shot: int) -> Array:
        """Shaped (receiver, axis)."""

    @abstractmethod
    def read(self, shot: int) -> dict[str, NDArray[Any]]:
        """Each kind of trace, shaped (sample, receiver)."""

    @abstractmethod
    def input_file(self) -> InputFile:
        """What a record says of these data. The checksum may take a pass over the file."""
