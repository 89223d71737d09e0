"""Stored gathers as SEG-Y: big-endian IEEE floats, by shot or by node, with their geometry."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.band_limited import resampling
from seisbench.earth.model import Array
from seisbench.errors import InputError
from seisbench.gathers.headers import COMPONENT_CODES
from seisbench.gathers.segy_parts import (
    LARGEST_SIGNED,
    case_line,
    file_header,
    finest_unit,
    start_of,
    trace_bytes,
)
from seisbench.gathers.stored import StoredGathers
from seisbench.io.formats import trace_headers as segy
from seisbench.results.documents import Kind
from seisbench.version import __version__

_AS_RECORDED, _BY_RECEIVER = 1, 6
_FIRST_OWN_CODE = 101  # the standard has no code for a stress or a divergence
_SAMPLES_A_PIECE = 2**20
_TITLE = "SYNTHETIC SHOT GATHERS FROM SEISBENCH"
_SCHEME_LINE = "SEISBENCH SCHEME {scheme}"
_POLARITY_LINES = (
    "COMPRESSION AND DOWNWARD MOTION ARE POSITIVE",
    "IN-LINE IS ALONG THE MODEL'S X AXIS, AND CROSS-LINE ALONG ITS Y AXIS",
)

SEGY_EXPORT = Kind("SEG-Y", (start_of(_TITLE),))


def is_export(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(segy.TEXT_BYTES).startswith(SEGY_EXPORT.starts)


def scheme_in(text_header: bytes) -> str | None:
    """The scheme of an export; None for another program's file. The first exports named none."""
    text = text_header.decode(segy.TEXT_ENCODING)
    if named := re.search(_SCHEME_LINE.format(scheme="(devito|physical)"), text):
        return named[1]
    return "devito" if _TITLE in text else None


