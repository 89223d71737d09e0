"""Warnings that a file may be misread, each with the words that would read it otherwise.

They rest on two habits of the earth: some of it is as fast as water, and it gets faster with depth.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from seisbench.earth.formats.grid_view import GridView, view_of
from seisbench.earth.formats.labels import xyz
from seisbench.earth.formats.request import Request
from seisbench.earth.formats.stored import shape_text
from seisbench.earth.model import Array
from seisbench.earth.model_checks import likely_units, looks_metric, range_text, stated_units
from seisbench.earth.quantities import (
    METRES_IN,
    SLOWNESSES,
    in_own_unit,
    own_range,
    quantity_of,
    unit_named,
)
from seisbench.earth.scan import Scan

_LEAST_TOP_VP = 1.3  # km/s; the slowness of rock is below it, in s/km
_CLEAR_TREND = 0.1  # of the mean speed, from the first quarter of an axis to the last
_CLEARLY_STRONGER = 2
_FEWEST_IN_A_BATCH, _SAMPLED = 6, 24


class _Finding(NamedTuple):
    sign: str
    words: list[str]
    replaces: list[str]
    """The groups of words that no longer hold."""


def doubts(
    request: Request, view: GridView, scan: Scan, unit: str, *, is_sized: bool
) -> Iterator[str]:
    """`is_sized` says that the user gave -d, which other words may then contradict."""
    path = request.file.path
    if view.doubt:
        yield view.doubt
    if not request.said("unit"):
        yield from _unit_not_believed(request, view, scan, unit)
    elif not quantity_of(request.field).fits(*scan.range, unit):
        values = range_text(*scan.range, unit)
        yield f"{path} is read as {values}, an unlikely {request.field}; check the unit"
    if view.labels.axes[-1].name == "time" or view.labels.axes[-1].unit in ("s", "ms"):
        yield f"{path} is sampled in time, and is run as if in depth; convert it to depth"
    if request.field != "vp":
        return
    of_unit = _other_unit(request, view, scan, unit)
    profiles = [in_own_unit(each, of_unit.words[0] if of_unit else unit) for each in scan.profiles]
    # Values that are scrambled have no trend worth telling.
    of_axes = None if view.doubt else _other_axes(request, view, profiles)
    if findings := [finding for finding in (of_unit, of_axes) if finding]:
        other = request.changed(
            *(word for finding in findings for word in finding.words),
            dropping=[group for finding in findings for group in finding.replaces],
        )
        mend, shape = other.example(), view_of(view.stored, other).shape
        if is_sized and shape != view.shape:
            mend += f" with -d {' '.join(map(str, shape))}"
        yield f"{path} {', and '.join(each.sign for each in findings)}; if so, give {mend}"


def unlike_vp(requests: Mapping[str, Request], views: Mapping[str, GridView]) -> Iterator[str]:
    """A field that lacks vp's words can still have its shape."""
    for name, request in requests.items():
        vp, view = requests.get("vp", request), views[name]
        has_own = any(axis.name for axis in view.labels.axes) or not view.is_as_stored
        missing = [word for word in map(vp.said, ("axes", "direction")) if word and not has_own]
        missing = [word for word in missing if word in ("depth-first", "bottom-up")]
        if missing and not (request.said("axes") or request.said("direction")):
            yield (
                f"{request.file.path} is read as it is stored, but vp is {' and '.join(missing)}; "
                f"if {name} is too, give {request.example(*missing)}"
            )


def _unit_not_believed(request: Request, view: GridView, scan: Scan, unit: str) -> Iterator[str]:
    stated, own = stated_units(request.field, view), view.labels.unit
    own = "" if own.lower() in METRES_IN else own  # which is that of the axes
    said = own or next((each for each in stated if each not in SLOWNESSES), "")
    if unit and said and unit not in (*stated, unit_named(said)):
        yield (
            f"{request.file.path} gives its unit as {said!r:.40}, which does not suit "
            f"{request.field} values of {range_text(*scan.range)}, so they are read as {unit}; "
            f"to confirm that, give {request.example(unit)}"
        )


