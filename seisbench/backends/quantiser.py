"""The kernels of `quantiser.h`: what every back end compiles them with, and how C's are called."""

import ctypes
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from seisbench.backends.c_text import typedefs
from seisbench.backends.protocol import QuantiserKernels
from seisbench.machine.toolchain import Toolchain, c_source, load_library
from seisbench.planning.layout import Layout
from seisbench.planning.plan import Plan
from seisbench.planning.snapshots import sums_layout
from seisbench.runtime.buffers import Memory
from seisbench.runtime.domain import Domain


def quantiser_macros(bits: int, layout: Layout) -> dict[str, int]:
    return {"BITS": bits, "NDIM": len(layout.shape), "REAL_BYTES": sums_layout(layout).itemsize}


def quantiser_in_c(
    before: str, after: str, toolchain: Toolchain, plan: Plan, domain: Domain, memory: Memory
) -> QuantiserKernels:
    """`before` is the C that `quantiser.h` needs, and `after` defines the kernels. Collective."""
    case, layout = plan.case, domain.layout
    assert case.compress
    lines = [typedefs(case.dtype), before, c_source("backends", "host/narrow.h", "quantiser.h")]
    macros, title = quantiser_macros(case.compress, layout), f"{case.compress} bits {case.dtype}"
    source = "\n".join([*lines, after])
    library = load_library(domain.world, toolchain, source, macros, f"compression to {title}")

    def run(name: str, arrays: Sequence[tuple[NDArray[Any], int]], extent: Sequence[int]) -> None:
        addresses = (memory.address(array) + start * array.itemsize for array, start in arrays)
        library[name](*map(ctypes.c_void_p, addresses), *map(ctypes.c_long, extent))

    return run
