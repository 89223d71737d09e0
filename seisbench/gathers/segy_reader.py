"""Shot gathers from one file of SEG-Y or Seismic Unix.

A shot is the traces that share a field record and a source position. A node gather is those
that share a receiver position.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.geometry import Indices
from seisbench.earth.model import Array
from seisbench.errors import InputError
from seisbench.gathers.gathers import Gathers, Request, ShotFile, check_on_one_line
from seisbench.gathers.headers import (
    COMPONENT_CODES,
    ENDS,
    DepthEvidence,
    LiveHeaders,
    Words,
    positions_of,
)
from seisbench.io.formats import trace_headers as segy
from seisbench.io.formats.trace_file import open_traces
from seisbench.io.input_file import checksum, stamp
from seisbench.record import InputFile

OTHERWISE = "name a .h5 result file or a folder"
_TRACES_A_SCAN = 2**11
_REVERSED_UNDER = {1: ("p",), 2: ("vz",)}
"""By polarity code: compression and upward motion are negative under 1, positive under 2."""
_RECEIVER_DEPTHS = "receiver_elevation", "receiver_depth"
_LONGEST_DELAY = 100  # times the length of a trace
_INTERVALS_US = (1e-6, 1e9)  # Beyond these, the bytes of an extended interval hold something else.
_WHOLE_SAMPLE = 1e-3  # Seismic Unix holds a delay in float32.
_FARTHEST_M = 1e15


class SegyGathers(Gathers):
    """Only the sources, and where each shot's traces lie in the file, are held in memory."""

    def __init__(self, path: Path, words: Words, request: Request, named: Path) -> None:
        """`named` is the file or the folder that the user gave `words` to."""
        self._stamp, self._words, self._frame = stamp(str(path)), words, request.frame
        self.path, self.is_reciprocal = words.after(path), request.by_node
        self._file = open_traces(path, otherwise=OTHERWISE)
        listed = _named_codes(self._file.file_words["text"])
        self._codes = listed or _standard_codes(request.components, words)
        scan, every = _Scan(words, request.by_node), range(self._file.count)
        with np.errstate(all="ignore"):  # Rubbish in a floating-point word is refused below.
            for start in every[::_TRACES_A_SCAN]:
                scan.add(self._headers([every[start : start + _TRACES_A_SCAN]]))
        self._check(scan)
        scan.depths.refuse_doubts(self._file.path, named)
        self.kinds = tuple(k for k, own in self._codes.items() if listed or scan.codes & {*own})
        self._reversed = self._kinds_to_reverse()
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
        self._ndim = self._ndim_for(request.ndim, scan)
        self.line_y = float(scan.lowest[1]) if self._ndim == 2 and not self._frame else None
        self.sources = self._in_model(np.array([key[1:] for key in scan.gathers]))
        owners, *ends = np.concatenate(scan.stretches, axis=1)
        self._stretches = np.column_stack(ends)[np.argsort(owners, kind="stable")]
        """Each stretch of consecutive traces, as its start and stop, one gather after another."""
        self._firsts = np.append(0, np.bincount(owners).cumsum())

    def receivers(self, shot: int) -> Array:
        return self._in_model(self._layout(shot)[0])

    def read(self, shot: int) -> dict[str, NDArray[Any]]:
        _, rows = self._layout(shot)
        stretches = self._stretches_of(shot)
        traces = np.concatenate([self._file.traces(part.start, part.stop) for part in stretches])
        traces = traces.astype(np.promote_types(traces.dtype, np.float32), copy=False)
        if self._is_weighted:
            powers = self._headers(stretches)["weighting"].astype(int)
            with np.errstate(over="ignore"):
                traces = np.ldexp(traces, -powers[:, None])
        if not np.isfinite(traces).all():
            raise self._error(
                f"has samples that are not finite in shot {shot + 1}",
                "mark those traces as dead, with code 2 in bytes 29-30",
            )
        if self._late:
            traces = np.pad(traces[:, max(0, -self._late) :], [(0, 0), (max(0, self._late), 0)])
        for kind in self._reversed:
            traces[rows[kind]] *= -1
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
        signs = [f"{kind} reversed" for kind in self._reversed]
        unit = self._file.unit or "m"
        return ", ".join([self._file.description, unit, *datum, *self._words.typed, *signs])

    def _kinds_to_reverse(self) -> list[str]:
        names = self._words.reversed
        if names is None:
            names = _REVERSED_UNDER.get(int(self._file.file_words["polarity"]), ())
        kinds = ShotFile(self, self._words.kind).kinds
        if unread := {*(self._words.reversed or ())} - {*kinds, "none"}:
            raise self._error(
                f"is not read for {min(unread)}, so that cannot be reversed",
                f"give --record {min(unread)}, or drop the word",
            )
        return [own for name, own in kinds.items() if name in names]

    def _in_model(self, positions: Array) -> Array:
        if self._frame:
            return self._frame.to_model(positions, self._ndim, str(self._file.path))
        return positions if self._ndim == 3 else positions[:, [0, 2]]

    def _stretches_of(self, shot: int) -> list[range]:
        own = self._stretches[self._firsts[shot] : self._firsts[shot + 1]]
        return [range(*ends) for ends in own.tolist()]

    def _headers(self, stretches: Sequence[range]) -> LiveHeaders:
        live = [code for codes in self._codes.values() for code in codes]
        return LiveHeaders(self._file, stretches, live)

    def _layout(self, shot: int) -> tuple[Array, dict[str, Indices]]:
        """A gather's receivers, and for each kind, which of its traces is at each of them."""
        if stamp(str(self._file.path)) != self._stamp:
            raise self._error("changed while it was being read", "start again")
        headers = self._headers(self._stretches_of(shot))
        end, number = ("source", "field_record") if self.is_reciprocal else ("receiver", "channel")
        gather = f"{'node' if self.is_reciprocal else 'shot'} {shot + 1}"
        positions, codes = positions_of(headers, end, self._words), headers["code"]
        numbered = np.column_stack([headers[number], codes, positions])[headers[number] != 0]
        if len(np.unique(numbered, axis=0)) < len(numbered):
            place = "bytes 9-12" if self.is_reciprocal else "bytes 13-16"
            raise self._error(
                f"has traces of {gather} twice, with one number ({place}) and position",
                "keep one of each, or give a repeated shot its own record number (bytes 9-12)",
            )
        rows = {kind: np.flatnonzero(np.isin(codes, self._codes[kind])) for kind in self.kinds}
        first = positions[rows[self.kinds[0]]]
        for kind in self.kinds[1:]:
            if len(own := rows[kind]) == len(first):  # Components may be sorted in different ways.
                rows[kind] = own[np.lexsort(positions[own].T)][np.argsort(np.lexsort(first.T))]
            if not np.array_equal(first, positions[rows[kind]]):
                raise self._error(
                    f"has {self.kinds[0]} and {kind} at different {end}s in {gather}",
                    "keep or drop all the traces of a receiver together",
                )
        return first, rows

    def _check(self, scan: "_Scan") -> None:
        if not scan.gathers and "rec" in self._codes:
            raise self._error(
                "has no live trace of pressure: every code in bytes 29-30 says dead, auxiliary "
                "or a component of motion",
                "set the code to 1 in the traces to use, or name their components with --record",
            )
        if not scan.gathers:
            codes = (f"{own[0]} for {kind}" for kind, own in self._codes.items())
            raise self._error(
                f"has no live trace of {' or '.join(self._codes)}",
                f"put {' and '.join(codes)} in bytes 29-30, or say what its ordinary traces are, "
                "as in PATH:as=vz",
            )
        if scan.coordinate_units - {0, segy.LENGTH}:
            raise self._error(
                "gives positions as longitude and latitude (bytes 89-90)",
                "project them to metres",
            )
        if not np.abs([scan.lowest, scan.highest]).max() < _FARTHEST_M:
            raise self._error("has positions that are no lengths", "write or copy it again")
        # A well at x = y = 0 has one offset a shot, and no two receivers at one depth.
        is_well = len(scan.offsets) <= len(scan.gathers) and not scan.shares_depths
        is_well &= scan.has_receiver_depths
        if not (scan.has_receiver_coordinates or is_well):
            raise self._error(
                "gives no receiver positions (bytes 81-88), so it holds no shot gathers",
                "fill in the geometry; a model or an image belongs with --field",
            )
        if len(scan.gathers) > 1 and not (scan.has_source_coordinates or scan.offsets_agree):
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

    def _ndim_for(self, ndim: int | None, scan: "_Scan") -> int:
        lowest, highest = scan.lowest[1], scan.highest[1]
        if ndim == 2 and not self._frame:
            check_on_one_line(lowest, highest, str(self._file.path))
        return ndim or (2 if lowest == highest == 0 else 3)

    def _error(self, cause: str, remedy: str) -> InputError:
        return InputError(f"{self._file.path} {cause}", remedy)


