import ast
import hashlib
import json
from pathlib import Path

import pytest
from helpers import cli, run_json

from seisbench.results.keys import telling_keys
from seisbench.results.store import load

SMALL = "-P acoustic -d 40 30 --steps 80 -a off"


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


@pytest.mark.parametrize("operator", ["forward", "adjoint", "jacobian", "jacobian_adjoint"])
def test_a_harmless_edit_passes_and_a_wrong_one_fails(operator):
    flags, path = f"{SMALL} -op {operator}", f"acoustic-{operator}.c"
    assert path in cli(f"run-jit-backdoor {flags}").stdout
    edit(path, "schedule(dynamic)", "schedule(static)")
    done = cli(f"run-jit-backdoor {flags} --dump-norms --json")
    original, edited = json.loads(done.stdout)
    assert all(f"{name!r}: {norm}\n" in done.stderr for name, norm in edited["norms"].items())
    assert (edited["status"], edited["case"]["variant"]) == ("ok", "edited")
    assert edited["metrics"]["speedup"] > 0
    kept = edited["inputs"]["edit"]
    assert kept["text"] == Path(path).read_text() and "edit" not in original["inputs"]
    assert kept["sha256"] == hashlib.sha256(Path(path).read_bytes()).hexdigest()

    edit(path, "2.5e-01f", "2.4e-01f")
    done = cli(f"run-jit-backdoor {flags} --json --dump-norms norms", status=1)
    _, edited = json.loads(done.stdout)
    assert ast.literal_eval(Path("norms").read_text()) == edited["norms"] != original["norms"]
    assert f"{path} changes" in edited["reason"]
    stored = [run for run in load("results") if "edit" in run.inputs]
    assert telling_keys(stored) == ["edit"]
    assert run_json(flags)[0]["norms"] == original["norms"]


@pytest.mark.slow
def test_a_faint_field_must_keep_its_norm():
    """The memory variables are under a thousandth of the stresses, and hardly move the traces."""
    command = "run-jit-backdoor -P viscoelastic -d 40 30 --steps 80 -a off --no-certify --json"
    cli(command)
    edit("viscoelastic-forward.c", "new_w_r_xx[j] = ", "new_w_r_xx[j] = 1.003f*")
    _, edited = json.loads(cli(command, status=1).stdout)
    assert max(edited["metrics"]["trace_error"], edited["metrics"]["field_error"]) < 1e-3
    assert "norm of r_xx" in edited["reason"] and edited["metrics"]["speedup"] is None


@pytest.mark.slow
def test_the_rounding_that_a_faded_wave_leaves_raises_no_alarm():
    command = "run-jit-backdoor -P acoustic -d 40 30 --steps 20000 -a off --repeats 1 --json"
    cli(command)
    edit("acoustic-forward.c", "2.5e-01f", "2.5000002e-01f")
    original, edited = json.loads(cli(command).stdout)
    assert edited["norms"]["u"] != pytest.approx(original["norms"]["u"], rel=1e-3, abs=0)


@pytest.mark.slow
def test_a_file_that_does_not_fit_is_refused_and_left_alone():
    command = f"run-jit-backdoor {SMALL} --file mine.c"
    cli(command, ranks=2)
    edit("mine.c", "struct box b;", "dubble b;")
    assert "mine.c:" in cli(command, ranks=2, status=2).stderr
    for other in ("-so 4", "-s 10", "--opt noop"):
        assert "another case" in cli(f"{command} {other}", ranks=2, status=2).stderr
    assert "dubble" in Path("mine.c").read_text()
