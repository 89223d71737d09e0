"""The exit status of a comparison or of histories, above all under `--fail-below`.

A gate passes only if every case still runs, gives its old answer and is fast enough.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from seisbench.analysis.compare import Comparison
from seisbench.analysis.history import History, newest_broken
from seisbench.analysis.steps import FEWEST_POINTS
from seisbench.errors import EXIT_CANNOT_RUN, EXIT_WRONG_ANSWER, InputError
from seisbench.record import Record
from seisbench.results import keys
from seisbench.text import counted, printable


class Failure(NamedTuple):
    why: str
    exit_status: int


def failure_without_a_gate(comparison: Comparison) -> Failure | None:
    """A comparison must not succeed if wrong answers have left it nothing to judge."""
    uncounted = (*comparison.uncounted_base, *comparison.uncounted_new)
    if comparison.pairs or all(record.status != "invalid" for record in uncounted):
        return None
    return Failure("wrong answer: a run is invalid, and no others match", EXIT_WRONG_ANSWER)


def comparison_failure(comparison: Comparison, least: float) -> Failure | None:
    pairs = comparison.pairs
    statuses = {record.status for record in comparison.uncounted_new}
    if slower := [pair for pair in pairs if pair.has_speedup and pair.ratio.high < least]:
        why = f"regression: {len(slower)} of {len(pairs)} below {least:g}"
        if excused := sum(pair.machine_may_explain for pair in slower):
            why += f"; in {excused} the machine moved too, so measure again"
        return Failure(why, EXIT_WRONG_ANSWER)
    if "invalid" in statuses:
        return Failure("wrong answer: a new run is invalid", EXIT_WRONG_ANSWER)
    if not all(pair.has_speedup for pair in pairs):
        return Failure("wrong answer: the variants disagree", EXIT_WRONG_ANSWER)
    if moved := sum(bool(pair.moved_norms) for pair in pairs):
        why = f"wrong answer: the norms changed in {moved} of {len(pairs)}"
        return Failure(f"{why}; to accept that, measure a new base", EXIT_WRONG_ANSWER)
    if "failed" in statuses:
        return Failure("incomplete: a new run failed", EXIT_CANNOT_RUN)
    if not pairs:
        raise InputError("no case matched, so --fail-below judged nothing; see --ignore")
    if comparison.missing:
        why = f"incomplete: no valid new run of {counted(len(comparison.missing), 'case')}"
        return Failure(f"{why}; to judge only the others, filter the runs", EXIT_CANNOT_RUN)
    if _is_skipped_since(comparison):
        return Failure("incomplete: a case's newest run was skipped", EXIT_CANNOT_RUN)
    return None


def _is_skipped_since(comparison: Comparison) -> bool:
    """Whether a case has valid new runs only from before it was skipped."""
    skipped = [record for record in comparison.uncounted_new if record.status == "skipped"]
    new = [record for pair in comparison.pairs for record in pair.new]
    same = keys.settings_but(["tag", *keys.VERSIONS], new)
    cases = keys.by_settings(new, same).values()
    newest = (max(runs, key=lambda record: record.created) for runs in cases)
    return any(newest_broken(skipped, record, same) for record in newest)


def history_failure(
    found: Sequence[History], never_valid: Sequence[Record], least: float, start: datetime | None
) -> Failure | None:
    """What happened up to `start` is accepted."""
    broken = [*never_valid, *(history.broken for history in found if history.broken)]
    statuses = {record.status for record in broken}
    if slower := [each for each in found if each.share_of_best_since(start) < min(1, least)]:
        why = f"regression: {len(slower)} of {len(found)} below {least:g} of their best"
        return Failure(f"{why}; to accept a step, give --since its date", EXIT_WRONG_ANSWER)
    if "invalid" in statuses:
        return Failure("wrong answer: a case's newest run is invalid", EXIT_WRONG_ANSWER)
    for history in found:
        if moved := history.moved_norms_since(start):
            why = printable(f"wrong answer: {history.name}: {moved[0]}")
            return Failure(f"{why}; to accept that, give --since its date", EXIT_WRONG_ANSWER)
    if statuses:
        what = "failed" if "failed" in statuses else "was skipped"
        return Failure(f"incomplete: a case's newest run {what}", EXIT_CANNOT_RUN)
    if missing := sum(history.is_missing for history in found):
        why = f"incomplete: the newest runs lack {counted(missing, 'case')}"
        return Failure(f"{why}; to accept that, give --since a later date", EXIT_CANNOT_RUN)
    if all(len(history.points) < FEWEST_POINTS for history in found):
        raise InputError(
            f"no case has the {FEWEST_POINTS} points that a step needs, so --fail-below judged "
            "nothing",
            "until then, gate with seisbench compare",
        )
    return None
