"""The buffers and persistent requests of one round of halo messages, for `c/halos.c`."""

import ctypes
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from seisbench.compiler.arrays import GridArray
from seisbench.compiler.exchanges import Message, Piece, Round, Side
from seisbench.compiler.expressions import opposite
from seisbench.planning.axes import Triple
from seisbench.runtime.buffers import Memory
from seisbench.runtime.domain import Domain
from seisbench.runtime.structs import CMessage, CPiece, CRound, c_array
from seisbench.runtime.world import mpi


class OpenRound:
    """All is allocated here, so that the time loop has only to start it and wait."""

    def __init__(
        self,
        messages: Round,
        domain: Domain,
        slots: Mapping[GridArray, int],
        memory: Memory,
        runtime: ctypes.CDLL,
    ) -> None:
        self._domain, self._slots, self._memory, self._runtime = domain, slots, memory, runtime
        self._held: list[Any] = []
        self._receives = [
            self._message(message, Piece.halo, sender)
            for message in messages
            if (sender := domain.neighbour(message.side)) is not None
        ]
        self._sends = [
            self._message(message, Piece.rim, receiver)
            for message in messages
            if (receiver := domain.neighbour(opposite(message.side))) is not None
        ]
        arrays = sorted({str(piece.array) for message in messages for piece in message.pieces})
        self._name = f"halo of {' and '.join(arrays)}"

        both = [*self._receives, *self._sends]
        self.struct = CRound(
            self._hold(c_array(CMessage, both)),
            self._hold(ctypes.create_string_buffer(len(both) * runtime.request_bytes())),
            self._hold(ctypes.create_string_buffer(len(both) * runtime.status_bytes())),
            len(self._receives),
            len(self._sends),
        )
        comm = ctypes.c_void_p(mpi()._addressof(domain.world.comm))
        runtime.open_round(ctypes.byref(self.struct), comm)

    def count_staging(self) -> None:
        """Tell the memory what went through the host since the last call."""
        done, count = self.struct, self._memory.count_staged
        if done.times and (nbytes := sum(m.bytes for m in self._sends if m.staged)):
            count(self._name, "to_host", done.times * nbytes, done.to_host_s)
        if done.times and (nbytes := sum(m.bytes for m in self._receives if m.staged)):
            count(self._name, "to_device", done.times * nbytes, done.to_device_s)
        done.times = done.to_host_s = done.to_device_s = 0

    def close(self) -> None:
        self._runtime.close_round(ctypes.byref(self.struct))

    def _message(
        self,
        message: Message,
        points: Callable[[Piece, Side, Triple], tuple[range, ...]],
        peer: int,
    ) -> CMessage:
        layout, pieces, values = self._domain.layout, [], 0
        for piece in message.pieces:
            box = points(piece, message.side, self._domain.extent)
            start = layout.origin + int(np.dot([span.start for span in box], layout.kernel_strides))
            size = tuple(map(len, box))
            slot = self._slots[piece.array]
            pieces.append(CPiece(slot, size, layout.kernel_strides[:2], start, values))
            values += math.prod(size)
        buffer = np.zeros(values * layout.itemsize, np.uint8)
        self._held.append(buffer)
        self._memory.share(buffer)
        return CMessage(
            piece=self._hold(c_array(CPiece, pieces)),
            pieces=len(pieces),
            values=values,
            bytes=buffer.nbytes,
            packed=self._memory.address(buffer),
            staged=None if self._memory.reachable_by_mpi else buffer.ctypes.data,
            peer=peer,
            tag=int(np.ravel_multi_index(tuple(np.add(message.side, 1)), (3, 3, 3))),
        )

    def _hold(self, memory: Any) -> int:
        self._held.append(memory)
        return ctypes.addressof(memory)
