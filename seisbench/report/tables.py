"""The table of runs that `run`, `sweep` and `show` print, and the sentences under it."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from rich.console import Console

from seisbench.analysis import labels, summaries
from seisbench.analysis.doubts import NOISY
from seisbench.analysis.scaling import scalings
from seisbench.record import CheckResult, Record, Survey, spread
from seisbench.report.console import GAP, Column, print_columns, print_lines
from seisbench.results import keys
from seisbench.text import amount, counted, error_percent, figure, percent, small, times, value_text

OF_A_GRADIENT = "a gradient's figures cover all its work, the forward pass included"
OF_THE_ERROR = "error is the L2 error of 16-bit storage against float32, on a shot that ran in both"
WIDTH = 100
_DROPPED_FIRST = ("OI", "GFLOP/s", "back s", "started", "field diff", "time s", "misfit")
_MOST_IDS_A_NOTE = 4
_SPREAD = re.compile(r"(the repeats differ by )\d+%")


def print_runs(records: Sequence[Record], console: Console, asked: Sequence[str] = ()) -> None:
    """One row a run, under what they share and above their scores, reasons and warnings.

    The keys in `asked` get a column whether or not they tell the runs apart.
    """
    if not records:
        print_lines(["no runs"], console)
        return
    columns = run_columns(records, asked)
    width = max(WIDTH, console.width) if console.is_terminal else WIDTH
    for heading in _DROPPED_FIRST:
        if sum(column.width + len(GAP) for column in columns) - len(GAP) > width:
            columns = [column for column in columns if column.heading != heading]
    shown = [*_naming_keys(records), *asked]
    print_lines(filter(None, [labels.common_label(records, but=shown)]), console)
    print_columns(columns, console)
    print_lines(best_lines(records), console, "bold")
    print_lines(_about_figures(records) + _reasons(records), console)
    print_lines(_warnings(records), console, "yellow")


def print_check_summary(checks: Sequence[CheckResult], console: Console) -> None:
    """How the stored correctness checks went, with each one that failed."""
    verdicts = Counter(check.outcome for check in checks)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
    print_lines([f"{counted(len(checks), 'correctness check')}: {tally}"], console)
    failures = (
        f"failed: {check.case.get('problem')} {check.check}, {check.subject}"
        + (check.detail and f": {check.detail}")
        for check in checks
        if check.verdict == "failed"
    )
    print_lines(failures, console, "red")


def run_columns(records: Sequence[Record], asked: Sequence[str] = ()) -> list[Column]:
    """The columns that say something about these runs."""
    columns = _naming_columns(records, asked) + _survey_columns(records) + _speed_columns(records)
    columns.append(Column("verdict", [record.status for record in records]))
    return [column for column in columns if any(column.cells)]


def score_lines(records: Sequence[Record]) -> list[str]:
    scores = summaries.scores(records)
    telling = keys.telling_keys([score.records[0] for score in scores])
    places = [key for key in telling if key not in keys.SIMULATION]
    lines = []
    for score in scores:
        place = labels.label(score.records[0], places)
        name = f"{score.suite} [{place}]" if place else score.suite
        if score.value is None:
            lines.append(f"no score for {name}: {score.why_not}")
        else:
            marks = ", emulated" if keys.is_emulated(score.records[0]) else ""
            if keys.is_mixed(score.records[0]):
                marks += ", mixed"
            if not score.is_certified:
                marks += ", uncertified"
            lines.append(f"score of {name}: {figure(score.value)} GPts/s (geometric mean{marks})")
    return lines


def best_lines(records: Sequence[Record]) -> list[str]:
    return score_lines(records) + _fastest_set_ups(records)


def note_lines(records: Sequence[Record]) -> list[str]:
    return _about_figures(records) + _reasons(records) + _warnings(records)


def _naming_keys(records: Sequence[Record]) -> list[str]:
    """The keys that get a column. Every tag that varies does, even if it follows from another."""
    always = [*keys.LEADING, *keys.with_tags(["tag"], records)]
    return ["problem", *keys.telling_keys(records, always=always)]


def _naming_columns(records: Sequence[Record], asked: Sequence[str]) -> list[Column]:
    names = list(dict.fromkeys([*_naming_keys(records), *keys.with_tags(asked, records)]))
    if len({record.campaign.launch for record in records if record.campaign}) > 1:
        names.append("launch")
    columns = [
        Column(
            labels.heading(key),
            [keys.text_of(record, key) for record in records],
            numeric=isinstance(keys.value_of(records[0], key), int | float),
        )
        for key in names
    ]
    if len(set(zip(*(column.cells for column in columns), strict=True))) < len(records):
        columns.append(Column("started", [keys.started(record) for record in records]))
    if len(records) > 1:
        columns.insert(0, Column("run", [keys.short_id(record) for record in records]))
    return columns


def _of_valid(
    records: Sequence[Record], heading: str, cell: Callable[[Record], str], numeric: bool = True
) -> Column:
    return Column(heading, [cell(run) if run.status == "ok" else "" for run in records], numeric)


def _speed_columns(records: Sequence[Record]) -> list[Column]:
    column = partial(_of_valid, records)
    bases = {
        record.id: curve
        for curve in scalings(records)
        for point in curve.points
        for record in point.records
    }

    def gain(record: Record) -> float:
        return bases[record.id].speedup_of(keys.speed_of(record) or 0)

    def efficiency(record: Record) -> float:
        return gain(record) / bases[record.id].ideal(record)

    beside_reference = any(record.metrics.speedup for record in records)
    return [
        column("time s", lambda r: figure(r.total_s)),
        column("GPts/s", lambda r: figure(keys.speed_of(r))),
        column("spread", lambda r: percent(_spread(r), 1) or ("" if r.survey else "n/a")),
        column("back s", lambda r: figure(r.metrics.time_s) if keys.is_gradient(r) else ""),
        column("GFLOP/s", lambda r: figure(r.metrics.gflops_per_s)),
        column("OI", lambda r: figure(r.metrics.oi)),
        column("speed-up", lambda r: times(r.metrics.speedup)),
        column("range", lambda r: "-".join(f"{x:.2f}" for x in r.metrics.speedup_range or ())),
        Column("error", [*map(error_text, records)], True),
        Column("rec diff", [small(record.metrics.trace_error) for record in records], True),
        Column("field diff", [small(record.metrics.field_error) for record in records], True),
        column(
            "scaling" if beside_reference else "speed-up",
            lambda r: times(gain(r)) if r.id in bases else "",
        ),
        column("efficiency", lambda r: percent(efficiency(r)) if r.id in bases else ""),
        column("halo", lambda r: percent(summaries.halo_share(r)) if r.id in bases else ""),
        column("roofline", lambda r: percent(r.roofline.share) if r.roofline else ""),
        column("bound", _bound, numeric=False),
    ]


def error_text(record: Record) -> str:
    return error_percent(record.precision.error) if record.precision else ""


def _spread(record: Record) -> float | None:
    return spread(record.totals_s) if record.gradient else record.metrics.spread


def _bound(record: Record) -> str:
    if record.roofline is None:
        return ""
    return record.roofline.bound + (" (in cache)" if record.roofline.in_cache else "")


def _about_figures(records: Sequence[Record]) -> list[str]:
    lines = []
    if len(sizes := _projected_sizes(records)) == 1:
        total = counted(min(sizes), "shot")
        lines.append(f"node-h, and any kWh and cost, are projected for {total}")
    if resumed := sum(record.survey.resumed_shots for record in records if record.survey):
        lines.append(f"the figures include {counted(resumed, 'shot')} from an earlier launch")
    if any(keys.is_gradient(record) and record.status == "ok" for record in records):
        lines.append(OF_A_GRADIENT)
    if any(record.precision for record in records):
        lines.append(OF_THE_ERROR)
    return lines


def _reasons(records: Sequence[Record]) -> list[str]:
    notes = [(record.status, record.reason, record) for record in records if record.reason]
    return _once_each(notes, len(records))


def _warnings(records: Sequence[Record]) -> list[str]:
    notes = [("warning", text, record) for record in records for text in record.warnings]
    noisy = [note for note in notes if _SPREAD.match(note[1])]
    if len(noisy) > _MOST_IDS_A_NOTE:  # each has its own figure, which the table gives too
        alike = [(kind, _SPREAD.sub(rf"\1over {NOISY:.0%}", text), r) for kind, text, r in noisy]
        notes = [note for note in notes if not _SPREAD.match(note[1])] + alike
    return _once_each(notes, len(records))


def _once_each(notes: Sequence[tuple[str, str, Record]], run_count: int) -> list[str]:
    """Each text once, with the runs that it is about."""
    lines = []
    for (kind, text), same in keys.group_by(notes, lambda note: note[:2]).items():
        ids = [keys.short_id(record) for _, _, record in same]
        if len(ids) > _MOST_IDS_A_NOTE:
            ids = [f"{ids[0]} and {counted(len(ids) - 1, 'other')}"]
        about = "" if len(same) == run_count else f" ({', '.join(ids)})"
        lines.append(f"{kind}{about}: {text}")
    return lines


def _survey_columns(records: Sequence[Record]) -> list[Column]:
    def column(heading: str, cell: Callable[[Survey], str]) -> Column:
        return _of_valid(records, heading, lambda run: cell(run.survey) if run.survey else "")

    sizes_differ = len(_projected_sizes(records)) > 1
    return [
        column("shots/h", lambda survey: amount(survey.shots_per_hour)),
        column("node-h/shot", lambda survey: amount(survey.node_hours_per_shot)),
        column(
            "total shots", lambda survey: value_text(survey.total_shots) if sizes_differ else ""
        ),
        column("node-h", lambda survey: amount(survey.total_node_hours)),
        column("kWh", lambda survey: amount(survey.total_kwh)),
        column("cost", lambda survey: amount(survey.total_cost)),
        column("misfit", lambda survey: figure(survey.misfit, 4)),
    ]


def _fastest_set_ups(records: Sequence[Record]) -> list[str]:
    """For each survey that ran in several set-ups on the same nodes, the fastest."""
    found = summaries.contests(records)
    about = keys.telling_keys([each.best for each in found], keys.SIMULATION + summaries.HARDWARE)
    lines = []
    for contest in filter(lambda contest: contest.lead, found):
        which = f" for {labels.label(contest.best, about)}" if about else ""
        set_up = ", ".join(labels.phrase(k, keys.text_of(contest.best, k)) for k in contest.keys)
        rate = amount(summaries.median_rate(contest.set_ups[0]))
        lines.append(
            f"fastest{which}: {set_up}, at {rate} shots an hour, {times(contest.lead)} the next"
        )
    return lines


def projection(record: Record) -> str:
    """What the whole survey would take, in words; empty where none was asked for."""
    survey = record.survey
    if not (survey and survey.total_shots and survey.total_node_hours is not None):
        return ""
    words = f"{counted(survey.total_shots, 'shot')} would take"
    words += f" {amount(survey.total_node_hours)} node-hours"
    if survey.total_kwh is not None:
        words += f" and {amount(survey.total_kwh)} kWh"
    if survey.total_cost is not None:
        words += f", and cost {amount(survey.total_cost)}"
        if price := value_text(record.case.get("price")):
            words += f" at {price} a node-hour"
    return words


def _projected_sizes(records: Sequence[Record]) -> set[int]:
    valid = [record.survey for record in records if record.survey and record.status == "ok"]
    return {survey.total_shots for survey in valid if survey.total_shots}
