from pathlib import Path

from helpers import cli


def test_the_reason_why_mpi_does_not_load_is_passed_on():
    Path("libmpi.so").write_text("not a library")
    env = {"MPI4PY_LIBMPI": str(Path("libmpi.so").absolute()), "PMI_SIZE": "2"}
    [line] = cli("run -P acoustic", env=env, status=3).stderr.splitlines()
    assert "libmpi.so: file too short" in line
    assert "load your site's MPI module" in line
