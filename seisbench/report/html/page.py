"""Putting the page together. The template escapes every value; figures go in as images."""

import base64
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import PurePath

import jinja2

from seisbench.analysis import labels
from seisbench.analysis.tender.ranking import Ranking
from seisbench.record import CheckResult, Prediction, Record
from seisbench.report.html import bars, history, style
from seisbench.report.html.arrays import fields, gathers
from seisbench.report.html.findings import Reading, findings, read
from seisbench.report.html.headroom import roofline, tuning
from seisbench.report.html.scaling import by_rank, predicted, scaling
from seisbench.report.html.style import Chart
from seisbench.report.html.tender import TenderSection, tender_sections
from seisbench.report.predictions import as_run
from seisbench.report.tables import note_lines, run_columns
from seisbench.results import keys
from seisbench.results.store import RunOpener
from seisbench.text import printable, size, small, value_text
from seisbench.version import __version__

_MOST_MODELS_NAMED = 3


@dataclass(frozen=True)
class Section:
    title: str
    charts: list[Chart]


def draw_sections(
    reading: Reading, open_run: RunOpener, predictions: Sequence[Prediction] = ()
) -> list[Section]:
    """Those sections with figures for which the runs have data."""
    records = reading.current
    with style.house_style():
        charts = {
            "History": history.over_time(reading.histories),
            "Cost of accuracy": bars.accuracy_costs(reading.studies),
            "Surveys": bars.survey_speeds(records) + bars.survey_times(records),
            "Model and fields": fields(records, open_run),
            "Throughput": bars.throughput(records, reading.decision),
            "Roofline": roofline(records),
            "Scaling": scaling(records),
            "Predicted scaling": predicted(predictions, records),
            "Time by section": bars.sections(records),
            "Time by rank": by_rank(records),
            "Tuning landscape": tuning(records),
            "Shot gather": gathers(records, open_run),
        }
    return [Section(title, found) for title, found in charts.items() if found]


def page(
    reading: Reading,
    checks: Sequence[CheckResult],
    sections: Sequence[Section],
    title: str | None = None,
    predictions: Sequence[Prediction] = (),
    tenders: Sequence[TenderSection] = (),
) -> str:
    """A tender's ranking is the page's answer, in place of the one that the runs suggest."""
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # What a macro gives is a subclass of str, and is markup already.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters.update(data_url=_data_url, small=small, sentence=style.sentence)
    template = files(__package__).joinpath("page.html.j2").read_text(encoding="utf-8")
    records, answer = reading.records, None if tenders else reading.answer
    lead = [section for section in sections if answer and section.title == answer.section]
    said = [answer.headline, *answer.details] if answer else []
    warnings = [*answer.warnings] if answer else []
    warnings += [warning for section in lead for warning in section.charts[0].warnings]
    found = findings(reading.current, checks, predictions, records)
    entries: list[Record | CheckResult] = [*records, *checks, *map(as_run, predictions)]
    campaigns = dict.fromkeys(record.campaign.name for record in records if record.campaign)
    days = sorted(entry.created[:10] for entry in entries)
    return environment.from_string(template).render(
        title=title or ", ".join(campaigns) or "Seismic benchmark results",
        dates=" to ".join(dict.fromkeys(days[:1] + days[-1:])),
        models=_model_names(records),
        shared=labels.common_label(records),
        tenders=tenders,
        answer=answer,
        warnings=list(dict.fromkeys(warnings)),
        lead=lead,
        findings=[finding for finding in found if finding not in said],
        sections=[section for section in sections if section not in lead],
        inputs=_inputs(records),
        check_names=list(dict.fromkeys(check.check for check in checks)),
        matrix=_matrix(checks),
        failures=[check for check in checks if check.verdict == "failed"],
        machines=_machines(entries),
        run_count=len(records),
        columns=run_columns(records) if records else [],
        notes=note_lines(records),
        version=__version__,
    )


def tender_page(ranking: Ranking) -> str:
    return page(read([]), [], [], ranking.tender.terms.name, tenders=tender_sections([ranking]))


def _data_url(chart: Chart) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(style.picture(chart, "svg")).decode()


def _matrix(checks: Sequence[CheckResult]) -> dict[str, dict[str, tuple[str, str]]]:
    """By problem and kind of check: the verdict, and the count in words."""
    matrix: dict[str, dict[str, tuple[str, str]]] = {}
    cells = keys.group_by(checks, lambda check: (str(check.case.get("problem")), check.check))
    for (problem, name), same in cells.items():
        count = Counter(check.outcome for check in same)
        if count["failed"]:
            cell = "failed", f"✗ {count['failed']} of {count['failed'] + count['passed']} failed"
        elif count["crashed"]:
            cell = "failed", f"✗ {count['crashed']} crashed"
        elif count["passed"]:
            cell = "passed", f"✓ {count['passed']}"
        else:
            cell = "skipped", "skipped"
        matrix.setdefault(problem, {})[name] = cell
    return matrix


def _inputs(records: Sequence[Record]) -> list[tuple[str, str, str, str]]:
    """Each file once: what it gave, its path, how it was read, and the start of its checksum."""
    rows = (
        (name, file.path or "an array", file.read_as, file.sha256[:12])
        for record in records
        for name, file in record.inputs.items()
    )
    return list(dict.fromkeys(rows))


def _model_names(records: Sequence[Record]) -> str:
    files = {file.sha256: file.path for run in records if (file := run.inputs.get("vp"))}
    paths = list(filter(None, files.values()))
    names = [PurePath(path).name for path in paths]
    names = names if len(set(names)) == len(names) else paths
    if len(names) > _MOST_MODELS_NAMED:
        names[_MOST_MODELS_NAMED:] = ["…"]
    return ", ".join(names)


def _machines(entries: Sequence[Record | CheckResult]) -> list[dict[str, str]]:
    """For each kind of machine, every value that each fact took."""
    known = [entry for entry in entries if entry.machine.cpu]
    described = []
    for same in keys.group_by(known, lambda entry: entry.machine.cpu).values():
        facts = [_facts(entry) for entry in same]
        texts = {name: dict.fromkeys(filter(None, (f[name] for f in facts))) for name in facts[0]}
        described.append({name: "; ".join(seen) for name, seen in texts.items() if seen})
    return described


def _facts(entry: Record | CheckResult) -> dict[str, str]:
    machine = entry.machine
    label = value_text(entry.case.get("arch"))
    return {
        "CPU": machine.cpu or "",
        "Label": "" if label == "unknown" else label,
        "GPU": (machine.gpu and machine.gpu.name) or "",
        "Nodes": str(machine.nodes),
        "Cores a node": value_text(machine.cores),
        "Last-level cache": size(machine.cache_bytes),
        "Memory a node": size(machine.memory_bytes),
        "System": machine.os or "",
        "Compiler": machine.compiler or "",
        "MPI": machine.mpi_library or "",
        "Software": ", ".join(f"{name} {version}" for name, version in machine.versions.items()),
    }
