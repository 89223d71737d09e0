"""A survey's record and its figures, from its bench and the tallies of all its launches."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from seisbench.certificate.certify import Certified
from seisbench.measure.advice import cache_advice
from seisbench.measure.precision import precision_fault
from seisbench.measure.prepare import Prepared
from seisbench.measure.provenance import fitted_weights
from seisbench.measure.run import Bench
from seisbench.measure.verdict import compression_fault
from seisbench.planning.plan import Plan
from seisbench.record import InputFile, Metrics, Record, Survey, command_for
from seisbench.runtime.phases import add_to
from seisbench.studies.survey.journal import FinishedShot, Launch, Tally
from seisbench.text import counted

_HOUR_S = 3600.0
_MUCH_IDLING = 0.15


@dataclass(frozen=True)
class Ending:
    """What only the launch that ends the survey knows."""

    launch: Launch
    shots_s: float
    """The time until the last group had finished its shots."""
    sum_s: float
    watts: float | None
    """What all its nodes were measured to draw meanwhile."""


def survey_record(
    prepared: Prepared,
    bench: Bench,
    tallies: Sequence[Tally],
    ending: Ending,
    norms: Mapping[str, float],
    inputs: Mapping[str, InputFile],
    gathers_sha256: str | None,
    began: float,
) -> Record:
    """`began` is when the launch started to build. Collective over the job."""
    plan, job = prepared.plan, bench.device.team.job
    survey = survey_figures(plan, tallies, ending)
    metrics = survey_metrics(plan, survey, ending.watts if survey.energy_is_measured else None)
    metrics, machine = bench.described(metrics, time.perf_counter() - began)

    certified = [each for each in job.allgather(bench.certified) if each]
    worst = max(certified, key=_how_wrong, default=None)
    faults = [worst.reason] if worst else []
    faults += [tally.fault for tally in tallies]
    faults += [
        f"the sum over the shots, {name}, is not finite; use --dtype float64"
        for name, norm in norms.items()
        if not math.isfinite(norm)
    ]
    faults += [compression_fault(tally.gradient) for tally in tallies]
    faults.append(precision_fault(bench.precision))
    reason = next(filter(None, faults), "")
    gradient = next((tally.gradient for tally in reversed(tallies) if tally.gradient), None)
    warnings = [
        *bench.warnings(),
        *cache_advice(plan, metrics, machine),
        *survey_advice(survey, tallies, ending.launch),
    ]
    has_files = all(each.path for each in inputs.values())  # no command line can give arrays
    record = Record(
        status="invalid" if reason else "ok",
        reason=reason,
        warnings=warnings,
        checked=bench.checked(worst),
        command=command_for(prepared.asked, job.size) if has_files else "",
        case=plan.case.to_mapping(),
        metrics=metrics,
        samples_s=[survey.wall_s],
        norms={name: norm if math.isfinite(norm) else None for name, norm in norms.items()},
        machine=machine,
        phases_s=dict(bench.phases.seconds),
        sections_s=mean_sections(tallies),
        tuning=bench.tuning,
        inputs=dict(inputs),
        gradient=gradient and gradient.model_copy(update={"totals_s": [survey.wall_s]}),
        survey=survey.model_copy(update={"gathers_sha256": gathers_sha256}),
        certificate=worst.certificate if worst else None,
        precision=bench.precision,
        fitted_weights=fitted_weights(plan),
        calibration=bench.calibration(),
    )
    return job.broadcast(record)


def survey_metrics(plan: Plan, survey: Survey, watts: float | None) -> Metrics:
    rate = plan.points * plan.steps * len(plan.firings) * survey.shots / survey.wall_s / 1e9
    return Metrics(
        steps=plan.steps,
        dt_ms=plan.dt,
        points=plan.points,
        time_s=survey.wall_s,
        total_s=survey.wall_s,
        gpts_per_s=rate,
        total_gpts_per_s=rate,
        energy_nj_per_point=watts and watts / rate,
    )


def _how_wrong(certified: Certified) -> tuple[bool, float]:
    error = certified.certificate.error
    return bool(certified.reason), math.inf if error is None else error


def finished_shots(tallies: Sequence[Tally]) -> list[FinishedShot]:
    return sorted((shot for tally in tallies for shot in tally.shots), key=lambda s: s.number)


def trace_squares(tallies: Sequence[Tally]) -> dict[str, float]:
    """Each kind of trace's sum of squares, added in shot order whichever group ran the shots."""
    totals: dict[str, float] = {}
    for shot in finished_shots(tallies):
        add_to(totals, shot.squares)
    return totals


