"""`tender check --rerun`: a part of a submission again, for its answers and for its time."""

import math
import random
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from seisbench.analysis.answers import Answer, answers_of, products
from seisbench.analysis.tender.checking import Checked, judge_products, node_seconds
from seisbench.analysis.tender.folder import Tender
from seisbench.analysis.tender.terms import FOLLOW_THE_MACHINE, OWN_CODE, SETTINGS, FrozenWorkload
from seisbench.case import KEYS, values
from seisbench.errors import CannotRunError, InputError, suggestion
from seisbench.identity import EDIT, FILES, SIMULATION
from seisbench.record import Record
from seisbench.results.store import open_run
from seisbench.studies.campaign.case_file import as_it_ran, check_harmless, paths_in
from seisbench.studies.campaign.expansion import Launch
from seisbench.studies.campaign.settings import Settings
from seisbench.studies.survey.array_files import explained
from seisbench.studies.tender.launching import (
    Testbed,
    in_plain_loops,
    launch_of,
    own_settings,
    read_settings,
    settings_for,
)
from seisbench.text import counted, error_percent, figure, times

_TRIES = 3  # Noise only ever slows a run, so the best of them counts.
_SHOTS_A_GROUP = 2  # A group's first shot also pays for touching its memory.


@dataclass(frozen=True)
class Rerun:
    """What the buyer types."""

    shots: Sequence[str] = ()
    overrides: Sequence[str] = ()
    allow_plugins: bool = False


def run_again(
    tender: Tender, checked: Checked, asked: Rerun, testbed: Testbed
) -> dict[str, list[str]]:
    """The faults of each workload that it repeats, of a submission that has passed."""
    workloads = tender.terms.workloads
    chosen = _chosen_shots(asked.shots, workloads)
    given = read_settings(asked.overrides, [workload.name for workload in workloads])
    if fixed := {key for each in given.values() for key in each} - {*SETTINGS, "program"}:
        raise InputError(f"a rerun cannot change {min(fixed)}", "drop it from --set")
    # All the nodes must see the folder, which a temporary one need not be.
    with explained(Path.cwd()):
        scratch = tempfile.TemporaryDirectory("", ".rerun-", Path.cwd())
    with scratch as folder:
        repeats = {
            workload.name: _Repeat(tender, checked, workload, testbed, Path(folder))
            for workload in workloads
            if workload.name in chosen
        }
        settings = [r.settings(settings_for(r.workload, given), asked) for r in repeats.values()]
        return {
            name: [f"{name}: {fault}" for fault in each.faults(own, chosen[name])]
            for (name, each), own in zip(repeats.items(), settings, strict=True)
        }


def _chosen_shots(texts: Sequence[str], workloads: Sequence[FrozenWorkload]) -> dict[str, set[int]]:
    """By the workloads that are to run again, from `[WORKLOAD][:N,...]` or `N,...`."""
    counts = {workload.name: workload.shots for workload in workloads}
    chosen: dict[str, set[int]] = {} if texts else {name: set() for name in counts}
    for text in texts:
        name, _, listed = text.partition(":") if "-" in text else ("", "", text)
        if name and name not in counts:
            raise InputError(f"--shots {text:.60} names no workload", suggestion(name, counts))
        try:
            numbers = values.shot_numbers(listed) if listed or not name else ()
        except ValueError as error:
            raise InputError(f"--shots {error}") from None
        for each in [name] if name else counts:
            if max(numbers, default=0) > counts[each]:
                shots = counted(counts[each], "shot")
                raise InputError(f"{each} has only {shots}", "give --shots WORKLOAD:N, from 1")
            chosen.setdefault(each, set()).update(numbers)
    return chosen


