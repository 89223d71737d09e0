import re
from pathlib import Path

import pytest
from helpers import ROOT, cli, run_json

GRID = "-d 40 30 -n 0 -so 8 --steps 100 --dtype float64 -a off"
EXAMPLE = re.search(
    r"<<'END'\n(.*?)END\n", (ROOT / "docs/adding-an-equation.md").read_text(), re.S
)[1]


def plugin(old="", new=""):
    assert old in EXAMPLE
    Path("scalar.py").write_text(EXAMPLE.replace(old, new))
    return "-P scalar.py"


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_manuals_plugin_is_acoustic_without_damping(ranks):
    ours, built_in = run_json(f"{plugin()} -P acoustic {GRID}", ranks=ranks)
    assert ours["norms"] == pytest.approx(built_in["norms"], rel=1e-10)


def test_functions_in_an_update():
    roundabout = 'abs(s.coefficient("c") ** 0.5) ** 4 / s.maximum(s.coefficient("c"), 0)'
    flag = plugin('s.coefficient("c")', roundabout)
    ours, built_in = run_json(f"{flag} -P acoustic {GRID}")
    assert ours["norms"] == pytest.approx(built_in["norms"], rel=1e-10)


def test_an_edited_plugin_is_lowered_again():
    (before,) = run_json(f"{plugin()} {GRID}")
    (after,) = run_json(f"{plugin('* u.laplace', '* u.laplace / 2')} {GRID}")
    assert after["norms"]["u"] != pytest.approx(before["norms"]["u"], rel=0.01)


def test_an_entry_point(tmp_path):
    plugin()
    Path("mine-1.dist-info").mkdir()
    Path("mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    Path("mine-1.dist-info/entry_points.txt").write_text(
        "[seisbench.problems]\nmine = scalar:Scalar"
    )
    (record,) = run_json(f"-P mine {GRID}", env={"PYTHONPATH": str(tmp_path)})
    assert (record["status"], record["case"]["problem"]) == ("ok", "mine")


@pytest.mark.parametrize(
    ("old", "new", "flags", "words"),
    [
        ("", "", "-op adjoint", "only the forward operator"),
        ("", "", "--variant reference", "Devito has no solver"),
        ("def fields", "def feilds", "", "must also define fields"),
        ("class Scalar", "clas Scalar", "", "fails to import"),
        ('{"c": (', '{"k": (', "", "'c' that it never computes"),
        ('Tap("u", scale', 'Tap("w", scale', "", "feeds 'w'"),
        ("* u.laplace", "* s.keep(u.laplace)[0].laplace", "", "`reach` must return"),
    ],
)
def test_mistakes_are_named(old, new, flags, words):
    assert words in cli(f"run {plugin(old, new)} {GRID} {flags}", status=2).stderr
