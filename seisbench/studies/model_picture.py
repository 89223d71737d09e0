"""What `--dry-run --picture` draws: the model as it was read, with its shots and their windows."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from seisbench.earth.acquisition import extent_of
from seisbench.earth.model import Array, Fields, Model
from seisbench.errors import InputError
from seisbench.io.quantities import quantity_of
from seisbench.planning.plan import Plan
from seisbench.report.html import style
from seisbench.results.atomic import write_document
from seisbench.results.documents import FIGURE, check_replaceable

_FORMS = ("png", "pdf", "svg")
_MOST_PIXELS, _MOST_LINES = 1500, 300
_MOST_MARKS, _MOST_SYMBOLS, _MOST_WINDOWS = 10_000, 100, 30
_POINTS_A_READ, _POINTS_WORTH_SKIPPING = 2**19, 2**13
_FLATTEST, _TALLEST = 0.15, 1.0  # a panel's height over its width
_PLOTTED_SHARE, _LABELS_INCHES = 0.75, 1.1


def save_picture(plan: Plan, name: str) -> None:
    """A vertical section of each field through the central shot; in 3-D, a map too."""
    form = Path(name).suffix.lower().lstrip(".")
    if form not in _FORMS:
        raise InputError(f"--picture cannot write {name!r:.60}", "end it in .png, .pdf or .svg")
    check_replaceable(Path(name), FIGURE, "--picture")
    model, spacing, shot = plan.model, plan.setting.spacing, _central_shot(plan)
    line = round(plan.geometry.sources[shot, 1] / spacing[1]) if len(spacing) == 3 else None
    sections, extent = _sections(model, line), extent_of(model.shape, spacing)
    with style.house_style():
        figure, panels = _panels(len(sections), extent)
        for axes, (field, values) in zip(panels, sections.items(), strict=False):
            _draw(axes, field, values, extent, spacing, down=-1)
            axes.set_title(field + ("" if line is None else f", at y = {line * spacing[1]:g} m"))
            _mark(axes, plan, shot, down=-1)
        if line is not None:
            _draw_map(panels[-1], plan, shot, next(iter(sections)))
        style.legend(figure, panels[-1].get_legend_handles_labels()[0], 3)
    write_document(Path(name), style.picture(style.Chart("model", figure, ""), form))


def _central_shot(plan: Plan) -> int:
    sources = plan.geometry.sources
    return int(np.linalg.norm(sources - sources.mean(axis=0), axis=1).argmin())


def _panels(sections: int, extent: Array) -> tuple[Figure, list[Axes]]:
    """Flat sections lie one above another, and a map under them has a height of its own."""
    sides = [*[extent[-1]] * sections, *extent[1:-1]]
    proportions = np.clip(np.divide(sides, extent[0]), _FLATTEST, _TALLEST)
    columns = 1 if proportions[0] < 0.5 else min(len(sides), 2)
    heights = _PLOTTED_SHARE * style.WIDTH_INCHES / columns * proportions + _LABELS_INCHES
    figure, panels = style.panels(len(sides), heights.mean(), columns)
    if columns == 1 and (grid := panels[0].get_gridspec()):
        grid.set_height_ratios(proportions)
    return figure, panels


def _sections(model: Model, line: int | None) -> Fields:
    """Read in bounded pieces, of which only the points that will be drawn are kept."""
    across, down = model.shape[0], model.shape[-1]
    x_step, z_step = (math.ceil(size / _MOST_PIXELS) for size in (across, down))
    stride = x_step * max(1, _POINTS_A_READ // (x_step * down))
    width = stride
    if x_step * down > _POINTS_WORTH_SKIPPING:
        stride, width = x_step, 1
    at_line = [] if line is None else [range(line, line + 1)]
    parts: dict[str, list[Array]] = {}
    for start in range(0, across, stride):
        box = (range(start, min(start + width, across)), *at_line, range(down))
        for name, values in model.read(box).items():
            piece = np.broadcast_to(values, tuple(map(len, box))).reshape(len(box[0]), down)
            parts.setdefault(name, []).append(piece[::x_step, ::z_step].copy())
    return {name: np.concatenate(pieces) for name, pieces in parts.items()}


def _draw_map(axes: Axes, plan: Plan, shot: int, field: str) -> None:
    """Over a slice at half the model's depth, of which only some lines are read."""
    model, spacing = plan.model, plan.setting.spacing
    (across, along, down), lines = model.shape, []
    for x in np.linspace(0, across - 1, min(across, _MOST_LINES)).round().astype(int):
        values = model.read((range(x, x + 1), range(along), range(down // 2, down // 2 + 1)))[field]
        lines.append(
            np.broadcast_to(values, (1, along, 1))[0, :: math.ceil(along / _MOST_PIXELS), 0]
        )
    _draw(axes, field, np.array(lines), extent_of(model.shape, spacing), spacing, down=1)
    axes.set_title(f"from above, over {field} at a depth of {down // 2 * spacing[-1]:g} m")
    _mark(axes, plan, shot, down=1)


def _draw(
    axes: Axes, field: str, values: Array, extent: Array, spacing: tuple[float, ...], down: int
) -> None:
    """`down` is the model's axis that runs up or down the page: y in a map, and else depth."""
    # A value belongs to the middle of its cell, and the first lies at 0 m.
    x, z, is_map = spacing[0] / 2, spacing[down] / 2, down == 1
    edges = (-x, extent[0] + x, extent[down] + z, -z)
    image = axes.imshow(values.T, "Greys" if is_map else None, extent=edges, aspect="auto")
    axes.figure.colorbar(image, ax=axes, label=quantity_of(field).recognised[0], pad=0.02)
    axes.set(xlabel="x (m)", ylabel="y (m)" if is_map else "depth (m)", autoscale_on=False)
    if is_map:
        image.set_alpha(0.45)
        axes.invert_yaxis()


def _mark(axes: Axes, plan: Plan, shot: int, down: int) -> None:
    """A section of a 3-D model shows only the shot that it cuts through."""
    geometry, view, is_map = plan.geometry, [0, down], down == 1
    shots = np.arange(len(geometry)) if is_map or plan.setting.ndim == 2 else np.array([shot])
    one, others = ("node", "sources") if geometry.is_reciprocal else ("source", "receivers")
    whose = f"{'node' if geometry.is_reciprocal else 'shot'} {shot + 1:,}"
    if len(plan.whole_geometry) > len(geometry) and len(shots) == len(geometry):
        every = plan.whole_geometry.sources[:, view]
        _scatter(axes, every, f"all {len(plan.whole_geometry):,} {one}s", ".", 8, style.COLOURS[1])
    if plan.windows.move:
        _outline(axes, plan, _some(shots, _MOST_WINDOWS), view, "windows", style.COLOURS[5], 0.7)
        _outline(axes, plan, [shot], view, f"window of {whose}", style.COLOURS[3], 2)
    label = others if geometry.shares_receivers else f"{others} of {whose}"
    receivers = geometry.receivers(shot)[:, view]
    if len(receivers) > _MOST_SYMBOLS:
        _scatter(axes, receivers, label, ".", 12, style.COLOURS[0])
    else:
        _scatter(axes, receivers, label, "v", 18, "white")
    size = 140 if len(shots) <= _MOST_SYMBOLS else 20
    label = f"{len(shots):,} {one}s" if len(shots) > 1 else one
    _scatter(axes, geometry.sources[shots][:, view], label, "*", size, style.COLOURS[4])


def _scatter(axes: Axes, points: Array, label: str, marker: str, size: int, colour: str) -> None:
    if len(points):
        x, y = np.unique(_some(points, _MOST_MARKS), axis=0).T
        look: dict[str, Any] = {"edgecolors": style.INK, "linewidths": 0 if marker == "." else 0.4}
        label += ", a sample" if len(points) > _MOST_MARKS else ""
        axes.scatter(
            x, y, size, colour, marker=marker, label=label, clip_on=False, zorder=3, **look
        )


def _outline(
    axes: Axes,
    plan: Plan,
    shots: Iterable[int],
    view: list[int],
    label: str,
    colour: str,
    width: float,
) -> None:
    ends = np.array([[(span[0], span[-1]) for span in plan.windows.box(shot)] for shot in shots])
    x, y = (ends[:, axis] * plan.setting.spacing[axis] for axis in view)
    corners = np.stack([x[:, [0, 1, 1, 0, 0]], y[:, [0, 0, 1, 1, 0]]], axis=-1)
    axes.add_collection(LineCollection(list(corners), colors=colour, linewidths=width, label=label))


def _some(rows: NDArray[Any], most: int) -> NDArray[Any]:
    """At random, as an even stride could fall on one line of a lattice."""
    return rows if len(rows) <= most else np.random.default_rng(0).choice(rows, most, replace=False)
