"""What `run --dry-run` prints."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import click

from seisbench.earth.file_model import FileModel
from seisbench.measure.speeds import RoughTime, rough_time
from seisbench.planning.checkpoints import Checkpointing
from seisbench.planning.memory import free_bytes
from seisbench.planning.plan import Plan
from seisbench.planning.scratch import find_scratch
from seisbench.results.console import make_console, print_lines
from seisbench.text import counted, figure, size, value_text


def print_plans(
    plans: Sequence[Plan], as_json: bool, nodes: int, picture: str | None = None
) -> None:
    if picture:
        from seisbench.cli.model_picture import save_picture

        # The cases of one command share their model, so the one with most fields shows it all.
        save_picture(max(plans, key=lambda plan: len(plan.equation.needs)), picture)
    console = make_console(stderr=as_json)
    timed = [(plan, rough_time(plan, nodes)) for plan in plans]
    for number, (plan, rough) in enumerate(timed):
        facts = _facts(plan, rough)
        print_lines([""] * (number > 0) + [f"{name:<13} {text}" for name, text in facts], console)
    if picture:
        print_lines([f"the picture is in {picture}"], console)
    if as_json:
        click.echo(json.dumps([_as_mapping(*each) for each in timed], indent=2))


def _facts(plan: Plan, rough: RoughTime | None) -> list[tuple[str, str]]:
    given = {name: value for name, value in plan.case.to_mapping().items() if value is not None}
    layout = plan.layout()
    facts = [
        *(
            (name, value_text(value))
            for name, value in given.items()
            if name not in ("steps", "dt")
        ),
        ("grid", f"{value_text(plan.setting.shape)}, {counted(plan.points, 'point')}"),
        ("subdomains", f"{plan.ranks:,} of at most {value_text(layout.shape)}"),
        ("traces", f"{plan.receiver_count:,} of {counted(plan.time.samples, 'sample')}"),
        ("steps", f"{plan.steps:,} of {plan.dt:.4g} ms"),
        (
            "peak memory",
            f"about {size(plan.memory_bytes)}; this node has {size(free_bytes())} free",
        ),
    ]
    if rough:
        earlier = f"{figure(rough.gpts_per_s)} GPts/s of a run on {counted(rough.points, 'point')}"
        facts.append(("time", f"about {figure(rough.seconds, 2)} s a repeat, at the {earlier}"))
    if plan.case.task:
        facts += _survey_facts(plan)
    if division := plan.checkpointing:
        facts += _gradient_facts(plan, division)
    if isinstance(plan.model, FileModel):
        facts += [("note", note) for note in plan.model.notes]
    return facts + [("warning", warning) for warning in plan.warnings]


def _survey_facts(plan: Plan) -> Iterator[tuple[str, str]]:
    from seisbench.planning.survey import sources_of
    from seisbench.survey.room import journal_bytes

    yield "groups", f"{plan.groups:,} of {counted(plan.ranks, 'rank')}"
    gathers = 0 if plan.case.observed else len(sources_of(plan))
    yield "journal", f"about {size(journal_bytes(plan, gathers))} on disk"


def _gradient_facts(plan: Plan, division: Checkpointing) -> Iterator[tuple[str, str]]:
    if division.is_streamed:
        place = "on disk" if division.on_disk else "in memory"
        yield "gradient", f"{counted(division.steps, 'snapshot')} {place}"
    else:
        held = counted(division.chunk, "step" if division.steps == plan.steps else "snapshot")
        kept = f"{counted(division.checkpoints, 'checkpoint')}, {held} of history"
        yield "gradient", f"{kept}, recomputation factor {division.recompute_factor:.2f}"
    if plan.disk_bytes:
        scratch = find_scratch(plan.case.scratch)
        room = f"{scratch.folder} ({scratch.file_system}) has {size(scratch.free_bytes)} free"
        yield "scratch space", f"{size(plan.disk_bytes)}; {room}"


def _as_mapping(plan: Plan, rough: RoughTime | None) -> dict[str, Any]:
    return {
        "case": plan.case.to_mapping(),
        "steps": plan.steps,
        "dt_ms": plan.dt,
        "points": plan.points,
        "ranks": plan.job_ranks,
        "groups": plan.groups,
        "subdomain": plan.layout().shape,
        "memory_bytes": plan.memory_bytes,
        "disk_bytes": plan.disk_bytes,
        "time_s": rough and rough.seconds,
        "warnings": plan.warnings,
    }