def _other_unit(request: Request, view: GridView, scan: Scan, unit: str) -> _Finding | None:
    if request.said("unit"):
        return None
    fastest, likely = own_range(*scan.range, unit)[1], likely_units(*scan.range)
    if unit == "ft/s" and looks_metric(*scan.range):
        return _Finding("says that it is in feet, but its values look like m/s", ["m/s"], [])
    slownesses = [each for each in likely if each in SLOWNESSES]
    if unit in stated_units("vp", view) or fastest > _LEAST_TOP_VP or not slownesses:
        return None
    readings = " or ".join(
        f"{each} for {range_text(*own_range(*scan.range, each), 'km/s')}" for each in slownesses
    )
    sign = f"is read as {range_text(*scan.range, unit)}, but looks like slowness ({readings})"
    return _Finding(sign, slownesses[:1], [])


def _other_axes(request: Request, view: GridView, profiles: list[Array]) -> _Finding | None:
    rises, last = [_rise(profile) for profile in profiles], len(profiles) - 1
    depth = int(np.abs(rises).argmax())
    is_clear = abs(rises[depth]) > max(_CLEAR_TREND, _CLEARLY_STRONGER * abs(rises[last]))
    is_vouched_for = request.said("axes") not in ("", "depth-first")
    is_named = view.labels.axes[-1].name == "z"
    is_named &= not (view.labels.are_inferred or request.said("axes"))
    if is_vouched_for or is_named or not is_clear:
        depth = last
    # A flip that is made now is along the wrong axis, if depth is another.
    falls = rises[depth] < -_CLEAR_TREND and request.said("direction") != "top-down"
    is_bottom_up = falls != view.is_flipped if depth == last else falls
    direction = ["bottom-up"] * is_bottom_up
    if view.labels.axes[depth].starts_at_the_bottom and not is_bottom_up:
        direction = ["top-down"]

    place = sorted(view.axes).index(view.axes[depth])  # among the stored axes
    if view.axes == (2, 0, 1) and is_named and view.labels.axes[1].name != "y":
        sign = f"is read as one cube, but its axes suggest a batch of {view.shape[1]} 2-D models"
        return _Finding(sign, ["index=0"], [])
    may_be_batch = view.axes == (0, 1, 2) and not (is_vouched_for or is_named)
    if may_be_batch and (place == 1 or (place == 2 and _are_unrelated(view))):
        sign = f"is read as one cube, but looks like a batch of {view.shape[0]} 2-D models"
        words = ["index=0", *["depth-first"] * (place == 1), *direction]
        return _Finding(sign, words, ["axes", "direction"])
    if depth != last:
        sign = (
            f"is read as {shape_text(view.shape)} and looks sideways: vp changes along "
            f"{xyz(last + 1)[depth]}, not with depth"
        )
        word = {0: "depth-first", last: "depth-last"}.get(place, "axes=xzy")
        if word == "depth-first" and last == 2:
            sign += " (depth-first takes its axes for z, y, x, and axes=zxy for z, x, y)"
        is_default = word == "depth-last" and not any(axis.name for axis in view.labels.axes)
        words = [word] * (not is_default) + direction
        return _Finding(sign, words, ["axes", "direction"])
    if falls:
        return _Finding("looks upside down: vp falls with depth", direction, ["direction"])
    return None


def _rise(profile: Array) -> float:
    quarter = max(1, len(profile) // 4)
    return float((profile[-quarter:].mean() - profile[:quarter].mean()) / profile.mean())


def _are_unrelated(view: GridView) -> bool:
    """Whether neighbouring planes along x differ as much as distant ones, unlike along y."""
    if view.shape[0] < _FEWEST_IN_A_BATCH:
        return False
    middle = [range(size)[max(0, size - _SAMPLED) // 2 :][:_SAMPLED] for size in view.shape]
    values = view.read(tuple(middle))
    far = len(values) // 2
    neighbours, within = (abs(np.diff(values, axis=axis)).mean() for axis in (0, 1))
    distant = abs(values[far:] - values[:-far]).mean()
    return bool(neighbours > 0.7 * distant and neighbours > 4 * within)
