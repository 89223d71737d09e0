"""Sources and receivers as sparse matrices between a rank's arrays and its share of the traces.

A rank reads and writes only points that it owns, so neither needs a halo. A trace that spans
ranks is held as partial sums until the time loop is over.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.acquisition import interpolation
from seisbench.earth.damping import Indices
from seisbench.earth.model import Array
from seisbench.physics.equation import Setting, Tap
from seisbench.physics.weights import staggered_weights
from seisbench.runtime.domain import Domain

_Terms = tuple[Indices, Indices, Array]
"""Point, index into an array, weight."""


@dataclass(frozen=True)
class Sparse:
    """Compressed rows, of which only those with terms are listed."""

    row: Indices
    start: Indices
    column: Indices
    weight: NDArray[Any]


class Points:
    """Those of some positions that touch this rank through any of `taps`."""

    def __init__(
        self, domain: Domain, setting: Setting, positions: Array, taps: Sequence[Tap]
    ) -> None:
        self._domain, self._setting, self._total = domain, setting, len(positions)
        reach = 1 + max(setting.space_order // 2 * (tap.behind is not None) for tap in taps)
        index = positions / setting.spacing + setting.nbl
        low, high = np.array([(span.start, span.stop - 1) for span in domain.box]).T
        near = ((index > low - reach) & (index < high + reach)).all(axis=1)
        self.numbers = np.flatnonzero(near)
        self._nodes = interpolation(positions[self.numbers], setting.spacing, setting.nbl)

        holders = near.astype(np.int32)
        domain.world.add_up(holders)
        self._holders = holders[self.numbers]
        self._shared = np.flatnonzero(holders > 1)

    def matrix(
        self,
        taps: Sequence[Tap],
        coefficient: Callable[[str], NDArray[Any]],
        into_grid: bool,
    ) -> Sparse:
        """For taps on one wavefield. Its rows are whichever is written: grid points or traces."""
        terms = [term for tap in taps for term in self._terms(tap, coefficient)]
        point, index, weight = (np.concatenate(part) for part in zip(*terms, strict=True))
        rows, columns = (index, point) if into_grid else (point, index)
        order = np.argsort(rows, kind="stable")
        rows = rows[order]
        starts = np.flatnonzero(np.diff(rows, prepend=-1))
        weights = weight[order].astype(self._setting.dtype)
        return Sparse(rows[starts], np.append(starts, len(rows)), columns[order], weights)

    def complete(self, trace: NDArray[Any]) -> None:
        """Turn partial sums into the whole value, on every rank that holds a part."""
        if len(self._shared):
            mine = self._holders > 1
            places = np.searchsorted(self._shared, self.numbers[mine])
            sums = np.zeros((len(trace), len(self._shared)), trace.dtype)
            sums[:, places] = trace[:, mine]
            self._domain.world.add_up(sums)
            trace[:, mine] = sums[:, places]

    def norm(self, trace: NDArray[Any]) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            own = float((np.einsum("tp,tp->p", trace, trace, dtype=float) / self._holders).sum())
        return float(np.sqrt(sum(self._domain.world.allgather(own))))

    def whole(self, trace: NDArray[Any]) -> NDArray[Any] | None:
        """All the traces in global order, on rank 0."""
        parts = self._domain.world.gather((self.numbers, trace))
        if not parts:
            return None
        traces = np.zeros((len(trace), self._total), trace.dtype)
        for numbers, values in parts:
            traces[:, numbers] = values
        return traces

    def _terms(self, tap: Tap, coefficient: Callable[[str], NDArray[Any]]) -> list[_Terms]:
        point, node, weight = self._nodes
        layout = self._domain.layout
        local = node - [span.start for span in self._domain.box]
        terms = []
        for offset, factor in self._stencil(tap):
            moved = local + offset
            owned = ((moved >= 0) & (moved < layout.shape)).all(axis=1)
            index = (moved[owned] + layout.halo) @ np.array(layout.strides)
            scale = (
                coefficient(tap.scale).ravel()[index] if isinstance(tap.scale, str) else tap.scale
            )
            terms.append((point[owned], index, weight[owned] * factor * scale))
        return terms

    def _stencil(self, tap: Tap) -> list[tuple[Indices, float]]:
        if tap.behind is None:
            return [(np.zeros(self._setting.ndim, np.int64), 1.0)]
        unit = np.eye(self._setting.ndim, dtype=np.int64)[tap.behind]
        weights = enumerate(staggered_weights(self._setting.space_order), 1)
        spacing = self._setting.spacing[tap.behind]
        pairs = (((k - 1, w), (-k, -w)) for k, w in weights)
        return [(unit * apart, weight / spacing) for pair in pairs for apart, weight in pair]
