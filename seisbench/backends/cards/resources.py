"""Each kernel's registers and spills, from what its compiler said."""

import ctypes
import re
from collections.abc import Mapping
from functools import cache

from seisbench.machine.toolchain import compiler_messages

_KERNEL = re.compile(r"Compiling entry function '(\w+)'|Function Name: (\w+)")
_OWN_NAME = re.compile(r"[a-z]+\d+_pass\d+")
_FIGURES = {
    "registers": r"Used (\d+) registers|\bVGPRs: (\d+)",
    "spill_store_bytes": r"(\d+) bytes spill stores",
    "spill_load_bytes": r"(\d+) bytes spill loads",
    "spilled_registers": r"VGPRs Spill: (\d+)",
    "accumulation_registers": r"\bAGPRs: (\d+)",
}


def spills(resources: Mapping[str, int]) -> bool:
    """AMD's compiler first spills into the matrix units' registers, and does not call that so."""
    return any(size for figure, size in resources.items() if figure != "registers")


@cache
def resources_of(library: ctypes.CDLL) -> dict[str, dict[str, int]]:
    return kernel_resources(compiler_messages(library))


def kernel_resources(messages: str) -> dict[str, dict[str, int]]:
    """Reads NVIDIA's ptxas and AMD's remarks. Our own stencils get their names in the source."""
    kernels = {}
    starts = list(_KERNEL.finditer(messages))
    for start, following in zip(starts, [*starts[1:], None], strict=False):
        text = messages[start.end() : following and following.start()]
        symbol = start[1] or start[2]
        own = _OWN_NAME.search(symbol)
        matches = {figure: re.search(pattern, text) for figure, pattern in _FIGURES.items()}
        kernels[own[0] if own else symbol] = {
            figure: int(match[match.lastindex or 0]) for figure, match in matches.items() if match
        }
    return kernels
