"""What trace headers state, when that is in doubt, and the words of `PATH:WORDS` that settle it.

Programs differ in what they put in SEG-Y's elevations, depths, datums and water depths.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from seisbench.case import values
from seisbench.earth.model import Array
from seisbench.errors import InputError, suggestion
from seisbench.io.formats import trace_headers as segy
from seisbench.io.formats.trace_file import TraceFile
from seisbench.io.quantities import METRES_IN

ENDS = "source", "receiver"
COMPONENT_CODES = {"p": (11, 0, segy.SEISMIC_DATA), "vx": (14,), "vy": (13,), "vz": (12, 15)}
"""The standard's trace codes, of which the first is written.

They are: pressure, unknown and seismic data; in-line; cross-line; vertical, as it lay or rotated.
"""
_DEPTHS_FROM = values.choice("elevation", "depth", "both", "sea_floor")
_REVERSED = values.choice(*COMPONENT_CODES, "none")
_READERS: dict[str, values.Reader[object]] = {
    "datum": values.number,
    "sources": _DEPTHS_FROM,
    "receivers": _DEPTHS_FROM,
    "as": str,
    "weights": values.choice("apply", "ignore"),
    "reverse": lambda names: tuple(map(_REVERSED, names.split("+"))),
}
_DEPTH_POSITIVE = "depth-positive"
_KNOWN = (_DEPTH_POSITIVE, *(f"{name}=" for name in _READERS))

_ELEVATION = {"source": "source_surface_elevation", "receiver": "receiver_elevation"}
_BYTES = {
    "source": ("bytes 45-48", "bytes 49-52", "bytes 61-64"),
    "receiver": ("bytes 41-44", "bytes 41-48 of the second header", "bytes 65-68"),
}
"""Where the elevation, the depth and the water depth stand."""
_DECIMALS = 9  # A sum of scaled words is 0 only to rounding.


@dataclass(frozen=True)
class Words:
    typed: tuple[str, ...] = ()
    depth_positive: bool = False
    """The elevation words hold depths."""
    datum: float | None = None
    """The elevation of the model's top, in metres."""
    depths_from: dict[str, str] = field(default_factory=dict)
    """For a source or a receiver, which header words give its depth."""
    kind: str = ""
    """The problem's name for the file's first kind of trace."""
    weights: str = ""
    """Whether to apply the traces' weighting factors."""
    reversed: tuple[str, ...] | None = None
    """The components whose sign is changed, whatever polarity the file states."""

    @property
    def are_on_depths(self) -> bool:
        return self.depth_positive or self.datum is not None or bool(self.depths_from)

    def after(self, path: object, *more: str) -> str:
        """What to give `--observed`. Each of `more` takes the place of a word of its name."""
        names = {_name_of(word) for word in more}
        words = [*(word for word in self.typed if _name_of(word) not in names), *more]
        return f"{path}:{','.join(words)}" if words else str(path)


def is_word(text: str) -> bool:
    """Anything else after a result file is a run's id."""
    return "=" in text or _name_of(text) == _DEPTH_POSITIVE


def read_words(path: object, typed: Sequence[str]) -> Words:
    said: dict[str, object] = {}
    for word in typed:
        name, value = _name_of(word), word.partition("=")[2].strip()
        if name in said:
            raise InputError(f"{path} is given {name} twice", "keep one")
        if name in _READERS and value:
            try:
                said[name] = _READERS[name](value)
            except ValueError as error:
                raise InputError(f"{path}: {name} {error}") from None
        elif name == _DEPTH_POSITIVE and "=" not in word:
            said[name] = True
        else:
            raise InputError(f"{path} cannot be read as {word!r:.60}", suggestion(name, _KNOWN))
    return Words(
        tuple(typed),
        _DEPTH_POSITIVE in said,
        values.number(said["datum"]) if "datum" in said else None,
        {end: str(said[f"{end}s"]) for end in ENDS if f"{end}s" in said},
        str(said.get("as", "")),
        str(said.get("weights", "")),
        cast(tuple[str, ...] | None, said.get("reverse")),
    )


def _name_of(word: str) -> str:
    return word.partition("=")[0].strip().lower().replace("_", "-")


