"""One round of halo messages between cards: its buffers, its requests, and its kernels."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seisbench.backends.cards.twins import DeviceMemory
from seisbench.backends.gpu.drivers.protocol import Driver, Event, Launch, Queue
from seisbench.backends.gpu.launching import Launchers
from seisbench.compiler.arrays import GridArray
from seisbench.compiler.exchanges import Round
from seisbench.machine.world import mpi
from seisbench.record import Way
from seisbench.runtime.domain import ABSENT, Domain
from seisbench.runtime.halos import Envelope, Parcel, RoundEnvelopes, name_of, parcels


class _Buffers(NamedTuple):
    parcel: Parcel
    on_card: int
    pinned: NDArray[Any] | None
    """None where MPI can reach the card."""


class QueuedRound:
    """One round of messages, with all its buffers and requests made before the time loop starts."""

    def __init__(
        self, messages: Round, domain: Domain, memory: DeviceMemory, driver: Driver
    ) -> None:
        self._memory, self._driver, self._name = memory, driver, name_of(messages)
        self._itemsize, comm = domain.layout.itemsize, domain.world.comm
        self._receives, self._sends = ([*map(self._buffers, p)] for p in parcels(messages, domain))
        self._requests = [
            getattr(comm, begin)(self._for_mpi(each), each.parcel.peer, each.parcel.tag)
            for begin, all_of_them in (("Recv_init", self._receives), ("Send_init", self._sends))
            for each in all_of_them
            if each.parcel.peer != ABSENT
        ]
        self.envelopes = RoundEnvelopes(*map(self._envelopes, (self._receives, self._sends)))
        self._times = 0
        self._copies: list[tuple[Way, int, Queue, Event, Event]] = []

    def moves(
        self, launchers: Launchers, queue: Queue, address: Callable[[GridArray], int], packing: bool
    ) -> list[Launch]:
        return [
            launchers.move(queue, box, address(box.array), each.on_card, packing)
            for each in (self._sends if packing else self._receives)
            for box in each.parcel.boxes
        ]

    def travel(self, queue: Queue) -> None:
        """Send what this queue has packed, and receive what it unpacks next."""
        self._stage(queue, self._sends, "to_host")
        queue.wait(queue.mark())
        if self._requests:
            mpi().Prequest.Startall(self._requests)
        self._count_staging()
        if self._requests:
            mpi().Request.Waitall(self._requests)
        self._times += 1
        self._stage(queue, self._receives, "to_device")

    def settle(self) -> int:
        """How often the round ran since the last call. Its copies must have ended."""
        self._count_staging()
        times, self._times = self._times, 0
        return times

    def close(self) -> None:
        while self._requests:
            self._requests.pop().Free()

    def _count_staging(self) -> None:
        while self._copies:
            way, nbytes, queue, *events = self._copies.pop(0)
            self._memory.count_staged(self._name, way, nbytes, queue.seconds(*events))

    def _envelopes(self, buffers: list[_Buffers]) -> tuple[Envelope, ...]:
        each = (buffer.parcel for buffer in buffers)
        return tuple(Envelope(p.peer, p.tag, p.values * self._itemsize) for p in each)

    def _stage(self, queue: Queue, buffers: list[_Buffers], way: Way) -> None:
        staged = [(each.on_card, each.pinned) for each in buffers if each.pinned is not None]
        if not staged:
            return
        start = queue.mark()
        for on_card, pinned in staged:
            if way == "to_host":
                queue.download(pinned, on_card)
            else:
                queue.upload(on_card, pinned)
        nbytes = sum(pinned.nbytes for _, pinned in staged)
        self._copies.append((way, nbytes, queue, start, queue.mark()))

    def _buffers(self, parcel: Parcel) -> _Buffers:
        twin = np.empty(parcel.values * self._itemsize, np.uint8)
        self._memory.share(twin)
        pinned = None if self._memory.reachable_by_mpi else self._driver.pinned(twin.nbytes)
        return _Buffers(parcel, self._memory.address(twin), pinned)

    def _for_mpi(self, buffers: _Buffers) -> list[Any]:
        values, place = buffers.parcel.values, buffers.pinned
        if place is None:
            place = mpi().buffer.fromaddress(buffers.on_card, values * self._itemsize)
        types = {2: mpi().UINT16_T, 4: mpi().FLOAT, 8: mpi().DOUBLE}
        return [place, values, types[self._itemsize]]
