"""`tender run`: a vendor's launches, and the submission that lists them."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from seisbench.analysis.tender.checking import Checked, check, timed_s
from seisbench.analysis.tender.folder import Tender
from seisbench.analysis.tender.roofs import roof_for
from seisbench.analysis.tender.terms import OWN_CODE, SETTINGS, FrozenWorkload
from seisbench.case import DEFAULTS
from seisbench.errors import InputError, suggestion
from seisbench.identity import SIMULATION
from seisbench.measure.backdoor import write_source
from seisbench.record import Division, Record, Roof, Submission, System
from seisbench.results.store import SUFFIXES, load_contents, open_output
from seisbench.studies.campaign.expansion import Launch
from seisbench.studies.campaign.outcomes import missing, stored
from seisbench.studies.campaign.settings import Settings
from seisbench.studies.tender.launching import (
    Testbed,
    case_of,
    launch_of,
    own_settings,
    planned,
    read_settings,
    settings_for,
)
from seisbench.studies.tender.layout import with_layout
from seisbench.text import counted, ranks_of_threads

MOST_LAUNCHES = 100
_MAY_RISE = ("launches", "repeats")
_LABELS = ("arch", "tag")


@dataclass(frozen=True)
class Proposal:
    """What a vendor types."""

    overrides: Sequence[str] = ()
    division: Division | None = None
    program: str | None = None
    kernels: Path | None = None
    arch: str | None = None
    price: float | None = None
    watts: float | None = None
    allow_plugins: bool = False


def bid(tender: Tender, proposal: Proposal, testbed: Testbed, output: Path, fresh: bool) -> Checked:
    """Runs what `output` lacks, adds the submission to it, and checks that."""
    if output.suffix.lower() not in SUFFIXES or output.is_dir():
        raise InputError("a submission is one file", f"give -o a name such as {output.stem}.h5")
    store, rules = open_output(output), tender.terms.rules
    division, settings = _settings(tender, proposal)
    terms, arch = tender.terms, case_of(settings[0]).arch
    counts = [each.get("launches") or rules.launches for each in settings]

    def first_launches(system: System) -> list[Launch]:
        pairs = zip(terms.workloads, with_layout(settings, system), strict=True)
        return [launch_of(terms.name, tender.digest, each.name, own) for each, own in pairs]

    # A finished submission can be stated again anywhere, with the nodes and roofs that it had.
    stated = before = None if fresh else _earlier(output, (tender.digest, arch, division))
    if before:
        listed = _in_rounds(first_launches(before.system), counts)
        before = None if missing(listed, stored(output, listed)) else before
    system = before.system if before else testbed.system()
    firsts = first_launches(system)
    for layout in dict.fromkeys(map(_layout_in_words, firsts)):
        testbed.say(layout)
    found: dict[str, Record] = {}
    while todo := [each for each in _in_rounds(firsts, counts) if each.stamp.key not in found]:
        found |= zip(
            (each.stamp.key for each in todo), testbed.run(todo, output, fresh), strict=True
        )
        for place, first in enumerate(firsts):
            own = [found[first.numbered(n).stamp.key] for n in range(counts[place])]
            if all(record.status == "ok" for record in own):
                needed = math.ceil(len(own) * rules.least_time_s / timed_s(own))
                counts[place] = max(len(own), min(needed, MOST_LAUNCHES))
    roofs = [*before.roofs] if before else []
    for first in firsts:
        record = found[first.stamp.key]
        if record.status == "ok" and not (record.program or roof_for(record, roofs)):
            roofs.append(Roof(**testbed.ask("roof", first)))
    submission = Submission(
        terms=tender.text,
        manifest=tender.manifest,
        division=division,
        arch=arch,
        runs=[record.id for record in found.values()],
        system=system,
        roofs=roofs,
        price=proposal.price or (stated.price if stated else None),
        watts=proposal.watts or (stated.watts if stated else None),
    )
    store.add_all([], submissions=[submission])
    return check(tender, submission, load_contents(output), str(output))


def _earlier(output: Path, wanted: tuple[str, str, Division]) -> Submission | None:
    held = load_contents(output).submissions if output.exists() and output.stat().st_size else []
    return next((s for s in reversed(held) if (s.tender, s.arch, s.division) == wanted), None)


def _layout_in_words(launch: Launch) -> str:
    case = launch.case
    words = counted(launch.ranks, "rank")
    if case.threads:
        words = ranks_of_threads(launch.ranks, case.threads)
    if launch.ranks_per_node:
        words += f" on {counted(launch.nodes, 'node')}"
    return words + (f", {case.ranks_per_shot} to a shot" if (case.ranks_per_shot or 1) > 1 else "")


def write_kernels(tender: Tender, proposal: Proposal, folder: Path) -> Iterator[str]:
    """Says what it does. A file that is there already may hold an edit, and so is kept."""
    _, settings = _settings(tender, dataclasses.replace(proposal, division="peak"))
    for workload, each in zip(tender.terms.workloads, settings, strict=True):
        if (path := folder / f"{workload.name}.c").exists():
            yield f"kept {path}"
        else:
            launch = launch_of("", "", workload.name, each)
            write_source(planned(launch).one_window(), path)
            yield f"wrote {path}"


def _in_rounds(firsts: Sequence[Launch], counts: Sequence[int]) -> list[Launch]:
    """So that a drift of the machine hits all the workloads alike."""
    pairs = list(zip(firsts, counts, strict=True))
    return [first.numbered(n) for n in range(max(counts)) for first, count in pairs if n < count]


def _settings(tender: Tender, proposal: Proposal) -> tuple[Division, list[Settings]]:
    """Those of each workload."""
    terms = tender.terms
    given = read_settings(proposal.overrides, [workload.name for workload in terms.workloads])
    given[""] |= {key: value for key in ("program", "arch") if (value := getattr(proposal, key))}
    for name, path in _edits(proposal.kernels, [*given][1:]).items():
        given[name]["edit"] = str(path)
    division = proposal.division or _least_division(given)
    if division not in terms.rules.divisions:
        raise InputError(
            f"this would be of the {division} division, which the tender does not have",
            f"give --division {' or '.join(terms.rules.divisions)}",
        )
    if division == "base" and (own := [name for name in given if name and given[name]]):
        raise InputError(f"{own[0]} has settings of its own", "give --division peak")
    each = []
    for workload in terms.workloads:
        changes = settings_for(workload, given)
        _refuse_forbidden(tender, workload, changes, division)
        settings = own_settings(tender.folder, workload, proposal.allow_plugins)
        if changes.keys() & {*SIMULATION} - {"dtype"} and not settings.get("sample_interval"):
            settings["sample_interval"] = next(iter(workload.work.values())).dt_ms
        if changes.get("program"):
            settings["program_error"] = terms.rules.error
        each.append(settings | changes)
    return division, each


def _edits(folder: Path | None, names: Sequence[str]) -> dict[str, Path]:
    if not folder:
        return {}
    if not (files := {path.stem: path.absolute() for path in sorted(folder.glob("*.c"))}):
        raise InputError(f"{folder} holds no .c file", "seisbench tender kernels writes them")
    for stem in files.keys() - {*names}:
        raise InputError(f"{files[stem]} is named after no workload", suggestion(stem, names))
    return files


def _least_division(given: Mapping[str, Settings]) -> Division:
    """A changed simulation is never taken for a wish to enter the open division."""
    if any(settings.get("program") for settings in given.values()):
        return "open"
    is_peak = any(settings for name, settings in given.items() if name) or "edit" in given[""]
    return "peak" if is_peak else "base"


def _refuse_forbidden(
    tender: Tender, workload: FrozenWorkload, changes: Settings, division: Division
) -> None:
    rules = tender.terms.rules
    allowed = {*rules.may_change, *_LABELS, *_MAY_RISE, "dtype"}
    allowed |= {"base": set(), "peak": {"edit"}, "open": {*OWN_CODE, *SIMULATION}}[division]
    for key in changes.keys() - allowed:
        if key in ("price", "watts"):
            raise InputError(f"{key} is no setting of a run", f"give --{key}")
        is_for_open = key in (*OWN_CODE, *SIMULATION) and "open" in rules.divisions
        remedy = "drop it, or give --division open" if is_for_open else "drop it"
        whose = "the tender" if key in SETTINGS else f"the {division} division"
        raise InputError(f"{whose} does not let a vendor change {key}", remedy)
    if division != "open" and (dtype := changes.get("dtype")) and dtype not in workload.work:
        precisions = " or ".join(workload.work)
        raise InputError(f"the tender does not allow {dtype}", f"give dtype={precisions}")
    repeats = workload.case.get("repeats", DEFAULTS["repeats"])
    for key, least in (("launches", rules.launches), ("repeats", repeats)):
        if key in changes and (changes[key] or 0) < least:
            raise InputError(f"the tender asks for {least} {key}", f"give no fewer in --set {key}")
