"""`tender new`: from a campaign to a folder that can be sent."""

import re
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from seisbench import identity
from seisbench.analysis.answers import answers_of, products
from seisbench.analysis.doubts import fits_in_cache
from seisbench.analysis.tender.checking import judge_products
from seisbench.analysis.tender.folder import SHEET, TERMS, Tender, open_tender, seal
from seisbench.analysis.tender.terms import (
    LAYOUT,
    OWN_CODE,
    SETTINGS,
    VERSION,
    FrozenWorkload,
    Terms,
    Work,
    is_lossy,
)
from seisbench.case import DEFAULTS, Case
from seisbench.errors import CannotRunError, InputError
from seisbench.planning.inputs import planned_record
from seisbench.planning.plan import Plan
from seisbench.planning.survey import plan_any
from seisbench.record import Record
from seisbench.report.rules_sheet import rules_sheet
from seisbench.results.atomic import cause, write_document
from seisbench.results.store import open_run
from seisbench.studies.campaign.config import Config
from seisbench.studies.campaign.expansion import Launch, expand, simulation_of
from seisbench.studies.campaign.preflight import plan_launches
from seisbench.studies.campaign.settings import Settings
from seisbench.studies.tender.inputs import copy_inputs
from seisbench.studies.tender.launching import (
    Testbed,
    case_of,
    in_plain_loops,
    launch_of,
    own_settings,
    read_settings,
    settings_for,
)
from seisbench.studies.tender.layout import with_layout
from seisbench.studies.tender.rules import Wishes, read_wishes
from seisbench.text import error_percent
from seisbench.version import __version__

_MOST_WORKLOADS = 100
_RUNS = "runs.h5"
_ROOM_FOR_VENDORS = 2  # Another compiler or schedule rounds otherwise.
# They speak of the buyer's own machine, or of a projection that the tender's mix replaces.
_LEFT_BEHIND = ("scratch", "arch", "tag", "price", "watts", "total_shots", "certify")


def freeze(campaign: Config, folder: Path, overrides: Sequence[str], testbed: Testbed) -> Tender:
    """`overrides` are for computing the answers here, and are not frozen."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists, and a tender is never changed", "choose another -o")
    launches = expand(campaign)
    given = {name for name, _ in campaign.places}
    most = max(launch.stamp.launch for launch in launches) + 1
    wishes = read_wishes(campaign, most if "launches" in given else None)
    planned = _plans(campaign, [launch for launch in launches if not launch.stamp.launch])
    settings = read_settings(overrides, [*planned])
    if fixed := {key for each in settings.values() for key in each} - {*SETTINGS}:
        raise InputError(f"--set {min(fixed)} would change the tender", "put it in the file")

    # A draft that fails is kept, so that the same command goes on from its finished runs.
    work = folder.resolve().with_name(f".{folder.resolve().name}.draft")
    draft = work / "tender"
    try:
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        workloads = [
            _frozen(name, launch, plan, wishes, draft, "ranks" in given)
            for name, (launch, plan) in planned.items()
        ]
        terms = Terms(
            version=VERSION,
            name=campaign.name,
            seisbench=__version__,
            rules=wishes.rules,
            workloads=workloads,
        )
        if wishes.answers:
            terms = _with_answers(terms, draft, settings, testbed)
        write_document(draft / TERMS, f"{terms.model_dump_json(indent=1)}\n".encode())
        write_document(draft / SHEET, rules_sheet(terms).encode())
        seal(draft)
        draft.rename(folder.resolve())
    except InputError:
        if not (work / _RUNS).exists():
            shutil.rmtree(work, ignore_errors=True)
        raise
    except OSError as error:
        raise CannotRunError(
            f"cannot write {folder}: {cause(error)}", "choose another -o"
        ) from None
    shutil.rmtree(work, ignore_errors=True)
    return open_tender(folder)


def _plans(campaign: Config, launches: Sequence[Launch]) -> dict[str, tuple[Launch, Plan]]:
    """By the workloads' names."""
    if len(launches) > _MOST_WORKLOADS:
        raise InputError(f"a tender has at most {_MOST_WORKLOADS} workloads", "split the campaign")
    if len({simulation_of(launch.case) for launch in launches}) < len(launches):
        raise InputError(
            f"{campaign.path} runs one simulation in several set-ups",
            "keep one of them, since vendors choose their own",
        )
    kinds = [_kind(launch.case) for launch in launches]
    seen, plans = Counter[str](), {}
    for kind, item in zip(kinds, plan_launches(campaign, launches), strict=True):
        seen[kind] += 1
        name = f"{kind}-{seen[kind]}" if kinds.count(kind) > 1 else kind
        if not item.plan:
            raise InputError(f"{name}: {item.why_skipped}")
        for key in (key for key in OWN_CODE if getattr(item.launch.case, key) != DEFAULTS[key]):
            raise InputError(f"{name} sets {key}, which is a vendor's choice", "drop it")
        plans[name] = item.launch, item.plan
    return plans


