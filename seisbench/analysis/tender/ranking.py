"""What the buyer's mix of workloads would take on each machine that passed."""

import logging
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import PurePath
from typing import Literal, NamedTuple

from seisbench.analysis.ratio import CONFIDENCE, noise_of_mean, noise_of_sum, student
from seisbench.analysis.tender.checking import Checked, check, node_seconds, standing
from seisbench.analysis.tender.folder import Tender
from seisbench.analysis.tender.terms import FrozenWorkload
from seisbench.errors import InputError, suggestion
from seisbench.record import Record, Submission
from seisbench.results import keys
from seisbench.results.store import Contents

Measure = Literal["node_hours", "kwh", "cost"]

_HOUR_S = 3600.0


@dataclass(frozen=True)
class Prices:
    """The buyer's own figures, which win over the vendors'. The name "" stands for all."""

    node_hour: Mapping[str, float] = field(default_factory=dict)
    watts: Mapping[str, float] = field(default_factory=dict)
    kwh: float | None = None


class Estimate(NamedTuple):
    value: float
    interval: tuple[float, float] | None
    """With 95% confidence. One launch gives none."""

    def times(self, factor: float) -> "Estimate":
        ends = self.interval and (factor * self.interval[0], factor * self.interval[1])
        return Estimate(factor * self.value, ends)


@dataclass(frozen=True)
class Bid:
    """A submission that passed, with its figures."""

    name: str
    checked: Checked
    submission: Submission
    parts: dict[str, float]
    """The node-hours of each workload."""
    node_hours: Estimate
    watts: float | None
    is_metered: bool
    """Whether the power is that of the processors' and cards' own meters, and not a node's."""
    price: float | None
    kwh_price: float | None

    @property
    def kwh(self) -> Estimate | None:
        return self.node_hours.times(self.watts / 1e3) if self.watts else None

    @property
    def cost(self) -> Estimate | None:
        if not self.price or (self.kwh_price and not self.watts):
            return None
        return self.node_hours.times(self.price + (self.kwh_price or 0) * (self.watts or 0) / 1e3)

    def of(self, measure: Measure) -> Estimate | None:
        return {"node_hours": self.node_hours, "kwh": self.kwh, "cost": self.cost}[measure]


@dataclass(frozen=True)
class Ranking:
    tender: Tender
    by: Measure
    bids: list[Bid]
    """The best comes first."""
    left_out: list[tuple[str, Checked]]

    @property
    def verdicts(self) -> list[Checked]:
        return [bid.checked for bid in self.bids] + [checked for _, checked in self.left_out]

    @property
    def estimates(self) -> list[Estimate]:
        return [estimate for bid in self.bids if (estimate := bid.of(self.by))]

    @property
    def has_clear_winner(self) -> bool:
        first, *others = (each.interval for each in self.estimates)
        return all(first and other and first[1] < other[0] for other in others)


def rank(
    tender: Tender, verdicts: Sequence[Checked], prices: Prices, by: Measure | None = None
) -> Ranking:
    """By cost if every bid has one, and else by node-hours."""
    named = list(zip(_names(verdicts), verdicts, strict=True))
    known = {alias for name, checked in named for alias in _aliases(name, checked)}
    for flag, given in (("--price", prices.node_hour), ("--watts", prices.watts)):
        for name in given.keys() - known:
            choices = suggestion(name, [name for name, _ in named])
            raise InputError(f"{flag} names {name!r:.60}, which is no submission here", choices)
    bids = [_bid(name, tender, checked, prices) for name, checked in named if checked.passed]
    by = by or ("cost" if prices.kwh or (bids and all(bid.cost for bid in bids)) else "node_hours")
    for bid in (bid for bid in bids if not bid.of(by)):
        lack, flag = ("price",) * 2 if by == "cost" and not bid.price else ("power", "watts")
        raise InputError(f"{bid.name} has no {lack}", f"give --{flag} NAME=NUMBER")
    bids.sort(key=lambda bid: (bid.of(by) or bid.node_hours).value)
    return Ranking(tender, by, bids, [(name, each) for name, each in named if not each.passed])


