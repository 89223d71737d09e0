"""The script that measures the manual's speeds still runs. Its speeds are not judged here."""

import sys

import pytest
from helpers import ROOT, launch

pytestmark = pytest.mark.slow

TINY = "-P acoustic -so 4 --ndim 2 --size 40 --steps 20 --rounds 2 -a off --search 0.1"


def cells_of(heading, row):
    return dict(zip(*(map(str.strip, line.split("|")) for line in (heading, row)), strict=True))


@pytest.mark.parametrize("other_side", ["", "--against HEAD"], ids=["reference", "a commit"])
def test_both_sides_are_timed_and_give_the_same_norms(other_side):
    if other_side and not (ROOT / ".git").exists():
        pytest.skip("needs a clone")
    words = [sys.executable, ROOT / "scripts/benchmark.py", *f"{TINY} {other_side}".split()]
    heading, _, row, *_ = launch(words).stdout.splitlines()
    cells = cells_of(heading, row)
    assert float(cells["ratio"]) > 0 and float(cells["norms differ"]) < 1e-3


def test_a_whole_shot_gives_devitos_image_and_other_flags_may_move_it():
    shot = "-P acoustic -so 4 -d 60 40 --steps 200 --dt 2 --dtype float64"
    sides = ["--shot", shot, "--devito", "--also", "--smooth 300", "--rounds", "2"]
    heading, _, *rows = launch(
        [sys.executable, ROOT / "scripts/benchmark.py", *sides]
    ).stdout.splitlines()
    _, smoother, devito = (cells_of(heading, row) for row in rows)
    assert float(devito["image differs"]) < 1e-6 < 1e-3 < float(smoother["image differs"])
    assert float(devito["over the first"]) > 0
