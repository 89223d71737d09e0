"""The pieces of a time step on a card, and the events that time them.

Halos travel while a stage's core runs on the main queue. All that follows their packing is on an
urgent queue, and so overtakes the core. The timers of halos count only the time that outlasts it.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from seisbench.backends.gpu.drivers.protocol import Event, Launch, Queue
from seisbench.backends.gpu.halos import QueuedRound

_REPLAYED = "replayed"


class Stopwatch:
    """It starts when it is made. Each lap lasts from the one before, so no time goes uncounted."""

    def __init__(self, queue: Queue, timers: Iterable[str]) -> None:
        self._queue, self._seconds = queue, dict.fromkeys([*timers, _REPLAYED], 0.0)
        self._shares = self._seconds.copy()
        self._laps: deque[tuple[str, int, Event]] = deque()
        self._last_read = queue.mark()
        self.replayed_steps = 0
        """How many steps like the present one have just been replayed, without their own laps."""

    def lap(self, timer: str = _REPLAYED) -> Event:
        """End a lap.

        Without a timer, its time is shared among them all, as in the steps that are timed.
        """
        event = self._queue.mark()
        self._laps.append((timer, self.replayed_steps, event))
        return event

    def catch_up(self, urgent: Queue, timer: str) -> None:
        """End a lap once the other queue has done its work too."""
        self._queue.follow(urgent.mark())
        self.lap(timer)

    def keep_near(self, laps: int) -> None:
        """Wait until the card is at most so many laps behind, so that Ctrl-C takes effect soon."""
        while len(self._laps) > laps:
            timer, replayed_steps, event = self._laps.popleft()
            self._queue.wait(event)
            seconds = self._queue.seconds(self._last_read, event)
            self._seconds[timer] += seconds
            self._shares[timer] += replayed_steps * seconds
            self._last_read = event

    def stop(self) -> dict[str, float]:
        self.keep_near(0)
        replayed = self._seconds.pop(_REPLAYED)
        whole = sum(self._shares[name] for name in self._seconds) or 1
        return {
            name: s + replayed * self._shares[name] / whole for name, s in self._seconds.items()
        }


class Piece(Protocol):
    def run(self, watch: Stopwatch) -> None:
        """Put its work on the queues."""


@dataclass(frozen=True)
class Work:
    """Launches on the main queue."""

    timer: str
    launches: Sequence[Launch]
    awaited_by: Queue | None = None

    def run(self, watch: Stopwatch) -> None:
        launch_all(self.launches)
        ended = watch.lap(self.timer)
        if self.awaited_by:
            self.awaited_by.follow(ended)


@dataclass(frozen=True)
class UrgentWork:
    timer: str
    launches: Sequence[Launch]
    urgent: Queue
    awaits: QueuedRound | None = None
    """The messages that must travel first."""

    def run(self, watch: Stopwatch) -> None:
        if self.awaits:
            self.awaits.travel(self.urgent)
            watch.catch_up(self.urgent, "wait")
        launch_all(self.launches)
        watch.catch_up(self.urgent, self.timer)


def launch_all(launches: Sequence[Launch]) -> None:
    for launch in launches:
        launch()
