"""What a report says in words: the answer to the runs' question, and its other findings."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from seisbench.analysis import labels
from seisbench.analysis.compare import Rule, compare_by
from seisbench.analysis.decision import Decision, decide
from seisbench.analysis.doubts import doubt_lines
from seisbench.analysis.history import History, histories
from seisbench.analysis.scaling import kind_of
from seisbench.analysis.steps import FEWEST_POINTS, LEAST_STEP
from seisbench.analysis.summaries import contests, median_rate, median_speed
from seisbench.record import CheckResult, Prediction, Record, Status
from seisbench.report import history_table
from seisbench.report.accuracy import Study, studies
from seisbench.report.html import style
from seisbench.report.html.scaling import bottlenecks, curves, prediction_sentences
from seisbench.report.tables import projection, score_lines
from seisbench.results import keys
from seisbench.text import amount, counted, error_percent, figure, percent, span, times

_MOST_STEPS = 3
_MOST_CAUSES = 4
_MOST_SURVEYS = 4
_VERDICT_WORDS: dict[Status, str] = {
    "invalid": "gave a wrong answer",
    "failed": "could not run",
    "skipped": "skipped",
}


@dataclass(frozen=True)
class Answer:
    headline: str
    details: list[str]
    warnings: list[str]
    section: str
    """The title of the section whose figure goes right under the answer."""


@dataclass(frozen=True)
class Reading:
    records: Sequence[Record]
    current: list[Record]
    """All the runs, except a history's from before its last step or with settings since changed."""
    histories: list[History]
    studies: list[Study]
    decision: Decision | None
    answer: Answer | None


def read(records: Sequence[Record], rule: Rule | None = None, over_time: bool = True) -> Reading:
    timed = [record for record in records if not record.accuracy]
    followed = histories(timed) if over_time else []
    # Plain launches with a step between them are a history too, unless their set-ups differ.
    follows_steps = any(each.steps for each in followed) and not decide(timed, rule)
    followed = [each for each in followed if each.is_over_time or (each.steps and follows_steps)]
    past = {run.id for each in followed for point in each.points for run in point.launches}
    for each in followed:
        now = keys.settings_of(each.newest, keys.SETTINGS)
        past -= {r.id for r in each.at_present_level if keys.settings_of(r, keys.SETTINGS) == now}
    current = [record for record in records if record.id not in past]
    found = studies(records)
    decision = decide([record for record in current if not record.accuracy], rule)
    of_history = _of_histories(followed)
    answer = _of_scaling(current, decision) or _of_decision(decision) or _of_accuracy(found)
    if of_history and answer:  # a step comes first, and the other answer follows in brief
        has_steps = any(each.steps for each in followed)
        first, second = (of_history, answer) if has_steps else (answer, of_history)
        warnings = [*first.warnings, *of_history.warnings]
        answer = replace(first, details=[*first.details, second.headline], warnings=warnings)
    return Reading(records, current, followed, found, decision, answer or of_history)


def _of_histories(followed: Sequence[History]) -> Answer | None:
    if not followed:
        return None
    newest = [history.points[-1].launches for history in followed]
    warnings = [line for history in followed for line in history_table.cautions(history)]
    warnings += doubt_lines(newest, [history.name for history in followed])
    steps = [(history, step) for history in followed for step in history.steps]
    steps.sort(key=lambda each: each[1].run.created, reverse=True)
    steps.sort(key=lambda each: each[1].ratio.value > 1 or each[0].share_of_best > 1 - LEAST_STEP)
    if not steps:
        longest = max(len(history.points) for history in followed)
        cases = f"{counted(len(followed), 'case')} over {counted(longest, 'point')}"
        needs = [f"A step needs {FEWEST_POINTS} points or more."] if longest < FEWEST_POINTS else []
        return Answer(f"No step in speed was found: {cases}.", needs, warnings, "History")
    lines = []
    for history, step in steps[:_MOST_STEPS]:
        causes = [*map(style.sentence, history_table.causes(step))]
        more = ["seisbench history lists more."] if len(causes) > _MOST_CAUSES else []
        lines.append(f"{history_table.headline(history, step)}.")
        lines.append(" ".join(causes[:_MOST_CAUSES] + more))
        if step.machine_may_explain:
            warnings.append(f"the machine moved too, which may explain the step of {history.name}")
    if len(steps) > _MOST_STEPS:
        lines.append(f"seisbench history lists all {len(steps)} steps.")
    if steady := [history for history in followed if not history.steps]:
        lines.append(f"No step was found in {counted(len(steady), 'other case')}.")
    return Answer(lines[0], lines[1:], warnings, "History")


