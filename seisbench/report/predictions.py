"""Predictions as words, tables and JSON. Each says that it is no measurement."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Console

from seisbench.analysis import labels
from seisbench.record import Link, Origin, Predicted, Prediction, Record
from seisbench.report.console import Column, print_columns, print_lines
from seisbench.text import amount, counted, figure, percent, ranks_of_threads, value_text

_ORIGINS: dict[Origin, str] = {
    "measured": "measured in the same launch",
    "remembered": "measured earlier by seisbench roofline",
    "given": "given",
    "assumed": "assumed",
}


def link_text(link: Link) -> str:
    return f"latency {figure(link.latency_us)} µs, {figure(link.bandwidth_gbytes_per_s)} GB/s"


def as_run(prediction: Prediction) -> Record:
    """A prediction as a run without a speed, so that it can be named, grouped and filtered."""
    known = prediction.model_dump(include={"id", "created", "case", "machine", "inputs"})
    return Record(status="ok", **known)


def title(prediction: Prediction) -> str:
    machine = prediction.machine
    case = labels.common_label([as_run(prediction)], but=["ranks", "threads", "shots"])
    if prediction.survey:
        case += f", {counted(prediction.survey.shots, 'shot')}"
    return f"{case}, {ranks_of_threads(machine.ranks, machine.threads or 1)} a node"


def input_lines(prediction: Prediction) -> Iterator[str]:
    machine, link = prediction.machine, prediction.network
    origins = defaultdict[str, str](lambda: "of unknown origin")
    origins.update({name: _ORIGINS[origin] for name, origin in prediction.origins.items()})
    processor = (machine.gpu and machine.gpu.name) or machine.cpu
    if (survey := prediction.survey) and survey.timed_shots:
        yield (
            f"A shot took {figure(survey.shot_s)} s, as the mean of {survey.timed_shots:,} that "
            f"ran here ({processor}). The file system is taken to keep up with all the nodes."
        )
    elif survey:
        yield (
            f"A shot spans nodes, so its {figure(survey.shot_s)} s are predicted from some steps. "
            "They leave out reading its model and data, and stacking it."
        )
    if not link:
        return
    yield f"Kernels, packing and messages within a node were measured on one node ({processor})."
    yield f"The latency between nodes, {figure(link.latency_us)} µs, was {origins['latency']}."
    bandwidth = figure(link.bandwidth_gbytes_per_s)
    yield f"A node's bandwidth, {bandwidth} GB/s each way, was {origins['bandwidth']}."


def share(point: Predicted, section: str) -> float | None:
    total = sum(point.sections_s.values())
    return point.sections_s.get(section, 0) / total if total else None


def print_prediction(prediction: Prediction, console: Console) -> None:
    points = prediction.points
    nodes = Column("nodes", [f"{point.nodes:,}" for point in points], numeric=True)
    columns = _survey_columns(points) if prediction.survey else _shot_columns(points)
    print_lines([f"predicted, not measured: {title(prediction)}"], console)
    print_columns([nodes, *columns], console)
    reasons = (f"{counted(p.nodes, 'node')}: {p.reason}" for p in points if p.reason)
    warnings = (f"warning: {warning}" for warning in prediction.warnings)
    print_lines([*input_lines(prediction), *reasons, *warnings], console)


def _shot_columns(points: Sequence[Predicted]) -> list[Column]:
    return [
        Column("topology", [value_text(point.topology) for point in points]),
        Column("subdomain", [value_text(point.subdomain) for point in points]),
        Column("time s", [figure(point.time_s) for point in points], numeric=True),
        Column("GPts/s", [figure(point.gpts_per_s) for point in points], numeric=True),
        Column("efficiency", [percent(point.efficiency) for point in points], numeric=True),
        Column("halos on node", [percent(share(p, "halo")) for p in points], numeric=True),
        Column("network", [percent(share(p, "network")) for p in points], numeric=True),
    ]


def _survey_columns(points: Sequence[Predicted]) -> list[Column]:
    """Energy and cost are left out without --watts and --price."""
    totals = {
        "hours": [point.time_s and point.time_s / 3600 for point in points],
        "node-hours": [point.node_hours for point in points],
        "kWh": [point.kwh for point in points],
        "cost": [point.cost for point in points],
    }
    return [
        Column("groups", [f"{p.groups:,}" if p.groups else "" for p in points], numeric=True),
        *(
            Column(name, [amount(value) if value else "" for value in values], numeric=True)
            for name, values in totals.items()
            if any(values)
        ),
        Column("efficiency", [percent(point.efficiency) for point in points], numeric=True),
    ]


def as_json(prediction: Prediction) -> str:
    """An object for each node count, which also has all that they share."""
    shared = prediction.model_dump(exclude={"points"})
    return json.dumps([point.model_dump() | shared for point in prediction.points], indent=2)
