"""A model gives the same values however it was saved."""

import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
from earth_files import hdf5, npy, raw, refusal, segy, velocities, whole

from seisbench.earth.file_model import FileModel

SHAPES = pytest.mark.parametrize("shape", [(9, 7), (4, 5, 7)], ids=["2d", "3d"])
TYPES = [order + kind for order in "<>" for kind in ("f4", "f8", "i2", "i4", "i8")]


def vp_from(file, shape=None):
    return whole(FileModel({"vp": file}, ["vp"], shape))


@SHAPES
@pytest.mark.parametrize("dtype", TYPES)
def test_raw_type_and_byte_order_are_recognised(shape, dtype):
    vp = velocities(shape)
    assert np.array_equal(vp_from(raw(vp, dtype), shape), vp / 1000)


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", ">f8"])
@pytest.mark.parametrize(
    "layers", [(1.5, 1.5), (2, 2), (2.5, 3), (1.5, 2.5), (1500, 1500), (2048, 3000)]
)
def test_round_floats_are_not_taken_for_integers(dtype, layers):
    vp = np.tile(np.repeat(layers, 4), (6, 1))
    assert np.array_equal(vp_from(raw(vp, dtype), vp.shape), vp / (1000 if vp.max() > 20 else 1))


def test_no_constant_float64_is_taken_for_pairs_of_float32():
    for value in np.linspace(1.5, 4.5, 60, dtype=np.float32):
        vp = np.full((6, 8), value, np.float64)
        assert np.array_equal(vp_from(raw(vp, "<f8"), vp.shape), vp)


@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">f8"])
@pytest.mark.parametrize("anomaly", [0, 0.2])
def test_a_raw_field_that_is_almost_all_zero(dtype, anomaly):
    theta = np.zeros((300, 200))
    theta[211, 57] = anomaly
    files = {"vp": npy(velocities(theta.shape)), "theta": raw(theta, dtype)}
    assert np.array_equal(whole(FileModel(files, list(files), None), "theta"), theta.astype(dtype))


@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
@pytest.mark.parametrize("name", ["vs", "theta"])
def test_a_raw_field_that_fades_to_zero(dtype, name):
    x, y, z = np.ogrid[-1:1:17j, -1:1:19j, -1:1:16j]
    anomaly = (0.3 * np.exp(-75 * (x**2 + y**2 + z**2))).astype(dtype)
    files = {"vp": npy(velocities(anomaly.shape)), name: raw(anomaly, dtype)}
    assert np.array_equal(whole(FileModel(files, list(files), None), name), anomaly)


@pytest.mark.parametrize(("dtype", "words"), [("<i2", "little-endian"), ("<i4", "int32")])
def test_ambiguous_bytes_are_refused_until_their_type_is_given(dtype, words):
    vp = np.full((7, 5), {"<i2": 0x0A0B, "<i4": 1600}[dtype])
    file = raw(vp, dtype)
    message = refusal({"vp": file}, shape=vp.shape)
    assert "could be" in message and f"such as {vp[0, 0]}" in message and "vp=FILE:" in message
    assert np.array_equal(vp_from(f"{file}:{words}", vp.shape), vp / 1000)


def test_a_whole_q_that_is_also_a_short_float_is_asked_about():
    files = {"vp": npy(velocities((9, 7))), "qp": raw(np.full((9, 7), 64), "<i4")}
    assert "could be" in refusal(files)


def test_a_lens_is_not_taken_for_a_wrong_shape():
    x, z = np.ogrid[-1:1:59j, -1:1:39j]
    vp = 2500 + 500.0 * (x**2 + z**2 < 0.2)
    assert np.array_equal(vp_from(raw(vp), vp.shape), vp / 1000)


@SHAPES
def test_raw_in_fortran_order_on_request(shape):
    vp = velocities(shape)
    assert np.array_equal(vp_from(raw(vp.T, ">u2") + ":x-fastest,UINT16", shape), vp / 1000)


@pytest.mark.parametrize("shape", [(40, 90), (60, 60), (72, 50)])
def test_a_wrong_shape_of_the_right_size_is_refused(shape):
    x, z = np.ogrid[:90, :40]
    file = raw(1500 + 50 * z + 30 * np.sin(x / 9))
    assert "-d 90 40" in refusal({"vp": file}, shape=shape)
    assert vp_from(file, (90, 40)).shape == (90, 40)
    assert vp_from(f"{file}:as-is", shape).shape == shape


@pytest.mark.parametrize("shape", [None, (50, 50), (45, 40), (180, 40)])
@pytest.mark.parametrize("top", [2.0, 2000.0])
def test_a_wrong_size_suggests_the_true_shape(shape, top):
    file = raw(np.tile(np.linspace(top, 1.1 * top, 40), (90, 1)))
    message = refusal({"vp": file}, shape=shape)
    assert "3600 float32 values" in message and "-d 90 40" in message


