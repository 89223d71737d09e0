"""Sources and receivers. Positions are metres from the corner of the physical grid, depth last."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.map_frame import ROUNDING_M, MapFrame
from seisbench.earth.model import Array
from seisbench.earth.stations import Lattice, Scattered, Stations, evenly
from seisbench.errors import InputError
from seisbench.io.position_file import read_positions

_RECEIVER_DEPTH = 2  # spacings
_ON_EDGE = 1e-6  # of the extent: room for a position that was saved as float32
_IN_THE_MODEL = (
    "give metres from its top corner, depth last and positive downwards; for a survey in map "
    "coordinates, give --map-origin and --map-azimuth"
)
_ON_THE_MAP = "that is in metres from its corner, so check --map-origin and --map-azimuth"


def source_position(
    given: Sequence[float] | None, shape: Sequence[int], spacing: Sequence[float]
) -> Array:
    """`given`, or else the centre of the domain, one spacing deep."""
    extent = extent_of(shape, spacing)
    if given is None:
        return np.append(extent[:-1] / 2, spacing[-1])
    if len(given) != len(shape):
        raise InputError(
            f"--source has {len(given)} coordinates but the grid is {len(shape)}-D; "
            "give one an axis, depth last"
        )
    return inside(np.array([given], dtype=np.float64), extent, "--source").ravel()


def shot_positions(
    shots: int | str,
    shape: Sequence[int],
    spacing: Sequence[float],
    frame: MapFrame | None = None,
    depth: float | None = None,
) -> Array:
    """A row for each source of `Case.shots`. `frame` is for a file, and `depth` for a count."""
    extent = extent_of(shape, spacing)
    if isinstance(shots, str):
        return _listed(shots, extent, "shot", frame)
    depth = spacing[-1] if depth is None else depth
    return in_middles(shots, np.zeros(len(shape) - 1), extent[:-1], depth, shape)


def _listed(name: str, extent: Array, what: str, frame: MapFrame | None) -> Array:
    """On a map, even a 2-D line may have northings."""
    positions = read_positions(name, len(extent), what, may_have_y=bool(frame))
    if frame:
        positions = frame.to_model(positions, len(extent), name)
    return inside(positions, extent, name, frame)


def receiver_positions(
    receivers: int | str | None, shape: Sequence[int], spacing: Sequence[float]
) -> Array:
    """A row for each receiver of `Case.receivers`; a lattice runs along y first, then x."""
    return receiver_stations(receivers, shape, spacing).positions()


def receiver_stations(
    receivers: int | str | None,
    shape: Sequence[int],
    spacing: Sequence[float],
    frame: MapFrame | None = None,
    depth: float | None = None,
) -> Stations:
    extent = extent_of(shape, spacing)
    if receivers == "none":
        return Scattered(np.empty((0, len(shape))))
    if isinstance(receivers, str):
        return Scattered(_listed(receivers, extent, "receiver", frame))
    lengths = _line_lengths(receivers or math.prod(shape[:-1]), shape)
    across = evenly(len(lengths), 0, extent[0])[:, None][:, : len(shape) - 2]
    depth = _RECEIVER_DEPTH * spacing[-1] if depth is None else depth
    return Lattice(across, lengths, (0, extent[-2]), depth)


def in_middles(
    count: int, first: Array, last: Array, depth: float, shape: Sequence[float]
) -> Array:
    """Positions that share an area evenly. A shot on the edge would illuminate only half as much.

    `first` and `last` are the area's corners, and `shape` has its proportions.
    """
    lengths, positions = _line_lengths(count, shape), np.empty((count, len(shape)))
    along = {length: _middles(length, first[-1], last[-1]) for length in set(lengths)}
    positions[:, 0] = _middles(len(lengths), first[0], last[0]).repeat(lengths)
    positions[:, -2] = np.concatenate([along[length] for length in lengths])
    positions[:, -1] = depth
    return positions


def ricker(times_ms: Array, f0_hz: float) -> Array:
    """The Ricker wavelet that peaks at 1, one period after time 0."""
    phase = (np.pi * (f0_hz * np.asarray(times_ms, dtype=np.float64) / 1000 - 1)) ** 2
    return np.asarray((1 - 2 * phase) * np.exp(-phase))


def extent_of(shape: Sequence[int], spacing: Sequence[float]) -> Array:
    return np.array([(size - 1.0) * step for size, step in zip(shape, spacing, strict=True)])


def are_inside(positions: Array, extent: Array, frame: MapFrame | None) -> NDArray[np.bool_]:
    room = _ON_EDGE * extent
    if frame:
        room[:-1] += ROUNDING_M
    return np.asarray(((positions >= -room) & (positions <= extent + room)).all(axis=-1))


def inside(positions: Array, extent: Array, origin: str, frame: MapFrame | None = None) -> Array:
    if not (within := are_inside(positions, extent, frame)).all():
        remedy = _ON_THE_MAP if frame else _IN_THE_MODEL
        index = int(within.argmin())
        which = f"position {index + 1} " if len(positions) > 1 else ""
        raise InputError(
            f"{origin}: {which}({', '.join(f'{value:g}' for value in positions[index])}) lies "
            f"outside the model, which spans {' x '.join(f'{size:g}' for size in extent)} m",
            remedy,
        )
    return positions.clip(0, extent)


def _middles(count: int, first: float, last: float) -> Array:
    """The middles of equal stretches."""
    return first + (np.arange(count, dtype=np.float64) + 0.5) * (last - first) / count


def _line_lengths(count: int, shape: Sequence[float]) -> NDArray[np.int64]:
    """How many positions each line along y has, if the lattice's cells are to be nearly square.

    A number of lines within a quarter of the ideal is preferred if it makes them all alike.
    """
    if len(shape) == 2:
        return np.array([count])
    ideal = min(max(math.sqrt(count * shape[0] / shape[1]), 1), count)
    near = range(math.ceil(ideal / 1.25), math.floor(ideal * 1.25) + 1)
    equal = [lines for lines in near if count % lines == 0]
    lines = min(equal, key=lambda lines: abs(lines - ideal), default=round(ideal))
    return np.diff(np.linspace(0, count, lines + 1).round()).astype(np.int64)
