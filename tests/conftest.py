import compileall
import ctypes
import gc
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from forking import FORK_SERVERS
from kept_kernels import KeptKernels


class OwnFolder:
    """A run's kernel cache, which xdist's workers share, and its scratch folders."""

    def __init__(self, config):
        self._folder = Path(tempfile.mkdtemp(prefix="seisbench-tests-"))
        self._cache, self._kept = self._folder / "cache", KeptKernels()
        self._cache.mkdir(mode=0o700)
        self._kept.lend_to(self._cache)
        os.environ["SEISBENCH_CACHE"] = str(self._cache)
        # A compiler's path is in a library's key, so no later run may put another at that path.
        config.option.basetemp = config.option.basetemp or self._folder / "tmp"

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session):
        """A test may have failed only for want of a kernel, so a failed run adds none."""
        if session.testsfailed:
            shutil.rmtree(self._cache)
        else:
            self._kept.take_from(self._cache)
            shutil.rmtree(self._folder, ignore_errors=True)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(OwnFolder(config))
        # Under PYTHONDONTWRITEBYTECODE, each launch would compile the package anew.
        compileall.compile_dir(Path(__file__).parent.parent / "seisbench", quiet=1)
    # Workers already fill the cores; a test of threading asks for its threads.
    os.environ["OMP_NUM_THREADS"] = "1"
    # A suite in the background of a shell ignores Ctrl-C, and so would all that it starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.add_cleanup(FORK_SERVERS.stop)


def pytest_collection_finish():
    FORK_SERVERS.environment = dict(os.environ)  # Some of the tests' imports set variables.
    # Devito collects garbage for each operator, which would search every module and test.
    gc.freeze()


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
