"""Refusing snapshot flags that make no sense, alone or together."""

import numpy as np

from seisbench.case import DEFAULTS, Case, flag
from seisbench.errors import UnsupportedError
from seisbench.text import counted

_KEYS = ("snapshots", "snapshot_every", "compress", "scratch")


def check_snapshots(case: Case) -> None:
    given = " and ".join(flag(name) for name in _KEYS if getattr(case, name) != DEFAULTS[name])
    if not given:
        return
    if case.operator != "jacobian_adjoint" and case.task not in ("rtm", "fwi"):
        what = "--task model" if case.task else f"-op {case.operator}"
        other = "--task rtm or fwi" if case.task else "-op jacobian_adjoint"
        raise UnsupportedError(f"{what} keeps no snapshots", f"drop {given}, or use {other}")
    if case.variant == "reference":
        raise UnsupportedError(
            "Devito's solvers keep every step in memory", f"drop {given}, or use --variant tuned"
        )
    if case.compress and case.snapshots == "checkpoints":
        raise UnsupportedError(
            "checkpoints must be exact, as steps are recomputed from them",
            "drop --compress, or use --snapshots memory or disk",
        )
    if (case.compress or 0) > (width := 8 * np.dtype(case.dtype).itemsize):
        raise UnsupportedError(
            f"--compress {case.compress} is more than the {width} bits of a {case.dtype}",
            "give fewer, such as 12",
        )


def exact_and_without_snapshots(case: Case) -> Case:
    """For the other operators of a check that holds a gradient to be exact."""
    if case.snapshot_every > 1 or case.compress:
        raise UnsupportedError("with --snapshot-every or --compress a gradient is not exact")
    return case.replace(**{name: DEFAULTS[name] for name in _KEYS})


def check_interval(case: Case, steps: int) -> None:
    """The first step's snapshot alone would give no gradient."""
    if case.snapshot_every >= max(steps, 2):
        raise UnsupportedError(
            f"--snapshot-every {case.snapshot_every} leaves one snapshot of a run of "
            f"{counted(steps, 'step')}",
            "lower it, or run for longer",
        )
