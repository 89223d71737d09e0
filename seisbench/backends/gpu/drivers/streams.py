"""What CUDA and HIP share: their calls differ in little but their names."""

import ctypes
import re
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seisbench.backends.gpu.drivers.protocol import (
    Argument,
    Binary,
    Event,
    Function,
    Launch,
    Pointer,
    complaint,
)
from seisbench.errors import CannotRunError
from seisbench.machine.toolchain import Toolchain

_OUT_OF_MEMORY = 2  # in both
_NON_BLOCKING = 1  # in both
_ARGUMENT_BYTES = 8
_SCRATCH_FOLDER = re.compile(r"\S*/(?=kernel\.c:)")


@dataclass(frozen=True)
class Library:
    """A vendor's bindings, called by CUDA's names without their prefix."""

    bindings: ModuleType
    prefix: str
    renamed: Mapping[str, str]
    relaxed_capture: Any
    """The mode of capture in which other threads may go on calling the library."""
    remedy_for: Callable[[Any], str]

    def function(self, name: str) -> Any:
        return getattr(self.bindings, self.prefix + self.renamed.get(name, name))

    def call(self, name: str, *arguments: object) -> Any:
        return self.checked(name, *self.function(name)(*arguments))

    def checked(self, name: str, status: Any, *results: Any) -> Any:
        if status:
            cause = f"{self.function(name).__name__} failed with {status.name}"
            raise CannotRunError(cause, self.remedy_for(status))
        return results[0] if len(results) == 1 else results


