"""A command replaces its own earlier output, and no other file."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from in_process import invoke
from made_up import check, full_record, record, stored
from matplotlib.figure import Figure

from seisbench import Case
from seisbench.checks.verify.session import write_junit
from seisbench.errors import InputError
from seisbench.measure import dumps
from seisbench.planning.plan import plan_case
from seisbench.studies.model_picture import save_picture


def command(line):
    return lambda name: invoke(f"{line} {name}")


def picture(name):
    save_picture(plan_case(Case(problem="acoustic", shape=(20, 20)), 1, 1), name)


WRITERS = {
    "runs.json": command("export r.h5 -o"),
    "runs.csv": command("export r.h5 -o"),
    "runs.md": command("export r.h5 -o"),
    "none.json": command("export r.h5 -so 16 -o"),
    "none.csv": command("export r.h5 -so 16 -o"),
    "none.md": command("export r.h5 -so 16 -o"),
    "runs.txt": command("export r.h5 --format csv -o"),
    "report.html": command("report checks.h5 -o"),
    "model.png": picture,
    "model.pdf": picture,
    "model.svg": picture,
    "summary": lambda name: dumps.dump_summary(name, record()),
    "norms": lambda name: dumps.dump_norms(name, {"u": 1e-30, "v": float("nan")}),
    "checks.xml": lambda name: write_junit([check()], Path(name)),
}


@pytest.fixture(autouse=True)
def results(work_in_a_scratch_folder):
    stored("r.h5", full_record(), record(status="failed", reason="two\nlines | and a bar"))
    stored("checks.h5", checks=[check()])


def is_kept(name, write, words="not .* that seisbench wrote"):
    before = Path(name).read_bytes()
    with pytest.raises(InputError, match=words):
        write(name)
    return Path(name).read_bytes() == before


@pytest.mark.parametrize(("name", "write"), WRITERS.items())
def test_only_an_empty_file_or_an_earlier_output_is_replaced(name, write):
    Path(name).touch()
    for _ in range(2):
        write(name)
        assert Path(name).stat().st_size
    Path(name).write_text("a year's work\n")
    assert is_kept(name, write)
    shutil.copy("r.h5", name)
    assert is_kept(name, write, "holds HDF5 data")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("runs.json", '[\n  {\n    "id": "shot 1",\n    "x": 100\n  }\n]\n'),
        ("runs.csv", "id,created,status,reason\n7,May,open,a ticket\n"),
        ("runs.md", "Runs\n\nWe made three.\n"),
        ("report.html", "<!DOCTYPE html>\n<p>Notes on seisbench</p>\n"),
        ("checks.xml", "<?xml version='1.0'?>\n<testsuites><testsuite name=\"pytest\"/>"),
        ("norms", '{"u": 1.5}\n'),
    ],
)
def test_another_programs_file_of_the_same_format_is_kept(name, content):
    Path(name).write_text(content)
    assert is_kept(name, WRITERS[name])


@pytest.mark.parametrize(
    ("name", "end"), [("runs.csv", ",my notes\n"), ("runs.md", "\nMy notes\n")]
)
def test_an_export_that_a_user_has_added_to_is_kept(name, end):
    WRITERS[name](name)
    Path(name).write_text(Path(name).read_text().replace("\n", end, 1))
    assert is_kept(name, WRITERS[name])


def test_a_figure_that_is_in_the_way_stops_the_report_before_anything_is_written():
    stored("one.h5", record())
    Path("plots").mkdir()
    Figure(figsize=(1, 1)).savefig("plots/throughput.png")
    assert is_kept("plots/throughput.png", lambda _: invoke("report one.h5 --plots plots"))
    assert not Path("report.html").exists()


@pytest.mark.parametrize("flag", ["--dump-norms", "--dump-summary", "--junit"])
def test_a_file_is_refused_before_the_run(flag):
    Path("vp.txt").write_text("1.5 2.5\n")
    assert is_kept("vp.txt", lambda name: dumps.check_writable(flag, name), flag)


@pytest.mark.parametrize(
    "flags",
    [
        *("export r.h5 -o g.npz", "export r.h5 -o g.dat", "export r.h5 --format json -o g.npy"),
        *("export r.h5 --format csv -o g.json", "export r.h5 --format segy -o g.su"),
        "report r.h5 -o g.pdf",
    ],
)
def test_a_suffix_of_another_format_is_refused(flags):
    with pytest.raises(InputError, match=r"end .* in \."):
        invoke(flags)
    assert not list(Path().glob("g.*"))


def test_the_traces_of_an_invalid_run_are_not_exported():
    case = {"shape": (3, 5), "spacing": (10, 10), "save_traces": True}
    valid, wrong = record(case=case), record(case=case, status="invalid", reason="it grew")
    stored("t.h5", valid, wrong, traces={"rec": np.ones((4, 3), "f4")})
    with pytest.raises(InputError, match=f"{wrong.id} is invalid .*it grew"):
        invoke("export t.h5 -o g.sgy")
    assert not Path("g.sgy").exists()
    assert valid.id in invoke("export t.h5 -o g.sgy --status ok")[1]
