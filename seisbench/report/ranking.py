"""A tender's verdicts and its ranking, and the standard score, as tables and sentences."""

import statistics
from collections.abc import Iterator
from typing import Any

from seisbench.analysis.tender.checking import Checked, timed_s
from seisbench.analysis.tender.folder import Tender, size_scored
from seisbench.analysis.tender.ranking import (
    Bid,
    Estimate,
    Measure,
    Ranking,
    node_hours_of,
    score_of,
    shots_an_hour,
)
from seisbench.report.console import Block, Column, Lines
from seisbench.results import keys
from seisbench.text import amount, counted, error_percent, figure, percent, value_text

UNITS: dict[Measure, str] = {"node_hours": "node-hours", "kwh": "kWh", "cost": "cost"}
ONLY_A_RERUN = (
    "the times are the vendors' own word, until tender check --rerun has repeated them on the "
    "delivered machine"
)


def verdict_blocks(tender: Tender, checked: Checked) -> Iterator[Block]:
    submission = checked.submission
    division = f" in the {submission.division} division" if submission else ""
    if not checked.passed:
        yield Lines([f"{checked.file} breaks the rules of {tender.title}{division}:"], "bold")
        yield Lines(f"  {fault}" for fault in checked.faults)
        return
    yield Lines([f"{checked.file} follows the rules of {tender.title}{division}"], "bold")
    yield _part_columns(tender, checked)
    yield Lines([_score_line(tender, checked)], "bold")
    yield Lines((f"warning: {line}" for line in checked.doubts()), "yellow")


def _part_columns(tender: Tender, checked: Checked) -> list[Column]:
    each = [(workload, checked.launches[workload.name]) for workload in tender.terms.workloads]
    speeds = [statistics.harmonic_mean([keys.speed_of(r) or 0 for r in runs]) for _, runs in each]
    hours = [statistics.fmean(node_hours_of(w, run) for run in runs) for w, runs in each]
    columns = [
        Column("workload", [workload.name for workload, _ in each]),
        Column("launches", [str(len(runs)) for _, runs in each], True),
        Column("timed s", [figure(timed_s(runs)) for _, runs in each], True),
        Column("shots/h", [amount(shots_an_hour(*pair)) for pair in each], True),
        Column("GPts/s", [*map(figure, speeds)], True),
        Column("node-h", [amount(total) * (not size_scored(tender)) for total in hours], True),
        Column("error", [*map(error_percent, checked.errors.values())], True),
    ]
    return [column for column in columns if any(column.cells)]


def _score_line(tender: Tender, checked: Checked) -> str:
    """Empty unless the tender is a size of the standard suite."""
    if not ((size := size_scored(tender)) and checked.passed and checked.submission):
        return ""
    marks = [f"version 2, {size}", checked.submission.division]
    if any(map(keys.is_emulated, checked.records)):
        marks.append("emulated")
    return f"score: {amount(score_of(tender, checked))} shots an hour ({', '.join(marks)})"


def headline(ranking: Ranking) -> str:
    if not ranking.bids:
        return f"No submission follows the rules of {ranking.tender.title}."
    first, *others = ranking.bids
    best, *worse = (estimate.value for estimate in ranking.estimates)
    takes = f"costs {amount(best)}"
    if ranking.by != "cost":
        takes = f"takes {amount(best)} {UNITS[ranking.by]}"
    if not others:
        return f"On {first.name}, the mix {takes}."
    opening = "The best is" if ranking.has_clear_winner else "No clear winner: first is"
    more = percent(worse[0] / best - 1)
    return (
        f"{opening} {first.name}, on which the mix {takes}. On {others[0].name} it is {more} more."
    )


