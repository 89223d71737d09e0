"""The figures with one bar a case: speed, cost, and where the time goes."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from seisbench.analysis import labels
from seisbench.analysis.decision import Decision
from seisbench.analysis.doubts import doubt_lines, doubts
from seisbench.analysis.summaries import at_median_speed, median_rate, median_speed, rate_range
from seisbench.record import Record
from seisbench.report.accuracy import Study, grid_words, shot_seconds
from seisbench.report.html import style
from seisbench.report.html.style import Chart
from seisbench.report.tables import OF_A_GRADIENT
from seisbench.results import keys
from seisbench.text import amount, counted, figure, percent, printable, times

_MOST_ROWS = 40
_MOST_CAMPAIGNS = 6
_WIDEST_LINEAR_RANGE = 40
_VARIANT_COLOURS = {"tuned": style.COLOURS[0], "reference": style.GREY}
_VARIANT_NAMES = {"tuned": "tuned (seisbench)", "reference": "reference (Devito's example)"}
_SECTIONS = ("stencil", "sources", "receivers", "halo")
_PART_COLOURS = (*style.COLOURS, style.GREY, "#882255", "#332288", "#44AA99", "#999933")
_MOST_LEGEND_COLUMNS = 6
_WIDE_ENOUGH_TO_LABEL = 0.05
_MOST_STUDIES = 4
WHISKER: dict[str, Any] = {"elinewidth": 1, "capsize": 2, "ecolor": style.INK}


def throughput(records: Sequence[Record], decision: Decision | None = None) -> list[Chart]:
    """The decision's chart, then one for each other campaign, so that none dwarfs another."""
    valid = [record for record in records if keys.speed_of(record) and not record.survey]
    decided = {record.id for record in decision.records} if decision else set()
    first = [record for record in valid if record.id in decided]
    rest = [record for record in valid if record.id not in decided]
    campaigns = keys.group_by(rest, lambda record: keys.text_of(record, "campaign"))
    parts = [(rest, "")]
    if 1 < len(campaigns) <= _MOST_CAMPAIGNS:
        parts = [(runs, f"{name or 'single runs'}: ") for name, runs in campaigns.items()]
    parts = [(runs, title) for runs, title in [(first, ""), *parts] if runs]
    names = style.numbered("throughput", len(parts))
    return [
        _throughput(runs, name, title, decision if runs is first else None)
        for name, (runs, title) in zip(names, parts, strict=True)
    ]


def _throughput(
    records: Sequence[Record], name: str, title: str, decision: Decision | None
) -> Chart:
    cases = style.cases(records)
    speeds = [median_speed(case) for case in cases]
    logarithmic = max(speeds) > _WIDEST_LINEAR_RANGE * min(speeds)
    colouring, colours = _colouring(cases, decision)
    names = labels.names([launches[0] for launches in cases], but=colouring)
    if decision and colouring:
        named = zip(decision.case_names, decision.cases, strict=True)
        by_run = {run.id: label for label, case in named for runs in case.values() for run in runs}
        names = [by_run[launches[0].id] for launches in cases]
    by_label = keys.group_by(zip(names, cases, strict=True), lambda pair: pair[0])
    rows = {label: [case for _, case in pairs] for label, pairs in by_label.items()}
    shown = list(rows)[:_MOST_ROWS]
    most = max(len(rows[label]) for label in shown)
    # The winner's bars give its speed over the runner-up's.
    leads = decision.rivals[0].pairs if decision else []
    ratios = {run.id: pair.ratio.value for pair in leads for run in pair.new}
    drawing, axes = row_axes(shown, 0.14 + 0.2 * most)
    texts = []
    for row, label in enumerate(shown):
        bars = [(keys.settings_of(case[0], colouring), case) for case in rows[label]]
        bars.sort(key=lambda bar: [*colours].index(bar[0]))
        for place, (set_up, launches) in enumerate(bars):
            y = row + (place - (len(bars) - 1) / 2) * 0.76 / most
            end = _speed_bar(axes, y, 0.72 / most, launches, colours[set_up], logarithmic)
            texts.append(_bar_text(launches, ratios.get(launches[0].id)))
            write_beside(axes, (end, y), texts[-1])
    axes.set_xlabel("GPts/s (higher is better)")
    axes.set_title(style.wrapped(title + labels.common_label(records, but=["problem"]), 72))
    if logarithmic:
        axes.set(xscale="log", xlabel="GPts/s (logarithmic; higher is better)")
        axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(x=min(1.0, 0.05 + 0.02 * max(map(len, texts))))
    axes.grid(axis="both" if logarithmic else "x")
    caption = (
        "Billions of grid points updated a second: the median, with a whisker from the "
        "slowest launch to the fastest or, where a case has one launch, over its repeats."
    )
    if any(record.gradient for record in records):
        caption += f" {style.sentence(OF_A_GRADIENT)}"
    if len(colours) > 1:
        _legend(drawing, {_legend_name(colouring, each): c for each, c in colours.items()})
    if decision:
        over = decision.name(decision.rivals[0].set_up)
        caption += f" In brackets, the winner's speed over that of {over}, as compare judges it."
    caption += style.only_first(_MOST_ROWS, len(rows), "cases")
    return Chart(name, drawing, caption, doubt_lines(cases))


