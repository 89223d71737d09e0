"""What each shot of a survey asks of a card, counted at the driver's protocol.

Usage: python tests/device/counting.py FLAGS, which are those of `seisbench survey` on a device.
OpenCL has no graphs, so its launches are counted as CUDA and HIP would replay them.
"""

import sys
from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import partialmethod
from unittest.mock import patch

from seisbench.backends.gpu.building import Built
from seisbench.backends.gpu.drivers.opencl import OpenClDriver, OpenClQueue
from seisbench.backends.gpu.drivers.streams import Stream, StreamDriver
from seisbench.cli.group import seisbench
from seisbench.studies.survey.crew import Crew


class Counts:
    """Totals have plain names. A pair counts the launches of one kernel, or copies of one size."""

    def __init__(self):
        self.shots, self.now, self._names = [], Counter(), {}
        self._is_inside = False

    def counted(self, call, counts):
        """What one call of the protocol asks of another is not counted again."""

        def counting(*arguments):
            was_inside, self._is_inside = self._is_inside, True
            self.now.update({} if was_inside else counts)
            try:
                return call(*arguments)
            finally:
                self._is_inside = was_inside

        counting.counts = counts
        return counting

    def plain(self, real, *arguments, **counts):
        return self.counted(real, counts)(*arguments)

    def copy(self, real, owner, *arguments, way, waits):
        (array,) = (each for each in arguments if not isinstance(each, int))
        counts = {way: array.nbytes, (way, array.nbytes): 1, "copies": 1, "waits": waits}
        return self.counted(real, counts)(owner, *arguments)

    def function(self, real, built, name, *arguments):
        function = real(built, name, *arguments)
        self._names[id(function)] = name
        return function

    def launcher(self, real, queue, function, *arguments):
        self.now["planned"] += 1
        counts = {"calls": 1, "kernels": 1, ("kernel", self._names[id(function)]): 1}
        return self.counted(real(queue, function, *arguments), counts)

    def capture(self, real, queue, launches):
        graph = self.counted(real, {"captures": 1})(queue, launches)
        counts = sum((Counter(launch.counts) for launch in launches), Counter())
        replay = graph or (lambda: [launch() for launch in launches])
        return self.counted(replay, {**counts, "calls": 1})

    def shoot(self, real, *arguments):
        norms = real(*arguments)
        self.shots.append(self.now)
        self.now = Counter()
        return norms


@contextmanager
def counting():
    """The counts of a survey's first shot have all the setting up too."""
    counts = Counts()

    def spy(owner, name, count, **keywords):
        def method(*arguments, real):
            return count(real, *arguments, **keywords)

        spying = partialmethod(method, real=getattr(owner, name))
        patches.enter_context(patch.object(owner, name, spying))

    with ExitStack() as patches:
        # Snapshots leave the history one by one, as those of a large grid do.
        patches.enter_context(patch("seisbench.planning.snapshots._BYTES_A_CHUNK", 1))
        spy(Crew, "_shoot", counts.shoot)
        spy(Built, "function", counts.function)
        for driver, queue in ((OpenClDriver, OpenClQueue), (StreamDriver, Stream)):
            spy(queue, "launcher", counts.launcher)
            spy(queue, "capture", counts.capture)
            spy(queue, "mark", counts.plain, events=1)
            spy(queue, "wait", counts.plain, waits=1)
            # The driver's own calls wait for the whole card, before and after.
            for owner, waits in ((queue, 0), (driver, 2)):
                spy(owner, "upload", counts.copy, way="to_device", waits=waits)
                spy(owner, "download", counts.copy, way="to_host", waits=waits)
            spy(driver, "copy", counts.plain, waits=2)
            spy(driver, "zero", counts.plain, waits=2)
        yield counts


if __name__ == "__main__":
    with counting() as counts:
        seisbench(["survey", *sys.argv[1:]], standalone_mode=False)
    for shot in counts.shots[1:]:
        print(*(f"{name} {n}," for name, n in shot.items() if isinstance(name, str)))
