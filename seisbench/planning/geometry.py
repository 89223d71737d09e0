"""Which shots a survey runs, and with which receivers: from its keys, a file or its data."""

import dataclasses
from typing import Any

import numpy as np

from seisbench.case import Case, flag
from seisbench.earth.acquisition import (
    are_inside,
    extent_of,
    inside,
    receiver_stations,
    shot_positions,
)
from seisbench.earth.geometry import FixedSpread, Geometry, Indices, Selection
from seisbench.earth.map_frame import MapFrame
from seisbench.earth.model import Array
from seisbench.errors import InputError, UnsupportedError
from seisbench.gathers.gathers import Gathers, Request
from seisbench.gathers.geometry_file import open_geometry
from seisbench.io.input_file import absolute
from seisbench.planning.cautions import check_sources, receiver_cautions
from seisbench.planning.simulation import Simulation
from seisbench.planning.spreads import LAYOUT_KEYS, LaidOut, given, lay_out
from seisbench.planning.support import LARGEST_COUNTS
from seisbench.planning.windows import fair_sample
from seisbench.text import counted

_SAME_PLACE_M = 0.5  # SEG-Y often holds whole metres
_ONE_NODE_M = 1.0
_MOST_TRACES_CHECKED = 10**7


def with_geometry(shot: Simulation, observed: Gathers | None = None) -> Simulation:
    """With the survey's shots, and with a case that gives the same ones again."""
    files = [key for key in ("shots", "receivers", "geometry") if _names_file(shot.case, key)]
    shot = shot.changed(**{key: str(absolute(getattr(shot.case, key))) for key in files})
    case, extent = shot.case, extent_of(*shot.own_grid)
    if observed:
        found, origin = _recorded(shot, observed), observed.path
    elif case.geometry:
        found, origin = _listed(shot, case.geometry), case.geometry
    else:
        found, origin = lay_out(shot), f"--spread {case.spread or 'fixed'}"

    every = found.geometry.within(case.max_offset) if case.max_offset else found.geometry
    live, of_silent_shots = _with_receivers(every, case)
    whole = geometry = Selection(every, live, extent)
    keys: dict[str, Any] = dict(found.keys)
    if found.is_sampled:
        chosen = _choose(whole, shot, origin)
        keys["shots"] = case.shots or len(chosen)
        if not np.array_equal(chosen, np.arange(len(whole))):
            geometry = whole.part(chosen)
    if case.only_shots:
        if (last := case.only_shots[-1]) > len(geometry):
            shots = counted(len(geometry), "shot")
            raise InputError(f"--only-shots has {last}, in a survey of {shots}", "count from 1")
        geometry = geometry.part(np.array(case.only_shots) - 1)
    _check_inside(every, geometry.shots, extent, origin, MapFrame.of(vars(case)))
    check_sources(shot, geometry.sources, _origin_of(case, "shots", origin))
    deaf = _surface_cautions(shot, geometry, _origin_of(case, "receivers", origin))
    are_regrouped = whole.is_reciprocal and (observed or case.geometry)
    twins = _twin_nodes(whole.sources, origin) if are_regrouped else []
    if observed:
        if case.geometry:
            _check_listed_too(shot, geometry, case.geometry, origin)
        _check_asked_receivers(shot, geometry, observed)
        keys["receivers"] = geometry.most_receivers
    return dataclasses.replace(
        shot.changed(**keys),
        geometry=geometry,
        whole_geometry=whole,
        shots=len(geometry),
        receiver_count=geometry.most_receivers,
        warnings=(*shot.warnings, *found.warnings, *of_silent_shots, *deaf, *twins),
    )


def _twin_nodes(nodes: Array, origin: str) -> list[str]:
    """Headers that follow the tide, or each shot's own fix, make many nodes of one."""
    from scipy.spatial import KDTree

    apart, _ = KDTree(nodes).query(nodes, k=[2])
    if not (twins := np.sum(apart <= _ONE_NODE_M)):
        return []
    return [
        f"{twins:,} of the {len(nodes):,} nodes in {origin} lie within {_ONE_NODE_M:g} m of "
        "another, and each costs a run; if they are one node, give all its traces one position"
    ]


def _names_file(case: Case, key: str) -> bool:
    return isinstance(getattr(case, key), str)


def _origin_of(case: Case, key: str, otherwise: str) -> str:
    return getattr(case, key) if _names_file(case, key) and not case.observed else otherwise


def request_of(shot: Simulation) -> Request:
    case = shot.case
    frame, by_node = MapFrame.of(vars(case)), case.spread == "nodes"
    return Request(shot.setting.ndim, frame, by_node, case.record or ())


def _listed(shot: Simulation, file: str) -> LaidOut:
    case = shot.case
    for key in given(case, (*LAYOUT_KEYS, "receivers")):
        raise UnsupportedError(
            f"--geometry gives all the positions, so {flag(key)} has no use", "drop one of them"
        )
    geometry = open_geometry(file, request_of(shot))
    keys = {"geometry": geometry.places[0]} if isinstance(geometry, Gathers) else {}
    return LaidOut(geometry, keys, is_sampled=True)


