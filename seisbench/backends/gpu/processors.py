"""What one multiprocessor, or compute unit, shares among the thread blocks that it holds."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from seisbench.backends.gpu.footprints import Footprint
from seisbench.backends.gpu.tiles import MOST_THREADS

KB = 1024
_FIRST_WITH_A_RING = 80

# Both vendors' processors have four quarters, each with this many registers a lane.
_QUARTERS = 4
_REGISTERS_A_QUARTER = 512
_MOST_REGISTERS = 256
_REGISTERS_A_UNIT = 8


class Target(NamedTuple):
    """An architecture, with its maker's figures for one card that has it."""

    card: str
    processors: int
    clock_ghz: float
    gbytes_per_s: float
    lanes: int
    """The threads' instructions that a processor issues in one cycle."""
    shared_kb: int
    most_warps: int
    enough_kb: int
    """In flight to each processor, to keep the memory busy: its bandwidth times its latency."""


TARGETS = {
    "sm_80": Target("A100 SXM 80 GB", 108, 1.41, 2039, 128, 164, 64, 32),
    "sm_86": Target("A40", 84, 1.74, 696, 128, 100, 48, 16),
    "sm_89": Target("L40S", 142, 2.52, 864, 128, 100, 48, 16),
    "sm_90": Target("H100 SXM", 132, 1.98, 3350, 128, 228, 64, 48),  # An H200 needs 48.
    "sm_100": Target("B200", 148, 1.96, 7700, 128, 228, 64, 64),
    "sm_120": Target("RTX 5090", 170, 2.41, 1792, 128, 100, 48, 16),
    "gfx90a": Target("half an MI250X", 110, 1.7, 1638, 64, 64, 32, 16),
    "gfx942": Target("MI300X", 304, 2.1, 5300, 64, 64, 32, 32),
}
_UNLISTED = Target("", 0, 0, 0, 0, shared_kb=0, most_warps=32, enough_kb=32)


@dataclass(frozen=True)
class Processor:
    architecture: str
    language: str
    room: Footprint
    """The most that one thread block may take."""

    @property
    def is_a_cpu(self) -> bool:
        return self.architecture == "host"

    @property
    def copies_asynchronously(self) -> bool:
        number = self.architecture.removeprefix("sm_")
        return self.language == "cuda" and int(number) >= _FIRST_WITH_A_RING

    @property
    def enough_in_flight(self) -> int:
        return self._target.enough_kb * KB

    def warps(self, threads: int) -> int:
        return math.ceil(threads / (64 if self.architecture.startswith("gfx9") else 32))

    def most_registers(self, threads: int) -> int:
        """What each thread can have, in a block of so many."""
        share = _REGISTERS_A_QUARTER // math.ceil(self.warps(threads) / _QUARTERS)
        return min(share - share % _REGISTERS_A_UNIT, _MOST_REGISTERS)

    def resident_blocks(self, block: Footprint, registers: int) -> int:
        registers += -registers % _REGISTERS_A_UNIT
        warps = min(_QUARTERS * (_REGISTERS_A_QUARTER // registers), self._target.most_warps)
        reserved = _reserved_bytes(self.architecture)
        shared_bytes = max(self._target.shared_kb * KB, self.room.shared_bytes + reserved)
        by_memory = shared_bytes // max(block.shared_bytes + reserved, 1)
        return max(min(warps // self.warps(block.threads), by_memory), 1)

    @property
    def _target(self) -> Target:
        return TARGETS.get(self.architecture, _UNLISTED)


def processor_of(target: str) -> Processor:
    """As the vendor's own language sees it."""
    room = Footprint(MOST_THREADS, TARGETS[target].shared_kb * KB - _reserved_bytes(target))
    return Processor(target, "cuda" if target.startswith("sm_") else "hip", room)


def _reserved_bytes(architecture: str) -> int:
    """NVIDIA's driver takes some shared memory for each block."""
    return KB if architecture.startswith("sm_") else 0
