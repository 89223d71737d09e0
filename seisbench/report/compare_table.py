"""A comparison as a table, and as JSON."""

import json
import math
import statistics
from collections.abc import Iterator, Sequence

from seisbench.analysis import labels
from seisbench.analysis.compare import ALWAYS_MATCHED, Comparison, Pair, Rule
from seisbench.analysis.overall import Overall, interval_text, weight_of
from seisbench.record import Record
from seisbench.report.console import Block, Column, Lines
from seisbench.report.tables import OF_A_GRADIENT, OF_THE_ERROR
from seisbench.results import keys
from seisbench.text import counted, error_percent, figure, times

_OF_ACCURACY = ("space_order", "time_order", "spacing", "weights", "time_correction")
_UNEQUAL_ACCURACY = (
    "these runs are not equally accurate; seisbench accuracy gives each order's cost at one error"
)


def comparison_blocks(comparison: Comparison) -> Iterator[Block]:
    if pairs := comparison.pairs:
        paired = [record for pair in pairs for record in (*pair.base, *pair.new)]
        yield Lines([labels.common_label(paired, but=["problem"])])
        yield _columns(comparison)
        yield Lines(_method(pairs, comparison.rule))
        if comparison.by in _OF_ACCURACY:
            yield Lines([_UNEQUAL_ACCURACY])
        yield Lines(_by_row([pair.differences for pair in pairs], "differs"))
        moves = [[drift.words for drift in pair.drifts] for pair in pairs]
        yield Lines(_by_row(moves, "the machine moved"), "yellow")
        yield Lines(_by_row([pair.moved_norms for pair in pairs], "warning"), "red")
    yield Lines(_left_out(comparison), "yellow")
    yield Lines([_overall_line(comparison, each) for each in comparison.overall], "bold")


def comparison_json(comparison: Comparison) -> str:
    rule = comparison.rule

    def ids(records: Sequence[Record]) -> list[str]:
        return [record.id for record in records]

    def case(launches: list[Record]) -> dict[str, object]:
        return {"case": launches[0].case, "ranks": launches[0].machine.ranks, "ids": ids(launches)}

    def side(launches: list[Record], speed: float, of_surveys: bool) -> dict[str, object]:
        rate = statistics.geometric_mean(record.metrics.gpts_per_s or 0 for record in launches)
        rates = {"gpts_per_s": rate, "total_gpts_per_s": rate if of_surveys else speed}
        return case(launches) | rates | ({"shots_per_hour": speed} if of_surveys else {})

    pairs = [
        {
            "base": side(pair.base, pair.ratio.base, pair.is_of_surveys),
            "new": side(pair.new, pair.ratio.new, pair.is_of_surveys),
            "ratio": pair.ratio.value if pair.has_speedup else None,
            "interval": [pair.ratio.low, pair.ratio.high] if pair.has_speedup else None,
            "verdict": pair.verdict,
            "error": pair.error,
            "min_effect": rule.min_effect if pair.is_lone else None,
            "weight": weight_of(pair.new[0], rule.weights),
            "paired_launches": len(pair.pairing.pairs) if pair.pairing else None,
            "machine_moved": [drift.words for drift in pair.drifts],
            "machine_may_explain": pair.machine_may_explain,
            "differences": pair.differences,
            "moved_norms": pair.moved_norms,
        }
        for pair in comparison.pairs
    ]
    document = {
        "confidence": rule.confidence,
        "pairs": pairs,
        "overall": [
            {
                **dict(zip(("base", "new"), overall.values or (None, None), strict=True)),
                "ratio": overall.ratio.value,
                "interval": [overall.ratio.low, overall.ratio.high],
                "verdict": overall.ratio.verdict,
                "cases": len(overall.weights),
            }
            for overall in comparison.overall
        ],
        "unmatched_base": [case(launches) for launches in comparison.only_base],
        "unmatched_new": [case(launches) for launches in comparison.only_new],
        "missing": [case(launches) for launches in comparison.missing],
        "not_counted": ids(comparison.uncounted_base + comparison.uncounted_new),
    }
    return json.dumps(document, indent=2)


def _columns(comparison: Comparison) -> list[Column]:
    pairs, by, rule = comparison.pairs, comparison.by, comparison.rule
    shown = [pair.base[0] for pair in pairs]
    names = [key for key in dict.fromkeys(["problem", *keys.telling_keys(shown)]) if key != by]
    columns = [
        Column(labels.heading(key), [keys.text_of(record, key) for record in shown])
        for key in names
    ]
    if len(pairs) > 1:
        columns.insert(0, Column("#", [str(row) for row in range(1, len(pairs) + 1)], True))
    if by:
        moves = [_move(comparison.values_of(pair)) for pair in pairs]
        columns.append(Column(labels.heading(by), moves))
    if rule.weights:
        weights = [f"{weight_of(pair.new[0], rule.weights):g}" for pair in pairs]
        columns.append(Column("weight", weights, True))
    ratios = [pair.ratio for pair in pairs]
    intervals = [
        f"{figure(p.ratio.low)} to {figure(p.ratio.high)}" if p.has_speedup else "" for p in pairs
    ]
    errors = ["" if pair.error is None else error_percent(pair.error) for pair in pairs]
    return [
        *columns,
        Column("launches", [f"{len(pair.base)}, {len(pair.new)}" for pair in pairs], True),
        Column("base", [figure(ratio.base) for ratio in ratios], True),
        Column("new", [figure(ratio.new) for ratio in ratios], True),
        Column("ratio", [times(p.ratio.value) if p.has_speedup else "" for p in pairs], True),
        Column(f"{100 * rule.confidence:g}% interval", intervals, True),
        *([Column("error", errors, True)] if any(errors) else []),
        Column("verdict", [_verdict(p.verdict, p.machine_may_explain) for p in pairs]),
    ]


