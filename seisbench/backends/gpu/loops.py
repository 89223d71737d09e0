"""Time loops on a card. The host plans a batch of steps once, and runs ahead of the card."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import NDArray

from seisbench.backends.gpu.device import NativeDevice
from seisbench.backends.gpu.drivers.protocol import Launch, Queue
from seisbench.backends.gpu.halos import QueuedRound
from seisbench.backends.gpu.launching import Launchers, PortShape, Tiled
from seisbench.backends.gpu.memory import QueuedMemory
from seisbench.backends.gpu.steps import Piece, UrgentWork, Work, launch_all
from seisbench.backends.gpu.stopwatch import Stopwatch, Timers
from seisbench.compiler.arrays import GridArray
from seisbench.compiler.calls import BETWEEN_SNAPSHOTS, loops_of_call
from seisbench.compiler.exchanges import Compute, Finish, Round, Start, sequence
from seisbench.compiler.graph import Port, Recall, StepGraph, Swap
from seisbench.planning.plan import Plan
from seisbench.runtime.domain import Domain
from seisbench.runtime.halos import Traffic
from seisbench.runtime.phases import mark
from seisbench.runtime.time_loop import TimeLoops

_MOST_STEPS_A_BATCH = 64
_MOST_POINTS_A_BATCH = 2**31  # Ctrl-C is heard only between batches


class _Kind(NamedTuple):
    """Steps of one kind have the same pieces."""

    loop: str
    listening: bool


class _Step(NamedTuple):
    kind: _Kind
    after_clock: int
    """How many steps later it is than the one that the clock was set to."""
    in_history: int


class _Replay(NamedTuple):
    """Steps that are one launch."""

    launch: Launch
    kinds: Counter[Hashable]


class _Timed(NamedTuple):
    """A step with events between its pieces."""

    pieces: list[Piece]
    kind: _Kind


class _Batch(NamedTuple):
    """Steps that count from one setting of the clock. It starts with a replay, if only of none."""

    parts: list[_Replay | _Timed]
    addresses_after: NDArray[Any]


@dataclass
class _Plans:
    """What has been planned for the calls of one time loop."""

    ports: dict[Port, PortShape]
    factors: bytes
    """These and the ports are arguments of its launches."""
    batches: dict[Hashable, _Batch] = field(default_factory=dict)
    pieces: dict[Hashable, Piece] = field(default_factory=dict)


class QueuedLoops(TimeLoops):
    def __init__(
        self,
        plan: Plan,
        graph: StepGraph,
        arrays: Sequence[GridArray],
        domain: Domain,
        memory: QueuedMemory,
        device: NativeDevice,
    ) -> None:
        super().__init__(graph, arrays, domain, memory)
        self._loops, self._every, driver = graph.loops, plan.case.snapshot_every, device.driver
        self._main, self._urgent = memory.main, driver.queue(urgent=True)
        primitives = device.primitives(plan.case.dtype, domain.world)
        self._launchers = Launchers(plan, domain, memory, primitives)
        mpi_mode = plan.case.mpi_mode or "basic"
        self._actions = {
            name: list(sequence(loop, domain.split_axes, mpi_mode, always_overlap=True))
            for name, loop in graph.loops.items()
        }
        every = [action for actions in self._actions.values() for action in actions]
        self._rounds: dict[Round, QueuedRound] = {
            messages: QueuedRound(messages, domain, memory, driver)
            for messages in dict.fromkeys(a.messages for a in every if isinstance(a, Start))
        }
        self._hiding = {a.stage.name for a in every if isinstance(a, Compute) and a.part == "core"}
        # Even, so that a batch leaves the wavefields' levels where it found them, and serves again.
        most = min(_MOST_POINTS_A_BATCH // math.prod(domain.extent), _MOST_STEPS_A_BATCH)
        self._steps_a_batch = max(most // 2, 1) * 2
        self.clock = self._watch = Stopwatch(self._main, self._steps_a_batch)
        self._kernels: Mapping[str, Sequence[Tiled]] = {}
        self._slots_used: dict[str, list[int]] = {}
        self._plans: dict[str, _Plans] = {}
        self._shapes: dict[Port, tuple[bytes, PortShape]] = {}
        """Each with the tables that it was made from."""

    def bind_kernels(self, kernels: Mapping[str, Sequence[Tiled]]) -> None:
        """Give each stage its kernels, in the order of their launches."""
        self._kernels = kernels
        self._slots_used = {
            stage: [self._slots[array] for tiled in each for array in tiled.kernel.arrays]
            for stage, each in kernels.items()
        }
        self._plans.clear()

    def bind(self, array: GridArray, buffer: NDArray[Any]) -> None:
        super().bind(array, buffer)
        self._first_addresses = self._addresses.copy()

    def rewind(self) -> None:
        """An odd number of steps leaves the levels swapped, and then no plan would serve again."""
        self._addresses[:] = self._first_addresses

    def bind_history(self, memos: Sequence[NDArray[Any]]) -> None:
        super().bind_history(memos)
        self._plans.clear()

    def sum_of_squares(self, wavefield: NDArray[Any]) -> float:
        return self._launchers.sum_of_squares(self._main, self._memory.address(wavefield))

    def queue_steps(
        self, totals: Timers, loop: str, steps: range, listening: bool, place: int
    ) -> None:
        if self._rounds or self.network:  # the host has a hand in every step anyway
            super().queue_steps(totals, loop, steps, listening, place)
        else:
            with mark(f"time loop: {loop}"):
                self._queue(totals, loop, steps, listening, place)

    def close(self) -> None:
        self._plans.clear()
        while self._rounds:
            self._rounds.popitem()[1].close()

    def _take_steps(self, loop: str, steps: range, listening: bool, place: int) -> Timers:
        timers = Timers()
        self._watch.settle()
        self._queue(timers, loop, steps, listening, place)
        self._watch.settle()
        return timers

    def _settle_rounds(self) -> Traffic:
        return Traffic({each.envelopes: each.settle() for each in self._rounds.values()})

    def _hiding_stages(self) -> set[str]:
        return self._hiding

    def _queue(self, totals: Timers, loop: str, steps: range, listening: bool, place: int) -> None:
        """Each batch is planned while the card runs those before it, unless there are halos."""
        watch, plans = self._watch, self._plans_for(loop)
        for timer in self._timer_names:
            totals.setdefault(timer, 0.0)
        batches = self._batches(plans, loop, steps, listening, place)
        if self._rounds:
            batches = iter(list(batches))
            # Or one rank's planning and zeroing would count as another's wait.
            self._main.wait(self._main.mark())
            self._domain.world.barrier()
        for some, batch, is_new in batches:
            set_clock = self._launchers.set_clock(self._main, some.start)
            watch.start(again=is_new and not self._rounds)  # planning is not timed
            set_clock()
            for part in batch.parts:
                if isinstance(part, _Replay):
                    part.launch()
                    watch.untimed_steps(totals, part.kinds)
                else:
                    end_lap = watch.timed_step(totals, part.kind)
                    for piece in part.pieces:
                        piece.run(end_lap)
            watch.keep_near(len(some))

    def _plans_for(self, called: str) -> _Plans:
        """They last until a shot outgrows a table, or changes a factor that their kernels read."""
        names = {called, BETWEEN_SNAPSHOTS.get(called, called)}
        loops = [self._loops[name] for name in names if name in self._loops]
        used = (item for loop in loops for item in loop.body if isinstance(item, Port))
        ports = {port: self._shape_of(port) for port in used if self.ports[port].points}
        tiled = (each for loop in loops for s in loop.stages for each in self._kernels[s.name])
        read = sorted({number for each in tiled for number in each.kernel.factors.values()})
        factors, plans = self._factors[read].tobytes(), self._plans.get(called)
        if not plans or (plans.ports, plans.factors) != (ports, factors):
            plans = self._plans[called] = _Plans(ports, factors)
        return plans

    def _shape_of(self, port: Port) -> PortShape:
        tables = self.ports[port]
        if port not in self._shapes or self._shapes[port][0] != bytes(tables):
            self._shapes[port] = bytes(tables), self._launchers.shape_of(port, tables)
        return self._shapes[port][1]

    def _batches(
        self, plans: _Plans, loop: str, steps: range, listening: bool, place: int
    ) -> Iterator[tuple[range, _Batch, bool]]:
        """A call's batches in turn, each with its steps, and whether it had to be planned."""
        way, size = -1 if self._loops[loop].backwards else 1, self._steps_a_batch
        kinds = [_Kind(name, listening) for name in loops_of_call(loop, len(steps), self._every)]
        recalls = Recall() in self._loops[loop].body
        for first in range(0, len(steps), size)[::way]:
            numbers = range(len(steps))[first : first + size][::way]
            batch_of = tuple(
                _Step(kinds[n], n - first, (place + n // self._every) * recalls) for n in numbers
            )
            to_time = frozenset({each.kind for each in batch_of} - self._watch.timed_kinds)
            key = batch_of, to_time, self._addresses.tobytes()
            if is_new := key not in plans.batches:
                plans.batches[key] = self._plan(plans, batch_of, to_time)
            self._addresses[:] = plans.batches[key].addresses_after
            yield steps[first : first + size], plans.batches[key], is_new

    def _plan(self, plans: _Plans, steps: Sequence[_Step], to_time: Set[_Kind]) -> _Batch:
        """The last step of each of those kinds is timed. With halos, every step is."""
        last = {step.kind: step for step in steps if step.kind in to_time}.values()
        parts: list[_Replay | _Timed] = []
        for is_timed, run in itertools.groupby(steps, lambda s: bool(self._rounds) or s in last):
            planned = [_Timed([*self._pieces(plans, step)], step.kind) for step in run]
            parts += planned if is_timed else [self._replay(planned)]
        if isinstance(parts[0], _Timed):
            # The card may be waiting for the host, which is no one piece's fault.
            parts.insert(0, _Replay(lambda: None, Counter(step.kind for step in steps)))
        return _Batch(parts, self._addresses.copy())

    def _replay(self, steps: Sequence[_Timed]) -> _Replay:
        pieces = (piece for step in steps for piece in step.pieces if isinstance(piece, Work))
        launches = [launch for piece in pieces for launch in piece.launches]
        graph = self._main.capture(launches) if launches else None
        return _Replay(graph or partial(launch_all, launches), Counter(s.kind for s in steps))

    def _pieces(self, plans: _Plans, step: _Step) -> Iterator[Piece]:
        """It swaps the arrays' addresses as the step will."""

        def piece(key: Hashable, make: Callable[[], Piece]) -> Piece:
            return plans.pieces.get(key) or plans.pieces.setdefault(key, make())

        slots, addresses = self._slots, self._addresses
        recalled: list[int] = []
        for action in self._actions[step.kind.loop]:
            match action:
                case Swap():
                    levels = [slots[action.array], slots[action.array.earlier()]]
                    addresses[levels] = addresses[levels[::-1]]
                case Recall():
                    recalled = [slots[memo] for memo in self._memos]
                    history = self._history_addresses.reshape(-1, len(recalled))
                    addresses[recalled] = history[step.in_history]
                case Port() if action in plans.ports and (step.kind.listening or action.into_grid):
                    key = id(action), step.after_clock, self._address(action.array)
                    yield piece(key, partial(self._port, action, plans.ports[action], step))
                case Compute():
                    used = addresses[self._slots_used[action.stage.name]]
                    yield piece((id(action), used.tobytes()), partial(self._work, action))
                case Start() | Finish():
                    yield piece((id(action), addresses.tobytes()), partial(self._work, action))
        addresses[recalled] = 0  # or later steps would differ by a snapshot that they do not use

    def _port(self, port: Port, shape: PortShape, step: _Step) -> Work:
        grid = self._address(port.array)
        launch = self._launchers.port(self._main, shape, grid, port.into_grid, step.after_clock)
        return Work("sources" if port.into_grid else "receivers", [launch])

    def _work(self, action: Start | Finish | Compute) -> Piece:
        main, urgent = self._main, self._urgent
        match action:
            case Start(beside_core=False):
                return Work("pack", self._moves(action, main), awaited_by=urgent)
            case Start():
                return UrgentWork("pack", self._moves(action, urgent), main, urgent)
            case Finish():
                messages = self._rounds[action.messages]
                return UrgentWork("unpack", self._moves(action, urgent), main, urgent, messages)
            case Compute(part="rims"):
                return UrgentWork(action.stage.name, self._stencils(action, urgent), main, urgent)
            case Compute():
                return Work(action.stage.name, self._stencils(action, main))

    def _moves(self, action: Start | Finish, queue: Queue) -> list[Launch]:
        packing = isinstance(action, Start)
        return self._rounds[action.messages].moves(self._launchers, queue, self._address, packing)

    def _stencils(self, action: Compute, queue: Queue) -> list[Launch]:
        return [
            self._launchers.stencil(queue, tiled, box, self._address, self._factors)
            for tiled in self._kernels[action.stage.name]
            for box in self._domain.boxes(tiled.kernel.stage.region, action.part)
        ]

    def _address(self, array: GridArray) -> int:
        return int(self._addresses[self._slots[array]])
