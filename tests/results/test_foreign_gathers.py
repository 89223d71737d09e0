"""Other programs' conventions for shot gathers, in files that are put together byte by byte.

Unless a test says otherwise, sources are 20 m deep and receivers 50 m.
"""

import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
from made_up import record, stored

from seisbench.errors import InputError
from seisbench.gathers import open_gathers
from seisbench.gathers.segy_writer import SegyExport

SAMPLES, STANDARD = 6, {41: -50, 49: 20}
SHORT_WORDS = (69, 109, 115, 117, 169, 215, 3217, 3221, 3225)
REVISION_2 = {3501: b"\2\0", 3507: 1}


def packed(size, words, order=">", floats="f"):
    block = bytearray(size)
    for byte, value in words.items():
        kind = floats if isinstance(value, float) else "h" if byte in SHORT_WORDS else "i"
        data = value if isinstance(value, bytes) else struct.pack(order + kind, value)
        block[byte - 1 : byte - 1 + len(data)] = data
    return bytes(block)


def values(shot, samples=SAMPLES):
    return 100.0 * shot + np.arange(2 * samples).reshape(samples, 2)


def written(
    name, words=STANDARD, shots=(1, 2), *, head=(), second=None, order=">", samples=SAMPLES
):
    """Shot n is at x = 100 n, and has receivers at x = 30 and 60. `second` is a further header."""
    content = b""
    if ".su" not in name:
        content = packed(3600, {3217: 2000, 3221: samples, 3225: 5, **dict(head)}, order)
    for shot in shots:
        for channel, trace in enumerate(values(shot, samples).T, 1):
            own = {9: shot, 13: channel, 73: 100 * shot, 81: 30 * channel, 115: samples, 117: 2000}
            content += packed(240, own | words, order)
            content += b"" if second is None else packed(240, second, order, "d")
            content += trace.astype(order + "f4").tobytes()
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content)
    return name


def fingerprint(places):
    return open_gathers(places, ndim=2).input_file().fingerprint


def assert_is_the_survey(places, shots=(1, 2)):
    gathers = pickle.loads(pickle.dumps(open_gathers(places)))
    assert gathers.sources.tolist() == [[100 * shot, 20] for shot in shots]
    assert (gathers.interval_ms, gathers.samples, gathers.most_receivers) == (2, SAMPLES, 2)
    for number, shot in enumerate(shots):
        assert gathers.receivers(number).tolist() == [[30, 50], [60, 50]]
        assert np.array_equal(gathers.read(number)["rec"], values(shot))
    assert fingerprint(gathers.places) == fingerprint(written("plain.sgy", shots=shots))


@pytest.mark.parametrize(
    "words",
    [
        {41: 250, 45: 300, 49: 20, 53: 300, 57: 300},
        {41: -50, 45: -20},
        {41: -50, 45: -5, 49: 15},
        {41: -50, 49: 20, 61: 900, 65: 900},
    ],
)
def test_depths_that_the_headers_settle(words):
    assert_is_the_survey(written("a.sgy", words))


@pytest.mark.parametrize(
    ("words", "said", "hint"),
    [
        ({41: 50, 45: 20}, "depth-positive", "a.sgy:depth-positive"),
        ({41: 50, 49: 20}, "Depth_Positive", "a.sgy:depth-positive"),
        ({41: 50, 45: 20, 49: 20}, "depth-positive", "a.sgy:depth-positive"),
        ({41: 40, 45: 10}, "depth-positive,datum=10", "a.sgy:depth-positive"),
        ({41: 250, 45: 300, 49: 20}, "datum=300", "a.sgy:datum=METRES"),
        ({41: 250, 45: 280, 53: 300, 57: 290}, "datum=300", "datums from 290 to 300"),
        ({41: -50, 49: 20, 53: 7, 57: 7}, "datum=0", "datum=7 if .*datum=0"),
        ({41: -150, 45: -120, 53: -100, 57: -100}, "datum=-100", "datum=-100 if .*datum=0"),
        ({49: 20, 61: 50, 65: 50}, "receivers=sea-floor", "bytes 65-68.*receivers=sea-floor"),
        ({41: -50, 61: 20}, "sources=sea-floor", "bytes 61-64.*sources=sea-floor"),
        ({41: -50, 45: -20, 49: 20}, "sources=elevation", "both in bytes 45-48 and in bytes 49-52"),
        ({41: -50, 45: -10, 49: 10}, "sources=both", "sources=both if they add up"),
        ({41: 250, 49: 20, 53: 300, 57: 300}, "sources=depth", "no elevation for its sources"),
    ],
)
def test_doubtful_depths_are_refused_until_words_settle_them(words, said, hint):
    with pytest.raises(InputError, match=hint):
        open_gathers(written("a.sgy", words))
    assert_is_the_survey(f"a.sgy:{said}")


