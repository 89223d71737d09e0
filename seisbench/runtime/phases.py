"""Wall time by phase, for the work that is done once."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from seisbench.runtime.marks import mark


class Phases:
    def __init__(self, announce: Callable[[str], None] = lambda _phase: None) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._announce = announce

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        self._announce(phase)
        start = time.perf_counter()
        try:
            with mark(phase):
                yield
        finally:
            self.seconds[phase] += time.perf_counter() - start


def add_to(totals: dict[str, float], more: Mapping[str, float]) -> None:
    for name, seconds in more.items():
        totals[name] = totals.get(name, 0.0) + seconds
