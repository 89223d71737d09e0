"""One line a launch, with the time that the rest should take."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console

from seisbench.analysis.labels import phrase
from seisbench.record import Record
from seisbench.report.console import print_lines
from seisbench.report.progress import showing_progress
from seisbench.results.keys import shots_an_hour, speed_of
from seisbench.studies.campaign.expansion import Launch, varying_keys
from seisbench.text import amount, duration, figure, value_text


class Progress:
    def __init__(
        self,
        launches: Sequence[Launch],
        console: Console,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._console = console
        self._clock = clock
        self._keys = list(dict.fromkeys(["problem", *varying_keys(launches)]))
        self._total = len(launches)
        self._left = Counter(launch.case_key for launch in launches)
        self._seconds: dict[str, float] = {}
        self._spent_s = 0.0

    @contextmanager
    def running(self, *launches: Launch) -> Iterator[None]:
        start = self._clock()
        phase = f"running {'; '.join(map(self._label, launches))}"
        with showing_progress(self._console, spent_s=self._spent_s) as announce:
            announce(phase, self._seconds_left() if self._seconds else None)
            yield
        seconds = (self._clock() - start) / len(launches)
        self._spent_s += seconds * len(launches)
        self._seconds |= {launch.case_key: seconds for launch in launches}

    def report(self, launch: Launch, record: Record) -> None:
        result = f"{record.status}: {record.reason}"
        if rate := shots_an_hour(record):
            result = f"{amount(rate)} shots an hour"
        elif record.status == "ok":
            result = f"{figure(speed_of(record))} GPts/s"
        self._left[launch.case_key] -= 1
        left = self._left.total()
        line = f"[{self._total - left}/{self._total}] {self._label(launch)}: {result}"
        if left:
            line += f" (about {duration(self._seconds_left())} left)"
        print_lines([line], self._console)

    def _seconds_left(self) -> float:
        """A case takes what it took last time, or else what the others took on average."""
        usual = sum(self._seconds.values()) / len(self._seconds)
        return sum(self._seconds.get(key, usual) * count for key, count in self._left.items())

    def _label(self, launch: Launch) -> str:
        texts = {name: value_text(launch.value(name)) for name in self._keys}
        phrases = (phrase(name, text) for name, text in texts.items() if text)
        return launch.stamp.workload or ", ".join(phrases)