def mean_sections(tallies: Sequence[Tally]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for tally in tallies:
        add_to(totals, {name: s / tally.launch.groups for name, s in tally.sections_s.items()})
    return totals


def survey_figures(plan: Plan, tallies: Sequence[Tally], ending: Ending) -> Survey:
    """A killed launch counts until the last shot that it finished, with all of its nodes."""
    case = plan.case
    walls_s: dict[Launch, float] = defaultdict(float)
    time_s: dict[str, float] = {}
    for tally in tallies:
        walls_s[tally.launch] = max(walls_s[tally.launch], tally.elapsed_s)
    last = ending.launch
    walls_s[last] = ending.shots_s
    lost = dict(walls_s)
    for tally in tallies:
        parts = {**tally.time_s, "other": tally.elapsed_s - sum(tally.time_s.values())}
        add_to(time_s, {name: seconds / tally.launch.groups for name, seconds in parts.items()})
        lost[tally.launch] -= tally.elapsed_s / tally.launch.groups
    time_s |= {"idle": lost.pop(last), "interrupted": sum(lost.values()), "sum": ending.sum_s}
    walls_s[last] += ending.sum_s

    shots, wall_s = finished_shots(tallies), sum(walls_s.values())
    resumed = sum(len(tally.shots) for tally in tallies if tally.launch != last)
    node_hours = sum(launch.nodes * wall for launch, wall in walls_s.items()) / _HOUR_S
    each = node_hours / len(shots)
    # A launch that had only the sum left to do says nothing of what a shot draws.
    measured = ending.watts / last.nodes if ending.watts and resumed < len(shots) else None
    watts = measured or case.watts
    kwh = each * watts / 1e3 if watts else None
    total = case.total_shots or (len(shots) if case.watts or case.price else None)
    # The wait for the last shots and the final sum come once, however long the survey.
    busy = sum(t.launch.nodes * t.elapsed_s / t.launch.groups for t in tallies) / _HOUR_S
    projected = total and node_hours + (total / len(shots) - 1) * busy
    misfit = sum(trace_squares(tallies).values()) / 2
    return Survey.model_validate(
        {
            "task": case.task,
            "shots": len(shots),
            "groups": last.groups,
            "wall_s": wall_s,
            "shots_per_hour": len(shots) / wall_s * _HOUR_S,
            "node_hours_per_shot": each,
            "misfit": misfit if case.task != "model" and math.isfinite(misfit) else None,
            "resumed_shots": resumed,
            "time_s": {name: seconds for name, seconds in time_s.items() if seconds > 0},
            "shots_s": [shot.seconds for shot in shots],
            "shots_by_group": [len(tally.shots) for tally in tallies if tally.launch == last],
            "kwh_per_shot": kwh,
            "energy_is_measured": bool(measured),
            "total_shots": total,
            "total_node_hours": projected,
            "total_kwh": projected and watts and projected * watts / 1e3,
            "total_cost": projected and case.price and projected * case.price,
            "projected_from": _sample_in_words(plan) if total else "",
            "window": plan.windows.shape if case.aperture is not None else None,
        }
    )


def _sample_in_words(plan: Plan) -> str:
    own, whole = (each.receiver_counts() for each in (plan.geometry, plan.whole_geometry))
    words = f"the mean time of {counted(len(own), 'shot')} with {own.mean():,.0f} receivers"
    if len(whole) > len(own):
        words += f", from even stretches of the survey's {len(whole):,} with {whole.mean():,.0f}"
    if plan.windows.move:
        words += ", all in windows of one size"
    return words + "; the wait for the last shots and the final sum count once"


def survey_advice(survey: Survey, tallies: Sequence[Tally], last: Launch) -> Iterator[str]:
    if others := [tally for tally in tallies if tally.launch.hardware != last.hardware]:
        shots = counted(sum(len(tally.shots) for tally in others), "shot")
        before = ", or ".join(dict.fromkeys(tally.launch.hardware for tally in others))
        yield (
            f"{shots} ran before on {before}, so the figures are a mix; for those of "
            f"{last.hardware}, run the survey again"
        )
    idle = survey.time_s.get("idle", 0.0) / survey.wall_s
    if idle > _MUCH_IDLING and 1 < survey.groups <= survey.shots:
        yield (
            f"groups waited for the last shots for {idle:.0%} of the time, which a long survey "
            "would not; raise --shots"
        )
    if survey.task == "model" and not any(trace_squares(tallies).values()):
        yield "the receivers heard nothing; run for longer"
    if survey.misfit == 0:
        yield (
            "the model already explains the data, or a --mute leaves none, so there is nothing to "
            "image; use a model with contrasts and --smooth, and a --tn in which echoes return"
        )
