"""The room that snapshots take once they leave the history, and the folder that takes them."""

import math
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from seisbench.case import Case
from seisbench.earth.model import Box
from seisbench.errors import InputError
from seisbench.planning.checkpoints import Checkpointing
from seisbench.planning.decomposition import LONGEST_TILE_UNASKED
from seisbench.planning.layout import PAGE, Layout

_BLOCK = 8  # the points along each of the two axes of a block of `backends/quantiser.h`
_WORD_BYTES = 4
# A source has up to 8 nodes along an axis, which may lie in two blocks.
_NODES_BEFORE, _EXACT_SHAPE = 3, (2 * _BLOCK, 2 * _BLOCK, 8)
# A thread takes longer to wake than a small grid takes to step, so small snapshots travel together.
_BYTES_A_CHUNK = 2**23
_FEWEST_CHUNKS = 8
_FEWEST_BUFFERS = 2  # one chunk is computed while another travels
_BUFFERS = 3  # the third evens out a disk whose speed varies

_IN_MEMORY = ("tmpfs", "ramfs", "devtmpfs")
_SHARED = ("nfs", "nfs4", "lustre", "gpfs", "beegfs", "ceph", "cifs", "smb3", "panfs", "wekafs")

LESS_SCRATCH = "give another --scratch, a higher --snapshot-every, or --compress with fewer bits"


def count_blocks(shape: Sequence[int]) -> int:
    """The blocks in which so many points are compressed."""
    first, second, *depth = shape
    return math.ceil(first / _BLOCK) * math.ceil(second / _BLOCK) * math.prod(depth)


def exact_box(source: Sequence[int], shape: Sequence[int]) -> Box:
    """The whole blocks round a source's cell, within a rank's own points. It may be empty.

    A source is so much stronger than its neighbours that its error would swamp theirs.
    """
    starts = [cell - _NODES_BEFORE for cell in source]
    starts[:2] = (start // _BLOCK * _BLOCK for start in starts[:2])
    axes = zip(starts, _EXACT_SHAPE, shape, strict=False)
    return tuple(range(max(start, 0), min(start + size, end)) for start, size, end in axes)


def words_of_blocks(layout: Layout, bits: int) -> int:
    return count_blocks(layout.shape) * _BLOCK**2 * bits // (8 * _WORD_BYTES)


def compressed_layout(layout: Layout, bits: int) -> Layout:
    """The blocks' words, and then the values of the exact box."""
    exact = math.ceil(
        math.prod(map(min, _EXACT_SHAPE, layout.shape)) * layout.itemsize / _WORD_BYTES
    )
    return Layout((words_of_blocks(layout, bits) + exact,), 0, _WORD_BYTES)


def sums_layout(layout: Layout) -> Layout:
    """Three numbers a block, in which the quantiser adds up its error. They are never 16-bit."""
    return Layout((3 * count_blocks(layout.shape),), 0, max(layout.itemsize, 4))


def bytes_on_disk(layout: Layout) -> int:
    """A grid goes as it lies in memory: the pages that hold its own x-planes."""
    planes = layout.shape[0] * layout.strides[0] * layout.itemsize
    return (math.ceil(planes / PAGE) + 1) * PAGE


def store_bytes(division: Checkpointing, layout: Layout, memos: int) -> int:
    """All of one rank's snapshots, once they have left the history."""
    stored = compressed_layout(layout, division.bits) if division.bits else layout
    return division.steps * memos * (bytes_on_disk(stored) if division.on_disk else stored.nbytes)


def compressed_bytes_held(
    division: Checkpointing, layout: Layout, memos: int, on_device: bool = False
) -> int:
    """What compression takes on a rank: all its snapshots, or those on their way to the disk."""
    if not division.bits:
        return 0
    snapshots = division.buffers * division.chunk if division.on_disk else division.steps
    grids = snapshots * memos - on_device * division.spilled
    return grids * compressed_layout(layout, division.bits).nbytes + sums_layout(layout).nbytes


def stream(
    case: Case, snapshots: int, spare: int, on_device: int | None, layout: Layout, memos: int
) -> Checkpointing:
    """Chunks that leave the history as they are made.

    If it can be, they keep within `spare` arrays, and within `on_device` of them on a device.
    """
    on_disk, room = case.snapshots == "disk", min(spare, on_device or spare) * layout.nbytes
    lengths = range(_best_chunk(case, snapshots, memos * layout.nbytes), 0, -1)
    for chunk, most in [*((length, _BUFFERS) for length in lengths), (1, _FEWEST_BUFFERS)]:
        buffers = min(most, math.ceil(snapshots / chunk)) if on_disk else 1
        division = Checkpointing(snapshots, chunk, 0, 0, buffers, on_disk, case.compress)
        held = division.arrays(0, memos) * layout.nbytes
        if (excess := held + compressed_bytes_held(division, layout, memos) - room) <= 0:
            return division
    if on_device and case.compress and not on_disk:
        spilled = math.ceil(excess / compressed_layout(layout, case.compress).nbytes)
        return replace(division, spilled=min(spilled, snapshots * memos - 1))
    return division


def _best_chunk(case: Case, snapshots: int, bytes_each: int) -> int:
    """A time tile cannot go beyond its chunk, so a chunk has the snapshots of whole tiles."""
    most = max(snapshots // _FEWEST_CHUNKS, 1)
    asked = (case.schedule or {}).get("time_tile")
    tile = asked if isinstance(asked, int) else LONGEST_TILE_UNASKED if case.device == "cpu" else 1
    unit = math.ceil(tile / case.snapshot_every)
    chunk = max(min(_BYTES_A_CHUNK // bytes_each, most) // unit, 1) * unit
    return min(chunk, snapshots if asked else most)


@dataclass(frozen=True)
class Scratch:
    """The folder for snapshots on disk, as one node sees it."""

    folder: Path
    file_system: str
    free_bytes: int

    @property
    def is_in_memory(self) -> bool:
        return self.file_system in _IN_MEMORY

    @property
    def is_shared(self) -> bool:
        """Whether all nodes draw on the same room."""
        return self.file_system in _SHARED


def find_scratch(given: str | None) -> Scratch:
    """The folder need not exist yet, but its parent must, or a slip would pick the wrong disk."""
    folder = Path(given or os.environ.get("TMPDIR") or "/tmp")
    try:
        existing = (folder if folder.exists() else folder.parent).resolve(strict=True)
        free = shutil.disk_usage(existing).free
        why = "" if existing.is_dir() else "not a folder"
    except OSError as error:
        why = str(error.strerror).lower()
    if why:
        raise InputError(
            f"{'--scratch' if given else '$TMPDIR'} {folder} cannot hold snapshots: {why}",
            "give --scratch a folder that every node has",
        )
    return Scratch(folder, _file_system(existing), free)


def _file_system(folder: Path) -> str:
    """Of mounts at the same place, the last one hides the others."""
    kinds = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    return next((kinds[place] for place in (folder, *folder.parents) if place in kinds), "unknown")
