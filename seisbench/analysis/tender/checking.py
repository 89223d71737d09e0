"""Whether a submission follows a tender's rules. No figure that it states is taken on trust."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from seisbench import identity
from seisbench.analysis.answers import Answer, errors_of, products
from seisbench.analysis.doubts import doubt_lines
from seisbench.analysis.tender.folder import Tender
from seisbench.analysis.tender.roofs import roof_faults
from seisbench.analysis.tender.terms import (
    AS_GOOD_AS_UNSET,
    FOLLOW_THE_MACHINE,
    SETTINGS,
    FrozenWorkload,
    Terms,
)
from seisbench.case import DEFAULTS
from seisbench.errors import InputError
from seisbench.record import Division, Record, Submission
from seisbench.results import keys
from seisbench.results.layout import FIELDS, Field, runs_of_planes
from seisbench.results.store import Contents, load_contents, open_run
from seisbench.text import counted, duration, error_percent, figure, value_text

# These phases serve the checks, and give the timed work no start.
_NOT_SET_UP = ("modelling the data", "measuring the error", "certifying", "checking the program")
_FOLLOW_FROM_OTHERS = ("ranks_per_node", "topology")  # A record has only what they came to.
_SAME = 1e-5
# No type is enforced on a stored case, so a damaged one can raise any of these.
_DAMAGE = (TypeError, ValueError, AttributeError, LookupError, ArithmeticError)


@dataclass(frozen=True)
class Checked:
    file: str
    submission: Submission | None
    faults: list[str]
    launches: dict[str, list[Record]] = field(default_factory=dict)
    """By workload."""
    errors: dict[str, float] = field(default_factory=dict)
    """Each workload's worst, against the tender's answers."""

    @property
    def passed(self) -> bool:
        return not self.faults

    @property
    def records(self) -> list[Record]:
        return [record for launches in self.launches.values() for record in launches]

    def doubts(self) -> list[str]:
        return doubt_lines([*self.launches.values()], [*self.launches])


def check_file(tender: Tender, file: str) -> list[Checked]:
    """Each submission to this tender that stands in the file. There is always one verdict."""
    if not Path(file).is_file():
        raise InputError(f"{file} is not a file", "name the .h5 file that tender run wrote")
    try:
        contents = load_contents(file)
    except InputError as error:
        return [Checked(file, None, [str(error)])]
    except _DAMAGE as error:
        return [Checked(file, None, [_damaged(error)])]
    if own := [each for each in standing(contents.submissions) if each.tender == tender.digest]:
        return [check(tender, each, contents, file) for each in own]
    if not contents.submissions:
        return [Checked(file, None, ["it holds no finished submission; tender run makes one"])]
    last = contents.submissions[-1]
    fault = f"it answers the tender {last.tender[:12]}, and this one is {tender.digest[:12]}"
    return [Checked(file, last, [fault])]


def standing(of_a_file: Sequence[Submission]) -> list[Submission]:
    """The newest for each tender, machine and division."""
    return [*{(each.tender, each.arch, each.division): each for each in of_a_file}.values()]


def check(tender: Tender, submission: Submission, contents: Contents, file: str) -> Checked:
    try:
        return _check(tender, submission, contents, file)
    except _DAMAGE as error:
        return Checked(file, submission, [_damaged(error)])


def _damaged(error: Exception) -> str:
    return f"a record is not as seisbench writes it ({error!s:.120})"


def _check(tender: Tender, submission: Submission, contents: Contents, file: str) -> Checked:
    terms, division = tender.terms, submission.division
    runs = {record.id: (record, path) for record, path in contents.runs}
    own = [runs[id][0] for id in dict.fromkeys(submission.runs) if id in runs]
    launches = keys.group_by(own, lambda run: (run.campaign and run.campaign.workload) or "")
    faults, errors = [], dict[str, float]()
    if lacking := len({*submission.runs}) - len(own):
        faults.append(f"the file lacks {counted(lacking, 'run')} that the submission lists")
    if division not in terms.rules.divisions:
        faults.append(f"the tender has no {division} division")
    if launches.keys() - {workload.name for workload in terms.workloads}:
        faults.append("it lists runs of no workload of the tender")
    for workload in terms.workloads:
        records = launches.get(workload.name, [])
        found = list(_launch_faults(terms, records))
        for record in records:
            if record.campaign and record.campaign.tender != tender.digest:
                found.append("it was run for another tender")
            if record.status not in ("ok", "invalid"):
                continue
            found += _record_faults(terms, workload, record, division)
            found += roof_faults(workload, record, submission.roofs)
            allowed = terms.allowed_error(record.case, division)
            error, wrong = judge_products(*runs[record.id], workload.answers, allowed)
            errors[workload.name] = max(error, errors.get(workload.name, 0))
            found += wrong
        faults += [f"{workload.name}: {fault}" for fault in _each_kind_once(found)]
    faults += _setting_faults(terms, launches, division)
    return Checked(file, submission, faults, launches, errors if terms.has_answers else {})


def _each_kind_once(faults: Sequence[str]) -> list[str]:
    """The launches of a workload have the same faults, but for their figures."""
    wordings = keys.group_by(faults, lambda fault: "".join(filter(str.isalpha, fault)))
    return [alike[0] for alike in wordings.values()]


def _launch_faults(terms: Terms, records: Sequence[Record]) -> Iterator[str]:
    if not records:
        yield "it was not run"
        return
    for record in records:
        if record.status != "ok":
            ended = "failed" if record.status == "failed" else f"is {record.status}"
            yield f"a launch {ended}: {record.reason}"
    numbers = sorted(record.campaign.launch for record in records if record.campaign)
    if numbers != [*range(len(records))]:
        yield "its launches are not numbered from 0 without a gap, so one was dropped or repeated"
    elif len(records) < (fewest := terms.rules.launches):
        yield f"it has {counted(len(records), 'launch')}, and the tender asks for {fewest}"
    valid = [record for record in records if record.status == "ok"]
    if len(valid) == len(records) and timed_s(valid) < (least := terms.rules.least_time_s):
        yield f"it was timed for {figure(timed_s(valid))} s, and the tender asks for {least:g} s"
    if telling := keys.telling_keys(valid):
        yield f"its launches differ in {keys.name_of(telling[0])}"


def timed_s(launches: Sequence[Record]) -> float:
    return sum(sum(record.totals_s) for record in launches)


def node_seconds(record: Record) -> float:
    """What a launch is charged. A survey that was killed may have begun on more nodes."""
    charged = record.machine.nodes * statistics.median(record.totals_s)
    survey = record.survey
    return max(charged, 3600 * survey.node_hours_per_shot * survey.shots) if survey else charged


def _record_faults(
    terms: Terms, workload: FrozenWorkload, record: Record, division: Division
) -> Iterator[str]:
    """Of one launch of the whole workload."""
    if (shots := record.survey.shots if record.survey else 1) != workload.shots:
        yield f"it ran {counted(shots, 'shot')}, and the tender has {workload.shots:,}"
    if record.status == "ok" and not (keys.speed_of(record) and record.metrics.time_s):
        yield "its speed is missing"
    if bool(record.survey) != workload.is_survey:
        yield "it is another kind of run than the tender's"
    if len(record.samples_s) < (repeats := workload.case.get("repeats", DEFAULTS["repeats"])):
        yield f"it has {counted(len(record.samples_s), 'repeat')}, and the tender has {repeats}"
    if record.machine.nodes < max(len(record.machine.hosts), 1):
        yield "it states fewer nodes than it ran on"
    setup_s = sum(s for phase, s in record.phases_s.items() if phase not in _NOT_SET_UP)
    if setup_s > (limit := terms.rules.setup_limit_s):
        yield f"its set-up took {figure(setup_s)} s, and the limit is {duration(limit)}"
    if division != "open":
        yield from _method_faults(workload, record, division)


def _method_faults(workload: FrozenWorkload, record: Record, division: Division) -> Iterator[str]:
    if record.program or keys.text_of(record, "variant") != "tuned":
        yield "it ran another program than seisbench's kernels, which is for the open division"
        return
    if edit := record.inputs.get(identity.EDIT) or record.case.get("edit"):
        if division == "base":
            yield "it ran an edited kernel, which is for the peak division"
        elif isinstance(edit, str) or not edit.text:
            yield "the text of its edited kernel is missing"
    if not (certificate := record.certificate):
        yield "its kernel has no certificate"
    elif certificate.error is None or certificate.error > certificate.tolerance:
        yield "its kernel failed its certificate"
    if not (work := workload.work.get(dtype := keys.text_of(record, "dtype"))):
        yield f"its precision is {dtype}, and the tender allows {' or '.join(workload.work)}"
        return
    parts = identity.parts(record)
    changed = [key for key in identity.SIMULATION if parts.get(key) != work.simulation.get(key)]
    for key in changed:
        ran, asked = (value_text(each.get(key, DEFAULTS[key])) for each in (parts, work.simulation))
        yield f"its {key} is {ran or 'unset'}, and the tender's is {asked or 'unset'}"
    for name in () if changed else ("steps", "points", "dt_ms"):
        done, due = getattr(record.metrics, name) or 0, getattr(work, name)
        if abs(done - due) > _SAME * due * (name == "dt_ms"):
            yield f"its {name} is {value_text(done)}, and the tender's is {value_text(due)}"


def judge_products(
    record: Record, file: Path, answers: Mapping[str, Answer], allowed: float
) -> tuple[float, list[str]]:
    """The worst error of a run's products, and their faults."""
    faults = []
    try:
        with open_run(file, record) as run:
            found = products(run.traces, run.fields, bool(record.survey))
            errors = errors_of(found, answers)
            # A lone run's norms count its absorbing layer, which its stored fields leave out.
            whole = (name for name in found if record.survey or not name.startswith(FIELDS))
            for name in whole:
                stated = record.norms.get(name.partition("/")[2]) or 0
                if abs(_norm(found[name]) - stated) > _SAME * stated:
                    faults.append(f"{name} is not the array whose norm the run recorded")
    except InputError as error:
        return math.inf, [str(error)]
    stored = {name.partition("/")[2] for name in found}
    if not answers and (not found or (record.survey and record.norms.keys() - stored)):
        faults.append("a product is missing")
    for name, off in errors.items():
        if name not in found:
            faults.append(f"{name} is missing")
        elif [*found[name].shape] != answers[name].shape:
            shapes = value_text(found[name].shape), value_text(answers[name].shape)
            faults.append("{} has {} values, and the right one {}".format(name, *shapes))
        elif off > allowed:
            size = error_percent(off if math.isfinite(off) else None)
            faults.append(f"the error of {name} is {size}, and {error_percent(allowed)} is allowed")
    return max(errors.values(), default=0.0), faults


