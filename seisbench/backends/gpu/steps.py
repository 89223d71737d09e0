"""The pieces of a time step on a card.

Halos travel while a stage's core runs on the main queue. All that follows their packing is on an
urgent queue, and so overtakes the core. The timers of halos count only the time that outlasts it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from seisbench.backends.gpu.drivers.protocol import Launch, Queue
from seisbench.backends.gpu.halos import QueuedRound
from seisbench.backends.gpu.stopwatch import EndLap


class Piece(Protocol):
    def run(self, end_lap: EndLap) -> None:
        """Put its work on the queues."""


@dataclass(frozen=True)
class Work:
    """Launches on the main queue."""

    timer: str
    launches: Sequence[Launch]
    awaited_by: Queue | None = None

    def run(self, end_lap: EndLap) -> None:
        launch_all(self.launches)
        ended = end_lap(self.timer)
        if self.awaited_by:
            self.awaited_by.follow(ended)


@dataclass(frozen=True)
class UrgentWork:
    timer: str
    launches: Sequence[Launch]
    main: Queue
    urgent: Queue
    awaits: QueuedRound | None = None
    """The messages that must travel first."""

    def run(self, end_lap: EndLap) -> None:
        if self.awaits:
            self.awaits.travel(self.urgent)
            self._catch_up(end_lap, "wait")
        launch_all(self.launches)
        self._catch_up(end_lap, self.timer)

    def _catch_up(self, end_lap: EndLap, timer: str) -> None:
        """End a lap once both queues have done their work."""
        self.main.follow(self.urgent.mark())
        end_lap(timer)


def launch_all(launches: Sequence[Launch]) -> None:
    for launch in launches:
        launch()
