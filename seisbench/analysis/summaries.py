"""Figures that take several runs: the score of a suite, and a survey's best set-up."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from seisbench.analysis.standard_suite import standard_suite
from seisbench.record import Record
from seisbench.results import keys
from seisbench.text import counted

# The cases of one suite may differ in these, but not the launches of one case.
_OWN_TO_A_CASE = ("snapshots", "scratch", "ranks_per_shot")
_COSTS = ("node_hours_per_shot", "kwh_per_shot", "total_node_hours", "total_kwh", "total_cost")
HARDWARE = ("arch", "cpu", "gpu", "device", "nodes")


@dataclass(frozen=True)
class Score:
    """The geometric mean of a suite's GPts/s, or None and why there is none."""

    suite: str
    records: list[Record]
    value: float | None
    why_not: str = ""

    @property
    def is_certified(self) -> bool:
        """Runs of the reference variant have no certificate, and nor do older records."""
        return all(record.certificate for record in self.records)


@dataclass(frozen=True)
class Contest:
    """The set-ups in which one survey ran on the same nodes, each with its launches."""

    set_ups: list[list[Record]]
    """The fastest comes first."""
    keys: list[str]
    """The keys in which the set-ups differ."""

    @property
    def best(self) -> Record:
        """The fastest set-up, with the costs of its median speed."""
        return at_median_speed(self.set_ups[0])

    @property
    def lead(self) -> float | None:
        """The speed of the fastest set-up over that of the next, if there is one."""
        speeds = [median_rate(launches) for launches in self.set_ups[:2]]
        return speeds[0] / speeds[1] if len(speeds) == 2 else None


def contests(records: Sequence[Record]) -> list[Contest]:
    """Shots of different simulations are not the same work, so each has a contest of its own."""
    surveys = filter(keys.shots_an_hour, records)
    found = []
    for same in keys.by_settings(surveys, (*keys.SIMULATION, *HARDWARE)).values():
        set_ups = keys.by_settings(same, keys.SETTINGS).values()
        fastest_first = sorted(set_ups, key=median_rate, reverse=True)
        found.append(Contest(fastest_first, keys.telling_keys(same)))
    return found


def median_rate(launches: Sequence[Record]) -> float:
    """Shots an hour for a survey, and else GPts/s."""
    return statistics.median(rate for record in launches if (rate := keys.rate_of(record)))


def at_median_speed(launches: Sequence[Record]) -> Record:
    """A survey's launch, with its costs brought to the median speed of all its launches.

    No launch of an even number has that speed. Of those that project a whole survey, if any do,
    the nearest gives the size, the price and the power.
    """
    median = median_rate(launches)
    projecting = [run for run in launches if run.survey and run.survey.total_shots]
    nearest = min(
        projecting or launches, key=lambda run: abs((keys.shots_an_hour(run) or 0) - median)
    )
    survey = nearest.survey
    assert survey
    factor = survey.shots_per_hour / median
    costs = {name: factor * cost for name in _COSTS if (cost := getattr(survey, name))}
    scaled = survey.model_copy(update={"shots_per_hour": median, **costs})
    return nearest.model_copy(update={"survey": scaled})


def rate_range(launches: Sequence[Record]) -> tuple[float, float]:
    """The slowest and the fastest of a case's valid launches, or of a lone launch's repeats."""
    rates = [keys.rate_of(record) or 0 for record in launches]
    if len(launches) == 1 and (total_s := launches[0].total_s):
        rates += [rates[0] * total_s / seconds for seconds in launches[0].totals_s if seconds > 0]
    return min(rates), max(rates)


def median_speed(records: Sequence[Record]) -> float:
    return statistics.median(speed for record in records if (speed := keys.speed_of(record)))


def halo_share(record: Record) -> float | None:
    if "halo" not in record.sections_s or not record.metrics.time_s:
        return None
    return record.sections_s["halo"] / record.metrics.time_s


def scores(records: Sequence[Record]) -> list[Score]:
    """A score for each suite and machine. A case that was launched again counts by its median."""
    of_suites = (r for r in records if r.campaign and r.campaign.suite_version is not None)
    ran = (record for record in of_suites if record.status in ("ok", "invalid"))
    suites = keys.group_by(ran, lambda run: (_suite(run), _departure(run), *_set_up(run)))
    return [
        Score(suite, members, None, departure) if departure else _score(suite, members)
        for (suite, departure, *_), members in suites.items()
    ]


def _departure(record: Record) -> str:
    """Any campaign can bear the standard suite's name, so a run's own case must earn it."""
    standard = standard_suite(keys.text_of(record, "campaign"))
    return standard.departure(record) if standard else ""


def _set_up(record: Record) -> tuple[str, ...]:
    """What the cases of one score share. Where a tuner chose, the user had left the default."""
    where = (
        *("variant", "arch", "cpu", "device", "ranks", "threads", "compiler", "cflags"),
        *("padding", "backend", "schedule", "gpu", *keys.VERSIONS, "tag"),
    )
    opt, mode = keys.settings_of(record, ("opt", "mpi_mode"))
    storage = "16 bits" if keys.is_mixed(record) else ""
    return (*keys.settings_of(record, where), opt or "advanced", mode or "basic", storage)


def _suite(record: Record) -> str:
    assert record.campaign
    return f"{keys.text_of(record, 'campaign')} (version {record.campaign.suite_version})"


def _score(suite: str, records: list[Record]) -> Score:
    # A launch that declined its certificate does not count. It can still show a wrong answer.
    counting = [r for r in records if r.case.get("certify") is not False or not keys.speed_of(r)]
    cases = keys.by_settings(counting, keys.SIMULATION).values()
    standard, stamp = standard_suite(keys.text_of(records[-1], "campaign")), records[-1].campaign
    expected = len(standard.runs) if standard else stamp and stamp.suite_cases

    def is_right(record: Record) -> bool:
        return bool(keys.speed_of(record)) and (not standard or standard.has_right_norms(record))

    if wrong := sum(not all(map(is_right, launches)) for launches in cases):
        return Score(suite, records, None, f"{counted(wrong, 'case')} gave a wrong answer")
    for launches in cases:
        if mixed := keys.telling_keys(launches, _OWN_TO_A_CASE):
            why_not = f"a case ran with several values of {mixed[0]}; choose one with --where"
            return Score(suite, records, None, why_not)
    if len(cases) != expected and len(counting) < len(records):
        return Score(suite, records, None, "it needs the certificate; run it without certify: off")
    if len(cases) != expected:
        why_not = f"{counted(len(cases), 'valid case')} here, and the suite has {expected}"
        return Score(suite, records, None, why_not if expected else "its size is not recorded")
    certified = [[record for record in launches if record.certificate] for launches in cases]
    chosen = certified if all(certified) else cases
    value = statistics.geometric_mean(map(median_speed, chosen))
    return Score(suite, [record for launches in chosen for record in launches], value)
