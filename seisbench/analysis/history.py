"""Sorting runs into a history for each case: its nights, its steps, and what changed at each."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import groupby, pairwise, takewhile

from seisbench.analysis import labels
from seisbench.analysis.compare import ALWAYS_MATCHED, uncounted
from seisbench.analysis.differences import Drift, circumstances, differences, drifts, moved_norms
from seisbench.analysis.ratio import Ratio
from seisbench.analysis.steps import FEWEST_POINTS, LEAST_STEP, SHORTEST_LEVEL, Step, find_steps
from seisbench.analysis.summaries import median_rate
from seisbench.record import Record
from seisbench.results import keys

_RETURNS_OF_A_RIVAL = 4
_DAYS_OF_A_NIGHTLY = 5
_POINTS_IN_STEP = 3
_ONE_SITTING = timedelta(hours=1)
_NIGHTS_APART = timedelta(hours=12)
_ODDS_OF_A_CHANGE = 9


@dataclass(frozen=True)
class Point:
    """The valid launches of one night. They shared its conditions, so they count once."""

    launches: list[Record]

    @property
    def first(self) -> Record:
        return self.launches[0]

    @property
    def speed(self) -> float:
        return median_rate(self.launches)


def never_valid(records: Sequence[Record]) -> list[Record]:
    """The newest run of each case that has no history, as it only ever failed or was wrong."""
    valid = (record for record in records if keys.rate_of(record))
    cases = keys.by_settings(valid, ALWAYS_MATCHED)
    campaigns = {_campaign_case(run) for runs in cases.values() for run in runs} - {None}
    newest = {
        keys.settings_of(run, ALWAYS_MATCHED): run
        for run in sorted(uncounted(records), key=lambda record: record.created)
        if run.status != "skipped" and _campaign_case(run) not in campaigns
        if not any(_is_run_of(run, runs[0], ALWAYS_MATCHED) for runs in cases.values())
    }
    return list(newest.values())


def moment(record: Record) -> datetime:
    try:
        stamp = datetime.fromisoformat(record.created)
    except ValueError:
        return datetime.fromtimestamp(0, UTC)
    return stamp if stamp.tzinfo else stamp.replace(tzinfo=UTC)


def _side_by_side(
    runs: list[Record], free: Sequence[str], set_up: list[str]
) -> Iterator[tuple[list[Record], list[str]]]:
    """A series for each set-up that keeps running, with the keys that distinguish it."""
    for key in free:
        if _runs_side_by_side(runs, key):
            for same in keys.by_settings(runs, [key]).values():
                yield from _side_by_side(same, free, [*set_up, key])
            return
    yield runs, set_up


def _runs_side_by_side(runs: list[Record], key: str) -> bool:
    """Whether the key's values keep coming back, or one sweep had several of them."""
    values = [keys.settings_of(record, [key]) for record in runs]
    returns = len(list(groupby(values))) - len(set(values))
    in_sweeps = {(_invocation(r), v) for r, v in zip(runs, values, strict=True) if _invocation(r)}
    return returns >= _RETURNS_OF_A_RIVAL or len(in_sweeps) > len({each for each, _ in in_sweeps})


def _invocation(record: Record) -> str | None:
    return record.campaign.invocation if record.campaign else None


def _points_of(runs: list[Record]) -> list[Point]:
    """Group the runs of one series, which come oldest first, into its points."""
    is_nightly = len({record.created[:10] for record in runs}) >= _DAYS_OF_A_NIGHTLY

    def belong_together(first: Record, record: Record) -> bool:
        if _invocation(first) or _invocation(record):
            return _invocation(first) == _invocation(record)
        if not is_nightly or moment(record) - moment(first) > _ONE_SITTING:
            return False
        return keys.settings_of(first, keys.SETTINGS) == keys.settings_of(record, keys.SETTINGS)

    points: list[Point] = []
    for record in runs:
        if points and belong_together(points[-1].first, record):
            points[-1].launches.append(record)
        else:
            points.append(Point([record]))
    return points


def newest_broken(broken: list[Record], newest: Record, same: Sequence[str]) -> Record | None:
    """Of the runs without a speed, one of this case that is no older than its newest point."""
    for record in reversed(broken):
        is_of_that_night = _invocation(record) and _invocation(record) == _invocation(newest)
        is_recent = record.created >= newest.created or is_of_that_night
        if record.status == "skipped":
            # A sweep stores its skips first, so an older one is of a set-up that never runs.
            is_own = keys.value_of(record, "campaign") == keys.value_of(newest, "campaign")
            is_recent = is_own and record.created > newest.created
        if is_recent and _is_run_of(record, newest, same):
            return record
    return None


