"""The check of the kernels that compress snapshots: a whole grid goes through them and back."""

import math
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.certificate.program import Slot
from seisbench.certificate.state import Seeds
from seisbench.compiler.arrays import ArrayRole
from seisbench.earth.model import Box
from seisbench.runtime.domain import slabs
from seisbench.workloads.solver.compression import HALF_A_UNIT, WORD
from seisbench.workloads.solver.propagator import Propagator

# Of values up to 1, a coefficient is up to 8, and may have only half of 2**bits levels. So a step
# is up to 32 / 2**bits, and a value is out by up to 4 steps. The rest allows for a step's rounding.
_WORST_ERROR = 160


def round_trip_fault(propagator: Propagator, seeds: Seeds, tolerance: float) -> str:
    """How the grid comes back worse than its bits allow, or than the kernel says, or else ""."""
    quantiser, memory, domain = propagator.quantiser, propagator.memory, propagator.domain
    if not quantiser:
        return ""

    memo = propagator.graph.arrays_of(ArrayRole.MEMO)[0]
    grid = propagator.loops.memo_in_history(memo, 0)

    def values(box: Box) -> NDArray[Any]:
        """A wave with lone spikes, so that some blocks are smooth and others are rough."""
        wave = reduce(np.multiply.outer, (np.cos(0.3 * np.array(span)) for span in box))
        spikes = np.divide(seeds.in_box(Slot(memo), box), seeds.spike, dtype=float)
        return np.asarray((wave + spikes) / 2, grid.dtype)

    for slab in slabs(domain.box):
        grid[domain.local(slab)] = values(slab)
    with propagator.team.threads(), memory.unaccounted():
        packed = memory.allocate(quantiser.layout, WORD)
        memory.upload({"snapshot": grid})
        quantiser.forget()
        quantiser.compress(grid, packed)
        memory.zero(grid)
        quantiser.decompress(grid, packed)
        memory.download({"snapshot": grid})
        errors = (
            np.subtract(grid[domain.local(s)], values(s), dtype=float) for s in slabs(domain.box)
        )
        worst, norms = np.transpose([(abs(e).max(), np.linalg.norm(e)) for e in errors])
        stated = quantiser.norms()
        memory.release(packed)
        memory.zero(grid)
    last_rounding = HALF_A_UNIT if seeds.storage.is_mixed else 0
    if not worst.max() <= _WORST_ERROR / 2**quantiser.bits + last_rounding + tolerance:
        return f"a value of up to 1 came back from compression out by {worst.max():.1e}"
    if not math.hypot(*norms) <= stated.errors + tolerance * stated.values < math.inf:
        return "compression made a larger error than it stated"
    return ""
