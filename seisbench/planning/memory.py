"""What a case will take, and what the node has."""

import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from seisbench.case import Case
from seisbench.physics.equation import LinearisedEquation, WaveEquation

PROCESS_BYTES = 120 * 2**20
"""Python, NumPy, HDF5 and MPI, on each rank."""
LOWERING_BYTES = 200 * 2**20
"""The address space that Devito takes, in a process that finds no step graph in the cache."""
DEFAULT_BUDGET_SHARE = 0.7

_CGROUP = Path("/sys/fs/cgroup")
# The limit, and the use that cannot be reclaimed, in version 2 and in version 1.
_CGROUP_FILES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


@dataclass(frozen=True)
class ArrayCounts:
    """Grid-sized arrays of the tuned variant."""

    state: int
    """The wavefields of one run, which is also one checkpoint."""
    memos: int
    fixed: int
    """All but a gradient's checkpoints and history."""


def count_arrays(equation: WaveEquation, case: Case, keeps_whole_arrays: bool) -> ArrayCounts:
    point = {name: np.full((1,) * equation.setting.ndim, 2.0) for name in equation.needs}
    parameters = equation.parameters(point)
    medium = {**point, **parameters}
    state = len(equation.fields()) * (2 if equation.second_order else 1)
    fixed = state + len(equation.coefficients(medium))
    if keeps_whole_arrays:
        fixed += len(equation.fields()) + equation.setting.ndim  # an allowance for what is kept
    if not isinstance(equation, LinearisedEquation) or "jacobian" not in case.operator:
        return ArrayCounts(state, 0, fixed)
    memos = len(equation.memos())
    fixed += state + len(equation.perturb(medium, parameters))
    fixed += memos if case.operator == "jacobian" else len(parameters)
    return ArrayCounts(state, memos, fixed)


def trace_bytes(equation: WaveEquation, receivers: int, samples: int) -> int:
    """The receivers' data, and the lists of grid points that they read."""
    setting, kinds = equation.setting, equation.receivers().values()
    taps = sum(1 if tap.behind is None else setting.space_order for kind in kinds for tap in kind)
    return receivers * (len(kinds) * samples * np.dtype(setting.dtype).itemsize + 24 * taps)


def certificate_bytes(equation: WaveEquation, case: Case) -> int:
    """What NumPy holds for a rank's largest sample: a box, and all that two steps read round it."""
    if case.variant == "reference" or not case.certify:
        return 0
    reach = equation.reach() * (2 if equation.second_order else 4)
    points = math.prod(min(16 + 2 * reach, size) for size in equation.setting.shape)
    counts = count_arrays(equation, case, keeps_whole_arrays=False)
    return 16 * points * counts.fixed


def receiver_list_bytes(ndim: int, receivers: int) -> int:
    """Each rank goes through all the receivers' positions to find its own."""
    return receivers * 8 * (2 * ndim + 1)


def free_bytes() -> int:
    """What this node can still give, within any limit that a container or Slurm has set."""
    room: list[float] = [psutil.virtual_memory().available]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers in _CGROUP_FILES:
                own = Path(path.lstrip("/"))
                room += [_room_in_cgroup(controllers, folder) for folder in (own, *own.parents)]
    return int(min(room))


def _room_in_cgroup(controllers: str, group: Path) -> float:
    folder, (limit, used) = _CGROUP / controllers / group, _CGROUP_FILES[controllers]
    try:
        usage = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
        return int((folder / limit).read_text()) - int(usage[used])
    except (OSError, ValueError, KeyError):  # no such controller, or the limit is "max"
        return math.inf