def _colouring(
    cases: list[list[Record]], decision: Decision | None
) -> tuple[list[str], dict[tuple[str, ...], str]]:
    """The keys by which bars are coloured, and the colour of each set-up, the fastest first."""
    if decision and decision.keys != ["variant"]:
        ranked = [decision.winner, *(rival.set_up for rival in decision.rivals)]
        if len(ranked) > len(style.COLOURS):
            return [], {(): style.COLOURS[0]}
        return decision.keys, dict(zip(ranked, style.COLOURS, strict=False))
    present = sorted({keys.text_of(case[0], "variant") for case in cases}, reverse=True)
    return ["variant"], {(v,): _VARIANT_COLOURS.get(v, style.COLOURS[1]) for v in present}


def _legend_name(colouring: list[str], set_up: tuple[str, ...]) -> str:
    name = ", ".join(map(labels.phrase, colouring, set_up))
    return _VARIANT_NAMES.get(name, name)


def sections(records: Sequence[Record]) -> list[Chart]:
    timed = [(run, run.sections_s) for run in style.typical(records)]
    caption = "Where the time loop of each case's middle launch goes."
    return _shares(timed, "sections", "share of the time loop", caption, _SECTIONS)


def _shares(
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
    rows = [parts for _, parts in timed[:_MOST_ROWS]]
    drawing, axes = row_axes(labels.names([run for run, _ in timed])[:_MOST_ROWS], 0.28)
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
    caption += " Of two launches in the middle, the slower is shown."
    return [Chart(name, drawing, caption + style.only_first(_MOST_ROWS, len(timed), "cases"))]


def row_axes(names: list[str], row_inches: float) -> tuple[Figure, Axes]:
    texts = [style.wrapped(label, 44) for label in names]
    tallest = max(text.count("\n") + 1 for text in texts)
    drawing, (axes,) = style.panels(1, 1.15 + max(row_inches, 0.06 + 0.18 * tallest) * len(names))
    axes.set_yticks(range(len(names)), texts)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    return drawing, axes


def _speed_bar(
    axes: Axes, y: float, height: float, launches: list[Record], colour: str, as_dot: bool
) -> float:
    """Draw one case's bar or dot, and return where its whisker ends."""
    speed, (low, high) = median_speed(launches), rate_range(launches)
    whisker = [[speed - low], [high - speed]]
    if as_dot:  # the length of a bar means nothing on a logarithmic axis
        axes.errorbar(speed, y, xerr=whisker, fmt="o", color=colour, elinewidth=1)
    else:
        axes.barh(y, speed, height, color=colour, xerr=whisker, error_kw={**WHISKER})
    return high


def _bar_text(launches: list[Record], ratio: float | None) -> str:
    text = figure(median_speed(launches)) + (f"  ({times(ratio)})" if ratio else "")
    if marks := [doubt.mark for doubt in doubts(launches)]:
        text += f"  \N{WARNING SIGN} {', '.join(marks)}"
    return text


def write_beside(axes: Axes, end: tuple[float, float], text: str) -> None:
    axes.annotate(text, end, (6, 0), textcoords="offset points", va="center", size=9)


def _legend(drawing: Figure, colours: dict[str, str]) -> None:
    handles = [Patch(color=colour, label=name) for name, colour in colours.items()]
    style.legend(drawing, handles, _MOST_LEGEND_COLUMNS, above=True)


def survey_speeds(records: Sequence[Record]) -> list[Chart]:
    surveys = list(filter(keys.shots_an_hour, records))
    if not surveys:
        return []
    cases = style.cases(surveys)
    shown = cases[:_MOST_ROWS]
    names = labels.names([case[0] for case in cases])
    drawing, axes = row_axes(names[:_MOST_ROWS], 0.5)
    for row, launches in enumerate(shown):
        rate, (low, high) = median_rate(launches), rate_range(launches)
        whisker = [[rate - low], [high - rate]] if len(launches) > 1 else None
        axes.barh(row, rate, 0.6, color=style.COLOURS[0], xerr=whisker, error_kw={**WHISKER})
        write_beside(axes, (high, row), amount(rate))
    costs = axes.secondary_yaxis("right")
    costs.set_yticks(range(len(shown)), [_cost(at_median_speed(case)) for case in shown], size=9)
    costs.tick_params(length=0)
    costs.spines["right"].set_visible(False)
    axes.set_xlabel("shots an hour (higher is better)")
    axes.set_title(style.wrapped(labels.common_label(surveys, but=["problem", "task"]), 72))
    axes.xaxis.set_major_formatter(lambda rate, _: f"{rate:,.10g}")
    axes.locator_params(axis="x", nbins=4)
    axes.margins(x=0.2)
    axes.grid(axis="x")
    caption = (
        "Shots an hour by the wall clock, with I/O, each shot's set-up and the final sum: the "
        "median, with a whisker from the slowest launch to the fastest. On the right is what a "
        "whole survey, or else a shot, would take at the median speed."
    )
    caption += style.only_first(_MOST_ROWS, len(cases), "cases")
    return [Chart("surveys", drawing, caption, doubt_lines(cases, names))]


def survey_times(records: Sequence[Record]) -> list[Chart]:
    timed = [(run, run.survey.time_s) for run in style.typical(records) if run.survey]
    caption = "Where the time of each survey's middle launch went, as a mean over its groups."
    return _shares(timed, "survey-time", "share of the wall clock", caption)


def _cost(record: Record) -> str:
    survey = record.survey
    assert survey
    if not survey.total_shots:
        return f"{amount(survey.node_hours_per_shot)} node-hours a shot"
    totals = {
        "{} node-h": survey.total_node_hours,
        "{} kWh": survey.total_kwh,
        "cost {}": survey.total_cost,
    }
    parts = [form.format(amount(total)) for form, total in totals.items() if total is not None]
    return f"{counted(survey.total_shots, 'shot')}:\n{', '.join(parts)}"


def accuracy_costs(studies: Sequence[Study]) -> list[Chart]:
    """What each space order costs at one error: a chart for each study, the newest first."""
    newest = studies[::-1][:_MOST_STUDIES]
    more = style.only_first(_MOST_STUDIES, len(studies), "studies, the newest")
    return [_study(f"accuracy-{n}", s, more if n == 1 else "") for n, s in enumerate(newest, 1)]


def _study(name: str, study: Study, more: str) -> Chart:
    names = [grid_words(run) for run in study.runs]
    drawing, axes = row_axes(names, 0.34)
    seconds = [*map(shot_seconds, study.runs)]
    colours = [style.COLOURS[0] if run is study.cheapest else style.GREY for run in study.runs]
    bars = axes.barh(range(len(seconds)), seconds, 0.7, color=colours)
    axes.bar_label(bars, [f"{figure(each)} s" for each in seconds], padding=4, fontsize=9)
    axes.set_title(style.wrapped(labels.common_label(study.runs), 60))
    axes.set_xlabel("seconds a shot (lower is better)")
    axes.margins(x=0.15)
    axes.grid(axis="x")
    caption = f"Each order in its cheapest set-up that keeps the traces within {study.allowed}."
    return Chart(name, drawing, caption + more, doubt_lines([[run] for run in study.runs], names))
