"""Standard streams that never raise, so that a full disk or a closed pipe costs no result."""

import io
import select
import sys
from typing import Any, TextIO

from seisbench.errors import CannotRunError


class _Forgiving(io.FileIO):
    """Drops everything from the first failure on, as output with a gap would mislead."""

    failure: OSError | None = None

    def write(self, data: Any, /) -> int:
        while not self.failure:
            try:
                written: int | None = super().write(data)
            except OSError as error:
                self.failure = error
                break
            if written is not None:
                return written
            select.select([], [self], [])  # a pipe that does not block is full for now
        return memoryview(data).nbytes


def guard_streams() -> None:
    if sys.stdout is sys.__stdout__ and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout = _guarded(sys.stdout)
    if sys.stderr is sys.__stderr__ and isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr = _guarded(sys.stderr)


def check_stdout() -> None:
    """Raise if output was lost. A reader that has left, such as `head`, wanted no more."""
    raw = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    if not isinstance(raw, _Forgiving):
        return
    sys.stdout.flush()
    if raw.failure and not isinstance(raw.failure, BrokenPipeError):
        raise CannotRunError(
            f"cannot write to stdout: {str(raw.failure.strerror).lower()}",
            "any results are stored; make room or send the output elsewhere",
        )


def _guarded(stream: io.TextIOWrapper) -> TextIO:
    stream.flush()
    return io.TextIOWrapper(
        io.BufferedWriter(_Forgiving(stream.fileno(), "w", closefd=False)),
        encoding=stream.encoding,
        errors=stream.errors,
        line_buffering=stream.line_buffering or stream.write_through,
    )
