"""Timing the work on a queue by its events, without holding the card up."""

from collections import deque
from collections.abc import Iterable

from seisbench.backends.gpu.drivers.protocol import Event, Queue

_REPLAYED = "replayed"


class Stopwatch:
    """It starts when it is made. Each lap lasts from the one before, so no time goes uncounted."""

    def __init__(self, queue: Queue, timers: Iterable[str]) -> None:
        self._queue, self._seconds = queue, dict.fromkeys([*timers, _REPLAYED], 0.0)
        self._laps: deque[tuple[str, Event]] = deque()
        self._last_read = queue.mark()

    def lap(self, timer: str = _REPLAYED) -> Event:
        """End a lap.

        Without a timer, its time is shared among them all in proportion to their laps.
        """
        self._laps.append((timer, self._queue.mark()))
        return self._laps[-1][1]

    def keep_near(self, laps: int) -> None:
        """Wait until the card is at most so many laps behind, so that Ctrl-C takes effect soon."""
        while len(self._laps) > laps:
            timer, event = self._laps.popleft()
            self._queue.wait(event)
            self._seconds[timer] += self._queue.seconds(self._last_read, event)
            self._last_read = event

    def stop(self) -> dict[str, float]:
        self.keep_near(0)
        replayed, timed = self._seconds.pop(_REPLAYED), sum(self._seconds.values())
        return {name: s + s * replayed / (timed or 1) for name, s in self._seconds.items()}