def test_a_hint_keeps_the_words_that_were_given():
    with pytest.raises(InputError, match=r"shots:depth-positive,sources=both if"):
        written("shots/a.sgy", {41: 50, 45: 5, 49: 15})
        open_gathers("shots:depth-positive")
    assert_is_the_survey("shots:depth-positive,sources=both")


def test_a_datum_is_in_metres_though_the_file_is_in_feet():
    written("a.sgy", {41: 1000, 45: 1000}, head={3255: b"\0\2"})
    assert open_gathers("a.sgy:datum=304.8").receivers(0)[:, 1].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("said", "message"),
    [
        ("depth-postive", "did you mean depth-positive"),
        ("datum=high", "datum must be a number"),
        ("datum=nan", "datum must be finite"),
        ("datum=1,datum=2", "datum twice"),
        ("sources=up", "choose from elevation"),
    ],
)
def test_wrong_words_are_refused(said, message):
    with pytest.raises(InputError, match=message):
        open_gathers(f"{written('a.sgy')}:{said}")


@pytest.mark.parametrize("order", "<>")
def test_seismic_unix(order):
    assert_is_the_survey(written("a.su", order=order))


def test_seismic_unix_may_have_its_times_in_d1_and_f1():
    gathers = open_gathers(written("a.su", STANDARD | {117: 62, 181: 62.5e-6, 185: 125e-6}))
    assert (gathers.interval_ms, gathers.first_recorded) == (0.0625, 2)
    assert_is_the_survey(written("a.su", STANDARD | {181: 0.002}))
    assert_is_the_survey(written("a.su", STANDARD | {181: 500_000, 185: 1_100_000_000}))


@pytest.mark.parametrize("name", ["a.sgy", "a.su"])
def test_unassigned_bytes_are_no_time_scalar(name):
    gathers = open_gathers(written(name, STANDARD | {109: 4, 215: 10}))
    assert (gathers.first_recorded, gathers.samples) == (2, SAMPLES + 2)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("samples", [SAMPLES, 60])
def test_revision_2_with_a_further_header(samples, order):
    written("a.sgy", head=REVISION_2, second={233: b"SEG00001"}, order=order, samples=samples)
    assert fingerprint("a.sgy") == fingerprint(written("b.sgy", samples=samples))


def test_the_words_of_the_standard_second_header_win_and_a_programs_own_do_not():
    exact = {33: -45.0, 41: 5.0, 57: 20.0, 145: 2000.0, 233: b"SEG00001"}
    assert_is_the_survey(written("a.sgy", {41: -3, 49: 7, 69: 10}, head=REVISION_2, second=exact))
    own = {33: -999.0, 233: b"ACME0001"}
    assert_is_the_survey(written("a.sgy", head=REVISION_2, second=own))
    with pytest.raises(InputError, match="no lengths"):
        open_gathers(written("a.sgy", head=REVISION_2, second={113: np.nan}))


def test_a_folder_is_read_in_natural_order_and_files_in_the_order_given():
    for name, shot in {"s10.sgy": 3, "s9.SEGY": 2, "s1.su.shot": 1, ".s2.sgy": 4}.items():
        written(f"line:1/{name}", shots=[shot])
    Path("line:1/README").write_text("Three shots\n")
    assert_is_the_survey("line:1", shots=(1, 2, 3))
    deep = written("deep.sgy", {41: 50, 45: 20}, shots=[5]) + ":depth-positive"
    assert_is_the_survey([deep, "line:1"], shots=(5, 1, 2, 3))


