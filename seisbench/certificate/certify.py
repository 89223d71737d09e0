"""Taking the certificate's steps with the kernel that is timed, and the verdict on them."""

import math
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from seisbench.certificate.comparison import Comparison, Findings
from seisbench.certificate.program import unrolled
from seisbench.certificate.seeds import Seeds
from seisbench.certificate.state import State
from seisbench.certificate.truth import Truth
from seisbench.record import Certificate
from seisbench.solver.propagator import Propagator
from seisbench.text import counted

TOLERANCE = {"float32": 1e-5, "float64": 1e-10}
"""Of a value's error, over what the value would be if none of its terms cancelled."""

_FASTER_AT_REST = 2.0
_TRIES_TO_BE_SURE = 12
_POINTS_WORTH_TIMING = 2_000_000
_MEND = "check --compiler, --cflags and any edit of the C, and run seisbench test"


@dataclass(frozen=True)
class Certified:
    certificate: Certificate
    reason: str
    """Why the run is invalid; empty if it is not."""


def certify(propagator: Propagator, longest_calls: Mapping[str, int]) -> Certified:
    """`longest_calls` has the time loops that are timed, with the most steps of one call.

    It leaves the propagator at rest. Collective, and every rank gets the same result.
    """
    start, plan, world = time.perf_counter(), propagator.plan, propagator.world
    truth = Truth(plan, propagator.medium, propagator.perturbation)
    seeds = Seeds(plan.case.dtype, plan.setting.shape[-1])
    steps = min(propagator.schedule.choices.get("time_tile", 1) + 1, *longest_calls.values())
    tolerance, reasons = TOLERANCE[plan.case.dtype], []
    error, points, samples = 0.0, 0, 0
    for loop in longest_calls:
        # The last steps, so that a table is not read at its start alone.
        with propagator.memory.unaccounted():
            own, gain = _try(propagator, loop, range(plan.steps)[-steps:], truth, seeds)
        faults = [each for each in own.differences if each.error > tolerance]
        worst = max(each.error for each in own.differences)
        by_rank = world.allgather((max(faults, default=None), worst, own.points, own.samples))
        error = max(error, *(each[1] for each in by_rank))
        points += sum(each[2] for each in by_rank)
        samples += sum(each[3] for each in by_rank)
        if failed := [(each[0], rank) for rank, each in enumerate(by_rank) if each[0]]:
            fault, rank = max(failed)
            place = f" on rank {rank}" * (world.size > 1)
            reasons.append(f"after {counted(steps, f'{loop} step')}{place}, {fault.where}")
        if gain:
            reasons.append(
                f"the {loop} kernel is {gain:.0f} times as fast on a wavefield at rest as on "
                "noise, so it skips points"
            )
    certificate = Certificate(
        error=error if math.isfinite(error) else None,
        tolerance=tolerance,
        seconds=max(world.allgather(time.perf_counter() - start)),
        loops=list(longest_calls),
        steps=steps,
        points=points,
        samples=samples,
    )
    return Certified(certificate, f"certificate failed: {reasons[0]}; {_MEND}" if reasons else "")


def _try(
    propagator: Propagator, loop: str, steps: range, truth: Truth, seeds: Seeds
) -> tuple[Findings, float | None]:
    """This rank's findings, and how much faster the kernel is at rest, if it clearly is."""
    program = unrolled(propagator.graph.loops[loop], steps)
    state = State(propagator, program, seeds)

    def seconds_from(prepare: Callable[[], None]) -> float:
        prepare()
        propagator.world.sleeping_barrier()
        timers = propagator.take_steps(loop, steps)
        computing = sum(timers[stage.name] for stage in propagator.graph.loops[loop].stages)
        return max(propagator.world.allgather(computing))

    with state.seeded_traces():
        on_noise = seconds_from(state.seed)
        state.fetch()
        if any(not tapping.port.into_grid for tapping in program.tappings):
            propagator.traces.complete()
        findings = Comparison(propagator, program, truth, seeds, state).findings
        gain = None
        if propagator.plan.points >= _POINTS_WORTH_TIMING:
            timings = (partial(seconds_from, start) for start in (state.seed, state.put_to_rest))
            gain = _gain_at_rest(on_noise, *timings)
    state.clear()
    return findings, gain


def _gain_at_rest(
    first_on_noise: float, on_noise: Callable[[], float], at_rest: Callable[[], float]
) -> float | None:
    """A kernel that skips quiet regions is right on noise too, and only its speed gives it away.

    On a busy machine any one timing may be long, so every one on noise must be.
    """
    noisy, resting = [first_on_noise], [at_rest()]
    while min(noisy) > _FASTER_AT_REST * statistics.median(resting):
        if len(noisy) == _TRIES_TO_BE_SURE:
            return min(noisy) / statistics.median(resting)
        noisy.append(on_noise())
        resting.append(at_rest())
    return None