def _verdict(verdict: str, is_excused: bool) -> str:
    return f"{verdict}, but the machine moved" if is_excused else verdict


def _move(values: Sequence[str]) -> str:
    return " -> ".join(value or "unset" for value in values)


def _overall_line(comparison: Comparison, overall: Overall) -> str:
    about = f", {labels.heading(comparison.by)} {_move(overall.values)}" if comparison.by else ""
    pairs = [
        pair
        for pair in comparison.pairs
        if pair.has_speedup and comparison.values_of(pair) == overall.values
    ]
    ratio = overall.ratio
    changes = [
        weight_of(p.new[0], comparison.rule.weights) * math.log(p.ratio.value) for p in pairs
    ]
    of_machine = sum(c for c, pair in zip(changes, pairs, strict=True) if pair.machine_may_explain)
    excused = ratio.verdict != "not distinguishable" and of_machine / sum(changes) >= 0.5
    unmatched = f"; {len(comparison.only_new)} unmatched" if comparison.only_new else ""
    return (
        f"overall{about}: {times(ratio.value)}, {interval_text(ratio)}: "
        f"{_verdict(ratio.verdict, excused)} ({overall.basis}{unmatched})"
    )


def _method(pairs: Sequence[Pair], rule: Rule) -> list[str]:
    surveys = sum(pair.is_of_surveys for pair in pairs)
    unit = "GPts/s, or for two surveys in shots an hour" if surveys else "GPts/s"
    unit = "shots an hour" if surveys == len(pairs) else unit
    lines = [f"base and new are in {unit}; a ratio above 1 means that new is faster"]
    if any(keys.is_gradient(pair.base[0]) for pair in pairs):
        lines.append(OF_A_GRADIENT)
    if any(pair.error is not None for pair in pairs):
        lines.append(OF_THE_ERROR)
    if pairings := [pair.pairing for pair in pairs if pair.pairing]:
        line = "launches that took turns are judged in pairs"
        rounds = sum(each.rounds for each in pairings)
        if unequal := rounds - sum(len(each.pairs) for each in pairings):
            line += f"; {unequal} of {rounds} are left out, as other work hit them unequally"
        lines.append(line)
    if lone := [pair for pair in pairs if pair.is_lone]:
        basis = "comes from the repeats, widened by"
        if all(pair.is_of_surveys for pair in lone):
            basis = "is not measured, but"
        lines += [
            f"with one launch a side, the interval {basis} a minimum effect of "
            f"{100 * rule.min_effect:g}%",
            "to resolve less, run each side several times (launches: 5 in a campaign)",
        ]
    return lines


def _by_row(notes: list[list[str]], kind: str) -> list[str]:
    """Each note once, with the rows that it is about."""
    rows = keys.group_by(
        ((text, row) for row, texts in enumerate(notes, 1) for text in texts), lambda note: note[0]
    )
    lines = []
    for text, same in rows.items():
        about = "" if len(same) == len(notes) else f" (#{', #'.join(str(n) for _, n in same)})"
        lines.append(f"{kind}{about}: {text}")
    return lines


def _left_out(comparison: Comparison) -> list[str]:
    lone = [launches[0] for launches in comparison.only_base + comparison.only_new]
    # Under --by, a case may have some of the values and lack others.
    partial = [runs for runs in comparison.missing if runs not in comparison.only_new]
    wrong = comparison.uncounted_base + comparison.uncounted_new
    everything = [*(pair.new[0] for pair in comparison.pairs), *lone, *wrong]
    parting = keys.telling_keys(lone, [*ALWAYS_MATCHED, *keys.VERSIONS, "tag"], always=())
    names = [*dict.fromkeys(["problem", "shape", *keys.telling_keys(everything), *parting])]
    by = comparison.by and keys.name_of(comparison.by)
    only_new = f"has no other {by}" if by else "only in NEW"
    lines = [
        f"unmatched, {where}: {labels.label(runs[0], names)} ({counted(len(runs), 'launch')})"
        for where, cases in (
            ("only in BASE", comparison.only_base),
            (only_new, comparison.only_new),
            (f"lacks a later {by}", partial if by else []),
        )
        for runs in cases
    ]
    if (comparison.only_base and comparison.only_new) or (lone and not (comparison.pairs or wrong)):
        lines.append("to match cases that differ in a key, give --ignore KEY")
    in_new = "" if comparison.by else " in NEW"
    sides = ((" in BASE", comparison.uncounted_base), (in_new, comparison.uncounted_new))
    return lines + [
        f"not counted, {record.status}{where}: {labels.label(record, names)}: {record.reason}"
        for where, records in sides
        for record in records
    ]
