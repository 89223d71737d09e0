"""NVIDIA's driver and NVRTC, through cuda.bindings. Neither needs the CUDA toolkit."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from cuda.bindings import driver as cuda
from numpy.typing import NDArray

from seisbench.backends.cards.finding import Card, nvidia_cards, visible_cards, why_no_card
from seisbench.backends.gpu.drivers.nvrtc import Nvrtc
from seisbench.backends.gpu.drivers.packing import packed
from seisbench.backends.gpu.drivers.protocol import (
    Argument,
    Binary,
    Compiler,
    Event,
    Function,
    Launch,
    Limits,
)
from seisbench.errors import CannotRunError

_OTHER_VENDOR = "CUDA needs one of NVIDIA's GPUs; drop --backend, or choose hip or opencl"
_FULL = cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY
_TOO_NEW = (cuda.CUresult.CUDA_ERROR_INVALID_IMAGE, cuda.CUresult.CUDA_ERROR_NO_BINARY_FOR_GPU)


class CudaDriver:
    """A `Driver`, on the card's primary context, which a GPU-aware MPI uses too."""

    takes_mpi = True

    def __init__(self, number: int, emulated: bool, flags: Sequence[str]) -> None:
        self.card = self.cards(emulated)[number]
        self.compiler: Compiler = Nvrtc(self.card.architecture, flags)
        device = _call(cuda.cuDeviceGet, number)
        _call(cuda.cuCtxSetCurrent, _call(cuda.cuDevicePrimaryCtxRetain, device))
        names = ("MAX_THREADS_PER_BLOCK", "MAX_SHARED_MEMORY_PER_BLOCK", "MULTIPROCESSOR_COUNT")
        asked = (getattr(cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}") for name in names)
        self.limits = Limits(*(_call(cuda.cuDeviceGetAttribute, each, device) for each in asked))

    @staticmethod
    def cards(emulated: bool) -> Sequence[Card]:
        if not nvidia_cards():
            raise CannotRunError(why_no_card() if not visible_cards() else _OTHER_VENDOR)
        return nvidia_cards()

    def load(self, binary: Binary, name: str) -> Function:
        module = _call(cuda.cuModuleLoadData, np.frombuffer(binary.image, np.uint8).ctypes.data)
        return _call(cuda.cuModuleGetFunction, module, name.encode())

    def queue(self, urgent: bool = False) -> "CudaQueue":
        return CudaQueue(urgent)

    def allocate(self, nbytes: int) -> int | None:
        status, address = cuda.cuMemAlloc(nbytes)
        return None if status == _FULL else int(_checked("cuMemAlloc", status, address))

    def free(self, address: int) -> None:
        _call(cuda.cuMemFree, address)

    def pinned(self, nbytes: int) -> NDArray[np.uint8]:
        status, address = cuda.cuMemAllocHost(nbytes)
        if status == _FULL:
            raise MemoryError
        memory = (ctypes.c_uint8 * nbytes).from_address(_checked("cuMemAllocHost", status, address))
        weakref.finalize(memory, cuda.cuMemFreeHost, address).atexit = False
        return np.ctypeslib.as_array(memory)

    def upload(self, address: int, array: NDArray[Any]) -> None:
        _alone(cuda.cuMemcpyHtoD, address, array.ctypes.data, array.nbytes)

    def download(self, array: NDArray[Any], address: int) -> None:
        _alone(cuda.cuMemcpyDtoH, array.ctypes.data, address, array.nbytes)

    def copy(self, to: int, source: int, nbytes: int) -> None:
        _alone(cuda.cuMemcpyDtoD, to, source, nbytes)

    def zero(self, address: int, nbytes: int) -> None:
        _alone(cuda.cuMemsetD8, address, 0, nbytes)


class CudaQueue:
    """A `Queue`."""

    def __init__(self, urgent: bool) -> None:
        _, most_urgent = _call(cuda.cuCtxGetStreamPriorityRange)
        kind = cuda.CUstream_flags.CU_STREAM_NON_BLOCKING
        self._stream = _call(cuda.cuStreamCreateWithPriority, kind, most_urgent * urgent)
        weakref.finalize(self, cuda.cuStreamDestroy, self._stream).atexit = False

    def launcher(
        self, function: Function, blocks: Sequence[int], threads: int, arguments: Sequence[Argument]
    ) -> Launch:
        table = packed(arguments)
        shape = (function, *blocks, threads, 1, 1, 0, self._stream, table.address, 0)

        def launch(_held: object = (table, self)) -> None:
            _call(cuda.cuLaunchKernel, *shape)

        return launch

    def upload(self, address: int, pinned: NDArray[Any]) -> None:
        _call(cuda.cuMemcpyHtoDAsync, address, pinned.ctypes.data, pinned.nbytes, self._stream)

    def download(self, pinned: NDArray[Any], address: int) -> None:
        _call(cuda.cuMemcpyDtoHAsync, pinned.ctypes.data, address, pinned.nbytes, self._stream)

    def mark(self) -> Event:
        event = _Owned(_call(cuda.cuEventCreate, 0), cuda.cuEventDestroy)
        _call(cuda.cuEventRecord, event.handle, self._stream)
        return event

    def follow(self, event: Event) -> None:
        _call(cuda.cuStreamWaitEvent, self._stream, event.handle, 0)

    def wait(self, event: Event) -> None:
        _call(cuda.cuEventSynchronize, event.handle)

    def seconds(self, first: Event, last: Event) -> float:
        return float(_call(cuda.cuEventElapsedTime, first.handle, last.handle)) / 1e3

    def capture(self, launches: Sequence[Launch]) -> Launch:
        mode = cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        _call(cuda.cuStreamBeginCapture, self._stream, mode)
        try:
            for launch in launches:
                launch()
        finally:
            graph = _Owned(_call(cuda.cuStreamEndCapture, self._stream), cuda.cuGraphDestroy)
        ready = _Owned(_call(cuda.cuGraphInstantiate, graph.handle, 0), cuda.cuGraphExecDestroy)
        return partial(self._replay, ready)

    def _replay(self, graph: "_Owned") -> None:
        _call(cuda.cuGraphLaunch, graph.handle, self._stream)


class _Owned:
    """The driver lets work that uses a handle end after the handle is destroyed."""

    def __init__(self, handle: Any, destroy: Callable[[Any], object]) -> None:
        self.handle, self._destroy = handle, destroy

    def __del__(self) -> None:
        self._destroy(self.handle)


def _alone(function: Any, *arguments: object) -> None:
    """Make a call with the card idle before and after it.

    Calls without a stream are not ordered against our streams, and some return before they end.
    """
    _call(cuda.cuCtxSynchronize)
    _call(function, *arguments)
    _call(cuda.cuCtxSynchronize)


def _call(function: Any, *arguments: object) -> Any:
    return _checked(function.__name__, *function(*arguments))


def _checked(name: str, status: Any, *results: Any) -> Any:
    if status:
        mend = "check nvidia-smi, and any edit of the kernels"
        if status in _TOO_NEW:
            mend = "update the driver, or install the NVRTC of the CUDA that nvidia-smi shows"
        raise CannotRunError(f"{name} failed with {status.name}", mend)
    return results[0] if len(results) == 1 else results
