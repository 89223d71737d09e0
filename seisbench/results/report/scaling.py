"""Strong and weak scaling against the ideal."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullLocator, PercentFormatter

from seisbench.record import Record
from seisbench.results.report import style
from seisbench.results.report.style import Chart
from seisbench.results.summaries import Scaling, scalings
from seisbench.text import percent

MOST_CURVES = len(style.COLOURS)
_FEW_ENOUGH_TO_LABEL = 3
_MOST_TICKS = 10
_CAPTIONS = {
    "strong": "Strong scaling: the same grid on more ranks.",
    "weak": "Weak scaling: the grid grows with the ranks.",
}


def curves(records: Sequence[Record], kind: str) -> list[tuple[str, Scaling]]:
    """Each curve of that kind with more than one point, and its name."""
    found = [c for c in scalings(records, undeclared=True) if c.kind == kind and len(c.points) > 1]
    names = style.names([curve.points[0].records[0] for curve in found], but=["ranks", "nodes"])
    return list(zip(names, found, strict=True))


def scaling(records: Sequence[Record]) -> list[Chart]:
    return [_chart(kind, found) for kind in _CAPTIONS if (found := curves(records, kind))]


def _chart(kind: str, found: list[tuple[str, Scaling]]) -> Chart:
    shown = found[:MOST_CURVES]
    drawing, (left, right) = style.panels(2, 3.5 + 0.2 * (len(shown) // 3))
    for (name, curve), colour in zip(shown, style.COLOURS, strict=False):
        ranks = [point.ranks for point in curve.points]
        speedups = [point.speedup for point in curve.points]
        efficiencies = [point.efficiency for point in curve.points]
        left.plot(ranks, speedups, "o-", color=colour, label=style.wrapped(name, 36))
        right.plot(ranks, efficiencies, "o-", color=colour)
        left.plot(ranks, [count / ranks[0] for count in ranks], "--", color=style.GREY, zorder=1)
        if len(shown) <= _FEW_ENOUGH_TO_LABEL:
            last = (ranks[-1], efficiencies[-1])
            text = percent(efficiencies[-1])
            right.annotate(
                text, last, (7, 0), textcoords="offset points", va="center", color=colour
            )
    right.axhline(1, linestyle="--", color=style.GREY, zorder=1, label="ideal")
    counts = sorted({point.ranks for _, curve in shown for point in curve.points})
    for axes in (left, right):
        doubling_axis(axes, counts, "ranks")
    left.set_yscale("log", base=2)
    if counts[-1] <= 2 * counts[0]:  # powers of two alone would leave the axis almost bare
        left.yaxis.set_major_locator(LogLocator(base=2, subs=(1, 1.5)))
    left.yaxis.set_major_formatter("{x:g}×")
    left.set_title(f"{kind} scaling: speed-up")
    right.set_title(f"{kind} scaling: efficiency")
    right.set_ylim(0, max(1.1, right.get_ylim()[1]))
    right.yaxis.set_major_formatter(PercentFormatter(1))
    drawing.legend(loc="outside lower center", ncols=3)
    caption = (
        f"{_CAPTIONS[kind]} Speed-up is GPts/s over that on the fewest ranks; efficiency is the "
        "share of the ideal that it reaches."
    )
    caption += style.only_first(MOST_CURVES, len(found), "curves")
    return Chart(f"{kind}-scaling", drawing, caption)


def doubling_axis(axes: Axes, counts: list[int], name: str) -> None:
    axes.set_xscale("log", base=2)
    shown = counts[:: len(counts) // _MOST_TICKS + 1]
    axes.set_xticks(shown, map(str, shown))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel(name)
    axes.margins(x=0.14)
    axes.grid()
