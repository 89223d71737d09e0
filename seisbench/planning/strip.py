"""The part of a case on which `--dtype mixed` is set against float32.

It is a shot with all its steps, in the part of the model that its waves can reach. In 3-D that is
cut down to a vertical strip through the source, which has the same kernels as the whole.
"""

import dataclasses
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seisbench.earth.acquisition import are_inside
from seisbench.earth.damping import Indices
from seisbench.earth.geometry import FixedSpread
from seisbench.earth.model import Array, Box, Model
from seisbench.earth.stations import Scattered
from seisbench.planning.plan import Plan, make_plan
from seisbench.planning.windows import Windows

_MARGIN = 8  # points on each side of the source
_WORTH_CUTTING = 0.5  # of the grid's points; the whole needs no further kernel, and is exact
_MOST_RECEIVERS = 4096
_THINNEST_SUBDOMAIN = 16
_SMALL_BYTES = 2**28
_NEAR_POINTS = 1.5, 2.5, 3.5
_NO_SAY_IN_THE_ERROR = (
    *("aperture", "observed", "schedule", "block_shape", "memory", "scratch", "compress"),
)


class StripShot(NamedTuple):
    """Positions are from the strip's corner."""

    number: int
    source: Array
    receivers: Array
    columns: Indices | None
    """Which of the shot's receivers it has. None if no wave reaches any, and others stand in."""


@dataclass(frozen=True)
class Strip:
    plan: Plan
    """In float32, for as many of a shot's ranks as it has room for."""
    windows: Windows
    """Where it lies in the case's model."""
    shots: list[StripShot]

    def view(self, model: Model) -> Model:
        return self.windows.view(0, model)

    def in_mixed(self) -> Plan:
        return _planned(self.plan.changed(dtype="mixed"), self.plan)

    def has_echoes(self) -> bool:
        """Whether the first contrast under the source is heard before the run ends."""
        plan, (_, source, receivers, _) = self.plan, self.shots[0]
        *across, depth = np.rint(source / plan.setting.spacing).astype(int).tolist()
        column = (*(range(n, n + 1) for n in across), range(depth, plan.model.shape[-1]))
        speeds = plan.model.read(column)["vp"].ravel()
        if not len(contrasts := np.flatnonzero(speeds != speeds[0])):
            return False
        # The jacobian's default perturbation may lie deeper than the contrast, by the space order.
        mirrored = source.copy()
        mirrored[-1] += 2 * (contrasts[0] + plan.setting.space_order) * plan.setting.spacing[-1]
        return _arrives(plan, np.linalg.norm(receivers - mirrored, axis=1))


def strip_of(plan: Plan, most_shots: int = 1) -> Strip:
    """It lies round the shot nearest the middle. Any further shots are spread along it."""
    central, reach = plan.geometry.central_shot(), plan.setting.layer_speed * plan.steps * plan.dt
    # A case may fit in memory only because it is mixed.
    room = max(plan.budget.array_bytes, _SMALL_BYTES)
    while True:
        box = _box(plan, central, reach)
        others = _shots_along(plan, box, central, most_shots - 1)
        strip = _strip(plan, box, [_moved(plan, box, n, central) for n in (central, *others)])
        if strip.plan.budget.array_bytes <= room or reach < min(plan.setting.spacing):
            return strip
        reach /= 2


def _box(plan: Plan, shot: int, reach: float) -> Box:
    """In 3-D it is long in the direction in which the receivers lie furthest from the source."""
    window, setting, source = plan.windows.box(shot), plan.setting, plan.geometry.sources[shot]
    reaches = np.full(setting.ndim, reach)
    if setting.ndim == 3:
        offsets = abs(plan.geometry.receivers(shot) - source)[:, :2]
        reaches[offsets.max(axis=0, initial=0).argmin()] = 0
    nearest, furthest = (source + plan.source_array.extent + [-reaches, reaches]) / setting.spacing
    nearest[-1] = 0
    box = tuple(
        range(max(math.floor(a) - _MARGIN, span.start), min(math.ceil(b) + _MARGIN + 1, span.stop))
        for a, b, span in zip(nearest, furthest, window, strict=True)
    )
    layers = np.subtract(setting.shape, plan.windows.shape)
    points = math.prod(len(span) + int(layer) for span, layer in zip(box, layers, strict=True))
    is_small = 2 * plan.budget.array_bytes <= _SMALL_BYTES
    return window if is_small and points > _WORTH_CUTTING * plan.points else box


