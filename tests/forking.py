"""Starting Python as a fork of a process that has already done the imports.

The child is a process of its own, with real streams and a real exit status. Under mpirun it is a
real rank. The server has run no command and has started neither MPI nor OpenMP, so a child inherits
nothing but modules.
"""

import atexit
import ctypes
import fcntl
import gc
import marshal
import os
import runpy
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from importlib import import_module
from itertools import chain
from pathlib import Path
from pkgutil import walk_packages

# Neither the dynamic loader nor an import reads these. A change to any other needs a real launch.
READ_LATER = (
    *("SEISBENCH_", "SLURM", "SBATCH_", "PYTEST_", "COLUMNS"),
    *("OMP_WAIT_POLICY", "CUDA_CACHE_DISABLE", "ROCM_PATH", "STAND_IN_"),
)
# Commands import these once they are under way, and ranks that call into a test file the last.
LIBRARIES = ("scipy.interpolate", "scipy.ndimage", "scipy.optimize", "scipy.special", "pytest")
# The first would run a command, and the others load their vendors' libraries.
NOT_IMPORTED = ("seisbench.__main__", "seisbench.backends.gpu.")
MOST_BYTES, MOST_FILES = 2**20, 64
CLIENT = Path(__file__).with_name("fork_client.py")


class Servers:
    """One pytest worker's two servers. Each starts on first use.

    Odd and even ranks have one each, so that they differ in their hashes and addresses as real
    ranks do.
    """

    def __init__(self):
        self.environment = None
        self._running = {}

    def suit(self, environment):
        if self.environment is None:
            return False
        changes = environment.items() ^ self.environment.items()
        return all(name.startswith(READ_LATER) for name, _ in changes)

    def python(self, rank):
        """The words that take the place of `python`, before a script or -c."""
        if rank % 2 not in self._running:
            self._running[rank % 2] = self._start()
        return [sys.executable, "-SP", CLIENT, self._running[rank % 2][1]]

    def stop(self):
        for process, address in self._running.values():
            process.communicate()
            shutil.rmtree(address.parent)

    def _start(self):
        address = Path(tempfile.mkdtemp(prefix="seisbench-forks-"), "socket")
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(str(address))
            listener.listen()
            process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(listener.fileno())],
                env=self.environment,
                cwd="/",
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=[listener.fileno()],
            )
        return process, address


FORK_SERVERS = Servers()


def _preload():
    from seisbench.compiler.devito_settings import import_devito

    gc.disable()
    import_devito()
    ours = walk_packages(import_module("seisbench").__path__, "seisbench.")
    for name in chain((module.name for module in ours), LIBRARIES):
        if not name.startswith(NOT_IMPORTED):
            import_module(name)
    assert not _has_started_mpi()
    gc.freeze()
    gc.enable()


def _has_started_mpi():
    return "mpi4py.MPI" in sys.modules and sys.modules["mpi4py.MPI"].Is_initialized()


def _serve(listener):
    """Returns only in a child, with the words that it is to run. It ends when its stdin does."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as line:
            if not os.fork():
                listener.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                request, files, *_ = socket.recv_fds(line, MOST_BYTES, MOST_FILES)
                numbers, words, environment, folder, cpus = marshal.loads(request)
                if child := os.fork():
                    _watch(child, line, is_a_rank="PMI_RANK" in environment)
                line.close()
                _take_over(files, numbers)
                os.environ.clear()
                os.environ.update(environment)
                os.chdir(folder)
                os.sched_setaffinity(0, cpus)
                return words
    os._exit(0)


def _watch(child, line, is_a_rank):
    """Tell the client how the child ended; or end the child if mpirun or a test ends the client."""
    try:
        if line in select.select([line, os.pidfd_open(child)], [], [])[0]:
            os.kill(child, signal.SIGKILL if is_a_rank else signal.SIGTERM)
        else:
            line.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    finally:
        os._exit(0)


def _take_over(files, numbers):
    """Give the files the numbers that they have in the client."""
    out_of_the_way = [fcntl.fcntl(file, fcntl.F_DUPFD, max(*numbers, *files) + 1) for file in files]
    for file in files:
        os.close(file)
    for file, number in zip(out_of_the_way, numbers, strict=True):
        os.dup2(file, number)
        os.close(file)


def _run(words):
    if words[0] == "-c":
        sys.argv = ["-c", *words[2:]]
        sys.path.insert(0, "")
        exec(words[1], {"__name__": "__main__"})
    else:
        sys.argv = words
        sys.path.insert(0, str(Path(words[0]).parent))
        runpy.run_path(words[0], run_name="__main__")


def _leave_early(statuses):
    """Spare a child the tenth of a second that Python takes to free all these modules."""
    if statuses and isinstance(statuses[0], int):
        sys.stdout.flush()
        sys.stderr.flush()
        if _has_started_mpi() and not sys.modules["mpi4py.MPI"].Is_finalized():
            sys.modules["mpi4py.MPI"].Finalize()
        ctypes.CDLL(None).exit(statuses[0])  # MPICH takes leave of mpirun in an exit handler.


def main():
    statuses = []
    atexit.register(_leave_early, statuses)  # The first to be registered is the last to run.
    _preload()
    try:
        _run(_serve(socket.socket(fileno=int(sys.argv[1]))))
        statuses.append(0)
    except SystemExit as leaving:
        statuses.append(leaving.code)
        raise


if __name__ == "__main__":
    main()
