"""What `--geometry` reads: a table of traces, SPS, or the headers of gathers."""

from functools import lru_cache

import numpy as np

from seisbench.earth.geometry import FixedSpread, Geometry, ListedSpreads, runs_of
from seisbench.earth.model import Array
from seisbench.earth.stations import Scattered
from seisbench.gathers import holds_gathers, open_gathers
from seisbench.gathers.gathers import Request, check_on_one_line
from seisbench.gathers.headers import COMPONENT_CODES, read_words
from seisbench.gathers.sps import is_sps, read_sps
from seisbench.io.input_file import Stamp, absolute, split_words, stamp
from seisbench.io.trace_table import numbered, read_traces


def open_geometry(name: str, request: Request) -> Geometry:
    """`name` is FILE[:WORDS]."""
    path, typed = split_words(name)
    if absolute(path).is_dir() or holds_gathers(stamp(path).path):
        return open_gathers(name, **request._replace(components=tuple(COMPONENT_CODES))._asdict())
    file = stamp(path)
    if is_sps(file.path):
        sources, stations, runs = read_sps(file.path, read_words(file.path, typed))
        return _simplest(ListedSpreads(*_in_model(sources, stations, request, file), runs), request)
    return _from_table(file, tuple(typed), request)


@lru_cache(maxsize=1)  # The cases of a campaign share it, and text is slow to read.
def _from_table(file: Stamp, typed: tuple[str, ...], request: Request) -> Geometry:
    assert request.ndim
    table = read_traces(file, list(typed), request.ndim)
    stations, firsts = numbered(table.receivers)
    order = np.argsort(table.shots, kind="stable")
    placed = _in_model(table.sources, table.receivers[firsts], request, file)
    return _simplest(ListedSpreads(*placed, runs_of(table.shots[order], stations[order])), request)


def _in_model(
    sources: Array, stations: Array, request: Request, file: Stamp
) -> tuple[Array, Array]:
    positions = np.concatenate([sources, stations])
    if request.frame:
        positions = request.frame.to_model(positions, request.ndim or 3, str(file.path))
    elif request.ndim == 2 and positions.shape[1] == 3:
        check_on_one_line(positions[:, 1].min(), positions[:, 1].max(), str(file.path))
        positions = positions[:, [0, 2]]
    return positions[: len(sources)], positions[len(sources) :]


def _simplest(listed: ListedSpreads, request: Request) -> Geometry:
    """A fixed spread is planned without a pass over its shots."""
    if request.by_node:
        listed = listed.by_receiver()
    if listed.shares_receivers:
        return FixedSpread(listed.sources, Scattered(listed.receivers(0)), listed.is_reciprocal)
    return listed
