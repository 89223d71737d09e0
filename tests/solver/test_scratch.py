"""The scratch disk: what reaches it, too little room on it, and what is left on it."""

import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest
from helpers import BIN, call_in, launch, require
from test_snapshots import ON_DISK, SPARSE, distance, gradients, workload_of

from seisbench import run
from seisbench.errors import CannotRunError, InputError
from seisbench.machine.world import World, current_world
from seisbench.measure.prepare import prepare
from seisbench.measure.room import check_memory
from seisbench.planning.plan import make_plan, plan_case
from seisbench.planning.simulation import define
from seisbench.planning.snapshots import find_scratch
from seisbench.runtime.scratch_file import ScratchFile

CASE = SPARSE.replace(**ON_DISK)


def files_held(process, folder="scratch"):
    """Those without a name, too."""
    links = []
    for link in Path(f"/proc/{process}/fd").glob("*"):
        with suppress(OSError):
            links.append(link.readlink())
    return [link for link in links if link.parent == Path(folder).resolve()]


@pytest.fixture
def file_size_limit():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    yield lambda nbytes: resource.setrlimit(resource.RLIMIT_FSIZE, (nbytes or before[0], before[1]))
    resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("direct", [True, False])
def test_every_byte_reaches_the_disk_and_comes_back_from_it(direct, monkeypatch):
    """By the kernel's own count, which leaves out what the page cache serves."""
    on_a_disk = find_scratch(".").file_system in ("ext4", "xfs", "btrfs")
    if not (on_a_disk and Path("/proc/self/io").exists()):
        pytest.skip("needs a local disk, and a kernel that counts each process's I/O")
    refusals, pwritev = [OSError(errno.EINVAL, "")] * (not direct), os.pwritev

    def refusing_once(*arguments):
        if refusals:
            raise refusals.pop()
        return pwritev(*arguments)

    monkeypatch.setattr(os, "pwritev", refusing_once)
    with workload_of(CASE) as workload:
        before = psutil.Process().io_counters()
        snapshots = workload.execute().gradient.snapshots
        after = psutil.Process().io_counters()
        assert distance(workload.fields(), gradients(SPARSE)) == 0
    assert (snapshots.direct_io, snapshots.reaches_disk) == (direct, True)
    assert after.write_bytes - before.write_bytes >= snapshots.stored_bytes
    assert after.read_bytes - before.read_bytes >= snapshots.stored_bytes
    assert snapshots.stored_bytes == plan_case(CASE).disk_bytes


def test_a_folder_in_memory_is_called_so():
    require(find_scratch("/dev/shm").file_system == "tmpfs", "a tmpfs at /dev/shm")
    record = run(CASE.replace(scratch="/dev/shm", certify=False))
    assert record.gradient.snapshots.reaches_disk is False
    assert any("reach no disk" in warning for warning in record.warnings)


