"""The memory and the time that one case takes, though another may take turns with it."""

import re
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


class Footprint:
    """`at_start` is the process's memory before it built any of the cases that it now holds."""

    def __init__(self, at_start: int) -> None:
        self.peak_bytes = self._held_bytes = at_start
        self.wall_s = 0.0

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Put this around each stretch of the case's own work."""
        start, of_others = time.perf_counter(), resident_bytes() - self._held_bytes
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
        yield
        self.peak_bytes = max(self.peak_bytes, _peak_bytes() - of_others)
        self._held_bytes = resident_bytes() - of_others
        self.wall_s += time.perf_counter() - start


def resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)


def _peak_bytes() -> int:
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text()):
            return 1024 * int(found[1])
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
