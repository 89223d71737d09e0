"""Deriving a record's figures again from its raw times."""

import math
import statistics
from collections.abc import Iterator

from seisbench.record import Record, Survey, spread

_HOUR_S = 3600.0
_ROUNDING = 1e-6

_Bound = tuple[str, float | None, float, float]
"""A figure's name and its value, with the least and the most that the times allow."""


def contradiction(record: Record) -> str:
    """The first figure that cannot follow from the record's times, in words; empty if none."""
    metrics, times_s = record.metrics, [*record.samples_s, *record.totals_s]
    stated = metrics.time_s, metrics.total_s, metrics.gpts_per_s, metrics.total_gpts_per_s
    if not record.survey and all(figure is None for figure in stated):
        return ""
    if not (record.samples_s and metrics.points and metrics.steps) or min(times_s) <= 0:
        return "it states a speed without the times and the work behind it"
    work = metrics.points * metrics.steps / 1e9
    try:
        survey = record.survey
        bounds = [*(_of_a_survey(record, survey, work) if survey else _of_a_run(record, work))]
    except (TypeError, ArithmeticError):  # No type is enforced on a stored case.
        return "its figures cannot be worked out from its case"
    for name, value, least, most in bounds:
        if value is not None and not least * (1 - _ROUNDING) <= value <= most * (1 + _ROUNDING):
            limit = "" if least == most else "at least " if value < least else "at most "
            allowed = min(max(value, least), most)
            return f"its {name} is {value:.6g}, but its times give {limit}{allowed:.6g}"
    return ""


def _exactly(name: str, value: float | None, derived: float) -> _Bound:
    return name, value, derived, derived


def _of_a_run(record: Record, work: float) -> Iterator[_Bound]:
    metrics, samples_s = record.metrics, record.samples_s
    time_s, total_s = statistics.median(samples_s), statistics.median(record.totals_s or samples_s)
    yield _exactly("time_s", metrics.time_s, time_s)
    yield _exactly("gpts_per_s", metrics.gpts_per_s, work / time_s)
    yield "total_s", total_s, time_s, math.inf
    yield _exactly("total_s", metrics.total_s, total_s)
    yield _exactly("total_gpts_per_s", metrics.total_gpts_per_s, work / total_s)
    yield _exactly("spread", metrics.spread, spread(samples_s) or 0)
    yield "sum of sections_s", sum(record.sections_s.values()), 0, max(samples_s)
    if metrics.oi and metrics.gbytes_per_s:
        yield _exactly("gflops_per_s", metrics.gflops_per_s, metrics.oi * metrics.gbytes_per_s)
    if ratios := metrics.speedup_range:
        yield "speedup", metrics.speedup, min(ratios), max(ratios)


def _of_a_survey(record: Record, survey: Survey, work: float) -> Iterator[_Bound]:
    metrics, case, wall_s, shots = record.metrics, record.case, record.samples_s[0], survey.shots
    yield "count of shots", shots, len(survey.shots_s) or 1, len(survey.shots_s) or math.inf
    for name, value in (("wall_s", survey.wall_s), ("time_s", metrics.time_s)):
        yield _exactly(name, value, wall_s)
    yield _exactly("total_s", record.total_s, wall_s)
    yield _exactly("total_s", metrics.total_s, wall_s)
    yield "longest part of the time", max(survey.time_s.values(), default=0), 0, wall_s
    yield _exactly("shots_per_hour", survey.shots_per_hour, shots * _HOUR_S / wall_s)
    # A node takes a run for each kind of trace, and the elastic problems have two by default.
    rate, runs = work * shots / wall_s, len(case.get("record") or range(2))
    for name in ("gpts_per_s", "total_gpts_per_s"):
        yield (
            name,
            getattr(metrics, name),
            rate,
            rate * (runs if case.get("spread") == "nodes" else 1),
        )

    # A launch that was killed may have had other nodes and groups.
    each, node_hours = survey.node_hours_per_shot, wall_s / _HOUR_S
    if survey.resumed_shots:
        yield "node_hours_per_shot", each, node_hours / shots, math.inf
    else:
        yield _exactly("node_hours_per_shot", each, record.machine.nodes * node_hours / shots)
        yield "sum of shots_s", sum(survey.shots_s), 0, survey.groups * wall_s
        yield "count of groups", survey.groups, 1, record.machine.ranks
    yield from _of_a_projection(record, survey)


def _of_a_projection(record: Record, survey: Survey) -> Iterator[_Bound]:
    each, watts, price = survey.node_hours_per_shot, *map(record.case.get, ("watts", "price"))
    if watts and not survey.energy_is_measured:
        yield _exactly("kwh_per_shot", survey.kwh_per_shot, each * watts / 1e3)
    if not (survey.total_shots and (total := survey.total_node_hours)):
        return
    # What comes once, such as the final sum, may or may not have been multiplied with the shots.
    once_s = sum(survey.time_s.get(part, 0) for part in ("idle", "interrupted", "sum"))
    busy = (
        (survey.wall_s - once_s) / _HOUR_S * (1 if survey.resumed_shots else record.machine.nodes)
    )
    ends = [each * survey.shots + (survey.total_shots - survey.shots) * busy / survey.shots]
    ends.append(each * survey.total_shots)
    yield "total_node_hours", total, min(ends), max(ends)
    if survey.kwh_per_shot:
        yield _exactly("total_kwh", survey.total_kwh, total * survey.kwh_per_shot / each)
    if price:
        yield _exactly("total_cost", survey.total_cost, total * price)
