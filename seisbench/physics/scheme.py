"""What an equation writes its update with. The compiler supplies it, on Devito's DSL."""

from collections.abc import Mapping
from typing import Any, Protocol

Expr = Any
"""A Devito expression. Every Function is indexed by node; staggering is in the differences."""


class Scheme(Protocol):
    dt: Expr
    """The time step in ms."""
    f0: Expr
    """The source's peak frequency in kHz."""

    def field(self, name: str) -> Expr:
        """A wavefield, as the stages so far have left it."""

    def previous(self, name: str) -> Expr:
        """A wavefield one step earlier, for equations of second order in time."""

    def coefficient(self, name: str) -> Expr:
        """An array from `coefficients`."""

    def profile(self, name: str, axis: int) -> Expr:
        """A 1-D array from `profiles`."""

    def perturbation(self, name: str) -> Expr:
        """An array from `perturb`."""

    def memo(self, name: str) -> Expr:
        """What the background wavefield remembered at this step."""

    def ahead(self, expr: Expr, axis: int, order: int | None = None) -> Expr:
        """The first derivative half a point ahead. Default order: the space order."""

    def behind(self, expr: Expr, axis: int, order: int | None = None) -> Expr:
        """The first derivative half a point behind: minus the transpose of `ahead`."""

    def curvature(self, expr: Expr, axis: int) -> Expr:
        """The centred second derivative: one axis's part of `expr.laplace`."""

    def shift(self, expr: Expr, axis: int, points: int = 1) -> Expr:
        """The value so many points ahead."""

    def maximum(self, *exprs: Expr) -> Expr:
        """The largest, point by point."""

    def keep(self, *exprs: Expr) -> list[Expr]:
        """Compute once, in one pass, what the next `update` goes on to differentiate."""

    def update(
        self,
        new: Mapping[str, Expr],
        remember: Mapping[str, Expr] = ...,
        region: Mapping[int, slice] = ...,
    ) -> None:
        """One stage: a pass over the grid that gives wavefields new values, all at once.

        `remember` gives the memos, which are stored only for a jacobian or a gradient.

        `region` confines the stage to a slice along some axes of the padded grid, as in
        `{0: slice(-4, None)}`. Such a stage corrects the wavefields where they are: it makes no
        new time level, so `previous` stays as it was.
        """