def _kind(case: Case) -> str:
    problem = re.sub(r"\W", "_", Path(case.problem).stem)
    return f"{problem}-{case.task or case.operator}"


def _frozen(
    name: str, launch: Launch, plan: Plan, wishes: Wishes, folder: Path, has_ranks: bool
) -> FrozenWorkload:
    """Its simulation is spelt out, so that no later default can change it."""
    asked = launch.case
    case = plan.case.replace(**{key: getattr(asked, key) for key in SETTINGS if key not in LAYOUT})
    case = case.replace(**{key: DEFAULTS[key] for key in _LEFT_BEHIND})
    has_traces = bool(plan.receiver_count) and case.operator != "jacobian_adjoint"
    if not case.task:
        case = case.replace(save_traces=has_traces, save_fields=not has_traces)
    if wishes.precisions and case.dtype not in wishes.precisions:
        case = case.replace(dtype=wishes.precisions[0])
    keys = {key: value for key, value in case.to_mapping().items() if value != DEFAULTS[key]}
    layout = {key: launch.value(key) for key in LAYOUT if has_ranks and launch.value(key)}
    workload = FrozenWorkload(
        name=name,
        case=keys | copy_inputs(plan, folder),
        layout=layout,
        shots=plan.shots,
        firings=len(plan.firings),
        wavefields=len(plan.equation.fields()),
        count=launch.weight * (asked.total_shots or plan.shots),
        work={},
    )
    copied = case_of(own_settings(folder, workload, allow_plugins=True))
    work = {
        dtype: _work(name, copied.replace(dtype=dtype), launch)
        for dtype in wishes.precisions or [case.dtype]
    }
    return workload.model_copy(update={"work": work})


def _work(name: str, case: Case, launch: Launch) -> Work:
    try:
        plan = plan_any(case, launch.ranks, launch.nodes)
    except InputError as error:
        raise InputError(f"{name} in {case.dtype}: {error}") from None
    simulation = identity.parts(planned_record(plan))
    return Work(simulation=simulation, steps=plan.steps, points=plan.points, dt_ms=plan.dt)


def _with_answers(
    terms: Terms, folder: Path, given: Mapping[str, Settings], testbed: Testbed
) -> Terms:
    """Each precision is tried too, so that no tender asks for what an honest run cannot give."""
    answered, output = [], folder.with_name(_RUNS)
    each = [own_settings(folder, w, True) | settings_for(w, given) for w in terms.workloads]
    for workload, settings in zip(
        terms.workloads, with_layout(each, testbed.system()), strict=True
    ):
        ways = {f"{workload.name} in plain loops": in_plain_loops(settings)}
        quick: dict[str, Any] = {"autotune": "off", "repeats": 1}
        ways |= {f"{workload.name} in {d}": settings | quick | {"dtype": d} for d in workload.work}
        launches = [launch_of(terms.name, "", name, way) for name, way in ways.items()]
        plain, *trials = _valid(testbed.run(launches, output))
        with open_run(output, plain) as run:
            answers = answers_of(products(run.traces, run.fields, workload.is_survey))
        if not answers:
            cause = f"{workload.name} gives only zeros, which check nothing"
            raise InputError(cause, "run it for longer, in a model that reflects")
        for trial in trials:
            allowed, dtype = terms.allowed_error(trial.case, "base"), trial.case["dtype"]
            error, faults = judge_products(trial, output, answers, allowed / _ROOM_FOR_VENDORS)
            found = f"{workload.name} in {dtype} is {error_percent(error)} from the plain loops"
            if faults:
                key = "error" if is_lossy(trial.case) else "rounding"
                raise InputError(
                    f"{found}, which leaves vendors too little of the {error_percent(allowed)} "
                    "that is allowed",
                    f"set the tender's {key} to twice that or more, or drop that precision",
                )
            testbed.say(found)
        if fits_in_cache(trials[0].metrics, trials[0].machine):
            testbed.say(f"warning: {workload.name} fits in this cache, and so favours large ones")
        answered.append(workload.model_copy(update={"answers": answers}))
    return terms.model_copy(update={"workloads": answered})


def _valid(records: Sequence[Record]) -> Iterator[Record]:
    for record in records:
        if record.status != "ok":
            assert record.campaign
            kind = InputError if record.status == "invalid" else CannotRunError
            raise kind(f"{record.campaign.workload} is {record.status}: {record.reason}")
        yield record
