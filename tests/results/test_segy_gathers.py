"""Reading shot gathers from SEG-Y that segyio wrote, as another program would have."""

from pathlib import Path

import numpy as np
import pytest
import segyio
from segyio import BinField, TraceField

from seisbench.errors import InputError
from seisbench.gathers import open_gathers, segy_reader

SAMPLES = 6


def trace(shot=1, source_x=100, receiver_x=300, **words):
    return {
        "FieldRecord": shot,
        "SourceX": source_x,
        "GroupX": receiver_x,
        "SourceDepth": 10,
        "ReceiverGroupElevation": -20,
        **words,
    }


def written(*traces, name="in.sgy", sample_format=5, endian="big", **file_words):
    """Sample s of trace t holds 10 t + s. The interval is 4 ms."""
    spec = segyio.spec()
    spec.format, spec.endian, spec.tracecount = sample_format, endian, len(traces)
    spec.samples = 4.0 * np.arange(SAMPLES)
    with segyio.create(name, spec) as file:
        file.bin.update({getattr(BinField, word): value for word, value in file_words.items()})
        for number, words in enumerate(traces):
            file.header[number] = {getattr(TraceField, name): words[name] for name in words}
            file.trace[number] = (10 * number + np.arange(SAMPLES)).astype(file.dtype)
    return name


def numbers_of(gathers, shot, kind="rec"):
    """Which of the file's traces a shot holds."""
    return (gathers.read(shot)[kind][0] / 10).tolist()


@pytest.mark.parametrize(("sample_format", "endian"), [(1, "big"), (5, "little"), (3, "big")])
def test_each_shot_has_its_own_receivers_in_any_order(sample_format, endian, monkeypatch):
    monkeypatch.setattr(segy_reader, "_TRACES_A_SCAN", 4)
    shots = [(7, 100, 0), (7, 100, 50), (3, 900, 800), (7, 100, 75), (7, 100, 99), (8, 100, 0)]
    path = written(*(trace(*shot) for shot in shots), sample_format=sample_format, endian=endian)
    gathers = open_gathers(path)
    assert gathers.sources.tolist() == [[100, 10], [900, 10], [100, 10]]
    assert (gathers.interval_ms, gathers.samples, gathers.most_receivers) == (4, SAMPLES, 4)
    assert gathers.receivers(0).tolist() == [[0, 20], [50, 20], [75, 20], [99, 20]]
    assert [numbers_of(gathers, shot) for shot in range(3)] == [[0, 1, 3, 4], [2], [5]]
    assert gathers.read(1)["rec"].tolist() == [[20], [21], [22], [23], [24], [25]]
    assert gathers.read(1)["rec"].dtype == np.float32


def test_shots_without_a_record_number_are_told_apart_by_their_source():
    gathers = open_gathers(written(trace(0, 100), trace(0, 200), trace(0, 100, SourceDepth=30)))
    assert gathers.sources.tolist() == [[100, 10], [200, 10], [100, 30]]


def test_scalars_feet_and_elevations_give_metres_downwards():
    words = {"SourceY": 50, "GroupY": 70, "SourceSurfaceElevation": -5}
    path = written(trace(SourceGroupScalar=-100, ElevationScalar=10, **words), MeasurementSystem=2)
    gathers = open_gathers(path)
    np.testing.assert_allclose(gathers.sources, [[0.3048, 0.1524, 45.72]])
    np.testing.assert_allclose(gathers.receivers(0), [[0.9144, 0.21336, 60.96]])


def test_a_line_takes_the_axes_of_the_grid():
    assert open_gathers(written(trace()), ndim=3).sources.tolist() == [[100, 0, 10]]
    path = written(trace(SourceY=500, GroupY=500))
    assert open_gathers(path, ndim=2).receivers(0).tolist() == [[300, 20]]
    with pytest.raises(InputError, match="from y = 0 to 500 m, but the grid is 2-D"):
        open_gathers(written(trace(GroupY=500)), ndim=2)


def test_dead_auxiliary_and_geophone_traces_are_left_out():
    codes = [1, 2, 0, 4, 12, 11]
    path = written(*(trace(receiver_x=code, TraceIdentificationCode=code) for code in codes))
    assert numbers_of(open_gathers(path), 0) == [0, 2, 5]
    assert open_gathers(path).receivers(0)[:, 0].tolist() == [1, 0, 11]


ALL = ("p", "vx", "vy", "vz")


def component(code, *place):
    return trace(*place, TraceIdentificationCode=code)


def test_components_go_by_the_standards_codes_in_any_order():
    places = [(11, 10), (11, 20), (12, 20), (14, 10), (13, 10), (13, 20), (14, 20), (12, 10)]
    path = written(*(component(code, 1, 100, x) for code, x in places))
    gathers = open_gathers(path, components=ALL)
    found = {kind: numbers_of(gathers, 0, kind) for kind in gathers.kinds}
    assert found == {"p": [0, 1], "vx": [3, 6], "vy": [4, 5], "vz": [7, 2]}
    assert open_gathers(path, components=("vz",)).kinds == ("vz",)
    assert open_gathers(path).kinds == ("rec",)
    with pytest.raises(InputError, match="p and vz at different receivers"):
        open_gathers(written(component(11), component(12, 1, 100, 5)), components=ALL).read(0)


