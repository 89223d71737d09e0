"""Dividing a gradient's spare memory between checkpoints and stored history."""

import math
from bisect import bisect_left
from dataclasses import dataclass


@dataclass(frozen=True)
class Checkpointing:
    """Time is cut into chunks. One chunk's history is held; the others are recomputed."""

    steps: int
    chunk: int
    """Steps a chunk; all of them when the whole history fits."""
    checkpoints: int

    @property
    def chunks(self) -> int:
        return math.ceil(self.steps / self.chunk)

    @property
    def recompute_factor(self) -> float:
        """Forward steps / steps, under the optimal binomial schedule (Griewank and Walther)."""
        if self.chunks == 1:
            return 1.0
        slots, most = self.checkpoints, 1
        while math.comb(slots + most, slots) < self.chunks:
            most *= 2
        sweeps = bisect_left(range(most), self.chunks, 1, key=lambda n: math.comb(slots + n, slots))
        return 1 + sweeps - math.comb(slots + sweeps, slots + 1) / self.chunks

    def arrays(self, state: int, memos: int) -> int:
        return self.checkpoints * state + self.chunk * memos


def divide(steps: int, spare: int, state: int, memos: int) -> Checkpointing:
    """The least recomputation with `spare` arrays, which must hold one checkpoint and one step.

    A checkpoint takes `state` arrays, and a step of history `memos`.
    """
    if spare >= steps * memos:
        return Checkpointing(steps, steps, 0)
    longest = min((spare - state) // memos, steps - 1)
    lengths = {1, *range(longest, 0, -max(1, longest // 64))}
    options = [
        Checkpointing(steps, n, min((spare - n * memos) // state, math.ceil(steps / n) - 1))
        for n in sorted(lengths)
    ]
    return min(options, key=lambda option: option.recompute_factor)
