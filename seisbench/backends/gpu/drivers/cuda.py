"""NVIDIA's driver and NVRTC, through cuda.bindings. Neither needs the CUDA toolkit."""

from collections.abc import Sequence
from typing import Any

from cuda.bindings import driver as cuda
from cuda.bindings import nvrtc

from seisbench.backends.cards.finding import (
    Card,
    nvidia_cards,
    visible_cards,
    why_no_card,
    why_nvidia_fails,
)
from seisbench.backends.gpu.drivers.protocol import Binary, Compiler, Function, Limits
from seisbench.backends.gpu.drivers.streams import Library, Loaded, RuntimeCompiler, StreamDriver
from seisbench.errors import CannotRunError
from seisbench.machine.toolchain import Toolchain

_OTHER_VENDOR = "CUDA needs one of NVIDIA's GPUs; drop --backend, or choose hip or opencl"
_TOO_NEW = (cuda.CUresult.CUDA_ERROR_INVALID_IMAGE, cuda.CUresult.CUDA_ERROR_NO_BINARY_FOR_GPU)
_LIMITS = ("MAX_THREADS_PER_BLOCK", "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN", "MULTIPROCESSOR_COUNT")
_MOST_DYNAMIC_SHARED_BYTES = (
    cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
)
# Denormals are flushed, as on a CPU. Division and square roots stay exact.
_FLAGS = ("--ftz=true", "--ptxas-options=-v")


def _remedy_for(status: Any) -> str:
    if status in _TOO_NEW:
        return "update the driver, or install the NVRTC of the CUDA that nvidia-smi shows"
    return "check nvidia-smi, and any edit of the kernels"


_CUDA = Library(
    cuda, "cu", {}, cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED, _remedy_for
)


class CudaDriver(StreamDriver):
    """A `Driver`, on the card's primary context, which a GPU-aware MPI uses too."""

    def __init__(self, number: int, emulated: bool, flags: Sequence[str]) -> None:
        super().__init__(_CUDA)
        self.card = self.cards(emulated)[number]
        self.compiler = nvrtc_for(self.card.architecture, flags)
        device = _CUDA.call("DeviceGet", number)
        _CUDA.call("CtxSetCurrent", _CUDA.call("DevicePrimaryCtxRetain", device))
        asked = (getattr(cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{n}") for n in _LIMITS)
        self.limits = Limits(*(_CUDA.call("DeviceGetAttribute", each, device) for each in asked))

    def load(self, binary: Binary, name: str, shared_bytes: int = 0) -> Function:
        """A kernel gets more than 48 KB only if it asks, and only as dynamic shared memory."""
        handle = super().load(binary, name).handle
        _CUDA.call("FuncSetAttribute", handle, _MOST_DYNAMIC_SHARED_BYTES, shared_bytes)
        return Loaded(handle, shared_bytes)

    @staticmethod
    def cards(emulated: bool) -> Sequence[Card]:
        if not nvidia_cards():
            is_other_vendor = visible_cards() and not why_nvidia_fails()
            raise CannotRunError(_OTHER_VENDOR if is_other_vendor else why_no_card())
        return nvidia_cards()


def nvrtc_for(architecture: str, flags: Sequence[str] = ()) -> Compiler:
    """It needs no card. It emits machine code, so any driver of the same major CUDA will do."""
    try:
        _, major, minor = nvrtc.nvrtcVersion()
    except RuntimeError:
        raise CannotRunError("NVRTC was not found", "pip install 'seisbench[cuda]'") from None
    words = [f"--gpu-architecture={architecture}", *_FLAGS]
    if (major, minor) >= (12, 9):
        words.append("--no-cache")  # The driver's own cache keeps no registers or spills.
    toolchain = Toolchain("nvrtc", f"NVRTC {major}.{minor}", (*words, *flags))
    return RuntimeCompiler("NVRTC", toolchain, nvrtc, "CUBIN", nvrtc.nvrtcDestroyProgram)
