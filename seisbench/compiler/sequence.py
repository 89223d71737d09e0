"""The pass that puts a time loop's work in order, with the halo exchanges of its mode."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from seisbench.case import OVERLAPPING_MODES
from seisbench.compiler.exchanges import Round, at_once, axis_by_axis
from seisbench.compiler.graph import Fetch, Port, Reads, Recall, Stage, Swap, TimeLoop

Part = Literal["whole", "core", "rims"]


@dataclass(frozen=True)
class Start:
    """Packs a round's messages and sets them off."""

    messages: Round


@dataclass(frozen=True)
class Finish:
    """Waits for them, and unpacks them."""

    messages: Round


@dataclass(frozen=True)
class Compute:
    stage: Stage
    part: Part
    polling: Round | None = None
    """Many MPI libraries move a message only from inside an MPI call."""


Action = Port | Swap | Recall | Start | Finish | Compute


def rounds_for(reads: Reads, split_axes: Sequence[int], mpi_mode: str) -> list[Round]:
    """Devito's modes with a 2 hold their buffers for the whole run. All of ours do."""
    return (axis_by_axis if mpi_mode == "basic" else at_once)(reads, split_axes)


def sequence(loop: TimeLoop, split_axes: Sequence[int], mpi_mode: str) -> Iterator[Action]:
    """What one step does on a rank, where the grid is split along these of the kernel's axes."""
    for item in loop.body:
        if not isinstance(item, Stage | Fetch):
            yield item
            continue
        rounds = rounds_for(item.reads, split_axes, mpi_mode)
        if isinstance(item, Stage) and rounds and mpi_mode in OVERLAPPING_MODES:
            (messages,) = rounds
            yield Start(messages)
            yield Compute(item, "core", messages if mpi_mode == "full" else None)
            yield Finish(messages)
            yield Compute(item, "rims")
            continue
        for messages in rounds:
            yield from (Start(messages), Finish(messages))
        if isinstance(item, Stage):
            yield Compute(item, "whole")
