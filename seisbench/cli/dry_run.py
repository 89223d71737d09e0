"""What `run --dry-run` prints."""

import json
from collections.abc import Sequence
from typing import Any

import click

from seisbench.earth.file_model import FileModel
from seisbench.planning.memory import free_bytes
from seisbench.planning.plan import Plan
from seisbench.results.console import make_console, print_lines
from seisbench.text import counted, size, value_text


def print_plans(plans: Sequence[Plan], as_json: bool) -> None:
    console = make_console(stderr=as_json)
    for number, plan in enumerate(plans):
        facts = _facts(plan)
        print_lines([""] * (number > 0) + [f"{name:<14}{text}" for name, text in facts], console)
    if as_json:
        click.echo(json.dumps([_as_mapping(plan) for plan in plans], indent=2))


def _facts(plan: Plan) -> list[tuple[str, str]]:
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
    if division := plan.checkpointing:
        kept = f"{counted(division.checkpoints, 'checkpoint')}, {counted(division.chunk, 'step')}"
        factor = f"recomputation factor {division.recompute_factor:.2f}"
        facts.append(("gradient", f"{kept} of history, {factor}"))
    if isinstance(plan.model, FileModel):
        facts += [("note", note) for note in plan.model.notes]
    return facts + [("warning", warning) for warning in plan.warnings]


def _as_mapping(plan: Plan) -> dict[str, Any]:
    return {
        "case": plan.case.to_mapping(),
        "steps": plan.steps,
        "dt_ms": plan.dt,
        "points": plan.points,
        "ranks": plan.ranks,
        "subdomain": plan.layout().shape,
        "memory_bytes": plan.memory_bytes,
        "warnings": plan.warnings,
    }
