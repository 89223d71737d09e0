"""A gradient's history on its way to the disk or through the quantiser, and back."""

import math
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from contextlib import ExitStack
from typing import Any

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
from seisbench.record import Snapshots, Way
from seisbench.runtime.buffers import Staged
from seisbench.runtime.phases import add_to
from seisbench.runtime.scratch_file import ScratchFile
from seisbench.workloads.solver.compression import WORD, Norms
from seisbench.workloads.solver.propagator import Propagator, Timers

Traffic = dict[str, float]
"""One rank's seconds, by their names in the record, and the norms behind compression's error."""

_TIMERS = ("write_s", "read_s", "compress_s", "decompress_s", "wait_s")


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
        self._fetched_from = division.chunks
        self._traffic: Traffic = {}

    def start(self) -> None:
        """Get ready for a gradient, even if the one before was cut short."""
        for jobs in self._jobs:
            wait(jobs)
            jobs.clear()
        self._fetched_from, self._traffic = self._division.chunks, {}

    def place(self, chunk: int) -> int:
        """Where a chunk's first snapshot lies in the history."""
        return chunk % self._division.buffers * self._division.chunk

    def make_room(self, chunk: int) -> Timers:
        """Wait until the chunk's buffer is free to be recorded into."""
        return self._wait_for([chunk])

    def put(self, chunk: int) -> Timers:
        """Send off a chunk that has been recorded."""
        start = time.perf_counter()
        self._stage(chunk, "to_host")
        self._transfer(chunk, "write_s", self.file.write)
        return {"snapshots": time.perf_counter() - start}

    def flush(self) -> Timers:
        """Wait for the last writes, so that they do not overlap work that is not timed."""
        return self._wait_for(range(self._division.buffers))

    def get(self, chunk: int) -> Timers:
        """Wait for a chunk, and start to fetch earlier ones into the buffers of later ones."""
        start = time.perf_counter()
        while self._fetched_from > max(chunk - self._division.buffers + 1, 0):
            self._fetched_from -= 1
            self._transfer(self._fetched_from, "read_s", self.file.read)
        self._wait_for([chunk])
        self._stage(chunk, "to_device")
        return {"snapshots": time.perf_counter() - start}

    def traffic(self) -> Traffic:
        """Call it once a gradient, when every chunk has come back."""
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

    def _wait_for(self, chunks: Iterable[int]) -> Timers:
        start = time.perf_counter()
        for jobs in map(self._jobs_of, chunks):
            for job in jobs:
                add_to(self._traffic, job.result())
            jobs.clear()
        seconds = time.perf_counter() - start
        add_to(self._traffic, {"wait_s": seconds})
        return {"snapshots": seconds}

    def _stage(self, chunk: int, way: Way) -> None:
        for each in self.buffer(chunk):
            self._memory.stage("snapshots", way, each.grid)

    def _jobs_of(self, chunk: int) -> list[Future[Traffic]]:
        return self._jobs[chunk % self._division.buffers]

    def _own_pages(self, staged: Staged) -> NDArray[np.uint8]:
        """The whole pages that hold a grid's own planes.

        They hold some halo too. That does no harm, as a chunk returns to the buffer that it left.
        """
        address = staged.grid[self._layout.owned[0]].ctypes.data
        start = address // PAGE * PAGE - staged.room.ctypes.data
        return staged.room[start : start + self._grid_bytes]


class CompressedStream:
    """The history is one chunk, which is compressed once it has been recorded.

    Compressed grids go to the disk, or stay where the kernels run. The earliest ones, for which a
    device may have no room, pass through the place of the first that stays, on to the host.
    """

    def __init__(self, propagator: Propagator, division: Checkpointing) -> None:
        """Collective."""
        assert propagator.quantiser
        self._quantiser, self._division = propagator.quantiser, division
        self._memory = memory = propagator.memory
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

    def make_room(self, chunk: int) -> Timers:
        """The disk has until the chunk is put."""
        return {}

    def put(self, chunk: int) -> Timers:
        start = time.perf_counter()
        if self._disk:
            self._disk.make_room(chunk)
        for grid, packed, spilled in self._places(chunk):
            self._timed("compress_s", self._quantiser.compress, grid, packed)
            if spilled is not None:
                self._memory.copy(spilled, packed)
        if self._disk:
            self._disk.put(chunk)
        return {"snapshots": time.perf_counter() - start}

    def flush(self) -> Timers:
        return self._disk.flush() if self._disk else {}

    def get(self, chunk: int) -> Timers:
        start = time.perf_counter()
        if self._disk:
            self._disk.get(chunk)
        for grid, packed, spilled in reversed(self._places(chunk)):
            if spilled is not None:
                self._memory.copy(packed, spilled)
            self._timed("decompress_s", self._quantiser.decompress, grid, packed)
        return {"snapshots": time.perf_counter() - start}

    def traffic(self) -> Traffic:
        on_disk = self._disk.traffic() if self._disk else {}
        return self._traffic | on_disk | self._quantiser.norms()._asdict()

    def close(self) -> None:
        if self._disk:
            self._disk.close()

    def _places(self, chunk: int) -> list[tuple[NDArray[Any], NDArray[Any], NDArray[Any] | None]]:
        """Each grid of a chunk, with its compressed form, and any place of that on the host."""
        if self._disk:
            pairs = zip(self.history, self._disk.buffer(chunk), strict=False)
            return [(grid, staged.grid, None) for grid, staged in pairs]
        snapshots, spilled = self._division.snapshots_of(chunk), self._division.spilled
        numbers = range(snapshots.start * self._memos, snapshots.stop * self._memos)
        return [
            (grid, self._kept[max(n - spilled, 0)], self._spilled[n] if n < spilled else None)
            for grid, n in zip(self.history, numbers, strict=False)
        ]

    def _timed(self, timer: str, work: Callable[..., None], *arrays: NDArray[Any]) -> None:
        start = time.perf_counter()
        work(*arrays)
        add_to(self._traffic, {timer: time.perf_counter() - start})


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
