"""A gradient's history on its way to the disk or through the quantiser, and back."""

import math
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from seisbench.compiler.arrays import ArrayRole, GridArray
from seisbench.errors import SeisbenchError
from seisbench.planning.checkpoints import Checkpointing
from seisbench.planning.layout import PAGE, Layout
from seisbench.planning.snapshots import (
    bytes_on_disk,
    find_scratch,
    store_bytes,
)
from seisbench.record import Snapshots
from seisbench.runtime.buffers import Ferry, Pairs, Staged
from seisbench.runtime.phases import add_to
from seisbench.runtime.scratch_file import ScratchFile
from seisbench.workloads.solver.compression import WORD, Norms
from seisbench.workloads.solver.propagator import Propagator

Traffic = dict[str, float]
"""One rank's seconds, by their names in the record, and the norms behind compression's error."""

_TIMERS = ("write_s", "read_s", "compress_s", "decompress_s", "wait_s")
_BETWEEN_STEPS = ("compress_s", "decompress_s", "wait_s", "copy_s")


class DiskStream:
    """The history is a ring of buffers, and chunk n has buffer n modulo their number.

    Kernels write into the very pages that the disk then takes. One thread does the I/O while the
    steps go on, in the order in which it was asked for. It calls neither MPI nor a device.
    """

    def __init__(
        self, propagator: Propagator, division: Checkpointing, layout: Layout, dtype: DTypeLike
    ) -> None:
        """Collective."""
        self._memory, self._division, self._layout = propagator.memory, division, layout
        self._clock = propagator.loops.clock
        self._memos = len(propagator.graph.arrays_of(ArrayRole.MEMO))
        with propagator.team.threads():
            self._staged = [
                self._memory.allocate_staged(layout, dtype)
                for _ in range(division.buffers * division.chunk * self._memos)
            ]
        self.history = [each.grid for each in self._staged]
        self._grid_bytes = bytes_on_disk(layout)
        self.file = _open_together(propagator, division.steps * self._memos * self._grid_bytes)
        self._disk = propagator.team.pool(1, "snapshots")
        self._jobs: list[list[Future[Traffic]]] = [[] for _ in range(division.buffers)]
        self._ferries = [self._memory.ferry("snapshots") for _ in range(division.buffers)]
        self._leaving: int | None = None
        """A chunk that is on its way to the host, and that the disk has not yet been given."""
        self._fetched_from = division.chunks
        self._traffic: Traffic = {}

    def start(self) -> None:
        """Get ready for a gradient, even if the one before was cut short."""
        for jobs in self._jobs:
            wait(jobs)
            jobs.clear()
        self._leaving, self._fetched_from, self._traffic = None, self._division.chunks, {}

    def place(self, chunk: int) -> int:
        """Where a chunk's first snapshot lies in the history."""
        return chunk % self._division.buffers * self._division.chunk

    def make_room(self, chunk: int) -> None:
        """Wait until the chunk's buffer is free to be recorded into."""
        self._wait_for([chunk])

    def put(self, chunk: int) -> None:
        """Send off a chunk that has been recorded.

        Where its copy lags, the disk gets it one chunk later, so that the device has steps in hand.
        """
        with self._clock.timing(self._traffic, "copy_s"):
            self._ferry_of(chunk).send(self._pairs(chunk))
            self._write_leaving()
            self._leaving = chunk
            if not self._ferry_of(chunk).lags:
                self._write_leaving()

    def flush(self) -> None:
        """Wait for the last writes, so that they do not overlap work that is not timed."""
        with self._clock.timing(self._traffic, "copy_s"):
            self._write_leaving()
        self._wait_for(range(self._division.buffers))

    def get(self, chunk: int) -> None:
        """Wait for a chunk, and start to fetch earlier ones into the buffers of later ones."""
        with self._clock.timing(self._traffic, "copy_s"):
            self._ferry_of(chunk + 1).release()
            while self._fetched_from > max(chunk - self._division.buffers + 1, 0):
                self._fetched_from -= 1
                self._ferry_of(self._fetched_from).wait()
                self._transfer(self._fetched_from, "read_s", self.file.read)
        self._wait_for([chunk])
        with self._clock.timing(self._traffic, "copy_s"):
            self._ferry_of(chunk).fetch(self._pairs(chunk))

    def held_up_s(self) -> float:
        """For how long it has held up this gradient's steps. The clock must have been settled."""
        return sum(self._traffic.get(timer, 0.0) for timer in _BETWEEN_STEPS)

    def traffic(self) -> Traffic:
        """Call it once a gradient, when every chunk has come back."""
        for ferry in self._ferries:
            ferry.wait()
        return self._traffic

    def close(self) -> None:
        self._disk.shutdown(cancel_futures=True)
        self.file.close()

    def buffer(self, chunk: int) -> list[Staged]:
        """The grids that hold a chunk. The last chunk may have fewer than the others."""
        first = self.place(chunk) * self._memos
        return self._staged[first : first + len(self._division.snapshots_of(chunk)) * self._memos]

    def _transfer(self, chunk: int, timer: str, move: Callable[..., None]) -> None:
        arrays = [self._own_pages(each) for each in self.buffer(chunk)]
        offset = chunk * self._division.chunk * self._memos * self._grid_bytes

        def timed() -> Traffic:
            start = time.perf_counter()
            move(arrays, offset)
            return {timer: time.perf_counter() - start}

        self._jobs_of(chunk).append(self._disk.submit(timed))

    def _write_leaving(self) -> None:
        chunk, self._leaving = self._leaving, None
        if chunk is not None:
            self._ferry_of(chunk).wait()
            self._transfer(chunk, "write_s", self.file.write)

    def _wait_for(self, chunks: Iterable[int]) -> None:
        with self._clock.timing(self._traffic, "wait_s"):
            for jobs in map(self._jobs_of, chunks):
                for job in jobs:
                    add_to(self._traffic, job.result())
                jobs.clear()

    def _pairs(self, chunk: int) -> Pairs:
        return [(each.grid, each.grid) for each in self.buffer(chunk)]

    def _ferry_of(self, chunk: int) -> Ferry:
        return self._ferries[chunk % self._division.buffers]

    def _jobs_of(self, chunk: int) -> list[Future[Traffic]]:
        return self._jobs[chunk % self._division.buffers]

    def _own_pages(self, staged: Staged) -> NDArray[np.uint8]:
        """The whole pages that hold a grid's own planes.

        They hold some halo too. That does no harm, as a chunk returns to the buffer that it left.
        """
        address = staged.grid[self._layout.owned[0]].ctypes.data
        start = address // PAGE * PAGE - staged.room.ctypes.data
        return staged.room[start : start + self._grid_bytes]


