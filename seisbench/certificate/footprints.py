"""The nodes that sources and receivers touch, and their weights, worked out afresh.

The solver folds and shifts runs of weights. Here each node's weight comes from a formula in its
distance from the point. The two share only constants and what they find of the model, so that one
checks the other.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from seisbench.certificate.program import Sized
from seisbench.earth.damping import Indices
from seisbench.earth.interpolation import KAISER_SHAPE, SINC_RADIUS, Surroundings
from seisbench.earth.model import Array, Box
from seisbench.physics.equation import Setting, Tap, WaveEquation
from seisbench.physics.stencils import Stencils
from seisbench.physics.taps import on_the_surface

_ON_NODE = 1e-9  # spacings
_LEAST_SIZE = 1e-3  # a weight near a zero of the sinc is rounded as a larger one would be
_EXTRAPOLATED = np.array([0, 3, -3, 1, 0])  # to a free surface, by the parabola through 1, 2 and 3


class Along(NamedTuple):
    """Some points along one axis. Each array is shaped (point, one of its nodes)."""

    node: Indices
    weight: Array
    size: Array
    """The weight if none of its terms cancelled."""


class _Points(NamedTuple):
    """Along one axis, as columns. All but the places are as in `Surroundings`."""

    places: Array
    is_cut: Array
    first: Array
    last: Array
    in_fluid: Array


class Footprints(NamedTuple):
    """A node's weight is the product of one from each axis."""

    axes: list[Along]

    def lie_in(self, box: Box) -> Any:
        """For each point, whether all its nodes do."""
        pairs = zip(self.axes, box, strict=True)
        return ~np.any([(a.size * ~_within(a.node, span)).any(axis=1) for a, span in pairs], axis=0)

    def read(self, values_at: Callable[[list[Indices]], Sized]) -> Sized:
        """`values_at` gets an index for each axis, and they broadcast to (point, x, y, z)."""
        ndim = len(self.axes)
        shapes = (1 + np.eye(ndim, dtype=int) * [a.node.shape[1] - 1 for a in self.axes]).tolist()
        nodes = [a.node.reshape(-1, *shape) for a, shape in zip(self.axes, shapes, strict=True)]
        value, *bounds = (part for part in values_at(nodes) if part is not None)
        for along in reversed(self.axes):
            value = np.einsum("p...n,pn->p...", value, along.weight)
            bounds = [np.einsum("p...n,pn->p...", each, along.size) for each in bounds]
        return Sized(value, *bounds)

    def spread(self, values: Array, box: Box) -> tuple[Box, Sized]:
        """What these values at the points add to a box, on the part of it that they may touch."""
        part = tuple(
            range(max(span.start, a.node.min()), min(span.stop, a.node.max() + 1))
            for a, span in zip(self.axes, box, strict=True)
        )
        value = self._total(values, [along.weight for along in self.axes], part)
        return part, Sized(value, self._total(abs(values), [a.size for a in self.axes], part))

    def touches(self, box: Box) -> Any:
        """For each node of a box, how many of the points have a weight there."""
        return self._total(np.ones(1), [np.sign(along.size) for along in self.axes], box)

    def _total(self, amounts: Array, weights: list[Array], box: Box) -> Any:
        x, *others = map(_on_span, self.axes, weights, box)
        across = reduce(lambda y, z: y[:, :, None] * z[:, None], others)
        # Not by BLAS, whose threads would fight the other ranks for cores.
        return np.einsum("px,p...->x...", x * amounts[:, None], across)


def snapped(places: Array) -> Array:
    return np.where(abs(places - places.round()) < _ON_NODE, places.round(), places)


def furthest(setting: Setting, tap: Tap) -> int:
    """How far from its cell a source or a receiver may touch the grid."""
    radius = SINC_RADIUS if setting.is_physical else 1
    return radius + setting.space_order // 2 * (tap.behind is not None)


def footprints(
    equation: WaveEquation,
    tap: Tap,
    places: Array,
    factor: float,
    around: Surroundings | None = None,
) -> Footprints:
    """`places` has a row for each point, in spacings from the corner of the physical grid."""
    x, *others = (_along(equation, tap, axis, each, around) for axis, each in enumerate(places.T))
    return Footprints([Along(x.node, factor * x.weight, abs(factor) * x.size), *others])


def _along(
    equation: WaveEquation, tap: Tap, axis: int, places: Array, around: Surroundings | None
) -> Along:
    setting, columns = equation.setting, np.zeros((len(places), 5))
    columns[:, 0] = places
    if around:
        cut = around.is_cut[:, axis]
        columns[:, 1:] = np.c_[
            cut, cut * around.first[:, axis], cut * around.last[:, axis], around.in_fluid
        ]
    distinct, which = np.unique(columns, axis=0, return_inverse=True)
    far, points = furthest(setting, tap), _Points(*distinct.T[:, :, None])
    node = np.floor(points.places).astype(np.int64) + np.arange(-far, far + 1)
    terms = _terms(equation, tap, axis, points, node)
    node += setting.origin[axis]
    physical = setting.physical[axis]
    margin = setting.nbl if tap.is_strain and tap.behind == axis else setting.undamped
    allowed = range(max(physical.start - margin, 0), physical.stop + margin)
    weight = np.sum(terms, axis=0) * _within(node, allowed)
    size = np.sum(np.abs(terms), axis=0) * _within(node, allowed)
    size += _LEAST_SIZE * size.max(initial=0) * (size > 0)
    # A node without weight is moved onto one that has some, so that nothing further is read.
    heaviest = np.take_along_axis(node, size.argmax(axis=1)[:, None], axis=1)
    node = np.where(size > 0, node, heaviest.clip(allowed.start, allowed.stop - 1))
    used = size.any(axis=0) | (np.arange(-far, far + 1) == 0)
    chosen = np.ix_(which.ravel(), used)
    return Along(node[chosen], weight[chosen], size[chosen])


