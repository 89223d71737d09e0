"""`--geometry` from tables, SPS and SEG-Y, in the model's metres and on the map."""

from pathlib import Path

import numpy as np
import pytest
import segyio
from segyio import TraceField

from seisbench import Case, SeisbenchError, identity
from seisbench.planning.inputs import planned_record
from seisbench.planning.survey import define_survey

CUBE = Case(problem="acoustic", task="model", shape=(61, 41, 31), spacing=10)
LINE = CUBE.replace(shape=(61, 31))
SOURCES = [[100, 50, 5], [300, 50, 7.5]]
STATIONS = [[200, 100, 20], [250, 100, 21], [300, 100, 22], [200, 150, 23], [250, 150, 24]]
HEARD_AT = [[0, 1, 2], [1, 2, 3, 4]]
ROWS = [[n + 1, *SOURCES[n], *STATIONS[k]] for n, heard in enumerate(HEARD_AT) for k in heard]
TRACES = [row[1:] for row in ROWS]
# The x axis of this model points 3 east and 4 north, so its y axis points 4 west and 3 north.
ON_THE_MAP = {"map_origin": (500_000, 6_000_000), "map_azimuth": np.degrees(np.arctan2(3, 4))}


def mapped(x, y, z):
    return [500_000 + (3 * x - 4 * y) / 5, 6_000_000 + (4 * x + 3 * y) / 5, z]


def traces_of(file, case=CUBE, **keys):
    geometry = define_survey(case.replace(geometry=file, **keys)).geometry
    pairs = ((s, r) for n, s in enumerate(geometry.sources) for r in geometry.receivers(n))
    return [[*r, *s] if geometry.is_reciprocal else [*s, *r] for s, r in pairs]


def table(header, rows=ROWS, separator=",", name="traces.csv"):
    lines = [header, *(separator.join(map(str, row)) for row in rows)]
    Path(name).write_text("\n".join(lines) + "\n")
    return name


def sps(revision, place=lambda *position: position, header=""):
    """Laid out as the standard's tables of columns say. Gives the file of sources."""

    def point(kind, line, number, position):
        x, y, z = place(*position)
        if revision == 0:
            start = f"{kind}{line:<16}{number:8}1G1{0:4}{z:4.1f}{0:4}{0:2}{'':4}"
        else:
            start = f"{kind}{line:10.2f}{number:10.2f}  1G1{0:4}{z:4.1f}{0:4}{0:2}{'':6}"
        return f"{start}{x:9.1f}{y:10.1f}{0:6.1f}{1:3}120000"

    def relation(shot, line, first, last):
        count = abs(last - first) + 1
        if revision == 0:
            return f"X{1:6}{shot:4}11{7:<16}{shot:8}1{1:4}{count:4}1{line:<16}{first:8}{last:8}1"
        source = f"X{1:6}{shot:8}11{7:10.2f}{shot:10.2f}1"
        return f"{source}{1:5}{count:5}1{line:10.2f}{first:10.2f}{last:10.2f}1"

    numbers = [(1, 101), (1, 102), (1, 103), (2, 101), (2, 102)]
    files = {
        "sps": [point("S", 7, n, source) for n, source in enumerate(SOURCES, 1)],
        "rps": [point("R", *n, at) for n, at in zip(numbers, STATIONS, strict=True)][::-1],
        "xps": [relation(1, 1, 101, 103), relation(2, 1, 103, 102), relation(2, 2, 101, 102)],
    }
    for suffix, records in files.items():
        assert {len(record) for record in records} == {80}
        Path(f"line.{suffix}").write_text(header + "\n".join(records) + "\n")
    return "line.sps"


def segy(rows, name="traces.sgy"):
    spec = segyio.spec()
    spec.format, spec.samples, spec.tracecount = 5, [0.0, 4.0], len(rows)
    with segyio.create(name, spec) as file:
        for number, (shot, sx, sy, sz, rx, ry, rz) in enumerate(rows):
            lengths = {"SourceX": sx, "SourceY": sy, "SourceDepth": sz, "GroupX": rx, "GroupY": ry}
            lengths["ReceiverGroupElevation"] = -rz
            words = {name: round(10 * metres) for name, metres in lengths.items()}
            words |= {"FieldRecord": shot, "SourceGroupScalar": -10, "ElevationScalar": -10}
            file.header[number] = {getattr(TraceField, name): words[name] for name in words}
            file.trace[number] = np.zeros(2, np.float32)
    return name


def npy(rows):
    np.save("traces.npy", rows)
    return "traces.npy"


