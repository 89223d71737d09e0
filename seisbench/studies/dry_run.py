"""What a dry run prints. It may be planning for another machine, so a lack of room is no error."""

import dataclasses
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from seisbench.earth.acquisition import extent_of
from seisbench.errors import CannotRunError
from seisbench.machine.world import World
from seisbench.measure.remembered import RoughTime, rough_time
from seisbench.measure.room import shortages
from seisbench.planning.checkpoints import Checkpointing
from seisbench.planning.memory import free_bytes, gather_bytes
from seisbench.planning.plan import Plan
from seisbench.planning.snapshots import find_scratch
from seisbench.planning.windows import needed_boxes
from seisbench.report.console import make_console, print_lines
from seisbench.studies.campaign.config import Config
from seisbench.studies.campaign.expansion import expand
from seisbench.studies.campaign.preflight import plan_launches, print_plans
from seisbench.studies.survey import products
from seisbench.studies.survey.journal import beside
from seisbench.text import counted, figure, percent, size, value_text


class Forecast(NamedTuple):
    plan: Plan
    time: RoughTime | None
    shortages: list[str]
    """Why the case would not fit on this machine."""

    def as_mapping(self) -> dict[str, Any]:
        plan = self.plan
        return {
            "case": _case_of(plan),
            "steps": plan.steps,
            "dt_ms": plan.dt,
            "points": plan.points,
            "ranks": plan.job_ranks,
            "groups": plan.groups,
            "subdomain": plan.layout().shape,
            "memory_bytes": plan.memory_bytes,
            "shot_memory_bytes": plan.memory_bytes // plan.groups,
            "window": plan.windows.shape,
            "disk_bytes": plan.disk_bytes,
            "time_s": self.time and self.time.seconds,
            "fits_here": not self.shortages,
            "shortages": self.shortages,
            "warnings": plan.warnings,
        }


def _forecast(
    plan: Plan, world: World, nodes: int, output: str, journal: str | None = None
) -> Forecast:
    """`world` is the plan's ranks, or one process that stands for a node of them. Collective."""
    ranks_here = world.node.size if world.size > 1 else math.ceil(plan.job_ranks / nodes)
    lacking = [str(each) for each in shortages(plan, world, ranks_here)]

    def with_the_output() -> Forecast:
        try:
            _check_output(plan, beside(output), journal)
        except CannotRunError as shortage:
            lacking.append(str(shortage))
        return Forecast(plan, rough_time(plan, nodes), lacking)

    return world.from_root(with_the_output)


def dry_run(plans: Sequence[Plan], world: World, parameters: Mapping[str, Any]) -> None:
    """For `run` and `survey`, whose flags are `parameters`. Collective."""
    places = parameters["output"], parameters.get("journal")
    forecasts = [_forecast(plan, world, world.nodes, *places) for plan in plans]
    world.from_root(lambda: _print(forecasts, parameters["as_json"], parameters["picture"]))


def dry_run_campaign(campaign: Config, output: str, as_json: bool) -> None:
    planned, cases = plan_launches(campaign, expand(campaign)), []
    for number, item in enumerate(planned):
        if item.plan is None:
            cases.append({"case": item.launch.case.to_mapping(), "skipped": item.why_skipped})
        elif item.launch.stamp.launch == 0:
            found = _forecast(item.plan, World(), item.launch.nodes, output)
            cases.append(found.as_mapping())
            notes = (*(f"does not fit: {why}" for why in found.shortages), *item.plan.warnings)
            noted = dataclasses.replace(item.plan, warnings=notes)
            planned[number] = dataclasses.replace(item, plan=noted)
    print_plans(planned, make_console(stderr=as_json))
    if as_json:
        click.echo(json.dumps(cases, indent=2))


def _print(forecasts: Sequence[Forecast], as_json: bool, picture: str | None) -> None:
    if picture:
        from seisbench.studies.model_picture import save_picture

        # The cases of one command share their model, so the one with most fields shows it all.
        plans = (each.plan for each in forecasts)
        save_picture(max(plans, key=lambda plan: len(plan.equation.needs)), picture)
    console = make_console(stderr=as_json)
    for number, each in enumerate(forecasts):
        if number:
            console.line()
        print_lines([f"{name:<13} {text}" for name, text in _facts(each)], console)
    if picture:
        print_lines([f"the picture is in {picture}"], console)
    if as_json:
        click.echo(json.dumps([each.as_mapping() for each in forecasts], indent=2))