class _Route(NamedTuple):
    """Where one grid of a chunk goes."""

    grid: NDArray[Any]
    packed: NDArray[Any]
    ferry: Ferry | None = None
    """That of `packed`, if any grid passes through there."""
    trip: Pairs = ()
    """Empty for a grid that stays."""


class CompressedStream:
    """The history is one chunk, which is compressed once it has been recorded.

    Compressed grids go to the disk, or stay where the kernels run. The earliest ones, for which a
    device may have no room, go on to the host, through the places of the first few that stay.
    """

    def __init__(self, propagator: Propagator, division: Checkpointing) -> None:
        """Collective."""
        assert propagator.quantiser
        self._quantiser, self._division = propagator.quantiser, division
        self._memory = memory = propagator.memory
        self._clock = propagator.loops.clock
        self._memos = memos = len(propagator.graph.arrays_of(ArrayRole.MEMO))
        recorded = propagator.graph.arrays_of(ArrayRole.MEMO) * division.chunk
        self.history = [*map(propagator.new_grid, recorded)]
        layout = self._quantiser.layout
        kept = 0 if division.on_disk else division.steps * memos - division.spilled
        with propagator.team.threads():
            self._kept = [memory.allocate(layout, WORD) for _ in range(kept)]
            self._spilled = [
                memory.spill(layout, WORD, "snapshots") for _ in range(division.spilled)
            ]
        # With places for two chunks, one travels while the other is compressed.
        passed_through = min(2 * len(recorded), kept, division.spilled)
        self._ferries = [memory.ferry("snapshots") for _ in range(passed_through)]
        self._disk = DiskStream(propagator, division, layout, WORD) if division.on_disk else None
        self.file = self._disk.file if self._disk else None
        self._traffic: Traffic = {}

    def start(self) -> None:
        self._traffic = {}
        self._quantiser.forget()
        for grid in self.history:  # the last gradient's errors may lie where no stage writes
            self._memory.zero(grid)
        if self._disk:
            self._disk.start()

    def place(self, chunk: int) -> int:
        return 0

    def make_room(self, chunk: int) -> None:
        """The disk has until the chunk is put."""

    def put(self, chunk: int) -> None:
        if self._disk:
            self._disk.make_room(chunk)
        for grid, packed, ferry, trip in self._routes(chunk):
            if ferry:
                with self._clock.timing(self._traffic, "copy_s"):
                    ferry.claim()
            with self._clock.timing(self._traffic, "compress_s"):
                self._quantiser.compress(grid, packed)
            if ferry and trip:
                with self._clock.timing(self._traffic, "copy_s"):
                    ferry.send(trip)
        if self._disk:
            self._disk.put(chunk)

    def flush(self) -> None:
        if self._disk:
            self._disk.flush()

    def get(self, chunk: int) -> None:
        if self._disk:
            self._disk.get(chunk)
        for grid, packed, ferry, trip in reversed(self._routes(chunk)):
            if ferry and trip:
                with self._clock.timing(self._traffic, "copy_s"):
                    ferry.fetch(trip)
            with self._clock.timing(self._traffic, "decompress_s"):
                self._quantiser.decompress(grid, packed)
            if ferry:
                ferry.release()

    def held_up_s(self) -> float:
        return sum(self._traffic.values()) + (self._disk.held_up_s() if self._disk else 0)

    def traffic(self) -> Traffic:
        for ferry in self._ferries:
            ferry.wait()
        on_disk = self._disk.traffic() if self._disk else {}
        return self._traffic | on_disk | self._quantiser.norms()._asdict()

    def close(self) -> None:
        if self._disk:
            self._disk.close()

    def _routes(self, chunk: int) -> list[_Route]:
        if self._disk:
            pairs = zip(self.history, self._disk.buffer(chunk), strict=False)
            return [_Route(grid, staged.grid) for grid, staged in pairs]
        snapshots = self._division.snapshots_of(chunk)
        numbers = range(snapshots.start * self._memos, snapshots.stop * self._memos)
        return [*map(self._route, self.history, numbers)]

    def _route(self, grid: NDArray[Any], number: int) -> _Route:
        place, ferries = number - len(self._spilled), self._ferries
        if place >= len(ferries):
            return _Route(grid, self._kept[place])
        packed, ferry = self._kept[place % len(ferries)], ferries[place % len(ferries)]
        return _Route(grid, packed, ferry, [(self._spilled[number], packed)] if place < 0 else ())


