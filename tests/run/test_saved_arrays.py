"""`--save-fields`, `--save-traces` and `--wavelet`."""

import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import cli, launch, python, run_json

import seisbench
from seisbench.earth.acquisition import ricker
from seisbench.earth.wavelet import read_wavelet
from seisbench.errors import InputError
from seisbench.results.store import load_fields, load_traces

SMALL = "-so 4 --dtype float64 --model random --steps 40 --repeats 1 -a off"
THIN_SLABS = (
    "from seisbench.results import layout; layout._POINTS_A_SLAB = 400; "
    "from seisbench.cli import main; main()"
)


@pytest.mark.slow
@pytest.mark.parametrize("operator", ["forward", "adjoint", "jacobian", "jacobian_adjoint"])
def test_fields_are_stored_under_the_names_of_their_norms(operator):
    (record,) = run_json(f"-P elastic -op {operator} -d 31 26 -n 0 {SMALL} --save-fields -o out.h5")
    with h5py.File("out.h5") as file:
        fields = {name: values[:] for name, values in file[f"runs/{record['id']}/fields"].items()}
    assert fields.keys() == record["norms"].keys() - {"rec1", "rec2", "srca"}
    for name, values in fields.items():
        assert values.shape == (31, 26)
        if operator != "jacobian_adjoint" or name == "grad_lam":  # the others gain on the far faces
            assert np.linalg.norm(values) == pytest.approx(record["norms"][name], rel=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("operator", ["forward", "jacobian_adjoint"])
def test_slabs_from_four_ranks_make_the_serial_field(operator):
    flags = f"-P viscoacoustic -op {operator} -d 11 13 12 -n 3 {SMALL} --save-fields"
    (serial,) = run_json(flags)
    words = ["run", *flags.split(), "--topology", "2,1,2", "-o", "out.h5"]
    python("-c", THIN_SLABS, *words, ranks=4)
    found = load_fields("out.h5", seisbench.load("out.h5")[0].id)
    expected = load_fields("results", serial["id"])
    assert found.keys() == expected.keys() != set()
    for name, values in expected.items():
        assert np.abs(found[name] - values).max() < 1e-12 * np.abs(values).max()


@pytest.mark.slow
def test_no_rank_holds_a_whole_field_while_it_is_saved():
    peak = (
        "import resource, sys, seisbench\n"
        "from seisbench.machine.world import current_world\n"
        "case = seisbench.Case(problem='acoustic', shape=(8000, 6000), steps=2, repeats=1,"
        " autotune='off', receivers=1, save_fields=sys.argv[1] == 'saving')\n"
        "seisbench.run(case)\n"
        "peaks = current_world().gather(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)\n"
        "print(1024 * max(peaks) if peaks else '')"
    )
    without, saving = (
        int(launch([sys.executable, "-c", peak, word], ranks=2).stdout) for word in ("no", "saving")
    )
    field_bytes = 4 * 8000 * 6000
    assert next(Path("results").iterdir()).stat().st_size > field_bytes
    assert saving - without < field_bytes / 3


@pytest.mark.slow
def test_a_write_that_fails_ends_every_rank_with_one_message():
    flags = f"run -P acoustic -d 400 400 {SMALL} --save-fields"
    cli(flags, ranks=2)  # so that no compiler runs under the limit
    limited = (
        "import resource; from seisbench.machine.world import current_world; current_world(); "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6)); "
        "from seisbench.cli import main; main()"
    )
    result = launch([sys.executable, "-c", limited, *flags.split()], ranks=2, status=3, timeout=90)
    assert result.stderr.count("error: cannot write") == 1
    assert len(seisbench.load("results")) == 1


@pytest.mark.slow
def test_a_campaign_and_a_merge_keep_the_fields():
    Path("mine.yaml").write_text(
        "defaults: {problem: acoustic, shape: 31x26, steps: 40, autotune: off, save_fields: true}"
    )
    cli("sweep mine.yaml -o swept")
    cli("merge swept -o all.h5")
    (record,) = seisbench.load("all.h5")
    expected = seisbench.simulate(seisbench.Case(**record.case)).fields["u"]
    assert (load_fields("all.h5", record.id)["u"] == expected).all()


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["tuned", "reference"])
def test_a_gradient_saves_the_traces_of_its_forward_pass(variant):
    flags = f"-P acoustic -d 31 26 {SMALL} --variant {variant} --save-traces"
    forward, gradient = run_json(f"{flags} -op forward -op jacobian_adjoint")
    expected = load_traces("results", forward["id"])["rec"]
    assert expected.any()
    np.testing.assert_allclose(load_traces("results", gradient["id"])["rec"], expected, atol=1e-12)


@pytest.mark.parametrize("problem", ["acoustic", "elastic"])
def test_a_file_with_the_ricker_wavelet_gives_the_default_run(problem):
    flags = f"-P {problem} -d 31 26 {SMALL} --f0 25 --scheme devito"
    (default,) = run_json(flags)
    times = np.arange(-10, 300, 0.25)
    np.savetxt("w.csv", np.c_[times, 2 * ricker(times, 25)], delimiter=",", header="ms,value")
    (given,) = run_json(f"{flags} --wavelet w.csv -o out.h5")
    assert given["norms"] == pytest.approx(
        {k: 2 * n for k, n in default["norms"].items()}, rel=1e-6
    )
    assert given["inputs"]["wavelet"]["path"] == str(Path("w.csv").absolute())
    assert run_json("--config out.h5")[0]["norms"] == given["norms"]


TABLES = {
    "plain": "0 0\n2 1.5\n4 -3\n6 0\n",
    "spreadsheet": "\ufeffShot\r\n\r\nTime (ms);Value\r\n0;0\r\n2;1,5\r\n4;-3\r\n6;0\r\n;\r\n",
    "fortran": "# t, a\n0.0D0, 0\n2.0D0, 1.5D0 ! peak\n4, -3\n6, 0\n",
    "named columns": "note,amplitude,time_ms\na,0,0\nb,1.5,2\nc,-3,4\nd,0,6\n",
    "values alone": "0\n1.5\n-3\n0\n0\n",
}


@pytest.mark.parametrize("text", TABLES.values(), ids=TABLES)
def test_wavelets_as_people_save_them(text):
    Path("w.txt").write_bytes(text.encode())
    assert read_wavelet("w.txt").sampled(5, 2.0) == pytest.approx([0, 1.5, -3, 0, 0])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("0 0\n0.004 1\n0.008 0\n", "give its times in ms"),
        ("0 0\n1 2\n-1 4\n", "put the times first"),
        ("n/a 0\n2 1\n4 0\n6 0\n", "line 1"),
        ("0,0\n#DIV/0!,1\n4,0\n6,0\n", "line 2: '#DIV/0!,1' is not a sample"),
        ("0 0\n2 one\n", "line 2"),
        ("0 0\n2 nan\n4 0", "give finite values"),
        ("0 0 0\n2 1 1\n4 0 0\n", "name the columns"),
        ("1\n2\n3\n", "3 values but the traces have 5"),
        ("no numbers\n", "holds no samples"),
    ],
)
def test_a_wavelet_that_cannot_be_meant_is_refused(text, words):
    Path("w.txt").write_text(text)
    with pytest.raises(InputError, match=words):
        read_wavelet("w.txt").sampled(5, 2.0)
