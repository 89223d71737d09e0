"""The events that time a card's work, and that keep the host from running too far ahead of it."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from seisbench.backends.gpu.drivers.protocol import Event, Queue
from seisbench.runtime.clock import Clock
from seisbench.runtime.phases import add_to

Timers = dict[str, float]
EndLap = Callable[[str], Event]
"""Ends a lap, whose seconds go to the timer of this name."""

_STRETCHES_AHEAD = 2


class Stopwatch(Clock):
    """Each lap lasts from the one before, so no time goes uncounted.

    Steps are counted off in stretches. In each, one step of every kind is timed piece by piece. The
    time of the others is shared among the timers in the same proportions.
    """

    def __init__(self, queue: Queue, steps_a_stretch: int) -> None:
        self._queue, self._steps_a_stretch = queue, steps_a_stretch
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._last_read: Event = None
        self._stretches: deque[list[tuple[Event, Callable[[float], None]]]] = deque([[]])
        self._steps = 0
        self.timed_kinds: set[Hashable] = set()
        """Those that have had a timed step in this stretch."""
        self._timed_steps: Counter[Hashable] = Counter()
        self._timed_s: dict[Hashable, Timers] = defaultdict(dict)
        self._to_share: list[tuple[Timers, Mapping[Hashable, int], float]] = []

    @contextmanager
    def timing(self, totals: Timers, timer: str) -> Iterator[None]:
        self.start()
        yield
        self._lap(lambda seconds: add_to(totals, {timer: seconds}))

    def start(self, again: bool = False) -> None:
        """With `again`, the time for which the card has been idle since the last lap is dropped."""
        if not self._last_read:
            self._last_read = self._queue.mark()
        elif again:
            self._lap(lambda _seconds: None)

    def timed_step(self, totals: Timers, kind: Hashable) -> EndLap:
        self.timed_kinds.add(kind)
        self._timed_steps[kind] += 1

        def note(timer: str, seconds: float) -> None:
            add_to(totals, {timer: seconds})
            add_to(self._timed_s[kind], {timer: seconds})

        return lambda timer: self._lap(partial(note, timer))

    def untimed_steps(self, totals: Timers, steps: Mapping[Hashable, int]) -> None:
        """End a lap, which is shared out as so many steps of each kind would be."""
        self._lap(lambda seconds: self._to_share.append((totals, steps, seconds)))

    def keep_near(self, steps: int) -> None:
        """Count these steps. The host waits once a stretch, so that Ctrl-C takes effect soon."""
        self._steps += steps
        if self._steps >= self._steps_a_stretch:
            self._steps = 0
            self.timed_kinds.clear()
            if len(self._stretches) > _STRETCHES_AHEAD:
                self._read(self._stretches.popleft())
            self._stretches.append([])

    def settle(self) -> None:
        self._read([lap for stretch in self._stretches for lap in stretch])
        for totals, steps, seconds in self._to_share:
            shares = Timers()
            for kind, count in steps.items():
                weight = count / (self._timed_steps[kind] or 1)
                add_to(shares, {timer: weight * s for timer, s in self._timed_s[kind].items()})
            whole = sum(shares.values()) or 1
            add_to(totals, {timer: seconds * share / whole for timer, share in shares.items()})
        self._start_afresh()

    def _lap(self, note: Callable[[float], None]) -> Event:
        event = self._queue.mark()
        self._stretches[-1].append((event, note))
        return event

    def _read(self, laps: list[tuple[Event, Callable[[float], None]]]) -> None:
        if laps:
            self._queue.wait(laps[-1][0])
        for event, note in laps:
            # Some OpenCL drivers time a bare event on its arrival, before earlier work has ended.
            seconds = max(self._queue.seconds(self._last_read, event), 0.0)
            note(seconds)
            self._last_read = event if seconds else self._last_read
