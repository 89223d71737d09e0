"""Gathers whose spreads move or differ, from the modelling to SEG-Y and back."""

from pathlib import Path

import numpy as np
import pytest
import segyio
from helpers import cli
from matplotlib.image import imread
from segyio import BinField, TraceField
from small_survey import CASE, SHAPE, distance, with_blob

from seisbench import SeisbenchError, run_survey
from seisbench.cli.options import config_keys
from seisbench.planning.survey import Observed, plan_any
from seisbench.results.store import load_traces
from seisbench.studies import model_picture
from seisbench.studies.campaign.case_file import read_case

START = {"vp": np.full(SHAPE, 2.5)}
TRUE = {"vp": with_blob(START["vp"], 30, 8, 0.2)}
MODEL, FWI = (CASE.replace(task=task, shots=None) for task in ("model", "fwi"))
ROWS = [(1, 300, 20, x, 30) for x in (400, 500, 900)] + [(2, 800, 20, x, 40) for x in (600, 700)]


def headers(file, *names):
    return np.column_stack([file.attributes(getattr(TraceField, name))[:] for name in names])


@pytest.mark.slow
def test_ragged_gathers_are_those_of_each_shot_alone_and_serve_as_data():
    np.save("traces.npy", ROWS)
    case = MODEL.replace(geometry="traces.npy")
    result = run_survey(case, TRUE, output="data.h5")
    stored = load_traces("data.h5", result.record.id)
    assert stored["rec"].shape == (2, 202, 3) and not stored["rec"][1, :, 2].any()
    np.testing.assert_equal(stored["receiver_positions"][1], [[600, 40], [700, 40], [np.nan] * 2])
    np.save("source.npy", [(800, 20)])
    np.save("receivers.npy", [(600, 40), (700, 40)])
    alone = run_survey(MODEL.replace(shots="source.npy", receivers="receivers.npy"), TRUE).traces
    assert distance(stored["rec"][1, :, :2], alone["rec"][0]) < 1e-12
    assert alone["receiver_positions"].shape == (2, 2)

    cli("export data.h5 -o data.sgy")
    with segyio.open("data.sgy", ignore_geometry=True) as file:
        found = headers(file, "FieldRecord", "SourceX", "GroupX")
        assert found.tolist() == [[n, 10_000 * sx, 10_000 * rx] for n, sx, _, rx, _ in ROWS]
    given = run_survey(case.replace(task="fwi"), START, observed=stored)
    (name,) = (name for name in given.fields if name.startswith("grad"))
    for data, error in (("data.h5", 1e-12), ("data.sgy", 1e-4)):
        read = run_survey(FWI, START, observed=data)
        assert distance(read.fields[name], given.fields[name]) < error

    near = plan_any(FWI.replace(observed="data.h5", max_offset=250, geometry="traces.npy"))
    assert distance(Observed(near).read(0)["rec"], stored["rec"][0, :, :2]) < 1e-12
    np.save("other.npy", [*ROWS[:-1], (2, 800, 20, 720, 40)])
    with pytest.raises(SeisbenchError, match="does not list gather 2"):
        plan_any(FWI.replace(observed="data.h5", geometry="other.npy"))
    with pytest.raises(SeisbenchError, match="receiver_positions of observed are not this case's"):
        run_survey(FWI.replace(geometry="other.npy"), START, observed=stored)


@pytest.mark.slow
def test_a_stored_survey_replays_and_tells_of_a_changed_geometry(caplog):
    np.save("traces.npy", ROWS)
    run_survey(MODEL.replace(geometry="traces.npy", model="layered"), output="data.h5")
    assert read_case("data.h5", False)["geometry"] == str(Path("traces.npy").absolute())
    assert not caplog.text
    np.save("traces.npy", ROWS[1:])
    read_case("data.h5", False)
    assert "traces.npy has changed" in caplog.text


