"""Any vendor's OpenCL, through pyopencl. On a CPU, as with PoCL, it is an emulated GPU."""

import itertools
import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from seisbench.backends.cards.finding import EMULATED, Card
from seisbench.backends.gpu.drivers.protocol import (
    Argument,
    Binary,
    Compiler,
    Event,
    Function,
    Launch,
    Limits,
    Pointer,
    complaint,
)
from seisbench.errors import CannotRunError
from seisbench.machine.toolchain import Toolchain

_VENDORS = {0x10DE: "nvidia", 0x1002: "amd", 0x8086: "intel"}
_FLAGS = ("-cl-std=CL1.2", "-cl-denorms-are-zero")
# A buffer has no address, so each is given a made-up one: its number, times this.
_APART = 2**48
_ONE_AT_A_TIME = threading.Lock()  # Oclgrind crashes if two threads compile at once


class OpenClDriver:
    """A `Driver`."""

    takes_mpi = False

    def __init__(self, number: int, emulated: bool, flags: Sequence[str]) -> None:
        device = _devices(emulated)[number]
        self.card = self.cards(emulated)[number]
        with _reporting():
            self.context = cl.Context([device])
            self._own = OpenClQueue(self)
        self.compiler: Compiler = _Builder(self.context, flags)
        threads = min(device.max_work_group_size, device.max_work_item_sizes[0])
        self.limits = Limits(threads, device.local_mem_size, device.max_compute_units)
        self._buffers: dict[int, Any] = {}
        self._numbers = itertools.count(1)
        self._queues = [self._own]

    @staticmethod
    def cards(emulated: bool) -> Sequence[Card]:
        if emulated:
            return [EMULATED for _ in _devices(emulated)[:1]]
        return [_card(number, device) for number, device in enumerate(_devices(emulated))]

    def free_bytes(self) -> None:
        return None

    def load(self, binary: Binary, name: str, shared_bytes: int = 0) -> Function:
        with _reporting():
            program = cl.Program(self.context, self.context.devices, [binary.image])
            return cl.Kernel(_built(program, self.compiler.toolchain.flags), name)

    def queue(self, urgent: bool = False) -> "OpenClQueue":
        self._queues.append(OpenClQueue(self))
        return self._queues[-1]

    def allocate(self, nbytes: int) -> int | None:
        """Many libraries take the memory only at its first use, so it is used at once."""
        try:
            buffer = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, nbytes)
            cl.enqueue_fill_buffer(self._own.queue, buffer, np.uint8(0), 0, nbytes).wait()
        except cl.Error:
            return None
        address = next(self._numbers) * _APART
        self._buffers[address] = buffer
        return address

    def free(self, address: int) -> None:
        del self._buffers[address]

    def pinned(self, nbytes: int) -> NDArray[np.uint8]:
        flags = cl.map_flags.READ | cl.map_flags.WRITE
        try:
            buffer = cl.Buffer(self.context, cl.mem_flags.ALLOC_HOST_PTR, nbytes)
            mapped, _ = cl.enqueue_map_buffer(self._own.queue, buffer, flags, 0, nbytes, np.uint8)
        except cl.Error:
            raise MemoryError from None
        return np.asarray(mapped)

    def upload(self, address: int, array: NDArray[Any]) -> None:
        with self._alone():
            self._own.upload(address, array)

    def download(self, array: NDArray[Any], address: int) -> None:
        with self._alone():
            self._own.download(array, address)

    def copy(self, to: int, source: int, nbytes: int) -> None:
        with self._alone():
            self._own.copy(to, source, nbytes)

    def zero(self, address: int, nbytes: int) -> None:
        with self._alone():
            self._own.zero(address, nbytes)

    def locate(self, address: int) -> tuple[Any, int]:
        return self._buffers[address - address % _APART], address % _APART

    @contextmanager
    def _alone(self) -> Iterator[None]:
        with _reporting():
            for each in self._queues:
                each.finish()
            yield
            self._own.finish()


