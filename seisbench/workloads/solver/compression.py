"""Grids through the fixed-rate quantiser of `backends/quantiser.h`, and the error that it makes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seisbench.backends.protocol import Backend
from seisbench.earth.model import Array, Box
from seisbench.planning.plan import Plan
from seisbench.planning.snapshots import (
    compressed_layout,
    count_blocks,
    exact_box,
    sums_layout,
    words_of_blocks,
)
from seisbench.runtime.buffers import Memory
from seisbench.runtime.domain import Domain

WORD = np.uint32
"""What a compressed grid is an array of."""
HALF_A_UNIT = 2.0**-11
"""The most that rounding to float16 changes a value by, relative to it."""


class Norms(NamedTuple):
    """L2 norms. Points where two blocks overlap count twice."""

    values: float
    errors: float


class Quantiser:
    """It works where the kernels do, on a rank's own points. Call it inside `Team.threads`."""

    def __init__(self, plan: Plan, backend: Backend, domain: Domain, memory: Memory) -> None:
        """Collective."""
        assert plan.case.compress
        self.bits, self._memory, self._domain = plan.case.compress, memory, domain
        self._setting, layout = plan.setting, domain.layout
        self.layout = compressed_layout(layout, self.bits)
        self._run = backend.quantiser(plan, domain, memory)
        self._sums = memory.allocate(sums_layout(layout), plan.case.real)
        self._rounding = HALF_A_UNIT if plan.case.dtype == "mixed" else 0.0
        self._whole: Box = tuple(map(range, layout.shape))
        self._exact: Box = (range(0),)

    def spare(self, source: Array) -> None:
        """Keep the values round a source exactly. Its position is in metres."""
        cell = np.floor(source / self._setting.spacing).astype(int) + self._setting.origin
        own = cell - [span.start for span in self._domain.box]
        self._exact = exact_box(own.tolist(), self._domain.layout.shape)

    def compress(self, grid: NDArray[Any], to: NDArray[WORD]) -> None:
        """It leaves zeros round the source."""
        self._on_exact_box("take_out_grid", grid, to)
        self._on(self._whole, "compress_grid", grid, to)

    def decompress(self, grid: NDArray[Any], source: NDArray[WORD]) -> None:
        self._on(self._whole, "decompress_grid", grid, source)
        self._on_exact_box("put_back_grid", grid, source)

    def forget(self) -> None:
        """Start the norms afresh."""
        self._memory.zero(self._sums)

    def norms(self) -> Norms:
        """Of all that went into blocks. The transform's own rounding is left out.

        A value that comes back to 16 bits is rounded too, though never by more than its error.
        """
        self._memory.download({"errors of compression": self._sums})
        with np.errstate(all="ignore"):
            sums = (
                self._sums[: 3 * count_blocks(self._domain.layout.shape)]
                .astype(float)
                .reshape(3, -1)
            )
            steps, squares = sums[0], sums[1:]
            largest = steps.max() or 1.0
            values, errors = (largest * np.sqrt(squares @ (steps / largest) ** 2)).tolist()
        return Norms(values, errors + min(errors, self._rounding * (values + errors)))

    def _on_exact_box(self, kernel: str, grid: NDArray[Any], packed: NDArray[WORD]) -> None:
        if all(self._exact):
            after_blocks = words_of_blocks(self._domain.layout, self.bits)
            self._on(self._exact, kernel, grid, packed, after_blocks)

    def _on(
        self, box: Box, kernel: str, grid: NDArray[Any], packed: NDArray[WORD], word: int = 0
    ) -> None:
        layout = self._domain.layout
        corner = sum(span.start * stride for span, stride in zip(box, layout.strides, strict=True))
        arrays = (grid, layout.origin + corner), (packed, word), (self._sums, 0)
        self._run(kernel, arrays, [*[*map(len, box), 1][:3], *layout.strides[:2]])
