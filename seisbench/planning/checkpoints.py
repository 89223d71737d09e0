"""Dividing a gradient's spare memory between checkpoints and stored history."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

_STEPS_A_COPY = 25  # a checkpoint crosses PCIe in about the time of this many steps on a card
_MOST_SWEEPS_TRIED = 16


@dataclass(frozen=True)
class Checkpointing:
    """Time is cut into chunks. One chunk's history is held; the others are recomputed or fetched.

    A step here is one that has a snapshot, together with the plain time steps that follow it.
    """

    steps: int
    chunk: int
    """Steps a chunk; all of them when the whole history fits."""
    checkpoints: int
    on_host: int = 0
    """Those of the checkpoints for which a device has no room."""
    buffers: int = 1
    """The chunks in the ring that feeds the disk."""
    on_disk: bool = False
    bits: int | None = None
    """What a value is compressed to."""
    spilled: int = 0
    """Those of the compressed grids for which a device has no room."""

    @property
    def is_streamed(self) -> bool:
        """Whether each chunk leaves the history once it is made, and is fetched back."""
        return self.on_disk or bool(self.bits)

    @property
    def chunks(self) -> int:
        return math.ceil(self.steps / self.chunk)

    @property
    def sweeps(self) -> int:
        """The most times that any step is recomputed."""
        if self.chunks == 1 or self.is_streamed:
            return 0
        slots, most = self.checkpoints, 1
        while math.comb(slots + most, slots) < self.chunks:
            most *= 2
        return bisect_left(range(most), self.chunks, 1, key=lambda n: math.comb(slots + n, slots))

    @property
    def recompute_factor(self) -> float:
        """Forward steps / steps, under the optimal binomial schedule (Griewank and Walther)."""
        slots, sweeps = self.checkpoints, self.sweeps
        return 1 + sweeps - math.comb(slots + sweeps, slots + 1) / self.chunks

    @property
    def host_copies(self) -> int:
        """The most times that a checkpoint goes to the host or comes back.

        The host takes the places that are used least: the bottom of the schedule's stack. The
        count is exact where one more chunk would need another sweep.
        """
        if not self.on_host:
            return 0
        places, sweeps = self.on_host, self.sweeps
        writes = math.comb(sweeps + places - 1, sweeps)
        reads = math.comb(sweeps + places, sweeps) - 1
        return min(writes, self.chunks - 1) + min(reads, self.chunks - 1)

    @property
    def cost(self) -> float:
        """The time of its forward steps and its copies, over that of one forward pass."""
        return self.recompute_factor + _STEPS_A_COPY * self.host_copies / self.steps

    def snapshots_of(self, chunk: int) -> range:
        return range(self.steps)[chunk * self.chunk : (chunk + 1) * self.chunk]

    def arrays(self, state: int, memos: int) -> int:
        """Those of full size. Where snapshots are compressed, the ring holds them in that form."""
        return self.checkpoints * state + (1 if self.bits else self.buffers) * self.chunk * memos

    def arrays_on_device(self, state: int, memos: int) -> int:
        return self.arrays(state, memos) - self.on_host * state


def divide(steps: int, spare: int, state: int, memos: int) -> Checkpointing:
    """The least recomputation with `spare` arrays, which must hold one checkpoint and one step.

    A checkpoint takes `state` arrays, and a step of history `memos`.
    """
    if spare >= steps * memos:
        return Checkpointing(steps, steps, 0)
    return _least_recomputation(steps, spare, state, memos)


def divide_frugally(steps: int, spare: int, state: int, memos: int) -> Checkpointing:
    """The fewest arrays with which no step is recomputed twice, if `spare` holds so many."""
    if steps == 1:
        return Checkpointing(1, 1, 0)
    chunk = min(max(round(math.sqrt(steps * state / memos)), 1), steps - 1)
    frugal = Checkpointing(steps, chunk, math.ceil(steps / chunk) - 1)
    if frugal.arrays(state, memos) <= spare:
        return frugal
    return _least_recomputation(steps, spare, state, memos)


def _least_recomputation(steps: int, spare: int, state: int, memos: int) -> Checkpointing:
    options = [
        Checkpointing(steps, n, min((spare - n * memos) // state, math.ceil(steps / n) - 1))
        for n in _chunk_lengths(steps, (spare - state) // memos)
    ]
    return min(options, key=lambda option: option.recompute_factor)


def divide_with_host(
    steps: int,
    spare: int,
    on_device: int,
    state: int,
    memos: int,
    every: int = 1,
    hides_copies: bool = False,
) -> Checkpointing:
    """As `divide`, where only `on_device` of the arrays fit on the device: at least one step.

    Checkpoints go to the host where a step would be recomputed twice, and the copies cost less.
    `every` is the time steps that each of `steps` stands for. With `hides_copies`, a chunk's steps
    go on while a checkpoint travels, if the device has a place for it to pass through.
    """

    def cost(option: Checkpointing) -> float:
        passes_through = hides_copies and option.on_host < option.checkpoints
        hidden = min(option.chunk * every, _STEPS_A_COPY - 1) * passes_through
        # Recomputing takes `every` times as long as `cost` counts, and copying does not.
        recomputing = (every - 1) * option.recompute_factor
        return option.cost + recomputing - hidden * option.host_copies / steps

    on_device = min(on_device, spare)
    options = []
    if on_device >= min(state + memos, steps * memos):
        options.append(divide(steps, on_device, state, memos))
        if options[0].sweeps <= 1:
            return options[0]
    options += _spilling(steps, spare, on_device, state, memos)
    return min(options, key=cost)


def _spilling(
    steps: int, spare: int, on_device: int, state: int, memos: int
) -> Iterator[Checkpointing]:
    for n in _chunk_lengths(steps, min(on_device, spare - state) // memos):
        chunks = math.ceil(steps / n)
        fitting, most = ((arrays - n * memos) // state for arrays in (on_device, spare))
        for sweeps in range(1, _MOST_SWEEPS_TRIED + 1):
            count = min(_fewest_checkpoints(chunks, sweeps), most)
            if count > fitting:
                yield Checkpointing(steps, n, count, count - fitting)


def _fewest_checkpoints(chunks: int, sweeps: int) -> int:
    return bisect_left(range(chunks), chunks, key=lambda count: math.comb(count + sweeps, sweeps))


def _chunk_lengths(steps: int, longest: int) -> list[int]:
    longest = min(longest, steps - 1)
    return sorted({1, *range(longest, 0, -max(1, longest // 64))})
