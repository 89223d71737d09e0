"""Time loops on a card. The host plans all the steps of a call, and then runs ahead of the card."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import NDArray

from seisbench.backends.cards.twins import DeviceMemory
from seisbench.backends.gpu.device import NativeDevice
from seisbench.backends.gpu.drivers.protocol import Launch, Queue
from seisbench.backends.gpu.halos import QueuedRound
from seisbench.backends.gpu.launching import Launchers, Tiled
from seisbench.backends.gpu.steps import Piece, Stopwatch, UrgentWork, Work, launch_all
from seisbench.compiler.arrays import GridArray
from seisbench.compiler.calls import loops_of_call
from seisbench.compiler.exchanges import Compute, Finish, Round, Start, sequence
from seisbench.compiler.graph import Port, Recall, StepGraph, Swap
from seisbench.planning.plan import Plan
from seisbench.runtime.domain import Domain
from seisbench.runtime.halos import Traffic
from seisbench.runtime.time_loop import TimeLoops

_MOST_STEPS_A_BATCH = 64
_MOST_POINTS_A_BATCH = 2**31  # Ctrl-C is heard only between batches


class _Batch(NamedTuple):
    """Steps of one time loop that follow one another."""

    steps: int
    replay: Launch | None
    """All but the last step, as one launch."""
    timed: list[Piece]
    """The last step, with events between its kernels. With halos, it is every step."""
    addresses_after: NDArray[Any]


class QueuedLoops(TimeLoops):
    def __init__(
        self,
        plan: Plan,
        graph: StepGraph,
        arrays: Sequence[GridArray],
        domain: Domain,
        memory: DeviceMemory,
        device: NativeDevice,
    ) -> None:
        super().__init__(graph, arrays, domain, memory)
        self._loops, self._every, driver = graph.loops, plan.case.snapshot_every, device.driver
        self._main, self._urgent = driver.queue(), driver.queue(urgent=True)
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
        self._kernels: Mapping[str, Sequence[Tiled]] = {}
        self._batches: dict[Hashable, _Batch] = {}
        self._pieces: dict[Hashable, Piece] = {}
        self._planned_for = b""

    def bind_kernels(self, kernels: Mapping[str, Sequence[Tiled]]) -> None:
        """Give each stage its kernels, in the order of their launches."""
        self._kernels = kernels
        self._forget_plans()

    def bind_history(self, memos: Sequence[NDArray[Any]]) -> None:
        super().bind_history(memos)
        self._forget_plans()

    def close(self) -> None:
        self._forget_plans()
        while self._rounds:
            self._rounds.popitem()[1].close()

    def _take_steps(self, loop: str, steps: range, listening: bool, place: int) -> dict[str, float]:
        # Launches hold these as their arguments.
        given = b"".join([*map(bytes, self.ports.values()), self._factors.tobytes()])
        if given != self._planned_for:
            self._forget_plans()
            self._planned_for = given
        parts = list(self._parts(loop, steps))
        clocks = [self._launchers.set_clock(self._main, part.start) for _, part in parts]
        batches = [
            self._batch(name, part, place + (part.start - steps.start) // self._every, listening)
            for name, part in parts
        ]

        self._domain.world.barrier()  # or a rank's longer planning would count as another's wait
        launch_all(clocks[:1])
        watch, queued_steps, queued_laps = Stopwatch(self._main, self._timer_names), 0, 0
        for number, batch in enumerate(batches):
            if number:
                clocks[number]()
            watch.replayed_steps = batch.steps - 1 if batch.replay else 0
            if batch.replay:
                batch.replay()
                watch.lap()
            for piece in batch.timed:
                piece.run(watch)
            queued_steps += batch.steps
            queued_laps += len(batch.timed) + 1
            if queued_steps >= self._steps_a_batch:
                watch.keep_near(2 * queued_laps)
                queued_steps = queued_laps = 0
        return watch.stop()

    def _settle_rounds(self) -> Traffic:
        return Traffic({each.envelopes: each.settle() for each in self._rounds.values()})

    def _hiding_stages(self) -> set[str]:
        return self._hiding

    def _forget_plans(self) -> None:
        self._batches.clear()
        self._pieces.clear()

    def _parts(self, loop: str, steps: range) -> Iterator[tuple[str, range]]:
        """A call's batches in turn: the loop that takes each, and its steps."""
        way, size = -1 if self._loops[loop].backwards else 1, self._steps_a_batch
        left = steps[::way]
        for name, alike in itertools.groupby(loops_of_call(loop, len(steps), self._every)[::way]):
            count = len(list(alike))
            yield from ((name, left[:count][n : n + size]) for n in range(0, count, size))
            left = left[count:]

    def _batch(self, loop: str, steps: range, place: int, listening: bool) -> _Batch:
        """Plan the launches of these steps, and swap the arrays' addresses as the steps will.

        `place` is where in the history the first of them has its snapshot, if it has one.
        """
        recalls = Recall() in self._loops[loop].body
        key = loop, len(steps), listening, place * recalls, self._addresses.tobytes()
        if key not in self._batches:
            *others, last = (
                [*self._step(loop, step - steps.start, place + step - steps.start, listening)]
                for step in steps
            )
            pieces, replay = [piece for step in others for piece in step], None
            launches = [each for p in pieces if isinstance(p, Work) for each in p.launches]
            if launches and not self._rounds:
                replay, pieces = self._main.capture(launches) or partial(launch_all, launches), []
            self._batches[key] = _Batch(len(steps), replay, pieces + last, self._addresses.copy())
        self._addresses[:] = self._batches[key].addresses_after
        return self._batches[key]

    def _step(
        self, loop: str, steps_later: int, in_history: int, listening: bool
    ) -> Iterator[Piece]:
        slots, addresses = self._slots, self._addresses
        for action in self._actions[loop]:
            match action:
                case Swap():
                    levels = [slots[action.array], slots[action.array.earlier()]]
                    addresses[levels] = addresses[levels[::-1]]
                case Recall():
                    history = self._history_addresses.reshape(-1, len(self._memos))
                    addresses[[slots[memo] for memo in self._memos]] = history[in_history]
                case Port() if self.ports[action].points and (listening or action.into_grid):
                    key = action, steps_later, self._address(action.array)
                    yield self._piece(key, partial(self._port, action, steps_later))
                case Start() | Finish() | Compute():
                    work = partial(self._work, action)
                    yield self._piece((id(action), addresses.tobytes()), work)

    def _piece(self, key: Hashable, make: Callable[[], Piece]) -> Piece:
        if key not in self._pieces:
            self._pieces[key] = make()
        return self._pieces[key]

    def _port(self, port: Port, steps_later: int) -> Work:
        tables, grid = self.ports[port], self._address(port.array)
        launch = self._launchers.port(self._main, tables, grid, port.into_grid, steps_later)
        return Work("sources" if port.into_grid else "receivers", [launch])

    def _work(self, action: Start | Finish | Compute) -> Piece:
        main, urgent = self._main, self._urgent
        match action:
            case Start(beside_core=False):
                return Work("pack", self._moves(action, main), awaited_by=urgent)
            case Start():
                return UrgentWork("pack", self._moves(action, urgent), urgent)
            case Finish():
                messages = self._rounds[action.messages]
                return UrgentWork("unpack", self._moves(action, urgent), urgent, messages)
            case Compute(part="rims"):
                return UrgentWork(action.stage.name, self._stencils(action, urgent), urgent)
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
