"""The built-in marine earth, and where the water of any model is."""

import tracemalloc

import numpy as np
import pytest

from seisbench import Case
from seisbench.earth.marine import MarineModel
from seisbench.earth.model import ArrayModel
from seisbench.earth.water import water_column
from seisbench.physics.registry import BUILT_IN
from seisbench.planning.plan import plan_case
from seisbench.planning.simulation import define

NAMES = ("vp", "vs", "rho", "qp", "qs", "epsilon", "delta", "gamma", "theta", "phi")
GRIDS = {
    "2 x 1 km": ((201, 101), (10.0, 10.0)),
    "60 x 40 x 12 km": ((61, 41, 61), (1000.0, 1000.0, 200.0)),
    "narrow and deep": ((11, 3, 201), (20.0, 20.0, 200.0)),
}
grids = pytest.mark.parametrize(("shape", "spacing"), GRIDS.values(), ids=GRIDS)


def whole(shape, spacing):
    return MarineModel(shape, spacing, NAMES).read(tuple(map(range, shape)))


@grids
def test_a_box_has_the_values_of_the_whole_earth(shape, spacing):
    expected, random = whole(shape, spacing), np.random.default_rng(0)
    boxes = [[sorted(random.choice(n + 1, 2, replace=False)) for n in shape] for _ in range(20)]
    for ends in [*boxes, [(0, 2)] * len(shape)]:
        box = MarineModel(shape, spacing, NAMES).read(tuple(range(*each) for each in ends))
        assert box.keys() == set(NAMES)
        for name, values in box.items():
            assert (values == expected[name][tuple(slice(*each) for each in ends)]).all()


@grids
def test_the_same_extent_at_half_the_spacing_is_the_same_earth(shape, spacing):
    fine = whole(tuple(2 * n - 1 for n in shape), tuple(step / 2 for step in spacing))
    for name, values in whole(shape, spacing).items():
        assert np.array_equal(fine[name][(slice(None, None, 2),) * len(shape)], values)


@grids
def test_its_survey_bounds_it_and_every_rock_is_physical(shape, spacing):
    pieces = list(MarineModel(shape, spacing, NAMES).survey())
    rocks = {name: np.concatenate([piece[name] for piece in pieces]) for name in NAMES}
    for name, values in whole(shape, spacing).items():
        assert rocks[name].min() <= values.min() <= values.max() <= rocks[name].max()
    vp, vs, epsilon, delta, gamma = (rocks[n] for n in ("vp", "vs", "epsilon", "delta", "gamma"))
    c33, c44 = vp**2, vs**2
    c13 = np.sqrt((c33 - c44) * (c33 * (1 + 2 * delta) - c44)) - c44
    is_stiff = (c33 * (1 + 2 * epsilon) - c44 * (1 + 2 * gamma)) * c33 > c13**2
    assert (delta <= epsilon).all() and is_stiff[vs > 0].all()


@grids
def test_it_has_a_deepening_sea_over_anisotropic_layers_and_buried_salt(shape, spacing):
    earth = whole(shape, spacing)
    water, salt = earth["vs"] == 0, (earth["vp"] == 4.5) & (earth["rho"] < 2.2)
    depths = water.sum(axis=-1)
    assert depths.min() > 0 and (depths[-1] > depths[0]).all()
    assert salt.any() and not salt[..., -1].any()
    assert (earth["vp"][water] == 1.5).all() and (earth["epsilon"][~water & ~salt] > 0).all()
    for name in ("epsilon", "delta", "gamma", "theta", "phi"):
        assert not earth[name][water | salt].any()


@pytest.mark.parametrize("ndim", [2, 3])
def test_the_rock_stays_the_same_at_right_angles_to_its_axis(ndim):
    """On a grid of 1 cm, a step of 3 m along the dip keeps vp, and a level one does not."""
    shape = (300_001, 200_001, 100_001)[3 - ndim :]
    model, random = MarineModel(shape, (0.01,) * ndim, NAMES), np.random.default_rng(1)

    def at(point):
        box = tuple(range(index, index + 1) for index in np.rint(point).astype(int))
        return {name: values.item() for name, values in model.read(box).items()}

    within, level = [], []
    for point in random.uniform(0.3, 0.9, (100, ndim)) * shape:
        here = at(point)
        theta, phi = here["theta"], here["phi"]
        if abs(theta) > 0.2:
            way = np.array([np.cos(phi), np.sin(phi)][: ndim - 1])
            dipping = np.r_[np.cos(theta) * way, -np.sin(theta)]
            within.append(at(point + 300 * dipping)["vp"] == here["vp"])
            level.append(at(point + 300 * np.r_[way, 0])["vp"] == here["vp"])
    assert len(within) > 10 and np.mean(within) > 0.8 and np.mean(level) < 0.2


@pytest.mark.parametrize("problem", BUILT_IN)
def test_every_problem_plans_a_production_grid_without_reading_it(problem):
    case = Case(problem=problem, model="marine", shape=(3001, 2001, 601), free_surface=True)
    case = case.replace(space_order=8, receivers=1)
    tracemalloc.start()
    plan = plan_case(case)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert plan.case.scheme == "physical" and plan.extremes.ranges["vp"][0] == 1.5
    assert peak < 8 * 3001 * 2001  # less than one plane of one field


def test_the_reference_variant_takes_it_in_its_own_scheme():
    case = Case(problem="acoustic", model="marine", variant="reference")
    assert define(case).case.scheme == "devito"


@pytest.mark.parametrize("sea", [1.48, 1.54])
@pytest.mark.parametrize("fields", [("vp",), ("vp", "vs")])
def test_the_water_column_ends_at_the_sea_floor_and_leaves_out_gas_and_land(sea, fields):
    expected = np.arange(200) < np.array([[0], [3], [64], [150]])
    vp = np.where(expected, sea, 1.6)
    vp[:, 160:170] = 1.1
    model = {"vp": vp, "vs": np.where(vp < 1.6, 0, 0.4)}
    model = ArrayModel(vp.shape, {name: model[name] for name in fields})
    assert np.array_equal(water_column(model, (range(4), range(200))), expected)
    assert np.array_equal(water_column(model, (range(1, 4), range(70, 165))), expected[1:, 70:165])
