"""Kernels know only three axes. A 2-D grid is their x and z, and is one point wide in y."""

from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")

X, Y, Z = range(3)
Triple = tuple[int, int, int]


def kernel_axes(ndim: int) -> tuple[int, ...]:
    """The kernel's axis for each of the grid's."""
    return (X, Y, Z) if ndim == 3 else (X, Z)


def in_3d(values: Sequence[T], along_y: T) -> tuple[T, T, T]:
    """One value an axis of the grid, with `along_y` put in where the grid has no such axis."""
    return values[0], values[1] if len(values) == 3 else along_y, values[-1]
