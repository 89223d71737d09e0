"""An image, a gradient or another field on the model's grid as SEG-Y, sampled in depth."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.map_frame import MapFrame
from seisbench.earth.model import Array
from seisbench.errors import InputError
from seisbench.gathers.segy_parts import (
    LARGEST_SIGNED,
    case_line,
    file_header,
    finest_unit,
    start_of,
    trace_bytes,
)
from seisbench.io.formats import trace_headers as segy
from seisbench.record import Record
from seisbench.results.documents import Kind
from seisbench.results.layout import Field, runs_of_planes
from seisbench.version import __version__

_TITLE = "A FIELD IN DEPTH FROM SEISBENCH"
_STACKED = 4

GRID_EXPORT = Kind("a field in SEG-Y", (start_of(_TITLE),))


class SegyGrid:
    """The bytes of the file, made a few inlines at a time. A 2-D field is a single inline."""

    def __init__(self, record: Record, name: str, field: Field) -> None:
        self._record, self._name, self._field = record, name, field
        self._spacing = record.case.get("spacing") or []
        if list(field.shape) != record.case.get("shape") or len(self._spacing) != len(field.shape):
            raise InputError(
                f"{name} of run {record.id} is not on the model's whole grid", "export it as .npy"
            )
        self._frame = MapFrame.of(record.case) or MapFrame()
        self.in_whole_metres = round(1000 * self._spacing[-1]) > LARGEST_SIGNED
        """Whether the depth step is too long to be stated in millimetres."""
        step = round(self._spacing[-1] * (1 if self.in_whole_metres else 1000))
        self._interval = min(max(step, 1), LARGEST_SIGNED)
        corners = itertools.product(*((0, size - 1) for size in field.shape[:-1]))
        self._steps_a_metre = finest_unit(abs(self._on_map(np.array(list(corners)))).max())

    def __iter__(self) -> Iterator[bytes]:
        *surface, samples = self._field.shape
        yield file_header(self._lines(), samples, self._interval, 1, _STACKED)
        each, unit = math.prod(surface[1:]), self._steps_a_metre
        for planes in runs_of_planes(self._field):
            traces = np.arange(planes.start * each, planes.stop * each)
            points = np.column_stack(np.unravel_index(traces, surface))
            east, north = self._on_map(points).T
            words = {
                "cdp": traces + 1,
                "inline": points[:, 0] + 1 if len(surface) == 2 else 1,
                "crossline": points[:, -1] + 1,
                "code": segy.SEISMIC_DATA,
            }
            data = self._field[planes].reshape(-1, samples)
            metres = {"cdp_x": east, "cdp_y": north}
            yield trace_bytes(data, self._interval, int(traces[0]), metres, unit, words)

    def _on_map(self, points: NDArray[np.intp]) -> Array:
        """Rows of easting and northing, from rows of indices along x [and y]."""
        positions = np.pad(points * self._spacing[:-1], [(0, 0), (0, 1)])
        return self._frame.to_map(positions)[:, :2]

    def _lines(self) -> list[str]:
        counts = "X, CROSSLINE 193-196 COUNTS Y"
        if len(self._spacing) == 2:
            counts = "ONE LINE, CROSSLINE 193-196 COUNTS X"
        unit = "WHOLE METRES" if self.in_whole_metres else "MILLIMETRES"
        return [
            f"{_TITLE} {__version__}, RUN {self._record.id}",
            f"FIELD {self._name}",
            case_line(self._record),
            f"SAMPLES RUN DOWN FROM THE MODEL'S TOP; THEIR INTERVAL IS IN {unit}",
            f"INLINE 189-192 COUNTS {counts}",
            "CDP 21-24; ITS X 181-184, Y 185-188, IN METRES; SCALAR 71-72",
            segy.SPACING_LINE.format(steps=" ".join(f"{step:.12g}" for step in self._spacing)),
        ]
