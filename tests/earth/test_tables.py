"""Tables of positions and wavelets give what they state, or one line that says why not."""

import re
from pathlib import Path

import numpy as np
import pytest

from seisbench import Case
from seisbench.earth.acquisition import receiver_positions, shot_positions
from seisbench.earth.wavelet import read_wavelet
from seisbench.errors import InputError
from seisbench.io.position_file import read_positions
from seisbench.planning.survey import plan_any

THREE = [[100, 20], [250, 30], [400, 70]]
PLAIN, SWAPPED = "100,20\n250,30\n400,70\n", "20,100\n30,250\n70,400\n"
NAMED = "name,x,z\nA,100,20\nB,250,30\nC,400,70\n"
FOOT, YARD = 0.3048, 0.9144
GRID = (101, 21), (10, 10)


def spaced(text):
    return text.replace(",", " ")


def saved(text, words=""):
    """A new file each time, as the readers know a file by its name, size and time."""
    path = Path(f"t{len(list(Path().iterdir()))}.txt")
    path.write_text(text, encoding="utf-8")
    return f"{path}:{words}" if words else str(path)


def words_to_type(read, name, *arguments):
    """The FILE:WORDS with which the refusal of a file ends."""
    with pytest.raises(InputError) as refusal:
        read(name, *arguments)
    return re.fullmatch(r".* (t\d+\.txt:\S+)", str(refusal.value))[1]


@pytest.mark.parametrize(
    "text",
    [
        # The names of columns
        "Depth (m),Offset (m)\n" + SWAPPED,
        "Depth (m)  Offset (m)\n" + spaced(SWAPPED),
        "Receiver depth\tReceiver X\n" + SWAPPED.replace(",", "\t"),
        '"Depth\n(m)","X\n(m)"\n' + SWAPPED,
        '"Unclosed\nz,x\n' + SWAPPED,
        '# a stray "\nz,x\n' + SWAPPED,
        "rz,rx\n" + SWAPPED,
        "sz,sx\n" + SWAPPED,
        "REC_Z,REC_X\n" + SWAPPED,
        "zCoord,xCoord\n" + SWAPPED,
        "Depth below datum,Easting\n" + SWAPPED,
        "# columns: depth x\n" + spaced(SWAPPED),
        "# z x\n" + SWAPPED,
        "# x z\nz,x\n" + SWAPPED,
        "x,elevation\n100,-20\n250,-30\n400,-70\n",
        "x,z_up\n100,-20\n250,-30\n400,-70\n",
        "x_group,z_group\n" + PLAIN,
        "x,elevation,depth\n100,5,20\n250,5,30\n400,5,70\n",
        "x,y,z\n100,5,20\n250,5.0,30\n400,5,70\n",
        "x,easting,northing,z\n100,1,2,20\n250,3,4,30\n400,5,6,70\n",
        "x,z,cable (km)\n100,20,1\n250,30,1\n400,70,1\n",
        # Lines above the rows
        "depth,x\nm,m\n" + SWAPPED,
        "depth x\n----- -\n" + spaced(SWAPPED),
        "Survey 12\nShot,3\n\ndepth,x\n" + SWAPPED,
        "Line 7 shot 12\ndepth x\n" + spaced(SWAPPED),
        "# constant depth\n" + spaced(PLAIN),
        "# x and depth\n# 25 m apart, vp in km/s\n" + spaced(PLAIN),
        "# Source: Acme\n# shot positions x z\n" + PLAIN,
        "Depth profile\n" + PLAIN,
        "Receiver Positions\n" + spaced(PLAIN),
        "Long offset\n" + spaced(PLAIN),
        "z\t\tx\n20\t\t100\n30\t250\n\t70\t\t400\n",
        "# converted from feet\nx (m),z (m)\n" + PLAIN,
        "3\n" + spaced(PLAIN),
        "3 ! receivers\nz,x\n" + SWAPPED,
        # Names of rows, and comments
        "A 100 20\nB 250 30\nC 400 70 # last\n",
        "Rec #,x,z\nRec #1,100,20\nRec #2,250,30\nRec #3,400,70\n",
        "z,x,name\n20,100,#1\n30,250,#2\n70,400,#3\n",
        "#,z,x\n1,20,100\n2,30,250\n3,70,400\n",
        NAMED.replace("A", "#N/A").replace("B", '"#2"'),
        NAMED.replace("A", '"Well 1, top; east"'),
        NAMED.replace("A", "Well\tA").replace("B", "east; top"),
        spaced(NAMED).replace("A", '"Well 1"'),
        NAMED.replace(",", "\t").replace("A", "Well 1"),
        'x,z,note\n100,20,\n250,30,"\n400,70,"\n',
        "# 1 2\n#1 2\n100 20\n#100 20\n250 30\n400 70\n",
        NAMED + "#D,5,5\n# 5,5,5\n#5 is dead\n",
        NAMED.replace("C", "Summit"),
        "x;z\n100,000;20\n250;30\n400;70\n",
    ],
)
def test_a_table_gives_the_positions_that_it_means(text):
    assert read_positions(saved(text), 2).tolist() == THREE


