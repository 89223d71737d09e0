"""Taking turns at a file, without the locks that some file systems lack and some keep to one node.

The turn is a hidden folder beside the file, the gate, with one desk in it: a folder whose name is
never used again. The holder drafts on its desk, and the gate opens only once that desk is gone. So
a holder that was wrongly taken for dead has no draft left to put over a later writer's work.
"""

import errno
import os
import random
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from seisbench.errors import CannotRunError
from seisbench.results import owners
from seisbench.text import printable

# A busy file server can stall a living writer for tens of seconds.
SILENCE_S = 60.0
_EMPTY_GATE_S = 1.0
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.004, 0.25
# What a call meets when another process has just changed the folder.
_OVERTAKEN = (errno.ENOENT, errno.ESTALE, errno.EEXIST, errno.ENOTEMPTY, errno.EBUSY)


@contextmanager
def turn_at(path: Path) -> Iterator[Path]:
    """Wait for the turn at `path`. A draft on the yielded desk can be renamed only in that turn."""
    gate = path.with_name(f".{path.name}.turn")
    desk = gate / f"{owners.process_tag()}.{secrets.token_hex(8)}"
    with ExitStack() as stack:
        stack.callback(_leave, desk)
        _wait_to_enter(desk)
        with suppress(RuntimeError):  # a ulimit may leave no room for the heartbeat's thread
            stack.enter_context(owners.heartbeat(desk))
        try:
            yield desk
        except Exception:
            if desk.exists():
                raise
            raise CannotRunError(
                printable(
                    f"nothing was written to {path}: this process stood still for "
                    f"{SILENCE_S:.0f} s, and another writer took its turn"
                ),
                "run it again, or give each process an -o of its own",
            ) from None


def copy_access(source: Path, target: Path) -> None:
    status = source.stat()
    for owner in (-1, status.st_uid):  # anyone in the group may keep it; only root the owner
        with suppress(OSError):
            os.chown(target, owner, status.st_gid)
    with suppress(OSError):
        shutil.copymode(source, target)


def _wait_to_enter(desk: Path) -> None:
    gate, pause = desk.parent, _FIRST_PAUSE_S
    last_seen, since = None, 0.0
    while not _enter(desk):
        # Beats are watched for a change, since two machines' clocks need not agree.
        seen = {other: owners.last_beat(other) for other in _desks(gate)}
        if seen != last_seen:
            last_seen, since = seen, time.monotonic()
        still_s = time.monotonic() - since
        dead = [each for each in seen if still_s > SILENCE_S or owners.has_ended(each.stem)]
        if dead or (not seen and still_s > _EMPTY_GATE_S):
            _clear(gate, dead)
            last_seen = None
        time.sleep(random.SystemRandom().uniform(0, pause))
        pause = min(2 * pause, _LONGEST_PAUSE_S)


def _enter(desk: Path) -> bool:
    gate = desk.parent
    try:
        gate.mkdir()
    except FileExistsError:
        return False
    with _unless_overtaken():
        # Colleagues who may write beside the file must be able to clear a dead writer's desk.
        copy_access(gate.parent, gate)
        desk.mkdir()
        copy_access(gate.parent, desk)
        # The gate may have been cleared as empty just now, and made again by another.
        if _desks(gate) == [desk]:
            return True
    _leave(desk)
    return False


def _desks(gate: Path) -> list[Path]:
    with _unless_overtaken():
        try:
            return list(gate.iterdir())
        except (PermissionError, NotADirectoryError):
            return [gate / "unseen"]  # if that lasts, clearing it fails and says why
    return []


def _clear(gate: Path, desks: list[Path]) -> None:
    try:
        with _unless_overtaken():
            for desk in desks:
                shutil.rmtree(desk)
            gate.rmdir()
    except OSError as error:
        raise CannotRunError(
            printable(f"a writer that has ended left {gate}, which cannot be removed"),
            f"have its owner remove it ({str(error.strerror).lower()}), or choose another -o",
        ) from None


def _leave(desk: Path) -> None:
    shutil.rmtree(desk, ignore_errors=True)
    with suppress(OSError):  # another writer's desk keeps the gate in place
        desk.parent.rmdir()


@contextmanager
def _unless_overtaken() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _OVERTAKEN:
            raise
