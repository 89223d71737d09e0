"""An MPI-distributed seismic benchmark runner on Devito.

>>> import seisbench
>>> record = seisbench.run(seisbench.Case(problem="acoustic", shape=(100, 100)))
>>> record.status
'ok'
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = ["Case", "Record", "SeisbenchError", "load", "run"]

if TYPE_CHECKING:
    from seisbench.case import Case
    from seisbench.errors import SeisbenchError
    from seisbench.measure.run import run
    from seisbench.record import Record
    from seisbench.results.store import load

# Imported on first use, so that `--help` and `show` never pay for what they do not need.
_HOMES = {
    "Case": "seisbench.case",
    "Record": "seisbench.record",
    "SeisbenchError": "seisbench.errors",
    "load": "seisbench.results.store",
    "run": "seisbench.measure.run",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'seisbench' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