@pytest.mark.parametrize(
    ("code", "words", "signs"),
    [(0, "", (1, 1)), (1, "", (-1, 1)), (2, "", (1, -1)), (1, ":reverse=vz", (1, -1))],
)
def test_compression_and_downward_motion_are_read_as_positive(code, words, signs):
    path = written(component(11), component(12), ImpulseSignalPolarity=code)
    gather = open_gathers(path + words, components=ALL).read(0)
    assert (gather["p"][1, 0], gather["vz"][1, 0] / 11) == signs
    assert open_gathers(path).read(0)["rec"][1, 0] == 1


def test_components_may_lie_in_files_of_their_own():
    places = [written(component(1), name="h.sgy"), written(component(1), name="z.sgy") + ":as=vz"]
    assert list(open_gathers(places, components=ALL).read(0)) == ["p", "vz"]
    places[1] = written(component(12, 1, 100, 5), name="z.sgy")
    with pytest.raises(InputError, match="differ in the positions within gather 1"):
        open_gathers(places, components=ALL).receivers(0)


def test_node_gathers_are_collected_from_any_order_and_from_several_files(monkeypatch):
    monkeypatch.setattr(segy_reader, "_TRACES_A_SCAN", 2)
    traces = [trace(1, 10, 500), trace(1, 10, 700), trace(2, 20, 700), trace(2, 20, 500)]
    places = [written(*traces), written(trace(3, 30, 900), trace(3, 30, 700), name="more.sgy")]
    nodes = open_gathers(places, by_node=True)
    assert nodes.is_reciprocal and nodes.sources.tolist() == [[500, 20], [700, 20], [900, 20]]
    assert nodes.receivers(1).tolist() == [[10, 10], [20, 10], [30, 10]]
    assert [numbers_of(nodes, node) for node in range(3)] == [[0, 3], [1, 2, 1], [0]]


@pytest.mark.parametrize(
    ("words", "samples"),
    [
        ({"DelayRecordingTime": 8}, [0, 0, 0, 1, 2, 3, 4, 5]),
        ({"DelayRecordingTime": -120, "ScalarTraceHeader": -10}, [3, 4, 5]),
    ],
)
def test_a_recording_delay_is_taken_out(words, samples):
    gathers = open_gathers(written(trace(**words), SEGYRevision=1))
    assert (gathers.read(0)["rec"][:, 0].tolist(), gathers.samples) == (samples, len(samples))


def test_the_interval_may_be_in_the_traces_alone_unsigned_or_extended():
    path = written(trace(TRACE_SAMPLE_INTERVAL=40_000 - 2**16), Interval=0)
    assert open_gathers(path).interval_ms == 40
    content = bytearray(Path(written(trace(), SEGYRevision=2)).read_bytes())
    content[3272:3280] = np.array(62.5, ">f8").tobytes()
    Path(path).write_bytes(content)
    assert open_gathers(path).interval_ms == 0.0625
    content[3272:3280] = np.array(5e-324, ">f8").tobytes()
    Path(path).write_bytes(content)
    assert open_gathers(path).interval_ms == 4


@pytest.mark.parametrize(
    ("words", "file_words", "message"),
    [
        ({"GroupX": 0, "ReceiverGroupElevation": 0}, {}, "no receiver positions"),
        ({"ReceiverGroupElevation": 20}, {}, r"20 m above the model's top.*in.sgy:depth-positive"),
        ({"CoordinateUnits": 2}, {}, "longitude and latitude"),
        ({"TraceIdentificationCode": 12}, {}, "no live trace of pressure"),
        ({"TRACE_SAMPLE_INTERVAL": 2000}, {}, "intervals of 2000 and 4000 µs"),
        ({}, {"Interval": 0}, "no sample interval"),
        ({"DelayRecordingTime": 3}, {}, "recording delays"),
        ({"DelayRecordingTime": -400}, {}, "recording delays"),
        (
            {"DelayRecordingTime": 400, "ScalarTraceHeader": 10_000},
            {"SEGYRevision": 1},
            "recording delays",
        ),
    ],
)
def test_headers_that_would_be_misread_are_refused(words, file_words, message):
    with pytest.raises(InputError, match=message):
        open_gathers(written(trace(**words), **file_words))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-5], r"cannot be read as SEG-Y.*copy it again"),
        (lambda content: content[:3600], "cannot be read as SEG-Y"),
        (lambda content: content[:3300], "cannot be read as SEG-Y"),
        (lambda content: b"x z\n1 2\n", "is not SEG-Y"),
        (lambda content: b"", "is empty"),
        (
            lambda content: content[:3220] + b"\0\0" + content[3222:3840],
            "no whole number of traces",
        ),
        (lambda content: content[:-4] + b"\x7f\xc0\0\0", "not finite in shot 1"),
    ],
)
def test_a_damaged_file_gets_one_clear_error(damage, message):
    path = Path(written(trace(), trace()))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        open_gathers(str(path)).read(0)


def test_a_file_that_changes_under_the_reader_is_noticed():
    gathers = open_gathers(written(trace(), trace(2)))
    written(trace())
    with pytest.raises(InputError, match="changed while it was being read"):
        gathers.read(1)
