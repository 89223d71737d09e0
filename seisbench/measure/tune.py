"""Searching the tunables that need a new build, one at a time, then the schedule."""

import dataclasses
import gc
import statistics
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

from seisbench.backends.opening import open_backend
from seisbench.case import DEFAULTS, Case
from seisbench.compiler.schedule import Schedule
from seisbench.earth.noise import noise
from seisbench.errors import SeisbenchError
from seisbench.machine.cores import cpu_identity
from seisbench.machine.world import World
from seisbench.measure import provenance
from seisbench.measure.autotune import autotune, steps_a_sample
from seisbench.measure.prepare import Prepared, prepare
from seisbench.measure.remembered import Winner, remember
from seisbench.measure.room import check_memory
from seisbench.measure.run import Measurement, measure
from seisbench.measure.tournament import Entrant, Rules, Tournament, play
from seisbench.measure.verdict import ROUNDING, Norms, furthest_norm
from seisbench.planning.decomposition import topologies
from seisbench.planning.environment import for_its_grid
from seisbench.planning.inputs import input_files
from seisbench.planning.offers import is_offered
from seisbench.planning.simulation import Simulation, shortened
from seisbench.planning.survey import define_any
from seisbench.planning.variants import has_own_kernels
from seisbench.record import Machine, Record, Trial, Tuning, command_for
from seisbench.report.progress import Announce
from seisbench.runtime.phases import Phases
from seisbench.text import value_text
from seisbench.workloads.build import build_workload
from seisbench.workloads.workload import Inputs

_CHECKED_STEPS = 10
_SAMPLES = 7
# Two builds at once would double the memory, so they cannot take turns step by step. Instead, a
# rival that leads is built and timed again, as is the holder.
_RULES = Rules(rounds=3, close=1.0, fewest=0, least_gain=1.03)
_MOST_TOPOLOGIES = 6


@dataclass(frozen=True)
class Timed:
    step_s: float
    """The job's time for a step of one shot, which falls as more groups work at once."""
    norms: dict[str, float]
    """The norms after a few steps, which must be the same for any ranks and threads."""


@dataclass(frozen=True)
class _Built(Timed):
    tuning: Tuning
    schedule: Schedule
    machine: Machine


def as_given(case: Case, world: World) -> Prepared:
    """A run or a survey, with nothing that was remembered."""
    return prepare(case.replace(autotune="off"), world, define_any)


def tune(prepared: Prepared, world: World, announce: Announce) -> Measurement:
    """Remember the best that can be found for what `as_given` gave, and time a run with it."""
    case = prepared.asked.replace(autotune="max")
    announce("the defaults")
    first = time_briefly(prepared, world)
    trials = [Trial(nest="defaults", choice="as given", samples_s=[first.step_s])]
    changes: dict[str, Any] = {}

    def time_with(key: str, value: object) -> float:
        announce(f"{key} {value_text(value) or 'as it was'}")
        with world.ending_together():
            built = time_briefly(prepared, world, {**changes, key: value})
        if wrong := wrong_norm(built.norms, first.norms, prepared.asked.dtype):
            raise SeisbenchError(wrong)
        return built.step_s

    best_s = first.step_s
    for key, values in _alternatives(prepared).items():
        holder = Entrant[object](None, [best_s])
        tournament = Tournament(key, map(Entrant, values), _RULES, holder)
        play(tournament, partial(time_with, key))
        trials += tournament.trials(value_text)[1:]
        if (best := tournament.winner()) is not holder:
            changes[key] = best.value
        best_s = tournament.step_s(best)

    announce("the schedule")
    final = time_briefly(prepared, world, changes, "max")
    trials += final.tuning.trials
    defaults = time_briefly(prepared, world, level="off")
    if wrong_norm(final.norms, first.norms, prepared.asked.dtype) or defaults.step_s < final.step_s:
        final, changes = defaults, {}
    gain = defaults.step_s / final.step_s
    winner = Winner(level="tune", changes=changes, schedule=final.schedule.entries(), gain=gain)
    world.from_root(lambda: remember(prepared.tuning_key, winner, prepared.plan))

    found: dict[str, Any] = {"origin": "searched", "trials": trials}
    if case.task:
        found |= {"remembered": changes, "gain": gain}
        result = _without_a_shot(prepared, changes, final, world)
    else:
        result = measure(prepare(case, world), world, announce)
    tuning = result.record.tuning.model_copy(update=found)
    return dataclasses.replace(result, record=result.record.model_copy(update={"tuning": tuning}))


