"""Sources and receivers as sparse matrices between a rank's arrays and its share of the traces.

A rank reads only points that it owns. A trace that spans ranks is held as partial sums until the
time loop is over. Sources also feed the halos in which a time tile computes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.damping import Indices
from seisbench.earth.model import Array, Box
from seisbench.physics.equation import Tap, WaveEquation
from seisbench.physics.taps import weights_along, widths
from seisbench.planning.axes import in_3d
from seisbench.runtime.domain import Domain, overlap

_Terms = tuple[Indices, Indices, Array]
"""For each term: the source or receiver, its index into the wavefield array, and its weight."""


@dataclass(frozen=True)
class Sparse:
    """Compressed rows, of which only those with terms are listed."""

    row: Indices
    start: Indices
    column: Indices
    weight: NDArray[Any]


@dataclass(frozen=True)
class RowIndex:
    """Where a matrix's rows lie along x and y; see `struct sparse` in `run.h`."""

    lo: tuple[int, ...]
    hi: tuple[int, ...]
    first_row: Indices


class Points:
    """The sources or receivers at `positions` that touch this rank through any of `taps`."""

    def __init__(
        self,
        domain: Domain,
        equation: WaveEquation,
        positions: Array,
        taps: Sequence[Tap],
        strength: float,
    ) -> None:
        self._equation, self._strength, setting = equation, strength, equation.setting
        self._domain, self._setting, self._total = domain, setting, len(positions)
        reach = max(max(widths(setting, tap)) for tap in taps) // 2 + 1
        index = positions / setting.spacing + setting.origin
        grid = tuple(map(range, domain.shape))
        self._fed = overlap(domain.held, grid) if domain.ghost_depth else domain.box
        low, high = np.array([(span.start, span.stop - 1) for span in self._fed]).T
        near = ((index > low - reach) & (index < high + reach)).all(axis=1)
        self.numbers = np.flatnonzero(near)
        self._positions, self._cells = positions[near], (index[near] + 1e-9).astype(np.int64)

        holders = near.astype(np.int32)
        domain.world.add_up(holders)
        self._holders = holders[self.numbers]
        self._shared = np.flatnonzero(holders > 1)

    def matrix(
        self,
        taps: Sequence[Tap],
        coefficient: Callable[[str], NDArray[Any]],
        into_grid: bool,
    ) -> tuple[Sparse, RowIndex]:
        """The matrix of taps on one wavefield. Its rows are what it writes: points or traces."""
        box = self._fed if into_grid else self._domain.box
        terms = [term for tap in taps for term in self._terms(tap, coefficient, box)]
        point, index, weight = (np.concatenate(part) for part in zip(*terms, strict=True))
        rows, columns = (index, point) if into_grid else (point, index)
        places = self._places_in_grid(index) if into_grid else self._places_of_points()[:, point]
        x, y, _ = in_3d(list(places), np.zeros_like(point))
        lo, hi = ((x.min(), y.min()), (x.max() + 1, y.max() + 1)) if len(x) else ((0, 0), (0, 0))
        place = (x - lo[0]) * (hi[1] - lo[1]) + y - lo[1]
        order = np.lexsort((rows, place))
        rows = rows[order]
        starts = np.flatnonzero(np.diff(rows, prepend=-1))
        weights, ends = weight[order].astype(self._setting.dtype), np.append(starts, len(rows))
        every_place = np.arange(np.prod(np.subtract(hi, lo)) + 1)
        first_row = np.searchsorted(place[order[starts]], every_place)
        return Sparse(rows[starts], ends, columns[order], weights), RowIndex(lo, hi, first_row)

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

    def _places_in_grid(self, index: Indices) -> Indices:
        layout = self._domain.layout
        places: Indices = np.array(np.unravel_index(index, layout.allocated))
        places -= [[before] for before, _ in layout.margins]
        return places

    def _places_of_points(self) -> Indices:
        local = self._cells - [span.start for span in self._domain.box]
        return np.array(np.clip(local, 0, np.subtract(self._domain.layout.shape, 1)).T, np.int64)

    def _terms(
        self, tap: Tap, coefficient: Callable[[str], NDArray[Any]], box: Box
    ) -> list[_Terms]:
        point = np.arange(len(self.numbers))
        index, weight = np.zeros_like(point), np.full(len(point), self._strength)
        for axis, stride in enumerate(self._domain.layout.strides):
            along = weights_along(self._equation, tap, axis, self._positions[:, axis])
            along = along.within(box[axis])
            offset, term = along.values[:, point].nonzero()
            point = point[term]
            node = along.first[point] + offset - self._domain.held[axis].start
            index, weight = index[term] + node * stride, weight[term] * along.values[offset, point]
        scale = coefficient(tap.scale).ravel()[index] if isinstance(tap.scale, str) else tap.scale
        return [(point, index, weight * scale)]