def rankings_in(contents: Contents) -> list[Ranking]:
    """Of the submissions among some results, each by the terms and the prices that it brings."""
    files, rankings = {record.id: str(file) for record, file in contents.runs}, []

    def file_of(submission: Submission) -> str:
        return next(filter(None, map(files.get, submission.runs)), submission.id)

    by_file = keys.group_by(contents.submissions, file_of).values()
    for same in keys.group_by(chain(*map(standing, by_file)), lambda each: each.tender).values():
        try:
            tender = Tender.brought_by(same[0])
        except InputError as error:
            logging.getLogger(__name__).warning("warning: passed over: %s", error)
            continue
        verdicts = [check(tender, each, contents, file_of(each)) for each in same]
        rankings.append(rank(tender, verdicts, Prices()))
    return rankings


def left_out_runs(contents: Contents, rankings: Sequence[Ranking]) -> set[str]:
    """The ids of the runs of submissions that broke the rules, or that were replaced."""
    passed = {run.id for each in rankings for bid in each.bids for run in bid.checked.records}
    return {id for submission in contents.submissions for id in submission.runs} - passed


def node_hours_of(workload: FrozenWorkload, record: Record) -> float:
    """For the workload's share of the mix. All that was on the clock counts, on whole nodes."""
    return node_seconds(record) / _HOUR_S * workload.count / workload.shots


def shots_an_hour(workload: FrozenWorkload, launches: Sequence[Record]) -> float:
    mean_s = statistics.fmean(statistics.median(record.totals_s) for record in launches)
    return workload.shots * _HOUR_S / mean_s


def score_of(tender: Tender, checked: Checked) -> float:
    """The geometric mean of the workloads' shots an hour."""
    workloads = tender.terms.workloads
    return statistics.geometric_mean(shots_an_hour(w, checked.launches[w.name]) for w in workloads)


def _bid(name: str, tender: Tender, checked: Checked, prices: Prices) -> Bid:
    submission, launches = checked.submission, checked.launches
    assert submission
    hours = {
        w.name: [node_hours_of(w, r) for r in launches[w.name]] for w in tender.terms.workloads
    }
    parts = {workload: statistics.fmean(each) for workload, each in hours.items()}
    total, interval = sum(parts.values()), None
    if min(map(len, hours.values())) > 1:
        noise = noise_of_sum(map(noise_of_mean, hours.values()))
        margin = student(noise.freedom, (1 + CONFIDENCE) / 2) * math.sqrt(noise.variance)
        interval = max(total - margin, 0), total + margin

    def own(given: Mapping[str, float], stated: float | None) -> float | None:
        return next((given[each] for each in _aliases(name, checked) if each in given), stated)

    stated = own(prices.watts, submission.watts)
    is_metered = not stated and all(_metered_watts(record) > 0 for record in checked.records)
    draws = (statistics.fmean(map(_metered_watts, launches[w])) * parts[w] for w in parts)
    return Bid(
        name,
        checked,
        submission,
        parts,
        node_hours=Estimate(total, interval),
        watts=sum(draws) / total if is_metered else stated,
        is_metered=is_metered,
        price=own(prices.node_hour, submission.price),
        kwh_price=prices.kwh,
    )


def _metered_watts(record: Record) -> float:
    """A node's, or 0."""
    metrics = record.metrics
    return (metrics.energy_nj_per_point or 0) * (metrics.gpts_per_s or 0) / record.machine.nodes


def _aliases(name: str, checked: Checked) -> Iterator[str]:
    """The most particular comes first."""
    yield from (name, checked.file, PurePath(checked.file).name, PurePath(checked.file).stem)
    yield from [checked.submission.arch] if checked.submission else ()
    yield ""


def _names(verdicts: Sequence[Checked]) -> list[str]:
    """Each goes by its label, or by as much more as tells it from the others."""

    def choices(checked: Checked) -> list[str]:
        submission, stem = checked.submission, PurePath(checked.file).stem
        if not submission:
            return [stem, checked.file]
        label = stem if submission.arch == "unknown" else submission.arch
        whole = f"{checked.file} {submission.arch} {submission.division}"
        return [label, f"{label} {submission.division}", stem, checked.file, whole]

    every = [choices(checked) for checked in verdicts]
    return [
        next((name for name in own if sum(name in other for other in every) == 1), own[-1])
        for own in every
    ]
