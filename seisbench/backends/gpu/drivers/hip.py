"""AMD's HIP runtime and hipRTC, through hip-python."""

import os
import re
from collections.abc import Sequence

from rocm.bindings import hip, hiprtc

from seisbench.backends.cards import kfd
from seisbench.backends.cards.finding import Card
from seisbench.backends.gpu.drivers.clang import AMD_FLAGS
from seisbench.backends.gpu.drivers.protocol import Compiler, Limits
from seisbench.backends.gpu.drivers.streams import Library, RuntimeCompiler, StreamDriver
from seisbench.errors import CannotRunError
from seisbench.machine.toolchain import Toolchain

_HIP = Library(
    hip,
    "hip",
    {
        "CtxGetStreamPriorityRange": "DeviceGetStreamPriorityRange",
        "CtxSynchronize": "DeviceSynchronize",
        "EventCreate": "EventCreateWithFlags",
        "GraphInstantiate": "GraphInstantiateWithFlags",
        "LaunchKernel": "ModuleLaunchKernel",
        "MemAlloc": "Malloc",
        "MemFree": "Free",
        "MemFreeHost": "HostFree",
        "MemHostAlloc": "HostMalloc",
    },
    hip.hipStreamCaptureMode.hipStreamCaptureModeRelaxed,
    lambda _status: "check rocminfo, and any edit of the kernels",
)
_VISIBILITY = (
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
)
_TEXT_BYTES = 64


class HipDriver(StreamDriver):
    """A `Driver`. HIP chooses a card for each thread, so only the one that made it may use it."""

    def __init__(self, number: int, emulated: bool, flags: Sequence[str]) -> None:
        super().__init__(_HIP)
        self.card = self.cards(emulated)[number]
        _HIP.call("SetDevice", number)
        facts = _HIP.call("GetDeviceProperties", number)
        # With its features, as in gfx90a:sramecc+:xnack-, which the code must match.
        self.compiler = hiprtc_for(facts.gcnArchName, flags)
        self.limits = Limits(
            facts.maxThreadsPerBlock, facts.sharedMemPerBlock, facts.multiProcessorCount
        )

    @staticmethod
    def cards(emulated: bool) -> Sequence[Card]:
        try:
            status, count = hip.hipGetDeviceCount()
        except RuntimeError as error:
            raise _without_rocm(error) from None
        has_none = status == hip.hipError_t.hipErrorNoDevice
        if has_none or not _HIP.checked("GetDeviceCount", status, count):
            raise _no_card()
        return [_card(number) for number in range(count)]


def hiprtc_for(architecture: str, flags: Sequence[str] = ()) -> Compiler:
    """It needs ROCm, but no card."""
    try:
        hiprtc.hiprtcVersion()
        # hipRTC's own version is the same in every release, so HIP's tells them apart.
        _, number = hip.hipRuntimeGetVersion()
    except RuntimeError as error:
        raise _without_rocm(error) from None
    version = f"hipRTC of HIP {number // 10**7}.{number // 10**5 % 100}.{number % 10**5}"
    toolchain = Toolchain("hiprtc", version, (f"--offload-arch={architecture}", *AMD_FLAGS, *flags))
    return RuntimeCompiler(
        "hipRTC", toolchain, hiprtc, "Code", lambda p: hiprtc.hiprtcDestroyProgram(p.createRef())
    )


def _card(number: int) -> Card:
    facts = _HIP.call("GetDeviceProperties", number)
    architecture = facts.gcnArchName.partition(":")[0]
    bus_id = str(_HIP.call("DeviceGetPCIBusId", _TEXT_BYTES, number))
    name = facts.name or f"AMD {architecture}"
    return Card("amd", name, architecture, bus_id, facts.totalGlobalMem, bus_id)


def _no_card() -> CannotRunError:
    hiding = [f"{name}={os.environ[name]}" for name in _VISIBILITY if name in os.environ]
    if not kfd.has_driver():
        return CannotRunError("AMD's driver is not loaded", "run on a node with an AMD GPU")
    if hiding:
        return CannotRunError(f"HIP shows no GPU with {' '.join(hiding)}", "mend or unset that")
    return CannotRunError("HIP shows no GPU", "join the group render, and check rocminfo")


def _without_rocm(error: RuntimeError) -> CannotRunError:
    """hip-python loads a library at its first call, and quotes the loader last if that fails."""
    reason = re.split(r": b['\"]", str(error))[-1].rstrip("'\"")
    return CannotRunError(
        f"ROCm's libraries do not load ({reason})",
        "install ROCm 6 or later, and set ROCM_PATH if it is not in /opt/rocm",
    )
