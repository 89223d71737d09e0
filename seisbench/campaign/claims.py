"""A folder of one's own beside the output, which tells others what launches are under way.

It needs no file locks, which some file systems lack and others keep to one node. An owner on this
machine is looked up among the processes, and one elsewhere shows that it lives by its heartbeat.
"""

import os
import random
import shutil
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from seisbench.campaign.expansion import Launch
from seisbench.errors import CannotRunError, InputError
from seisbench.record import new_id
from seisbench.results.store import Output
from seisbench.text import printable

_PREFIX, _CLAIM, _HEARTBEAT = ".launch-", "claim.json", "heartbeat"
_BEAT_S = 2.0
_SILENCE_OF_THE_DEAD_S = 15.0
_POLL_S = 0.2
_TRIES = 5
_START_TIME_FIELD = 19  # of /proc/PID/stat, counted from the state


class _Claim(BaseModel):
    output: str
    launches: set[str]
    """Their keys, which differ between campaigns."""
    host: str
    process_table: str
    pid: int
    started: str | None


@contextmanager
def claimed_folder(output: Output, launches: Sequence[Launch], *, alone: bool) -> Iterator[Path]:
    """Every node can write there. With `alone`, refuses launches that another process has."""
    home = output.home.resolve()
    parent = home.parent if output.home == output.path else home
    claim = _Claim(
        output=home.name,
        launches={launch.stamp.key for launch in launches},
        host=socket.gethostname(),
        process_table=_process_table(),
        pid=os.getpid(),
        started=_start_time(os.getpid()),
    )
    # Each claims before it looks, so two cannot both go on. Two that meet withdraw and try again.
    for _ in range(_TRIES):
        with _holding(parent, claim) as folder:
            rival = _find_rival(folder, claim, alone)
            if rival is None:
                yield folder
                return
        time.sleep(random.uniform(0, _POLL_S))
    assert rival
    raise InputError(
        printable(
            f"process {rival.pid} on {rival.host} is already running this campaign into "
            f"{output.home}; wait for it to end, or choose another -o"
        )
    )


@contextmanager
def _holding(parent: Path, claim: _Claim) -> Iterator[Path]:
    folder, released = parent / f"{_PREFIX}{new_id()}", threading.Event()

    def beat() -> None:
        while not released.wait(_BEAT_S):
            with suppress(OSError):
                (folder / _HEARTBEAT).write_text(new_id())

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        try:
            folder.mkdir(parents=True)
            (folder / _CLAIM).write_text(claim.model_dump_json(), encoding="utf-8")
        except OSError as error:
            raise CannotRunError(f"cannot write in {parent}: {error.strerror}") from None
        yield folder
    finally:
        released.set()
        heart.join()
        shutil.rmtree(folder, ignore_errors=True)


def _find_rival(own: Path, claim: _Claim, alone: bool) -> _Claim | None:
    """Also clears what the dead have left."""
    for folder in set(own.parent.glob(f"{_PREFIX}*")) - {own}:
        try:
            other = _Claim.model_validate_json(_read(folder / _CLAIM))
        except ValidationError:  # it is being made, and its owner will see this one
            continue
        competes = alone and other.output == claim.output and other.launches & claim.launches
        if other.process_table == claim.process_table and other.started:
            lives = _start_time(other.pid) == other.started
        else:
            lives = not competes or _beats(folder)
        if not lives:
            shutil.rmtree(folder, ignore_errors=True)
        elif competes:
            return other
    return None


def _beats(folder: Path) -> bool:
    """Watched for a change, since two machines' clocks need not agree."""
    first, deadline = _read(folder / _HEARTBEAT), time.monotonic() + _SILENCE_OF_THE_DEAD_S
    while time.monotonic() < deadline and folder.exists():
        if _read(folder / _HEARTBEAT) not in (first, ""):
            return True
        time.sleep(_POLL_S)
    return False


def _process_table() -> str:
    """The same for processes that are sure to see each other under the same ids."""
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    boot = _read(Path("/proc/sys/kernel/random/boot_id")).strip()
    return f"{socket.gethostname()} {boot} {namespace} {os.getuid()}"


def _start_time(pid: int) -> str | None:
    """It tells a process from a later one with the same id. One that has ended has none."""
    fields = _read(Path(f"/proc/{pid}/stat")).rpartition(")")[2].split()
    return fields[_START_TIME_FIELD] if fields and fields[0] != "Z" else None


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
