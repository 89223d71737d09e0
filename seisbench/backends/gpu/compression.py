"""The quantiser's kernels on a card."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.backends.c_text import typedefs
from seisbench.backends.gpu.building import blocks_for
from seisbench.backends.gpu.code import THREADS_OF_A_PRIMITIVE
from seisbench.backends.gpu.device import NativeDevice
from seisbench.backends.gpu.drivers.protocol import Argument, Pointer
from seisbench.backends.gpu.memory import QueuedMemory
from seisbench.backends.protocol import QuantiserKernels
from seisbench.backends.quantiser import quantiser_macros
from seisbench.machine.toolchain import c_source
from seisbench.planning.layout import Layout
from seisbench.planning.plan import Plan
from seisbench.planning.snapshots import count_blocks
from seisbench.runtime.domain import Domain


def quantiser_text(dtype: str, bits: int, layout: Layout) -> str:
    macros = quantiser_macros(bits, layout) | {"VALUES": 1, "THREADS": THREADS_OF_A_PRIMITIVE}
    lines = [f"#define {name} {value}" for name, value in macros.items()]
    source = c_source("backends", "gpu/spellings.h", "quantiser.h", "gpu/compression.h")
    return "\n".join([*lines, typedefs(dtype), source])


def quantiser_on(
    device: NativeDevice, plan: Plan, domain: Domain, memory: QueuedMemory
) -> QuantiserKernels:
    case, layout = plan.case, domain.layout
    assert case.compress
    text = quantiser_text(case.dtype, case.compress, layout)
    title = f"compression to {case.compress} bits {case.dtype}"
    (built,), queue = device.builder.build([text], domain.world, title), memory.main

    def run(name: str, arrays: Sequence[tuple[NDArray[Any], int]], extent: Sequence[int]) -> None:
        arguments: list[Argument] = []
        for array, start in arrays:
            allocation, nbytes = memory.allocation_of(array)
            arguments += Pointer(allocation), np.int64(nbytes // array.itemsize + start)
        arguments += map(np.int64, extent)
        blocks = blocks_for(count_blocks(extent[:3]))
        queue.launcher(built.function(name), blocks, THREADS_OF_A_PRIMITIVE, arguments)()

    return run
