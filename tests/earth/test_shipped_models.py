"""Models as people ship them: each gives the same earth, or says what it needs."""

import lzma
import os
import pickle
import re
import tarfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import segyio
from earth_files import (
    fortran,
    gzipped,
    hdf5,
    matlab,
    model_of,
    netcdf,
    npy,
    npz,
    patched,
    raw,
    refusal,
    rsf,
    segy,
    su,
    text,
    whole,
)
from helpers import cli, run_json
from matplotlib.image import imread
from shipped_files import (
    CUBE,
    CUBES,
    FEET,
    IN_FEET,
    PLAIN,
    SIZED,
    VP,
    WORDED,
    X,
    Z,
    judi,
    lines_at,
    written,
)

import seisbench
from seisbench.earth.file_model import FileModel, open_model
from seisbench.errors import InputError
from seisbench.planning.plan import plan_case
from seisbench.record import Record
from seisbench.results.keys import setting_of
from seisbench.results.store import load_traces


def assert_is_right(file, shape=None, values=VP):
    model = model_of(file, shape)
    np.testing.assert_allclose(whole(model), values / 1000, rtol=2e-7)
    assert not model.warnings


def message_of(file, shape=None):
    try:
        (warning,) = model_of(file, shape).warnings
    except InputError as error:
        return str(error)
    return warning


def following(message, file):
    """The flag and the shape that a message asks for."""
    words = re.search(r"--field vp=FILE(\S*)", message)[1]
    sizes = re.search(r"with -d ([\d ]+)", message)
    return file + words, sizes and tuple(map(int, sizes[1].split()))


@pytest.mark.parametrize("kind", PLAIN)
def test_a_file_that_says_enough_needs_no_words(kind):
    assert_is_right(PLAIN[kind]())


@pytest.mark.parametrize("kind", WORDED)
def test_the_words_that_a_message_gives_are_the_right_ones(kind):
    file, _, words = (flag := WORDED[kind]()).partition(":")
    assert_is_right(flag)
    assert following(message_of(file), file) == (f"{file}:{words}", None)


@pytest.mark.parametrize("kind", SIZED)
def test_a_file_without_a_shape_takes_it_from_d(kind):
    assert_is_right(SIZED[kind](), VP.shape)


@pytest.mark.parametrize("kind", ["Fortran", "text, wrapped", "raw, depth first", "raw gzipped"])
def test_the_shape_that_is_suggested_is_the_true_one(kind):
    assert "such as -d 30 20" in message_of(SIZED[kind]())


@pytest.mark.parametrize("kind", CUBES)
def test_cubes(kind):
    assert_is_right(CUBES[kind](), values=CUBE)


@pytest.mark.parametrize("write", [raw, npy])
def test_a_sideways_model_with_d_is_told_the_new_d(write):
    file = write(VP.T)
    assert_is_right(*following(message_of(file, VP.T.shape), file))


def test_a_square_model_in_judis_layout_is_depth_first_unless_its_values_say_otherwise():
    square = VP[:20]
    assert_is_right(judi(square), values=square)
    file = judi(square.T)
    assert_is_right(*following(message_of(file), file), values=square)


@pytest.mark.parametrize("write", [raw, fortran, lambda values: text(values.reshape(-1, 1))])
def test_values_in_the_other_order_are_told_what_to_change(write):
    file = write(VP.T)
    assert following(message_of(file, VP.shape), file) == (f"{file}:depth-first", None)
    assert message_of(f"{file}:depth-first", VP.T.shape).endswith("give -d 30 20")
    file = write(VP)
    assert message_of(file, VP.T.shape).endswith("give -d 30 20")
    assert following(message_of(f"{file}:depth-first", VP.shape), file) == (file, None)


@pytest.mark.parametrize(
    ("layers", "dtype"),
    [((2.61, 2.61), "<f4"), ((3.3, 3.3), "<f8"), ((2400, 2600), "<i2"), ((2608, 2608), "<i2")],
)
def test_raw_values_that_spell_characters_are_no_text(layers, dtype):
    vp = np.tile(np.repeat(np.array(layers, dtype), 10), (30, 1))
    file = f"{raw(vp, dtype)}:{np.dtype(dtype).name},little-endian"
    assert_is_right(file, vp.shape, vp * (1000.0 if vp.max() < 14 else 1))


