"""Running an equation on Devito's symbols, and turning those into our expressions.

Only Devito's public parts are used.
"""

import math
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import sympy
from devito import Constant, Derivative, Function, Grid, Max, centered

from seisbench.compiler.arrays import WHOLE_AXIS, WHOLE_GRID, ArrayRole, GridArray, Region, Span
from seisbench.compiler.expressions import Expressions, Node, Term
from seisbench.errors import InputError
from seisbench.physics.equation import Setting, WaveEquation
from seisbench.physics.scheme import Expr
from seisbench.physics.stencils import Stencils
from seisbench.planning.axes import in_3d, kernel_axes

_ANY_SIZE = 64  # no generated code depends on it
_C_FUNCTIONS = {"Abs": "fabs", **{name: name for name in ("sin", "cos", "tan", "exp", "log")}}
_SYMPY_FUNCTIONS = {"sqrt": sympy.sqrt, **{c: getattr(sympy, s) for s, c in _C_FUNCTIONS.items()}}

Formulas = Mapping[GridArray, Expr]
"""New values as the equation wrote them."""


class Symbols:
    """A Devito Function for each array of one operator. They never hold data."""

    def __init__(self, setting: Setting, halo: int) -> None:
        dtype = np.dtype(setting.dtype).type
        self.grid = Grid((_ANY_SIZE,) * setting.ndim, dtype=dtype)
        self.spacing = dict(zip(self.grid.spacing_symbols, setting.spacing, strict=True))
        self.scalars = {name: Constant(name=name, dtype=dtype) for name in ("dt", "f0")}
        self.dimensions = dict(zip(kernel_axes(setting.ndim), self.grid.dimensions, strict=True))
        """Devito's dimension for each of the kernel's axes that the grid has."""
        self.arrays: dict[str, GridArray] = {}
        """The array behind each Function's name."""
        self.expressions = Expressions()
        self._order, self._stencils = (setting.space_order, halo, halo), setting.stencils
        self._functions: dict[GridArray, Expr] = {}
        self._nodes: dict[Expr, int] = {}

    def function(self, array: GridArray) -> Expr:
        if array not in self._functions:
            name = str(array)
            if not (name.isidentifier() and name.isascii()):
                raise InputError(
                    f"{array.name!r} cannot name an array", "use letters, digits and underscores"
                )
            if self.arrays.setdefault(name, array) != array:
                raise InputError(f"two arrays would both be called {name}", "rename one")
            along: dict[str, Any] = {}
            if array.axis is not None:
                along = {"dimensions": (self.dimensions[array.axis],), "shape": (_ANY_SIZE,)}
            self._functions[array] = Function(
                name=name, grid=self.grid, space_order=self._order, **along
            )
        return self._functions[array]

    def node(self, expr: Expr) -> int:
        """A Devito expression as one of `expressions`, with its derivatives written out."""
        expr = sympy.sympify(expr)
        if expr not in self._nodes:
            self._nodes[expr] = self._convert(expr)
        return self._nodes[expr]

    def expr(self, root: int) -> Expr:
        """A node as a Devito expression, for values that were derived on the graph."""
        found: dict[int, Expr] = {}
        for number in self.expressions.needed([root]):
            node = self.expressions[number]
            found[number] = self._revert(node, *(found[each] for each in node.operands))
        return found[root]

    def _convert(self, expr: Expr) -> int:
        expressions = self.expressions
        if isinstance(expr, Derivative):
            return self.node(self._written_out(expr))
        if isinstance(expr, Function) and expr.name in self.arrays:
            return self._load(expr)
        if isinstance(expr, Constant) and expr.name in self.scalars:
            return expressions.scalar(expr.name)
        if expr.is_Add:
            return expressions.weighted_sum(map(self._term, self._open_laplacians(expr.args)))
        weight, factors = self._split(expr)
        if expr.is_Mul or not factors:
            return expressions.product([*map(self.node, factors)], weight)
        if expr.is_Pow and expr.exp.is_Number and float(2 * expr.exp).is_integer():
            return expressions.power(self.node(expr.base), float(expr.exp))
        if isinstance(expr, sympy.Max):
            return expressions.maximum(map(self.node, expr.args))
        if type(expr).__name__ in _C_FUNCTIONS:
            return expressions.function(_C_FUNCTIONS[type(expr).__name__], self.node(expr.args[0]))
        raise InputError(f"an update cannot use {expr!s:.60}", "compute it in `coefficients`")

    def _open_laplacians(self, terms: Iterable[Expr]) -> Iterator[Expr]:
        """Derivatives of one expression, written out so that their stencils can share weights."""
        subjects = [term.expr for term in terms if isinstance(term, Derivative)]
        for term in terms:
            shares = isinstance(term, Derivative) and subjects.count(term.expr) > 1
            yield from sympy.Add.make_args(self._written_out(term)) if shares else [term]

    def _written_out(self, derivative: Expr) -> Expr:
        stencils = self._stencils.points and [
            _fitted(self._stencils, derivative, axis) for axis in range(len(derivative.dims))
        ]
        if not (stencils and all(stencils)):
            return derivative.evaluate
        total = derivative.expr
        for d, power, stencil in zip(
            derivative.dims, derivative.deriv_order, stencils, strict=True
        ):
            moved = {n: total.subs(d, d + n * d.spacing) for n in stencil}
            total = sum(weight / d.spacing**power * moved[n] for n, weight in stencil.items())
        return total

    def _load(self, function: Expr) -> int:
        offset = dict.fromkeys(self.grid.dimensions, 0)
        for dimension, index in zip(function.dimensions, function.indices, strict=True):
            apart = (index - dimension).subs(dimension.spacing, 1)
            if not apart.is_Number or apart != int(apart):
                raise InputError(
                    f"an update reads {function} between points", "use s.ahead or s.behind"
                )
            offset[dimension] = int(apart)
        return self.expressions.load(self.arrays[function.name], in_3d([*offset.values()], 0))

    def _term(self, expr: Expr) -> Term:
        weight, factors = self._split(expr)
        return weight, self.expressions.product([*map(self.node, factors)])

    def _split(self, expr: Expr) -> tuple[float, tuple[Expr, ...]]:
        """A product's numeric weight, grid spacings included, and its other factors."""
        weights, factors = [1.0], []
        for factor in expr.args if expr.is_Mul else (expr,):
            base, exponent = factor.args if factor.is_Pow else (factor, 1)
            if factor.is_number:
                weights.append(float(factor))
            elif base in self.spacing:
                weights.append(self.spacing[base] ** float(exponent))
            else:
                factors.append(factor)
        return math.prod(sorted(weights)), tuple(factors)

    def _revert(self, node: Node, *operands: Expr) -> Expr:
        if node.array:
            moves = ((d, node.offset[axis]) for axis, d in self.dimensions.items())
            return self.function(node.array).subs({d: d + n * d.spacing for d, n in moves if n})
        match node.op:
            case "number":
                return sympy.Float(node.value, 17)
            case "scalar":
                return self.scalars[node.name]
            case "+":
                return operands[0] + operands[1]
            case "-":
                return operands[0] - operands[1]
            case "*":
                return operands[0] * operands[1]
            case "/":
                return operands[0] / operands[1]
            case "max":
                return Max(*operands)
        return _SYMPY_FUNCTIONS[node.op](*operands)


