"""The one place that sets Devito's global configuration."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

# The case decides all of these; Devito would read them again, its own way.
_ALREADY_READ = ("DEVITO_MPI", "DEVITO_LANGUAGE", "DEVITO_ARCH", "DEVITO_PLATFORM", "DEVITO_OPT")


@cache
def import_devito() -> Any:
    hidden = {name: os.environ.pop(name) for name in _ALREADY_READ if name in os.environ}
    try:
        import devito
    finally:
        os.environ.update(hidden)
    return devito


@contextmanager
def devito_settings(**settings: Any) -> Iterator[None]:
    """Inside, Devito has these settings, is quiet, and is otherwise as it comes."""
    level = os.environ.get("DEVITO_LOGGING", "ERROR")
    defaults = {"mpi": False, "language": "openmp", "autopadding": False, "log_level": level}
    with import_devito().switchconfig(**{**defaults, **settings}), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # SymPy's, about Devito's own use of it
        yield