def test_vs_follows_vp_where_a_flag_for_feet_is_not_believed():
    files = {n: patched(segy(VP / k, name=n), IN_FEET) for n, k in (("vp", 1), ("vs", 2))}
    assert np.array_equal(whole(FileModel(files, list(files), None), "vs"), VP / 2000)


def test_the_slowness_of_a_land_model_is_pointed_out_with_both_readings():
    message = message_of(npy(1e3 / (VP - 600)))
    assert "s/km for 0.9 to" in message and "s2/km2 for" in message and message.endswith(":s/km")


def test_a_word_too_many_is_pointed_out():
    file = npy(VP)
    for words in (":depth-first", ":bottom-up", ":depth-first,bottom-up"):
        assert following(message_of(file + words), file) == (file, None)


def test_a_flag_overrules_the_file_and_ends_the_doubt():
    assert_is_right(netcdf(VP.T, "zx", units="ft/s") + ":depth-last,m/s", values=VP.T)
    assert_is_right(npy(VP[:, ::-1]) + ":top-down", values=VP[:, ::-1])
    assert_is_right(npy(VP / 6e3) + ":km/s", values=VP / 6)


def test_a_field_without_the_words_of_vp_is_pointed_out():
    square = VP[:20].T
    files = {"vp": npy(square, "vp.npy") + ":depth-first", "rho": npy(square, "rho.npy")}
    (warning,) = FileModel(files, list(files), None).warnings
    assert warning.endswith("--field rho=FILE:depth-first")


def test_line_numbers_at_unheard_of_bytes_are_offered():
    file = lines_at(233, 237)
    assert_is_right(*following(message_of(file), file), values=CUBE)
    assert "iline=9,xline=21, and leave -d out" in message_of(lines_at(9, 21), (30, 20))


def test_a_unit_that_the_values_do_not_fit_is_not_believed():
    for file in (netcdf(VP / 1000, units="m/s"), patched(segy(VP / 1000), IN_FEET)):
        np.testing.assert_allclose(whole(model_of(file)), VP / 1000, rtol=1e-7)
        assert "read as km/s" in message_of(file)
    file = hdf5({"vp": FEET, "vs": VP / 2000, "rho": VP}, attributes={"/": {"units": "ft/s"}})
    model = FileModel(dict.fromkeys(["vp", "vs", "rho"], file), ["vp", "vs", "rho"], None)
    for name, values in {"vp": VP, "vs": VP / 2, "rho": VP}.items():
        np.testing.assert_allclose(whole(model, name), values / 1000)


def with_coordinates():
    with segyio.open(segy(VP), "r+", ignore_geometry=True) as file:
        file.bin[segyio.su.hdt] = 5000
        for trace in range(len(VP)):
            file.header[trace] = {181: 600 * trace, 185: 800 * trace, 71: -100}
    return "model.sgy"


