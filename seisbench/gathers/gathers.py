"""What every file of shot gathers offers, and the shots of several files as one set."""

import hashlib
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.geometry import Geometry
from seisbench.earth.model import Array
from seisbench.errors import InputError
from seisbench.record import InputFile

SAME_LINE_M = 0.01

_MOST_NAMED = 3
_DECIMALS = 3  # of the metres in which two positions are the same


class Gathers(Geometry):
    """Read a shot at a time. No file stays open, so it can be pickled and sent to other ranks.

    Positions are metres from the model's top corner: x [y] z, with z downwards.
    """

    path: str
    """What messages call them."""
    interval_ms: float
    samples: int
    """The number in every trace. The first sample is at time 0."""
    kinds: tuple[str, ...]
    """The names of the traces that each receiver has, such as rec."""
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


class ShotFile(NamedTuple):
    gathers: Gathers
    kind: str = ""
    """If given, only the first kind of trace is used, and under this name."""

    @property
    def kinds(self) -> dict[str, str]:
        """The file's name for each kind."""
        own = self.gathers.kinds
        return {self.kind: own[0]} if self.kind else dict(zip(own, own, strict=True))


class JoinedGathers(Gathers):
    def __init__(self, parts: Sequence[ShotFile], places: Sequence[str]) -> None:
        self._parts, self._places = parts, tuple(places)
        self.path = " and ".join(places)
        if len(places) > _MOST_NAMED:
            self.path = f"{places[0]} and {len(places) - 1} more"
        _check_agreement(parts)
        _check_shots_differ([part.gathers for part in parts])
        first = parts[0].gathers
        self.kinds, self.interval_ms = tuple(parts[0].kinds), first.interval_ms
        self.samples, self.first_recorded = first.samples, first.first_recorded
        self.sources = np.concatenate([part.gathers.sources for part in parts])
        self._shots = [(part, shot) for part in parts for shot in range(len(part.gathers.sources))]

    @property
    def places(self) -> tuple[str, ...]:
        return self._places

    def receivers(self, shot: int) -> Array:
        part, own = self._shots[shot]
        return part.gathers.receivers(own)

    def read(self, shot: int) -> dict[str, NDArray[Any]]:
        part, own = self._shots[shot]
        gather = part.gathers.read(own)
        return {kind: gather[part.kinds[kind]] for kind in self.kinds}

    def input_file(self) -> InputFile:
        digest, ways = self.fingerprint(), (part.gathers.read_as() for part in self._parts)
        read_as = "; ".join(dict.fromkeys(ways))
        return InputFile(path=self.path, sha256=digest, read_as=read_as, fingerprint=digest)


def _check_agreement(parts: Sequence[ShotFile]) -> None:
    def refusal(one: Gathers, other: Gathers, difference: str, remedy: str) -> InputError:
        return InputError(f"{one.path} and {other.path} differ in {difference}", remedy)

    for part in parts[1:]:
        for (what, own), other in zip(_facts(parts[0]).items(), _facts(part).values(), strict=True):
            if own != other:
                difference = f"{what}: {own} and {other}"
                raise refusal(parts[0].gathers, part.gathers, difference, "make them agree")
    every = [part.gathers for part in parts]
    if len(datums := {each.datum: each for each in every if each.datum is not None}) > 1:
        low, high = min(datums), max(datums)
        difference = f"their datum (bytes 53-60): {low:g} and {high:g} m"
        remedy = "give the elevation of the model's top, as in PATH:datum=METRES"
        raise refusal(datums[low], datums[high], difference, remedy)
    lines = {each.line_y: each for each in every if each.line_y is not None}
    if lines and (high := max(lines)) - (low := min(lines)) > SAME_LINE_M:
        difference = f"the y of their line: {low:g} and {high:g} m"
        raise refusal(lines[low], lines[high], difference, "give a 3-D grid, or one line's files")


def _facts(part: ShotFile) -> dict[str, str]:
    gathers = part.gathers
    return {
        "their sample interval": f"{gathers.interval_ms:.7g} ms",
        "their recording delay": f"{gathers.first_recorded} samples",
        "their length": f"{gathers.samples} samples",
        "their kinds of trace": ", ".join(sorted(part.kinds)),
        "their axes": f"{gathers.sources.shape[1]}-D",
    }


def _check_shots_differ(files: Sequence[Gathers]) -> None:
    """Two files may share a source if each has other receivers, such as a cable of its own."""
    earlier: dict[tuple[float, ...], list[tuple[Gathers, int]]] = {}
    for file in files:
        sources = _rounded(file.sources)
        for shot, source in enumerate(sources):
            for other, own in earlier.get(source, ()):
                if set(_rounded(file.receivers(shot))) & set(_rounded(other.receivers(own))):
                    place = ", ".join(f"{metres:g}" for metres in source)
                    raise InputError(
                        f"{other.path} and {file.path} both hold the shot at ({place})",
                        "leave one out, or if it was fired twice, put both records in one file",
                    )
        for shot, source in enumerate(sources):
            earlier.setdefault(source, []).append((file, shot))


def _rounded(positions: Array) -> list[tuple[float, ...]]:
    return list(map(tuple, positions.round(_DECIMALS).tolist()))
