import os
import sys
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
def denormals_are_left_on():
    """Or the test that is blamed would be whichever property test came next."""
    yield
    assert sys.float_info.min / 2 > 0


@pytest.fixture(autouse=True)
def work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
