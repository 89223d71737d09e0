"""One rank's device: which it is, its toolchain, and the account of what is copied."""

import ctypes
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, TypeVar

from seisbench.backend.device.aware import SWITCH, mpi_is_gpu_aware
from seisbench.backend.device.cards import Card, visible_cards
from seisbench.backend.device.marks import mark
from seisbench.backend.device.nvml import Sensors
from seisbench.backend.device.search import EMULATED, first_card, runtime_source, working_toolchain
from seisbench.backend.device.toolchains import HOST
from seisbench.case import Case
from seisbench.errors import CannotRunError, InputError
from seisbench.record import Transfer
from seisbench.runtime.toolchain import load_library
from seisbench.runtime.world import World, mpi_library
from seisbench.values import byte_count

T = TypeVar("T")
Way = Literal["to_device", "to_host"]

MEMORY_LIMIT = "SEISBENCH_DEVICE_MEMORY"
_SHORTEST_METERED_S = 0.5  # the energy counter moves about ten times a second
_USABLE_SHARE = 0.9  # kernels, their stacks and MPI take some too


class Device:
    """Collective to make. From then on, this process's kernels go to it."""

    def __init__(self, case: Case, world: World) -> None:
        self._world = world
        first = _on_every_rank(world, lambda: first_card(case.device or "gpu"))
        self.offloader, self.toolchain = world.from_root(
            lambda: working_toolchain(first, case.compiler, case.cflags)
        )
        self.library = load_library(world, self.toolchain, runtime_source(), {}, "device control")
        _declare(self.library)
        local_rank = world.node.rank
        self.number = _on_every_rank(world, lambda: self._choose(local_rank))
        cards = (EMULATED,) if first is EMULATED else visible_cards()
        self.card: Card = cards[self.number % len(cards)]
        self.sensors = Sensors(self.card)

        # One entry stands for all the cards of these, so the number must tell them apart.
        own = (self.card.identity, self.number * (self.card.vendor in ("intel", HOST)))
        on_node = world.node.allgather(own)
        self.sharers = on_node.count(own)
        self.is_first_sharer = on_node.index(own) == local_rank
        self.stages_halos = bool(world.comm) and not all(
            world.allgather(mpi_is_gpu_aware(self.card.vendor))
        )
        self._copies: list[Transfer] = []
        self._staged: dict[tuple[str, Way], Transfer] = {}
        self.bytes_held = 0
        self.kernels: dict[str, dict[str, int]] = {}
        """Registers and spills of those last run."""
        self.warnings = list(filter(None, self._warnings(max(world.allgather(self.sharers)))))

    def room_bytes(self) -> int | None:
        """What the arrays of each rank may take, if that is known. Collective."""
        memory = self.sensors.memory()
        free = memory[1] if memory else self.card.memory_bytes
        limits = [free and int(_USABLE_SHARE * free), _memory_limit()]
        own = [limit // self.sharers for limit in limits if limit is not None]
        return min((room for each in self._world.allgather(own) for room in each), default=None)

    @contextmanager
    def copying(self, field: str, way: Way, nbytes: int) -> Iterator[None]:
        start = time.perf_counter()
        with mark(f"{field} {way}"):
            yield
        self.count(field, way, nbytes, time.perf_counter() - start)

    def count(self, field: str, way: Way, nbytes: int, seconds: float) -> None:
        rank = self._world.rank
        self._copies.append(
            Transfer(field=field, direction=way, bytes=nbytes, seconds=seconds, rank=rank)
        )

    def count_staged(self, field: str, way: Way, nbytes: int, seconds: float) -> None:
        """These come at every step, so they are added up."""
        before = self._staged.get((field, way))
        self._staged[field, way] = Transfer(
            field=field,
            direction=way,
            bytes=nbytes + (before.bytes if before else 0),
            seconds=seconds + (before.seconds if before else 0),
            rank=self._world.rank,
            in_time_loop=True,
        )

    @property
    def transfers(self) -> list[Transfer]:
        return [*self._copies, *self._staged.values()]

    def _choose(self, local_rank: int) -> int:
        """Slurm may show a rank all of its node's cards, or only its own."""
        count = self.library.device_count()
        if count > 0:
            self.library.device_choose(local_rank % count)
        if not self.library.device_works():
            raise CannotRunError(
                f"{self.offloader} runs no kernel on this rank's GPU; give every rank the same "
                "kind of GPU, and run seisbench doctor on its node"
            )
        return int(local_rank % count)

    def _warnings(self, sharers: int) -> Iterator[str | None]:
        yield self.sensors.trouble
        if self.card is EMULATED:
            yield "the GPU is emulated on the host, so this checks the code and is no GPU's speed"
        elif sharers > 1:
            yield f"{sharers} ranks share one GPU, so this is not its speed; start one rank a GPU"
        if self.stages_halos:
            cause = (
                f"{SWITCH} is 0" if os.environ.get(SWITCH) else f"{mpi_library()} is not GPU-aware"
            )
            yield f"{cause}, so halos go through the host; for speed, use a GPU-aware MPI"


@dataclass
class Draw:
    watts: float | None = None
    """This rank's share: a card's whole draw for the first rank on it, and 0 for the others."""


@contextmanager
def drawing(device: Device | None) -> Iterator[Draw]:
    """The mean power is known once the block has ended, if NVML can tell."""
    draw = Draw()
    before, start = device and device.sensors.energy_j(), time.perf_counter()
    yield draw
    after, seconds = device and device.sensors.energy_j(), time.perf_counter() - start
    if device and before and after and seconds >= _SHORTEST_METERED_S:
        draw.watts = (after - before) / seconds * device.is_first_sharer


def _on_every_rank(world: World, work: Callable[[], T]) -> T:
    """If it fails on one rank, all raise that rank's error."""
    results, failure = [], None
    try:
        results.append(work())
    except CannotRunError as error:
        failure = str(error)
    failures = world.allgather(failure)
    for rank, message in enumerate(failures):
        if message:
            raise CannotRunError(message if all(failures) else f"rank {rank}: {message}")
    return results[0]


def _memory_limit() -> int | None:
    try:
        return byte_count(os.environ[MEMORY_LIMIT]) if os.environ.get(MEMORY_LIMIT) else None
    except ValueError as error:
        raise InputError(f"{MEMORY_LIMIT} {error}") from None


def _declare(library: ctypes.CDLL) -> None:
    address, size = ctypes.c_void_p, ctypes.c_size_t
    library.device_allocate.argtypes, library.device_allocate.restype = (size,), address
    library.device_free.argtypes = (address,)
    for name in ("device_upload", "device_download", "device_fill"):
        getattr(library, name).argtypes = (address, address, size)
