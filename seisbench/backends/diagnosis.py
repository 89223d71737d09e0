"""What `seisbench doctor` finds of one thing."""

from dataclasses import dataclass
from typing import Literal

Health = Literal["ok", "absent", "warning", "failed"]
"""Absent: an option that this machine lacks. Failed: runs that were asked about cannot work."""


@dataclass(frozen=True)
class Diagnosis:
    check: str
    verdict: Health
    detail: str
    """Unless all is well, it ends with the remedy."""
