"""Wavefields and gradients that are spread over the ranks, and gathering them a slab at a time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.model import Box, window
from seisbench.earth.noise import noise
from seisbench.machine.world import World
from seisbench.results.layout import Field, runs_of_planes
from seisbench.runtime.buffers import sum_of_squares
from seisbench.runtime.domain import Domain, overlap, slabs

_SUMS_A_ROW = 8
_PLACES_FOR_ROWS = 4096


@dataclass(frozen=True)
class SpreadField:
    """This rank's array of one field. Every method is collective."""

    domain: Domain
    array: NDArray[Any]
    is_gradient: bool = False
    """A gradient also has values one point past the grid's far faces; see `gradient_box`."""
    scale: float = 1.0
    """What the array's values lack: in mixed precision, or as a term of a sum."""
    plus: "SpreadField | None" = None
    """The further terms, if the field is a sum of several arrays."""

    def copy(self) -> "SpreadField":
        return replace(self, array=self.array.copy(), plus=self.plus and self.plus.copy())

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of the values that it gives."""
        return np.promote_types(self.array.dtype, np.float32)

    def norm(self) -> float:
        if self.plus:
            own = sum(sum_of_squares(self._values(slab)) for slab in slabs(self.domain.box))
        else:
            own = self.scale**2 * sum_of_squares(self.array[self.domain.layout.owned])
        return float(np.sqrt(sum(self.domain.world.allgather(own))))

    def sketch(self) -> NDArray[np.float64]:
        """Sums of its values with random signs, which are the same however the ranks share it.

        The sketches of two fields are about as far apart as the fields, and far smaller.
        """
        across, along = self.domain.box[:-1], self.domain.box[-1]
        signs = np.sign(noise("sketch", (range(_SUMS_A_ROW), along)) - 0.5)
        row_signs = np.sign(noise("sign of a row", across) - 0.5)[..., None]
        places = (noise("place of a row", across) * _PLACES_FOR_ROWS).astype(int)
        sketch = np.zeros((_PLACES_FOR_ROWS, _SUMS_A_ROW))
        weights, planes = signs / _SUMS_A_ROW**0.5, self.array[self.domain.layout.owned]
        with np.errstate(all="ignore"):
            rows = np.array([np.einsum("...z,sz->...s", plane, weights) for plane in planes])
            np.add.at(sketch, places, rows * row_signs)
        self.domain.world.add_up(sketch)
        return self.scale * sketch + (self.plus.sketch() if self.plus else 0)

    def whole(self) -> NDArray[Any] | None:
        """The padded grid, on rank 0."""
        return self._gathered(tuple(map(range, self.domain.shape)))

    def physical(self, planes: range) -> NDArray[Any] | None:
        """Some x-planes of the physical grid, on rank 0."""
        inner = self.domain.physical
        return self.part((inner[0][planes.start : planes.stop], *inner[1:]), inner)

    def part(self, wanted: Box, inner: Box, to: int = 0) -> NDArray[Any] | None:
        """A box within `inner`, which is where the padded grid holds the model, on the rank `to`.

        The rest repeats the edge of that, so a gradient's values there are added to the edge's.
        That makes it the derivative with respect to the model as the user gave it.
        Of any other field, a lone rank may get a view.
        """
        if not self.is_gradient:
            if self.domain.world.size == 1 and overlap(wanted, self.domain.box) == wanted:
                return self._values(wanted)
            return self._gathered(wanted, to)
        box = tuple(
            range(0 if s.start == all_.start else s.start, n + 1 if s.stop == all_.stop else s.stop)
            for s, all_, n in zip(wanted, inner, self.domain.shape, strict=True)
        )
        if (values := self._gathered(box, to)) is None:
            return None
        for axis, (kept, span) in enumerate(zip(wanted, box, strict=True)):
            planes, start = values.swapaxes(0, axis), kept.start - span.start
            stop = start + len(kept)
            with np.errstate(all="ignore"):  # the verdict tells of a sum that is not finite
                planes[start] += planes[:start].sum(axis=0)
                planes[stop - 1] += planes[stop:].sum(axis=0)
            values = planes[start:stop].swapaxes(0, axis)
        return values

    def _gathered(self, box: Box, to: int = 0) -> NDArray[Any] | None:
        own = overlap(box, gradient_box(self.domain) if self.is_gradient else self.domain.box)
        values = self._values(own) if all(own) else None
        parts = self.domain.world.gather((own, values), to)
        if not parts:
            return None
        gathered = np.empty(tuple(map(len, box)), self.dtype)
        for part, values in parts:
            if values is not None:
                gathered[window(gathered.shape, box, part)] = values
        return gathered

    def _values(self, box: Box) -> NDArray[Any]:
        stored = self.array[self.domain.local(box)]
        if self.scale == 1 and stored.dtype == self.dtype and not self.plus:
            return stored
        with np.errstate(all="ignore"):  # the verdict tells of a value that is not finite
            values = np.multiply(stored, self.scale, dtype=float)
            return np.asarray(values + self.plus._values(box) if self.plus else values, self.dtype)


def gradient_box(domain: Domain) -> Box:
    """The rank's points, and one more past a far face, as a coefficient reads one point ahead."""
    pairs = zip(domain.box, domain.shape, strict=True)
    return tuple(range(span.start, span.stop + (span.stop == size)) for span, size in pairs)


@dataclass(frozen=True)
class LazyField:
    """A `Field` whose planes are read or worked out only when it is sliced."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[range], NDArray[Any]]

    def __getitem__(self, planes: slice, /) -> NDArray[Any]:
        return self.read(range(self.shape[0])[planes])


def serve(
    fields: Mapping[str, SpreadField],
    world: World,
    read: Callable[[Mapping[str, Field]], None],
) -> None:
    """Rank 0 calls `read`, which may slice the fields on the physical grid. Collective."""

    def served(name: str, field: SpreadField) -> Field:
        def fetch(planes: range) -> NDArray[Any]:
            world.broadcast((name, planes))
            values = field.physical(planes)
            assert values is not None
            return values

        return LazyField(tuple(map(len, field.domain.physical)), field.dtype, fetch)

    def on_root() -> None:
        try:
            read({name: served(name, field) for name, field in fields.items()})
        finally:
            if fields:
                world.broadcast(None)

    request: tuple[str, range] | None = None
    while fields and not world.is_root and (request := world.broadcast(request)):
        fields[request[0]].physical(request[1])
    world.from_root(on_root)


def read_whole(field: Field) -> NDArray[Any]:
    values = np.empty(field.shape, field.dtype)
    for planes in runs_of_planes(field):
        values[planes] = field[planes]
    return values
