"""Values that lie at even strides, which is how most formats hold them after their headers."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from seisbench.io import Array, Box
from seisbench.io.formats.content import Content
from seisbench.io.formats.stored import Shape, StoredArray, require_real, shape_text

_READ_BYTES = 2**21


@dataclass(frozen=True)
class FlatArray(StoredArray):
    """A box costs the rows that cross it."""

    content: Content
    dtype: np.dtype[Any]
    offset: int
    strides: Shape
    """In bytes."""

    def __post_init__(self) -> None:
        require_real(self.path, self.dtype)
        if min((self.offset, *self.shape)) < 0:
            raise ValueError("its header gives a negative size")
        last = sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))
        if all(self.shape) and self.offset + last + self.dtype.itemsize > self.content.size:
            raise EOFError(f"it ends before its {shape_text(self.shape)} values do")

    @classmethod
    def without_gaps(
        cls,
        content: Content,
        shape: Shape,
        dtype: np.dtype[Any],
        description: str,
        offset: int = 0,
        *,
        fortran: bool = False,
        **more: Any,
    ) -> Self:
        """The last axis is the fastest, or in Fortran's order the first."""
        faster = (shape[:axis] if fortran else shape[axis + 1 :] for axis in range(len(shape)))
        strides = tuple(dtype.itemsize * math.prod(sizes) for sizes in faster)
        return cls(content.path, shape, description, content, dtype, offset, strides, **more)

    @property
    def order(self) -> Shape:
        axes = range(len(self.shape))
        return tuple(sorted(axes, key=lambda axis: (-self.strides[axis], self.shape[axis] > 1)))

    @property
    def grain(self) -> Shape:
        return tuple(n if axis == self.order[-1] else 1 for axis, n in enumerate(self.shape))

    def fill(self, box: Box, values: Array) -> None:
        if not values.size:
            return
        # An axis is put in front, so that a vector has rows too.
        step, target = self.dtype.itemsize, values.transpose(self.order)[None]
        spans = [range(1), *(box[axis] for axis in self.order)]
        strides = [0, *(self.strides[axis] for axis in self.order)]
        if strides[-1] != step:  # the values lie apart, so each is a row of its own
            target, spans, strides = target[..., None], [*spans, range(1)], [*strides, step]
        (*planes, rows, kept), (*between_planes, between_rows, _) = spans, strides
        row_bytes = len(kept) * step
        batch = max(1, _READ_BYTES // max(1, between_rows))
        with self.content.open() as stream:
            for place in itertools.product(*(range(len(span)) for span in planes)):
                start = self.offset + rows.start * between_rows + kept.start * step
                start += sum(planes[n][at] * between_planes[n] for n, at in enumerate(place))
                for done in range(0, len(rows), batch):
                    shape = min(batch, len(rows) - done), len(kept)
                    length = (shape[0] - 1) * between_rows + row_bytes
                    stream.seek(start + done * between_rows)
                    if len(data := stream.read(length)) < length:
                        raise EOFError("it has become shorter")
                    block = np.ndarray(shape, self.dtype, data, strides=(between_rows, step))
                    target[place][done : done + batch] = self._numbers(block)

    def _numbers(self, block: NDArray[Any]) -> NDArray[Any]:
        return block
