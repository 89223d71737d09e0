"""Setting a run beside another of the same case: tuned against reference, or an edit's original."""

import dataclasses
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from itertools import groupby
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from seisbench.case import Case
from seisbench.errors import CannotRunError
from seisbench.machine.world import World
from seisbench.measure.precision import relative_errors
from seisbench.measure.prepare import Prepared, prepare
from seisbench.measure.room import check_memory
from seisbench.measure.run import Bench, Measurement, Wanted, measure, open_bench
from seisbench.measure.samples import Samples
from seisbench.measure.verdict import QUIET, Norms, furthest_norm, worst_trace
from seisbench.planning.comparable import beside_the_reference, check_comparable
from seisbench.planning.memory import PROCESS_BYTES
from seisbench.planning.plan import Plan
from seisbench.record import TRACE_TOLERANCE, Record
from seisbench.report.progress import Announce

_NOT_IN_TURN = (
    "the variants do not fit in memory together, so one ran after the other, and any drift of the "
    "machine is in the speed-up; use a smaller grid"
)


class Disagreement(NamedTuple):
    what: str
    error: float


class Listener(Protocol):
    """Who is told of the work as it goes, and gets its results."""

    def progress(self, *plans: Plan) -> AbstractContextManager[Announce]:
        """The plans are variants of one case."""

    def add(self, measurement: Measurement) -> None: ...


def prepare_all(cases: Sequence[Case], world: World, dry_run: bool = False) -> list[Prepared]:
    """Where the cases are of both variants, each is made comparable with the other's."""
    if len({case.variant for case in cases}) == 1:
        return [prepare(case, world, dry_run=dry_run) for case in cases]
    prepared = [prepare(beside_the_reference(case), world, dry_run=dry_run) for case in cases]
    world.from_root(lambda: check_comparable([each.plan for each in prepared]))
    return prepared


def measure_all(
    prepared: Sequence[Prepared], world: World, listener: Listener, wanted: Wanted
) -> Measurement:
    """Measure each case, and a case's two variants side by side. Returns the last measurement."""

    def alone(one: Prepared, wanted: Wanted) -> Measurement:
        with listener.progress(one.plan) as announce:
            return measure(one, world, announce, wanted)

    def handed_over(measurement: Measurement) -> Measurement:
        """The fields are let go, or they would count in the next case's memory."""
        listener.add(measurement)
        return dataclasses.replace(measurement, fields={})

    def side_by_side(reference: Prepared, tuned: Prepared) -> Measurement:
        answers = dataclasses.replace(wanted, traces=True, sketches=True)
        with listener.progress(reference.plan, tuned.plan) as announce:
            results = _measure_in_turn(reference, tuned, world, announce, answers)
        base = handed_over(results.pop(0))
        new = results[0] if results else alone(tuned, answers)
        return handed_over(_over_reference(new, base, world, took_turns=bool(results)))

    for each in prepared:
        check_memory(each.plan, world)
    for _, group in groupby(prepared, lambda each: each.asked.replace(variant="tuned")):
        variants = list(group)
        named = {each.asked.variant: each for each in variants}
        if len(named) > 1:
            last = side_by_side(named["reference"], named["tuned"])
        else:
            for each in variants:
                last = handed_over(alone(each, wanted))
    return last


def _measure_in_turn(
    reference: Prepared, tuned: Prepared, world: World, announce: Announce, wanted: Wanted
) -> list[Measurement]:
    """Both variants, their repeats alternating so that a drift in the machine hits them alike.

    If they do not fit in memory together, only the reference is measured.
    """

    def announcing(variant: str) -> Announce:
        return lambda phase, seconds_left=None: announce(f"{variant}: {phase}", seconds_left)

    with ExitStack() as stack:
        may_share = _fit_on_the_host(reference.plan, tuned.plan, world)
        benches = [stack.enter_context(open_bench(reference, world, announcing("reference")))]
        if may_share and _fit_on_the_device(reference.plan, tuned.plan, benches[0], world):
            second = open_bench(tuned, world, announcing("tuned"), beside=benches[0])
            benches.append(stack.enter_context(second))
        samples = [Samples() for _ in benches]
        pairs = list(zip(benches, samples, strict=True))
        for _ in range(reference.plan.case.repeats):
            for bench, taken in pairs:
                others_s = sum(b.seconds_left(theirs) for b, theirs in pairs if b is not bench)
                bench.repeat(taken, others_s=others_s)
        return [bench.noting_speed(bench.measurement(taken, wanted)) for bench, taken in pairs]


