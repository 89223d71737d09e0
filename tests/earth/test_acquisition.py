"""Source and receivers, with Devito's examples as the oracle."""

import math
from pathlib import Path

import numpy as np
import pytest
from helpers import plain_devito
from scipy.interpolate import RegularGridInterpolator

from seisbench.earth.acquisition import (
    receiver_positions,
    receiver_stations,
    ricker,
    source_position,
)
from seisbench.earth.interpolation import linear
from seisbench.errors import InputError

LINE = ((11, 9), (10.0, 7.5))
CUBE = ((7, 10, 6), (12.5, 20.0, 7.62))
GRIDS = pytest.mark.parametrize(("shape", "spacing"), [LINE, CUBE], ids=["2d", "3d"])
POSITIONS = [[10.5, 20.0], [100.0, 0.0], [0.0, 60.0]]


def devito_geometry(shape, spacing):
    from examples.seismic import demo_model, setup_geometry

    model = demo_model(
        "constant-isotropic", shape=shape, spacing=spacing, nbl=3, dtype=np.float64, space_order=2
    )
    return model, setup_geometry(model, 300, f0=0.015)


def multilinear(field, places):
    def at(*runs):
        nodes = np.ix_(*(run.first[0] + np.arange(run.counts[0]) for run in runs))
        weights = np.ix_(*(run.values[: run.counts[0], 0] for run in runs))
        return (field[nodes] * math.prod(weights)).sum()

    return [at(*map(linear, point[:, None])) for point in places]


@GRIDS
@plain_devito()
def test_defaults_and_wavelet_are_devitos(shape, spacing):
    _, geometry = devito_geometry(shape, spacing)
    np.testing.assert_allclose([source_position(None, shape, spacing)], geometry.src_positions)
    np.testing.assert_allclose(receiver_positions(None, shape, spacing), geometry.rec_positions)
    assert len(receiver_stations(None, shape, spacing)) == geometry.nrec
    wavelet = ricker(geometry.time_axis.time_values, 15)
    np.testing.assert_allclose(wavelet, geometry.src.data[:, 0], atol=1e-13)


@GRIDS
@plain_devito()
def test_weights_sample_a_field_as_devito_does(shape, spacing):
    from devito import Function, Operator, SparseFunction

    grid = devito_geometry(shape, spacing)[0].grid
    random = np.random.default_rng(0)
    positions = random.uniform(0, np.subtract(shape, 1) * spacing, (40, len(shape)))
    field = Function(name="f", grid=grid, space_order=2)
    field.data[:] = random.normal(size=grid.shape)
    samples = SparseFunction(name="s", grid=grid, npoint=40, coordinates=positions)
    Operator(samples.interpolate(field)).apply()

    ours = multilinear(np.array(field.data), positions / spacing + 3)
    np.testing.assert_allclose(ours, samples.data, atol=1e-11)


@GRIDS
def test_weights_on_nodes_edges_and_faces(shape, spacing):
    random = np.random.default_rng(1)
    cells = random.uniform(0, np.subtract(shape, 1), (300, len(shape)))
    on_node = random.random(cells.shape) < 0.5
    cells[on_node] = cells[on_node].round()
    field = random.normal(size=shape)

    places = cells * (1 - 1e-15)
    assert np.array_equal([linear(along).counts for along in places.T], 2 - on_node.T)
    expected = RegularGridInterpolator([np.arange(size) for size in shape], field)(cells)
    ours = multilinear(field, places)
    np.testing.assert_allclose(ours, expected, atol=1e-12)


def test_default_receivers_have_one_node_each():
    runs = [*map(linear, (receiver_positions(None, *CUBE) / CUBE[1]).T)]
    nodes = np.transpose([run.first for run in runs])
    assert nodes.tolist() == [[x, y, 2] for x in range(7) for y in range(10)]
    assert all(np.array_equal(run.values, np.ones((1, 70))) for run in runs)


@GRIDS
def test_no_receivers(shape, spacing):
    positions = receiver_positions("none", shape, spacing)
    assert len(receiver_stations("none", shape, spacing)) == 0
    assert positions.shape == (0, len(shape))


@pytest.mark.parametrize("shape", [(11, 9), (7, 10, 6), (400, 3, 3), (3, 400, 3)])
@pytest.mark.parametrize("count", [1, 2, 3, 7, 12, 97, 1000])
def test_a_count_gives_that_many_distinct_receivers(shape, count):
    spacing = (10.0,) * len(shape)
    positions = receiver_positions(count, shape, spacing)
    assert (
        len(np.unique(positions, axis=0)) == count == len(receiver_stations(count, shape, spacing))
    )
    assert (positions[:, -1] == 20).all()
    assert (positions >= 0).all() and (positions <= 10 * np.subtract(shape, 1)).all()
    np.testing.assert_allclose(positions.mean(axis=0)[1:-1], 5 * np.subtract(shape[1:-1], 1))


