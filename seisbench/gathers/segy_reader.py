"""Shot gathers from one file of SEG-Y or Seismic Unix.

A shot is the traces that share a field record and a source position.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.model import Array
from seisbench.errors import InputError
from seisbench.gathers.gathers import SAME_LINE_M, Gathers
from seisbench.gathers.headers import ENDS, DepthEvidence, LiveHeaders, Words, depths
from seisbench.io.formats import trace_headers as segy
from seisbench.io.formats.trace_file import open_traces
from seisbench.io.input_file import checksum, stamp
from seisbench.record import InputFile

OTHERWISE = "name a .h5 result file or a folder"
_TRACES_A_SCAN = 2**11
_PRESSURE_CODES = (0, segy.SEISMIC_DATA, 11)  # unknown, seismic data, pressure sensor
_RECEIVER_DEPTHS = "receiver_elevation", "receiver_depth"
_LONGEST_DELAY = 100  # times the length of a trace
_INTERVALS_US = (1e-6, 1e9)  # Beyond these, the bytes of an extended interval hold something else.
_WHOLE_SAMPLE = 1e-3  # Seismic Unix holds a delay in float32.
_FARTHEST_M = 1e15


class SegyGathers(Gathers):
    """Only the sources, and where each shot's traces lie in the file, are held in memory."""

    def __init__(self, path: Path, words: Words, ndim: int | None, named: Path) -> None:
        """`named` is the file or the folder that the user gave `words` to."""
        self._stamp, self._words = stamp(str(path)), words
        self.path = words.after(path)
        self._file = open_traces(path, otherwise=OTHERWISE)
        self._codes = _named_codes(self._file.file_words["text"]) or {"rec": _PRESSURE_CODES}
        self.kinds = tuple(self._codes)
        scan, every = _Scan(words), range(self._file.count)
        with np.errstate(all="ignore"):  # Rubbish in a floating-point word is refused below.
            for start in every[::_TRACES_A_SCAN]:
                scan.add(self._headers(every[start : start + _TRACES_A_SCAN]))
        self._check(scan)
        for cause, settled_by in scan.depths.doubts():
            ways = (f"{words.after(named, word)} {when}" for word, when in settled_by.items())
            raise self._error(cause, f"give {', or '.join(ways)}")
        # The factor is that of an integer's last bit. Floats may or may not have had it applied.
        holds_floats = self._file.is_ibm or self._file.dtype.kind == "f"
        if scan.is_weighted and holds_floats and not words.weights:
            ways = (words.after(named, f"weights={way}") for way in ("apply", "ignore"))
            raise self._error(
                "has weighting factors (bytes 169-170), which its floats may already include",
                f"give {' or '.join(ways)}",
            )
        self._is_weighted = scan.is_weighted and words.weights != "ignore"
        self.datum = max(scan.depths.datums, default=None)
        self.interval_ms = self._interval_us(scan) / 1000
        self._late = self._samples_late(scan, self._file.samples)
        self.samples, self.first_recorded = self._file.samples + self._late, max(0, self._late)
        self._axes = self._axes_for(ndim, scan)
        self.line_y = None if 1 in self._axes else float(scan.lowest[1])
        self.sources = np.array([shot[1:] for shot in scan.stretches])[:, self._axes]
        self._stretches = list(scan.stretches.values())
        """For each shot, the stretches of consecutive traces that belong to it."""

    def receivers(self, shot: int) -> Array:
        return self._layout(shot)[0][:, self._axes]

    def read(self, shot: int) -> dict[str, NDArray[Any]]:
        _, rows = self._layout(shot)
        parts = [self._file.traces(part.start, part.stop) for part in self._stretches[shot]]
        traces = np.concatenate(parts)
        traces = traces.astype(np.promote_types(traces.dtype, np.float32), copy=False)
        if self._is_weighted:
            powers = [self._headers(part)["weighting"] for part in self._stretches[shot]]
            with np.errstate(over="ignore"):
                traces = np.ldexp(traces, -np.concatenate(powers).astype(int)[:, None])
        if not np.isfinite(traces).all():
            raise self._error(
                f"has samples that are not finite in shot {shot + 1}",
                "mark those traces as dead, with code 2 in bytes 29-30",
            )
        if self._late:
            traces = np.pad(traces[:, max(0, -self._late) :], [(0, 0), (max(0, self._late), 0)])
        return {kind: np.ascontiguousarray(traces[chosen].T) for kind, chosen in rows.items()}

    def input_file(self) -> InputFile:
        return InputFile(
            path=str(self._file.path),
            sha256=checksum(self._stamp),
            read_as=self.read_as(),
            fingerprint=self.fingerprint(),
        )

    def read_as(self) -> str:
        datum = [f"datum {self.datum:g} m"] if self.datum else []
        return ", ".join(
            [self._file.description, self._file.unit or "m", *datum, *self._words.typed]
        )

    def _headers(self, traces: range) -> LiveHeaders:
        live = [code for codes in self._codes.values() for code in codes]
        return LiveHeaders(self._file, traces, live)

    def _layout(self, shot: int) -> tuple[Array, dict[str, NDArray[np.bool_]]]:
        """A shot's receivers, and which of its traces are of each kind."""
        if stamp(str(self._file.path)) != self._stamp:
            raise self._error("changed while it was being read", "start again")
        parts = [self._headers(part) for part in self._stretches[shot]]
        positions = np.concatenate([_positions(part, "receiver", self._words) for part in parts])
        codes, channels = (np.concatenate([p[word] for p in parts]) for word in ("code", "channel"))
        numbered = np.column_stack([channels, codes, positions])[channels != 0]
        if len(np.unique(numbered, axis=0)) < len(numbered):
            raise self._error(
                f"has traces of shot {shot + 1} twice, with one number (bytes 13-16) and position",
                "keep one of each, or give a repeated shot its own record number (bytes 9-12)",
            )
        rows = {kind: np.isin(codes, own) for kind, own in self._codes.items()}
        first, *others = (positions[chosen] for chosen in rows.values())
        if not all(np.array_equal(first, other) for other in others):
            raise self._error(
                f"has {' and '.join(rows)} at different receivers in shot {shot + 1}",
                "keep or drop all the traces of a receiver together",
            )
        return first, rows

    def _check(self, scan: "_Scan") -> None:
        if not scan.stretches:
            raise self._error(
                "has no live trace of pressure: every code in bytes 29-30 says dead, auxiliary "
                "or a component of motion",
                "set the code to 1 in the traces to use",
            )
        if scan.coordinate_units - {0, segy.LENGTH}:
            raise self._error(
                "gives positions as longitude and latitude (bytes 89-90)",
                "project them to metres from the model's corner",
            )
        if not np.abs([scan.lowest, scan.highest]).max() < _FARTHEST_M:
            raise self._error("has positions that are no lengths", "write or copy it again")
        # A well at x = y = 0 has one offset a shot, and no two receivers at one depth.
        is_well = len(scan.offsets) <= len(scan.stretches) and not scan.shares_depths
        is_well &= scan.has_receiver_depths
        if not (scan.has_receiver_coordinates or is_well):
            raise self._error(
                "gives no receiver positions (bytes 81-88), so it holds no shot gathers",
                "fill in the geometry; a model or an image belongs with --field",
            )
        are_placed = any(x or y for _, x, y, _ in scan.stretches) or scan.offsets_agree
        if len(scan.stretches) > 1 and not are_placed:
            raise self._error(
                "has several shots, but gives no source positions (bytes 73-80)",
                "fill them in; or if all are at 0, fill in the offsets (bytes 37-40)",
            )
        if len(lengths := scan.lengths - {0}) > 1:
            raise self._error(
                f"has traces of {min(lengths)} to {max(lengths)} samples (bytes 115-116)",
                "pad them to one length",
            )

    def _interval_us(self, scan: "_Scan") -> float:
        header = self._file.file_words
        stated = {float(header["interval_us"]), *scan.intervals_us}
        extended = float(header["extended_interval_us"])
        if self._file.revision == 2 and _INTERVALS_US[0] < extended < _INTERVALS_US[1]:
            return extended
        stated = {each for each in stated if _INTERVALS_US[0] < each < _INTERVALS_US[1]}
        # A word of whole microseconds agrees with an exact one if it is that one rounded.
        for exact in [each for each in stated if not each.is_integer()]:
            stated -= {exact // 1, exact // 1 + 1}
        if len(stated) != 1:
            found = f"sample intervals of {min(stated):g} and {max(stated):g} µs" if stated else ""
            raise self._error(
                f"gives {found or 'no sample interval'}",
                "put one interval in the traces' bytes 117-118, and in SEG-Y's 3217-3218",
            )
        return stated.pop()

    def _samples_late(self, scan: "_Scan", recorded: int) -> int:
        """How many samples after the shot the recording began."""
        late = min(scan.delays_ms) / self.interval_ms
        is_plausible = -recorded < late < _LONGEST_DELAY * recorded
        if len(scan.delays_ms) > 1 or not is_plausible or abs(late - round(late)) > _WHOLE_SAMPLE:
            raise self._error(
                "has recording delays (bytes 109-110) that differ, fall between samples, or put "
                "the data far from the time of the shot",
                "shift the traces to start at the time of the shot",
            )
        return round(late)

    def _axes_for(self, ndim: int | None, scan: "_Scan") -> list[int]:
        lowest, highest = scan.lowest[1], scan.highest[1]
        if ndim == 2 and highest - lowest > SAME_LINE_M:
            raise self._error(
                f"has positions from y = {lowest:g} to {highest:g} m, but the grid is 2-D",
                "give a 3-D grid, or put the distance along the line in x",
            )
        is_line = ndim == 2 if ndim else lowest == highest == 0
        return [0, 2] if is_line else [0, 1, 2]

    def _error(self, cause: str, remedy: str) -> InputError:
        return InputError(f"{self._file.path} {cause}", remedy)


class _Scan:
    """What one pass over all the trace headers finds."""

    def __init__(self, words: Words) -> None:
        self._words = words
        self.stretches: dict[tuple[float, ...], list[range]] = {}
        """Each shot's traces, by field record and source position, in the order of the file."""
        self.depths = DepthEvidence(words)
        self.lowest, self.highest = np.full(3, np.inf), np.full(3, -np.inf)
        self.has_receiver_coordinates = self.has_receiver_depths = False
        self.shares_depths = self.is_weighted = False
        self.offsets_agree = True
        """With the positions, to a unit of length."""
        self.offsets: set[int] = set()
        self.lengths: set[int] = set()
        self.intervals_us: set[float] = set()
        self.delays_ms: set[float] = set()
        self.coordinate_units: set[int] = set()

    def add(self, headers: LiveHeaders) -> None:
        numbers = headers.numbers
        if not len(numbers):
            return
        sources, receivers = (_positions(headers, end, self._words) for end in ENDS)
        self.depths.add(headers)
        self.lowest = np.min([self.lowest, sources.min(0), receivers.min(0)], axis=0)
        self.highest = np.max([self.highest, sources.max(0), receivers.max(0)], axis=0)
        self.has_receiver_coordinates |= bool(receivers[:, :2].any())
        self.has_receiver_depths |= any(headers[word].any() for word in _RECEIVER_DEPTHS)
        self.is_weighted |= bool(headers["weighting"].any())
        apart = np.hypot(*(receivers - sources)[:, :2].T) / headers.metres_a_unit
        self.offsets_agree &= bool((abs(abs(headers["offset"].astype(float)) - apart) <= 1).all())
        self.offsets.update(headers["offset"].tolist())
        self.lengths.update(headers["samples"].tolist())
        self.intervals_us.update(headers.intervals_us().tolist())
        self.delays_ms.update(headers.delays_ms().tolist())
        self.coordinate_units.update(headers["coordinate_units"].tolist())
        shots = np.column_stack([headers["field_record"], sources])
        traces = np.column_stack([shots, receivers[:, 2], headers["code"]])
        self.shares_depths |= bool((traces[1:] == traces[:-1]).all(axis=1).any())
        breaks = np.flatnonzero(np.diff(shots, axis=0).any(axis=1) | (np.diff(numbers) > 1)) + 1
        for first, end in zip([0, *breaks], [*breaks, len(numbers)], strict=True):
            stretch = range(int(numbers[first]), int(numbers[end - 1]) + 1)
            self.stretches.setdefault(tuple(shots[first].tolist()), []).append(stretch)


def _positions(headers: LiveHeaders, end: str, words: Words) -> Array:
    """Of the source or the receiver of each trace: x, y and depth."""
    across = [headers.metres(f"{end}_{axis}") for axis in "xy"]
    return np.column_stack([*across, depths(headers, end, words)])


def _named_codes(text: bytes) -> dict[str, tuple[int, ...]]:
    """The kinds of trace that the text header of a file from `seisbench export` lists."""
    line = segy.KIND_LINE.format(code=r"(\d+)", kind=r"(\S{1,80})")
    kinds = {int(code): kind for code, kind in re.findall(line, text.decode(segy.TEXT_ENCODING))}
    return {kind: (code,) for code, kind in kinds.items()}