@pytest.mark.parametrize(
    ("text", "words", "sizes"),
    [
        ("x (yd),depth (yd)\n" + PLAIN, "", YARD),
        ("x (m),depth (in)\n" + PLAIN, "", [1, 0.0254]),
        ("x,z\nmiles,fathoms\n" + PLAIN, "", [1609.344, 6 * FOOT]),
        ("depth x\n[ft] [km]\n" + spaced(SWAPPED), "", [1000, FOOT]),
        (NAMED.replace("z\n", "z\n,km,feet\n"), "", [1000, FOOT]),
        ("x_km,DepthFt\n" + PLAIN, "", [1000, FOOT]),
        ("depth in feet, x in km\n" + SWAPPED, "", [1000, FOOT]),
        ("# units: ft\n" + PLAIN, "", FOOT),
        (PLAIN + "# units: yards\n", "", YARD),
        ("Receiver positions in feet\nx,z\n" + PLAIN, "", FOOT),
        ("x,z,unit\n100,20,ft\n250,30,ft\n400,70,ft\n", "", FOOT),
        (PLAIN, "ft", FOOT),
        (PLAIN, "columns=x_km,depth_ft", [1000, FOOT]),
        (SWAPPED, "columns=z,x,KM", 1000),
        ("Tiefe (ft),Abstand (km)\n" + SWAPPED, "columns=z,x", [1000, FOOT]),
        ("# Well A, surveyed in feet\n" + PLAIN, "m", 1),
        ("x,depth (TVDSS)\n" + PLAIN, "m", 1),
    ],
)
def test_stated_units_become_metres(text, words, sizes):
    np.testing.assert_allclose(read_positions(saved(text, words), 2), np.multiply(THREE, sizes))


@pytest.mark.parametrize(
    "text",
    [
        "x,depth (yd)\n" + PLAIN,
        "# Well A, surveyed in yards\n" + PLAIN,
        "Line seven (yd), as surveyed, west\n" + PLAIN,
        "# x z\n# yd yd\n" + spaced(PLAIN),
        "yd,yd\n" + PLAIN,
        "x z # yards\n" + spaced(PLAIN),
        "100 20 # yd\n250 30\n400 70\n",
    ],
)
def test_a_unit_that_may_be_the_columns_is_refused_with_the_word_that_settles_it(text):
    settled = words_to_type(read_positions, saved(text), 2)
    np.testing.assert_allclose(read_positions(settled, 2), np.multiply(THREE, YARD))


@pytest.mark.parametrize(
    "name", ["Total east", "Median", "grand_total", "SUM:", "Max", "Std dev", ""]
)
def test_a_row_that_may_be_a_summary_is_neither_dropped_nor_read_unasked(name):
    file = saved(NAMED.replace("C", name))
    with pytest.raises(InputError, match=r"line 4: .* may be a summary"):
        read_positions(file, 2)
    assert read_positions(words_to_type(read_positions, file, 2), 2).tolist() == THREE


@pytest.mark.parametrize("row", ['"1,250.5",20', "1.250,5;20", "1\xa0250,5;20", "1,250.5\t20"])
def test_thousands_are_read_where_a_decimal_mark_follows(row):
    assert read_positions(saved(row), 2).tolist() == [[1250.5, 20]]