def test_a_count_is_spread_evenly():
    assert receiver_positions(5, *LINE)[:, 0].tolist() == [0, 25, 50, 75, 100]
    lattice = receiver_positions(9, (11, 11, 5), (10, 10, 10))
    assert lattice[:, :2].tolist() == [[x, y] for x in (0, 50, 100) for y in (0, 50, 100)]
    _, lengths = np.unique(receiver_positions(97, (11, 11, 5), (10,) * 3)[:, 0], return_counts=True)
    assert len(lengths) == 10 and set(lengths) == {9, 10}


def test_a_given_source():
    assert source_position((100, 0), *LINE).tolist() == [100, 0]
    assert source_position((100.00001, 3), *LINE).tolist() == [100, 3]
    for outside in [(100.1, 5), (5, -1), (5, 61)]:
        with pytest.raises(InputError, match=r"--source.*outside.*100 x 60 m"):
            source_position(outside, *LINE)
    with pytest.raises(InputError, match="3 coordinates but the grid is 2-D"):
        source_position((1, 2, 3), *LINE)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize(
    "text",
    [
        "10.5 20\n100 0\n0 60",
        "# géophones\n\n  10.5   20 # first\n1.0D+02\t0\n% aside\n0 6e1\n\n",
        "x,z\r\n10.5,20\r\n100, 0\r\n0,60,\r\n,\r\n",
        "X (m);Depth (m)\r10,5;20\r100;0\r0;60,0\r",
        "10,5\t20\n100\t0\n0\t60\n",
        "10.5,\t20\n100,\t0\n0,\t60\n",
        '"name","z","x"\n"A 1","20","10.5"\nB,0,100\nC,60,0\n',
        ",x,z\n0,10.5,20\n1,100,0\n2,0,60\n",
        "# z x\n# metres\n20 10.5\n0 100\n60 0\n",
    ],
)
def test_tables_as_people_save_them(text, encoding):
    Path("récepteurs 1.csv").write_bytes(text.encode(encoding))
    assert receiver_positions("récepteurs 1.csv", *LINE).tolist() == POSITIONS
    assert len(receiver_stations("récepteurs 1.csv", *LINE)) == 3


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_spreadsheets_unicode_text_is_read(encoding):
    text = "\N{BYTE ORDER MARK}name\tx\tz\r\nOrléans\t10\t20\r\n"
    Path("r.txt").write_bytes(text.encode(encoding))
    assert receiver_positions("r.txt", *LINE).tolist() == [[10, 20]]


@pytest.mark.parametrize(("encoding", "line"), [("utf-16-le", 1), ("cp1252", 2)])
def test_another_encoding_is_refused_with_the_remedy(encoding, line):
    Path("r.csv").write_text("name,x,z\nOrléans,10,20\n", encoding=encoding)
    with pytest.raises(InputError, match=f"line {line} .* save it as UTF-8"):
        receiver_stations("r.csv", *LINE)


def test_npy_positions():
    np.save("r.npy", np.array(POSITIONS, ">f4", order="F"))
    assert receiver_positions("r.npy", *LINE).tolist() == POSITIONS
    np.save("objects.npy", np.array(POSITIONS, object))
    with pytest.raises(InputError, match="object"):
        receiver_stations("objects.npy", *LINE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("x,z\n", "no positions"),
        ("1 2 3\n", "3 columns and no header that fits, but the grid is 2-D"),
        ("1 2\n3\n", "line 2"),
        ("1 2O\n3 4\n", "line 1"),
        ("1 2\nx z\n", "line 2"),
        ("1 2\n3 -4\n", r"position 2 \(3, -4\) lies outside"),
        ("1 2\n3 nan\n", "position 2"),
        ("x [km],z [km]\n0.01,0.2\n", r"\(10, 200\) lies outside"),
        ("\0\0\1\2", "not text"),
    ],
)
def test_bad_tables(text, cause):
    Path("r.txt").write_text(text)
    with pytest.raises(InputError, match=rf"r\.txt.*{cause}"):
        receiver_stations("r.txt", *LINE)


def test_a_missing_table():
    with pytest.raises(InputError, match="does not exist"):
        receiver_stations("r.txt", *LINE)