def _of_scaling(records: Sequence[Record], decision: Decision | None) -> Answer | None:
    found = [(kind, *named) for kind in ("strong", "weak") for named in curves(records, kind)]
    is_study = any(map(kind_of, records)) or not decision or "threads" not in decision.keys
    if not (found and is_study):
        return None
    kind, name, best = max(found, key=lambda c: (c[2].points[-1].ranks, c[2].points[-1].efficiency))
    end, start = best.points[-1], labels.label(best.base[0], ["ranks"])
    headline = (
        f"{kind.title()} scaling: {end.ranks} ranks run at {end.speedup:.2f}× the speed of "
        f"{start}, which is {percent(end.efficiency)} efficiency"
    )
    headline += f" at best ({name})." if len(found) > 1 else f" ({name})."
    details = list(_scaling_sentences(records))
    if len(found) == 1:  # The first would repeat the headline.
        del details[0]
    if decision:
        details.append(" ".join([decision.headline, next(decision.details())]))
    return Answer(headline, details, decision.warnings() if decision else [], "Scaling")


def _of_decision(decision: Decision | None) -> Answer | None:
    if not decision:
        return None
    section = "Surveys" if all(run.survey for run in decision.records) else "Throughput"
    return Answer(decision.headline, list(decision.details()), decision.warnings(), section)


def _of_accuracy(found: Sequence[Study]) -> Answer | None:
    if not found:
        return None
    headline, *details = found[-1].sentences()
    return Answer(headline, details, [], "Cost of accuracy")


def findings(
    records: Sequence[Record],
    checks: Sequence[CheckResult],
    predictions: Sequence[Prediction] = (),
    every_run: Sequence[Record] = (),
) -> list[str]:
    """`every_run` is given where `records` are only the newest of a history."""
    return [
        *_validity(every_run or records),
        *map(style.sentence, score_lines(records)),
        *_surveys(records),
        *_range([record for record in records if not record.survey]),
        *_against_reference(records),
        *_roofline(records),
        *_scaling_sentences(records),
        *prediction_sentences(predictions),
        *_checks(checks),
    ]


def _validity(records: Sequence[Record]) -> Iterator[str]:
    statuses = Counter(record.status for record in records)
    others = [f"{statuses[key]} {words}" for key, words in _VERDICT_WORDS.items() if statuses[key]]
    if others:
        yield (
            f"{statuses['ok']} of {counted(len(records), 'run')} gave a valid answer; "
            f"{', '.join(others)}. Only valid runs count below."
        )
    elif records:
        yield f"Every run gave a valid answer ({counted(len(records), 'run')})."
    if certified := sum(bool(r.certificate and r.status == "ok") for r in records):
        yield f"The timed kernel passed its certificate in {counted(certified, 'run')}."
    if errors := [r.precision.error or 0 for r in records if r.precision and r.status == "ok"]:
        reach = span(error_percent(min(errors)), error_percent(max(errors)))
        runs = counted(len(errors), "run")
        yield f"With grids in 16 bits, the error against float32 is {reach} in {runs}."
    if emulated := sum(map(keys.is_emulated, records)):
        yield f"The GPU is emulated in {counted(emulated, 'run')}: those speeds are the host's."