def test_three_axes():
    assert read_positions(saved("Depth,Northing,Easting\n1,2,3\n"), 3).tolist() == [[3, 2, 1]]
    with pytest.raises(InputError, match=r"line 1: 'id,x,z' has no column that is named y"):
        read_positions(saved("id,x,z\n1,100,20\n"), 3)


@pytest.mark.parametrize(
    ("text", "ndim", "position"),
    [
        ("S0001 AA 100.0 -20.0 0.0 0.0\n", 2, [100, 20]),
        ("X1 DB 250.0 100.0 0.0 20.0\n", 3, [100, 250, 20]),  # latitude, longitude and burial
    ],
)
def test_the_refusal_of_specfems_stations_shows_the_words_that_read_it(text, ndim, position):
    settled = words_to_type(read_positions, saved(text), ndim)
    assert read_positions(settled, ndim).tolist() == [position]


def test_the_first_columns_of_a_counted_table_can_be_named():
    text = "2\n200.0 0.0 20.0 0.0 10.0 1.0 0.0 1\n400.0 0.0 30.0 0.0 10.0 1.0 0.0 1\n"
    with pytest.raises(InputError, match=r"line 2: .* 8 columns .*:columns="):
        shot_positions(saved(text), *GRID)
    assert shot_positions(saved(text, "columns=x,_,depth"), *GRID).tolist() == [
        [200, 20],
        [400, 30],
    ]


def test_an_array_takes_a_unit_but_no_columns():
    np.save("r.npy", np.array(THREE, "f4"))
    np.save("w.npy", [[0, 0.002, 0.004], [0, 1.5, -3]])
    np.testing.assert_allclose(read_positions("r.npy:ft", 2), np.multiply(THREE, FOOT))
    assert read_wavelet("w.npy:s").times.tolist() == [0, 2, 4]
    with pytest.raises(InputError, match="drop columns="):
        read_positions("r.npy:columns=z,x", 2)


SHOTS = [[600, 10], [50, 15]]
TRACES = [f"{n},{x},{z},{rx},{rz}\n" for n, (x, z) in enumerate(SHOTS) for rx, rz in THREE]


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ("shot,sx,sz,rx,rz\n", ""),
        ("ffid,Source X,Source depth,Group X,Group depth\n", ""),
        ("", "columns=_,sx,sz,rx,rz"),
    ],
)
@pytest.mark.parametrize("order", [range(6), (0, 3, 4, 1, 2, 5)])
def test_a_row_for_each_trace_gives_each_shot_and_each_receiver_once(header, words, order):
    file = saved(header + "".join(TRACES[row] for row in order), words)
    case = Case(problem="acoustic", shape=GRID[0], spacing=10, task="model")
    plan = plan_any(case.replace(shots=file, receivers=file))
    assert plan.geometry.sources.tolist() == SHOTS
    assert receiver_positions(plan.case.receivers, *GRID).tolist() == THREE