HEADER = "shot,sx,sy,sz,rx,ry,rz"
FORMS = {
    "table": lambda: table(HEADER),
    "no header": lambda: table("", separator=" "),
    "no shots": lambda: table("", TRACES),
    "other order": lambda: table(
        "Rec Elevation;rec_y;rec_x;FFID;Source X;Source Y;Source Depth",
        [[-rz, ry, rx, shot, *source] for shot, *source, rx, ry, rz in ROWS],
        separator=";",
    ),
    "npy": lambda: npy(ROWS),
    "SPS 0": lambda: sps(0),
    "SPS 2.1": lambda: sps(2.1, header="H00 SPS format version number   SPS 2.1;\n"),
    "SEG-Y": lambda: segy(ROWS),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_traces(form):
    file = FORMS[form]()
    np.testing.assert_allclose(traces_of(file), TRACES)
    by_node = define_survey(CUBE.replace(geometry=file, spread="nodes")).geometry
    assert by_node.is_reciprocal and by_node.receiver_counts().tolist() == [1, 2, 2, 1, 1]
    np.testing.assert_allclose(sorted(traces_of(file, spread="nodes")), sorted(TRACES))
    np.testing.assert_allclose(traces_of(file, max_offset=115), [TRACES[n] for n in (0, 3, 4, 6)])


@pytest.mark.parametrize("write", [lambda rows: table(HEADER, rows), segy, None])
def test_map_coordinates_are_turned_into_the_models(write):
    rows = [[row[0], *mapped(*row[1:4]), *mapped(*row[4:])] for row in ROWS]
    file = write(rows) if write else sps(2.1, mapped)
    np.testing.assert_allclose(traces_of(file, **ON_THE_MAP), TRACES, atol=1e-6)
    with pytest.raises(SeisbenchError, match=r"outside the model.*--map-origin"):
        traces_of(file)


def test_a_line_on_the_map_takes_positions_near_it():
    file = table(HEADER, [[1, *mapped(100, 0, 5), *mapped(600.3, 0.4, 20)]])
    np.testing.assert_allclose(traces_of(file, LINE, **ON_THE_MAP), [[100, 5, 600, 20]])
    np.save("shots.npy", [mapped(70, 0, 5)])
    shot = define_survey(LINE.replace(shots="shots.npy", **ON_THE_MAP))
    np.testing.assert_allclose(shot.geometry.sources, [[70, 5]])
    with pytest.raises(SeisbenchError, match="50 m to the side"):
        traces_of(
            table(HEADER, [[1, *mapped(100, 50, 5), *mapped(200, 0, 20)]]), LINE, **ON_THE_MAP
        )


def test_a_line_needs_no_y_and_its_rows_may_be_in_any_order():
    rows = [[2, 300, 5, 10, 20], [1, 100, 5, 10, 20], [2, 300, 5, 30, 20]]
    expected = [rows[n][1:] for n in (0, 2, 1)]
    assert traces_of(table("shot,sx,sz,rx,rz", rows), LINE) == expected
    with pytest.raises(SeisbenchError, match="from y = 50 to 150 m, but the grid is 2-D"):
        traces_of(table(HEADER), LINE)


def test_sps_is_found_from_any_of_its_files_and_may_be_in_feet():
    sps(2.1, header=f"{'H201Factor to metre':32}0.3048;\n")
    for name in ("line.sps", "line.rps", "line.xps"):
        np.testing.assert_allclose(traces_of(name), 0.3048 * np.array(TRACES))
    np.testing.assert_allclose(traces_of("line.sps:datum=2")[0][2::3], [3.524, 8.096])
    Path("line.xps").unlink()
    with pytest.raises(SeisbenchError, match="no file beside it has its relations"):
        traces_of("line.rps")


@pytest.mark.parametrize(
    ("suffix", "old", "new", "message"),
    [
        ("xps", "    1    31", "    1    41", "4 channels for 3 receiver points"),
        ("xps", "    103.001", "    104.001", "names a receiver point that no R record has"),
        ("sps", "      2.00", "      3.00", "names a source point that line.sps lacks"),
        ("rps", "    103.00", "    102.00", "earlier record, but another position"),
        ("rps", "    250.0", "    25O.0", "no number in columns 47-55"),
        ("rps", "   0.0  1", "  90.0  1", "above the model's top.*datum=METRES"),
    ],
)
def test_faulty_sps_is_refused(suffix, old, new, message):
    sps(2.1)
    file = Path(f"line.{suffix}")
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(SeisbenchError, match=message):
        traces_of("line.sps")


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        (HEADER, [*ROWS, [1, 0, 0, 5, 9, 9, 9]], "line 9.*earlier shot, but another source"),
        (HEADER, [*ROWS, ROWS[0]], "line 9.*repeats an earlier trace"),
        (HEADER, [*ROWS, [3, 0, 0, 5, 9, 9, 999]], "receivers of shot 3.*outside the model"),
        ("shot,sx,sz,rx,rz", [[1, 0, 5, 9, 9]], "no column that is named sy"),
        (HEADER + ",scalco", [[*ROWS[0], -10]], "has a scalar"),
        (HEADER + ",selev", [[*ROWS[0], -3]], "has both sz and selev"),
    ],
)
def test_doubtful_tables_are_refused(header, rows, message):
    with pytest.raises(SeisbenchError, match=message):
        traces_of(table(header, rows))


def test_points_between_thousands_are_not_taken_for_decimals():
    with pytest.raises(SeisbenchError, match=r"may be 1\.2 or 1200"):
        traces_of(table("sx\tsz\trx\trz", [["1.200", 5, "1.250", 20]], "\t"), LINE)


def test_other_flags_point_such_files_to_geometry():
    for keys in ({"receivers": table(HEADER)}, {"shots": "traces.csv"}, {"shots": sps(0)}):
        with pytest.raises(SeisbenchError, match="--geometry"):
            define_survey(CUBE.replace(**keys))


def test_a_geometry_is_known_by_its_positions():
    def digest(file):
        return identity.simulation(planned_record(define_survey(CUBE.replace(geometry=file))))

    moved = table(HEADER, [*ROWS[:-1], [*ROWS[-1][:-1], 25]], name="moved.csv")
    assert digest(table(HEADER)) == digest(npy(ROWS)) != digest(moved)