def _over_reference(
    tuned: Measurement, reference: Measurement, world: World, took_turns: bool
) -> Measurement:
    record, disagreement = against(tuned, reference, world)
    if disagreement:
        verdict = {"status": "invalid", "reason": _why_invalid(record, disagreement)}
        record = record.model_copy(update=verdict)
    elif not took_turns:
        record = _changed(record, {}, _NOT_IN_TURN)
    return dataclasses.replace(tuned, record=record)


def against(
    new: Measurement, base: Measurement, world: World, each_norm: bool = False
) -> tuple[Record, Disagreement | None]:
    """The new record with how far the answers differ and, if they agree, its speed-up.

    Both must have their traces and sketches. With `each_norm`, even a field that is faint beside
    the others must keep its norm. Collective.
    """
    record = new.record
    if record.status != "ok" or base.record.status != "ok":
        return record, None
    of_traces = world.from_root(lambda: _of_traces(new, base))
    field, of_field = _worst_field(new, base)
    figures: dict[str, Any] = {
        name: error if error is None or math.isfinite(error) else None
        for name, error in (("trace_error", of_traces), ("field_error", of_field))
    }
    error, what = max((of_traces or 0.0, "a trace"), (of_field or 0.0, field))
    allowed = TRACE_TOLERANCE[record.case["dtype"]]
    if error > allowed:
        return _changed(record, figures), Disagreement(what, error)
    if each_norm and (norms := base.record.judged_norms):
        name, change = furthest_norm(cast(Norms, record.norms), cast(Norms, norms))
        if change > allowed * _fading(base):
            return _changed(record, figures), Disagreement(f"the norm of {name}", change)
    pairs = zip(base.record.totals_s, record.totals_s, strict=True)
    ratios = [theirs / ours for theirs, ours in pairs]
    assert record.total_s and base.record.total_s
    figures["speedup"] = base.record.total_s / record.total_s
    figures["speedup_range"] = [min(ratios), max(ratios)] if len(ratios) > 1 else None
    return _changed(record, figures), None


def _of_traces(new: Measurement, base: Measurement) -> float | None:
    """In 16 bits a faint trace is mostly rounding, so the gather is judged as a whole."""
    if not (precision := base.record.precision):
        return worst_trace(new.traces, base.traces)
    errors = {} if precision.stand_in else relative_errors(new.traces, base.traces)
    return max(errors.values(), default=None)


def _worst_field(new: Measurement, base: Measurement) -> tuple[str, float | None]:
    """The field that differs most, and its relative error.

    That is its L2 error, over the larger of its norm and a thousandth of the largest field's.
    """
    names = sorted(base.sketches.keys() & base.record.judged_norms.keys())
    if precision := base.record.precision:  # Its final wavefields are judged by their norms alone.
        names = [name for name in names if name in precision.images]
    if not names:
        return "", None
    differences = np.array([np.linalg.norm(new.sketches[n] - base.sketches[n]) for n in names])
    norms = np.array([base.record.norms[name] for name in names]) * _fading(base)
    errors = differences / np.maximum(norms, QUIET * norms.max())
    return names[errors.argmax()], float(errors.max())


def _fading(base: Measurement) -> float:
    """How much stronger the wavefield is taken to be when errors are judged.

    Waves that have left the grid leave their rounding behind. So a wavefield that has faded to
    under a thousandth of what fed it is judged as if it had not.
    """
    return max(1, QUIET / base.share_left)


def _why_invalid(record: Record, disagreement: Disagreement) -> str:
    dtype, remedy = record.case["dtype"], "run seisbench test here"
    if dtype == "float32":
        remedy = "rounding adds up in long runs, so try --dtype float64, then seisbench test"
    return (
        f"{disagreement.what} differs from the reference's by {disagreement.error:.1e}, which is "
        f"over {TRACE_TOLERANCE[dtype]:g}; {remedy}"
    )


def _changed(record: Record, figures: dict[str, Any], *warnings: str) -> Record:
    metrics = record.metrics.model_copy(update=figures)
    return record.model_copy(update={"metrics": metrics, "warnings": [*record.warnings, *warnings]})


def _fit_on_the_host(first: Plan, second: Plan, world: World) -> bool:
    more = second.memory_bytes // second.ranks - PROCESS_BYTES
    both = dataclasses.replace(first.budget, host_bytes=first.budget.host_bytes + more)
    try:
        check_memory(dataclasses.replace(first, budget=both), world)
    except CannotRunError:
        return False
    return True


def _fit_on_the_device(first: Plan, second: Plan, bench: Bench, world: World) -> bool:
    room = bench.device.room_bytes
    both = first.memory_bytes + second.memory_bytes - first.ranks * PROCESS_BYTES
    return all(world.allgather(room is None or both < room * world.size))