def two_groups_on_a_disk_for_one():
    one, two = plan_case(CASE), make_plan(define(CASE), groups=2)
    assert two.disk_bytes == 2 * one.disk_bytes
    usage = shutil.disk_usage(".")._replace(free=3 * one.disk_bytes // 2)
    with mock.patch("shutil.disk_usage", return_value=usage):
        check_memory(one, World())
        with pytest.raises(CannotRunError, match=r"snapshots need .* has .* free; give another"):
            check_memory(two, current_world())


def test_too_little_space_is_refused_for_all_the_groups_together():
    call_in(__file__, "two_groups_on_a_disk_for_one()", ranks=2)


def test_a_limit_is_met_before_the_first_step(file_size_limit):
    gradients(CASE)  # so that nothing is left to compile
    file_size_limit(plan_case(CASE).disk_bytes - 1)
    with pytest.raises(CannotRunError, match="could not be made: ulimit -f"), workload_of(CASE):
        pass
    assert not files_held(os.getpid())


def test_a_write_that_fails_is_explained_and_spoils_no_later_gradient(file_size_limit):
    with workload_of(CASE) as workload:
        file_size_limit(plan_case(CASE).disk_bytes // 2)
        with pytest.raises(CannotRunError, match=r"not be written: ulimit -f allows .*; raise it"):
            workload.execute()
        file_size_limit(None)
        workload.execute()
        assert distance(workload.fields(), gradients(SPARSE)) == 0
        assert len(files_held(os.getpid())) == 1
    assert not files_held(os.getpid())


LIMITING = """
import resource, sys
from seisbench.machine.world import current_world
from seisbench.workloads.solver.snapshots import DiskStream as Stream
real = getattr(Stream, name := sys.argv.pop(1))
def limited(*arguments):
    if current_world().rank == 1:
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5))
    return real(*arguments)
setattr(Stream, name, limited)
from seisbench.cli import main
main()
"""


@pytest.mark.parametrize(("method", "verb"), [("__init__", "made"), ("start", "written")])
def test_one_rank_whose_disk_fails_ends_the_job(method, verb):
    command = [sys.executable, "-c", LIMITING, method, "run", *CASE.to_arguments(), "--no-certify"]
    said = launch(command, ranks=2, timeout=120, status=3).stderr
    assert said.count(f"could not be {verb}: ulimit -f allows 100 kB") == 1
    assert "Traceback" not in said and "persistent request" not in said
    assert not [*Path("scratch").iterdir()]


FILLING = """
from seisbench.runtime import scratch_file
scratch_file._reserve = lambda *_: open("scratch/other", "wb").write(bytes(900_000))
from seisbench.cli import main
main()
"""


def test_a_disk_that_another_job_fills_is_one_clear_error():
    """On a real file system of 1 MB, as if it could reserve nothing."""
    Path("scratch").mkdir()
    script = 'mount -t tmpfs -o size=1M none scratch && exec "$@"'
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    if launch([*private, "true"], status=None).returncode:
        pytest.skip("needs the right to mount a tmpfs of its own")
    done = launch([*private, sys.executable, "-c", FILLING, "run", *CASE.to_arguments()], status=3)
    assert "Traceback" not in done.stderr
    assert "be written: no space left on device; make room" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_nothing_is_left_after_a_signal(number):
    command = [BIN / "seisbench", "run", *CASE.replace(repeats=10**6).to_arguments()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
        try:
            deadline = time.monotonic() + 100
            while not files_held(job.pid):
                assert time.monotonic() < deadline and job.poll() is None
                time.sleep(0.05)
            job.send_signal(number)
            assert job.wait(30)
        finally:
            job.kill()
    assert not [*Path("scratch").iterdir()]


def test_the_next_run_removes_only_what_a_dead_one_left(monkeypatch):
    """As on NFS, where a file starts with a name, and a run may be killed before it drops it."""
    monkeypatch.setattr(tempfile, "_O_TMPFILE_WORKS", False)
    scratch, page = find_scratch("scratch"), np.arange(4096).astype(np.uint8)
    live = ScratchFile(scratch, len(page))
    live.write([page], 0)
    dead, starting, users = (scratch.folder / f"seisbench-snapshots-{n}" for n in range(3))
    for path, text, age_s in ((dead, "", 7200), (starting, "", 0), (users, "notes", 7200)):
        path.write_text(text)
        os.utime(path, (time.time() - age_s,) * 2)
    ScratchFile(scratch, len(page)).close()
    assert {*scratch.folder.iterdir()} == {starting, users}
    live.read([back := np.zeros_like(page)], 0)
    live.close()
    assert (back == page).all()


@pytest.mark.parametrize(
    ("folder", "why"), [("no/such", "no such file"), ("file", "not a folder"), ("file/in", "not a")]
)
def test_a_folder_that_cannot_be_is_refused(folder, why):
    Path("file").touch()
    with pytest.raises(InputError, match=f"--scratch .*{folder} cannot hold snapshots: {why}"):
        prepare(CASE.replace(scratch=folder), World())
