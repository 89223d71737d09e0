"""Changing a file so that it holds the old content or the new, whenever the writer dies."""

import errno
import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from seisbench.errors import CannotRunError, InputError
from seisbench.text import printable

LOCK_WAIT_S = 600
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def draft_of(path: Path, *, shared: bool) -> Iterator[Path]:
    """A copy of `path` to edit, empty if there is none yet, which then takes its place.

    `shared` says that other processes may write the same file, so it must be locked.
    """
    path = path.resolve()  # replace what a symbolic link points at, not the link
    path.parent.mkdir(parents=True, exist_ok=True)
    # One fixed name, so that the next writer clears what a killed one left.
    draft = _beside(path, "partial")
    lock: AbstractContextManager[None] = _locked(path) if shared else nullcontext()
    with lock:
        try:
            draft.unlink(missing_ok=True)
            draft.touch(exist_ok=False)
            if path.exists():
                _copy_access(path, draft)
                shutil.copyfile(path, draft)
            yield draft
            _flush(draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    with suppress(OSError):  # not every file system can flush a folder
        _flush(path.parent)


def write_document(path: Path, content: bytes) -> None:
    """Write a report, a figure or an export, but never over results."""
    try:
        if path.exists() and not path.is_file() and not path.is_dir():
            with suppress(BrokenPipeError):  # its reader wanted no more
                path.write_bytes(content)  # /dev/stdout or a pipe, which must not be replaced
            return
        if path.exists():
            with path.open("r+b") as old:
                if old.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE:
                    raise InputError(printable(f"{path} holds HDF5 data; choose another -o"))
        with draft_of(path, shared=False) as draft:
            draft.write_bytes(content)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        message = f"cannot write {path}: {cause(error)}; choose another place"
        raise (CannotRunError if full else InputError)(printable(message)) from None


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


def _beside(path: Path, ending: str) -> Path:
    return path.with_name(f".{path.name}.{ending}")


def _copy_access(source: Path, target: Path) -> None:
    status = source.stat()
    for owner in (-1, status.st_uid):  # anyone in the group may keep it; only root the owner
        with suppress(OSError):
            os.chown(target, owner, status.st_gid)
    with suppress(OSError):
        shutil.copymode(source, target)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(_kernel_lock(_beside(path, "lock")))
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            # Lustre and NFS are often mounted without locks; a file's existence serves as one.
            from filelock import SoftFileLock

            _beside(path, "lock").unlink(missing_ok=True)
            stack.enter_context(SoftFileLock(_beside(path, "writing"), timeout=LOCK_WAIT_S))
        yield


@contextmanager
def _kernel_lock(path: Path) -> Iterator[None]:
    """A lock that dies with its holder and, unlike filelock's, leaves no file behind."""
    while True:
        with path.open("a") as file:
            with suppress(OSError):
                os.fchmod(file.fileno(), 0o666)  # colleagues who share the folder queue here too
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    continue
            except FileNotFoundError:
                continue  # the last holder removed the file while we waited on it
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return
