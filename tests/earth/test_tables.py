"""Tables of positions and wavelets give what their headers say, or one line that says why not."""

from pathlib import Path

import numpy as np
import pytest

from seisbench import Case
from seisbench.earth.position_file import position_warnings, read_positions
from seisbench.earth.wavelet import read_wavelet
from seisbench.errors import InputError
from seisbench.planning.plan import plan_case

THREE = [[100, 20], [250, 30], [400, 70]]
PLAIN, SWAPPED = "100,20\n250,30\n400,70\n", "20,100\n30,250\n70,400\n"
NAMED = "name,x,z\nA,100,20\nB,250,30\nC,400,70\n"
FOOT = 0.3048


def spaced(text):
    return text.replace(",", " ")


def saved(text):
    Path("t.txt").write_text(text)
    return "t.txt"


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
        "REC_Z,REC_X\n" + SWAPPED,
        "zCoord,xCoord\n" + SWAPPED,
        "depth,along\n" + SWAPPED,
        "Depth below datum,Easting\n" + SWAPPED,
        "# depth,along\n" + SWAPPED,
        "# columns: depth x\n" + spaced(SWAPPED),
        "x,y\n" + PLAIN,
        "station,depth\n" + PLAIN,
        "a,b\n" + PLAIN,
        "offset_z,offset_x\n" + SWAPPED,
        "horizontal distance,vertical distance\n" + PLAIN,
        "# x_ft z_ft\nx z\n" + spaced(PLAIN),
        NAMED.replace("B", "Total E&P well"),
        "x,elevation\n100,-20\n250,-30\n400,-70\n",
        "x,elevation,depth\n100,5,20\n250,5,30\n400,5,70\n",
        "sx,sz,offset,rx,rz\n1,2,99,100,20\n1,2,249,250,30\n1,2,399,400,70\n",
        "x,y,z\n100,5,20\n250,5,30\n400,5,70\n",
        "x,easting,northing,z\n100,1,2,20\n250,3,4,30\n400,5,6,70\n",
        # Lines above the rows
        "depth,x\nm,m\n" + SWAPPED,
        "depth x\n----- -\n" + spaced(SWAPPED),
        "Survey 12\nShot,3\n\ndepth,x\n" + SWAPPED,
        "# depth fixed\n" + spaced(PLAIN),
        "# depth grows with x\n" + spaced(PLAIN),
        "# depth is down, x is along\n" + PLAIN,
        "# x and depth\n" + PLAIN.replace("\n", ",\n"),
        "Depth profile\n" + PLAIN,
        "Long offset\n" + spaced(PLAIN),
        "depth along\n" + spaced(SWAPPED),
        "z\t\tx\n20\t\t100\n30\t250\n\t70\t\t400\n",
        "# converted from feet\n# a line of 5 km, vp in km/s\n" + spaced(PLAIN),
        "3\n" + spaced(PLAIN),
        "3 ! receivers\nz,x\n" + SWAPPED,
        # Names of rows, and comments
        "name,x,z\n#1,100,20\n#2,250,30\n#3,400,70\n",
        "name x z\n#1 100 20\nB 250 30\n#3 400 70 # last\n",
        "#1 100 20\n#2 250 30\n#3 400 70\n",
        "A 100 20\nB 250 30\nC 400 70\n",
        "Rec #,x,z\nRec #1,100,20\nRec #2,250,30\nRec #3,400,70\n",
        "z,x,name\n20,100,#1\n30,250,#2\n70,400,#3\n",
        NAMED.replace("A", "#N/A").replace("B", '"#N/A"'),
        NAMED.replace("A", '"Well 1, top; east"'),
        NAMED.replace("A", "Well\tA").replace("B", "east; top"),
        spaced(NAMED).replace("A", '"Well 1"'),
        NAMED.replace(",", "\t").replace("A", "Well 1"),
        'x,z,note\n100,20,\n250,30,"\n400,70,"\n',
        "# 1 2\n#1 2\n100 20\n#100 20\n250 30\n400 70\n",
        "x,z\n#1,2\n#1,2,3\n" + PLAIN,
        "id,x,z\n#1,5,5\n2,100,20\n3,250,30\n#4,5,5\n5,400,70\n",
        NAMED + "#D,5,5\n# 5,5,5\n#5 is dead\n",
        '"100,20"\n"250,30"\n"400,70"\n',
        "x,z\n100,20\nx,z\n250,30\n400,70\n",
        # Totals
        NAMED + "Total,750,120\n",
        NAMED + "SUM:,750,\nAverage,250,40\nMax,400,70\nCount,3,3\n",
        NAMED + "Min,100,20\nMax,400,70\n",
        "x,z,name\n100,20,A\n250,30,B\n400,70,C\n250,40,Mean\n",
        "x,z\n" + PLAIN + "Total,120\n",
        "name,x,z\nmin,100,20\nmid,250,30\nmax,400,70\n",
        "quality,x,z\naverage,100,20\ngood,250,30\naverage,400,70\n",
        NAMED.replace("C", "Summit"),
        NAMED.replace("C", ""),
        "x;z\n100,000;20\n250;30\n400;70\n",
    ],
)
def test_a_table_gives_the_positions_that_it_means(text):
    assert read_positions(saved(text), 2).tolist() == THREE


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("depth,x\nft,ft\n" + SWAPPED, FOOT),
        ("depth x\n[ft] [km]\n" + spaced(SWAPPED), [1000, FOOT]),
        ("# x z\n# km m\n" + spaced(PLAIN), [1000, 1]),
        (NAMED.replace("z\n", "z\n,km,feet\n"), [1000, FOOT]),
        (spaced(NAMED).replace("z\n", "z\n  km ft\n"), [1000, FOOT]),
        ("x [km],z [km]\n" + PLAIN, 1000),
        ("x_km,DepthFt\n" + PLAIN, [1000, FOOT]),
        ("depth in feet, x in km\n" + SWAPPED, [1000, FOOT]),
        ("z ft x ft\n" + spaced(SWAPPED), FOOT),
        ("a (ft),b (ft)\n" + PLAIN, FOOT),
        ("# units: ft\n" + PLAIN, FOOT),
        ("Receiver positions in feet\nx,z\n" + PLAIN, FOOT),
        ("# x in km\n# depth in m\n" + spaced(PLAIN), [1000, 1]),
        ("x,z,cable (km)\n100,20,1\n250,30,1\n400,70,1\n", 1),
    ],
)
def test_stated_units_become_metres(text, sizes):
    np.testing.assert_allclose(read_positions(saved(text), 2), np.multiply(THREE, sizes))
    assert not position_warnings("t.txt", 2)


