"""What an output already holds of a campaign, and the records of cases that never ran."""

import contextlib
import functools
from collections.abc import Iterable, Sequence
from pathlib import Path

from seisbench.analysis.differences import moved_norms
from seisbench.errors import EXIT_CANNOT_RUN, EXIT_WRONG_ANSWER, InputError
from seisbench.identity import EDIT, changed_inputs, is_same_simulation, simulation
from seisbench.planning.inputs import planned_record
from seisbench.planning.survey import plan_any
from seisbench.record import Machine, Record, Status
from seisbench.results.finding import CopiesDifferError
from seisbench.results.store import Output, Run, load
from seisbench.results.upgrade import upgraded
from seisbench.studies.campaign.expansion import Launch
from seisbench.studies.campaign.preflight import Planned


def stored(output: Path, launches: Iterable[Launch] = ()) -> dict[str, Record]:
    """The record that stands for each launch: its latest answer, or else its latest attempt.

    A second answer to a listed launch comes from `sweep --fresh`. The further rounds that its case
    had until then belong to the earlier measurement, and are left out. So is an answer to one of
    `launches` whose files held other numbers than they do now.
    """
    cases = {launch.case_key: launch for launch in launches}
    expected = functools.cache(lambda case_key: expected_record(cases[case_key]))
    found: dict[str, Record] = {}
    further: dict[str, set[str]] = {}
    for record in _records_in(output):
        if not (stamp := record.campaign):
            continue
        is_checked = stamp.case_key in cases and is_answered(record)
        if is_checked and is_stale(record, expected(stamp.case_key)):
            continue
        was_answered = is_answered(found.get(stamp.key))
        if stamp.is_further:
            further.setdefault(stamp.case_key, set()).add(stamp.key)
        elif was_answered and is_answered(record):
            for key in further.pop(stamp.case_key, ()):
                del found[key]
        if is_answered(record) or not was_answered:
            found[stamp.key] = record
    return found


def expected_record(launch: Launch) -> Record | None:
    """The simulation that a launch would run now, with its files as they are, if it can run."""
    with contextlib.suppress(InputError):
        return planned_record(plan_any(launch.case, launch.ranks, launch.nodes))
    return None


def is_stale(answer: Record, expected: Record | None) -> bool:
    if not expected:
        return bool(answer.inputs)
    return not is_same_simulation(answer, expected) or EDIT in changed_inputs(answer, expected)


def _records_in(output: Path) -> list[Record]:
    if output.is_dir():
        try:
            return load(output)
        except CopiesDifferError:
            raise
        except InputError:  # it holds only other kinds of HDF5 file
            return []
    return load(output) if output.exists() and output.stat().st_size else []


def is_answered(record: Record | None) -> bool:
    """A wrong answer is an answer: launching again until it passes would hide it."""
    return record is not None and record.status in ("ok", "invalid")


class VariantAnswers:
    """A campaign launches the variants apart, so it compares them by their norms."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._valid = {
            self._key(each): each for each in records if each.status == "ok" and not each.program
        }

    def judged(self, record: Record) -> Record:
        """Made invalid if the other variant has another answer. Which is right is not known."""
        if record.status != "ok" or record.program:
            return record
        digest, is_reference = key = self._key(record)
        other = self._valid.get((digest, not is_reference))
        if other and (moved := moved_norms([other], [record])):
            reason = f"the variants disagree: {moved[0]}; run both in one command to see where"
            return record.model_copy(update={"status": "invalid", "reason": reason})
        self._valid[key] = record
        return record

    @staticmethod
    def _key(record: Record) -> tuple[str, bool]:
        return simulation(record), record.case.get("variant") == "reference"


def record_skips(planned: Sequence[Planned], found: dict[str, Record], output: Output) -> None:
    """Store each skipped case that is not yet among `found`, and add it there."""
    skips = {
        item.launch.stamp.key: unrun_record(item.launch, "skipped", item.why_skipped)
        for item in planned
        if item.plan is None
        if (earlier := found.get(item.launch.stamp.key)) is None or earlier.status == "failed"
    }
    if skips:
        output.add_all(map(Run, skips.values()))
        found |= skips


def missing(launches: Iterable[Launch], found: dict[str, Record]) -> list[Launch]:
    return [launch for launch in launches if not is_answered(found.get(launch.stamp.key))]


def records_of(planned: Sequence[Planned], found: dict[str, Record]) -> list[Record]:
    """The campaign's records in the order of its cases, each case's launches together."""
    keys: dict[str, list[str]] = {}
    for item in planned:
        keys.setdefault(item.launch.case_key, []).append(item.launch.stamp.key)
    for key, record in found.items():
        if record.campaign and record.campaign.is_further:
            keys.get(record.campaign.case_key, []).append(key)
    return [found[key] for same in keys.values() for key in dict.fromkeys(same) if key in found]


def unrun_record(launch: Launch, status: Status, reason: str) -> Record:
    known = expected_record(launch) or Record(status=status, case=launch.case.to_mapping())
    threads, device = known.case["threads"], known.case["device"] or "cpu"
    machine = Machine(ranks=launch.ranks, threads=threads, nodes=launch.nodes, device=device)
    changes = {"status": status, "reason": reason, "machine": machine, "campaign": launch.stamp}
    return upgraded(known.model_copy(update=changes))  # which names its back end


def exit_status(records: Iterable[Record]) -> int:
    statuses = {record.status for record in records}
    if "invalid" in statuses:
        return EXIT_WRONG_ANSWER
    return EXIT_CANNOT_RUN if "failed" in statuses else 0
