"""Shot gathers from SEG-Y. A shot is the traces that share a field record and a source position."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.formats import trace_headers as segy
from seisbench.earth.formats.segy import encoding, open_traces
from seisbench.earth.input_file import checksum, reading, stamp
from seisbench.earth.model import Array
from seisbench.errors import InputError
from seisbench.gathers.gathers import Gathers
from seisbench.record import InputFile

_TRACES_A_SCAN = 2**14
_METRES_A_FOOT = 0.3048
_PRESSURE_CODES = (0, segy.SEISMIC_DATA, 11)  # unknown, seismic data, pressure sensor
_SAME_LINE_M = 0.01
_LONGEST_DELAY = 100  # times the length of a trace
_INTERVALS_US = (1e-6, 1e9)  # Beyond these, the bytes of the extended interval hold something else.


class SegyGathers(Gathers):
    """Only the sources, and where each shot's traces lie in the file, are held in memory."""

    def __init__(self, path: str, ndim: int | None) -> None:
        self.path, self._file = path, stamp(path)
        with reading(self._file.path, "SEG-Y"):
            try:
                self._endian, self._sample_type = encoding(self._file.path)
            except InputError:
                raise self._error(
                    "is not SEG-Y, or has an unknown sample format in bytes 3225-3226",
                    "name SEG-Y with IBM or IEEE floats, a .h5 result file or a folder of results",
                ) from None
            order = ">" if self._endian == "big" else "<"
            layout = segy.header_type(segy.FILE_WORDS, segy.FILE_HEADER_BYTES, order)
            (header,) = np.fromfile(self._file.path, layout, count=1)
        self._unit = _METRES_A_FOOT if header["measurement_system"] == segy.FEET else 1.0
        self._codes = _named_codes(header["text"]) or {"rec": _PRESSURE_CODES}
        self.kinds = tuple(self._codes)
        with self._open() as file:
            scan = _Scan()
            for start in range(0, file.tracecount, _TRACES_A_SCAN):
                scan.add(self._headers(file, slice(start, start + _TRACES_A_SCAN)))
            recorded = len(file.samples)
        if not recorded:
            raise self._error("has traces without samples", "put their number in bytes 3221-3222")
        self._check(scan)
        self.interval_ms = self._interval_us(header, scan) / 1000
        self._late = self._samples_late(scan, recorded)
        self.samples = recorded + self._late
        self._axes = self._axes_for(ndim, scan)
        self.sources = np.array([shot[1:] for shot in scan.stretches])[:, self._axes]
        self._stretches = list(scan.stretches.values())
        """For each shot, the stretches of consecutive traces that belong to it."""
        self.most_receivers = max(
            sum(part.stop - part.start for part in shot) for shot in self._stretches
        ) // len(self.kinds)

    def receivers(self, shot: int) -> Array:
        with self._open() as file:
            return self._layout(file, shot)[0][:, self._axes]

    def read(self, shot: int) -> dict[str, NDArray[Any]]:
        with self._open() as file:
            _, rows = self._layout(file, shot)
            traces = np.concatenate([file.trace.raw[part] for part in self._stretches[shot]])
        if not np.isfinite(traces).all():
            raise self._error(
                f"has samples that are not finite in shot {shot + 1}",
                "mark those traces as dead, with code 2 in bytes 29-30",
            )
        traces = traces.astype(np.promote_types(traces.dtype, np.float32), copy=False)
        if self._late:
            traces = np.pad(traces[:, max(0, -self._late) :], [(0, 0), (max(0, self._late), 0)])
        return {kind: np.ascontiguousarray(traces[chosen].T) for kind, chosen in rows.items()}

    def input_file(self) -> InputFile:
        unit = "m" if self._unit == 1 else "ft"
        read_as = f"SEG-Y, {self._endian}-endian {self._sample_type}, {unit}"
        return InputFile(path=str(self._file.path), sha256=checksum(self._file), read_as=read_as)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        if stamp(str(self._file.path)) != self._file:
            raise self._error("changed while it was being read", "start again")
        with reading(self._file.path, "SEG-Y"), open_traces(self._file.path, self._endian) as file:
            yield file

    def _headers(self, file: Any, traces: slice) -> "_Headers":
        live = [code for codes in self._codes.values() for code in codes]
        return _Headers(file, traces, self._unit, live)

    def _layout(self, file: Any, shot: int) -> tuple[Array, dict[str, NDArray[np.bool_]]]:
        """A shot's receivers, and which of its traces are of each kind."""
        parts = [self._headers(file, part) for part in self._stretches[shot]]
        positions = np.concatenate([part.receivers() for part in parts])
        codes = np.concatenate([part["code"] for part in parts])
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
        if not scan.has_receivers:
            raise self._error(
                "gives no receiver positions (bytes 41-44 and 81-88), so it holds no shot gathers",
                "fill in the geometry; a model or an image belongs with --field",
            )
        if scan.lowest[2] < 0:
            raise self._error(
                f"puts sources or receivers up to {-scan.lowest[2]:g} m above the model's top, "
                "which is at elevation 0",
                "give receivers a negative elevation (bytes 41-44), and sources a positive depth "
                "(49-52) below their surface elevation (45-48)",
            )

    def _interval_us(self, header: np.void, scan: "_Scan") -> float:
        extended = float(header["extended_interval_us"])
        if header["revision"] == 2 and _INTERVALS_US[0] < extended < _INTERVALS_US[1]:
            return extended
        stated = sorted({int(header["interval_us"]), *scan.intervals_us} - {0})
        if len(stated) != 1:
            found = f"sample intervals of {stated[0]} and {stated[-1]} µs" if stated else ""
            raise self._error(
                f"gives {found or 'no sample interval'}",
                "put one interval in the file's bytes 3217-3218 and the traces' 117-118",
            )
        return float(stated[0])

    def _samples_late(self, scan: "_Scan", recorded: int) -> int:
        """How many samples after the shot the recording began."""
        late = min(scan.delays_ms) / self.interval_ms
        is_plausible = -recorded < late < _LONGEST_DELAY * recorded
        if len(scan.delays_ms) > 1 or abs(late - round(late)) > 1e-6 or not is_plausible:
            raise self._error(
                "has recording delays (bytes 109-110) that differ, fall between samples, or put "
                "the data far from the time of the shot",
                "shift the traces to start at the time of the shot",
            )
        return round(late)

    def _axes_for(self, ndim: int | None, scan: "_Scan") -> list[int]:
        lowest, highest = scan.lowest[1], scan.highest[1]
        if ndim == 2 and highest - lowest > _SAME_LINE_M:
            raise self._error(
                f"has positions from y = {lowest:g} to {highest:g} m, but the grid is 2-D",
                "give a 3-D grid, or put the distance along the line in x",
            )
        is_line = ndim == 2 if ndim else lowest == highest == 0
        return [0, 2] if is_line else [0, 1, 2]

    def _error(self, cause: str, remedy: str) -> InputError:
        return InputError(f"{self._file.path} {cause}", remedy)


