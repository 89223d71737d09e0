"""What every file of shot gathers offers, and the shots of several files as one set."""

import hashlib
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.geometry import Geometry
from seisbench.earth.map_frame import MapFrame
from seisbench.earth.model import Array
from seisbench.errors import InputError
from seisbench.record import InputFile

_SAME_LINE_M = 0.01
_MOST_NAMED = 3
_DECIMALS = 3  # of the metres in which two positions are the same


class Request(NamedTuple):
    """What a case wants of a file of gathers."""

    ndim: int | None = None
    """Without it, a file of traces whose every y is 0 is taken for 2-D."""
    frame: MapFrame | None = None
    by_node: bool = False
    """Each receiver's traces are one gather, as reciprocity needs."""
    components: tuple[str, ...] = ()
    """Those of `--record`. Without any, a file's pressures are read as the kind rec."""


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
    """If given, only this kind of trace is used, or else the first one under this name."""

    @property
    def kinds(self) -> dict[str, str]:
        """The file's name for each kind."""
        own = self.gathers.kinds
        if self.kind:
            return {self.kind: self.kind if self.kind in own else own[0]}
        return dict(zip(own, own, strict=True))


class _OfSeveralFiles(Gathers):
    def __init__(self, parts: Sequence[ShotFile], places: Sequence[str]) -> None:
        self._parts, self._places = parts, tuple(places)
        self.path = " and ".join(places)
        if len(places) > _MOST_NAMED:
            self.path = f"{places[0]} and {len(places) - 1} more"
        _check_agreement(parts)
        first = parts[0].gathers
        self.interval_ms, self.is_reciprocal = first.interval_ms, first.is_reciprocal
        self.samples, self.first_recorded = first.samples, first.first_recorded

    @property
    def places(self) -> tuple[str, ...]:
        return self._places

    def input_file(self) -> InputFile:
        digest, ways = self.fingerprint(), (part.gathers.read_as() for part in self._parts)
        read_as = "; ".join(dict.fromkeys(ways))
        return InputFile(path=self.path, sha256=digest, read_as=read_as, fingerprint=digest)


class JoinedGathers(_OfSeveralFiles):
    """The shots of one file after another. A node's traces are taken from all that have any."""

    def __init__(self, parts: Sequence[ShotFile], places: Sequence[str]) -> None:
        super().__init__(parts, places)
        self.kinds = tuple(parts[0].kinds)
        for part in parts:
            if set(part.kinds) != set(self.kinds):
                kinds = " and ".join(", ".join(sorted(each.kinds)) for each in (parts[0], part))
                raise _refusal(parts[0].gathers, part.gathers, f"their kinds of trace: {kinds}")
        _check_shots_differ([part.gathers for part in parts])
        pieces: dict[object, list[tuple[ShotFile, int]]] = {}
        for part in parts:
            for shot, source in enumerate(_rounded(part.gathers.sources)):
                key = source if self.is_reciprocal else len(pieces)
                pieces.setdefault(key, []).append((part, shot))
        self._pieces = list(pieces.values())
        self.sources = np.array([part.gathers.sources[own] for (part, own), *_ in self._pieces])

    def receivers(self, shot: int) -> Array:
        return np.concatenate([part.gathers.receivers(own) for part, own in self._pieces[shot]])

    def read(self, shot: int) -> dict[str, NDArray[Any]]:
        read = [(part.kinds, part.gathers.read(own)) for part, own in self._pieces[shot]]
        return {k: np.hstack([gather[names[k]] for names, gather in read]) for k in self.kinds}


class JoinedComponents(_OfSeveralFiles):
    """Sets of the same shots, each with components of its own, as nodes are often delivered."""

    def __init__(self, sets: Sequence[Gathers], places: Sequence[str]) -> None:
        super().__init__([ShotFile(each) for each in sets], places)
        self._sets, self.sources = sets, sets[0].sources
        self.kinds = tuple(kind for each in sets for kind in each.kinds)
        for other in sets:
            if not np.array_equal(self.sources, other.sources):
                raise _refusal(sets[0], other, "their shots, or in the order of those")

    def receivers(self, shot: int) -> Array:
        first = self._sets[0].receivers(shot)
        for other in self._sets[1:]:
            if not np.array_equal(first, other.receivers(shot)):
                raise _refusal(self._sets[0], other, f"the positions within gather {shot + 1}")
        return first

    def read(self, shot: int) -> dict[str, NDArray[Any]]:
        return {kind: traces for each in self._sets for kind, traces in each.read(shot).items()}


def check_on_one_line(lowest_y: float, highest_y: float, file: str) -> None:
    if highest_y - lowest_y > _SAME_LINE_M:
        raise InputError(
            f"{file} has positions from y = {lowest_y:.9g} to {highest_y:.9g} m, but the "
            "grid is 2-D",
            "give a 3-D grid, or place the line with --map-origin and --map-azimuth",
        )


def _refusal(
    one: Gathers, other: Gathers, difference: str, remedy: str = "make them agree"
) -> InputError:
    return InputError(f"{one.path} and {other.path} differ in {difference}", remedy)


def _check_agreement(parts: Sequence[ShotFile]) -> None:
    for part in parts[1:]:
        for (what, own), other in zip(_facts(parts[0]).items(), _facts(part).values(), strict=True):
            if own != other:
                raise _refusal(parts[0].gathers, part.gathers, f"{what}: {own} and {other}")
    every = [part.gathers for part in parts]
    if len(datums := {each.datum: each for each in every if each.datum is not None}) > 1:
        low, high = min(datums), max(datums)
        difference = f"their datum (bytes 53-60): {low:g} and {high:g} m"
        remedy = "give the elevation of the model's top, as in PATH:datum=METRES"
        raise _refusal(datums[low], datums[high], difference, remedy)
    lines = {each.line_y: each for each in every if each.line_y is not None}
    if lines and (high := max(lines)) - (low := min(lines)) > _SAME_LINE_M:
        difference = f"the y of their line: {low:g} and {high:g} m"
        raise _refusal(lines[low], lines[high], difference, "give a 3-D grid, or one line's files")


def _facts(part: ShotFile) -> dict[str, str]:
    gathers = part.gathers
    return {
        "their sample interval": f"{gathers.interval_ms:.7g} ms",
        "their recording delay": f"{gathers.first_recorded} samples",
        "their length": f"{gathers.samples} samples",
        "their axes": f"{gathers.sources.shape[1]}-D",
    }


def _check_shots_differ(files: Sequence[Gathers]) -> None:
    """Two files may share a source if each has other receivers, such as a cable of its own."""
    holders = Counter(source for file in files for source in {*_rounded(file.sources)})
    earlier: dict[tuple[float, ...], dict[tuple[float, ...], Gathers]] = {}
    for file in files:
        shared = [each for each in enumerate(_rounded(file.sources)) if holders[each[1]] > 1]
        for shot, source in shared:
            seen = earlier.setdefault(source, {})
            for receiver in _rounded(file.receivers(shot)):
                if (other := seen.setdefault(receiver, file)) is not file:
                    true_source = receiver if file.is_reciprocal else source
                    place = ", ".join(f"{metres:g}" for metres in true_source)
                    raise InputError(
                        f"{other.path} and {file.path} both hold the shot at ({place})",
                        "leave one out, or if it was fired twice, put both records in one file",
                    )


def _rounded(positions: Array) -> list[tuple[float, ...]]:
    return list(map(tuple, positions.round(_DECIMALS).tolist()))