class _Scan:
    """What one pass over all the trace headers finds."""

    def __init__(self, words: Words, by_node: bool) -> None:
        self._words, self._by_node = words, by_node
        self.gathers: dict[tuple[float, ...], int] = {}
        """Their numbers in the order of the file, by field record and position."""
        self.stretches: list[Indices] = []
        """Rows of each stretch's gather, first trace and end."""
        self.codes: set[int] = set()
        self.depths = DepthEvidence(words)
        self.lowest, self.highest = np.full(3, np.inf), np.full(3, -np.inf)
        self.has_source_coordinates = self.has_receiver_coordinates = False
        self.has_receiver_depths = self.shares_depths = self.is_weighted = False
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
        sources, receivers = (positions_of(headers, end, self._words) for end in ENDS)
        self.depths.add(headers)
        self.lowest = np.min([self.lowest, sources.min(0), receivers.min(0)], axis=0)
        self.highest = np.max([self.highest, sources.max(0), receivers.max(0)], axis=0)
        self.has_source_coordinates |= bool(sources[:, :2].any())
        self.has_receiver_coordinates |= bool(receivers[:, :2].any())
        self.has_receiver_depths |= any(headers[word].any() for word in _RECEIVER_DEPTHS)
        self.is_weighted |= bool(headers["weighting"].any())
        apart = np.hypot(*(receivers - sources)[:, :2].T) / headers.metres_a_unit
        self.offsets_agree &= bool((abs(abs(headers["offset"].astype(float)) - apart) <= 1).all())
        self.codes.update(headers["code"].tolist())
        self.offsets.update(headers["offset"].tolist())
        self.lengths.update(headers["samples"].tolist())
        self.intervals_us.update(headers.intervals_us().tolist())
        self.delays_ms.update(headers.delays_ms().tolist())
        self.coordinate_units.update(headers["coordinate_units"].tolist())
        shots = np.column_stack([headers["field_record"], sources])
        traces = np.column_stack([shots, receivers[:, 2], headers["code"]])
        self.shares_depths |= bool((traces[1:] == traces[:-1]).all(axis=1).any())
        keys = np.column_stack([np.zeros(len(numbers)), receivers]) if self._by_node else shots
        breaks = np.flatnonzero(np.diff(keys, axis=0).any(axis=1) | (np.diff(numbers) > 1)) + 1
        firsts, lasts = np.append(0, breaks), np.append(breaks, len(numbers)) - 1
        known = self.gathers
        owners = [known.setdefault(tuple(key), len(known)) for key in keys[firsts].tolist()]
        self.stretches.append(np.array([owners, numbers[firsts], numbers[lasts] + 1]))


def _standard_codes(components: Sequence[str], words: Words) -> dict[str, tuple[int, ...]]:
    """A file whose kind the user names may have it under the code of an ordinary trace."""
    if not components:
        return {"rec": COMPONENT_CODES["p"]}
    wanted = ("p", words.kind) if words.kind else components
    return {kind: codes for kind, codes in COMPONENT_CODES.items() if kind in wanted}


def _named_codes(text: bytes) -> dict[str, tuple[int, ...]]:
    """The kinds of trace that the text header of a file from `seisbench export` lists."""
    line = segy.KIND_LINE.format(code=r"(\d+)", kind=r"(\S{1,80})")
    kinds = {int(code): kind for code, kind in re.findall(line, text.decode(segy.TEXT_ENCODING))}
    return {kind: (code,) for code, kind in kinds.items()}