@pytest.mark.parametrize("read", [shot_positions, receiver_positions])
@pytest.mark.parametrize(
    ("rows", "words", "cause"),
    [
        (TRACES[:-1], "", "do not all have the same receivers"),
        ([*TRACES[:-1], "1,50,15,410,70\n"], "", "do not all have the same receivers"),
        ([*TRACES, TRACES[0]], "", "line 8: .* repeats the .* of line 2"),
        (TRACES, "columns=_,x,z", "line 3: .* repeats the .* of line 2.*all-rows"),
    ],
)
def test_traces_that_are_not_of_one_spread_are_refused(read, rows, words, cause):
    with pytest.raises(InputError, match=cause):
        read(saved("shot,sx,sz,rx,rz\n" + "".join(rows), words), *GRID)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        # Columns
        ("x,elevation\n" + PLAIN, "line 2: '100,20' has an elevation above .*depth"),
        ("x,y\n" + PLAIN, "line 1: 'x,y' has no column that is named z.*:columns=x,z"),
        ("x,water depth\n" + PLAIN, "line 1: .* named z"),
        ("lon,lat\n" + PLAIN, "line 1: .* named x"),
        ("# depth along\n" + spaced(SWAPPED), "line 1: .* named x"),
        ("z x\nA 20 100\n", "line 1: 'z x' may be a header"),
        ("x,y,z\n1,2,3\n4,5,6\n", "line 1: .* y that varies, but the grid is 2-D"),
        ("offset,easting,z\n1,2,3\n", "2 columns that could be x"),
        ("sx,sz,rx\n1,2,3\n", "named z"),
        ("sx,sz,offset,depth\n1,2,3,4\n", "may count from a source"),
        ("H00 SPS format version number   SPS 2.1;\nR 1.00 1.00\n", "SPS file"),
        # Units
        ("x (m),z (m)\nft,ft\n" + PLAIN, "line 2: .* gives x in ft, but it is also given in m"),
        ("x,z,unit\n100,20,ft\n250,30,m\n", "line 3: .* gives x in m"),
        ("x,z\nm,furlongs\n" + PLAIN, "line 2: .* neither a position nor known units"),
        ("x (m),depth (furlongs)\n" + PLAIN, "line 1: .* unknown unit"),
        ("x (m),depth (1000 ft)\n" + PLAIN, "line 1: .* unknown unit"),
        ("x_m,depth_furlongs\n" + PLAIN, "line 1: .* named z"),
        ("x (cells),z (cells)\n" + PLAIN, "line 1: .* unknown unit"),
        ("# units: furlongs\n" + PLAIN, "line 1: .* unknown unit"),
        ("# Depths are in furlongs\n" + PLAIN, "line 1: .* unknown unit"),
        ("Receivers, given in grid points\n" + PLAIN, "line 1: .* unknown unit"),
        # Rows
        ("4\n" + PLAIN, "line 1: '4' counts the positions, but 3 follow"),
        (PLAIN + "50,10\n800,130\n", "line 5: .* may be a summary"),
        ("x,z\n" + PLAIN + "Total,120\n", "line 5: 'Total,120' is not a position"),
        ("name,x,z\n#1,100,20\nB,250,30\n", "line 2: .* may be a comment or a position"),
        ("100,20\nx,z\n250,30\n", "line 2: 'x,z' is not a position"),
        ("100 20\n250,30\n400,70\n", "line 2: .* is not a position"),
        ("x,z\n#N/A,#N/A\n" + PLAIN, "line 2: '#N/A,#N/A' is not a position"),
        (PLAIN + '"#REF!",5\n', "line 4: .*#REF!"),
        ("Well A,n/a,n/a\nB,1,2\n", "line 1: 'Well A,n/a,n/a' is not a position"),
        ("name,x,z\nA,,\nB,1,2\n", "line 2: 'A,,' is neither a position"),
        ("100m,20m\n1,2\n", "line 1: '100m,20m' is not a position"),
        ("x\tz\n900\t20\n1,200\t20\n", "line 3: .* may be 1.2 or 1200"),
        ('x,z\n"1,200",20.5\n', "line 2: .* may be 1.2 or 1200"),
        ("x;z\n1.200;20\n", "line 2: .* may be 1.2 or 1200"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_line(text, message):
    with pytest.raises(InputError, match=message):
        read_positions(saved(text), 2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("feat", "cannot be read as 'feat'"),
        ("columns=x,z,feat", "cannot be read as 'feat'"),
        ("ft,km", "cannot be read as 'km'"),
        ("columns=_,_,x,z", "has 2 columns, but 4 are named"),
        ("m", "gives x in ft, but it is also given in m"),
    ],
)
def test_words_that_do_not_suit_the_table_are_refused(words, message):
    with pytest.raises(InputError, match=message):
        read_positions(saved("x (ft),z (ft)\n" + PLAIN, words), 2)


