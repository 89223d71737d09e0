"""What every file of shot gathers offers."""

import hashlib
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.model import Array
from seisbench.record import InputFile

SAME_LINE_M = 0.01


class Gathers(ABC):
    """Read a shot at a time. No file stays open, so it can be pickled and sent to other ranks.

    Positions are metres from the model's top corner: x [y] z, with z downwards.
    """

    path: str
    """What messages call them."""
    sources: Array
    """Shaped (shot, axis)."""
    interval_ms: float
    samples: int
    """The number in every trace. The first sample is at time 0."""
    kinds: tuple[str, ...]
    """The names of the traces that each receiver has, such as rec."""
    most_receivers: int
    """The largest number of receivers that any shot has."""
    first_recorded = 0
    """The samples before this one were not recorded, and read as zeros."""
    datum: float | None = None
    """The elevation of the model's top, where that was taken from trace headers."""
    line_y: float | None = None
    """Where a file of 3-D positions has its 2-D line."""

    @property
    def places(self) -> tuple[str, ...]:
        """For `open_gathers` to open these gathers, even if a result file has gained other runs."""
        return (self.path,)

    @abstractmethod
    def receivers(self, shot: int) -> Array:
        """Shaped (receiver, axis)."""

    @abstractmethod
    def read(self, shot: int) -> dict[str, NDArray[Any]]:
        """Each kind of trace, shaped (sample, receiver)."""

    @abstractmethod
    def input_file(self) -> InputFile:
        """What a record says of these data. The checksum may take a pass over the file."""

    def read_as(self) -> str:
        return self.input_file().read_as

    def fingerprint(self) -> str:
        """A digest of the samples, positions and times as read, whatever files hold them."""
        digest = hashlib.sha256(repr((self.interval_ms, self.first_recorded, self.kinds)).encode())
        for shot, source in enumerate(self.sources):
            for array in (source, self.receivers(shot), *self.read(shot).values()):
                digest.update(repr(array.shape).encode())
                digest.update(np.add(array, 0, dtype="<f8", order="C").data)  # -0 + 0 is 0.
        return digest.hexdigest()
