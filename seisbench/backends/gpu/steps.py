"""The pieces of a time step on a card. Running one puts its work on the queues."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from seisbench.backends.gpu.drivers.protocol import Launch, Queue
from seisbench.backends.gpu.halos import QueuedRound
from seisbench.backends.gpu.stopwatch import Stopwatch


@dataclass(frozen=True)
class Work:
    """Launches on the main queue."""

    timer: str
    launches: Sequence[Launch]

    def run(self, watch: Stopwatch) -> None:
        launch_all(self.launches)
        watch.lap(self.timer)


class Leg(NamedTuple):
    round: QueuedRound
    packing: Sequence[Launch]
    unpacking: Sequence[Launch]


@dataclass(frozen=True)
class Exchange:
    """A stage that reads halos. They travel while its core runs, and its rims then overtake it.

    The first leg is packed on the main queue, ahead of the core. All that follows is on the urgent
    one. So the timers of halos count only the time by which they outlast the core.
    """

    main: Queue
    urgent: Queue
    legs: Sequence[Leg]
    core: Work
    rims: Sequence[Launch]

    def run(self, watch: Stopwatch) -> None:
        for leg in self.legs:
            launch_all(leg.packing)
            if leg is self.legs[0]:
                self.urgent.follow(watch.lap("pack"))
                self.core.run(watch)
            leg.round.travel(self.urgent)
            self._catch_up(watch, "wait")
            launch_all(leg.unpacking)
            self._catch_up(watch, "unpack")
        launch_all(self.rims)
        self._catch_up(watch, self.core.timer)

    def _catch_up(self, watch: Stopwatch, timer: str) -> None:
        self.main.follow(self.urgent.mark())
        watch.lap(timer)


def launch_all(launches: Sequence[Launch]) -> None:
    for launch in launches:
        launch()
