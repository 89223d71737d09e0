"""Running an equation's methods on Devito Functions, and collecting the stages that they state."""

from collections.abc import Mapping

import numpy as np
from devito import Constant, Derivative, Function, Grid, Max

from seisbench.backend import program
from seisbench.backend.lowering.graph import Graph
from seisbench.backend.lowering.stage import Assignments, Stage
from seisbench.errors import InputError
from seisbench.physics.equation import WaveEquation
from seisbench.physics.scheme import Expr

_ANY_SIZE = 64  # the C does not depend on it


class Symbols:
    """The Functions of one program. They never hold data."""

    def __init__(self, equation: WaveEquation, comm: object = None) -> None:
        self.equation, setting = equation, equation.setting
        dtype = np.dtype(setting.dtype).type
        self.grid = Grid((_ANY_SIZE,) * setting.ndim, dtype=dtype, comm=comm)
        self.spacing = dict(zip(self.grid.spacing_symbols, setting.spacing, strict=True))
        self.graph = Graph(self.grid.dimensions, self.spacing)
        self.scalars = {name: Constant(name=name, dtype=dtype) for name in ("dt", "f0")}
        self.kept: list[Assignments] = []
        self._functions: dict[str, Expr] = {}

    def function(self, name: str, axis: int | None = None) -> Expr:
        if not (name.isidentifier() and name.isascii()):
            raise InputError(f"{name!r} cannot name an array; use letters, digits and underscores")
        if name not in self._functions:
            halo = self.equation.reach()
            order = (self.equation.setting.space_order, halo, halo)
            along = {}
            if axis is not None:
                along = {"dimensions": (self.grid.dimensions[axis],), "shape": (_ANY_SIZE,)}
            self._functions[name] = Function(name=name, grid=self.grid, space_order=order, **along)
        return self._functions[name]


class DevitoScheme:
    """A `physics.Scheme` on one set of wavefields."""

    def __init__(self, symbols: Symbols, prefix: str, inline: bool) -> None:
        """`inline` leaves kept derivatives for Devito's compiler to find."""
        self.dt, self.f0 = symbols.scalars["dt"], symbols.scalars["f0"]
        self.updates: list[tuple[Mapping[str, Expr], Mapping[str, Expr]]] = []
        self._symbols, self._prefix, self._inline = symbols, prefix, inline
        self._equation = symbols.equation

    def field(self, name: str) -> Expr:
        if name not in self._equation.fields():
            raise InputError(f"the equation uses a wavefield {name!r} that `fields` does not list")
        return self._symbols.function(self._prefix + name)

    def previous(self, name: str) -> Expr:
        if not self._equation.second_order:
            raise InputError("s.previous needs an equation with second_order = True")
        return self._symbols.function(self.field(name).name + program.BEFORE)

    def coefficient(self, name: str) -> Expr:
        return self._symbols.function(program.COEFFICIENT + name)

    def profile(self, name: str, axis: int) -> Expr:
        return self._symbols.function(f"{program.PROFILE}{name}_{axis}", axis)

    def perturbation(self, name: str) -> Expr:
        return self._symbols.function(program.PERTURBATION + name)

    def memo(self, name: str) -> Expr:
        return self._symbols.function(program.MEMO + name)

    def ahead(self, expr: Expr, axis: int, order: int | None = None) -> Expr:
        return self._staggered(expr, axis, order, 1)

    def behind(self, expr: Expr, axis: int, order: int | None = None) -> Expr:
        return self._staggered(expr, axis, order, -1)

    def shift(self, expr: Expr, axis: int) -> Expr:
        dimension = self._symbols.grid.dimensions[axis]
        return expr.subs(dimension, dimension + dimension.spacing)

    def maximum(self, *exprs: Expr) -> Expr:
        return Max(*exprs)

    def keep(self, *exprs: Expr) -> list[Expr]:
        if self._inline and all(expr.has(Derivative) for expr in exprs):
            return list(exprs)
        count = sum(map(len, self._symbols.kept))
        kept = {
            self._symbols.function(f"{program.KEPT}{count + n}"): e for n, e in enumerate(exprs)
        }
        self._symbols.kept.append(kept)
        return list(kept)

    def update(self, new: Mapping[str, Expr], remember: Mapping[str, Expr] = {}) -> None:
        self.updates.append((new, remember))

    def stage(self, new: Mapping[str, Expr], others: Assignments) -> Stage:
        """A wavefield of second order overwrites its older level, and the two then swap."""
        swapping = self._equation.second_order
        target = self.previous if swapping else self.field
        swaps = [(self.field(name).name, target(name).name) for name in new if swapping]
        update = {**others, **{target(name): value for name, value in new.items()}}
        symbols = self._symbols
        stage = Stage(symbols.graph, update, symbols.kept, swaps, symbols.grid.dim)
        if stage.reach > self._equation.reach():
            raise InputError(
                f"an update reads {stage.reach} points away, so `reach` must return that, not "
                f"{self._equation.reach()}"
            )
        return stage

    def _staggered(self, expr: Expr, axis: int, order: int | None, side: int) -> Expr:
        dimension = self._symbols.grid.dimensions[axis]
        return Derivative(
            expr,
            dimension,
            x0={dimension: dimension + side * dimension.spacing / 2},
            fd_order=order or self._equation.setting.space_order,
        )
