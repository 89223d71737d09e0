"""Images and gradients as SEG-Y and .npy, read by segyio, by NumPy and by the model reader."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import segyio
from in_process import invoke
from made_up import record, stored, survey
from segyio import TraceField

from seisbench.earth.file_model import FileModel
from seisbench.errors import InputError
from seisbench.results.store import Run, open_output

ON_THE_MAP = {"map_origin": (431_250.5, 6_348_700), "map_azimuth": 30}


def imaged(shape=(7, 5, 9), spacing=(25, 12.5, 10), names=("image",), status="ok", **case):
    """Stores a survey in a.h5, and gives its fields. They could be speeds, so as to be models."""
    random = np.random.default_rng(0)
    fields = {name: random.uniform(2, 2.1, shape).astype("f4") for name in names}
    pictures = dict.fromkeys(("vp", "wavefield"), np.ones((shape[0], shape[-1]), "f4"))
    run = survey(case={"shape": shape, "spacing": spacing, **case}, status=status)
    open_output("a.h5").add_all([Run(run, {}, fields | pictures)])
    return fields


@pytest.fixture(autouse=True)
def thin_slabs(monkeypatch):
    monkeypatch.setattr("seisbench.results.layout._POINTS_A_SLAB", 100)


def test_segyio_opens_a_cube_with_its_lines_depths_and_places_on_the_map():
    image = imaged(**ON_THE_MAP)["image"]
    assert "wrote image, 7×5×9" in invoke("export a.h5 -o image.sgy")[1]
    with segyio.open("image.sgy") as file:
        assert np.array_equal(segyio.tools.cube(file), image)
        assert (list(file.ilines), list(file.xlines)) == ([*range(1, 8)], [*range(1, 6)])
        assert list(file.samples) == [*range(0, 90, 10)]
        east, north, scalar = (
            file.attributes(word)[:].reshape(7, 5)
            for word in (TraceField.CDP_X, TraceField.CDP_Y, TraceField.SourceGroupScalar)
        )
    x, y = np.ix_(25 * np.arange(7), 12.5 * np.arange(5))
    assert abs(east / -scalar - (431_250.5 + x / 2 - y * 0.75**0.5)).max() <= 0.0051
    assert abs(north / -scalar - (6_348_700 + x * 0.75**0.5 + y / 2)).max() <= 0.0051


@pytest.mark.parametrize("place", [{}, ON_THE_MAP])
@pytest.mark.parametrize("spacing", [(25, 12.5, 10), (7.62, 50, 62.5), (3, 0.05), (20, 33.3333)])
def test_the_model_reader_gets_the_same_values_and_spacing(spacing, place):
    shape = (7, 5, 9)[-len(spacing) :]
    image = imaged(shape, spacing, **place)["image"]
    invoke("export a.h5 -o image.sgy")
    model = FileModel({"vp": "image.sgy"}, ["vp"], None)
    assert np.array_equal(model.read(tuple(map(range, shape)))["vp"], image)
    assert model.spacing() == spacing


def test_a_file_that_was_regridded_under_our_text_header_has_its_new_spacing():
    imaged((7, 9), (25, 10))
    invoke("export a.h5 -o image.sgy")
    with segyio.open("image.sgy", "r+") as file:
        for header in file.header:
            header[TraceField.CDP_X] *= 2
    assert FileModel({"vp": "image.sgy"}, ["vp"], None).spacing() == (50, 10)


@pytest.mark.parametrize("file", ["big.npy", "big.sgy"])
def test_a_field_is_never_held_whole(file):
    image = imaged((100, 50, 200))["image"]
    invoke(f"export a.h5 -o {file}")  # which does the imports
    tracemalloc.start()
    invoke(f"export a.h5 -o {file}")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < image.nbytes / 4
    assert np.array_equal(np.load(file) if ".npy" in file else segyio.tools.cube(file), image)


def test_one_of_several_fields_must_be_named():
    fields = imaged(names=("grad_lam", "grad_mu"), task="fwi")
    invoke("export a.h5 --field grad_mu -o mu.npy")
    assert np.array_equal(np.load("mu.npy"), fields["grad_mu"])
    imaged(names=("grad_mu",), task="fwi", f0=5)
    for flags, words in {
        "-o g.npy": "holds grad_lam, grad_mu, vp, wavefield; choose one with --field",
        "--field grad_nu -o g.sgy": "no field 'grad_nu'.*grad_mu",
        "--field grad_mu -o g.sgy": "grad_mu of 2 simulations",
        "--field vp --last 1 -o g.sgy": "not on the model's whole grid",
        "--field grad_mu -o g.csv": "csv holds no field",
    }.items():
        with pytest.raises(InputError, match=words):
            invoke(f"export a.h5 {flags}")
    assert not list(Path().glob("g.*"))


def test_the_image_of_an_invalid_survey_is_not_exported():
    imaged(status="invalid")
    with pytest.raises(InputError, match="is invalid"):
        invoke("export a.h5 -o image.npy")


def test_an_image_replaces_neither_a_model_nor_gathers():
    imaged()
    np.save("vp.npy", np.ones((3, 3)))
    shot = record(case={"shape": (3, 5), "spacing": (10, 10), "save_traces": True})
    invoke(f"export {stored('t.h5', shot, traces={'rec': np.ones((4, 3), 'f4')})} -o data.sgy")
    for file in map(Path, ("vp.npy", "data.sgy")):
        before = file.read_bytes()
        with pytest.raises(InputError, match="that seisbench wrote"):
            invoke(f"export a.h5 -o {file}")
        assert file.read_bytes() == before
