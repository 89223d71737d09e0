"""The GPUs that this process may use, numbered as the offload runtimes number them."""

import ctypes
import os
from dataclasses import dataclass
from functools import cache as once
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from seisbench.backends.cards import kfd
from seisbench.errors import CannotRunError

HOST = "host"
"""The vendor of an emulated device."""

VISIBILITY = (
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ZE_AFFINITY_MASK",
)

_TEXT_BYTES = 256


@dataclass(frozen=True)
class Card:
    vendor: str
    name: str
    architecture: str
    identity: str
    """Tells a node's cards apart, whatever number each has in a rank."""
    memory_bytes: int | None = None
    bus_id: str | None = None


EMULATED = Card(HOST, "emulated on the host", "host", "")


@once
def visible_cards() -> tuple[Card, ...]:
    """The cards as the drivers list them, without those that Slurm or the user has hidden."""
    return tuple(nvidia_cards() or _amd() or _intel())


def why_nvidia_fails() -> str | None:
    """Says why NVIDIA's driver does not start, unless it is absent or only finds no card."""
    if (failure := _nvidia_start()) and failure.name != "CUDA_ERROR_NO_DEVICE":
        return (
            f"NVIDIA's driver does not start ({failure.name}); check nvidia-smi, and restart the "
            "node if its driver was updated"
        )
    return None


def why_no_card() -> str:
    """Says why no GPU is visible, and what to do about it."""
    if failure := why_nvidia_fails():
        return failure
    hiding = [f"{name}={os.environ[name]}" for name in VISIBILITY if name in os.environ]
    if hiding:
        return f"{hiding[0]} leaves no GPU that a driver knows; mend or unset it"
    if _is_installed("libcuda.so.1"):
        if not (find_spec("cuda") and find_spec("cuda.bindings")):
            return "NVIDIA's driver is here, but cuda-bindings is not; pip install cuda-bindings"
        return (
            "NVIDIA's driver shows no GPU; ask for one (srun --gpus-per-task=1, docker --gpus "
            "all), and check nvidia-smi"
        )
    if kfd.has_driver():
        return (
            "AMD's driver shows no GPU that this user may open; ask for one (srun --gpus-per-task=1"
            ", docker --device /dev/kfd --device /dev/dri), and join the group render"
        )
    return (
        "no GPU driver was found (NVIDIA's libcuda, AMD's amdgpu, Intel's Level Zero); run on "
        "a GPU node, or install its driver"
    )


def why_no_gpu_run() -> str:
    return (
        f"--device gpu cannot run: {why_no_card()}; --device emulated runs the GPU code without one"
    )


@once
def nvidia_cards() -> tuple[Card, ...]:
    """NVIDIA's cards in CUDA's order. There are none without a driver that starts."""
    if _nvidia_start() != 0:
        return ()
    from cuda.bindings import driver

    count = _answer(driver.cuDeviceGetCount)
    return tuple(_nvidia_card(driver, number) for number in range(count))


@once
def _nvidia_start() -> Any:
    """The status with which NVIDIA's driver started. None without the driver or its bindings."""
    if not _is_installed("libcuda.so.1"):  # which spares a slow import
        return None
    try:
        from cuda.bindings import driver

        return driver.cuInit(0)[0]
    except (ImportError, RuntimeError):
        return None


def _nvidia_card(driver: Any, number: int) -> Card:
    device, names = _answer(driver.cuDeviceGet, number), driver.CUdevice_attribute
    major, minor = (
        _answer(driver.cuDeviceGetAttribute, part, device)
        for part in (
            names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        )
    )
    # Only the second version tells the slices of one card apart. CUDA 13 gives it the plain name.
    uuid = _answer(getattr(driver, "cuDeviceGetUuid_v2", driver.cuDeviceGetUuid), device)
    name, bus_id = (
        _answer(query, _TEXT_BYTES, device).partition(b"\0")[0].decode(errors="replace")
        for query in (driver.cuDeviceGetName, driver.cuDeviceGetPCIBusId)
    )
    memory_bytes = _answer(driver.cuDeviceTotalMem, device)
    return Card("nvidia", name, f"sm_{major}{minor}", uuid.bytes.hex(), memory_bytes, bus_id)


def _answer(query: Any, *arguments: Any) -> Any:
    failure, answer = query(*arguments)
    if failure:
        raise CannotRunError(
            f"NVIDIA's driver fails at {query.__name__} with {failure.name}", "check nvidia-smi"
        )
    return answer


def _amd() -> list[Card]:
    return [
        Card("amd", node.name, node.architecture, str(node.number), node.memory_bytes, node.bus_id)
        for node in kfd.visible_nodes()
    ]


def _intel() -> list[Card]:
    """One entry for all of Intel's cards. They share SPIR-V, and only OpenMP can count them."""
    vendors = Path("/sys/class/drm").glob("renderD*/device/vendor")
    has_driver = _is_installed("libze_loader.so.1")
    if has_driver and any(vendor.read_text().strip() == "0x8086" for vendor in vendors):
        return [Card("intel", "Intel GPU", "spir64", os.environ.get("ZE_AFFINITY_MASK", ""))]
    return []


def _is_installed(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
