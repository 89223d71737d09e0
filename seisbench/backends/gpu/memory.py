"""A propagator's arrays on a card, where all that is done to them goes on a queue."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from numpy.typing import NDArray

from seisbench.backends.cards.twins import DeviceMemory
from seisbench.backends.gpu.device import NativeDevice
from seisbench.backends.gpu.drivers.protocol import Event, Queue
from seisbench.errors import CannotRunError
from seisbench.record import Way
from seisbench.runtime.buffers import Ferry, Pairs
from seisbench.runtime.phases import mark


class QueuedMemory(DeviceMemory):
    """The host waits only for the copies to and from Python's own arrays."""

    def __init__(self, device: NativeDevice) -> None:
        super().__init__(device)
        self.main = device.driver.queue()
        """The queue of the steps, and of all that must keep its place among them."""
        self.beside = device.driver.queue()
        """The queue of the ferries' copies."""

    def zero(self, array: NDArray[Any]) -> None:
        if array.size:
            self.main.zero(self.address(array), array.nbytes)

    def copy(self, to: NDArray[Any], source: NDArray[Any]) -> None:
        self.main.copy(self.address(to), self.address(source), to.nbytes)

    def upload(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._copy_twins(arrays, "to_device")

    def download(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._copy_twins(arrays, "to_host")

    def ferry(self, name: str) -> Ferry:
        return _QueuedFerry(self, name)

    def release(self, array: NDArray[Any]) -> None:
        self.main.wait(self.main.mark())
        super().release(array)

    def close(self) -> None:
        with suppress(CannotRunError):  # a card that has failed has told of it already
            for queue in (self.main, self.beside):
                queue.wait(queue.mark())
        super().close()

    def queue_copies(self, queue: Queue, way: Way, pairs: Pairs) -> tuple[Event, Event]:
        """Returns the events before and after them."""
        began = queue.mark()
        for on_host, grid in pairs:
            if way == "to_host":
                queue.download(on_host, self.address(grid))
            else:
                queue.upload(self.address(grid), on_host)
        return began, queue.mark()

    def _copy_twins(self, arrays: Mapping[str, NDArray[Any]], way: Way) -> None:
        copies = []
        for name, array in arrays.items():
            if array.size:
                with mark(f"{name} {way}"):
                    events = self.queue_copies(self.main, way, [(array, array)])
                copies.append((name, array.nbytes, events))
        if copies:
            self.main.wait(events[-1])
        for name, nbytes, events in copies:
            self._ledger.count(name, way, nbytes, self.main.seconds(*events))


class _QueuedFerry(Ferry):
    lags = True

    def __init__(self, memory: QueuedMemory, name: str) -> None:
        super().__init__(memory, name)
        self._main, self._beside = memory.main, memory.beside
        self._queue_copies = memory.queue_copies
        self._released: Event = None
        self._unclaimed: Event = None
        self._trips: list[tuple[Way, int, Event, Event]] = []

    def send(self, pairs: Pairs) -> None:
        self._carry("to_host", pairs, self._main.mark())

    def fetch(self, pairs: Pairs) -> None:
        self._carry("to_device", pairs, self._released or self._main.mark())
        self.claim()

    def claim(self) -> None:
        if self._unclaimed:
            self._main.follow(self._unclaimed)
        self._released = self._unclaimed = None

    def release(self) -> None:
        self._released = self._main.mark()

    def wait(self) -> None:
        if self._trips:
            self._beside.wait(self._trips[-1][-1])
        for way, nbytes, *events in self._trips:
            seconds = self._beside.seconds(*events)
            self._memory.count_staged(self._name, way, nbytes, seconds, in_time_loop=False)
        self._trips.clear()

    def _carry(self, way: Way, pairs: Pairs, after: Event) -> None:
        self._beside.follow(after)
        with mark(f"{self._name} {way}"):
            began, ended = self._queue_copies(self._beside, way, pairs)
        self._trips.append((way, sum(grid.nbytes for _, grid in pairs), began, ended))
        self._released, self._unclaimed = None, ended