@pytest.mark.parametrize(
    ("write", "spacing", "warning"),
    [
        (judi, (25, 25), None),
        (lambda: rsf(VP, "d1=5 d2=10"), (10, 5), None),
        (lambda: rsf(VP, 'd1=0.005 d2=0.01 unit1="km" unit2="km"'), (10, 5), None),
        (lambda: rsf(VP / 1000, "d1=0.005 d2=0.01"), (10, 5), "taken for km"),
        (lambda: rsf(FEET, "d1=25 d2=50 unit1=ft"), (15.24, 7.62), None),
        (lambda: rsf(VP, "d1=1 d2=1"), (20, 20), None),
        (lambda: rsf(VP, "d1=0.004 unit1=s d2=10"), (20, 20), "sampled in time"),
        (lambda: npz({"vp": VP, "x": X / 1000, "z": Z / 1000}), (10, 5), "taken for km"),
        (
            lambda: hdf5({"vp": FEET}, attributes={"/": {"dx": 50, "dz": 25, "units": "ft"}}),
            (20, 20),
            "-s 15.24 7.62",
        ),
        (
            lambda: netcdf(VP, ("lon", "z"), coordinates={"lon": (X, {}), "z": (Z, {})}),
            (20, 20),
            None,
        ),
        (lambda: su(VP, steps=(5, 10)), (10, 5), None),
        (lambda: npz({"vp": VP, "x": X, "z": Z}), (10, 5), None),
        (lambda: npz({"vp": VP, "x": X, "z": Z**1.1}), (10, 7.88392), "unevenly"),
        (lambda: matlab({"vp": VP, "dx": 10, "dz": 5}), (10, 5), None),
        (
            lambda: hdf5({"vp": VP.T}, attributes={"vp": {"spacing": [5, 10]}}) + ":depth-first",
            (10, 5),
            None,
        ),
        (lambda: hdf5({"vp": VP, "n": VP.shape, "d": [10, 5], "o": [0, 0]}), (20, 20), "-s 10 5"),
        (lambda: hdf5({"vp": VP, "d": [20, 20]}), (20, 20), None),
        (with_coordinates, (20, 20), "-s 10 5"),
        (lambda: segy(VP), (20, 20), None),
    ],
)
def test_spacing(write, spacing, warning):
    case = seisbench.Case(problem="acoustic", field={"vp": write()}, f0=2)
    plan = plan_case(case)
    assert plan.case.spacing == spacing
    assert [warning in each for each in plan.warnings] == [True] if warning else not plan.warnings
    assert plan_case(case.replace(spacing=7)).case.spacing == (7, 7)


def archive(kind):
    file = npy(VP)
    with kind("model.bin", "w") as packed:
        (packed.add if kind == tarfile.open else packed.write)(file, "model.bin")
    return "model.bin"


def cut(file):
    os.truncate(file, Path(file).stat().st_size - 40)
    return file


def never_written():
    with h5py.File("model.h5", "w") as file:
        file.create_dataset("vp", (10**6, 10**6), "f4", chunks=(9, 9), fillvalue=1500)
    return "model.h5"


def in_a_pipe(how):
    os.mkfifo("pipe")
    with h5py.File("model.h5", "w") as file:
        if how == "link":
            file["vp"] = h5py.ExternalLink("pipe", "/vp")
        else:
            file.create_dataset("vp", (9, 9), "f4", external=[("pipe", 0, 324)])
    return "model.h5:/vp"


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda: written("version https://git-lfs.invalid/spec/v1\nsize 9\n", "m.sgy"), "lfs pull"),
        (lambda: written("<!DOCTYPE html>\n<p>1 2 3</p>", "model.h5"), "web page"),
        (lambda: written(pickle.dumps(VP)), "pickle"),
        (lambda: written(lzma.compress(VP.tobytes())), "xz; unpack"),
        (lambda: archive(tarfile.open), "tar archive"),
        (lambda: archive(zipfile.ZipFile), "zip archive"),
        (lambda: gzipped(hdf5({"vp": VP})), "HDF5 inside gzip"),
        (lambda: written("1500 1600\n".encode("utf-16")), "UTF-16"),
        (lambda: text(VP) + ":int16", "cannot be read as 'int16'"),
        (lambda: written("1500 1500 1500\n1500 n/a 1500\n"), "line 2: 'n/a' is not a number"),
        (lambda: text([(*at, VP[at]) for at in np.ndindex(VP.shape)]), "list of points"),
        (lambda: npz({"vp": np.full((3, 3), None)}), "array of real numbers"),
        (lambda: npz({"a": VP, "b": VP}), "choose from a, b"),
        (lambda: matlab({"vp": VP * 1j}), "of real numbers"),
        (lambda: rsf(VP, form="native_complex"), "sfdd"),
        (lambda: written('n1=9 n2=9 in="gone@"\n'), "'gone@', are missing"),
        (lambda: written('n1=9 n2=9 in="/dev/zero"\n'), "device"),
        (lambda: cut(rsf(VP, packed=True)), "holds 590 values"),
        (lambda: cut(su(VP)), "no format that is known"),
        (lambda: cut(matlab({"vp": VP})), "ends in the middle"),
        (lambda: cut(gzipped(npy(VP))), "cut short"),
        (never_written, "has only"),
        (lambda: netcdf(np.where(VP == 1500, 9999, VP), _FillValue=9999.0), "vp is nan"),
        (lambda: in_a_pipe("link"), "device"),
        (lambda: in_a_pipe("storage"), "device"),
        (lambda: segy(np.where(VP == 1500, 0, VP)), "give water its speed"),
        (lambda: npy(VP) + ":index=0", "no batch"),
        (lambda: npy([VP] * 3) + ":index=3", "from 0 to 2"),
        (lambda: npy(VP) + ":index=-1", "index=0"),
        (lambda: npy(VP) + ":axes=xyz", "is 2-D"),
        (lambda: npy(VP) + ":depth-first,depth-last", "keep one"),
        (lambda: npy(VP) + ":iline=9", "no trace headers"),
        (lambda: segy(VP) + ":iline=9,xline=21", "no grid of line numbers"),
        (lambda: segy(VP) + ":iline=240", "from 1 to 237"),
        (lambda: npy(VP) + ":s2/km2", "FILE:m/s for 1.5 to"),
    ],
)
def test_a_refusal_names_the_cause(write, cause):
    assert cause in refusal({"vp": write()})