class _Headers:
    """The header words of the live traces among some consecutive traces of a file."""

    def __init__(self, file: Any, traces: slice, unit: float, live_codes: list[int]) -> None:
        self._file, self._traces, self._unit = file, traces, unit
        self._live = np.flatnonzero(np.isin(self._word("code"), live_codes))
        self.numbers = traces.start + self._live

    def __getitem__(self, word: str) -> NDArray[np.int64]:
        return self._word(word)[self._live]

    def sources(self) -> Array:
        depth = self["source_depth"] - self["source_surface_elevation"]
        return self._metres(self["source_x"], self["source_y"], depth)

    def receivers(self) -> Array:
        return self._metres(self["receiver_x"], self["receiver_y"], -self["receiver_elevation"])

    def _metres(self, x: NDArray[np.int64], y: NDArray[np.int64], z: NDArray[np.int64]) -> Array:
        across, down = self["coordinate_scalar"], self["elevation_scalar"]
        return self._unit * np.stack([_scaled(x, across), _scaled(y, across), _scaled(z, down)], 1)

    def _word(self, word: str) -> NDArray[np.int64]:
        first_byte, kind = segy.TRACE_WORDS[word]
        # segyio takes every word for signed, so an unsigned one is cast back.
        return np.array(self._file.attributes(first_byte)[self._traces].astype(kind), np.int64)


class _Scan:
    """What one pass over all the trace headers finds."""

    def __init__(self) -> None:
        self.stretches: dict[tuple[float, ...], list[slice]] = {}
        """Each shot's traces, by field record and source position, in the order of the file."""
        self.lowest, self.highest = np.full(3, np.inf), np.full(3, -np.inf)
        self.has_receivers = False
        self.intervals_us: set[int] = set()
        self.delays_ms: set[float] = set()
        self.coordinate_units: set[int] = set()

    def add(self, headers: _Headers) -> None:
        numbers = headers.numbers
        if not len(numbers):
            return
        sources, receivers = headers.sources(), headers.receivers()
        self.lowest = np.min([self.lowest, sources.min(0), receivers.min(0)], axis=0)
        self.highest = np.max([self.highest, sources.max(0), receivers.max(0)], axis=0)
        self.has_receivers |= bool(receivers.any())
        self.intervals_us |= set(headers["interval_us"].tolist())
        self.delays_ms |= set(_scaled(headers["delay_ms"], headers["time_scalar"]).tolist())
        self.coordinate_units |= set(headers["coordinate_units"].tolist())
        shots = np.column_stack([headers["field_record"], sources])
        breaks = np.flatnonzero(np.diff(shots, axis=0).any(axis=1) | (np.diff(numbers) > 1)) + 1
        for first, end in zip([0, *breaks], [*breaks, len(numbers)], strict=True):
            stretch = slice(int(numbers[first]), int(numbers[end - 1]) + 1)
            self.stretches.setdefault(tuple(shots[first].tolist()), []).append(stretch)


def _scaled(words: NDArray[np.int64], scalars: NDArray[np.int64]) -> Array:
    """A positive scalar multiplies, a negative one divides, and 0 stands for 1."""
    return np.asarray(words * np.maximum(scalars, 1) / np.maximum(-scalars, 1), np.float64)


def _named_codes(text: bytes) -> dict[str, tuple[int, ...]]:
    """The kinds of trace that the text header of a file from `seisbench export` lists."""
    line = segy.KIND_LINE.format(code=r"(\d+)", kind=r"(\S{1,80})")
    kinds = {int(code): kind for code, kind in re.findall(line, text.decode(segy.TEXT_ENCODING))}
    return {kind: (code,) for code, kind in kinds.items()}
