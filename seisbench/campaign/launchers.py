"""Starting a program on N ranks with mpirun, mpiexec or srun, and leaving no process behind."""

import contextlib
import math
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from seisbench.campaign import supervisor
from seisbench.errors import CannotRunError, InputError

LAUNCHER_VARIABLE = "SEISBENCH_LAUNCHER"
# -P keeps the working folder off the import path, so that no file there can pose as a module.
PYTHON = (sys.executable, "-P")
SEISBENCH = (*PYTHON, "-m", "seisbench")

_VERSION_TIMEOUT_S = 20
_OPEN_MPI_SIGNS = ("Open MPI", "OpenRTE", "open-mpi")
_OPEN_MPI_PLACEMENT = ("-bind-to", "-map-by", "-rankfile", "-cpu-list", "-cpu-set")
_LONGEST_REASON = 400
_PYTHON_EXCEPTION = re.compile(r"[\w.]+(Error|Exception)\b")

Kind = Literal["mpiexec", "openmpi", "srun"]


@dataclass(frozen=True)
class Launcher:
    """A launcher with the user's own options, which win over those added here."""

    words: tuple[str, ...]
    kind: Kind = "mpiexec"

    def command(
        self,
        program: Sequence[str],
        ranks: int,
        threads: int | None = None,
        nodes: int | None = None,
    ) -> list[str]:
        """The command line that runs `program` on `ranks` ranks, spread evenly over `nodes`."""
        if self.kind == "srun":
            options = _srun_options(ranks, threads, nodes)
        else:
            options = [*self._open_mpi_options(), "-n", str(ranks)]
            if nodes and nodes > 1:
                options += [
                    "-N" if self.kind == "openmpi" else "-ppn",
                    str(math.ceil(ranks / nodes)),
                ]
        return [self.words[0], *options, *self.words[1:], *program]

    def _open_mpi_options(self) -> list[str]:
        if self.kind != "openmpi":
            return []
        options = ["--allow-run-as-root"] if os.geteuid() == 0 else []
        if not any(sign in word for word in self.words[1:] for sign in _OPEN_MPI_PLACEMENT):
            # By default it refuses more ranks than cores, and pins a rank's threads to one core.
            options += ["--oversubscribe", "--bind-to", "none"]
        return options


@dataclass(frozen=True)
class Outcome:
    """How a launch ended."""

    status: int
    stdout: str
    stderr: str
    seconds: float
    timed_out: bool = False

    @property
    def reason(self) -> str:
        """Why it failed, in one line."""
        if self.timed_out:
            return f"timed out after {self.seconds:.0f} s"
        lines = [line.strip() for line in f"{self.stdout}\n{self.stderr}".splitlines()]
        for line in lines:
            if line.startswith("error: "):
                return line.removeprefix("error: ")
        # Launchers report a rank's signal N as N or as 128 + N.
        if self.status % supervisor.SIGNAL_OFFSET == signal.SIGKILL:
            return "killed by SIGKILL, which usually means that memory ran out"
        ending = f"exit status {self.status}"
        with contextlib.suppress(ValueError):
            ending = f"killed by {signal.Signals(self.status - supervisor.SIGNAL_OFFSET).name}"
        exceptions = [line for line in lines if _PYTHON_EXCEPTION.match(line)]
        last = exceptions[-1:] or [line for line in lines if any(map(str.isalpha, line))][-3:]
        return f"{ending}: {' | '.join(last)[-_LONGEST_REASON:]}" if last else ending


def find_launcher(configured: str | None = None) -> Launcher:
    """The launcher named by `configured` or SEISBENCH_LAUNCHER, or else the first one found."""
    # The environment may not be activated, and its own launcher is the one that fits its MPI.
    folders = (str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath))
    if configured := (configured or os.environ.get(LAUNCHER_VARIABLE, "")).strip():
        try:
            name, *options = shlex.split(configured)
        except ValueError as error:
            raise InputError(f"cannot read the launcher {configured!r}: {error}") from None
        if path := shutil.which(name, path=os.pathsep.join(folders)):
            return Launcher((path, *options), _kind(path))
        raise CannotRunError(f"the launcher {name} was not found; load its module or give its path")
    names = ["mpirun", "mpiexec", *(["srun"] if "SLURM_JOB_ID" in os.environ else [])]
    for folder in folders:
        for name in names:
            if path := shutil.which(name, path=folder):
                return Launcher((path,), _kind(path))
    raise CannotRunError(
        "no mpirun or mpiexec was found; load an MPI, install seisbench[mpich], "
        f"or name a launcher in {LAUNCHER_VARIABLE}"
    )


def run_command(command: Sequence[str], timeout_s: float | None = None) -> Outcome:
    """Run any command. However this ends, all its processes are gone."""
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        start = time.monotonic()
        timed_out = False
        process = subprocess.Popen(
            [*PYTHON, supervisor.__file__, *command],
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        try:
            process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            timed_out = True
        finally:
            seconds = time.monotonic() - start
            process.communicate()  # closes the supervisor's input, and waits while it cleans up
        return Outcome(process.returncode, _text(stdout), _text(stderr), seconds, timed_out)


def _text(stream: IO[bytes]) -> str:
    stream.seek(0)
    return stream.read().decode(errors="replace")


def _kind(path: str) -> Kind:
    if Path(path).name == "srun":
        return "srun"
    version = run_command([path, "--version"], _VERSION_TIMEOUT_S)
    is_open_mpi = any(sign in version.stdout + version.stderr for sign in _OPEN_MPI_SIGNS)
    return "openmpi" if is_open_mpi else "mpiexec"


def _srun_options(ranks: int, threads: int | None, nodes: int | None) -> list[str]:
    nodes = nodes or min(ranks, int(os.environ.get("SLURM_JOB_NUM_NODES", 1)))
    per_node = math.ceil(ranks / nodes)
    threads = threads or max(1, int(os.environ.get("SLURM_CPUS_ON_NODE", 1)) // per_node)
    return [
        f"--nodes={nodes}",
        f"--ntasks={ranks}",
        f"--ntasks-per-node={per_node}",
        f"--cpus-per-task={threads}",  # not inherited from sbatch by every Slurm release
        "--kill-on-bad-exit=1",
    ]
