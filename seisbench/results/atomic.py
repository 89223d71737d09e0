"""Changing a file so that it holds the old content or the new, whenever the writer dies.

Writers take turns, without the locks that some file systems lack and some keep to one node. The
lock is a hidden folder beside the file. Its holder writes its draft in a subfolder whose name is
never used again, and the lock is free only once that subfolder is gone. So a holder that was
wrongly taken for dead has no draft left to put over a later writer's work, as it would have with
a lock that only expires, such as flufl.lock.
"""

import errno
import os
import random
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from seisbench.errors import CannotRunError, InputError
from seisbench.machine import ctrl_c
from seisbench.results import owners

# A busy file server can stall a living writer for tens of seconds.
SILENCE_S = 60.0
_EMPTY_LOCK_S = 1.0
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.004, 0.25
# What a call meets when another process has just changed the folder.
_OVERTAKEN = (errno.ENOENT, errno.ESTALE, errno.EEXIST, errno.ENOTEMPTY, errno.EBUSY)


@contextmanager
def draft_of(path: Path, *, shared: bool, copies: bool = True) -> Iterator[Path]:
    """A copy of `path` to edit, empty if there is none yet, which then takes its place.

    `shared` says that other processes may write the same file, so they must take turns. Without
    `copies` the draft starts empty.
    """
    path = path.resolve()  # replace what a symbolic link points at, not the link
    path.parent.mkdir(parents=True, exist_ok=True)
    with ctrl_c.held_back(), ExitStack() as stack:
        folder = stack.enter_context(turn_at(path)) if shared else path.parent
        # One fixed name, so that the next writer clears what a killed one left.
        draft = folder / f".{path.name}.partial"
        try:
            draft.unlink(missing_ok=True)
            draft.touch(exist_ok=False)
            if path.exists():
                copy_access(path, draft)
                if copies:
                    shutil.copyfile(path, draft)
            yield draft
            _flush(draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    with suppress(OSError):  # not every file system can flush a folder
        _flush(path.parent)


def write_document(path: Path, content: bytes | Iterable[bytes]) -> None:
    """Write a report, a figure or an export, whole or in pieces.

    The caller has first made sure that the file is one that it may replace.
    """
    pieces = [content] if isinstance(content, bytes) else content
    try:
        if path.exists() and not path.is_file() and not path.is_dir():
            # It is /dev/stdout or a pipe, which must not be replaced. Its reader may stop early.
            with suppress(BrokenPipeError), path.open("wb") as stream:
                stream.writelines(pieces)
            return
        if path.exists():
            path.open("r+b").close()  # a rename would replace even a read-only file
        with draft_of(path, shared=True) as draft, draft.open("wb") as stream:
            stream.writelines(pieces)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        message = f"cannot write {path}: {cause(error)}; choose another place"
        raise (CannotRunError if full else InputError)(message) from None


def cause(error: Exception) -> str:
    """What the system said, without HDF5's dump of its own state."""
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return str(error)


def reserve(path: Path, extra_bytes: int) -> None:
    """Claim room at the end of `path`, or raise OSError if the disk has none."""
    if not hasattr(os, "posix_fallocate"):
        return
    with path.open("r+b") as file:
        try:
            os.posix_fallocate(file.fileno(), path.stat().st_size, extra_bytes)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):
                raise


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def turn_at(path: Path) -> Iterator[Path]:
    """Wait for the turn at `path`. A draft in the yielded folder lasts only for that turn."""
    lock = path.with_name(f".{path.name}.turn")
    own = lock / f"{owners.process_tag()}.{secrets.token_hex(8)}"
    with ExitStack() as stack:
        stack.callback(_release, own)
        _wait_to_acquire(own)
        with suppress(RuntimeError):  # a ulimit may leave no room for the heartbeat's thread
            stack.enter_context(owners.heartbeat(own))
        try:
            yield own
        except Exception:
            if own.exists():
                raise
            raise CannotRunError(
                f"nothing was written to {path}: this process stood still for "
                f"{SILENCE_S:.0f} s, and another writer took its turn",
                "run it again, or give each process an -o of its own",
            ) from None


def copy_access(source: Path, target: Path) -> None:
    status = source.stat()
    for owner in (-1, status.st_uid):  # anyone in the group may keep it; only root the owner
        with suppress(OSError):
            os.chown(target, owner, status.st_gid)
    with suppress(OSError):
        shutil.copymode(source, target)


def _wait_to_acquire(own: Path) -> None:
    lock, last_seen, since = own.parent, None, 0.0
    pause_s = _FIRST_PAUSE_S
    while not _acquire(own):
        # Beats are watched for a change, since two machines' clocks need not agree.
        seen = {holder: owners.last_beat(holder) for holder in _holders(lock)}
        if seen != last_seen:
            last_seen, since = seen, time.monotonic()
        still_s = time.monotonic() - since
        dead = [each for each in seen if still_s > SILENCE_S or owners.has_ended(each.stem)]
        if dead or (not seen and still_s > _EMPTY_LOCK_S):
            _break(lock, dead)
            last_seen = None
        time.sleep(random.SystemRandom().uniform(0, pause_s))
        pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)


def _acquire(own: Path) -> bool:
    lock = own.parent
    try:
        lock.mkdir()
    except FileExistsError:
        return False
    with _unless_overtaken():
        # Colleagues who may write beside the file must be able to break a dead writer's lock.
        copy_access(lock.parent, lock)
        own.mkdir()
        copy_access(lock.parent, own)
        # The lock may have been broken as empty just now, and made again by another.
        if _holders(lock) == [own]:
            return True
    _release(own)
    return False


def _holders(lock: Path) -> list[Path]:
    with _unless_overtaken():
        try:
            return list(lock.iterdir())
        except (PermissionError, NotADirectoryError):
            return [lock / "unseen"]  # if that lasts, breaking the lock fails and says why
    return []


def _break(lock: Path, holders: list[Path]) -> None:
    try:
        with _unless_overtaken():
            for holder in holders:
                shutil.rmtree(holder)
            lock.rmdir()
    except OSError as error:
        raise CannotRunError(
            f"a writer that has ended left {lock}, which cannot be removed",
            f"have its owner remove it ({str(error.strerror).lower()}), or choose another -o",
        ) from None


def _release(own: Path) -> None:
    shutil.rmtree(own, ignore_errors=True)
    with suppress(OSError):  # another holder's subfolder keeps the lock in place
        own.parent.rmdir()


@contextmanager
def _unless_overtaken() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _OVERTAKEN:
            raise
