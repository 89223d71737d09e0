"""What planning knows of each variant, and so of Devito's solvers and how its releases differ.

A new variant needs an entry in `_VARIANTS`, and in `Case`.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import metadata

import numpy as np

from seisbench.case import Case
from seisbench.errors import UnsupportedError
from seisbench.physics.equation import WaveEquation

_FIRST_WITH_OUR_INTERPOLATION = (4, 8, 22)
_PROCESS_BYTES = 200 * 2**20
_USE_TUNED = "use --variant tuned"

# Model, damping and what Devito hoists out of the time loop; fitted to peaks measured in 3-D.
_MODEL_ARRAYS = {"acoustic": 2, "acoustic_sa": 4, "tti": 11, "elastic": 8, "viscoelastic": 11}
REFERENCE_PROBLEMS = tuple(_MODEL_ARRAYS)
_LINEARISED = ("acoustic", "acoustic_sa", "tti")
_WITH_A_FREE_SURFACE = ("acoustic", "tti")


def _review_reference(case: Case) -> list[str]:
    if case.problem not in REFERENCE_PROBLEMS:
        raise UnsupportedError(f"Devito has no solver for {case.problem}", _USE_TUNED)
    if case.operator != "forward" and case.problem not in _LINEARISED:
        raise UnsupportedError(
            f"Devito's {case.problem} solver has only the forward operator", _USE_TUNED
        )
    if case.time_order == 4 and "jacobian" in case.operator:
        raise UnsupportedError(
            "Devito's jacobian is not exact at time order 4", f"use -to 2, or {_USE_TUNED}"
        )
    if case.dtype == "mixed":
        raise UnsupportedError(
            "Devito's solvers have no 16-bit storage", f"use --dtype float32, or {_USE_TUNED}"
        )
    if case.boundary == "cpml":
        raise UnsupportedError("Devito's solvers have no CPML", _USE_TUNED)
    if case.free_surface and case.problem not in _WITH_A_FREE_SURFACE:
        raise UnsupportedError(f"Devito's {case.problem} solver has no free surface", _USE_TUNED)
    if case.problem == "acoustic_sa" and case.nbl == 0:
        raise UnsupportedError(
            "Devito's acoustic_sa solver needs an absorbing layer", "raise --nbl"
        )
    if case.edit:
        raise UnsupportedError("Devito's solvers run unmodified", f"drop --edit, or {_USE_TUNED}")
    warnings = [why_the_reference_differs()]
    if case.schedule:
        warnings.append("the reference variant has no schedule, so --schedule was not used")
    return list(filter(None, warnings))


def _reference_bytes(
    case: Case, equation: WaveEquation, local_shape: tuple[int, ...], samples: int
) -> int:
    fields = len(equation.fields())
    levels = 3 if equation.second_order else 2
    levels += {"jacobian": levels, "jacobian_adjoint": samples}.get(case.operator, 0)
    in_scalars = case.model == "constant" and case.problem != "acoustic_sa"
    model = 1 if in_scalars else _MODEL_ARRAYS[case.problem]
    arrays = model + fields * levels + ("jacobian" in case.operator)
    points = arrays * math.prod(size + 2 * case.space_order for size in local_shape)
    return points * np.dtype(case.real).itemsize + _PROCESS_BYTES


@cache
def devito_release() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", metadata.version("devito"))[:3]))


def why_the_reference_differs() -> str | None:
    """The tuned variant's answers are the same under every release, and Devito's are not."""
    if devito_release() >= _FIRST_WITH_OUR_INTERPOLATION:
        return None
    return (
        f"the solvers of Devito {metadata.version('devito')} treat points between nodes and "
        "staggered fields unlike later releases, so their answers may differ from the tuned ones"
    )


@dataclass(frozen=True)
class Variant:
    title: str
    """What a refusal calls it, in the plural."""
    builder: str
    """The function that builds its `Workload`, as `module:name`."""
    review: Callable[[Case], list[str]] = lambda _case: []
    """Raises UnsupportedError for a case that it cannot take, and returns any warnings."""
    halo: Callable[[WaveEquation], int] = lambda equation: equation.reach()
    """No subdomain may be thinner than this."""
    bytes_per_rank: Callable[[Case, WaveEquation, tuple[int, ...], int], int] | None = None
    """From a rank's shape and a trace's samples. None if seisbench lays out the arrays."""
    has_own_kernels: bool = False
    """Whether seisbench writes its kernels, as a schedule, a certificate or a survey needs."""


_VARIANTS = {
    "tuned": Variant(
        "seisbench's kernels",
        "seisbench.workloads.solver.tuned:tuned_workload",
        has_own_kernels=True,
    ),
    "reference": Variant(
        "Devito's example solvers",
        "seisbench.workloads.reference:reference_workload",
        review=_review_reference,
        halo=lambda equation: equation.setting.space_order,
        bytes_per_rank=_reference_bytes,
    ),
}


def variant_of(case: Case) -> Variant:
    return _VARIANTS[case.variant]


def has_own_kernels(case: Case) -> bool:
    return variant_of(case).has_own_kernels


def require_own_kernels(case: Case, lack: str, remedy: str = "") -> None:
    """Refuse any other variant. `lack` follows its title, as in "run no survey"."""
    if not has_own_kernels(case):
        remedy = f"{remedy}, or use --variant tuned" if remedy else "use --variant tuned"
        raise UnsupportedError(f"{variant_of(case).title} {lack}", remedy)
