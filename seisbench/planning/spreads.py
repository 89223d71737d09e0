"""The geometry that a case's keys lay out: a fixed spread, towed streamers or nodes."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from seisbench.case import Case, flag
from seisbench.earth import marine_spreads
from seisbench.earth.acquisition import extent_of, receiver_stations, shot_positions
from seisbench.earth.geometry import FixedSpread, Geometry, TowedSpread
from seisbench.earth.map_frame import MapFrame
from seisbench.earth.marine_spreads import CABLE_DEPTH, GUN_DEPTH, Streamer
from seisbench.earth.model import Array
from seisbench.earth.resampled_model import original_of
from seisbench.earth.stations import Stations
from seisbench.errors import InputError, UnsupportedError
from seisbench.planning.simulation import Simulation

DEFAULT_SHOTS = 8

_OF_CABLES = ("cables", "cable_spacing", "cable_length", "near_offset")
_DEPTHS = ("source_depth", "receiver_depth")
_KEYS_OF = {
    "fixed": _DEPTHS,
    "streamer": (*_OF_CABLES, "shot_spacing", *_DEPTHS),
    "nodes": ("node_spacing", "shot_spacing", *_DEPTHS),
}
LAYOUT_KEYS = tuple(dict.fromkeys(key for keys in _KEYS_OF.values() for key in keys))
"""They say where shots and receivers go, and so have no use where a file says that."""


class LaidOut(NamedTuple):
    geometry: Geometry
    keys: dict[str, Any]
    """The defaults that were chosen, for the case to store."""
    is_sampled: bool = False
    """Whether `--shots` chooses among its shots, and has not itself placed them."""
    warnings: tuple[str, ...] = ()


def lay_out(shot: Simulation) -> LaidOut:
    case = shot.case
    spread = case.spread or "fixed"
    for key in given(case, (key for key in LAYOUT_KEYS if key not in _KEYS_OF[spread])):
        owners = " or ".join(name for name, keys in _KEYS_OF.items() if key in keys)
        raise UnsupportedError(f"{flag(key)} is for --spread {owners}", "give that, or drop it")
    bottom = extent_of(*shot.own_grid)[-1]
    for key in given(case, _DEPTHS):
        if getattr(case, key) > bottom:
            raise InputError(f"{flag(key)} lies under the model, which is {bottom:g} m deep")
    return {"fixed": _fixed, "streamer": _streamer, "nodes": _nodes}[spread](shot)


def given(case: Case, keys: Iterable[str]) -> list[str]:
    return [key for key in keys if getattr(case, key) is not None]


def _fixed(shot: Simulation) -> LaidOut:
    case, shots = shot.case, shot.case.shots or DEFAULT_SHOTS
    _refuse_beside_a_file(case, "shots", "source_depth")
    _refuse_beside_a_file(case, "receivers", "receiver_depth")
    sources = _shots(shot, shots, case.source_depth)
    return LaidOut(FixedSpread(sources, _stations(shot, case.receiver_depth)), {"shots": shots})


def _streamer(shot: Simulation) -> LaidOut:
    case, (shape, spacing) = shot.case, shot.own_grid
    extent = extent_of(shape, spacing)
    if isinstance(case.receivers, str):
        raise UnsupportedError(
            "a streamer's receivers move, so --receivers takes only their number",
            "give that, or list each trace in a file for --geometry",
        )
    if len(extent) == 2 and (case.cable_spacing or (case.cables or 1) > 1):
        raise UnsupportedError("a 2-D grid has one cable", "drop --cables and --cable-spacing")
    _refuse_beside_a_file(case, "shots", "source_depth", "shot_spacing")
    asked = (getattr(case, key) for key in (*_OF_CABLES, "receivers"))
    streamer = Streamer.fitting(extent, *asked)
    keys = dataclasses.asdict(streamer)
    if len(extent) == 2:
        del keys["cable_spacing"]
    keys["receiver_depth"] = _depth(case.receiver_depth, CABLE_DEPTH, 2 * spacing[-1])
    depth = _depth(case.source_depth, GUN_DEPTH, spacing[-1])
    if isinstance(case.shots, str):
        sources = _shots(shot, case.shots, None)
    elif case.shot_spacing:
        keys["source_depth"] = depth
        sources = streamer.sailed(case.shot_spacing, extent, shot.source_array.extent, depth)
    else:
        keys |= {"shots": case.shots or DEFAULT_SHOTS, "source_depth": depth}
        sources = streamer.spread_evenly(keys["shots"], extent, shot.source_array.extent, depth)
    towed = streamer.towed(len(extent), keys["receiver_depth"])
    return LaidOut(TowedSpread(sources, towed), keys, is_sampled=bool(case.shot_spacing))


def _nodes(shot: Simulation) -> LaidOut:
    """By reciprocity, `--shots` places the nodes and `--receivers` the true sources."""
    case, (shape, spacing) = shot.case, shot.own_grid
    extent = extent_of(shape, spacing)
    _refuse_beside_a_file(case, "shots", "receiver_depth", "node_spacing")
    _refuse_beside_a_file(case, "receivers", "source_depth")
    if case.receivers and case.shot_spacing:
        raise UnsupportedError(
            "over nodes, --receivers and --shot-spacing each place the true sources", "drop one"
        )
    keys: dict[str, Any] = {}
    depth = _depth(case.source_depth, GUN_DEPTH, spacing[-1])
    if not isinstance(case.receivers, str):
        keys["source_depth"] = depth
    if case.receivers:
        guns = _stations(shot, depth)
    else:
        keys["shot_spacing"] = case.shot_spacing or marine_spreads.gun_spacing(extent, spacing)
        guns = marine_spreads.carpet(keys["shot_spacing"], extent, depth)
    if case.node_spacing:
        nodes = marine_spreads.node_grid(case.node_spacing, extent)
    else:
        keys["shots"] = case.shots or DEFAULT_SHOTS
        nodes = _shots(shot, keys["shots"], None)
    warnings: tuple[str, ...] = ()
    if case.receiver_depth is not None:
        nodes[:, -1] = case.receiver_depth
    elif not isinstance(case.shots, str):
        nodes[:, -1], warnings = _sea_floor(shot, nodes)
    geometry = FixedSpread(nodes, guns, is_reciprocal=True)
    return LaidOut(geometry, keys, bool(case.node_spacing), warnings)


def _sea_floor(shot: Simulation, nodes: Array) -> tuple[Array, tuple[str, ...]]:
    """Midway between water and rock, a node has the one's pressure and the other's motion."""
    shape, spacing = shot.own_grid
    step, wet = spacing[-1], marine_spreads.water_depths(original_of(shot.model), spacing, nodes)
    has_floor = (wet > 0) & (wet < shape[-1])
    depths = step * np.where(has_floor, wet - 0.5, 2)
    if has_floor.all():
        return depths, ()
    return depths, (
        f"the model has no sea floor under {np.sum(~has_floor):,} of {len(nodes):,} nodes, so "
        f"they lie at {2 * step:g} m; give --receiver-depth, or try --model marine",
    )


def _depth(asked: float | None, usual: float, most: float) -> float:
    return min(usual, most) if asked is None else asked


def _shots(shot: Simulation, shots: int | str, depth: float | None) -> Array:
    frame = MapFrame.of(vars(shot.case))
    return shot_positions(shots, *shot.own_grid, frame, depth)


def _stations(shot: Simulation, depth: float | None) -> Stations:
    case, frame = shot.case, MapFrame.of(vars(shot.case))
    return receiver_stations(case.receivers, *shot.own_grid, frame, depth)


def _refuse_beside_a_file(case: Case, name: str, *keys: str) -> None:
    if isinstance(getattr(case, name), str):
        for key in given(case, keys):
            raise UnsupportedError(
                f"the file of {flag(name)} gives their positions, so {flag(key)} has no use",
                "drop one of them",
            )
