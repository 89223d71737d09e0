"""Folded weights and fused loops, on stages that are small enough to work out by hand."""

import numpy as np
import pytest

from seisbench.backends.vector.fusing import fused, one_loop
from seisbench.backends.vector.marching import march
from seisbench.backends.vector.weights import with_weights_folded
from seisbench.certificate.program import Formula, Sized
from seisbench.compiler.arrays import ArrayRole, GridArray
from seisbench.compiler.expressions import Expressions
from seisbench.compiler.graph import make_stage
from seisbench.planning.axes import X, Y, Z

U, NEW, B = (GridArray(ArrayRole.FORWARD, name) for name in ("u", "new", "b"))
AXIS = [GridArray(ArrayRole.COEFFICIENT, f"n{axis}") for axis in (X, Y, Z)]
FIRST, SECOND, THIRD = (GridArray(ArrayRole.KEPT, name) for name in "012")
GRIDS = dict(zip((U, B, *AXIS), np.random.default_rng(0).uniform(1, 2, (5, 8, 8, 8)), strict=True))
WEIGHTS = {-1: 0.002, 0: -0.06, 1: 0.06, 2: -0.002}


def slope(e, array, axis, side=1):
    offsets = {n: tuple(side * n * (each == axis) for each in range(3)) for n in WEIGHTS}
    return e.weighted_sum((side * w, e.load(array, offsets[n])) for n, w in WEIGHTS.items())


def numpy_slope(values, axis, side=1):
    return sum(side * w * np.roll(values, -side * n, axis) for n, w in WEIGHTS.items())


def divergence_of_fluxes(axes):
    e, fluxes = Expressions(), dict(zip(axes, (FIRST, SECOND, THIRD), strict=False))
    kept = [{flux: e.product([e.load(B), slope(e, U, axis)])} for axis, flux in fluxes.items()]
    total = e.weighted_sum((1.0, slope(e, flux, axis, -1)) for axis, flux in fluxes.items())
    return make_stage("stage", e, {NEW: total}, kept)


def on_a_periodic_grid(expressions, statements):
    grids = dict(GRIDS)

    def leaf(node):
        return Sized.exact(np.roll(grids[node.array], np.negative(node.offset), (0, 1, 2)))

    for each in statements:
        results = Formula(expressions, each.values.values())(leaf)
        grids |= {array: r.value for array, r in zip(each.values, results, strict=True)}
    return grids[NEW]


def test_folding_and_fusing_leave_the_divergence():
    expected = sum(numpy_slope(GRIDS[B] * numpy_slope(GRIDS[U], i), i, -1) for i in range(3))
    folded = with_weights_folded(divergence_of_fluxes((X, Y, Z)))
    moved = fused(folded)
    for statements in (folded.statements, moved.statements, (*moved.kept, one_loop(moved))):
        assert on_a_periodic_grid(folded.expressions, statements) == pytest.approx(expected, 1e-12)


def along_an_axis(offsets):
    """Σ ∂ᵢ(nᵢ s) + u(x + 3), with s = Σ nᵢ ∂ᵢu. The outer differences weigh offset k by k + 5."""
    e = Expressions()
    slopes = (e.product([e.load(n), slope(e, U, axis)]) for axis, n in enumerate(AXIS))
    kept = {FIRST: e.weighted_sum((1.0, each) for each in slopes)}
    terms = [(1.0, e.load(U, (3, 0, 0)))]
    for axis, n in enumerate(AXIS):
        for k in offsets:
            at = tuple(k * (each == axis) for each in range(3))
            terms.append((k + 5.0, e.product([e.load(n, at), e.load(FIRST, at)])))
    return make_stage("stage", e, {NEW: e.weighted_sum(terms)}, [kept])


@pytest.mark.parametrize("offsets", [(-2, -1, 0, 1), (-3, -1, 1, 3), (-1, 0), (1, 2)])
def test_flux_form_is_the_same_divergence_with_each_coefficient_read_once(offsets):
    s = sum(GRIDS[n] * numpy_slope(GRIDS[U], axis) for axis, n in enumerate(AXIS))
    expected = np.roll(GRIDS[U], -3, X) + sum(
        (k + 5) * np.roll(GRIDS[n] * s, -k, axis) for axis, n in enumerate(AXIS) for k in offsets
    )
    stage = fused(along_an_axis(offsets))
    assert on_a_periodic_grid(stage.expressions, stage.statements) == pytest.approx(expected, 1e-12)
    if max(offsets) > 0:
        read = [array for array, _ in stage.expressions.loads(stage.roots) if array in AXIS]
        assert sorted(read, key=str) == AXIS


def test_the_rings_of_fluxes_are_overwritten_in_place():
    """The sum reads the flux along x two planes back, and the update reads the others one back."""
    rings = march(along_an_axis((-2, -1, 0, 1)), {}, frozenset(), in_one_loop=True).rings
    assert sorted((r.planes, r.rows, r.drifts) for r in rings) == [
        (1, (-2, 1), False),
        (1, (0, 0), False),
        (1, (0, 0), True),
        (2, (0, 0), False),
    ]


def test_a_flux_has_one_multiplication_fewer():
    """Two differences, their weighted sum and b make five operations."""
    stage = divergence_of_fluxes((X,))
    flops = [
        s.expressions.flops(s.kept[0].values.values()) for s in (stage, with_weights_folded(stage))
    ]
    assert flops == [6, 5]


def test_a_function_of_a_kept_value_gets_its_weight_back():
    e = Expressions()
    kept = [{FIRST: e.weighted_sum([(3.0, e.load(U)), (0.5, e.load(B))])}]
    root = e.maximum([e.power(e.load(FIRST), -0.5), e.number(0.4)])
    folded = with_weights_folded(make_stage("stage", e, {NEW: root}, kept))
    expected = np.maximum((3 * GRIDS[U] + 0.5 * GRIDS[B]) ** -0.5, 0.4)
    assert on_a_periodic_grid(e, folded.statements) == pytest.approx(expected, 1e-12)


def test_a_flux_along_the_row_comes_before_the_fused_loop():
    assert set(one_loop(fused(divergence_of_fluxes((X, Y, Z)))).values) == {FIRST, SECOND, NEW}


def test_a_nested_value_is_not_taken_ahead_with_its_neighbour():
    """The third value is needed a row ahead, where the second would not yet find the first."""
    e = Expressions()
    kept = [{FIRST: slope(e, U, X)}, {SECOND: e.load(FIRST), THIRD: e.load(B)}]
    root = e.product([e.load(SECOND), e.load(THIRD, (0, 1, 0))])
    stage = fused(make_stage("stage", e, {NEW: root}, kept))
    assert [list(each.values) for each in stage.kept] == [[FIRST], [SECOND], [THIRD]]
    assert {at for array, at in e.loads(stage.roots) if array in (FIRST, SECOND, THIRD)} == {
        (0, 0, 0)
    }
