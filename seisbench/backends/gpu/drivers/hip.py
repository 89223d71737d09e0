"""AMD's HIP runtime, through hip-python."""

import ctypes
import os
import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rocm.bindings import hip

from seisbench.backends.cards import kfd
from seisbench.backends.cards.finding import Card
from seisbench.backends.gpu.drivers.hiprtc import Hiprtc, without_rocm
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

_FULL = hip.hipError_t.hipErrorOutOfMemory
_NO_CARD = hip.hipError_t.hipErrorNoDevice
_VISIBILITY = (
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
)
_TEXT_BYTES = 64


class HipDriver:
    """A `Driver`. HIP chooses a card for each thread, so only the one that made it may use it."""

    takes_mpi = True

    def __init__(self, number: int, emulated: bool, flags: Sequence[str]) -> None:
        self.card = self.cards(emulated)[number]
        _call(hip.hipSetDevice, number)
        facts = _call(hip.hipGetDeviceProperties, number)
        # With its features, as in gfx90a:sramecc+:xnack-, which the code must match.
        self.compiler: Compiler = Hiprtc(facts.gcnArchName, flags)
        self.limits = Limits(
            facts.maxThreadsPerBlock, facts.sharedMemPerBlock, facts.multiProcessorCount
        )
        self._images: list[bytes] = []

    @staticmethod
    def cards(emulated: bool) -> Sequence[Card]:
        try:
            status, count = hip.hipGetDeviceCount()
        except RuntimeError as error:
            raise without_rocm(error) from None
        if status == _NO_CARD or not _checked("hipGetDeviceCount", status, count):
            raise _no_card()
        return [_card(number) for number in range(count)]

    def load(self, binary: Binary, name: str) -> Function:
        self._images.append(binary.image)  # HIP may read it again, for as long as the module lasts
        module = _call(hip.hipModuleLoadData, np.frombuffer(binary.image, np.uint8).ctypes.data)
        return _call(hip.hipModuleGetFunction, module, name.encode())

    def queue(self, urgent: bool = False) -> "HipQueue":
        return HipQueue(urgent)

    def allocate(self, nbytes: int) -> int | None:
        status, address = hip.hipMalloc(nbytes)
        return None if status == _FULL else int(_checked("hipMalloc", status, address))

    def free(self, address: int) -> None:
        _call(hip.hipFree, address)

    def pinned(self, nbytes: int) -> NDArray[np.uint8]:
        status, pointer = hip.hipHostMalloc(max(nbytes, 1), hip.hipHostMallocDefault)
        if status == _FULL:
            raise MemoryError
        address = int(_checked("hipHostMalloc", status, pointer))
        memory = (ctypes.c_uint8 * nbytes).from_address(address)
        weakref.finalize(memory, hip.hipHostFree, address).atexit = False
        return np.ctypeslib.as_array(memory)

    def upload(self, address: int, array: NDArray[Any]) -> None:
        _alone(hip.hipMemcpyHtoD, address, array.ctypes.data, array.nbytes)

    def download(self, array: NDArray[Any], address: int) -> None:
        _alone(hip.hipMemcpyDtoH, array.ctypes.data, address, array.nbytes)

    def copy(self, to: int, source: int, nbytes: int) -> None:
        _alone(hip.hipMemcpyDtoD, to, source, nbytes)

    def zero(self, address: int, nbytes: int) -> None:
        _alone(hip.hipMemsetD8, address, 0, nbytes)