def _terms(
    equation: WaveEquation, tap: Tap, axis: int, points: _Points, node: Indices
) -> list[Array]:
    """The terms of each node's weight: its own and its image's, through any difference."""
    setting, is_derived = equation.setting, tap.behind == axis
    has_surface = setting.free_surface and axis == setting.ndim - 1
    stagger = equation.stagger(tap.field)
    is_ahead = axis in stagger
    # Devito's own taps take every field to lie on the nodes.
    is_staggered = tap.one_sided and set(stagger) != {tap.behind} - {None}
    is_placed = setting.is_physical or is_staggered
    places = snapped(points.places - is_ahead / 2 + is_derived / 2) if is_placed else points.places
    if is_derived and not is_ahead:  # The ends of its medium are counted as if it lay ahead.
        points = points._replace(first=points.first + 1, last=points.last + 1)
    kernel = (
        _sinc(places, points) if setting.is_physical else lambda n: (1 - abs(n - places)).clip(0)
    )

    def unbounded(n: Any) -> list[Array]:
        if not (has_surface and is_placed and is_ahead >= is_derived):
            return [kernel(n)]
        if is_ahead and not is_derived:
            return [kernel(n) * (n >= 0), kernel(-1 - n) * (n >= 0) * (-1) ** tap.vanishes]
        has_a_value = (not tap.vanishes) * (1 - points.in_fluid)
        if is_staggered:  # The surface's own node holds it, in half a cell.
            shares = on_the_surface(
                setting.stencils if setting.is_physical else Stencils(2)
            ).items()
            on_surface = kernel(0) * sum(share * (n == depth) for depth, share in shares)
            on_surface *= 1 + tap.is_source * (n == 0)
        else:
            above = kernel(0) + 2 * sum(kernel(-depth) for depth in range(1, SINC_RADIUS))
            on_surface = above * _EXTRAPOLATED.take(n, mode="clip")
        return [kernel(n) * (n > 0), -kernel(-n) * (n > 0), has_a_value * on_surface]

    def of_quantity(n: Any) -> list[Array]:
        if not (tap.is_strain and is_derived):
            return unbounded(n)
        undamped = range(-setting.undamped, len(setting.physical[axis]) + setting.undamped)
        return [term * _within(n - (not is_ahead), undamped) for term in unbounded(n)]

    def of_field(n: Indices) -> list[Array]:
        if not is_derived:
            return of_quantity(n)
        return [
            sign * weight / setting.spacing[axis] * term
            for further, weight in enumerate(setting.stencils.staggered)
            for sign, at in ((1, n - further), (-1, n + 1 + further))
            for term in of_quantity(at)
        ]

    if not has_surface or (is_placed and not is_derived):
        return of_field(node)
    if is_ahead if setting.is_physical else tap.behind is not None:
        return [term * (node >= 0) for n in (node, -1 - node) for term in of_field(n)]
    if tap.is_strain:
        return [term * (node >= (sign < 0)) for sign in (1, -1) for term in of_field(sign * node)]
    return [sign * term * (node > 0) for sign in (1, -1) for term in of_field(sign * node)]


def _sinc(places: Array, points: _Points) -> Callable[[Any], Array]:
    """The weight of any node, for points at a column of places."""
    start = np.floor(places).astype(np.int64) - SINC_RADIUS
    apart = start + np.arange(2 * SINC_RADIUS + 2) - places
    window = np.i0(KAISER_SHAPE * np.sqrt((1 - (apart / SINC_RADIUS) ** 2).clip(0)))
    table = np.where(places % 1, np.sinc(apart) * window * (abs(apart) < SINC_RADIUS), apart == 0)
    table /= table.sum(axis=1, keepdims=True)
    if len(cut := np.flatnonzero(points.is_cut)):
        ends = ((end - places)[cut] for end in (points.first, points.last))
        table[cut] = _polynomial(apart[cut], *ends)
    return lambda n: np.take_along_axis(table, (n - start).clip(0, table.shape[1] - 1), axis=1)


def _polynomial(apart: Array, first: Array, last: Array) -> Array:
    """The weights of nodes at these distances. Only the nearest few between the ends count."""
    is_allowed = (apart > first - 0.5) & (apart < last + 0.5)
    nearness = np.where(is_allowed, abs(apart), np.inf).argsort(axis=1).argsort(axis=1)
    is_used = is_allowed & (nearness < 3 + (first * last <= 0))
    gaps = apart[:, None] - apart[:, :, None]
    factors = np.divide(
        apart[:, None], gaps, out=np.ones_like(gaps), where=is_used[:, None] & (gaps != 0)
    )
    return np.asarray(is_used * factors.prod(axis=2))


def _on_span(along: Along, weights: Array, span: range) -> Array:
    """The weights as (point, node of the span)."""
    point, each = np.nonzero(_within(along.node, span))
    places = point * len(span) + along.node[point, each] - span.start
    sums: Array = np.bincount(places, weights[point, each], len(weights) * len(span)).astype(float)
    return sums.reshape(len(weights), len(span))


def _within(node: Indices, span: range) -> Any:
    return (node >= span.start) & (node < span.stop)