def test_a_float64_file_is_not_taken_for_twice_as_many_float32():
    assert "63 float64 values" in refusal({"vp": raw(velocities((9, 7)), "<f8")}, shape=(18, 7))


@SHAPES
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f8", ">i2", "<u4"])
def test_npy(shape, order, dtype):
    vp = velocities(shape)
    assert np.array_equal(vp_from(npy(vp.astype(dtype, order=order))), vp / 1000)


class TouchesWhenUnpickled:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_npy_is_never_unpickled():
    assert "object" in refusal({"vp": npy(np.full((3, 3), TouchesWhenUnpickled()))})
    assert not Path("unpickled").exists()


@SHAPES
def test_hdf5_dataset_is_the_only_one_or_named_as_the_field_or_given(shape):
    vp, other = velocities(shape), velocities(shape, seed=1)
    lone = hdf5({"x": np.arange(9), "grid/speed": vp.astype(">i2")}, compression="gzip")
    assert np.array_equal(vp_from(lone), vp / 1000)
    both = hdf5({"earth/Vp": vp, "smooth": other})
    assert np.array_equal(vp_from(both), vp / 1000)
    assert np.array_equal(vp_from(both + ":/smooth"), other / 1000)
    assert np.array_equal(vp_from(both + ":smooth,m/s"), other / 1000)


def test_hdf5_after_a_matlab_header():
    vp = velocities((5, 4))
    with h5py.File("model.mat", "w", userblock_size=512) as file:
        file["v"] = vp
    assert np.array_equal(vp_from("model.mat"), vp / 1000)


def test_an_unclear_hdf5_dataset_lists_the_choices():
    vp = velocities((5, 4))
    file = hdf5({"a": vp, "g/b": vp})
    for name in (file, file + ":/c", file + ":/g"):
        assert "choose from /a, /g/b" in refusal({"vp": name})
    file = hdf5({"vp": vp})
    assert "no datasets named rho" in refusal({"vp": file, "rho": file})


@SHAPES
@pytest.mark.parametrize("endian", ["big", "little"])
@pytest.mark.parametrize("code", [1, 2, 3, 5, 6, 11])
@pytest.mark.parametrize("by_crossline", [False, True])
def test_segy(shape, endian, code, by_crossline):
    vp = velocities(shape)
    assert np.array_equal(vp_from(segy(vp, code, endian, by_crossline)), vp / 1000)


def test_ibm_floats_written_without_segyio():
    header = bytearray(3600)
    struct.pack_into(">hxxh", header, 3220, 3, 1)  # three samples a trace, format 1
    trace = bytes(240) + bytes.fromhex("435DC000 437D0000 43BB8000")  # 0x5DC, 0x7D0, 0xBB8
    Path("ibm.SEGY").write_bytes(header + 4 * trace)
    assert vp_from("ibm.SEGY").tolist() == 4 * [[1.5, 2.0, 3.0]]


@pytest.mark.parametrize("line", [lambda n: (5, n), lambda n: (n, 5), lambda n: (n, n // 2)])
def test_one_line_out_of_a_survey_is_2d(line):
    vp = velocities((6, 4))
    assert np.array_equal(vp_from(segy(vp, lines=[line(n) for n in range(6)])), vp / 1000)


def test_segy_without_a_regular_grid_needs_a_shape():
    vp = velocities((3, 4, 5))
    file = segy(vp, lines=[divmod(n, 5) for n in range(12)])
    assert "12 traces" in refusal({"vp": file})
    assert np.array_equal(vp_from(file, vp.shape), vp / 1000)


@pytest.mark.parametrize(
    ("write", "suffix"),
    [(raw, ""), (npy, ".npy"), (lambda vp, name: hdf5({"vp": vp}, name), ".h5"), (segy, ".sgy")],
)
class TestEveryFormat:
    def test_a_path_with_spaces_accents_and_a_colon(self, write, suffix):
        vp = velocities((9, 7))
        Path("modèles à 12:30").mkdir()
        file = write(vp, name=f"modèles à 12:30/vitesse, été{suffix}")
        assert np.array_equal(vp_from(file, vp.shape), vp / 1000)
        assert np.array_equal(vp_from(file + ":m/s", vp.shape), vp / 1000)

    @pytest.mark.parametrize("keep", [0, 5, 20, -9])
    def test_a_truncated_file(self, write, suffix, keep):
        file = Path(write(velocities((9, 7)), name=f"cut{suffix}"))
        file.write_bytes(file.read_bytes()[:keep])
        assert file.name in refusal({"vp": str(file)}, shape=(9, 7))

    def test_an_unknown_word(self, write, suffix):
        file = write(velocities((9, 7)), name=f"model{suffix}")
        assert "'flot32'" in refusal({"vp": file + ":flot32"}, shape=(9, 7))