class Lengths(Protocol):
    def metres(self, word: str) -> Array:
        """One length of each trace or station, under SEG-Y's name for it."""


class LiveHeaders:
    """Of those among some stretches of traces that have one of `codes`."""

    def __init__(self, file: TraceFile, stretches: Sequence[range], codes: list[int]) -> None:
        self._file, self.metres_a_unit = file, METRES_IN[file.unit or "m"]
        # Node gathers may lie a trace here and a trace there, so each stretch must cost little.
        raw = np.concatenate([file.raw_headers(each.start, each.stop) for each in stretches])
        words = segy.header_type(segy.TRACE_WORDS, segy.TRACE_HEADER_BYTES, file.order)
        self._standard, self._extended = raw.view(words)[:, 0], None
        if file.header_bytes > segy.TRACE_HEADER_BYTES:
            self._extended = np.concatenate([file.extensions(r.start, r.stop) for r in stretches])
        self._live = np.flatnonzero(np.isin(self._standard["code"], codes))
        self.numbers = np.concatenate([np.arange(r.start, r.stop) for r in stretches])[self._live]

    def __getitem__(self, word: str) -> NDArray[Any]:
        return self._overridden(word, self._stored(word))

    def metres(self, word: str) -> Array:
        scalar = "coordinate_scalar" if word.endswith(("_x", "_y")) else "elevation_scalar"
        # No scalar applies to the words of revision 2's second header.
        lengths = self._overridden(word, segy.scaled(self._stored(word), self._stored(scalar)))
        return np.asarray(lengths * self.metres_a_unit)

    def intervals_us(self) -> Array:
        whole = self["interval_us"].astype(np.float64)
        # d1 may hold the fraction of a microsecond that the older word cannot.
        finer = np.round(1e6 * self._of_seismic_unix("d1"), 4)
        is_finer = (finer > 0) & (abs(finer - whole) > 1e-6 * whole)
        return np.asarray(np.where(is_finer, finer, whole))

    def delays_ms(self) -> Array:
        # Revision 0 and Seismic Unix have no scalar for times, and may keep anything in its bytes.
        whole = segy.scaled(self["delay_ms"], self["time_scalar"] if self._file.revision else 1)
        return np.where(whole, whole, np.round(1e3 * self._of_seismic_unix("f1"), 4))

    def _of_seismic_unix(self, word: str) -> Array:
        """0 unless d1 agrees with the interval, as traces from SEG-Y have coordinates there."""
        with np.errstate(invalid="ignore"):
            step, value = (self._stored(name).astype(np.float64) for name in ("d1", word))
        is_stated = self._file.is_su & (step > 1e-7) & (abs(1e6 * step - self["interval_us"]) < 1)
        return np.where(is_stated, value, 0)

    def _stored(self, word: str) -> NDArray[Any]:
        if word not in segy.TRACE_WORDS:
            return np.zeros(len(self._live))
        return np.asarray(self._standard[word][self._live])

    def _overridden(self, word: str, standard: NDArray[Any]) -> NDArray[Any]:
        if self._extended is None or word not in segy.EXTENSION_WORDS:
            return standard
        extended = self._extended[word][self._live]
        return np.where(extended != 0, extended, standard)


class Doubt(NamedTuple):
    cause: str
    settled_by: dict[str, str]
    """Each word that would settle it, and when it is the right one."""


def positions_of(headers: Lengths, end: str, words: Words) -> Array:
    """Of the source or the receiver of each trace: x, y and depth."""
    across = [headers.metres(f"{end}_{axis}") for axis in "xy"]
    return np.column_stack([*across, _depths(headers, end, words)])


def _depths(headers: Lengths, end: str, words: Words) -> Array:
    elevation, depth, water = _stated(headers, end)
    below_zero = elevation if words.depth_positive else -elevation
    match words.depths_from.get(end):
        case "depth":
            return depth
        case "elevation":
            pass
        case "sea_floor":
            below_zero = np.where(water, water, below_zero + depth)
        case None if words.depth_positive:  # The one depth stands in either word, or in both.
            below_zero = np.where(elevation, elevation, depth)
        case _:
            below_zero = below_zero + depth
    top = headers.metres(f"{end}_datum") if words.datum is None else words.datum
    return np.where(np.round(top + below_zero, _DECIMALS) == 0, 0, top + below_zero)


