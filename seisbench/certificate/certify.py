"""A run's certificate, from a trial of each time loop that it times."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from seisbench.certificate.boxes import (
    box_at,
    in_other_blocks,
    in_pieces,
    is_checked_whole,
    odd_rows,
    row_sums,
    sampled_boxes,
    unchanged_points,
)
from seisbench.certificate.comparison import Comparison, Findings
from seisbench.certificate.program import Program, unrolled
from seisbench.certificate.round_trip import round_trip_fault
from seisbench.certificate.state import Seeds, State
from seisbench.certificate.storage import Storage
from seisbench.certificate.truth import Truth
from seisbench.compiler.calls import loops_of_call
from seisbench.compiler.graph import Stage
from seisbench.compiler.schedule import Schedule
from seisbench.earth.model import Array, Box
from seisbench.planning.memory import CERTIFIED_STEPS
from seisbench.record import Certificate
from seisbench.text import counted
from seisbench.workloads.solver.propagator import Propagator

_REMEDY = "check --compiler, --cflags and any edit of the C, and run seisbench test"

_FASTER_AT_REST = 2.0
_TRIES_TO_BE_SURE = 12
_POINTS_WORTH_TIMING = 2_000_000

# Rounding adds up over the steps, and here nothing says how much of a value has cancelled.
_TIMES_THE_TOLERANCE = 100
# Under another schedule, a 16-bit store may round the other way. That moves a row's sum of squares
# by up to 2**-9, and such changes add up over a tile's steps, and over the points that feed a node.
_ONE_STORE_APART = 2.0**-8
_A_TILE_APART = 2.0**-5


@dataclass(frozen=True)
class Certified:
    certificate: Certificate
    reason: str
    """Why the run is invalid; empty if it is not."""


def certify(propagator: Propagator) -> Certified | None:
    """An equation that is undefined on noise gets no certificate. The propagator is left at rest.

    Collective, and every rank gets the same result.
    """
    start, plan, world = time.perf_counter(), propagator.plan, propagator.world
    truth = Truth(plan, propagator.medium, propagator.perturbation, propagator.traces.firing)
    seeds = Seeds(Storage(propagator), plan.setting.shape[-1])
    tile, longest_calls = propagator.schedule.choices["time_tile"], propagator.longest_calls
    tolerance, found, reasons = seeds.storage.tolerance, list[Findings](), []
    alone = _steps_alone(propagator)
    for loop, count in alone.items():
        steps = range(plan.steps)[-count:]  # the last steps test the offsets into the traces too
        trial = Trial(propagator, loop, steps, truth, seeds)
        with propagator.memory.unaccounted(), trial.state.seeded_traces():
            by_rank = world.allgather(trial.against_numpy(tolerance))
            gain = trial.gain_at_rest()
        trial.state.clear()
        found += by_rank
        faults = [(each.to_tell(tolerance), rank) for rank, each in enumerate(by_rank)]
        fault, rank = max(faults)
        if fault.error > tolerance:
            reasons.append(_reason(loop, count, rank, world.size, fault.where))
        if tile > 1 and loop in longest_calls:
            longest = min(tile + 1, longest_calls[loop])
            own = tile_fault(propagator, loop, range(plan.steps)[-longest:], seeds, tolerance)
            for rank, what in enumerate(world.allgather(own)):
                if what:
                    reasons.append(_reason(loop, longest, rank, world.size, what))
        if gain:
            reasons.append(
                f"stage {gain[0]} is {gain[1]:.1f} times as fast on a wavefield at rest as on "
                "noise, so it skips points"
            )
    reasons += filter(None, world.allgather(round_trip_fault(propagator, seeds, tolerance)))
    if not any(each.points for each in found):
        return None
    error = max(max(each.worst.error, each.worst_skipped.error) for each in found)
    certificate = Certificate(
        error=error if math.isfinite(error) else None,
        tolerance=tolerance,
        seconds=max(world.allgather(time.perf_counter() - start)),
        loops=list(alone),
        steps=min(tile + 1, max(longest_calls.values())),
        points=sum(each.points for each in found),
        samples=sum(each.samples for each in found),
    )
    return Certified(certificate, f"certificate failed: {reasons[0]}; {_REMEDY}" if reasons else "")


def _steps_alone(propagator: Propagator) -> dict[str, int]:
    """How many steps of each loop NumPy checks, with none of another loop among them.

    A point that one loop skips would not keep its seed if another loop updated it.
    """
    every = propagator.plan.case.snapshot_every
    found = {loop: min(CERTIFIED_STEPS, most) for loop, most in propagator.longest_calls.items()}
    if every == 1:
        return found
    between = min(CERTIFIED_STEPS, every - 1)
    return {
        "forward": found.get("forward", between),
        "record": 1,
        "reverse": 1,
        "backward": between,
    }


def _program_of(propagator: Propagator, loop: str, steps: range) -> Program:
    names = loops_of_call(loop, len(steps), propagator.plan.case.snapshot_every)
    return unrolled([propagator.lowered.loops[name] for name in names], steps)


def _reason(loop: str, steps: int, rank: int, ranks: int, fault: str) -> str:
    place = f" on rank {rank}" if ranks > 1 else ""
    return f"after {counted(steps, f'{loop} step')}{place}, {fault}"


class Trial:
    """The steps that the timed kernel takes for one time loop. Every method is collective."""

    def __init__(
        self, propagator: Propagator, loop: str, steps: range, truth: Truth, seeds: Seeds
    ) -> None:
        self._propagator, self._loop, self._steps = propagator, loop, steps
        self._truth, self._own = truth, propagator.domain.box
        self._program = _program_of(propagator, loop, steps)
        self._stages = propagator.graph.loops[loop].stages
        self.state = State(propagator, self._program, seeds)
        self._on_noise: list[Array] = []
        """Each stage's seconds, for each run of the timed schedule that started from noise."""

    def against_numpy(self, tolerance: float) -> Findings:
        propagator, program, state = self._propagator, self._program, self.state
        is_sampled = not is_checked_whole(propagator.plan.layout().shape)
        other_sums = self._sums_in_other_blocks() if is_sampled else None
        state.clear()  # so that a halo that is not exchanged is zero, and shows
        self._on_noise.append(self._take_steps(state.seed, listening=True))
        state.fetch()
        if any(not tapping.port.into_grid for tapping in program.tappings):
            propagator.traces.complete()

        block = propagator.schedule.blocks.get(self._stages[0].name)
        boxes = sampled_boxes(program, self._truth, self._own, block)
        if self._own not in boxes:
            boxes += self._suspects(other_sums, tolerance)
        comparison = Comparison(state, self._truth)
        for box in boxes:
            comparison.add_box(box)
        comparison.add_first_samples()
        return comparison.findings

    def gain_at_rest(self) -> tuple[str, float] | None:
        """A stage that is clearly faster at rest than on noise, and how many times.

        A stage that skips quiet regions is right on noise too, and only its speed gives it away.
        On a busy machine any one timing may be long, so all the timings on noise must be long.
        """
        if self._propagator.plan.points < _POINTS_WORTH_TIMING:
            return None
        telling, at_rest = np.array([not _calls_functions(stage) for stage in self._stages]), []
        while True:
            at_rest.append(self._take_steps(self.state.put_to_rest))
            typical = np.maximum(np.median(at_rest, axis=0), 1e-9)
            gains = telling * np.min(self._on_noise, axis=0) / typical
            if gains.max() < _FASTER_AT_REST:
                return None
            if len(at_rest) == _TRIES_TO_BE_SURE:
                return self._stages[gains.argmax()].name, float(gains.max())
            self._on_noise.append(self._take_steps(self.state.seed))

    def _suspects(self, other_sums: Array | None, tolerance: float) -> list[Box]:
        sums, reach = row_sums(self.state), self._program.reach
        allowed = _ONE_STORE_APART if self.state.seeds.storage.is_mixed else tolerance
        rows = odd_rows(sums, sums if other_sums is None else other_sums, self._own, allowed)
        pieces = (piece for row in rows for piece in in_pieces(row, len(row) - 1, reach))
        return [*map(box_at, unchanged_points(self.state)), *pieces]

    def _sums_in_other_blocks(self) -> Array | None:
        """Every schedule gives the same answer, so a fault of one block shows, wherever it is."""
        propagator, timed = self._propagator, self._propagator.schedule
        if timed.choices["time_tile"] > 1 or propagator.candidates().blocks_are_compiled:
            return None  # `tile_fault` does this for a time tile
        propagator.use(in_other_blocks(timed, propagator.plan.layout().shape))
        self._take_steps(self.state.seed)
        propagator.use(timed)
        self.state.fetch()
        return row_sums(self.state)

    def _take_steps(self, start: Callable[[], None], listening: bool = False) -> Array:
        """Returns each stage's seconds on its slowest rank."""
        start()
        world = self._propagator.world
        world.sleeping_barrier()
        timers = self._propagator.take_steps(self._loop, self._steps, listening)
        by_rank = world.allgather([timers[stage.name] for stage in self._stages])
        return np.array(np.max(by_rank, axis=0))


