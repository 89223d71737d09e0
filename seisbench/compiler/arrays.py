"""The arrays that a step reads and writes, and the regions on which it does so."""

import math
from dataclasses import dataclass, field, replace
from enum import StrEnum

from seisbench.earth.model import Box
from seisbench.planning.axes import kernel_axes

Span = tuple[int | None, int | None]
"""The start and the stop of a slice of one axis of the padded grid."""
Region = tuple[Span, Span, Span]
Margins = tuple[tuple[int, int], ...]
"""For each of the kernel's axes, a number of points before and one after."""

NO_MARGINS: Margins = ((0, 0),) * 3
WHOLE_AXIS: Span = (None, None)
WHOLE_GRID: Region = (WHOLE_AXIS,) * 3


class ArrayRole(StrEnum):
    """What an array holds. The value starts the array's name in generated code."""

    FORWARD = "w"
    PERTURBED = "dw"
    ADJOINT = "aw"
    COEFFICIENT = "c"
    PERTURBATION = "dc"
    MEMO = "memo"
    IMAGE = "image"
    PROFILE = "p"
    WINDOW = "window"
    """A profile that is 1 in a span and 0 outside it."""
    STRATA = "strata"
    """A flag's value by depth, where it has only one in all that a vector there can read."""
    KEPT = "kept"


WAVEFIELDS = (ArrayRole.FORWARD, ArrayRole.PERTURBED, ArrayRole.ADJOINT)
_FILLED_FROM_THE_MODEL = (
    ArrayRole.COEFFICIENT,
    ArrayRole.PERTURBATION,
    ArrayRole.PROFILE,
    ArrayRole.WINDOW,
    ArrayRole.STRATA,
)


@dataclass(frozen=True)
class GridArray:
    role: ArrayRole
    name: str
    """The equation's own name for it."""
    before: bool = False
    """Whether it is a wavefield's earlier time level."""
    axis: int | None = None
    """For a 1-D array, the kernel's axis along which it runs."""
    span: Span = WHOLE_AXIS
    """For a window, the span in which it is 1."""
    region: Region = WHOLE_GRID
    """For a slab, where it lies. It is zero elsewhere, and has a layout of its own."""
    increment: bool = False
    """Whether it is a wavefield less its earlier time level."""
    is_flag: bool = field(default=False, compare=False)
    """Whether it is a coefficient among the equation's `flags`. Those have no scale."""

    def __str__(self) -> str:
        """Its name in generated code."""
        suffix = "_before" if self.before else "" if self.axis is None else f"_{'xyz'[self.axis]}"
        return f"{self.role.value}_{self.name}{'_increment' if self.increment else suffix}"

    @property
    def needs_exchange(self) -> bool:
        """False for an array whose halo each rank computes for itself, from the model."""
        return self.role not in _FILLED_FROM_THE_MODEL

    @property
    def is_slab(self) -> bool:
        return self.region != WHOLE_GRID

    @property
    def is_grid_sized(self) -> bool:
        return self.axis is None and not self.is_slab

    def earlier(self) -> "GridArray":
        return replace(self, before=True)

    def latest(self) -> "GridArray":
        return replace(self, before=False) if self.before else self

    def increments(self) -> "GridArray":
        return replace(self, increment=True)

    def storage(self, dtype: str) -> str:
        """The NumPy type of its values, under a case's `--dtype`."""
        if dtype != "mixed":
            return dtype
        if self.axis is not None or self.role in (ArrayRole.IMAGE, ArrayRole.KEPT):
            return "float32"
        return "int16" if self.role in _FILLED_FROM_THE_MODEL else "float16"


ILLUMINATION = GridArray(ArrayRole.IMAGE, "illumination")


def share_of(region: Region, extent: tuple[int, int, int]) -> float:
    """Of the points of a grid of that extent."""
    spans = zip(region, extent, strict=True)
    return math.prod(len(range(size)[slice(*span)]) / size for span, size in spans)


def window(axis: int, span: Span) -> GridArray:
    name = "_to_".join("end" if bound is None else str(bound).replace("-", "m") for bound in span)
    return GridArray(ArrayRole.WINDOW, name, axis=axis, span=span)


def points_of(span: Span, size: int) -> range:
    """The indices of a span on an axis of this size."""
    return range(size)[slice(*span)]


def box_of(region: Region, shape: tuple[int, ...]) -> Box:
    """A region's points, as indices of a padded grid of this shape."""
    axes = zip(kernel_axes(len(shape)), shape, strict=True)
    return tuple(points_of(region[axis], size) for axis, size in axes)


def share_of_grid(region: Region, shape: tuple[int, ...]) -> float:
    return math.prod(map(len, box_of(region, shape))) / math.prod(shape)


def widened(span: Span, margin: int) -> Span:
    """A span with `margin` more points at each end, as far as the grid goes."""
    start, stop = span
    if start is not None:
        start = start - margin if start < 0 else max(start - margin, 0)
    if stop is not None:
        stop = None if stop < 0 <= stop + margin else stop + margin
    return start, stop
