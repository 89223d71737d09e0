"""NVTX ranges, which name the stretches of Nsight's timeline."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from seisbench.errors import CannotRunError

_nvtx: ContextVar[Any] = ContextVar("nvtx", default=None)


@contextmanager
def marking(wanted: bool) -> Iterator[None]:
    """Turn the ranges on, if they are wanted. Outside this block, `mark` does nothing."""
    if not wanted:
        yield
        return
    try:
        import nvtx
    except ImportError:
        raise CannotRunError("--profile needs nvtx; pip install 'seisbench[gpu]'") from None
    token = _nvtx.set(nvtx)
    try:
        yield
    finally:
        _nvtx.reset(token)


@contextmanager
def mark(name: str) -> Iterator[None]:
    nvtx = _nvtx.get()
    if nvtx is None:
        yield
        return
    with nvtx.annotate(name, domain="seisbench"):
        yield