def _fitted(stencils: Stencils, derivative: Expr, axis: int) -> dict[int, float]:
    """By offset, a derivative's weights along one of its axes. Empty if none are fitted for it."""
    dimension, power = derivative.dims[axis], derivative.deriv_order[axis]
    if derivative.fd_order[axis] != stencils.order or derivative.side not in (None, centered):
        return {}
    ahead = float((derivative.x0.get(dimension, dimension) - dimension) / dimension.spacing)
    if derivative.x0.keys() - {*derivative.dims} or derivative.weights:
        return {}
    if (power, ahead) == (2, 0):
        side = dict(enumerate(stencils.second, 1))
        weights = {0: -2 * math.fsum(side.values()), **side, **{-k: w for k, w in side.items()}}
    elif (power, abs(ahead)) == (1, 0.5) or (
        (power, ahead) == (1, 0) and (stencils.order > 2 or derivative.side == centered)
    ):
        side = dict(enumerate(stencils.staggered if ahead else stencils.centred, 1))
        weights = {k - (ahead < 0): w for k, w in side.items()}
        weights |= {(ahead > 0) - k: -w for k, w in side.items()}
    else:
        return {}
    return {derivative.transpose.val * offset: weight for offset, weight in weights.items()}


class Update(NamedTuple):
    new: Mapping[str, Expr]
    remember: Mapping[str, Expr]
    region: Region


class Tracer:
    """A `physics.Scheme` on the wavefields of one role. It collects the updates that are stated."""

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
        is_flag = name in self._equation.flags
        return self._symbols.function(GridArray(ArrayRole.COEFFICIENT, name, is_flag=is_flag))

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
