"""Timing work that a device may do long after the host has asked for it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from seisbench.runtime.phases import add_to


class Clock:
    """The methods that are given here suit work that has ended when its call returns."""

    @contextmanager
    def timing(self, totals: dict[str, float], timer: str) -> Iterator[None]:
        """Add to a timer, by the next `settle`, for how long this block holds up the steps."""
        start = time.perf_counter()
        yield
        add_to(totals, {timer: time.perf_counter() - start})

    def settle(self) -> None:
        """Wait until all the timed work has ended, and its seconds have been added."""