def _shots_along(plan: Plan, box: Box, central: int, count: int) -> list[int]:
    """Other shots whose sources lie in a box, or beside it, at even stretches of its length."""
    along = int(np.argmax([*map(len, box[:-1])]))
    places = plan.geometry.sources[:, along] / plan.setting.spacing[along]
    found = np.flatnonzero((places >= box[along][0]) & (places <= box[along][-1]))
    found = found[np.argsort(places[found], kind="stable")]
    found = found[found != central]
    stretches = np.array_split(found, count) if count else []
    return [int(stretch[len(stretch) // 2]) for stretch in stretches if len(stretch)]


def _moved(plan: Plan, box: Box, shot: int, central: int) -> StripShot:
    """A shot beside the box is moved onto the line of the central one."""
    spacing, sources = np.array(plan.setting.spacing), plan.geometry.sources
    corner = spacing * [span.start for span in box]
    extent = spacing * [len(span) - 1 for span in box]
    is_beside = (sources[shot] < corner) | (sources[shot] > corner + extent)
    source = (np.where(is_beside, sources[central], sources[shot]) - corner).clip(0, extent)
    receivers = _turned_into(extent, source, plan.geometry.receivers(shot) - sources[shot] + source)
    inside = np.flatnonzero(are_inside(receivers, extent, None))
    if not _arrives(plan, np.linalg.norm(receivers[inside] - source, axis=1)):
        near = source + np.outer([*_NEAR_POINTS, *np.negative(_NEAR_POINTS)], spacing)
        return StripShot(shot, source, near.clip(0, extent), None)
    columns = inside[:: math.ceil(len(inside) / _MOST_RECEIVERS)]
    return StripShot(shot, source, receivers[columns].clip(0, extent), columns)


def _strip(plan: Plan, box: Box, shots: list[StripShot]) -> Strip:
    shape, corners = tuple(map(len, box)), np.array([[span.start for span in box]])
    windows, first = Windows(plan.model.shape, shape, corners, plan.setting.nbl), shots[0]
    lone = FixedSpread(first.source[None], Scattered(first.receivers))
    recomputes = plan.checkpointing and plan.checkpointing.checkpoints
    part = dataclasses.replace(
        plan.changed(
            **dict.fromkeys(_NO_SAY_IN_THE_ERROR),
            dtype="float32",
            shape=shape,
            source=first.source.tolist(),
            receivers=len(first.receivers),
            topology=plan.topology if shape == plan.windows.shape else _topology(plan, shape),
            # Steps that are taken again round differently, which adds to the error.
            snapshots="checkpoints" if recomputes else None,
            certify=False,
        ),
        model=windows.view(0, plan.model),
        geometry=lone,
        whole_geometry=lone,
        shots=1,
        receiver_count=len(first.receivers),
    )
    return Strip(_planned(part, plan), windows, shots)


def _planned(part: Plan, like: Plan) -> Plan:
    """A gradient may take as much memory on a rank as that of `like`."""
    ranks, budget = math.prod(part.case.topology or ()), like.budget
    allowed = budget.array_bytes + budget.spare * budget.layout.nbytes
    return make_plan(part, ranks, nodes=ranks, process_limit=allowed)


def _topology(plan: Plan, shape: tuple[int, ...]) -> list[int]:
    """The longest horizontal axis takes as many of the ranks as it can, and then the depth."""
    thinnest = max(_THINNEST_SUBDOMAIN, 2 * plan.equation.reach())
    topology, left = [1] * len(shape), plan.ranks
    for axis in (int(np.argmax(shape[:-1])), -1):
        topology[axis] = max(min(left, (shape[axis] + plan.setting.nbl) // thinnest), 1)
        left //= topology[axis]
    return topology


def _turned_into(extent: Array, source: Array, receivers: Array) -> Array:
    """Receivers beside a strip are moved into it, and keep their offsets and depths.

    So near and far traces weigh in its gather as they do in the whole one.
    """
    if len(extent) == 2:
        return receivers
    thin, along = np.argsort(extent[:2], kind="stable")
    apart, turned = receivers - source, receivers.copy()
    turned[:, thin] = receivers[:, thin].clip(0, extent[thin])
    squares = (apart[:, :2] ** 2).sum(axis=1) - (turned[:, thin] - source[thin]) ** 2
    turned[:, along] = source[along] + np.copysign(np.sqrt(squares.clip(0)), apart[:, along])
    return np.where(turned[:, [thin]] == receivers[:, [thin]], receivers, turned)


def _arrives(plan: Plan, paths: Array) -> bool:
    """Whether the wavelet's peak travels any of these lengths, even in the slowest rock."""
    after_peak = (plan.steps - abs(plan.wavelet).argmax()) * plan.dt
    # A run may end before the peak, and the points next to the source still hear its start.
    near = _NEAR_POINTS[-1] * max(plan.setting.spacing)
    return bool((paths <= max(plan.extremes.ranges["vp"][0] * after_peak, near)).any())
