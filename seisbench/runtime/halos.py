"""Halo messages as one rank packs, sends and counts them, with `c/halos.c`."""

import ctypes
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seisbench.compiler.arrays import GridArray
from seisbench.compiler.exchanges import Message, Piece, Round, Side
from seisbench.compiler.expressions import opposite
from seisbench.compiler.time_tiles import width_of
from seisbench.earth.model import Box
from seisbench.errors import UnsupportedError
from seisbench.machine.world import LARGEST_COUNT, mpi
from seisbench.planning.axes import Triple, X, Y, Z, in_3d
from seisbench.runtime.buffers import Memory
from seisbench.runtime.domain import Domain, overlap
from seisbench.runtime.structs import CMessage, CPiece, CRound, Holder, c_array
from seisbench.text import size


class Envelope(NamedTuple):
    peer: int
    tag: int
    nbytes: int


@dataclass(frozen=True, eq=False)
class RoundEnvelopes:
    """The messages of one round.

    Instances are compared by identity, since two rounds that look alike on one rank may differ on
    another.
    """

    receives: tuple[Envelope, ...]
    sends: tuple[Envelope, ...]


Traffic = Counter[RoundEnvelopes]
"""How often each round was made. Every rank has the same rounds, in the same order."""

NetworkModel = Callable[[Traffic, float], float]
"""Gives the seconds that messages to absent ranks would add.

It takes the traffic, and the seconds of computation that could hide it.
"""


def sent(traffic: Traffic, to: Callable[[int], bool] = lambda _peer: True) -> tuple[int, int]:
    """The messages and the bytes that went to these peers."""
    sizes = [(n, each.nbytes) for r, n in traffic.items() for each in r.sends if to(each.peer)]
    return sum(times for times, _ in sizes), sum(times * nbytes for times, nbytes in sizes)


class PackedBox(NamedTuple):
    array: GridArray
    size: tuple[int, ...]
    strides: tuple[int, ...]
    """The array's strides along x and y."""
    start: int
    """Where the box starts in the array, in values."""
    packed: int
    """Where it starts in the parcel."""


@dataclass(frozen=True)
class Parcel:
    side: Side
    peer: int
    tag: int
    boxes: list[PackedBox]
    values: int


def parcels(messages: Round, domain: Domain) -> tuple[list[Parcel], list[Parcel]]:
    """The parcels that this rank receives, and those that it sends."""
    receives = [
        _parcel(message, Piece.halo, sender, domain)
        for message in messages
        if (sender := domain.neighbour(message.side)) is not None
    ]
    sends = [
        _parcel(message, Piece.rim, receiver, domain)
        for message in messages
        if (receiver := domain.neighbour(opposite(message.side))) is not None
    ]
    return [each for each in receives if each.boxes], [each for each in sends if each.boxes]


def name_of(messages: Round) -> str:
    """What the record calls this round's copies between the host and a device."""
    arrays = sorted({str(piece.array) for message in messages for piece in message.pieces})
    return f"halo of {' and '.join(arrays)}"


def check_countable(nbytes: int, itemsize: int = 4) -> None:
    """A message is counted in values."""
    if nbytes > (most := min(itemsize, 4) * LARGEST_COUNT):
        raise UnsupportedError(
            f"a halo message would take {size(nbytes)}, and the limit is {size(most)}",
            "use a --topology that splits the other axes too",
        )


def _parcel(
    message: Message,
    points: Callable[[Piece, Side, Triple], tuple[range, ...]],
    peer: int,
    domain: Domain,
) -> Parcel:
    boxes, values = [], 0
    for piece in message.pieces:
        # A deep face carries its edges, which are shallow where the grid ends.
        held: Box = in_3d(domain.layout.held, range(1))
        if piece.array.is_slab:
            held = domain.own_part_of(piece.array.region, in_3d(domain.layout.margins, (0, 0)))
        if not all(box := overlap(points(piece, message.side, domain.extent), held)):
            continue
        storage = domain.storage(piece.array.region)
        strides = storage.layout.kernel_strides
        start = storage.origin + int(np.dot([span.start for span in box], strides))
        # An image among 16-bit arrays travels as one whose rows are twice as long.
        width = width_of(piece.array, domain.dtype)
        extent = (len(box[X]), len(box[Y]), width * len(box[Z]))
        steps = (width * strides[X], width * strides[Y])
        boxes.append(PackedBox(piece.array, extent, steps, width * start, values))
        values += math.prod(extent)
    check_countable(values * domain.layout.itemsize, domain.layout.itemsize)
    tag = int(np.ravel_multi_index(tuple(np.add(message.side, 1)), (3, 3, 3)))
    return Parcel(message.side, peer, tag, boxes, values)


