"""Grids through the fixed-rate quantiser of `backends/quantiser.h`, and the error that it makes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seisbench.backends.protocol import Backend
from seisbench.planning.plan import Plan
from seisbench.planning.snapshots import compressed_layout, count_blocks, sums_layout
from seisbench.runtime.buffers import Memory
from seisbench.runtime.domain import Domain

WORD = np.uint32
"""What a compressed grid is an array of."""


class Norms(NamedTuple):
    """L2 norms. Points where two blocks overlap count twice."""

    values: float
    errors: float


class Quantiser:
    """It works where the kernels do, on a rank's own points. Call it inside `Team.threads`."""

    def __init__(self, plan: Plan, backend: Backend, domain: Domain, memory: Memory) -> None:
        """Collective."""
        assert plan.case.compress
        self.bits, self._memory, layout = plan.case.compress, memory, domain.layout
        self.layout = compressed_layout(layout, self.bits)
        self._run = backend.quantiser(plan, domain, memory)
        self._sums = memory.allocate(sums_layout(layout), plan.case.dtype)
        self._blocks = count_blocks(layout)

    def compress(self, grid: NDArray[Any], to: NDArray[WORD]) -> None:
        self._run("compress_grid", grid, to, self._sums)

    def decompress(self, grid: NDArray[Any], source: NDArray[WORD]) -> None:
        self._run("decompress_grid", grid, source, self._sums)

    def forget(self) -> None:
        """Start the norms afresh."""
        self._memory.zero(self._sums)

    def norms(self) -> Norms:
        """Of all that has been compressed. The transform's own rounding is left out."""
        self._memory.download({"errors of compression": self._sums})
        with np.errstate(all="ignore"):
            sums = self._sums[: 3 * self._blocks].astype(float).reshape(3, -1)
            steps, squares = sums[0], sums[1:]
            largest = steps.max() or 1.0
            return Norms(*(largest * np.sqrt(squares @ (steps / largest) ** 2)).tolist())