def ranking_columns(ranking: Ranking) -> list[Column]:
    bids = ranking.bids
    columns = [
        Column("", [str(place) for place in range(1, len(bids) + 1)], True),
        Column("machine", [bid.name for bid in bids]),
        Column("division", [bid.submission.division for bid in bids]),
        Column("precision", [_precisions(bid) for bid in bids]),
        *(Column(UNITS[by], [_with_margin(bid.of(by)) for bid in bids], True) for by in UNITS),
        Column("price", [value_text(bid.price) for bid in bids], True),
        Column("watts", [amount(bid.watts) + "*" * bid.is_metered for bid in bids], True),
    ]
    if size_scored(ranking.tender):
        scores = [amount(score_of(ranking.tender, bid.checked)) for bid in bids]
        columns.append(Column("score", scores, True))
    return [column for column in columns if any(column.cells)]


def ranking_notes(ranking: Ranking) -> Iterator[str]:
    bids = ranking.bids
    if any(bid.node_hours.interval for bid in bids):
        yield "± is a 95% interval from the launches; price is a node-hour's, and watts a node's"
    if any(not bid.node_hours.interval for bid in bids):
        yield "a submission with one launch of a workload has no interval"
    if kwh_price := bids and bids[0].kwh_price:
        yield f"cost includes energy at {value_text(kwh_price)} a kWh"
    if any(bid.is_metered for bid in bids):
        yield "* is from the processors' and cards' meters, which miss the rest of a node"
    if ranking.by == "node_hours" and len(bids) > 1:
        yield "nodes differ in size and price, so give each a --price to rank by cost"


def ranking_warnings(ranking: Ranking) -> list[str]:
    by_doubt = keys.group_by(
        ((line, bid.name) for bid in ranking.bids for line in bid.checked.doubts()), lambda p: p[0]
    )
    return [f"{', '.join(name for _, name in same)}: {line}" for line, same in by_doubt.items()]


def ranking_blocks(ranking: Ranking) -> Iterator[Block]:
    bids, tender = ranking.bids, ranking.tender
    if bids:
        count = counted(len(bids), "submission")
        yield Lines([f"{tender.title}: {count} by {UNITS[ranking.by]}"])
        yield ranking_columns(ranking)
    yield Lines([headline(ranking)], "bold")
    for name, checked in ranking.left_out:
        yield Lines([f"left out: {name}"], "red")
        yield Lines(f"  {fault}" for fault in checked.faults)
    yield Lines([*ranking_notes(ranking), ONLY_A_RERUN * bool(bids)])
    yield Lines((f"warning: {line}" for line in ranking_warnings(ranking)), "yellow")


def ranking_entries(ranking: Ranking) -> list[dict[str, Any]]:
    """For JSON: the best first, and those that were left out last."""
    tender, entries = ranking.tender, []
    ranked: list[tuple[str, Checked, Bid | None]] = [(b.name, b.checked, b) for b in ranking.bids]
    for name, checked, bid in ranked + [(*each, None) for each in ranking.left_out]:
        entry: dict[str, Any] = {"file": checked.file, "name": name, "passed": checked.passed}
        entry |= {"reasons": checked.faults, "tender": tender.digest}
        entry["division"] = checked.submission and checked.submission.division
        for by in UNITS:
            value, interval = (bid and bid.of(by)) or (None, None)
            entry |= {by: value, f"{by}_interval": interval}
        entry |= {"price": bid and bid.price, "watts": bid and bid.watts}
        entry["score"] = score_of(tender, checked) if bid and size_scored(tender) else None
        entry["workloads"] = {
            workload.name: {
                "node_hours": bid.parts[workload.name],
                "shots_per_hour": shots_an_hour(workload, checked.launches[workload.name]),
                "error": checked.errors.get(workload.name),
            }
            for workload in tender.terms.workloads
            if bid
        }
        entries.append(entry)
    return entries


def _precisions(bid: Bid) -> str:
    own = ("its own" if run.program else keys.text_of(run, "dtype") for run in bid.checked.records)
    return ", ".join(dict.fromkeys(own))


def _with_margin(estimate: Estimate | None) -> str:
    if not estimate:
        return ""
    margin = f" ± {estimate.interval[1] / estimate.value - 1:.1%}" if estimate.interval else ""
    return amount(estimate.value) + margin
