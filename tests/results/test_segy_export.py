"""Gathers as SEG-Y. seisbench packs the bytes itself, and segyio reads them as the oracle."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import segyio
from helpers import cli
from made_up import record, stored, survey
from segyio import BinField, TraceField

from seisbench.errors import InputError
from seisbench.gathers import open_gathers
from seisbench.gathers.segy_writer import SegyExport
from seisbench.results.atomic import write_document

SOURCES = np.array([[100.25, 30, 12.5], [700, 0, 20]])
RECEIVERS = np.array([[0, 0, 40], [400.25, 430, 7.125], [1000, 30, 0]])


def modelled(path="a.h5", dt_ms=2.0, sources=SOURCES, receivers=RECEIVERS, **gathers):
    run = survey(case={"task": "model"}, metrics={"dt_ms": dt_ms})
    geometry = {"source_positions": sources, "receiver_positions": receivers}
    return stored(path, run, traces={**gathers, **geometry})


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def exported(path):
    write_document(Path("out.sgy"), SegyExport(open_gathers(path)))
    return segyio.open("out.sgy", ignore_geometry=True)


def metres(file, word, scalar=TraceField.SourceGroupScalar):
    assert (file.attributes(scalar)[:] < 0).all(), "a negative scalar divides"
    return (file.attributes(word)[:] / -file.attributes(scalar)[:]).tolist()


def test_an_export_replaces_an_export_but_not_recorded_data():
    results = modelled(rec=noise(2, 7, 3))
    for _ in range(2):
        cli(f"export {results} -o ours.sgy")
    segyio.tools.from_array2D("field.sgy", noise(3, 7))
    recorded = Path("field.sgy").read_bytes()
    assert (
        "not SEG-Y that seisbench wrote" in cli(f"export {results} -o field.sgy", status=2).stderr
    )
    assert Path("field.sgy").read_bytes() == recorded


def test_a_survey_has_its_samples_and_geometry_in_the_standard_bytes():
    rec = noise(2, 7, 3)
    with exported(modelled(rec=rec)) as file:
        assert (file.trace.raw[:] == np.concatenate([rec[0].T, rec[1].T])).all()
        assert file.samples.tolist() == [0, 2, 4, 6, 8, 10, 12]
        assert file.attributes(TraceField.FieldRecord)[:].tolist() == [1, 1, 1, 2, 2, 2]
        assert file.attributes(TraceField.TraceNumber)[:].tolist() == [1, 2, 3] * 2
        assert file.attributes(TraceField.TRACE_SEQUENCE_FILE)[:].tolist() == [1, 2, 3, 4, 5, 6]
        assert metres(file, TraceField.SourceX) == [100.25] * 3 + [700] * 3
        assert metres(file, TraceField.SourceY) == [30] * 3 + [0] * 3
        assert metres(file, TraceField.GroupX) == [0, 400.25, 1000] * 2
        assert metres(file, TraceField.GroupY) == [0, 430, 30] * 2
        vertical = TraceField.ElevationScalar
        assert metres(file, TraceField.SourceDepth, vertical) == [12.5] * 3 + [20] * 3
        assert metres(file, TraceField.ReceiverGroupElevation, vertical) == [-40, -7.125, 0] * 2
        assert file.header[1][TraceField.offset] == 500
        assert file.header[5][TraceField.TRACE_SAMPLE_INTERVAL] == 2000
        words = BinField.Traces, BinField.MeasurementSystem, BinField.SEGYRevision
        assert [file.bin[word] for word in words] == [3, 1, 1]
        assert bytes(file.text[0])[-80:].rstrip() == b"C40 END TEXTUAL HEADER"


def test_two_kinds_of_trace_share_a_file_and_come_back_by_name():
    gathers = {"rec1": noise(2, 5, 3), "rec2": 2 * noise(2, 5, 3)}
    with exported(modelled(**gathers)) as file:
        codes = file.attributes(TraceField.TraceIdentificationCode)[:]
        assert codes.tolist() == ([101] * 3 + [102] * 3) * 2
    for back in map(open_gathers, ("out.sgy", "a.h5")):
        assert (back.interval_ms, back.samples, back.most_receivers) == (2, 5, 3)
        assert np.array_equal(back.sources, SOURCES)
        assert np.array_equal(back.receivers(1), RECEIVERS)
        for kind, data in gathers.items():
            assert np.array_equal(back.read(1)[kind], data[1])


@pytest.mark.parametrize(("dt_ms", "interval_us", "hertz"), [(0.7519, 751, 25), (40, 32767, 0.5)])
def test_a_step_that_the_header_cannot_hold_is_resampled(dt_ms, interval_us, hertz):
    def wave(times_ms):
        return np.sin(2 * np.pi * hertz * times_ms / 1000)

    rec = np.tile(wave(dt_ms * np.arange(4000))[:, None], (2, 1, 3))
    rec[:, -1] = 0  # as in every run, whose steps end before it
    with exported(modelled(dt_ms=dt_ms, rec=rec)) as file:
        assert segyio.tools.dt(file) == interval_us
        assert 0 <= 3998 * dt_ms - file.samples[-1] < interval_us / 1000
        np.testing.assert_allclose(file.trace[4], wave(file.samples), atol=1e-6)


@pytest.mark.parametrize("samples", [40_000, 70_000])
def test_long_traces_take_the_words_of_revision_2(samples):
    rec = noise(2, samples, 3)
    with exported(modelled(rec=rec)) as file:
        assert (file.bin[BinField.SEGYRevision], len(file.samples)) == (2, samples)
        assert (file.trace[5] == rec[1, :, 2]).all()
    assert np.array_equal(open_gathers("out.sgy").read(1)["rec"], rec[1])


def test_a_wide_model_takes_a_coarser_scalar_and_a_line_has_signed_offsets():
    line = {"sources": np.array([[3e5, 10]]), "receivers": np.array([[0.125, 20], [9e5, 20]])}
    with exported(modelled(rec=noise(1, 4, 2), **line)) as file:
        assert metres(file, TraceField.GroupX) == [0.125, 9e5]
        assert file.attributes(TraceField.offset)[:].tolist() == [-300_000, 600_000]
    assert open_gathers("out.sgy").sources.tolist() == [[3e5, 10]]


def test_memory_does_not_grow_with_the_shots():
    sources, receivers = np.ones((100, 2)), np.ones((100, 2))
    modelled(rec=noise(100, 500, 100), sources=sources, receivers=receivers)
    tracemalloc.start()
    try:
        exported("a.h5").close()
        back = open_gathers("out.sgy")
        assert sum(back.read(shot)["rec"].size for shot in range(100)) == 5e6
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4e6, "the gathers take 20 MB"


def test_the_command_exports_a_real_run_with_the_receivers_of_its_file():
    Path("receivers.txt").write_text("x z\n100 40\n333.5 60\n")
    flags = "-P acoustic -d 40 40 --steps 60 -a off --source 210 30 --receivers receivers.txt"
    cli(f"run {flags} --save-traces")
    assert "1 shot of 2 traces" in cli("export results -o shot.sgy").stderr
    with segyio.open("shot.sgy", ignore_geometry=True) as file:
        assert metres(file, TraceField.SourceX) == [210, 210]
        assert metres(file, TraceField.GroupX) == [100, 333.5]
        assert (open_gathers("results").read(0)["rec"] == file.trace.raw[:].T).all()
        assert file.trace[0].any()

    written = Path("shot.sgy").read_bytes()
    Path("receivers.txt").write_text("x z\n0 0\n20 0\n")
    assert "has changed since" in cli("export results -o shot.sgy", status=2).stderr
    assert Path("shot.sgy").read_bytes() == written


def test_a_run_is_chosen_only_where_there_is_no_doubt():
    def shot(x, **keys):
        case = {"shape": (3, 9), "spacing": (10, 10), "source": (x, 5), "save_traces": True}
        run = record(case=case | keys)
        stored("results", run, traces={"rec": np.full((4, 3), x, "f4")})
        return run

    stored("results", record(), survey())
    with pytest.raises(InputError, match="no run in results has stored gathers"):
        open_gathers("results")
    first, _ = shot(5), shot(5, threads=2)
    shot(7, operator="adjoint")
    assert open_gathers("results").receivers(0).tolist() == [[0, 20], [10, 20], [20, 20]]
    shot(15)
    with pytest.raises(InputError, match=r"gathers of 2 simulations.*results:ID"):
        open_gathers("results")
    assert open_gathers(f"results:{first.id[-6:]}").sources.tolist() == [[5, 5]]
    with pytest.raises(InputError, match="has no valid run 0x"):
        open_gathers("results:0x")
    with pytest.raises(InputError, match="are 2-D but the grid is 3-D"):
        open_gathers(f"results:{first.id}", ndim=3)


def test_traces_that_do_not_fit_their_geometry_are_refused():
    with pytest.raises(InputError, match="do not fit its geometry"):
        open_gathers(modelled(rec=noise(2, 5, 4)))