@pytest.mark.parametrize("name", ["shot_{}.sgy", "y.su.shot{}"])
def test_a_damaged_file_in_a_folder_is_not_passed_over(name):
    _, cut = (Path(written(f"shots/{name.format(n)}", shots=[n])) for n in (1, 2))
    cut.write_bytes(cut.read_bytes()[:-4])
    with pytest.raises(InputError, match=cut.name):
        open_gathers("shots")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"words": STANDARD | {117: 4000}, "head": {3217: 4000}}, "interval: 2 ms and 4 ms"),
        ({"samples": 7}, "length: 6 samples and 7"),
        ({"words": STANDARD | {109: 2}, "samples": 5}, "recording delay"),
        ({"words": {41: 250, 45: 280, 53: 300, 57: 300}}, "datum .*0 and 300 m"),
        ({"words": STANDARD | {77: 500, 85: 500}}, "y of their line: 0 and 500 m"),
        ({"shots": [3, 2]}, r"a.sgy and .*b.sgy both hold the shot at \(200, 20\)"),
    ],
)
def test_files_that_disagree_are_refused(other, message):
    with pytest.raises(InputError, match=message):
        open_gathers([written("a.sgy"), written("b.sgy", **{"shots": [3], **other})], ndim=2)


def test_a_source_may_be_in_two_files_with_other_receivers_but_no_trace_twice():
    cables = [written("a.sgy"), written("b.sgy", {41: -80, 49: 20})]
    assert len(open_gathers(cables).sources) == 4
    with pytest.raises(InputError, match="traces of shot 1 twice"):
        open_gathers(written("a.su", shots=[1, 2, 1])).receivers(0)


def test_offsets_alone_place_no_receivers():
    words = [STANDARD | {81: 0, 37: offset} for offset in (30, 60)]
    parts = [Path(written("a.su", each, shots=[1])).read_bytes() for each in words]
    Path("a.su").write_bytes(b"".join(parts))
    with pytest.raises(InputError, match="no receiver positions"):
        open_gathers("a.su")


def test_a_folder_of_results_may_hold_their_export_but_no_other_gathers():
    case = {"save_traces": True, "shape": [3, 3], "spacing": [10, 10], "receivers": 3}
    run = record(case=case | {"source": [5, 5]})
    stored("results", run, traces={"rec": np.ones((4, 3), "f4")})
    Path("results/out.sgy").write_bytes(b"".join(SegyExport(open_gathers("results"))))
    assert open_gathers("results").input_file().read_as == "results"
    written("results/field.sgy")
    with pytest.raises(InputError, match=r"both modelled gathers and field\.sgy"):
        open_gathers("results")
    renamed = open_gathers(f"results:{run.id[-6:]},as=rec1")
    assert open_gathers(renamed.places).read(0)["rec1"].shape == (4, 3)
    with pytest.raises(InputError, match="leave out the words about depths"):
        open_gathers(f"results:{run.id},datum=5")


def test_the_fingerprint_follows_all_that_was_read():
    places = [
        written("a.sgy"),
        "a.sgy:datum=1",
        written("b.sgy", STANDARD | {117: 4000}, head={3217: 4000}),
        written("c.sgy", shots=[2, 1]),
        [written("d.sgy"), written("e.sgy", shots=[3])],
    ]
    seen = {fingerprint(each) for each in places}
    Path("e.sgy").write_bytes(Path("e.sgy").read_bytes()[:-4] + bytes(4))
    assert len(seen | {fingerprint(places[-1])}) == len(places) + 1


def test_weighting_factors():
    file = written("weighted.sgy", STANDARD | {169: 3})
    with pytest.raises(InputError, match=r"169-170.*weights=apply or .*weights=ignore"):
        open_gathers(file)
    assert_is_the_survey(f"{file}:weights=ignore")
    assert np.array_equal(open_gathers(f"{file}:weights=apply").read(0)["rec"], values(1) / 8)
    as_integers = written("integers.sgy", STANDARD | {169: 3}, head={3225: 2})
    stored_bits = values(1).astype("f4").view("i4")
    assert np.array_equal(open_gathers(as_integers).read(0)["rec"], stored_bits / 8)


@pytest.mark.parametrize(("empty", "bytes_"), [({73: 0, 81: 0}, "81-88"), ({73: 0}, "73-80")])
def test_coordinates_that_were_never_filled_in_are_refused(empty, bytes_):
    with pytest.raises(InputError, match=bytes_):
        open_gathers(written("empty.sgy", STANDARD | empty))