def _has_dropped_out(points: Sequence[Point], others: Iterable[Sequence[Point]]) -> bool:
    """Whether a series that ran once with each of the last three points has run again since."""
    if len(points) < _POINTS_IN_STEP:
        return False
    last = [point.first for point in points[-_POINTS_IN_STEP:]]
    # Where nights lie far apart, what ran shortly before a point belongs to its night.
    are_nights = all(moment(new) - moment(old) >= _NIGHTS_APART for old, new in pairwise(last))
    lead = _ONE_SITTING if are_nights else timedelta()

    def count_from(run: Record, other: Sequence[Point]) -> int:
        def is_with_or_after(point: Point) -> bool:
            is_of_that_sweep = _invocation(run) and _invocation(run) == _invocation(point.first)
            return bool(is_of_that_sweep) or moment(point.first) >= moment(run) - lead

        return len(list(takewhile(is_with_or_after, reversed(other))))

    for other in others:
        if (since := count_from(last[-1], other)) > 1:
            counts = [count_from(run, other) for run in reversed(last)]
            if counts == list(range(since, since + len(last))):
                return True
    return False


def _is_run_of(broken: Record, valid: Record, same: Sequence[str]) -> bool:
    """A case that did not run knows less of itself, so what it leaves unset matches anything."""
    if broken.status not in ("failed", "skipped"):
        return keys.settings_of(broken, same) == keys.settings_of(valid, same)
    if _campaign_case(broken) and _campaign_case(broken) == _campaign_case(valid):
        return True
    # It may have no checksums of its files, so they are matched by name.
    return all(keys.text_of(broken, key) in (keys.text_of(valid, key), "") for key in same)


def _campaign_case(record: Record) -> str | None:
    return record.campaign.case_key if record.campaign else None


@dataclass(frozen=True)
class Change:
    """A step of the speed, with all that may be its cause."""

    index: int
    """The index of the first point at the new speed."""
    run: Record = field(repr=False)
    earliest: Record = field(repr=False)
    latest: Record = field(repr=False)
    ratio: Ratio
    changed: list[str]
    """What changed since the point before."""
    changed_nearby: list[str]
    """What else changed over the points at which the step may lie."""
    drifts: list[Drift]
    moved_norms: list[str]

    @property
    def machine_may_explain(self) -> bool:
        return any(drift.may_explain(self.ratio.value) for drift in self.drifts)


@dataclass(frozen=True)
class History:
    name: str
    points: list[Point] = field(repr=False)
    levels: list[float]
    """The speed before the first step, and after each."""
    steps: list[Change]
    outliers: list[int]
    set_up: list[str]
    """The keys that distinguish it from other histories of its simulation."""
    broken: Record | None = field(repr=False)
    """Its newest run, if that failed, was skipped or gave a wrong answer."""
    is_missing: bool = False
    """Whether it has no run at all from a later night of the cases that it ran with."""

    @property
    def newest(self) -> Record:
        return self.points[-1].launches[-1]

    @property
    def share_of_best(self) -> float:
        """The present level over the highest."""
        return self.share_of_best_since(None)

    def share_of_best_since(self, start: datetime | None) -> float:
        """The present level over the highest, leaving out levels that had ended before `start`."""
        ends = (moment(self.points[step.index - 1].first) for step in self.steps)
        held = [
            level
            for level, end in zip(self.levels, ends, strict=False)
            if not start or end >= start
        ]
        return self.levels[-1] / max([*held, self.levels[-1]])

    @property
    def at_present_level(self) -> list[Record]:
        """Its runs since the last step."""
        start = self.steps[-1].index if self.steps else 0
        return [run for point in self.points[start:] for run in point.launches]

    @property
    def new_answer(self) -> tuple[Record, list[str]] | None:
        """The latest run whose norms differ from those of the point before, and how."""
        for old, new in reversed(list(pairwise(self.points))):
            if moved := moved_norms(old.launches, new.launches):
                return new.first, moved
        return None

    def moved_norms_since(self, start: datetime | None) -> list[str]:
        """How the newest norms differ from those of the first point, or the first from `start`."""
        held = (point for point in self.points if not start or moment(point.first) >= start)
        return moved_norms(next(held, self.points[-1]).launches, self.points[-1].launches)

    @property
    def unconfirmed(self) -> float | None:
        """The newest point over its level, if it is an outlier. It may be the start of a step."""
        is_off = len(self.points) - 1 in self.outliers
        return self.points[-1].speed / self.levels[-1] if is_off else None

    @property
    def is_over_time(self) -> bool:
        """Whether it was meant as a history, rather than as launches of one measurement."""
        firsts = [point.first for point in self.points]
        tags = keys.with_tags(["tag"], firsts)
        counts = [len({keys.text_of(run, tag) for run in firsts}) for tag in tags]
        counts.append(len({run.created[:10] for run in firsts}))
        counts += Counter(run.campaign.key for run in firsts if run.campaign).values()
        return max(counts) >= FEWEST_POINTS