def _without_a_shot(
    prepared: Prepared, changes: Mapping[str, Any], best: _Built, world: World
) -> Measurement:
    """A survey may take days, so its record has the tuning and no speed."""
    plan = prepared.plan.changed(**changes, autotune="max")
    record = Record(
        status="skipped",
        reason="only tuned; seisbench survey with the same flags will use the result",
        warnings=list(plan.warnings),
        command=command_for(prepared.asked.replace(autotune=DEFAULTS["autotune"]), world.size),
        case=plan.case.to_mapping(),
        machine=best.machine,
        tuning=best.tuning,
        inputs=world.from_root(lambda: input_files(plan)),
    )
    return Measurement(world.broadcast(record))


def time_briefly(
    prepared: Prepared, job: World, changes: Mapping[str, Any] = {}, level: str = "basic"
) -> _Built:
    """Build the case with these changes, search its schedule at that level, and time some steps.

    All the groups of a survey do so at once, since they will share the memory's bandwidth.
    """
    gc.collect()

    def define(asked: Case) -> Simulation:
        topology = for_its_grid(asked, prepared.plan.setting.ndim)[0].topology
        return shortened(prepared.plan, _CHECKED_STEPS).tuned({**changes, "topology": topology})

    short = prepare(prepared.asked.replace(**changes, autotune="off"), job, define)
    plan = short.plan.changed(autotune=level)
    check_memory(plan, job)
    # From noise, so that in a few steps every point and every halo bears on the answer.
    inputs = Inputs(initial=noise if has_own_kernels(plan.case) else None)
    backend = open_backend(plan, job, short.placement)
    with (
        job.in_groups_of(plan.ranks) as groups,
        closing(build_workload(plan, backend, groups.own, Phases(), inputs)) as workload,
    ):
        tuning = autotune(workload, plan.case, job)
        steps = steps_a_sample(workload, job)
        samples = [
            max(job.allgather(sum(workload.trial(steps).values()))) / (steps * plan.groups)
            for _ in range(_SAMPLES)
        ]
        workload.execute()
        norms = job.broadcast(workload.field_norms() | workload.trace_norms())
        machine = provenance.machine(backend.device, workload)
        return _Built(statistics.median(samples), norms, tuning, workload.schedule, machine)


def wrong_norm(norms: Norms, expected: Norms, dtype: str) -> str | None:
    name, change = furthest_norm(norms, expected)
    return f"{name} is off by {change:.1e}" if change > ROUNDING[dtype] else None


def _alternatives(prepared: Prepared) -> dict[str, list[Any]]:
    """Other values for each tunable that the user left open, where a back end takes them."""
    plan, asked, offer = prepared.plan, prepared.asked, prepared.plan.offers[0]
    ours = has_own_kernels(plan.case)
    others = [each for each in topologies(plan.ranks, plan.setting.ndim) if each != plan.topology]
    others.sort(key=lambda sizes: sizes[-1])  # Long rows suit the vector loops.
    options: dict[str, list[Any]] = {"topology": others[:_MOST_TOPOLOGIES]}
    if plan.ranks > 1:
        options["mpi_mode"] = ["diag2", "overlap2", "full"]
    if offer.uses_host_compiler:
        options["opt"] = ["('advanced', {'cire-rotate': True})", "advanced-fsg"]
    if ours:
        options["padding"] = [1, 3]
    if offer.uses_host_compiler:
        options["cflags"] = ["-funroll-loops"]
        if "avx512f" in cpu_identity() and not (ours and "vector_bytes" in offer.choices):
            options["cflags"].append("-mprefer-vector-width=256")
    offered = {
        key: [value for value in values if is_offered(asked.replace(**{key: value}))]
        for key, values in options.items()
        if getattr(asked, key) is None
    }
    return {key: values for key, values in offered.items() if values}