def test_an_rsf_model_is_its_file_of_values():
    files = {"vp": rsf(VP)}
    assert open_model(files, ["vp"], None).files["vp"].path.endswith("model.rsf@")
    raw(VP + 100, name="model.rsf@")
    os.utime("model.rsf@", (1, 1))
    assert whole(open_model(files, ["vp"], None)).min() == 1.6


def test_two_ranks_give_the_traces_of_the_plain_earth_and_store_the_warnings():
    flags = "-P viscoelastic --steps 150 -a off --repeats 1 --dtype float64"
    qs = np.where(VP == 1500, 0, 40.0)
    case = seisbench.Case(problem="viscoelastic", steps=150, autotune="off", dtype="float64")
    plain = seisbench.simulate(case, model={"vp": VP, "qs": qs + 500 * (qs == 0)})
    turned = npz({"vp": 1e3 / VP.T[::-1]}, compressed=True) + ":s/km,depth-first,bottom-up"
    fields = "--field", f"vp={turned}", "--field", f"qs={su(qs)}"
    (record,) = run_json(flags, *fields, "--save-traces", "-o", "out.h5", ranks=2)
    for name, traces in load_traces("out.h5", record["id"]).items():
        np.testing.assert_allclose(traces, plain.traces[name], atol=1e-10 * abs(traces).max())
    assert record["inputs"]["vp"]["read_as"].endswith("depth first, bottom up, s/km")
    assert [each for each in record["warnings"] if "qs=FILE:depth-first,bottom-up" in each]


def test_a_dry_run_draws_the_model_with_depth_downwards():
    cli(f"run -P acoustic --field vp={judi()} --receivers none --dry-run --picture model.png")
    picture = imread("model.png")
    column = picture[:, picture.shape[1] // 4, :3]
    greens = column[np.ptp(column, axis=1) > 0.25, 1]  # viridis gets greener with speed
    assert len(greens) > len(column) / 2 and greens[-9] > 0.8 and greens[9] < 0.1
    assert (np.diff(greens[9:-9]) >= 0).all()


def test_models_from_one_file_are_other_simulations():
    file = hdf5({"vp": np.stack([VP, VP + 1]), "start": VP})

    def field_of(words):
        model = model_of(file + words)
        inputs = {"vp": model.files["vp"]._asdict()}
        return setting_of(Record(status="ok", case={}, inputs=inputs), "field")["vp"]

    each = [":index=0", ":index=1", ":start", ":start,depth-first", ":start,bottom-up"]
    assert len(set(map(field_of, each))) == len(each)
    assert field_of(":index=0") == field_of(":/vp,m/s,index=0")