def _calls_functions(stage: Stage) -> bool:
    """The C library's functions are quicker for zero, so such a stage may be faster at rest."""
    nodes = (stage.expressions[number] for number in stage.expressions.needed(stage.roots))
    return any(len(node.operands) == 1 for node in nodes)


def tile_fault(
    propagator: Propagator, loop: str, steps: range, seeds: Seeds, tolerance: float
) -> str:
    """How a whole time tile and a step differ here from the same steps a stage at a time, or "".

    NumPy checks only two steps. With more, the points that bear on a sampled box would fill the
    grid. It leaves the propagator at rest. Collective.
    """
    timed, own = propagator.schedule, propagator.domain.box
    state = State(propagator, _program_of(propagator, loop, steps), seeds)
    heard = {each.port.trace for each in state.program.tappings if not each.port.into_grid}

    def outcome(schedule: Schedule) -> tuple[Array, dict[str, Array]]:
        propagator.use(schedule)
        state.clear()
        with state.seeded_traces():
            state.seed()
            propagator.take_steps(loop, steps)
            samples = {name: np.array([state.samples(name, n) for n in steps]) for name in heard}
        return row_sums(state), samples

    apart = timed.changed({"time_tile": 1, "fuse": 0})
    plain_sums, plain_samples = outcome(in_other_blocks(apart, propagator.plan.layout().shape))
    sums, samples = outcome(timed)
    state.clear()

    allowed, other = _TIMES_THE_TOLERANCE * tolerance, "from those that stage after stage gives"
    floor: Any = 0
    if seeds.storage.is_mixed:
        # A row whose values happen to cancel still gets the rounding of its neighbours.
        allowed, finite = _A_TILE_APART, np.nan_to_num(plain_sums, posinf=0)
        floor = allowed * finite.mean(axis=tuple(range(1, finite.ndim)), keepdims=True)
    agree = np.isclose(sums, plain_sums, allowed, floor, equal_nan=True).all(axis=0)
    if not agree.all():
        row = ", ".join(str(span[n]) for span, n in zip(own, np.argwhere(~agree)[0], strict=False))
        return f"the values of row ({row}, :) in a time tile differ {other}"
    for name, expected in sorted(plain_samples.items()):
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        if not np.allclose(samples[name], expected, 0, allowed * scale, equal_nan=True):
            return f"the samples of {name} in a time tile differ {other}"
    return ""
