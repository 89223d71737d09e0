"""The outcome of one check of `seisbench doctor`."""

from dataclasses import dataclass
from typing import Literal

Health = Literal["ok", "absent", "warning", "failed"]
"""Absent means that this machine lacks an option.

Failed means that the runs asked about cannot work.
"""


@dataclass(frozen=True)
class Diagnosis:
    check: str
    verdict: Health
    detail: str
    """Unless all is well, it ends with the remedy."""
