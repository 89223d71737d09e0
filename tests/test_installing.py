"""Installed as a user installs it: from a wheel, outside the checkout, and not activated."""

import json
import os
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from helpers import BIN, ROOT, launch, require, run_json

import seisbench

pytestmark = pytest.mark.slow

SMALL = "-P elastic -d 40 30 -so 4 --steps 80 --dtype float64 -a off"


@pytest.fixture
def installed(tmp_path):
    """A fresh environment that borrows only the dependencies, which would take minutes."""
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    launch([*pip, "wheel", "--no-deps", "--no-build-isolation", ROOT])
    home = tmp_path / "a new home é"
    launch([sys.executable, "-m", "venv", "--without-pip", home])
    launch([*pip, "--python", home / "bin/python", "install", "--no-deps", *Path().glob("*.whl")])
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return home


def test_a_wheel_holds_all_that_the_commands_need(installed):
    where = launch([installed / "bin/python", "-c", "import seisbench; print(seisbench.__file__)"])
    assert where.stdout.startswith(str(installed))
    command = installed / "bin/seisbench"
    environment = {
        "MPI4PY_LIBMPI": str(BIN.parent / "lib/libmpi.so.12"),
        "SEISBENCH_LAUNCHER": shlex.quote(str(BIN / "mpirun")),
    }
    launch([command, "run", *SMALL.split()], ranks=4, env=environment)
    survey = f"survey {SMALL} --task model --shots 2 --boundary sponge --nbl 10"
    launch([command, *survey.split()], env=environment)
    launch([command, "sweep", "smoke"], env=environment)
    launch([command, "submit", "smoke", "--dry-run"])
    launch([command, "report", "results", "-o", "report.html"])
    assert {record.status for record in seisbench.load("results")} == {"ok"}
    (run, *_) = Path("results").rglob("*.h5")
    verdict = launch([command, "tender", "check", "score-small", run], status=1)
    assert "breaks the rules of score-small" in verdict.stdout


@pytest.fixture
def open_mpi():
    """Debian's launcher, and the environment that makes mpi4py load its library."""
    require(shutil.which("mpirun.openmpi"), "openmpi-bin and libopenmpi-dev")
    environment = {
        "MPI4PY_LIBMPI": "libmpi.so.40",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_btl": "^tcp,openib,ofi,uct",
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_oob_tcp_if_include": "lo",
        "PATH": f"{BIN}:{os.environ['PATH']}",  # MPICH's mpicc comes first, and must be passed over
    }
    return ["mpirun.openmpi", "--oversubscribe", "-n", "4", BIN / "seisbench", "run"], environment


@pytest.mark.parametrize("mode", ["basic", "full"])
def test_open_mpi_after_mpich_on_the_same_cache(open_mpi, mode):
    command, environment = open_mpi
    flags = f"{SMALL} --mpi-mode {mode}"
    (expected,) = run_json(flags, ranks=4)
    (record,) = json.loads(launch([*command, *flags.split(), "--json"], env=environment).stdout)
    assert record["machine"]["mpi_library"].startswith("Open MPI")
    assert record["norms"] == pytest.approx(expected["norms"], rel=1e-12)


def test_the_launcher_of_another_mpi_is_refused(open_mpi):
    _, environment = open_mpi
    command = [BIN / "seisbench", "run", *SMALL.split()]
    result = launch(command, ranks=2, env=environment, status=3)
    assert result.stderr.count("2 separate one-rank jobs") == 1