class HipQueue:
    """A `Queue`."""

    def __init__(self, urgent: bool) -> None:
        _, most_urgent = _call(hip.hipDeviceGetStreamPriorityRange)
        kind = hip.hipStreamNonBlocking
        self._stream = _call(hip.hipStreamCreateWithPriority, kind, most_urgent * urgent)
        self._graphs: list[Any] = []
        """Graphs last as long as the queue, as HIP may not allow freeing one that is running."""
        weakref.finalize(self, _destroy, self._stream, self._graphs).atexit = False

    def launcher(
        self, function: Function, blocks: Sequence[int], threads: int, arguments: Sequence[Argument]
    ) -> Launch:
        table = packed(arguments)
        shape = (function, *blocks, threads, 1, 1, 0, self._stream, table.address, None)

        def launch(_held: object = (table, self)) -> None:
            _call(hip.hipModuleLaunchKernel, *shape)

        return launch

    def upload(self, address: int, pinned: NDArray[Any]) -> None:
        _call(hip.hipMemcpyHtoDAsync, address, pinned.ctypes.data, pinned.nbytes, self._stream)

    def download(self, pinned: NDArray[Any], address: int) -> None:
        _call(hip.hipMemcpyDtoHAsync, pinned.ctypes.data, address, pinned.nbytes, self._stream)

    def mark(self) -> Event:
        event = _Event()
        _call(hip.hipEventRecord, event.handle, self._stream)
        return event

    def follow(self, event: Event) -> None:
        _call(hip.hipStreamWaitEvent, self._stream, event.handle, 0)

    def wait(self, event: Event) -> None:
        _call(hip.hipEventSynchronize, event.handle)

    def seconds(self, first: Event, last: Event) -> float:
        return float(_call(hip.hipEventElapsedTime, first.handle, last.handle)) / 1e3

    def capture(self, launches: Sequence[Launch]) -> Launch:
        mode = hip.hipStreamCaptureMode.hipStreamCaptureModeRelaxed
        _call(hip.hipStreamBeginCapture, self._stream, mode)
        try:
            for launch in launches:
                launch()
        finally:
            status, graph = hip.hipStreamEndCapture(self._stream)
        _checked("hipStreamEndCapture", status)
        try:
            self._graphs.append(_call(hip.hipGraphInstantiateWithFlags, graph, 0))
        finally:
            hip.hipGraphDestroy(graph)
        return partial(self._replay, self._graphs[-1])

    def _replay(self, graph: Any) -> None:
        _call(hip.hipGraphLaunch, graph, self._stream)


class _Event:
    """HIP lets work that uses an event end after the event is destroyed."""

    def __init__(self) -> None:
        self.handle = _call(hip.hipEventCreate)
        weakref.finalize(self, hip.hipEventDestroy, self.handle).atexit = False


def _card(number: int) -> Card:
    facts = _call(hip.hipGetDeviceProperties, number)
    architecture = facts.gcnArchName.partition(":")[0]
    bus_id = str(_call(hip.hipDeviceGetPCIBusId, _TEXT_BYTES, number))
    name = facts.name or f"AMD {architecture}"
    return Card("amd", name, architecture, bus_id, facts.totalGlobalMem, bus_id)


def _no_card() -> CannotRunError:
    hiding = [f"{name}={os.environ[name]}" for name in _VISIBILITY if name in os.environ]
    if not kfd.has_driver():
        return CannotRunError("AMD's driver is not loaded", "run on a node with an AMD GPU")
    if hiding:
        return CannotRunError(f"HIP shows no GPU with {' '.join(hiding)}", "mend or unset that")
    return CannotRunError("HIP shows no GPU", "join the group render, and check rocminfo")


def _destroy(stream: Any, graphs: Sequence[Any]) -> None:
    hip.hipStreamSynchronize(stream)
    for graph in graphs:
        hip.hipGraphExecDestroy(graph)
    hip.hipStreamDestroy(stream)


def _alone(function: Any, *arguments: object) -> None:
    """Make a call with the card idle before and after it.

    Calls without a stream are not ordered against our streams, and some return before they end.
    """
    _call(hip.hipDeviceSynchronize)
    _call(function, *arguments)
    _call(hip.hipDeviceSynchronize)


def _call(function: Any, *arguments: object) -> Any:
    return _checked(function.__name__, *function(*arguments))


def _checked(name: str, status: Any, *results: Any) -> Any:
    if status:
        mend = "check rocminfo, and any edit of the kernels"
        raise CannotRunError(f"{name} failed with {status.name}", mend)
    return results[0] if len(results) == 1 else results