class OpenClQueue:
    """A `Queue`."""

    def __init__(self, driver: OpenClDriver) -> None:
        self._driver = driver
        timed = cl.command_queue_properties.PROFILING_ENABLE
        self.queue = cl.CommandQueue(driver.context, properties=timed)
        self._unmarked: Event = None
        """The last work, if nothing has come since. Some drivers time a marker on its arrival."""
        self._copies: list[Any] = []
        """The events of copies in flight.

        They are held, since pyopencl waits when one is dropped.
        """

    def launcher(
        self, function: Function, blocks: Sequence[int], threads: int, arguments: Sequence[Argument]
    ) -> Launch:
        locate = self._driver.locate
        values = [locate(a.address)[0] if isinstance(a, Pointer) else a for a in arguments]
        sizes = (blocks[0] * threads, *blocks[1:]), (threads, 1, 1)

        def launch() -> None:
            with _reporting():
                for place, value in enumerate(values):
                    function.set_arg(place, value)
                self._unmarked = cl.enqueue_nd_range_kernel(self.queue, function, *sizes)

        return launch

    def upload(self, address: int, array: NDArray[Any]) -> None:
        buffer, offset = self._driver.locate(address)
        self._copy(buffer, array, dst_offset=offset)

    def download(self, array: NDArray[Any], address: int) -> None:
        buffer, offset = self._driver.locate(address)
        self._copy(array, buffer, src_offset=offset)

    def copy(self, to: int, source: int, nbytes: int) -> None:
        (target, dst), (origin, src) = map(self._driver.locate, (to, source))
        with _reporting():
            self._unmarked = cl.enqueue_copy(
                self.queue, target, origin, byte_count=nbytes, src_offset=src, dst_offset=dst
            )

    def zero(self, address: int, nbytes: int) -> None:
        buffer, offset = self._driver.locate(address)
        with _reporting():
            self._unmarked = cl.enqueue_fill_buffer(self.queue, buffer, np.uint8(0), offset, nbytes)

    def mark(self) -> Event:
        with _reporting():
            event, self._unmarked = self._unmarked or cl.enqueue_marker(self.queue), None
            self.queue.flush()  # or another queue could wait for it for ever
        return event

    def follow(self, event: Event) -> None:
        with _reporting():
            cl.enqueue_barrier(self.queue, [event])
        self._unmarked = None

    def wait(self, event: Event) -> None:
        with _reporting():
            event.wait()
            self._copies = [copy for copy in self._copies if copy.command_execution_status]

    def finish(self) -> None:
        self.queue.finish()
        self._copies.clear()
        self._unmarked = None

    def seconds(self, first: Event, last: Event) -> float:
        return float(last.profile.end - first.profile.end) / 1e9

    def capture(self, launches: Sequence[Launch]) -> None:
        return None

    def _copy(self, to: Any, source: Any, **offset: int) -> None:
        with _reporting():
            event = cl.enqueue_copy(self.queue, to, source, is_blocking=False, **offset)
        self._copies.append(event)
        self._unmarked = event


class _Builder:
    """A `Compiler`."""

    def __init__(self, context: Any, flags: Sequence[str]) -> None:
        self._context, device = context, context.devices[0]
        words = list(_FLAGS)
        if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            words.append("-cl-fp32-correctly-rounded-divide-sqrt")
        if "cl_nv_compiler_options" in device.extensions:
            words.append("-cl-nv-verbose")
        version = f"{device.platform.name} {device.driver_version} for {device.name}"
        self.toolchain = Toolchain("opencl", version, (*words, *flags))

    def compile(self, source: str) -> Binary:
        try:
            with _ONE_AT_A_TIME:
                program = _built(cl.Program(self._context, source), self.toolchain.flags)
        except cl.Error as error:
            said = str(error)
            if "INVALID_BUILD_OPTIONS" in said:
                said = f"it does not take the flags {self.toolchain.description}"
            raise complaint("OpenCL", said) from None
        log = program.get_build_info(self._context.devices[0], cl.program_build_info.LOG)
        return Binary(bytes(program.binaries[0]), log)


def _built(program: Any, flags: Sequence[str]) -> Any:
    warnings.simplefilter("ignore", cl.CompilerWarning)
    return program.build(list(flags), cache_dir=False)


def _devices(emulated: bool) -> list[Any]:
    """The devices of the first platform that has any, as two platforms may offer the same card."""
    os.environ.setdefault("CUDA_CACHE_DISABLE", "1")  # or NVIDIA's log lacks the registers
    kind = cl.device_type.CPU if emulated else cl.device_type.GPU
    with suppress(cl.Error):
        for platform in cl.get_platforms():
            with suppress(cl.Error):
                if found := platform.get_devices(kind):
                    return list(found)
    if emulated:
        raise CannotRunError("OpenCL has no driver for the CPU", "apt install pocl-opencl-icd")
    raise CannotRunError("OpenCL shows no GPU", "install the card's driver, and check clinfo")


def _card(number: int, device: Any) -> Card:
    vendor = _VENDORS.get(device.vendor_id, device.vendor)
    architecture, bus_id = device.version.strip(), None
    if "cl_nv_device_attribute_query" in device.extensions:
        architecture = "sm_" + str(device.compute_capability_major_nv)
        architecture += str(device.compute_capability_minor_nv)
        slot = device.pci_slot_id_nv
        bus_id = (
            f"{device.pci_domain_id_nv:04x}:{device.pci_bus_id_nv:02x}:{slot >> 3:02x}.{slot & 7}"
        )
    elif "cl_amd_device_attribute_query" in device.extensions:
        place = device.topology_amd
        bus_id = f"0000:{place.bus & 255:02x}:{place.device:02x}.{place.function}"
    identity = bus_id or str(number)
    return Card(vendor, device.name.strip(), architecture, identity, device.global_mem_size, bus_id)


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        cause = str(error).strip().splitlines()[0]
        raise CannotRunError(cause, "check clinfo, and any edit of the kernels") from None
