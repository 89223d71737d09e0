"""Any bytes in a model file give a model or one clear line. See mutations.py for a long run."""

import warnings
from pathlib import Path

import pytest
from mutations import mutants
from shipped_files import CUBES, PLAIN, SIZED, VP

import seisbench
from seisbench.errors import InputError
from seisbench.planning.plan import plan_case

SEEDS = {
    **{kind: (PLAIN[kind], None) for kind in (
        "npz", "npz deflated", "matlab with coordinates", "matlab deflated", "netcdf elevation",
        "netcdf in records", "rsf labelled", "rsf packed", "su", "segy open-ended",
        "segy 2.0 further", "segy gzipped", "npy by another name", "text with a title", "csv",
    )},
    **{kind: (SIZED[kind], VP.shape) for kind in (
        "Fortran, a record a trace", "text, wrapped", "raw, depth first",
    )},
    "cube": (CUBES["bytes 9 and 21"], None),
}  # fmt: skip


@pytest.mark.parametrize("kind", SEEDS)
def test_a_damaged_file(kind):
    write, shape = SEEDS[kind]
    file, colon, words = write().partition(":")
    refused = 0
    for number, content in enumerate(mutants(Path(file).read_bytes(), kind)):
        # A new name each time, as files are told apart by their size and time.
        (path := Path(f"{number}-{file}")).write_bytes(content)
        case = seisbench.Case(
            problem="acoustic",
            shape=shape,
            spacing=10 if number % 2 else None,
            field={"vp": f"{path}{colon}{words}"},
        )
        try:
            with warnings.catch_warnings(action="error"):
                lines = plan_case(case).warnings
        except InputError as error:
            lines, refused = [str(error)], refused + 1
        assert all(line.isprintable() and len(line) < 1000 for line in lines), lines
        path.unlink()
    assert refused
