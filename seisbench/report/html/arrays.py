"""Pictures of the arrays that are stored with runs: fields and shot gathers."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from seisbench.analysis import labels
from seisbench.record import Record
from seisbench.report.html import style
from seisbench.report.html.style import Chart
from seisbench.results import keys
from seisbench.results.layout import GEOMETRY, RECEIVER_POSITIONS
from seisbench.results.store import RunArray, RunOpener, StoredRun

_MOST_CHARTS = 3
_MOST_FIELDS = 6
_MOST_POINTS = 1500
_FIELD_PERCENTILE = 99
_FLATTEST, _TALLEST = 0.15, 1.3  # a panel's height over its width
_PLOTTED_SHARE, _TALLEST_INCHES, _LABELS_INCHES = 0.8, 4.5, 0.9
_TITLES = {"vp": "model: vp", "wavefield": "wavefield of one shot", "image": "image"}
_MOST_GATHERS = 4
_GATHER_PERCENTILE = 97


class _Section(NamedTuple):
    name: str
    title: str
    values: NDArray[Any]
    """Shaped (x, z)."""
    spacing: tuple[float, float]


def fields(records: Sequence[Record], open_run: RunOpener) -> list[Chart]:
    """Vertical sections in metres: the model, a wavefield, an image or a gradient."""
    saved = (run for run in records if run.case.get("save_fields") or run.survey)
    runs = _simulations(run for run in saved if run.case.get("spacing"))
    runs.sort(key=lambda named: named[1].case.get("task") not in ("rtm", "fwi"))
    found: list[tuple[str, Record, list[_Section], str]] = []
    for name, run in runs:
        if len(found) == _MOST_CHARTS:
            break
        with open_run(run) as stored:
            grids = [key for key, field in stored.fields.items() if _is_grid(field)]
            first = [key for key in _TITLES if key in grids]
            shown = [*dict.fromkeys([*first, *grids])][:_MOST_FIELDS]
            if sections := [_section(key, stored.fields[key], run) for key in shown]:
                left_out = f" The first {len(shown)} fields are shown."
                found.append((name, run, sections, left_out if len(shown) < len(grids) else ""))
    more = style.only_first(_MOST_CHARTS, len(runs), "simulations")
    ending = more if len(found) == _MOST_CHARTS else ""
    files = style.numbered("fields", len(found))
    return [
        _chart(file, name, run, sections, left_out + ending)
        for file, (name, run, sections, left_out) in zip(files, found, strict=True)
    ]


def _simulations(records: Iterable[Record]) -> list[tuple[str, Record]]:
    """The name and a valid run of each simulation. All its set-ups give the same pictures."""
    valid = [run for run in records if run.status == "ok"]
    runs = [launches[0] for launches in keys.by_settings(valid, keys.SIMULATION).values()]
    set_up = [key for key in keys.SETTINGS if key not in keys.SIMULATION]
    return list(zip(labels.names(runs, but=set_up), runs, strict=True))


def _is_grid(field: RunArray) -> bool:
    return len(field.shape) in (2, 3) and all(field.shape)


def _section(name: str, field: RunArray, run: Record) -> _Section:
    """Only the points that are drawn are read."""
    across, *middle, down = field.shape
    x_step, z_step = (math.ceil(size / _MOST_POINTS) for size in (across, down))
    xs, zs = slice(0, across, x_step), slice(0, down, z_step)
    spacing, title = run.case["spacing"], _TITLES.get(name, name)
    if middle:
        line = middle[0] // 2
        values, title = field[xs, line, zs], f"{title}, at y = {line * spacing[1]:g} m"
    else:
        values = field[xs, zs]
    return _Section(name, title, values, (x_step * spacing[0], z_step * spacing[-1]))


def _chart(file: str, name: str, run: Record, sections: list[_Section], ending: str) -> Chart:
    width, depth = np.multiply(sections[0].values.shape, sections[0].spacing)
    proportion = min(max(depth / width, _FLATTEST), _TALLEST)
    drawing, all_axes = _panels(len(sections), proportion)
    for axes, section in zip(all_axes, sections, strict=True):
        _draw_section(axes, section)
        axes.set_box_aspect(proportion)
    drawing.suptitle(style.wrapped(name, 100), x=0.01, ha="left", size=11)
    caption = f"Vertical sections. All but a model clip their strongest {100 - _FIELD_PERCENTILE}%."
    if run.survey:
        caption += " The model is the one that the task ran in, and the wave is the central shot's."
        if len(run.case["spacing"]) == 3:
            caption += " Both are cut through that shot."
    if proportion != depth / width:
        caption += " Depth is not to the scale of x."
    return Chart(file, drawing, caption + ending)


def _panels(count: int, proportion: float) -> tuple[Figure, list[Axes]]:
    """Flat sections lie one above another. Tall ones go in pairs, and the last may be alone."""
    abreast = 1 if proportion < 0.5 else 2
    rows = [range(first, min(first + abreast, count)) for first in range(0, count, abreast)]
    widths = [_PLOTTED_SHARE * style.WIDTH_INCHES / len(row) for row in rows]
    heights = [min(width * proportion, _TALLEST_INCHES) for width in widths]
    size = style.WIDTH_INCHES, sum(heights) + _LABELS_INCHES * len(rows)
    drawing = Figure(figsize=size, layout="constrained")
    grid = drawing.add_gridspec(len(rows), abreast, height_ratios=heights)
    return drawing, [
        drawing.add_subplot(grid[number, column if len(row) > 1 else slice(None)])
        for number, row in enumerate(rows)
        for column in range(len(row))
    ]


def _draw_section(axes: Axes, section: _Section) -> None:
    values = np.nan_to_num(section.values, posinf=0, neginf=0)
    (across, down), (dx, dz) = values.shape, section.spacing
    # A value belongs to the middle of its cell, and the first lies at 0 m.
    extent = (-dx / 2, (across - 0.5) * dx, (down - 0.5) * dz, -dz / 2)
    if section.name == "vp":
        image = axes.imshow(values.T, cmap="viridis", extent=extent, aspect="auto")
        axes.figure.colorbar(image, cax=axes.inset_axes((1.015, 0, 0.02, 1)), label="km/s")
    else:
        sizes = np.abs(values)
        clip = max(float(np.percentile(sizes, _FIELD_PERCENTILE)), float(sizes.max()) / 500) or 1
        colours = "gray" if section.name == "image" else "RdBu_r"
        axes.imshow(values.T, cmap=colours, vmin=-clip, vmax=clip, extent=extent, aspect="auto")
    axes.set(xlabel="x (m)", ylabel="depth (m)")
    axes.set_title(style.wrapped(section.title))


def gathers(records: Sequence[Record], open_run: RunOpener) -> list[Chart]:
    """From the traces that a survey or `--save-traces` stored."""
    traced = (r for r in records if r.case.get("save_traces") or r.case.get("task") == "model")
    runs = _simulations(traced)
    found: list[tuple[str, Record, NDArray[Any]]] = []
    for name, run in runs:
        if len(found) >= _MOST_GATHERS:
            break
        with open_run(run) as stored:
            found += [
                (f"{name}: {title}", run, np.array(_line(data, run)))
                for title, data in _one_shot(stored)
                if np.isfinite(data).all() and data.any()
            ]
    if not found:
        return []
    found = found[:_MOST_GATHERS]
    drawing, all_axes = style.panels(len(found), 4.4 if len(found) == 1 else 3.6)
    for axes, (title, run, line) in zip(all_axes, found, strict=True):
        _draw_gather(axes, line, run.sample_interval_ms)
        axes.set_title(style.wrapped(title, 52))
    caption = (
        "What the receivers recorded, with strong arrivals clipped so that reflections show. Of a "
        "surface of receivers, the line through the strongest trace is drawn."
    )
    drawn = len({run.id for _, run, _ in found})
    return [Chart("gather", drawing, caption + style.only_first(drawn, len(runs), "shots"))]


def _one_shot(run: StoredRun) -> Iterator[tuple[str, NDArray[Any]]]:
    """Each kind of trace, with its title. Of a survey, only the middle shot is read."""
    for kind, data in run.traces.items():
        if kind not in GEOMETRY and len(data.shape) == 2:
            yield kind, data[:]
        elif kind not in GEOMETRY and len(data.shape) == 3 and (shots := data.shape[0]):
            middle, traces = shots // 2, data[shots // 2]
            positions = run.traces.get(RECEIVER_POSITIONS)
            if positions is not None and positions.shape[:-1] == data.shape[::2]:
                traces = traces[:, : max(1, np.isfinite(positions[middle]).all(axis=1).sum())]
            gather = "node" if run.record.case.get("spread") == "nodes" else "shot"
            yield f"{kind}, {gather} {middle + 1} of {shots}", traces


def _line(data: NDArray[Any], run: Record) -> NDArray[Any]:
    shape: list[int] = run.case.get("shape") or []
    if len(shape) == 3 and data.shape[1] == shape[0] * shape[1]:
        strongest = int(np.maximum(data.max(axis=0), -data.min(axis=0)).argmax())
        return data[:, strongest % shape[1] :: shape[1]]
    return data


def _draw_gather(axes: Axes, data: NDArray[Any], interval_ms: float | None) -> None:
    samples, receivers = data.shape
    axes.set_ylabel("time (ms)" if interval_ms else "time step")
    step = interval_ms or 1
    if receivers == 1:
        axes.plot(data[:, 0], np.arange(samples) * step, color=style.INK, linewidth=1)
        axes.set(xlabel="amplitude", ylim=(samples * step, 0))
        return
    thinned = data[:: math.ceil(samples / _MOST_POINTS), :: math.ceil(receivers / _MOST_POINTS)]
    loudest = float(np.abs(data).max())
    clip = max(float(np.percentile(np.abs(thinned), _GATHER_PERCENTILE)) / 2, loudest / 500)
    extent = (-0.5, receivers - 0.5, samples * step, 0)
    axes.imshow(thinned, cmap="gray_r", vmin=-clip, vmax=clip, aspect="auto", extent=extent)
    axes.set_xlabel("receiver")
