"""A whole Operator of Devito's on a device, with Devito's own loops, copies and halo exchange."""

import ctypes
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from seisbench.backend.device.device import Device, Way
from seisbench.backend.device.resources import kernel_resources
from seisbench.backend.device.toolchains import HOST
from seisbench.backend.devito_operator import TimedOperator, local_array
from seisbench.backend.runtime import Runtime
from seisbench.case import Case
from seisbench.errors import CannotRunError
from seisbench.runtime.toolchain import compiler_messages, load_library
from seisbench.text import size

_PLATFORMS = {"nvidia": "nvidiaX", "amd": "amdgpuX", "intel": "intelgpuX", HOST: "nvidiaX"}
_CXX = {"nvc": "nvc++", "gcc": "g++"}


class DevitoTarget:
    def __init__(self, case: Case, runtime: Runtime, device: Device) -> None:
        if device.stages_halos:
            raise CannotRunError(
                "Devito's solvers hand device addresses to MPI, and this MPI is not GPU-aware; use "
                "one rank, --variant tuned, or a GPU-aware MPI"
            )
        self._runtime, self._device = runtime, device
        self._room = device.room_bytes()
        offloader, toolchain = device.offloader, runtime.toolchain
        self.keywords = {"platform": _PLATFORMS[offloader.vendor], "language": offloader.language}
        is_cxx = offloader.language == "openacc"
        command = Path(toolchain.command)
        if is_cxx:
            command = command.with_name(
                command.name.replace(offloader.family, _CXX[offloader.family])
            )
        fast = "-fast" if offloader.family == "nvc" else "-ffast-math"  # as Devito compiles
        self.toolchain = replace(toolchain, command=str(command), flags=(fast, *toolchain.flags))
        if case.block_shape and not is_cxx:
            runtime.warnings.append("Devito's OpenMP offload has no tiles, so -bs was not used")

    def load(self, source: str) -> ctypes.CDLL:
        # OpenACC has been started, and gcc's ends the process at a second start.
        source = source.replace("acc_init(acc_device_nvidia);", "")
        if self._device.card.vendor == HOST:
            source = source.replace("acc_device_nvidia", "acc_device_host")
        library = load_library(self._runtime.world, self.toolchain, source, {}, "reference variant")
        self._device.kernels |= kernel_resources(compiler_messages(library))
        return library

    def apply(self, operator: TimedOperator, arguments: Mapping[str, Any]) -> None:
        """Devito copies every array in before its time loop, and those that it wrote out after."""
        device = self._device
        functions = {name: arguments.get(name, f) for name, f in operator.functions.items()}
        sizes = {name: local_array(function).nbytes for name, function in functions.items()}
        need = max(self._runtime.world.allgather(sum(sizes.values())))
        if self._room is not None and need > self._room:
            raise CannotRunError(
                f"Devito's solver needs {size(need)} a rank on a GPU that has {size(self._room)} "
                "for it; use a smaller grid, more GPUs or --variant tuned"
            )
        device.bytes_held = max(device.bytes_held, need)
        operator.apply({**arguments, "deviceid": device.number})

        copies: list[tuple[str, Way]] = [(name, "to_device") for name in sizes]
        copies += [(name, "to_host") for name in sizes if name in operator.written]
        # Devito times none of them, so they share what its timers leave over, by size.
        a_byte = operator.untimed_s() / sum(sizes[name] for name, _ in copies)
        for name, way in copies:
            device.count(name, way, sizes[name], sizes[name] * a_byte)