IN_MS, IN_S = "0,0\n2,1.5\n4,-3\n", "0,0\n0.002,1.5\n0.004,-3\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("time (s),value\n" + IN_S, ""),
        ("t_sec,a\n" + IN_S, ""),
        ("seconds,volts\n" + IN_S, ""),
        ("time,amplitude\ns,Pa\n" + IN_S, ""),
        ("# times in seconds\n" + spaced(IN_S), ""),
        ("# time(s) p\n" + spaced(IN_S), ""),
        ("amplitude,time\n-,µs\n0,0\n1.5,2000\n-3,4000\n", ""),
        ("time (ns),value\n0,0\n2e6,1.5\n4e6,-3\n", ""),
        ("time (ms),amplitude (m/s)\n" + IN_MS, ""),
        ("# ricker wavelet\n# Ann's, in m/s\n" + spaced(IN_MS), ""),
        ("time_series\n0\n1.5\n-3\n", ""),
        ("3\n" + IN_MS, ""),
        ("# amplitude units: Pa\n" + IN_MS, ""),
        ("value,note\n0,a\n1.5,b\n-3,c\n", ""),
        ("sample,amplitude\n1,0\n2,1.5\n3,-3\n", ""),
        (IN_S, "s"),
        ("1 0 0 7\n2 1.5 0.002 7\n3 -3 0.004 7\n", "columns=_,value,time,s"),
        ("7 0\n8 1.5\n9 -3\n", "columns=_,value"),
    ],
)
def test_a_table_gives_the_wavelet_that_it_means(text, words):
    assert read_wavelet(saved(text, words)).sampled(3, 2.0) == pytest.approx([0, 1.5, -3])


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        ("time (ms),value\ns,Pa\n" + IN_S, "", "line 2: .* gives time in s, but .* in ms"),
        ("time (samples),value\n" + IN_MS, "", "line 1: .* unknown unit"),
        ("time (min),value\n" + IN_MS, "", "line 1: .* unknown unit"),
        ("tsec,value\n" + IN_S, "", "line 1: .* the times.*:columns=time,value"),
        ("# dt = 0.002 s\n" + IN_S, "", r"line 1: .* speaks of s,.*txt:s$"),
        ("# t s\n" + spaced(IN_S), "", "line 1: .* speaks of s,"),
        ("time\n0\n2\n4\n", "", "line 1: .* the values"),
        ("value\n0,0\n1,5\n", "", "line 1: 'value' may be a header"),
        ("name,time,value\nA,0,0\nB,2,1.5\nC,4,-3\nSum,6,-1.5\n", "", "line 5: .* a summary"),
        ("0\n1.5\n-3\n", "s", "no times to be in s"),
        ("0,0\n2,1e300\n4,0\n", "", "reaches 1e.300"),
        ("0,0\n1e-99,1\n4,0\n", "", "1e-99 ms apart"),
    ],
)
def test_a_doubtful_wavelet_is_refused(text, words, message):
    with pytest.raises(InputError, match=message):
        read_wavelet(saved(text, words))


@pytest.mark.parametrize("header", ["shot,x,z", "ffid,sx,sz"])
def test_a_shot_that_is_listed_for_each_of_its_traces_counts_once(header):
    text = f"{header}\n1,600,10\n1,600,10\n2,50,15\n2,50,15\n"
    assert shot_positions(saved(text), *GRID).tolist() == SHOTS
    with pytest.raises(InputError, match=r"line 6: .* another place"):
        shot_positions(saved(text + "2,60,15\n"), *GRID)
    with pytest.raises(InputError, match=r"line 3: .* repeats the shot"):
        shot_positions(saved("sx,sz,channel\n600,10,1\n600,10,2\n"), *GRID)


def test_numbered_shots_serve_as_receivers_on_request():
    text = "shot,x,z\n1,600,10\n2,50,15\n"
    with pytest.raises(InputError, match="all-rows"):
        receiver_positions(saved(text), *GRID)
    assert receiver_positions(saved(text, "all-rows"), *GRID).tolist() == SHOTS


@pytest.mark.parametrize("text", ["1 600 10\n2 50 15\n", "600 0 10 7\n50 0 15 7\n"])
def test_the_columns_that_a_refusal_suggests_are_the_right_ones(text):
    with pytest.raises(InputError) as refused:
        shot_positions(saved(text), *GRID)
    assert shot_positions(str(refused.value).split()[-1], *GRID).tolist() == SHOTS


def test_no_columns_are_suggested_where_the_cells_give_no_sign():
    with pytest.raises(InputError, match="columns=, as x and z"):
        shot_positions(saved("17 600 10\n40 50 15\n"), *GRID)


def test_us_survey_feet():
    positions = read_positions(saved("x (ftUS),z (ftUS)\n3937,393.7\n"), 2)
    np.testing.assert_allclose(positions, [[1200, 120]], rtol=1e-12)