@pytest.mark.slow
def test_nodes_are_exported_on_the_map_as_they_were_shot_and_read_back_by_node():
    keys = {"problem": "elastic", "model": "marine", "record": ("p", "vx", "vz"), "steps": 60}
    on_the_map = {"map_origin": (500_000, 6_000_000), "map_azimuth": 180}
    case = MODEL.replace(spread="nodes", shots=2, receivers=4, max_offset=500, **keys, **on_the_map)
    traces = run_survey(case, output="nodes.h5").traces
    cli("export nodes.h5 -o nodes.sgy")
    with segyio.open("nodes.sgy", ignore_geometry=True) as file:
        assert file.bin[BinField.SortingCode] == 6
        codes, records, nodes = headers(
            file, "TraceIdentificationCode", "FieldRecord", "TraceNumber"
        ).T
        words = ("SourceX", "SourceY", "SourceDepth", "GroupX", "GroupY", "ReceiverGroupElevation")
        assert (headers(file, "SourceGroupScalar", "ElevationScalar") == -100).all()
        metres, samples = headers(file, *words) / 100, file.trace.raw[:]
    assert codes.tolist() == np.tile(np.repeat([11, 14, 12], 3), 2).tolist()
    assert records[codes == 12].tolist() == [1, 2, 3, 2, 3, 4]
    guns, floor = np.linspace(0, 1180, 4), traces["source_positions"][:, 1]
    expected = [
        [500_000, 6e6 - guns[record - 1], 10, 500_000, 6e6 - 590 * node + 295, -floor[node - 1]]
        for record, node in zip(records, nodes, strict=True)
    ]
    np.testing.assert_allclose(metres, expected, rtol=0, atol=0.0051)
    for kind, code in (("p", 11), ("vx", 14), ("vz", 12)):
        assert distance(samples[codes == code], np.hstack(traces[kind]).T) < 1e-6

    stored = plan_any(FWI.replace(observed="nodes.h5", **keys))
    read = plan_any(FWI.replace(observed="nodes.sgy", spread="nodes", **keys, **on_the_map))
    assert stored.case.spread == "nodes" and stored.geometry.is_reciprocal
    np.testing.assert_allclose(read.geometry.bounds(), stored.geometry.bounds(), atol=0.01)
    assert distance(Observed(read).read(1)["vz"], Observed(stored).read(1)["vz"]) < 1e-6
    by_shot = plan_any(FWI.replace(observed="nodes.sgy", **keys, **on_the_map))
    assert by_shot.geometry.receiver_counts().tolist() == [1, 2, 2, 1]


def test_the_picture_of_a_huge_survey_samples_the_model_and_shows_windows(monkeypatch):
    case = CASE.replace(model="marine", shape=(3001, 2001, 601), spread="streamer", aperture=2000)
    plan, boxes = plan_any(case.replace(task="model")), []
    read = plan.model.read
    monkeypatch.setattr(plan.model, "read", lambda box: boxes.append(box) or read(box))
    model_picture.save_picture(plan, "survey.png")
    assert sum(np.prod([len(span) for span in box]) for box in boxes) < 3e6
    pixels = (255 * imread("survey.png")[..., :3]).round()
    assert (pixels == [0xCC, 0x79, 0xA7]).all(axis=-1).sum() > 2000  # the middle shot's window


@pytest.mark.parametrize("keys", [{"shots": 40}, {"shot_spacing": 5}])
def test_a_streamer_leaves_room_for_its_guns(keys):
    np.savetxt("guns.txt", [(-700, 0), (45, 0)])
    case = MODEL.replace(spread="streamer", source_array="guns.txt", **keys)
    along = plan_any(case).geometry.sources[:, 0]
    assert 700 <= along.min() < 710 and 1125 < along.max() <= 1180 - 45


def test_a_node_that_moves_with_the_tide_is_pointed_out():
    def warnings(tide):
        np.save("traces.npy", [(n, 100 * n, 10, 500, 200 + tide * n) for n in (1, 2, 3)])
        return " ".join(plan_any(MODEL.replace(geometry="traces.npy", spread="nodes")).warnings)

    assert "3 of the 3 nodes" in warnings(0.3) and not warnings(0) and not warnings(15)


def test_a_boundless_offset_keeps_every_receiver():
    assert plan_any(MODEL.replace(max_offset=1e300)).geometry.most_receivers == SHAPE[0]


@pytest.mark.parametrize(("depth", "end"), [("source", "every source"), ("receiver", "node 1")])
def test_nodes_on_a_free_surface_are_refused_by_their_true_names(depth, end):
    with pytest.raises(SeisbenchError, match=f"{end} lies on the free surface"):
        plan_any(MODEL.replace(spread="nodes", free_surface=True, **{f"{depth}_depth": 0}))


def test_another_geometry_sets_aside_a_configs_spread():
    Path("towed.yaml").write_text("{spread: streamer, cables: 1, receiver_depth: 20, receivers: 9}")

    def kept(**flags):
        return config_keys({"config": "towed.yaml", "allow_plugins": False, **flags}).keys()

    assert kept(spread="nodes") == kept(geometry="traces.csv") == {"spread"}
    assert kept(spread="streamer") == kept() == {"spread", "cables", "receiver_depth", "receivers"}


def test_run_sends_a_surveys_flag_to_survey():
    ended = cli("run -P acoustic --aperture 100", status=2)
    assert "--aperture is for a survey; use seisbench survey" in ended.stderr
