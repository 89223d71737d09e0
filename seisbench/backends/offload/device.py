"""One rank's device: which it is, its toolchain, and what the record says of it."""

import ctypes
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from seisbench.backends.offload.aware import SWITCH, mpi_is_gpu_aware
from seisbench.backends.offload.cards import Card, visible_cards
from seisbench.backends.offload.devito_target import OffloadTarget
from seisbench.backends.offload.ledger import Ledger
from seisbench.backends.offload.nvml import Sensors
from seisbench.backends.offload.search import (
    EMULATED,
    first_card,
    runtime_source,
    working_toolchain,
)
from seisbench.backends.offload.toolchains import HOST
from seisbench.backends.protocol import Draw, RoofBench
from seisbench.case import Case
from seisbench.errors import CannotRunError, InputError
from seisbench.planning.offers import device_for
from seisbench.planning.plan import Plan
from seisbench.record import Gpu, Metrics, Transfers
from seisbench.runtime.cores import Placement
from seisbench.runtime.team import Team
from seisbench.runtime.toolchain import c_source, load_library
from seisbench.runtime.world import World, mpi_library
from seisbench.values import byte_count

T = TypeVar("T")

MEMORY_LIMIT = "SEISBENCH_DEVICE_MEMORY"
_SHORTEST_METERED_S = 0.5  # the energy counter moves about ten times a second
_USABLE_SHARE = 0.9  # kernels, their stacks and MPI take some too
_ROOF_BYTES = 2**31
_ROOF_TASKS = 2**22


class OffloadDevice:
    """A `Device`. Making one is collective; from then on, this process's kernels go to it."""

    def __init__(self, case: Case, job: World, placement: Placement) -> None:
        self._job, self.kind = job, device_for(case)
        first = _on_every_rank(job, lambda: first_card(self.kind))
        self.offloader, self.toolchain = job.from_root(
            lambda: working_toolchain(first, case.compiler, case.cflags, case.backend)
        )
        self.library = load_library(job, self.toolchain, runtime_source(), {}, "device control")
        _declare(self.library)
        local_rank = job.node.rank
        self.number = _on_every_rank(job, lambda: self._choose(local_rank))
        cards = (EMULATED,) if first is EMULATED else visible_cards()
        self.card: Card = cards[self.number % len(cards)]
        self.name, self.sensors = self.card.name, Sensors(self.card)
        self.has_own_meter = self.card is not EMULATED
        # Emulated kernels run on the host's threads, which must be those of their own OpenMP.
        self.team = Team(
            job, placement, self.toolchain.command if first is EMULATED else None, None
        )

        # One entry stands for all the cards of these, so the number must tell them apart.
        own = (self.card.identity, self.number * (self.card.vendor in ("intel", HOST)))
        on_node = job.node.allgather(own)
        self._sharers, self._is_first_sharer = on_node.count(own), on_node.index(own) == local_rank
        self.sharers: int | None = self._sharers
        self.room_bytes = self._room()
        self.stages_halos = bool(job.comm) and not all(
            job.allgather(mpi_is_gpu_aware(self.card.vendor))
        )
        self.ledger = Ledger(job.rank)
        self.kernels: dict[str, dict[str, int]] = {}
        """The registers and spills of the kernels that were last installed."""
        self.own_warnings = list(filter(None, self._warnings(max(job.allgather(self._sharers)))))
        self.warnings = [*self.team.warnings, *self.own_warnings]

    @contextmanager
    def drawing(self) -> Iterator[Draw]:
        """The first rank on a card gets its whole draw, and the others 0."""
        draw = Draw()
        before, start = self.sensors.energy_j(), time.perf_counter()
        yield draw
        after, seconds = self.sensors.energy_j(), time.perf_counter() - start
        if before and after and seconds >= _SHORTEST_METERED_S:
            draw.watts = (after - before) / seconds * self._is_first_sharer

    def description(self, metrics: Metrics) -> Gpu:
        memory = self.sensors.memory()
        used = memory[0] if memory else self.ledger.bytes_held * self._sharers
        energy_j = None
        if self.has_own_meter and metrics.energy_nj_per_point and metrics.points and metrics.steps:
            energy_j = metrics.energy_nj_per_point * metrics.points * metrics.steps / 1e9
        return Gpu(
            name=self.card.name,
            architecture=self.card.architecture,
            driver=self.sensors.driver(),
            toolchain=str(self.offloader),
            memory_used_bytes=max(self._job.allgather(used)),
            energy_j=energy_j,
            kernels=self.kernels,
        )

    def transfers(self, want_each: bool) -> Transfers:
        return self.ledger.of_all_ranks(self._job, want_each)

    def roof_bench(self) -> RoofBench:
        sizes = () if self.card is EMULATED else (_ROOF_BYTES, _ROOF_TASKS)
        preamble = c_source("backends.offload", "offload.h")
        return RoofBench(preamble, self.library.device_allocate, self.library.device_free, *sizes)

    def devito_target(self, plan: Plan) -> OffloadTarget:
        return OffloadTarget(plan, self)

    def _room(self) -> int | None:
        memory = self.sensors.memory()
        free = memory[1] if memory else self.card.memory_bytes
        limits = [free and int(_USABLE_SHARE * free), _memory_limit()]
        own = [limit // self._sharers for limit in limits if limit is not None]
        return min((room for each in self._job.allgather(own) for room in each), default=None)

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
