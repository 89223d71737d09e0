import compileall
import ctypes
import os
import signal
import tempfile
from pathlib import Path

import pytest


def pytest_configure(config):
    """One private kernel cache for the whole suite, shared by xdist's workers."""
    if "SEISBENCH_TEST_CACHE" not in os.environ:
        cache = tempfile.TemporaryDirectory(prefix="seisbench-tests-")
        config.add_cleanup(cache.cleanup)
        os.environ["SEISBENCH_TEST_CACHE"] = cache.name
    os.environ["SEISBENCH_CACHE"] = os.environ["SEISBENCH_TEST_CACHE"]
    # Under PYTHONDONTWRITEBYTECODE, each of thousands of launches would compile the package anew.
    compileall.compile_dir(Path(__file__).parent.parent / "seisbench", quiet=1)
    # Workers already fill the cores; a test of threading asks for its threads.
    os.environ["OMP_NUM_THREADS"] = "1"
    # A suite in the background of a shell ignores Ctrl-C, and so would all that it starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def restore_denormals():
    """Devito's own kernels turn them off for good, and Hypothesis then refuses to draw floats."""
    libm, float_mode = ctypes.CDLL("libm.so.6"), ctypes.create_string_buffer(256)
    libm.fegetenv(float_mode)
    yield
    libm.fesetenv(float_mode)


@pytest.fixture(autouse=True)
def work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