def histories(
    records: Sequence[Record],
    by: Collection[str] = (),
    ignore: Collection[str] = (),
    least_step: float = LEAST_STEP,
    stored: Sequence[Record] = (),
) -> list[History]:
    """One history for each case that has a valid run.

    A setting that changed at some time stays within a history, as a cause of steps. One whose
    values run side by side gives each value a history, as do the keys in `by`. Keys are as a user
    spells them, and may name tags of `stored`, the runs before any filter.
    """
    by, ignore = (keys.key_names(each, stored or records) for each in (by, ignore))
    oldest_first = sorted(records, key=lambda record: record.created)
    valid = [record for record in oldest_first if keys.rate_of(record)]
    if keys.mixes_precisions(valid):
        ignore = [key for key in ignore if key != "dtype"]
    fixed = keys.with_tags([*(key for key in ALWAYS_MATCHED if key not in ignore), *by], valid)
    free = keys.settings_but([*fixed, *ignore], valid)
    cases = keys.by_settings(valid, fixed).values()
    series = [each for case in cases for each in _side_by_side(case, free, list(by))]
    parting = list(dict.fromkeys(key for _, set_up in series for key in set_up))
    left_out = [key for key in free if key not in parting]
    names = labels.names([runs[-1] for runs, _ in series], but=[*left_out, *ignore])
    broken = uncounted(oldest_first)
    found = [
        _history(name, runs, set_up, newest_broken(broken, runs[-1], [*fixed, *set_up]), least_step)
        for name, (runs, set_up) in zip(names, series, strict=True)
    ]
    every = [history.points for history in found]
    return [
        replace(each, is_missing=not each.broken and _has_dropped_out(each.points, every))
        for each in found
    ]


def _history(
    name: str, runs: list[Record], set_up: list[str], broken: Record | None, least_step: float
) -> History:
    points = _points_of(runs)
    found = find_steps([point.speed for point in points], least_step, _odds(points))
    edges = [0, *(step.first for step in found.steps), len(points)]
    levels = [
        [run for n in range(*span) if n not in found.outliers for run in points[n].launches]
        for span in pairwise(edges)
    ]
    steps = [
        _change(step, points, *sides)
        for step, sides in zip(found.steps, pairwise(levels), strict=True)
    ]
    return History(name, points, found.speeds, steps, found.outliers, set_up, broken)


def _odds(points: list[Point]) -> list[float]:
    """A step is likelier where something changed, and the more so if that seldom changes."""
    facts = [circumstances(point.first) for point in points]
    changes = [
        {name for name in old | new if old.get(name) != new.get(name)}
        for old, new in pairwise(facts[:1] + facts)
    ]
    counts = Counter(name for changed in changes for name in changed)
    rarities = [max((len(points) / counts[name] for name in each), default=0) for each in changes]
    return [1 + min(_ODDS_OF_A_CHANGE, rarity) for rarity in rarities]


def _change(step: Step, points: list[Point], before: list[Record], after: list[Record]) -> Change:
    def across(first: int, last: int) -> list[str]:
        return differences(points[first - 1].launches, points[last].launches)

    changed = across(step.first, step.first)
    nearby = [line for line in across(step.earliest, step.latest) if line not in changed]
    run, earliest, latest = (points[n].first for n in (step.first, step.earliest, step.latest))
    moved = moved_norms(before[-SHORTEST_LEVEL:], after[:SHORTEST_LEVEL])
    return Change(
        step.first, run, earliest, latest, step.ratio, changed, nearby, drifts(before, after), moved
    )
