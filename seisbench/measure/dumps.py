"""The two files of Devito's `benchmark.py`, for scripts that already read them."""

import os
from collections.abc import Mapping
from pathlib import Path

from seisbench.errors import CannotRunError, InputError
from seisbench.record import Record
from seisbench.results import documents

_KIND_OF_FLAG = {
    "--dump-summary": documents.SUMMARY,
    "--dump-norms": documents.NORMS,
    "--junit": documents.JUNIT,
}


def check_writable(flag: str, path: str) -> None:
    file = Path(path)
    if file.is_dir() or not os.access(file if file.exists() else file.absolute().parent, os.W_OK):
        raise InputError(f"{flag} cannot write {path}; name a file in a folder that you can write")
    documents.check_replaceable(file, _KIND_OF_FLAG[flag], flag)


def dump_summary(path: str, record: Record) -> None:
    metrics = record.metrics
    _write(
        "--dump-summary",
        path,
        f"PerfEntry(time={metrics.time_s}, gflopss={metrics.gflops_per_s}, "
        f"gpointss={metrics.gpts_per_s}, oi={metrics.oi}, ops=None, itershapes=None)",
    )


def dump_norms(path: str, norms: Mapping[str, float]) -> None:
    _write("--dump-norms", path, repr({name: float(norm) for name, norm in norms.items()}))


def _write(flag: str, path: str, text: str) -> None:
    check_writable(flag, path)  # the run may have put its other output there since the first check
    try:
        Path(path).write_text(text + "\n")
    except OSError as error:
        raise CannotRunError(f"cannot write {path}: {error.strerror}") from None
