"""The GPUs that this process may use, numbered as the offload runtimes number them."""

import ctypes
import os
import re
from dataclasses import dataclass
from functools import cache as once
from pathlib import Path
from typing import Any

HOST = "host"
"""The vendor of an emulated device."""

VISIBILITY = (
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ZE_AFFINITY_MASK",
)

_COMPUTE_CAPABILITY = (75, 76)  # CUDA's numbers for its major and minor part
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
    """From the drivers themselves, which know what Slurm or the user has hidden."""
    return tuple(nvidia_cards() or _amd() or _intel())


def why_no_card() -> str:
    """Says why no GPU is visible, and what to do about it."""
    hiding = [f"{name}={os.environ[name]}" for name in VISIBILITY if name in os.environ]
    if hiding:
        return f"{hiding[0]} leaves no GPU that a driver knows; mend or unset it"
    if _driver("libcuda.so.1"):
        return (
            "NVIDIA's driver shows no GPU; ask for one (srun --gpus-per-task=1, docker --gpus "
            "all), and check nvidia-smi"
        )
    return (
        "no GPU driver was found (NVIDIA's libcuda, AMD's libamdhip64, Intel's Level Zero); run on "
        "a GPU node, or install its driver"
    )


@once
def nvidia_cards() -> tuple[Card, ...]:
    """In CUDA's order. There are none without a driver."""
    cuda = _driver("libcuda.so.1")
    cards = []
    for device in _devices(cuda, "cuInit", "cuDeviceGetCount", "cuDeviceGet"):
        capability = (
            _number(cuda.cuDeviceGetAttribute, ctypes.c_int, part, device)
            for part in _COMPUTE_CAPABILITY
        )
        uuid = ctypes.create_string_buffer(16)
        # Only the second version tells the slices of one card apart.
        getattr(cuda, "cuDeviceGetUuid_v2", cuda.cuDeviceGetUuid)(uuid, device)
        cards.append(
            Card(
                "nvidia",
                _text(cuda.cuDeviceGetName, device),
                "sm_{}{}".format(*capability),
                uuid.raw.hex(),
                _number(cuda.cuDeviceTotalMem_v2, ctypes.c_size_t, device),
                _text(cuda.cuDeviceGetPCIBusId, device),
            )
        )
    return tuple(cards)


def _amd() -> list[Card]:
    hip = _driver(
        "libamdhip64.so", f"{os.environ.get('ROCM_PATH', '/opt/rocm')}/lib/libamdhip64.so"
    )
    return [
        Card(
            "amd",
            _text(hip.hipDeviceGetName, device),
            _amd_architecture(),
            _text(hip.hipDeviceGetPCIBusId, device),
            _number(hip.hipDeviceTotalMem, ctypes.c_size_t, device),
        )
        for device in _devices(hip, "hipInit", "hipGetDeviceCount", "hipDeviceGet")
    ]


def _amd_architecture() -> str:
    """The kernel writes gfx90a as 90010."""
    for node in sorted(Path("/sys/class/kfd/kfd/topology/nodes").glob("*/properties")):
        try:
            found = re.search(r"gfx_target_version ([1-9]\d*)(\d\d)(\d\d)", node.read_text())
        except OSError:  # a card of another job
            continue
        if found:
            return f"gfx{found[1]}{int(found[2]):x}{int(found[3]):x}"
    return "native"


def _intel() -> list[Card]:
    """SPIR-V suits them all, and only the offload runtime can say how many there are."""
    vendors = Path("/sys/class/drm").glob("renderD*/device/vendor")
    if _driver("libze_loader.so.1") and any(v.read_text().strip() == "0x8086" for v in vendors):
        return [Card("intel", "Intel GPU", "spir64", os.environ.get("ZE_AFFINITY_MASK", ""))]
    return []


def _driver(*names: str) -> Any:
    for name in names:
        try:
            return ctypes.CDLL(name)
        except OSError:
            continue
    return None


def _devices(driver: Any, start: str, count: str, get: str) -> list[int]:
    if driver is None or driver[start](0):
        return []
    numbers = range(_number(driver[count], ctypes.c_int))
    return [_number(driver[get], ctypes.c_int, number) for number in numbers]


def _number(query: Any, kind: Any, *arguments: int) -> int:
    answer = kind(0)
    query(ctypes.byref(answer), *arguments)
    return int(answer.value)


def _text(query: Any, device: int) -> str:
    answer = ctypes.create_string_buffer(_TEXT_BYTES)
    query(answer, _TEXT_BYTES, device)
    return answer.value.decode(errors="replace")
