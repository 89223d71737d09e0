"""Running an equation's methods on symbols, and collecting the updates that they state."""

import operator
from collections.abc import Mapping
from typing import NamedTuple

from devito import Derivative, Max

from seisbench.compiler.arrays import WHOLE_AXIS, WHOLE_GRID, ArrayRole, GridArray, Region, Span
from seisbench.compiler.dsl import Symbols
from seisbench.errors import InputError
from seisbench.physics.equation import WaveEquation
from seisbench.physics.scheme import Expr
from seisbench.planning.axes import in_3d, kernel_axes

Formulas = Mapping[GridArray, Expr]
"""New values as the equation wrote them."""


class Update(NamedTuple):
    new: Mapping[str, Expr]
    remember: Mapping[str, Expr]
    region: Region


class Tracer:
    """A `physics.Scheme` on the wavefields of one role."""

    def __init__(
        self, equation: WaveEquation, symbols: Symbols, role: ArrayRole, keeps_derivatives: bool
    ) -> None:
        self.dt, self.f0 = symbols.scalars["dt"], symbols.scalars["f0"]
        self.role = role
        self.updates: list[Update] = []
        self.kept: list[Formulas] = []
        self._equation, self._symbols = equation, symbols
        self._keeps_derivatives = keeps_derivatives
        self._slabs = {name: self._region(slices) for name, slices in equation.slabs().items()}

    def wavefield(self, name: str) -> GridArray:
        if name in self._slabs:
            return GridArray(self.role, name, region=self._slabs[name])
        if name not in self._equation.fields():
            raise InputError(f"the equation uses a wavefield {name!r} that `fields` does not list")
        return GridArray(self.role, name)

    def field(self, name: str) -> Expr:
        return self._symbols.function(self.wavefield(name))

    def previous(self, name: str) -> Expr:
        if not self._equation.second_order:
            raise InputError("s.previous needs an equation with second_order = True")
        return self._symbols.function(self.wavefield(name).earlier())

    def coefficient(self, name: str) -> Expr:
        return self._symbols.function(GridArray(ArrayRole.COEFFICIENT, name))

    def profile(self, name: str, axis: int) -> Expr:
        along = kernel_axes(self._equation.setting.ndim)[axis]
        return self._symbols.function(GridArray(ArrayRole.PROFILE, name, axis=along))

    def perturbation(self, name: str) -> Expr:
        return self._symbols.function(GridArray(ArrayRole.PERTURBATION, name))

    def memo(self, name: str) -> Expr:
        return self._symbols.function(GridArray(ArrayRole.MEMO, name))

    def ahead(self, expr: Expr, axis: int, order: int | None = None) -> Expr:
        return self._staggered(expr, axis, order, 1)

    def behind(self, expr: Expr, axis: int, order: int | None = None) -> Expr:
        return self._staggered(expr, axis, order, -1)

    def curvature(self, expr: Expr, axis: int) -> Expr:
        dimension, order = self._symbols.grid.dimensions[axis], self._equation.setting.space_order
        return Derivative(expr, dimension, deriv_order=2, fd_order=order)

    def shift(self, expr: Expr, axis: int, points: int = 1) -> Expr:
        dimension = self._symbols.grid.dimensions[axis]
        return expr.subs(dimension, dimension + points * dimension.spacing)

    def maximum(self, *exprs: Expr) -> Expr:
        return Max(*exprs)

    def keep(self, *exprs: Expr) -> list[Expr]:
        if not self._keeps_derivatives and all(expr.has(Derivative) for expr in exprs):
            return list(exprs)
        count = sum(map(len, self.kept))
        self.kept.append({GridArray(ArrayRole.KEPT, str(n)): e for n, e in enumerate(exprs, count)})
        return [self._symbols.function(array) for array in self.kept[-1]]

    def update(
        self,
        new: Mapping[str, Expr],
        remember: Mapping[str, Expr] = {},
        region: Mapping[int, slice] = {},
    ) -> None:
        self.updates.append(Update(new, remember, self._region(region)))

    def _region(self, slices: Mapping[int, slice]) -> Region:
        spans: list[Span] = [WHOLE_AXIS] * self._equation.setting.ndim
        try:
            for axis, each in slices.items():
                if each.step not in (None, 1):
                    raise TypeError
                start, stop = (
                    b if b is None else operator.index(b) for b in (each.start, each.stop)
                )
                spans[axis] = (start or 0, stop)
        except (AttributeError, IndexError, TypeError):
            raise InputError(
                f"an update cannot have the region {slices!r:.60}",
                "give a slice without a step for some of the grid's axes, as in {0: slice(0, 4)}",
            ) from None
        return in_3d(spans, WHOLE_AXIS) if slices else WHOLE_GRID

    def _staggered(self, expr: Expr, axis: int, order: int | None, side: int) -> Expr:
        dimension = self._symbols.grid.dimensions[axis]
        return Derivative(
            expr,
            dimension,
            x0={dimension: dimension + side * dimension.spacing / 2},
            fd_order=order or self._equation.setting.space_order,
        )