def _recorded(shot: Simulation, observed: Gathers) -> LaidOut:
    """The command that modelled some data may be given again with them, and so have unused keys."""
    unused, warnings = given(shot.case, LAYOUT_KEYS), []
    if unused:
        flags = " and ".join(map(flag, unused))
        warnings.append(f"the positions are those of {observed.path}, which leaves {flags} unused")
    keys = dict.fromkeys([*unused, "geometry"]) | {"observed": observed.places}
    return LaidOut(observed, keys, is_sampled=True, warnings=tuple(warnings))


def _with_receivers(geometry: Geometry, case: Case) -> tuple[Indices, list[str]]:
    """The shots that `--max-offset` has left any."""
    live = np.flatnonzero(geometry.receiver_counts())
    if len(live) == len(geometry):
        return live, []
    within = f"within --max-offset {case.max_offset:g}"
    if not len(live):
        raise InputError(f"no shot has a receiver {within}", "raise it; it is in metres")
    silent = f"{len(geometry) - len(live):,} of {len(geometry):,} shots"
    return live, [f"left out {silent}, for want of a receiver {within}"]


def _choose(whole: Geometry, shot: Simulation, origin: str) -> Indices:
    shots = shot.case.shots
    if isinstance(shots, str):
        frame = MapFrame.of(vars(shot.case))
        positions = shot_positions(shots, *shot.own_grid, frame)
        return _shots_at(whole, positions, origin, shots)
    count = shots or len(whole)
    if count > len(whole):
        raise InputError(
            f"{origin} holds {counted(len(whole), 'shot')}, not {count:,}",
            "leave --shots out, or lower it",
        )
    if count > (most := LARGEST_COUNTS["shots"]):
        raise InputError(
            f"{origin} has {count:,} shots, and the limit is {most:,}",
            "run a sample with --shots, and project the cost of them all with --total-shots",
        )
    return np.arange(count) if count == len(whole) else fair_sample(whole, count, shot.case)


def _shots_at(whole: Geometry, positions: Array, origin: str, file: str) -> Indices:
    """The shot at each position. A position that is listed again takes another there."""
    free, chosen = whole.sources.copy(), []
    for number, position in enumerate(positions, 1):
        apart = abs(free - position).max(axis=1)
        if apart.min() > _SAME_PLACE_M:
            place = ", ".join(f"{value:g}" for value in position)
            raise InputError(
                f"{origin} has no gather for shot {number} of {file}, at ({place})",
                "list only shots that it holds, or leave --shots out",
            )
        chosen.append(apart.argmin())
        free[chosen[-1]] = np.inf
    return np.array(chosen)


def _check_inside(
    geometry: Geometry, shots: Indices, extent: Array, origin: str, frame: MapFrame | None
) -> None:
    ends = ("nodes", "sources") if geometry.is_reciprocal else ("sources", "receivers")
    inside(geometry.sources[shots], extent, f"the {ends[0]} in {origin}", frame)
    for shot in shots[~are_inside(geometry.outline.boxes[shots], extent, frame).all(axis=1)]:
        whose = f"{'node' if geometry.is_reciprocal else 'shot'} {shot + 1}"
        inside(geometry.receivers(shot), extent, f"the {ends[1]} of {whose} in {origin}", frame)


def _surface_cautions(shot: Simulation, geometry: Geometry, origin: str) -> list[str]:
    """Of a large survey, only the shots with the shallowest and the deepest receivers count."""
    shallowest, deepest = geometry.outline.boxes[..., -1].T
    if shallowest.min() > 0:
        return []
    shots = [0] if geometry.shares_receivers else list(range(len(geometry)))
    if len(shots) > 1 and geometry.receiver_counts().sum() > _MOST_TRACES_CHECKED:
        shots, origin = [int(shallowest.argmin()), int(deepest.argmax())], f"a sample of {origin}"
    return receiver_cautions(shot.equation, map(geometry.receivers, shots), origin)


def _check_asked_receivers(shot: Simulation, geometry: Geometry, observed: Gathers) -> None:
    """The data say where their receivers are, so `--receivers` can only agree with them."""
    case, most = shot.case, geometry.most_receivers
    if case.receivers in (None, most) or case.receivers == observed.most_receivers:
        return
    if case.spread and not _names_file(case, "receivers"):
        return  # Where that many lay depended on other keys.
    grid = shot.own_grid
    stations = receiver_stations(case.receivers, *grid, MapFrame.of(vars(case)))
    asked = FixedSpread(geometry.sources, stations, offset=case.max_offset)
    for number in range(len(geometry)):
        if not _are_alike(asked.receivers(number), geometry.receivers(number)):
            raise InputError(
                f"--receivers are not those that recorded {observed.path}",
                f"leave it out, or give --receivers {most}, which is their number; to use fewer, "
                "give --max-offset, or mark the others' traces as dead",
            )


def _check_listed_too(shot: Simulation, recorded: Geometry, file: str, data: str) -> None:
    listed = open_geometry(file, request_of(shot))
    if shot.case.max_offset:
        listed = listed.within(shot.case.max_offset)
    for number, source in enumerate(recorded.sources):
        there = np.flatnonzero(abs(listed.sources - source).max(axis=1) <= _SAME_PLACE_M).tolist()
        if not any(_are_alike(listed.receivers(n), recorded.receivers(number)) for n in there):
            raise InputError(
                f"--geometry {file} does not list gather {number + 1} of {data} as it was recorded",
                "leave it out: the data's own headers give their positions",
            )


def _are_alike(one: Array, other: Array) -> bool:
    return one.shape == other.shape and bool(abs(one - other).max() <= _SAME_PLACE_M)
