"""Geometries that follow a rule, against lists of their traces."""

import pickle
import tracemalloc

import numpy as np
import pytest

from seisbench import Case, SeisbenchError, identity
from seisbench.earth import stations
from seisbench.earth.geometry import FixedSpread, ListedSpreads
from seisbench.planning.inputs import planned_record
from seisbench.planning.survey import define_survey

LINE = Case(problem="acoustic", task="model", model="marine", shape=(101, 41), spacing=10)
CUBE = LINE.replace(shape=(61, 41, 31))
FIELD = LINE.replace(shape=(3001, 2001, 601), spacing=20)


def geometry_of(case, **keys):
    return define_survey(case.replace(**keys)).geometry


def spreads_of(geometry):
    return [geometry.receivers(shot) for shot in range(len(geometry))]


def assert_outline_is_that_of_its_traces(geometry, slack=1e-9):
    spreads = spreads_of(geometry)
    assert geometry.receiver_counts().tolist() == list(map(len, spreads))
    every = map(np.vstack, zip(geometry.sources, spreads, strict=True))
    tight = np.array([[each.min(axis=0), each.max(axis=0)] for each in every])
    spare = (geometry.bounds() - tight) * [[-1], [1]]
    assert spare.min() > -1e-9 and spare[..., :-1].max() <= slack


@pytest.mark.parametrize("case", [LINE, CUBE], ids=["2-D", "3-D"])
@pytest.mark.parametrize(
    "keys",
    [{}, {"receivers": 97}, {"spread": "streamer"}, {"spread": "nodes"}],
    ids=["fixed", "uneven lines", "streamer", "nodes"],
)
def test_max_offset_keeps_just_the_receivers_within_it(case, keys):
    whole, near = (geometry_of(case, shots=5, max_offset=limit, **keys) for limit in (None, 150))
    assert len(whole) == len(near) == 5
    for source, every, kept in zip(whole.sources, spreads_of(whole), spreads_of(near), strict=True):
        offsets = np.linalg.norm((every - source)[:, :-1], axis=1)
        assert np.array_equal(kept, every[offsets < 150.000001]) and 0 < len(kept) < len(every)
    assert_outline_is_that_of_its_traces(whole)
    assert_outline_is_that_of_its_traces(near)


@pytest.mark.parametrize("ndim", [2, 3])
def test_scattered_stations_are_counted_exactly_in_strips(ndim, monkeypatch):
    monkeypatch.setattr(stations, "_MOST_STRIPS", 20)
    points = np.random.default_rng(1).uniform(0, 1000, (3050, ndim))
    geometry = FixedSpread(points[:50], stations.Scattered(points[50:])).within(210)
    apart = np.linalg.norm(points[:50, None, :-1] - points[50:, :-1], axis=2)
    assert geometry.receiver_counts().tolist() == (apart <= 210).sum(axis=1).tolist()
    assert_outline_is_that_of_its_traces(geometry, slack=2 * 1000 / 20)


def test_listed_spreads_by_receiver_have_the_same_traces():
    points = np.random.default_rng(2).uniform(0, 1000, (13, 3))
    runs = np.array([[1, 2, 5], [0, 0, 3], [2, 8, 10], [0, 8, 9], [2, 0, 3]])
    by_shot = ListedSpreads(points[:3], points[3:], runs)
    by_node = by_shot.by_receiver()
    forward = {(*by_shot.sources[n], *r) for n, rs in enumerate(spreads_of(by_shot)) for r in rs}
    back = {(*s, *by_node.sources[n]) for n, ss in enumerate(spreads_of(by_node)) for s in ss}
    assert forward == back and len(back) == 12 and len(by_node) == 7 and by_node.is_reciprocal
    assert_outline_is_that_of_its_traces(by_shot)
    assert_outline_is_that_of_its_traces(by_node)


def test_a_streamer_lies_as_its_keys_say():
    keys = {"cables": 3, "cable_spacing": 50, "cable_length": 200, "near_offset": 40}
    keys |= {"receivers": 15, "source_depth": 6, "receiver_depth": 9, "shot_spacing": 120}
    geometry = geometry_of(CUBE, spread="streamer", **keys)
    lines = [50, 125, 200, 275, 350]
    assert geometry.sources.tolist() == [[x, y, 6] for y in lines for x in (240, 360, 480, 600)]
    cables = [[x, y, 9] for y in (75, 125, 175) for x in (320, 270, 220, 170, 120)]
    assert geometry.receivers(5).tolist() == cables


def test_defaults_on_a_large_model_are_those_at_sea():
    towed = define_survey(FIELD.replace(spread="streamer"))
    cables = towed.geometry.receivers(0) - towed.geometry.sources[0]
    assert np.ptp(cables, axis=0).tolist() == [8000, 1100, 0] and len(cables) == 12 * 641
    assert geometry_of(FIELD, spread="nodes").most_receivers == 1201 * 801


