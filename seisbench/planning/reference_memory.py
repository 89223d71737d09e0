"""What Devito's example solvers allocate."""

import math

import numpy as np

from seisbench.case import Case
from seisbench.physics.equation import WaveEquation

_DEVITO_PROCESS_BYTES = 200 * 2**20

# Model, damping and what Devito hoists out of the time loop; fitted to peaks measured in 3-D.
_MODEL_ARRAYS = {"acoustic": 2, "acoustic_sa": 4, "tti": 11, "elastic": 8, "viscoelastic": 11}
REFERENCE_PROBLEMS = tuple(_MODEL_ARRAYS)


def reference_bytes_per_rank(
    case: Case, equation: WaveEquation, local_shape: tuple[int, ...], samples: int
) -> int:
    fields = len(equation.fields())
    levels = 3 if equation.second_order else 2
    levels += {"jacobian": levels, "jacobian_adjoint": samples}.get(case.operator, 0)
    in_scalars = case.model == "constant" and case.problem != "acoustic_sa"
    model = 1 if in_scalars else _MODEL_ARRAYS[case.problem]
    arrays = model + fields * levels + ("jacobian" in case.operator)
    points = arrays * math.prod(size + 2 * case.space_order for size in local_shape)
    return points * np.dtype(case.dtype).itemsize + _DEVITO_PROCESS_BYTES