@pytest.mark.parametrize("row", ['"1,250.5",20', "1.250,5;20", "1\xa0250,5;20", "1,250.5\t20"])
def test_thousands_are_read_where_a_decimal_mark_follows(row):
    assert read_positions(saved(row), 2).tolist() == [[1250.5, 20]]


def test_a_unit_that_is_only_mentioned_gets_a_warning_that_says_how_to_settle_it():
    text = "# Well A, surveyed in feet\n" + PLAIN
    plan = plan_case(Case(problem="acoustic", shape=(50, 50), f0=2, receivers=saved(text)))
    assert read_positions("t.txt", 2).tolist() == THREE
    assert "line 1 speaks of feet" in plan.warnings[0] and "# units: feet" in plan.warnings[0]
    for unit, size in (("feet", FOOT), ("m", 1)):
        assert not position_warnings(saved(f"# units: {unit}\n{text}"), 2)
        np.testing.assert_allclose(read_positions("t.txt", 2), np.multiply(THREE, size))


def test_three_axes_and_shots():
    assert read_positions(saved("Depth,Northing,Easting\n1,2,3\n"), 3).tolist() == [[3, 2, 1]]
    assert read_positions(saved("depth,first,second\n1,2,3\n"), 3).tolist() == [[2, 3, 1]]
    assert read_positions(saved("rx,rz,src_z,src_x\n1,2,3,4\n"), 2, "shot").tolist() == [[4, 3]]
    with pytest.raises(InputError, match=r"line 1: none of 'id, x, z' is y"):
        read_positions(saved("id,x,z\n1,100,20\n"), 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,elevation\n" + PLAIN, "line 1: 'elevation' points up, so 20 lies above.*depth"),
        ("x,z (positive up)\n" + PLAIN, "line 1: .* points up"),
        ("easting,northing\n" + PLAIN, "line 1: none of .* is z"),
        ("lon,lat\n" + PLAIN, "line 1: none of .* is x.*in metres"),
        ("x,y,z\n1,2,3\n4,5,6\n", "line 1: 'y' varies, but the grid is 2-D"),
        ("offset,easting,z\n1,2,3\n", "'offset' and 'easting' could both be x; rename"),
        ("x,depth (ft)\n" + PLAIN, r"line 1 speaks of ft, but x has no unit; head .* x \(ft\)"),
        ("Line seven (ft), as surveyed, west\n" + PLAIN, "line 1 speaks of ft"),
        ("x (m),z (m)\nft,ft\n" + PLAIN, "line 2 gives x in 'ft', but line 1 in 'm'"),
        ("x,z\nm,fathoms\n" + PLAIN, "line 2 gives z in 'fathoms'; convert it to m"),
        ("x (cells),z (cells)\n" + PLAIN, "line 1 gives x in 'cells'"),
        ("4\n" + PLAIN, "line 1 counts 4 positions, but 3 follow"),
        (NAMED + ",750,120\n", "line 5: ',750,120' has no name, and holds the sums"),
        (NAMED.replace(",", "\t") + "\t250\t40\n", "line 5: .* has no name"),
        ("id,x,z\nA,1,2\n#2,3,4\n3,5,6\n", "line 3: '#2,3,4' may be a comment or a position"),
        ("x,z\n#N/A,#N/A\n" + PLAIN, "line 2 starts with #N/A"),
        (PLAIN + "  #N/A,5\n", "line 4 starts with #N/A"),
        (PLAIN + '"#REF!",5\n', "line 4: .*#REF!"),
        ("name,x,z\nA,n/a,n/a\nB,1,2\n", "line 2: 'A,n/a,n/a' is not a position"),
        ("name,x,z\nA,#DIV/0!,5\nB,1,2\n", "line 2: 'A,#DIV/0!,5' is not a position"),
        ("x,z\n100 m,20 m\n1,2\n", "line 2: '100 m,20 m' is not a position"),
        ("x\tz\n900\t20\n1,200\t20\n", "line 3: 1,200 may be 1.200 or 1200"),
        ('x,z\n"1,200",20.5\n', "line 2: 1,200 may be"),
        ("x;z\n1.200;20,5\n", "line 2: 1.200 may be"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_line(text, message):
    with pytest.raises(InputError, match=message):
        read_positions(saved(text), 2)


IN_MS, IN_S = "0,0\n2,1.5\n4,-3\n", "0,0\n0.002,1.5\n0.004,-3\n"


@pytest.mark.parametrize(
    "text",
    [
        "time (s),value\n" + IN_S,
        "t_sec,a\n" + IN_S,
        "seconds,volts\n" + IN_S,
        "time,amplitude\ns,Pa\n" + IN_S,
        "# times in seconds\n" + spaced(IN_S),
        "# time (s)\n0 0.002 0.004\n0 1.5 -3\n",
        "amplitude,time\n-,µs\n0,0\n1.5,2000\n-3,4000\n",
        "velocity,time\nm/s,ms\n0,0\n1.5,2\n-3,4\n",
        "time (ms),amplitude (m/s)\n" + IN_MS,
        "t,s\n" + IN_MS,
        "# t s\n" + spaced(IN_MS),
        "# airgun(s) signature\n" + spaced(IN_MS),
        "# source time\n" + spaced(IN_MS),
        "time_series\n0\n1.5\n-3\n",
        "3\n" + IN_MS,
        "time,value\n" + IN_MS + "Total,-1.5\n",
        "name,time,value\n#1,0,0\n#2,2,1.5\n#3,4,-3\nSum,6,-1.5\n",
        "sample,amplitude\n1,0\n2,1.5\n3,-3\n",
    ],
)
def test_a_table_gives_the_wavelet_that_it_means(text):
    assert read_wavelet(saved(text)).sampled(3, 2.0) == pytest.approx([0, 1.5, -3])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time (ms),value\ns,Pa\n" + IN_S, "line 2 gives time in 's', but line 1 in 'ms'"),
        ("time (samples),value\n" + IN_MS, "line 1 gives time in 'samples'; convert it to ms"),
        ("time\n0\n2\n4\n", "line 1: the only column holds times"),
        ("0,0\n2,1e300\n4,0\n", "reaches 1e.300"),
        ("0,0\n1e-99,1\n4,0\n", "1e-99 ms apart"),
    ],
)
def test_a_doubtful_wavelet_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read_wavelet(saved(text))
