"""The program as a process: starting it, the lines that pass each way, and its end."""

import os
import shlex
import shutil
import subprocess
import threading
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import IO

from seisbench.errors import CannotRunError, InputError
from seisbench.machine.launch_env import outside_launch
from seisbench.studies.campaign import supervisor
from seisbench.studies.campaign.launchers import PYTHON

_WORDS = (b"ready", b"done")
_LONGEST_LINE, _LAST_LINES, _LONGEST_QUOTE = 4096, 3, 400
_GRACE_S, _WAIT_FOR_STDERR_S = 5.0, 1.0
_REMEDY = "mend the program, for which docs/programming/outside-programs.md has the protocol"


def check_command(command: str) -> None:
    if not shutil.which(name := shlex.split(command)[0]):
        raise InputError(
            f"--program names {name!r:.200}, which is no command here",
            "give the path of a file that may be executed, as in ./solver",
        )


class Running:
    """Threads read all that it prints, so that no pipe ever fills."""

    def __init__(self, process: "subprocess.Popen[bytes]", orders: IO[bytes]) -> None:
        self._process, self._orders = process, orders
        self._words, self._said = SimpleQueue[bytes | None](), deque[bytes](maxlen=_LAST_LINES)
        self._stderr = threading.Thread(target=self._read_stderr, daemon=True)
        self._stderr.start()
        threading.Thread(target=self._read_stdout, daemon=True).start()

    def wait_for(self, word: str) -> None:
        while (heard := self._words.get()) != word.encode():
            if heard is None:
                status = self._process.wait()
                raise self.failure(f"ended with status {status} before it said {word}")

    def shoot(self, folder: Path) -> None:
        self._orders.write(os.fsencode(folder) + b"\n")
        self.wait_for("done")

    def finish(self) -> None:
        """Tell it that no shot is left, and give it a while to end by itself."""
        self._orders.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE_S)

    def failure(self, what: str) -> CannotRunError:
        """`what` follows "the program". Its last words may come only as it ends."""
        self._orders.close()
        self._stderr.join(_WAIT_FOR_STDERR_S)
        said = b" | ".join(self._said.copy()).decode(errors="replace")[-_LONGEST_QUOTE:]
        return CannotRunError(f"the program {what}" + (said and f" ({said})"), _REMEDY)

    def _read_stdout(self) -> None:
        for line in _lines(self._process.stdout):
            if line in _WORDS:
                self._words.put(line)
        self._words.put(None)

    def _read_stderr(self) -> None:
        self._said.extend(filter(None, _lines(self._process.stderr)))


def _lines(pipe: IO[bytes] | None) -> Iterator[bytes]:
    assert pipe
    with pipe:
        yield from map(bytes.strip, iter(partial(pipe.readline, _LONGEST_LINE), b""))


@contextmanager
def started(command: str, job: Path, cpus: Collection[int], threads: int) -> Iterator[Running]:
    """However the block ends, or this process, none of the program's processes is left."""
    with ExitStack() as stack:
        theirs, ours = os.pipe()
        stack.callback(os.close, theirs)
        orders = stack.enter_context(os.fdopen(ours, "wb", buffering=0))
        # The supervisor's own input tells it of our death, so a shell gives the program another.
        redirected = ("/bin/sh", "-c", f'exec "$@" </proc/{os.getpid()}/fd/{theirs}', "sh")
        with _on_cpus(cpus):
            process = subprocess.Popen(
                [*PYTHON, supervisor.__file__, *redirected, *shlex.split(command), job],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
                env={**outside_launch(os.environ), "OMP_NUM_THREADS": str(threads)},
            )
        assert process.stdin
        stack.callback(process.wait)
        stack.callback(process.stdin.close)
        yield Running(process, orders)


@contextmanager
def _on_cpus(cpus: Collection[int]) -> Iterator[None]:
    """A child inherits the CPUs of the thread that starts it."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