def _check_output(plan: Plan, results: Path, journal: str | None) -> None:
    case, equation = plan.case, plan.equation
    if case.task:
        needs = (Path(journal or results), products.journal_bytes(plan, _gathers(plan)))
        products.check_room([needs, (results, products.results_bytes(plan))])
        return
    saved = 0
    if case.save_traces and case.operator != "adjoint":
        saved += gather_bytes(equation, plan.receiver_count, plan.time.samples)
    if case.save_fields:
        fields = len(equation.fields()) * (2 if case.operator == "jacobian" else 1)
        if case.operator == "jacobian_adjoint":
            fields = len(equation.parameters(plan.model.read((range(1),) * plan.setting.ndim)))
        saved += fields * math.prod(plan.model.shape) * np.dtype(case.real).itemsize
    if saved:
        products.check_room([(results, saved)], "this case", "choose another -o, or save less")


def _gathers(plan: Plan) -> range:
    """The shots whose gathers a survey keeps in its journal."""
    return range(0 if plan.case.observed else plan.shots)


def _case_of(plan: Plan) -> dict[str, Any]:
    """A survey's sources are its shots."""
    return (plan.case.replace(source=None) if plan.case.task else plan.case).to_mapping()


def _facts(forecast: Forecast) -> Iterator[tuple[str, str]]:
    plan, rough, _ = forecast
    said_below = ("steps", "dt", "tn") if plan.case.steps else ("steps", "dt")
    for name, value in _case_of(plan).items():
        if value is not None and name not in said_below:
            yield name, value_text(value)
    yield "grid", f"{value_text(plan.setting.shape)}, {counted(plan.points, 'point')}"
    yield "subdomains", f"{plan.ranks:,} of at most {value_text(plan.layout().shape)}"
    samples = f"{counted(plan.time.samples, 'sample')}, {plan.time.sample_interval:.4g} ms apart"
    yield "traces", f"{plan.receiver_count:,} of {samples}"
    early = f", of which {plan.time.lead:,} come before time 0" if plan.time.lead else ""
    yield "steps", f"{plan.steps:,} of {plan.dt:.4g} ms" + early
    yield "peak memory", f"about {size(plan.memory_bytes)}; this node has {size(free_bytes())} free"
    if rough:
        earlier = f"{figure(rough.gpts_per_s)} GPts/s of a run on {counted(rough.points, 'point')}"
        yield "time", f"about {figure(rough.seconds, 2)} s a repeat, at the {earlier}"
    if plan.case.task:
        yield "groups", f"{plan.groups:,} of {counted(plan.ranks, 'rank')}"
        yield from _window_facts(plan)
        yield "a shot", f"takes about {size(plan.memory_bytes // plan.groups)} of memory"
        yield "journal", f"about {size(products.journal_bytes(plan, _gathers(plan)))} on disk"
    if division := plan.checkpointing:
        yield from _gradient_facts(plan, division)
    if plan.files:
        yield from (("note", note) for note in plan.files.notes)
    yield from (("warning", warning) for warning in plan.warnings)
    yield from (("does not fit", why) for why in forecast.shortages)


def _window_facts(plan: Plan) -> Iterator[tuple[str, str]]:
    if plan.case.aperture is None:
        return
    shape, (_, needed) = plan.windows.shape, needed_boxes(plan, plan.whole_geometry)
    metres = " x ".join(f"{length:g}" for length in extent_of(shape, plan.setting.spacing))
    share = math.prod(shape) / math.prod(plan.model.shape)
    yield "windows", f"{value_text(shape)} points, {metres} m, {percent(share)} of the model"
    if (needed != shape).any():
        smallest = value_text(needed[needed.prod(axis=1).argmin()].tolist())
        mean = percent(needed.prod(axis=1).mean() / math.prod(shape))
        yield "", f"all have that size; shots need {mean} of it on average, the least {smallest}"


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