def _norm(product: Field) -> float:
    with np.errstate(all="ignore"):
        slabs = (np.square(product[planes], dtype=float) for planes in runs_of_planes(product))
        norm = math.sqrt(sum(slab.sum() for slab in slabs))
    return math.inf if math.isnan(norm) else norm


def _setting_faults(
    terms: Terms, launches: Mapping[str, Sequence[Record]], division: Division
) -> Iterator[str]:
    firsts = [
        (workload, record)
        for workload in terms.workloads
        for record in [run for run in launches.get(workload.name, ()) if run.status == "ok"][:1]
    ]
    if len({record.machine.cpu for _, record in firsts}) > 1:
        yield "its workloads ran on different processors"
    for key in (key for key in SETTINGS if key not in _FOLLOW_FROM_OTHERS):
        runs = [(_asked(workload, key), run) for workload, run in firsts if workload.takes(key)]
        is_changed = any(_departs(run, key, asked) for asked, run in runs)
        if is_changed and key not in terms.rules.may_change:
            yield f"it changes {key}, which the tender fixes"
        # The buyer's own settings may differ from one workload to the next.
        vendors = [run for asked, run in runs if is_changed or not asked]
        if division == "base" and _differ(vendors, key):
            yield f"its workloads differ in {key}, which is for the peak division"


def _departs(record: Record, key: str, asked: str) -> bool:
    return _chosen(record, key) != asked and (bool(asked) or key not in FOLLOW_THE_MACHINE)


def _differ(records: Sequence[Record], key: str) -> bool:
    """Threads that are left open follow the ranks."""
    groups = keys.by_settings(records, ["ranks"] if key == "threads" else []).values()
    return any(len({_chosen(record, key) for record in group}) > 1 for group in groups)


def _asked(workload: FrozenWorkload, key: str) -> str:
    return _text(key, (workload.case | workload.layout).get(key, DEFAULTS.get(key)))


def _chosen(record: Record, key: str) -> str:
    """What seisbench's own tuner chose is no setting of the vendor's."""
    return _text(key, record.case.get(key) if key == "backend" else keys.setting_of(record, key))


def _text(key: str, value: Any) -> str:
    return value_text(None if value == AS_GOOD_AS_UNSET.get(key) else value)
