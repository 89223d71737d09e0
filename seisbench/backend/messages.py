"""The structs that Devito's halo exchanges take, filled in without importing Devito."""

import ctypes
import math
from typing import Any

import numpy as np

from seisbench.backend.domain import Domain, directions
from seisbench.backend.memory import c_array
from seisbench.backend.program import Exchange
from seisbench.runtime.world import mpi

_INTS = ctypes.POINTER(ctypes.c_int)


def neighbourhood(domain: Domain) -> Any:
    """`struct neighborhood`: a rank for each direction."""
    return c_array(ctypes.c_int, [domain.peer(way) for way in directions(len(domain.shape))])


def message_type(mode: str) -> type[ctypes.Structure]:
    """`struct msg`."""
    is_int = mpi()._sizeof(mpi().Request) == ctypes.sizeof(ctypes.c_int)
    request = ctypes.c_int if is_int else ctypes.c_void_p
    fields: list[tuple[str, Any]] = [("bufs", ctypes.c_void_p), ("bufg", ctypes.c_void_p)]
    fields += [("sizes", _INTS), ("rrecv", request), ("rsend", request)]
    if mode != "overlap":
        fields += [("ofss", _INTS), ("ofsg", _INTS)]
        fields += [("fromrank", ctypes.c_int), ("torank", ctypes.c_int), ("components", _INTS)]
    return type("Message", (ctypes.Structure,), {"_fields_": fields})


def messages(domain: Domain, exchange: Exchange, mode: str) -> Any:
    """One for each direction: it sends the owned rim that way, and fills the opposite halo."""
    halo, shape = domain.layout.halo, domain.layout.shape
    structs: Any = (message_type(mode) * len(exchange.directions))()
    structs.buffers = []
    for message, way in zip(structs, exchange.directions, strict=True):
        axes = list(zip(way, shape, strict=True))
        sizes = [halo if side else size for side, size in axes]
        nbytes = math.prod(sizes) * len(exchange.arrays) * domain.layout.itemsize
        structs.buffers += [np.zeros(nbytes, np.uint8) for _ in range(2)]
        message.bufs, message.bufg = (buffer.ctypes.data for buffer in structs.buffers[-2:])
        message.sizes = c_array(ctypes.c_int, sizes)
        message.ofsg = c_array(ctypes.c_int, [size if side > 0 else halo for side, size in axes])
        message.ofss = c_array(ctypes.c_int, [(halo, 0, halo + size)[side] for side, size in axes])
        message.torank = domain.peer(way)
        message.fromrank = domain.peer(tuple(-side for side in way))
    return structs
