"""A model that is averaged onto another grid, with --model-spacing."""

from pathlib import Path

import numpy as np
import pytest
from helpers import run_json

import seisbench
from seisbench import Case
from seisbench.earth import resampled_model
from seisbench.earth.model import ArrayModel
from seisbench.earth.resampled_model import ResampledModel
from seisbench.errors import InputError
from seisbench.gathers import open_gathers
from seisbench.planning.survey import define_any


def test_it_keeps_its_interface_and_its_fluid():
    """Water over rock, which meet 15 m down."""
    layers = {"vp": [1.5, 1.5, 3, 3], "vs": [0, 0, 2, 2], "rho": [1, 1, 2, 2]}
    original = ArrayModel((2, 4), {n: np.tile(column, (2, 1)) for n, column in layers.items()})
    model = ResampledModel(original, (10, 10), (-50, -22), (16, 16), (1, 6))
    fields = model.read((range(1), range(6)))
    wet = 13 / 16  # of the cell from 2 to 18 m
    rho = wet + 2 * (1 - wet)
    vp = (rho * (wet / 1.5**2 + (1 - wet) / 18)) ** -0.5
    assert fields["vp"][0] == pytest.approx([1.5, 1.5, vp, 3, 3, 3])
    assert fields["vs"][0] == pytest.approx([0, 0, 0, 2, 2, 2])
    assert fields["rho"][0, 2] == pytest.approx(rho)


def test_a_cell_has_the_mean_of_its_losses_and_the_axis_that_its_points_share():
    """The middle cell holds two points, whose angles are two ways to give one axis."""
    pairs = {"vp": (2, 2), "qp": (10_000, 30), "theta": (0.5, np.pi - 0.5), "phi": (3, 3 - np.pi)}
    arrays = {name: np.tile(np.repeat(pair, 3), (2, 2, 1)) for name, pair in pairs.items()}
    model = ResampledModel(
        ArrayModel((2, 2, 6), arrays), (10,) * 3, (0, 0, 5), (20,) * 3, (2, 2, 3)
    )
    cell = {
        name: each.item() for name, each in model.read((range(1), range(1), range(1, 2))).items()
    }
    assert cell["qp"] == pytest.approx(2 / (1 / 10_000 + 1 / 30))
    assert (cell["theta"], cell["phi"]) == pytest.approx((0.5, 3))


def test_a_raw_file_is_asked_for_its_shape_under_the_right_name():
    np.linspace(np.full(61, 1.5), 3, 41).T.astype("f4").tofile("vp.bin")
    with pytest.raises(InputError, match="--model-shape 61 41"):
        define_any(Case(problem="acoustic", field={"vp": "vp.bin"}, model_spacing=10))


def test_its_values_do_not_depend_on_the_boxes_that_are_read(monkeypatch):
    vp = np.random.default_rng(0).uniform(1.5, 4, (40, 9, 30))
    model = ResampledModel(
        ArrayModel(vp.shape, {"vp": vp}), (5, 7, 5), (0,) * 3, (13,) * 3, (16, 6, 13)
    )
    whole = model.read(tuple(map(range, model.shape)))["vp"]
    assert whole[0, 0, 0] == pytest.approx(vp[0, 0, 0])  # The absorbing layer repeats it.
    monkeypatch.setattr(resampled_model, "POINTS_AT_ONCE", 100)
    part = model.read((range(3, 16), range(2, 3), range(5, 9)))["vp"]
    assert np.array_equal(part, whole[3:, 2:3, 5:9])


def test_an_echo_comes_at_its_own_time_wherever_the_new_nodes_fall():
    """An interface that was moved to the nearest wall of a cell would move it by 2.5 ms."""
    vp = np.broadcast_to(np.where(np.arange(201) < 152, 2.0, 2.4), (101, 201))
    case = Case(problem="acoustic", model_spacing=2, source=(100, 20), receivers=1, tn=500, nbl=10)
    case = case.replace(space_order=8, sample_interval=0.25, autotune="off", repeats=1)

    def arrival(spacing):
        trace = seisbench.simulate(case.replace(spacing=spacing, dt=0.8), {"vp": vp}).traces["rec"]
        return 0.25 * trace[1200:].argmax()

    assert [arrival(12), arrival(13)] == pytest.approx([arrival(4)] * 2, abs=1)


@pytest.mark.parametrize("spread", [None, "streamer", "nodes"])
def test_a_survey_keeps_its_shots_and_its_smoothing(spread):
    case = Case(problem="elastic", model="marine", task="rtm", spread=spread, shots=3)
    own = define_any(case.replace(shape=(120, 60), spacing=10))
    coarse = define_any(case.replace(model_shape=(120, 60), model_spacing=10, spacing=23))
    assert (coarse.case.shape, coarse.case.smooth) == ((53, 27), own.case.smooth)
    assert np.array_equal(coarse.geometry.sources, own.geometry.sources)
    assert np.array_equal(coarse.geometry.receivers(1), own.geometry.receivers(1))
    assert define_any(coarse.case).setting == coarse.setting


def test_a_stored_run_knows_its_receivers_and_replays_on_any_grid():
    np.save("vp.npy", np.linspace(np.full(61, 1.5), 3, 41).T)
    flags = "-P acoustic --field vp=vp.npy --model-spacing 10 -t 100 -a off --save-traces"
    (first,) = run_json(f"{flags} -s 25 -o out.h5")
    assert first["inputs"].keys() == {"vp"} and first["case"]["shape"] == [25, 17]
    assert open_gathers("out.h5").receivers(0)[[1, -1]].tolist() == [[10, 20], [600, 20]]
    assert run_json("--config out.h5")[0]["norms"] == first["norms"]
    (finer,) = run_json("--config out.h5 -s 20 --dry-run")
    assert (finer["case"]["shape"], finer["case"]["source"]) == ([31, 21], [300, 10])
    Path("case.yaml").write_text("problem: acoustic\nshape: [61, 41]\n")
    (preset,) = run_json("--config case.yaml --model-spacing 10 -s 20 --dry-run")
    assert preset["case"]["shape"] == [31, 21]


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [
        ({"model_shape": (40, 30)}, "give --model-spacing"),
        ({"model_spacing": 10, "shape": (40, 30)}, "give --model-shape"),
        ({"model_spacing": 10, "model_shape": (40, 30), "shape": (9, 9)}, "drop -d"),
        ({"model_spacing": (5, 5, 5), "model_shape": (40, 30)}, "has 3 values"),
    ],
)
def test_two_grids_that_do_not_fit_are_refused(keys, remedy):
    with pytest.raises(InputError, match=remedy):
        define_any(Case(problem="acoustic", **keys))
