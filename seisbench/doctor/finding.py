"""The outcome of one check."""

from dataclasses import dataclass
from typing import Literal

Verdict = Literal["ok", "absent", "warning", "failed"]
"""Absent: an option that this machine lacks. Failed: runs that were asked about cannot work."""


@dataclass(frozen=True)
class Finding:
    check: str
    verdict: Verdict
    detail: str
    """Unless all is well, it ends with the mend."""
