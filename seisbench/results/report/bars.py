"""The figures with one row a case: throughput, and time by section."""

from collections.abc import Mapping, Sequence
from itertools import chain

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from seisbench.record import Record
from seisbench.results import keys
from seisbench.results.differences import variants_agree
from seisbench.results.report import style
from seisbench.results.report.style import Chart
from seisbench.results.summaries import median_speed
from seisbench.text import figure, percent, printable, times

MOST_ROWS = 40
_MOST_CAMPAIGNS = 6
_WIDEST_LINEAR_RANGE = 40
_VARIANT_COLOURS = {"tuned": style.COLOURS[0], "reference": style.GREY}
_VARIANT_NAMES = {"tuned": "tuned (seisbench)", "reference": "reference (Devito's example)"}
_SECTIONS = ("stencil", "sources", "receivers", "halo")
_PART_COLOURS = (*style.COLOURS, style.GREY, "#882255", "#332288", "#44AA99", "#999933")
_MOST_LEGEND_COLUMNS = 6
_WIDE_ENOUGH_TO_LABEL = 0.05


def throughput(records: Sequence[Record]) -> list[Chart]:
    """One chart a campaign, because a scaling study would dwarf the runs on one node."""
    valid = [record for record in records if keys.speed_of(record) and not record.survey]
    campaigns = keys.group_by(valid, lambda record: keys.text_of(record, "campaign"))
    if not 1 < len(campaigns) <= _MOST_CAMPAIGNS:
        return [_throughput(valid, "throughput")] if valid else []
    return [
        _throughput(runs, f"throughput-{number}", f"{name or 'single runs'}: ")
        for number, (name, runs) in enumerate(campaigns.items(), 1)
    ]


def _throughput(records: Sequence[Record], name: str, title: str = "") -> Chart:
    cases = style.cases(records)
    speeds = [median_speed(case) for case in cases]
    logarithmic = max(speeds) > _WIDEST_LINEAR_RANGE * min(speeds)
    labels = style.names([launches[0] for launches in cases], but=["variant"])
    by_label = keys.group_by(zip(labels, cases, strict=True), lambda pair: pair[0])
    rows = {label: [case for _, case in pairs] for label, pairs in by_label.items()}
    shown = list(rows)[:MOST_ROWS]
    most = max(len(rows[label]) for label in shown)
    drawing, axes = row_axes(shown, 0.14 + 0.2 * most)
    for row, label in enumerate(shown):
        side_by_side = sorted(rows[label], key=lambda case: _variant(case) != "tuned")
        reference = [case for case in side_by_side if _variant(case) == "reference"]
        for place, launches in enumerate(side_by_side):
            y = row + (place - (len(side_by_side) - 1) / 2) * 0.76 / most
            _speed_bar(axes, y, 0.72 / most, launches, reference, logarithmic)
    axes.set_xlabel("GPts/s (higher is better)")
    axes.set_title(style.wrapped(title + keys.common_label(records, but=["problem"]), 72))
    if logarithmic:
        axes.set(xscale="log", xlabel="GPts/s (logarithmic; higher is better)")
        axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(x=0.2)
    axes.grid(axis="both" if logarithmic else "x")
    present = {_variant(case) for case in cases}
    caption = (
        "Billions of grid points updated a second: the median, with a whisker from the "
        "slowest launch to the fastest or, where a case has one launch, over its repeats."
    )
    if any(record.gradient for record in records):
        caption += " A gradient's speed covers all its work, the forward pass included."
    if len(present) > 1:
        _legend(drawing, {_VARIANT_NAMES[v]: colour for v, colour in _VARIANT_COLOURS.items()})
        caption += " In brackets, the speed-up over the reference, where their answers agree."
    return Chart(name, drawing, caption + style.only_first(MOST_ROWS, len(rows), "cases"))


def sections(records: Sequence[Record]) -> list[Chart]:
    timed = [(run, run.sections_s) for run in style.typical(records)]
    caption = "Where the time loop of each case's median launch goes."
    return shares(timed, "sections", "share of the time loop", caption, _SECTIONS)


def shares(
    times_s: Sequence[tuple[Record, Mapping[str, float]]],
    name: str,
    axis: str,
    caption: str,
    first_parts: Sequence[str] = (),
) -> list[Chart]:
    """One bar a run, divided among the parts of its time."""
    timed = [(run, parts) for run, parts in times_s if sum(parts.values()) > 0]
    if not timed:
        return []
    rows = [parts for _, parts in timed[:MOST_ROWS]]
    drawing, axes = row_axes(style.names([run for run, _ in timed])[:MOST_ROWS], 0.28)
    starts = [0.0] * len(rows)
    legend = {}
    for index, part in enumerate(dict.fromkeys([*first_parts, *chain(*rows)])):
        widths = [parts.get(part, 0) / sum(parts.values()) for parts in rows]
        if not any(widths):
            continue
        colour = legend[printable(part)] = _PART_COLOURS[index % len(_PART_COLOURS)]
        bars = axes.barh(range(len(rows)), widths, 0.76, left=starts, color=colour)
        texts = [percent(share) if share >= _WIDE_ENOUGH_TO_LABEL else "" for share in widths]
        axes.bar_label(bars, texts, label_type="center", color="white", fontsize=9, weight="bold")
        starts = [start + share for start, share in zip(starts, widths, strict=True)]
    axes.set(xlim=(0, 1), xlabel=axis)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    _legend(drawing, legend)
    return [Chart(name, drawing, caption + style.only_first(MOST_ROWS, len(timed), "cases"))]


def _variant(launches: list[Record]) -> str:
    return keys.text_of(launches[0], "variant")


def row_axes(labels: list[str], row_inches: float) -> tuple[Figure, Axes]:
    texts = [style.wrapped(label, 52) for label in labels]
    tallest = max(text.count("\n") + 1 for text in texts)
    drawing, (axes,) = style.panels(1, 1.15 + max(row_inches, 0.19 * tallest) * len(labels))
    axes.set_yticks(range(len(labels)), texts)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    return drawing, axes


def _speed_bar(
    axes: Axes,
    y: float,
    height: float,
    launches: list[Record],
    reference: list[list[Record]],
    as_dot: bool,
) -> None:
    speed = median_speed(launches)
    speeds = [keys.speed_of(record) or 0 for record in launches]
    if len(launches) == 1 and (total_s := launches[0].total_s):
        speeds += [speed * total_s / sample for sample in launches[0].totals_s if sample > 0]
    whisker = [[speed - min(speeds)], [max(speeds) - speed]]
    colour = _VARIANT_COLOURS.get(_variant(launches), style.COLOURS[1])
    look = {"elinewidth": 1, "capsize": 2, "ecolor": style.INK}
    if as_dot:  # the length of a bar means nothing on a logarithmic axis
        axes.errorbar(speed, y, xerr=whisker, fmt="o", color=colour, elinewidth=1)
    else:
        axes.barh(y, speed, height, color=colour, xerr=whisker, error_kw=look)
    text = figure(speed)
    if reference and _variant(launches) == "tuned" and variants_agree(reference[0], launches):
        text += f"  ({times(speed / median_speed(reference[0]))})"
    axes.annotate(text, (max(speeds), y), (6, 0), textcoords="offset points", va="center", size=9)


def _legend(drawing: Figure, colours: dict[str, str]) -> None:
    handles = [Patch(color=colour, label=name) for name, colour in colours.items()]
    columns = min(max(1, len(handles)), _MOST_LEGEND_COLUMNS)
    drawing.legend(handles=handles, loc="outside upper right", ncols=columns)
