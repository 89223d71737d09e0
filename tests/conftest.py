import ctypes
import os
import tempfile

import pytest


def pytest_configure(config):
    """One private kernel cache for the whole suite, shared by xdist's workers."""
    if "SEISBENCH_TEST_CACHE" not in os.environ:
        cache = tempfile.TemporaryDirectory(prefix="seisbench-tests-")
        config.add_cleanup(cache.cleanup)
        os.environ["SEISBENCH_TEST_CACHE"] = cache.name
    os.environ["SEISBENCH_CACHE"] = os.environ["SEISBENCH_TEST_CACHE"]
    # Workers already fill the cores; a test of threading asks for its threads.
    os.environ["OMP_NUM_THREADS"] = "1"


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
