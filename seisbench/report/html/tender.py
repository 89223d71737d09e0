"""A tender's ranking on the page: its figure, and its tables of machines and workloads."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.patches import Patch

from seisbench.analysis import labels
from seisbench.analysis.tender.ranking import Bid, Ranking
from seisbench.analysis.tender.terms import AS_GOOD_AS_UNSET, SETTINGS
from seisbench.case import DEFAULTS
from seisbench.identity import EDIT
from seisbench.record import Record
from seisbench.report import ranking as words
from seisbench.report.console import Column
from seisbench.report.html import style
from seisbench.report.html.bars import WHISKER, row_axes, write_beside
from seisbench.report.html.style import Chart
from seisbench.report.rules_sheet import workload_columns
from seisbench.results import keys
from seisbench.text import amount, counted, error_percent, figure, ranks_of_threads, value_text

_MOST_LEGEND_COLUMNS = 4
_SAID_APART = ("ranks", "ranks_per_node", "threads", "topology", "backend", "scratch")


@dataclass(frozen=True)
class TenderSection:
    title: str
    headline: str
    notes: list[str]
    warnings: list[str]
    chart: Chart | None
    left_out: list[tuple[str, list[str]]]
    ranks: list[Column]
    workloads: list[Column]
    systems: list[Column]


def tender_sections(rankings: Sequence[Ranking]) -> list[TenderSection]:
    with style.house_style():
        return [*map(_section, rankings, style.numbered("ranking", len(rankings)))]


def _section(ranking: Ranking, name: str) -> TenderSection:
    bids, terms = ranking.bids, ranking.tender.terms
    parts = [Column(bid.name, [*map(amount, bid.parts.values())], True) for bid in bids]
    facts = [_facts(bid) for bid in bids]
    systems = [Column(bid.name, [*each.values()]) for bid, each in zip(bids, facts, strict=True)]
    return TenderSection(
        title=ranking.tender.title,
        headline=words.headline(ranking),
        notes=[*words.ranking_notes(ranking)],
        warnings=[words.ONLY_A_RERUN.capitalize(), *words.ranking_warnings(ranking)] * bool(bids),
        chart=_chart(ranking, name) if bids else None,
        left_out=[(who, checked.faults) for who, checked in ranking.left_out],
        ranks=words.ranking_columns(ranking),
        workloads=[*workload_columns(terms)[:-1], *parts],
        systems=[Column("", [*facts[0]]), *systems] if bids else [],
    )


def _chart(ranking: Ranking, name: str) -> Chart:
    bids, unit = ranking.bids, words.UNITS[ranking.by]
    drawing, axes = row_axes([f"{bid.name}, {bid.submission.division}" for bid in bids], 0.45)
    workloads = [workload.name for workload in ranking.tender.terms.workloads]
    colours = {w: style.COLOURS[n % len(style.COLOURS)] for n, w in enumerate(workloads)}
    for row, (bid, (total, interval)) in enumerate(zip(bids, ranking.estimates, strict=True)):
        start = 0.0
        for workload, hours in bid.parts.items():
            width = total * hours / bid.node_hours.value
            axes.barh(row, width, 0.6, left=start, color=colours[workload])
            start += width
        low, high = interval or (total, total)
        if interval:
            axes.errorbar(total, row, xerr=[[total - low], [high - total]], **WHISKER)
        write_beside(axes, (high, row), amount(total))
    axes.set_xlabel(f"{unit} of the whole mix (lower is better)")
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
    axes.set_xlim(0, 1.15 * axes.get_xlim()[1])
    axes.grid(axis="x")
    handles = [Patch(color=colour, label=workload) for workload, colour in colours.items()]
    style.legend(drawing, handles, _MOST_LEGEND_COLUMNS, above=True)
    caption = "What the buyer's mix would take, by workload. A whisker is the 95% interval."
    return Chart(name, drawing, caption)


def _facts(bid: Bid) -> dict[str, str]:
    runs, system, errors = bid.checked.records, bid.submission.system, bid.checked.errors
    roofs = bid.submission.roofs

    def each(texts: Sequence[str | None]) -> str:
        return "; ".join(dict.fromkeys(filter(None, texts)))

    machines = [run.machine for run in runs]
    gpus = keys.group_by(system.gpus, str)
    return {
        "Processor": each([machine.cpu for machine in machines]),
        "A node": each([counted(system.cores, "core"), *(f"{len(gpus[g])} × {g}" for g in gpus)]),
        "Nodes": each([str(machine.nodes) for machine in machines]),
        "Layout": each([ranks_of_threads(m.ranks, m.threads or 1) for m in machines]),
        "Code": each([_code(run) for run in runs]),
        "Settings": each([_settings(run) for run in runs]),
        "Roofs": each(
            [
                f"{figure(r.gbytes_per_s)} GB/s, {figure(r.gflops_per_s.get('float32'))} GFLOP/s"
                for r in roofs
            ]
        ),
        "Worst error": error_percent(max(errors.values())) if errors else "not known",
        "File": bid.checked.file,
    }


def _code(run: Record) -> str:
    if run.program:
        return value_text(run.case.get("program"))
    edited = "edited " * (EDIT in run.inputs)
    return f"{edited}{run.machine.backend} kernels, by {keys.text_of(run, 'compiler_version')}"


def _settings(run: Record) -> str:
    usual = DEFAULTS | AS_GOOD_AS_UNSET
    given = (
        k for k in SETTINGS if k not in _SAID_APART and run.case.get(k) not in (None, usual[k])
    )
    return labels.label(run, given)
