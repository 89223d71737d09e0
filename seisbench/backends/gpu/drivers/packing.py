"""A kernel's arguments as CUDA and HIP take them: a table of the addresses of their values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seisbench.backends.gpu.drivers.protocol import Argument, Pointer

_SLOT = 8


class Packed(NamedTuple):
    address: int
    memory: NDArray[np.uint64]
    """It must be held for as long as the address is used."""


def packed(arguments: Sequence[Argument]) -> Packed:
    count = len(arguments)
    values = (np.uint64(each.address) if isinstance(each, Pointer) else each for each in arguments)
    slots = b"".join(value.tobytes().ljust(_SLOT, b"\0") for value in values)
    memory = np.frombuffer(bytearray(bytes(count * _SLOT) + slots), np.uint64)
    memory[:count] = memory.ctypes.data + _SLOT * np.arange(count, 2 * count)
    return Packed(memory.ctypes.data, memory)