class _Repeat:
    def __init__(
        self,
        tender: Tender,
        checked: Checked,
        workload: FrozenWorkload,
        testbed: Testbed,
        folder: Path,
    ) -> None:
        assert checked.submission
        self.workload, self._tender, self._testbed = workload, tender, testbed
        self._division, self._claims = checked.submission.division, checked.launches[workload.name]
        self._folder, self._output = folder, folder / f"{workload.name}.h5"
        self._buyers: Settings = {}

    def settings(self, changes: Settings, asked: Rerun) -> Settings:
        """The vendor's, with the schedule that its tuner chose, on the buyer's own files."""
        claim = self._claims[0]
        machine, stored, edit = claim.machine, as_it_ran(claim), claim.inputs.get(EDIT)
        self._buyers = own_settings(self._tender.folder, self.workload, asked.allow_plugins)
        stored |= {"autotune": "off", "threads": machine.threads, EDIT: edit and "an edited kernel"}
        if not asked.allow_plugins:
            stored["scratch"] = None  # A file must not choose where this machine is written to.
        methods = (*SIMULATION, "program_error") if self._division == "open" else ("dtype",)
        settings = dict(self._buyers)
        for key in sorted(KEYS.keys() & {*SETTINGS, *OWN_CODE, *methods} - changes.keys()):
            try:
                value = None if stored.get(key) is None else KEYS[key].read(stored[key])
                if value is not None and not asked.allow_plugins:
                    check_harmless(key, value)
            except ValueError as error:
                raise InputError(f"the submission's {key} {error}") from None
            if key not in (*FILES, "field") or not paths_in(key, value):
                settings[key] = value
        if edit:
            settings[EDIT] = path = self._folder / f"{self.workload.name}.c"
            path.write_text(edit.text or "", encoding="utf-8")
        per_node = math.ceil(machine.ranks / machine.nodes)
        return settings | {"ranks": machine.ranks, "ranks_per_node": per_node} | changes

    def faults(self, settings: Settings, shots: set[int]) -> Iterator[str]:
        terms, workload, claim = self._tender.terms, self.workload, self._claims[0]
        what = "the whole run"
        if claim.survey and (shots or not workload.answers):
            others = sorted({*range(1, workload.shots + 1)} - shots)
            lacking = _SHOTS_A_GROUP * claim.survey.groups - len(shots)
            shots = shots | {*random.sample(others, min(max(lacking, 0), len(others)))}
            what = f"shot{'s' * (len(shots) > 1)} {', '.join(map(str, sorted(shots)))}"
        part = {"only_shots": sorted(shots)} if 0 < len(shots) < workload.shots else {}
        first = self._launch(workload.name, settings | part)
        claimed = statistics.fmean(map(node_seconds, self._claims))
        (record,), ratio = self._testbed.run([first], self._output), math.inf
        if record.status != "ok":
            yield f"run again, it is {record.status}: {record.reason}"
            return
        answers = workload.answers
        if part or not answers:
            answers = self._plain_answers(settings, part)
        allowed = terms.allowed_error(record.case, self._division)
        error, wrong = judge_products(record, self._output, answers, allowed)
        yield from (f"in {what}, run again, {fault}" for fault in wrong)
        for number in range(1, _TRIES + 1):
            if record.status == "ok":
                ratio = min(ratio, _projected(record, workload) / claimed)
            if ratio <= 1 + terms.rules.rerun_margin or number == _TRIES:
                break
            (record,) = self._testbed.run([first.numbered(number)], self._output)
        if ratio > 1 + terms.rules.rerun_margin:
            yield (
                f"here it takes {figure(ratio * claimed)} node-seconds, which is "
                f"{times(ratio)} the {figure(claimed)} that the submission claims"
            )
        found = f"{times(ratio)} the claimed time, and an error of {error_percent(error)}"
        self._testbed.say(f"{workload.name}, {what}: {found}")
        if record.machine.cpu != claim.machine.cpu:
            self._testbed.say(f"warning: this is {record.machine.cpu}, and not {claim.machine.cpu}")

    def _plain_answers(self, settings: Settings, part: Settings) -> dict[str, Answer]:
        """A tender has only the answer of all the shots together."""
        layout = {key: settings.get(key) for key in FOLLOW_THE_MACHINE}
        plain = in_plain_loops(self._buyers | layout | part)
        launch = self._launch(f"{self.workload.name} in plain loops", plain)
        (record,) = self._testbed.run([launch], self._output)
        if record.status != "ok":
            raise CannotRunError(f"{launch.stamp.workload} is {record.status}: {record.reason}")
        with open_run(self._output, record) as run:
            return answers_of(products(run.traces, run.fields, self.workload.is_survey))

    def _launch(self, name: str, settings: Settings) -> Launch:
        return launch_of(self._tender.terms.name, self._tender.digest, name, settings)


def _projected(record: Record, workload: FrozenWorkload) -> float:
    """The node-seconds of the whole workload. From a part of it they err on the low side."""
    if not (survey := record.survey) or survey.shots == workload.shots:
        return node_seconds(record)
    # A program warms up before its clock starts, and might put off work to a later shot.
    shots_s = survey.shots_s if record.program else survey.shots_s[survey.groups :]
    rounds = math.ceil(workload.shots / survey.groups)
    return record.machine.nodes * (rounds * statistics.fmean(shots_s) + survey.time_s.get("sum", 0))