class OpenRound:
    """One round of messages, with all its buffers and requests made before the time loop starts.

    The rounds of a time tile share one buffer, `room`, in which they take turns to pack one array
    each. Their faces along x are whole planes, which are sent straight from the array.
    """

    def __init__(
        self,
        messages: Round,
        domain: Domain,
        slots: Mapping[GridArray, int],
        memory: Memory,
        runtime: ctypes.CDLL,
        room: NDArray[np.uint8] | None = None,
    ) -> None:
        self._domain, self._slots, self._memory, self._runtime = domain, slots, memory, runtime
        self._hold, self._room = Holder(), room
        self._buffers: list[NDArray[np.uint8]] = []
        self._receives, self._sends = ([*map(self._message, p)] for p in parcels(messages, domain))
        self._name = name_of(messages)
        self.envelopes = RoundEnvelopes(*map(_envelopes, (self._receives, self._sends)))

        both = [*self._receives, *self._sends]
        self.struct = CRound(
            self._hold(c_array(CMessage, both)),
            self._hold(ctypes.create_string_buffer(len(both) * runtime.request_bytes())),
            self._hold(ctypes.create_string_buffer(len(both) * runtime.status_bytes())),
            mpi()._addressof(domain.world.comm or mpi().COMM_SELF) if runtime.has_mpi() else None,
            len(self._receives),
            len(self._sends),
        )
        runtime.open_round(ctypes.byref(self.struct))

    def settle(self) -> int:
        """How often the round ran since the last call. Its copies through the host are recorded."""
        done, count = self.struct, self._memory.count_staged
        if done.times and (nbytes := sum(m.bytes for m in self._sends if m.staged)):
            count(self._name, "to_host", done.times * nbytes, done.to_host_s)
        if done.times and (nbytes := sum(m.bytes for m in self._receives if m.staged)):
            count(self._name, "to_device", done.times * nbytes, done.to_device_s)
        times, done.times, done.to_host_s, done.to_device_s = done.times, 0, 0, 0
        return int(times)

    def close(self) -> None:
        self._runtime.close_round(ctypes.byref(self.struct))

    def _message(self, parcel: Parcel) -> CMessage:
        if self._room is not None and not any(parcel.side[Y:]):
            return self._in_place(parcel)
        layout = self._domain.layout
        pieces = [CPiece(self._slots[box.array], *box[1:]) for box in parcel.boxes]
        buffer = self._buffer(parcel.values * layout.itemsize)
        return CMessage(
            piece=self._hold(c_array(CPiece, pieces)),
            pieces=len(pieces),
            values=parcel.values,
            bytes=buffer.nbytes,
            packed=self._memory.address(buffer),
            staged=None if self._memory.reachable_by_mpi else buffer.ctypes.data,
            peer=parcel.peer,
            tag=parcel.tag,
        )

    def _in_place(self, parcel: Parcel) -> CMessage:
        """A message of whole planes, which is not packed.

        The planes' halos along y and z go too. Those that a tile reads are filled later, by
        messages from the other sides.
        """
        (box,), layout = parcel.boxes, self._domain.layout
        plane = box.strides[X]
        check_countable(nbytes := box.size[X] * plane * layout.itemsize, layout.itemsize)
        piece = CPiece(self._slots[box.array], start=box.start // plane * plane)
        return CMessage(
            piece=self._hold(piece),
            pieces=1,
            values=box.size[X] * plane,
            bytes=nbytes,
            peer=parcel.peer,
            tag=parcel.tag,
        )

    def _buffer(self, nbytes: int) -> NDArray[np.uint8]:
        if self._room is None:
            self._buffers.append(np.zeros(nbytes, np.uint8))
            self._memory.share(self._buffers[-1])
        else:
            taken = sum(map(len, self._buffers))
            assert taken + nbytes <= len(self._room)
            self._buffers.append(self._room[taken : taken + nbytes])
        return self._buffers[-1]


def _envelopes(messages: Sequence[CMessage]) -> tuple[Envelope, ...]:
    return tuple(Envelope(each.peer, each.tag, each.bytes) for each in messages)
