"""The one place that imports Devito and sets its global configuration."""

import gc
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from typing import Any

from seisbench.errors import CannotRunError, InputError
from seisbench.machine.limits import memory_limits
from seisbench.text import size

NEWEST_TRIED = "4.8.23"

# Planning reads these variables into the case. They are hidden while Devito is imported, or it
# would apply them again in its own way.
_ALREADY_READ = (
    *("DEVITO_MPI", "DEVITO_LANGUAGE", "DEVITO_ARCH", "DEVITO_PLATFORM", "DEVITO_OPT"),
    "DEVITO_TOPOLOGY",
)
_OBJECTS_A_COLLECTION = 100_000
# Devito loads SciPy, whose OpenBLAS asks for its buffer for ever if a limit denies it.
_LEAST_ROOM = 150 * 2**20


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """Make garbage collection rare, as SymPy's many objects would give it a quarter of the time."""
    before = gc.get_threshold()
    gc.set_threshold(before[0] and _OBJECTS_A_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*before)


@cache
def import_devito() -> Any:
    for limit in memory_limits():
        if limit.room < _LEAST_ROOM:
            raise CannotRunError(
                f"{limit} leaves {size(limit.room)}, in which Devito cannot load", "raise the limit"
            )
    hidden = {name: os.environ.pop(name) for name in _ALREADY_READ if name in os.environ}
    try:
        with seldom_collecting():
            import devito
    finally:
        os.environ.update(hidden)
    return devito


@contextmanager
def devito_settings(**settings: Any) -> Iterator[None]:
    """Give Devito these settings and silence it. Its other settings keep their defaults."""
    level = os.environ.get("DEVITO_LOGGING", "ERROR")
    defaults = {"mpi": False, "language": "openmp", "autopadding": False, "log_level": level}
    with import_devito().switchconfig(**{**defaults, **settings}), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # SymPy's, about Devito's own use of it
        with seldom_collecting():
            yield


@contextmanager
def private_parts_for(feature: str, instead: str) -> Iterator[None]:
    """Refuse `feature` in one line if this Devito has changed a private part that it uses."""
    try:
        yield
    except (ImportError, AttributeError, KeyError, TypeError) as error:
        raise CannotRunError(
            f"{feature} cannot run on Devito {metadata.version('devito')}, in which a private part "
            f"that it needs has changed ({error!r:.120})",
            f"{instead}, or pip install 'devito=={NEWEST_TRIED}'",
        ) from error


@contextmanager
def refusing_opt() -> Iterator[None]:
    """Report an error in building an Operator as a fault of the user's `--opt`."""
    from devito.exceptions import InvalidOperator

    try:
        yield
    except (InvalidOperator, ValueError, TypeError) as error:
        raise InputError(f"Devito refuses --opt: {error}") from None
