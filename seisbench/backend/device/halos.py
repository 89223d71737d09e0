"""The tables and buffers of `device_halo.h`."""

import ctypes
import math
from typing import Any

import numpy as np

from seisbench.backend.device.device import Device
from seisbench.backend.domain import Direction, Domain
from seisbench.backend.memory import Memory
from seisbench.backend.program import Exchange


class _Face(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_long * 3),
        ("rim", ctypes.c_long),
        ("halo", ctypes.c_long),
        *((name, ctypes.c_void_p) for name in ("out", "in", "host_out", "host_in")),
        ("to", ctypes.c_int),
        ("from", ctypes.c_int),
        ("times", ctypes.c_long),
        ("out_s", ctypes.c_double),
        ("in_s", ctypes.c_double),
    )


class Halos:
    """Of one exchange: a face for each direction."""

    def __init__(self, exchange: Exchange, domain: Domain, memory: Memory, device: Device) -> None:
        self._exchange, self._domain, self._memory, self._device = exchange, domain, memory, device
        self.faces: Any = (_Face * len(exchange.directions))()
        for face, way in zip(self.faces, exchange.directions, strict=True):
            self._describe(face, way)

    def count_staging(self) -> None:
        """Add what went through the host since the last call to the device's account."""
        name = f"halo of {' and '.join(self._exchange.arrays)}"
        for face in self.faces:
            nbytes = face.times * self._message_bytes(face)
            if nbytes and face.host_out:
                self._device.count_staged(name, "to_host", nbytes, face.out_s)
            if nbytes and face.host_in:
                self._device.count_staged(name, "to_device", nbytes, face.in_s)
            face.times = face.out_s = face.in_s = 0

    def _describe(self, face: _Face, way: Direction) -> None:
        layout = self._domain.layout
        halo, axes = layout.halo, list(zip(way, layout.shape, strict=True))
        sizes = [halo if side else size for side, size in axes]
        face.size[:] = sizes if len(sizes) == 3 else (sizes[0], 1, sizes[1])
        face.rim = int(np.dot([size if side > 0 else halo for side, size in axes], layout.strides))
        face.halo = int(
            np.dot([(halo, 0, halo + size)[side] for side, size in axes], layout.strides)
        )
        ends = (("to", "out", way), ("from", "in", tuple(-side for side in way)))
        for peer, end, direction in ends:
            setattr(face, peer, self._domain.peer(direction))
            if self._domain.neighbour(direction) is not None:
                buffer = np.empty(self._message_bytes(face), np.uint8)
                self._memory.share(buffer)
                setattr(face, end, self._memory.address(buffer))
                if self._device.stages_halos:
                    setattr(face, f"host_{end}", buffer.ctypes.data)

    def _message_bytes(self, face: _Face) -> int:
        return int(math.prod(face.size)) * len(self._exchange.arrays) * self._domain.layout.itemsize