Stream = DiskStream | CompressedStream


def open_stream(propagator: Propagator, division: Checkpointing) -> Stream | None:
    """None where the snapshots never leave the history. Collective."""
    if division.bits:
        return CompressedStream(propagator, division)
    if division.on_disk:
        storage = GridArray(ArrayRole.MEMO, "").storage(propagator.plan.case.dtype)
        return DiskStream(propagator, division, propagator.domain.layout, storage)
    return None


def _open_together(propagator: Propagator, nbytes: int) -> ScratchFile:
    """Open each rank's scratch file. If any rank fails, all raise its error."""
    with ExitStack() as unless_all_succeed:
        failure = None
        try:
            file = ScratchFile(find_scratch(propagator.plan.case.scratch), nbytes)
            unless_all_succeed.callback(file.close)
        except SeisbenchError as error:
            failure = error
        propagator.world.raise_first(failure)
        unless_all_succeed.pop_all()
    return file


def summarise_snapshots(
    propagator: Propagator,
    division: Checkpointing,
    stream: Stream | None,
    traffic: Traffic,
    bytes_held: int,
) -> Snapshots:
    """What the record says of the snapshots, from each rank's traffic and bytes. Collective."""
    plan, world = propagator.plan, propagator.world
    memos, layout = len(propagator.graph.arrays_of(ArrayRole.MEMO)), propagator.domain.layout
    stored = sum(world.allgather(store_bytes(division, layout, memos) if stream else bytes_held))
    by_rank = world.allgather(traffic)
    facts: dict[str, Any] = {name: max(own.get(name, 0.0) for own in by_rank) for name in _TIMERS}
    facts["place"] = "checkpoints" if division.checkpoints else "memory"
    if division.bits:
        values, errors = (math.hypot(*(own[name] for own in by_rank)) for name in Norms._fields)
        error = errors / values if values else 0.0
        facts["compression_error"] = error if math.isfinite(error) else None
    if stream and stream.file:
        scratches, direct = zip(
            *world.allgather((stream.file.scratch, stream.file.is_direct)), strict=True
        )
        facts |= {
            "place": "disk",
            "folder": str(scratches[0].folder),
            "file_system": scratches[0].file_system,
            "reaches_disk": not any(each.is_in_memory for each in scratches),
            "direct_io": all(direct),
        }
        for way in ("write", "read"):
            seconds = facts[f"{way}_s"]
            facts[f"{way}_gbytes_per_s"] = stored / seconds / 1e9 if seconds else None
    return Snapshots(
        every=plan.case.snapshot_every,
        count=division.steps,
        raw_bytes=division.steps * memos * plan.points * layout.itemsize,
        stored_bytes=stored,
        bits=division.bits,
        **facts,
    )