@pytest.mark.parametrize("problem", ["acoustic", "elastic"])
def test_nodes_lie_between_the_water_and_the_rock(problem):
    shape = (21, 11, 30)
    x, y, z = np.indices(shape)
    is_rock = z >= 5 + x // 2 + y // 5
    model = {"vp": np.where(is_rock, 2.5, 1.5)}
    if problem == "elastic":
        model |= {"vs": 1.2 * is_rock, "rho": 1.0 + is_rock}
    case = Case(problem=problem, task="model", spacing=10, spread="nodes", node_spacing=40)
    nodes = define_survey(case, model).geometry.sources
    assert nodes[:, :2].tolist() == [[x, y] for x in range(20, 200, 40) for y in (30, 70)]
    assert nodes[:, 2].tolist() == (45 + 10 * (nodes[:, 0] // 20 + nodes[:, 1] // 50)).tolist()


def test_nodes_without_a_sea_floor_are_warned_of():
    shot = define_survey(LINE.replace(model="constant", spread="nodes", shots=3))
    assert any("no sea floor under 3 of 3 nodes" in warning for warning in shot.warnings)


def test_shots_samples_a_survey_whose_spacing_is_given():
    shot = define_survey(LINE.replace(spread="nodes", node_spacing=100, shots=2))
    assert len(shot.whole_geometry) == 10 and shot.geometry.sources[:, 0].tolist() == [250, 750]
    assert define_survey(LINE.replace(spread="nodes", node_spacing=100)).shots == 10


def test_shots_that_max_offset_leaves_no_receiver_are_left_out():
    shot = define_survey(LINE.replace(shots=5, receivers=1, max_offset=200))
    assert shot.geometry.sources[:, 0].tolist() == [300, 500, 700]
    assert any("left out 2 of 5 shots" in warning for warning in shot.warnings)


@pytest.mark.parametrize(
    "keys",
    [
        {"receivers": 10**6},
        {"spread": "streamer", "receivers": 10**6, "max_offset": 5000},
        {"spread": "nodes", "receiver_depth": 1000, "max_offset": 300},
    ],
)
def test_a_hundred_billion_traces_are_planned_without_a_list_of_them(keys):
    tracemalloc.start()
    shot = define_survey(FIELD.replace(shots=100_000, **keys))
    assert shot.geometry.bounds().shape == (100_000, 2, 3) and planned_record(shot)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6 and len(pickle.dumps(shot)) < 50e6


def test_each_geometry_has_its_own_identity_and_its_stored_case_gives_it_again():
    choices = [
        {},
        {"max_offset": 200},
        {"receiver_depth": 35},
        {"spread": "streamer"},
        {"spread": "streamer", "cables": 2, "max_offset": 150},
        {"spread": "streamer", "shot_spacing": 100},
        {"spread": "nodes"},
        {"spread": "nodes", "receivers": 30},
        {"spread": "nodes", "node_spacing": 100},
    ]
    digests = []
    for keys in [*choices, {"spread": "fixed"}]:
        shot = define_survey(CUBE.replace(shots=3, **keys))
        again = define_survey(Case.from_mapping(shot.case.to_mapping()))
        assert again.case == shot.case
        assert np.array_equal(*(np.vstack(spreads_of(each.geometry)) for each in (shot, again)))
        digests.append(identity.simulation(planned_record(shot)))
    assert len(set(digests)) == len(choices) and digests[0] == digests[-1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cables": 2}, "--cables is for --spread streamer"),
        ({"spread": "streamer", "node_spacing": 5}, "--node-spacing is for --spread nodes"),
        ({"spread": "streamer", "cable_length": 600}, "cables end 630 m behind"),
        ({"spread": "streamer", "cables": 6, "cable_spacing": 90}, "cables span 450 m"),
        ({"spread": "streamer", "cables": 3, "receivers": 10}, "cannot be shared among 3"),
        ({"spread": "streamer", "shots": "at.npy"}, "receivers of shot 1 in --spread streamer"),
        ({"spread": "streamer", "receivers": "at.npy"}, "takes only their number"),
        ({"spread": "streamer", "shot_spacing": 1e-5}, "over 10,000,000 positions"),
        ({"spread": "streamer", "max_offset": 5}, "no shot has a receiver within"),
        ({"spread": "nodes", "node_spacing": 200, "shots": 7}, "holds 6 shots, not 7"),
        ({"spread": "nodes", "receivers": 9, "shot_spacing": 50}, "each place the true sources"),
        ({"shots": "at.npy", "source_depth": 5}, "--source-depth has no use"),
        ({"receiver_depth": 301}, "lies under the model"),
    ],
)
def test_keys_that_do_not_fit_are_refused(keys, message):
    np.save("at.npy", [[50, 200, 10]])
    with pytest.raises(SeisbenchError, match=message):
        geometry_of(CUBE, **keys)