@dataclass
class RuntimeCompiler:
    """A `Compiler`: NVRTC or hipRTC."""

    name: str
    toolchain: Toolchain
    bindings: ModuleType
    image_name: str
    """What the library's calls name the machine code."""
    destroy: Callable[[Any], object]

    def compile(self, source: str) -> Binary:
        flags = [flag.encode() for flag in self.toolchain.flags]
        (program,) = self._call("CreateProgram", source.encode(), b"kernel.c", 0, [], [])
        try:
            (status,) = self._function("CompileProgram")(program, len(flags), flags)
            log = self._fetched(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            messages = _SCRATCH_FOLDER.sub("", log)
            if status:
                raise complaint(self.name, messages or status.name)
            return Binary(self._fetched(program, self.image_name), messages)
        finally:
            self.destroy(program)

    def _fetched(self, program: Any, what: str) -> bytes:
        content = bytearray(*self._call(f"Get{what}Size", program))
        if content:
            self._call(f"Get{what}", program, content)
        return bytes(content)

    def _call(self, name: str, *arguments: object) -> list[Any]:
        status, *results = self._function(name)(*arguments)
        if status:
            raise complaint(self.name, status.name)
        return [*results]

    def _function(self, name: str) -> Any:
        return getattr(self.bindings, self.toolchain.command + name)


class Loaded(NamedTuple):
    """A `Function`."""

    handle: Any
    dynamic_shared_bytes: int


class StreamDriver:
    """The part of a `Driver` that CUDA and HIP share."""

    takes_mpi = True

    def __init__(self, library: Library) -> None:
        self._library = library
        self._images: list[bytes] = []

    def free_bytes(self) -> int:
        free, _ = self._library.call("MemGetInfo")
        return int(free)

    def load(self, binary: Binary, name: str, shared_bytes: int = 0) -> Function:
        self._images.append(binary.image)  # HIP may read it again, for as long as the module lasts
        address = np.frombuffer(binary.image, np.uint8).ctypes.data
        module = self._library.call("ModuleLoadData", address)
        return Loaded(self._library.call("ModuleGetFunction", module, name.encode()), 0)

    def queue(self, urgent: bool = False) -> "Stream":
        return Stream(self._library, urgent)

    def allocate(self, nbytes: int) -> int | None:
        return self._obtain("MemAlloc", nbytes)

    def free(self, address: int) -> None:
        self._library.call("MemFree", address)

    def pinned(self, nbytes: int) -> NDArray[np.uint8]:
        address = self._obtain("MemHostAlloc", max(nbytes, 1), 0)
        if address is None:
            raise MemoryError
        memory = (ctypes.c_uint8 * nbytes).from_address(address)
        weakref.finalize(memory, self._library.function("MemFreeHost"), address).atexit = False
        return np.ctypeslib.as_array(memory)

    def upload(self, address: int, array: NDArray[Any]) -> None:
        self._alone("MemcpyHtoD", address, array.ctypes.data, array.nbytes)

    def download(self, array: NDArray[Any], address: int) -> None:
        self._alone("MemcpyDtoH", array.ctypes.data, address, array.nbytes)

    def copy(self, to: int, source: int, nbytes: int) -> None:
        self._alone("MemcpyDtoD", to, source, nbytes)

    def zero(self, address: int, nbytes: int) -> None:
        self._alone("MemsetD8", address, 0, nbytes)

    def _obtain(self, name: str, *arguments: int) -> int | None:
        status, address = self._library.function(name)(*arguments)
        if status == _OUT_OF_MEMORY:
            return None
        return int(self._library.checked(name, status, address))

    def _alone(self, name: str, *arguments: object) -> None:
        """Make a call with the card idle before and after it.

        Calls without a stream are not ordered against our streams, and some return before they end.
        """
        self._library.call("CtxSynchronize")
        self._library.call(name, *arguments)
        self._library.call("CtxSynchronize")


class Stream:
    """A `Queue`."""

    def __init__(self, library: Library, urgent: bool) -> None:
        self._library, self._call = library, library.call
        _, most_urgent = library.call("CtxGetStreamPriorityRange")
        self._stream = library.call("StreamCreateWithPriority", _NON_BLOCKING, most_urgent * urgent)
        weakref.finalize(self, library.function("StreamDestroy"), self._stream).atexit = False

    def launcher(
        self, function: Function, blocks: Sequence[int], threads: int, arguments: Sequence[Argument]
    ) -> Launch:
        shape = (function.handle, *blocks, threads, 1, 1, function.dynamic_shared_bytes)
        return partial(self._launch, shape, _packed(arguments))

    def upload(self, address: int, array: NDArray[Any]) -> None:
        self._call("MemcpyHtoDAsync", address, array.ctypes.data, array.nbytes, self._stream)

    def download(self, array: NDArray[Any], address: int) -> None:
        self._call("MemcpyDtoHAsync", array.ctypes.data, address, array.nbytes, self._stream)

    def copy(self, to: int, source: int, nbytes: int) -> None:
        self._call("MemcpyDtoDAsync", to, source, nbytes, self._stream)

    def zero(self, address: int, nbytes: int) -> None:
        self._call("MemsetD8Async", address, 0, nbytes, self._stream)

    def mark(self) -> Event:
        """Both libraries let work that uses an event end after the event is destroyed."""
        event = _Owned(self._call("EventCreate", 0), self._library.function("EventDestroy"))
        self._call("EventRecord", event.handle, self._stream)
        return event

    def follow(self, event: Event) -> None:
        self._call("StreamWaitEvent", self._stream, event.handle, 0)

    def wait(self, event: Event) -> None:
        self._call("EventSynchronize", event.handle)

    def seconds(self, first: Event, last: Event) -> float:
        return float(self._call("EventElapsedTime", first.handle, last.handle)) / 1e3

    def capture(self, launches: Sequence[Launch]) -> Launch:
        self._call("StreamBeginCapture", self._stream, self._library.relaxed_capture)
        try:
            for launch in launches:
                launch()
        finally:
            ended = self._library.function("StreamEndCapture")(self._stream)
        graph = self._library.checked("StreamEndCapture", *ended)
        try:
            ready = _Owned(self._call("GraphInstantiate", graph, 0), self._destroy_graph)
        finally:
            self._library.function("GraphDestroy")(graph)
        return lambda: self._call("GraphLaunch", ready.handle, self._stream)

    def _launch(self, shape: Sequence[object], table: NDArray[np.uint64]) -> None:
        self._call("LaunchKernel", *shape, self._stream, table.ctypes.data, 0)

    def _destroy_graph(self, graph: Any) -> None:
        """HIP may not allow freeing a graph that is running."""
        self._library.function("StreamSynchronize")(self._stream)
        self._library.function("GraphExecDestroy")(graph)


class _Owned:
    def __init__(self, handle: Any, destroy: Callable[[Any], object]) -> None:
        self.handle = handle
        weakref.finalize(self, destroy, handle).atexit = False


def _packed(arguments: Sequence[Argument]) -> NDArray[np.uint64]:
    """A table of the addresses of a kernel's arguments, followed by their values."""
    count = len(arguments)
    values = (np.uint64(each.address) if isinstance(each, Pointer) else each for each in arguments)
    slots = b"".join(value.tobytes().ljust(_ARGUMENT_BYTES, b"\0") for value in values)
    table = np.frombuffer(bytearray(bytes(len(slots)) + slots), np.uint64)
    table[:count] = table.ctypes.data + _ARGUMENT_BYTES * np.arange(count, 2 * count)
    return table