class SegyExport:
    """The bytes of the file, made a few traces at a time."""

    def __init__(self, gathers: StoredGathers) -> None:
        self._gathers = gathers
        step_us = 1000 * gathers.interval_ms
        # A step that was rounded to float32 is still a whole number of microseconds.
        is_whole = math.isclose(step_us, round(step_us), rel_tol=1e-6)
        self.is_resampled = not is_whole or round(step_us) > LARGEST_SIGNED
        self.interval_us = min(round(step_us) if is_whole else int(step_us), LARGEST_SIGNED)
        if not self.interval_us:
            raise InputError(
                f"the traces are {step_us:.3g} µs a sample, and SEG-Y holds 1 µs at the least",
                "read them from the result file with load_traces",
            )
        self.samples = gathers.samples
        if self.is_resampled:
            # A last sample that no step recorded would make the others ring.
            last = max(0, gathers.samples - 1 - gathers.ends_unrecorded)
            self.samples = int(last * step_us / self.interval_us) + 1
            ratio = self.interval_us / step_us
            self._resampled = resampling(0, ratio, self.samples, gathers.samples, (0, last))
        self.traces_a_shot = gathers.most_receivers * len(gathers.kinds)
        self.is_even = gathers.receiver_counts().min() == gathers.most_receivers
        self.codes = _codes_of(gathers.kinds)
        corners = gathers.bounds().reshape(-1, gathers.sources.shape[1])
        farthest = abs(corners).max()
        if gathers.frame:
            farthest = np.linalg.norm(corners, axis=1).max() + np.abs(gathers.frame.origin).max()
        self._steps_a_metre = finest_unit(farthest)

    def __iter__(self) -> Iterator[bytes]:
        gathers, interval, unit = self._gathers, self.interval_us, self._steps_a_metre
        sorting = _BY_RECEIVER if gathers.is_reciprocal else _AS_RECORDED
        yield file_header(self._lines(), self.samples, interval, self.traces_a_shot, sorting)
        width, written = max(1, _SAMPLES_A_PIECE // self.samples), 0
        for shot, (metres, words) in enumerate(self._headers()):
            for kind, data in gathers.read(shot).items():
                for first in range(0, data.shape[1], width):
                    part = slice(first, first + width)
                    traces = self._resampled(data[:, part]) if self.is_resampled else data[:, part]
                    lengths = {name: values[part] for name, values in metres.items()}
                    own = {name: values[part] for name, values in words.items()}
                    coded = {**own, "code": self.codes[kind]}
                    yield trace_bytes(traces.T, interval, written, lengths, unit, coded)
                    written += traces.shape[1]

    def _headers(self) -> Iterator[tuple[dict[str, Array], dict[str, NDArray[Any]]]]:
        """Each gather's lengths and its other words. They speak of the true sources."""
        gathers, numbers = self._gathers, dict[tuple[float, ...], int]()
        for shot, position in enumerate(gathers.sources):
            sources, receivers = np.broadcast_arrays(position, gathers.receivers(shot))
            records, channels = np.full(len(sources), shot + 1), 1 + np.arange(len(sources))
            if gathers.is_reciprocal:
                sources, receivers, channels = receivers, sources, records
                records = np.array(list(_numbered(sources, numbers)))
            words = {"field_record": records, "source_point": records, "channel": channels}
            words["offset"] = _offsets(sources, receivers)
            if gathers.frame:
                sources, receivers = map(gathers.frame.to_map, (sources, receivers))
            yield _positions(sources, receivers), words

    def _lines(self) -> list[str]:
        gathers, frame = self._gathers, self._gathers.frame
        place = "METRES FROM THE MODEL'S TOP CORNER, WHICH IS AT ELEVATION 0"
        if frame:
            east, north = frame.origin
            place = f"MAP METRES: CORNER AT E {east:.2f} N {north:.2f}, X AT {frame.azimuth:g} DEG"
        return [
            f"{_TITLE} {__version__}, RUN {gathers.record.id}",
            case_line(gathers.record),
            f"{len(gathers)} {'NODES' if gathers.is_reciprocal else 'SHOTS'} OF "
            f"{'' if self.is_even else 'UP TO '}{self.traces_a_shot} TRACES, "
            f"{self.samples} SAMPLES OF {self.interval_us} MICROSECONDS FROM TIME 0",
            place,
            "SHOT 9-12, RECEIVER 13-16, TRACE CODE 29-30, OFFSET 37-40",
            "SOURCE X 73-76, Y 77-80; RECEIVER X 81-84, Y 85-88; SCALAR 71-72",
            "SOURCE DEPTH 49-52, RECEIVER ELEVATION 41-44; SCALAR 69-70",
            *(_POLARITY_LINES if COMPONENT_CODES.keys() & self.codes else ()),
            _SCHEME_LINE.format(scheme=gathers.scheme),
            *(segy.KIND_LINE.format(code=code, kind=kind) for kind, code in self.codes.items()),
        ]


def _codes_of(kinds: Sequence[str]) -> dict[str, int]:
    if COMPONENT_CODES.keys() >= {*kinds}:
        return {kind: COMPONENT_CODES[kind][0] for kind in kinds}
    if len(kinds) == 1:
        return dict.fromkeys(kinds, segy.SEISMIC_DATA)
    return {kind: _FIRST_OWN_CODE + number for number, kind in enumerate(kinds)}


def _numbered(sources: Array, numbers: dict[tuple[float, ...], int]) -> Iterator[int]:
    """A source has one number at all the nodes. One that is fired again there takes another."""
    fired = Counter[tuple[float, ...]]()
    for source in map(tuple, sources.tolist()):
        fired[source] += 1
        yield numbers.setdefault((*source, fired[source]), len(numbers) + 1)


def _positions(sources: Array, receivers: Array) -> dict[str, Array]:
    metres = {
        "source_x": sources[:, 0],
        "source_depth": sources[:, -1],
        "receiver_x": receivers[:, 0],
        "receiver_elevation": -receivers[:, -1],
    }
    if sources.shape[1] == 3:
        metres |= {"source_y": sources[:, 1], "receiver_y": receivers[:, 1]}
    return metres


def _offsets(sources: Array, receivers: Array) -> Array:
    """In whole metres, as no scalar applies to them."""
    apart = (receivers - sources)[:, :-1]
    return np.rint(apart[:, 0] if apart.shape[1] == 1 else np.hypot(*apart.T))