def _stated(headers: Lengths, end: str) -> list[Array]:
    names = _ELEVATION[end], f"{end}_depth", f"{end}_water_depth"
    return [headers.metres(name) for name in names]


class DepthEvidence:
    """What all the traces of a file show of their writer's convention."""

    def __init__(self, words: Words, places: Mapping[str, tuple[str, ...]] = _BYTES) -> None:
        self._words, self._places = words, places
        self._seen: dict[str, set[str]] = {end: set() for end in ENDS}
        self._shallowest = np.inf
        self.datums: set[float] = set()
        """Those of the headers, unless the user has given one."""

    def add(self, headers: Lengths) -> None:
        for end, seen in self._seen.items():
            elevation, depth, water = _stated(headers, end)
            facts = {
                "an elevation": elevation != 0,
                "a positive elevation": elevation > 0,
                "water depth alone": (water != 0) & (elevation == 0) & (depth == 0),
                "two depths": (elevation != 0) & (depth != 0) & (elevation != depth),
                "not minus the depth": elevation != -depth,
            }
            seen.update(fact for fact, holds in facts.items() if holds.any())
            self._shallowest = min(self._shallowest, _depths(headers, end, self._words).min())
            if self._words.datum is None:
                self.datums.update(np.round(headers.metres(f"{end}_datum"), _DECIMALS).tolist())

    def refuse_doubts(self, file: object, named: object) -> None:
        """`named` is the file or the folder that the user gave the words to."""
        for cause, settled_by in self._doubts():
            ways = (f"{self._words.after(named, word)} {when}" for word, when in settled_by.items())
            raise InputError(f"{file} {cause}", f"give {', or '.join(ways)}")

    def _doubts(self) -> Iterator[Doubt]:
        """The first is the one to settle first."""
        own_top = {"datum=METRES": "with the elevation of the model's top"}
        if len(self.datums) > 1:
            span = f"{min(self.datums):g} to {max(self.datums):g} m"
            yield Doubt(f"has datums from {span} (bytes 53-60)", own_top)
        top = max(self.datums, default=self._words.datum or 0)
        if self._shallowest < 0:
            if not self._words.depth_positive:
                own_top = {"depth-positive": "if its elevations are depths"} | own_top
            yield Doubt(
                f"puts sources or receivers up to {-self._shallowest:g} m above the model's top, "
                f"which is at elevation {top:g}",
                own_top,
            )
        if any(self.datums) and self._shallowest >= top:
            yield Doubt(
                f"has a datum of {top:g} m (bytes 53-60), but nothing above elevation 0",
                {f"datum={top:g}": "if the model's top is there", "datum=0": "if it is at 0"},
            )
        for end, other in (ENDS, ENDS[::-1]):
            if end not in self._words.depths_from:
                yield from self._doubts_of(end, other)

    def _doubts_of(self, end: str, other: str) -> Iterator[Doubt]:
        seen, (elevations, below, water) = self._seen[end], self._places[end]
        if "water depth alone" in seen:
            yield Doubt(
                f"has {end}s with a water depth ({water}), but no depth of their own",
                {
                    f"{end}s=sea-floor": "if they lie on the sea floor",
                    f"{end}s=both": "if they are at elevation 0",
                },
            )
        if self._words.depth_positive:
            is_stated_twice = "two depths" in seen
        else:
            is_stated_twice = "an elevation" in seen and "not minus the depth" not in seen
        if is_stated_twice:
            yield Doubt(
                f"gives the depth of its {end}s both in {elevations} and in {below}",
                {
                    f"{end}s=elevation": "if the first is right",
                    f"{end}s=depth": "if the second is",
                    f"{end}s=both": "if they add up",
                },
            )
        is_on_land = "a positive elevation" in self._seen[other] and not self._words.depth_positive
        if is_on_land and "an elevation" not in seen:
            yield Doubt(
                f"has {other}s above elevation 0, but no elevation for its {end}s ({elevations})",
                {
                    f"{end}s=depth": "if their depth counts from the model's top",
                    f"{end}s=both": "if it counts from elevation 0",
                },
            )
