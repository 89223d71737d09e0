"""What a device's memory must offer. Addresses are numbers, to which bytes may be added."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray


class Heap(Protocol):
    """Each call comes after all the work that the device was given, and has ended on return."""

    def allocate(self, nbytes: int) -> int | None:
        """Aligned to at least 128 bytes where that bears on speed. None if the memory is full."""

    def free(self, address: int) -> None: ...

    def pinned(self, nbytes: int) -> NDArray[np.uint8]:
        """Host memory that the device copies at full speed. It is freed with its last view.

        Raises MemoryError if there is no more.
        """

    def upload(self, address: int, array: NDArray[Any]) -> None: ...

    def download(self, array: NDArray[Any], address: int) -> None: ...

    def copy(self, to: int, source: int, nbytes: int) -> None: ...

    def zero(self, address: int, nbytes: int) -> None: ...