def _surveys(records: Sequence[Record]) -> Iterator[str]:
    found = contests(records)
    launches = [record for contest in found for set_up in contest.set_ups for record in set_up]
    names = dict(zip((record.id for record in launches), labels.names(launches), strict=True))
    for contest in found[:_MOST_SURVEYS]:
        rate = amount(median_rate(contest.set_ups[0]))
        words = f"A survey runs at {rate} shots an hour ({names[contest.best.id]})"
        if contest.lead:
            words += f", the fastest of {len(contest.set_ups)} set-ups"
            words += f" and {times(contest.lead)} the next"
        yield " ".join(f"{part}." for part in (words, projection(contest.best)) if part)
    if len(found) > _MOST_SURVEYS:
        yield f"The figures and the table below have {len(found) - _MOST_SURVEYS} more."


def _range(records: Sequence[Record]) -> Iterator[str]:
    cases = style.cases(records)
    names = labels.names([launches[0] for launches in cases])
    ranked = sorted(zip(map(median_speed, cases), names, strict=True))
    return _ranging("Throughput", [f"{figure(speed)} GPts/s ({name})" for speed, name in ranked])


def _ranging(subject: str, ascending: list[str]) -> Iterator[str]:
    if len(ascending) > 1:
        yield f"{subject} ranges from {ascending[0]} to {ascending[-1]}."
    elif ascending:
        yield f"{subject} is {ascending[0]}."


def _against_reference(records: Sequence[Record]) -> Iterator[str]:
    if len({keys.text_of(record, "variant") for record in records}) < 2:
        return
    every = compare_by(records, "variant").pairs
    pairs = [pair for pair in every if pair.has_speedup]
    if differing := len(every) - len(pairs):
        cases = counted(differing, "case")
        yield f"The two variants' answers disagree in {cases}, so no speed-up is given there."
    if not pairs:
        return
    ratios = [pair.ratio.value for pair in pairs]
    mean = times(statistics.geometric_mean(ratios))
    verdicts = Counter(pair.ratio.verdict for pair in pairs)
    if len(pairs) == 1:
        detail = f"verdict: {pairs[0].ratio.verdict}"
    else:
        tally = ", ".join(f"{word} in {counted(n, 'case')}" for word, n in verdicts.most_common())
        detail = f"geometric mean, from {times(min(ratios))} to {times(max(ratios))}; {tally}"
    yield f"The tuned operators run at {mean} the speed of Devito's examples ({detail})."


def _roofline(records: Sequence[Record]) -> Iterator[str]:
    roofs = [run.roofline for run in style.typical(records) if run.roofline]
    if not roofs:
        return
    shares = [roof.share for roof in roofs]
    reach = span(percent(min(shares)), percent(max(shares)))
    bounds = Counter(roof.bound for roof in roofs).most_common()
    limits = ", ".join(f"{bound} in {counted(count, 'case')}" for bound, count in bounds)
    yield f"Runs reach {reach} of the measured roofline. The limit is {limits}."


def _scaling_sentences(records: Sequence[Record]) -> Iterator[str]:
    for kind in ("strong", "weak"):
        ends = [(curve.points[-1], name) for name, curve in curves(records, kind)]
        ends.sort(key=lambda each: each[0].efficiency)
        texts = [f"{percent(end.efficiency)} on {end.ranks} ranks ({name})" for end, name in ends]
        yield from _ranging(f"{kind.title()} scaling efficiency", texts)
    # For each cause of poor scaling, the case that loses most by it.
    named = (each for each in bottlenecks(records) if each[2].cause != "none")
    for (name, _, why), *others in keys.group_by(named, lambda each: each[2].cause).values():
        words = f"Scaling of {name}: {why.sentence}."
        if others:
            words += f" The cause is the same in {counted(len(others), 'more case')}."
        yield words


def _checks(checks: Sequence[CheckResult]) -> Iterator[str]:
    if checks:
        verdicts = Counter(check.outcome for check in checks)
        unrun = "".join(f", {verdicts[w]} {w}" for w in ("crashed", "skipped") if verdicts[w])
        failed = verdicts["failed"] or "none"
        yield f"Correctness checks: {verdicts['passed']} passed, {failed} failed{unrun}."
