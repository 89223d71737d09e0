"""Running under `ulimit -v` and `ulimit -d`."""

import json
from pathlib import Path

import pytest
from helpers import BIN, launch, run_json

pytestmark = pytest.mark.slow

FLAGS = "-P acoustic -so 4 --repeats 1 -a off"


def limited(limit, flags, **options):
    script = f'ulimit {limit}; exec "$0" run {FLAGS} {flags}'
    return launch(["sh", "-c", script, BIN / "seisbench"], timeout=120, **options)


@pytest.mark.parametrize("limit", ["-v 900000", "-d 700000"])
@pytest.mark.parametrize(("ranks", "variant"), [(1, "tuned"), (2, "tuned"), (2, "reference")])
def test_a_case_over_the_limit_is_refused_before_it_starts(limit, ranks, variant):
    flags = f"-d 13000 13000 --steps 5 --variant {variant}"
    (line,) = limited(limit, flags, ranks=ranks, status=3).stderr.splitlines()
    assert f"in each process, and ulimit {limit} leaves" in line


def test_the_limit_holds_for_each_rank_and_not_for_their_sum():
    flags = "-d 8000 8000 --steps 2 --receivers 1 --json"
    run_json(f"{FLAGS} -d 40 30 --steps 2")  # Devito's own memory would count, were it not cached
    limited("-d 700000", flags, status=3)
    assert json.loads(limited("-d 700000", flags, ranks=2).stdout)[0]["status"] == "ok"


@pytest.mark.parametrize("limit", ["-v 60000", "-v 190000", "-v 260000", "-v 280000"])
def test_a_limit_too_low_for_the_libraries_is_named(limit):
    cold = {"SEISBENCH_CACHE": str(Path("cache").absolute())}
    stderr = limited(limit, "-d 40 30 --steps 5", env=cold, status=3).stderr
    assert f"ulimit {limit}" in stderr.splitlines()[-1]
    assert "Traceback" not in stderr


def test_the_stacks_of_threads_count():
    stacks = {"OMP_STACKSIZE": "16M"}
    stderr = limited("-v 900000", "-d 40 30 --threads 100", env=stacks, status=3).stderr
    assert stderr.endswith("raise the limit, or use fewer --threads\n")


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_gradient_fits_itself_under_the_limit(ranks):
    flags = "-d 500 500 --steps 700 -op jacobian_adjoint"
    (tight,) = json.loads(limited("-d 500000", f"{flags} --json", ranks=ranks).stdout)
    (free,) = run_json(f"{FLAGS} {flags} --memory 2GB", ranks=ranks)
    assert [each["gradient"]["strategy"] for each in (tight, free)] == ["checkpoints", "history"]
    assert tight["norms"] == pytest.approx(free["norms"], rel=1e-5)
