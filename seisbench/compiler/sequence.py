"""The pass that puts a time loop's work in order, with the halo exchanges of its mode."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from seisbench.compiler.exchanges import Round, at_once, axis_by_axis
from seisbench.compiler.graph import Fetch, Port, Reads, Recall, Stage, Swap, TimeLoop

Part = Literal["whole", "core", "rims"]


class _Mode(NamedTuple):
    rounds: Callable[[Reads, Sequence[int]], list[Round]]
    overlaps: bool = False
    polls: bool = False


# Devito's modes with a 2 differ from those without in how they hold their buffers. Ours always
# hold them for the whole run, so each pair is one mode here.
_MODES = {
    "basic": _Mode(axis_by_axis),
    "diag": _Mode(at_once),
    "diag2": _Mode(at_once),
    "overlap": _Mode(at_once, overlaps=True),
    "overlap2": _Mode(at_once, overlaps=True),
    "full": _Mode(at_once, overlaps=True, polls=True),
}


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
    return _MODES[mpi_mode].rounds(reads, split_axes)


def sequence(loop: TimeLoop, split_axes: Sequence[int], mpi_mode: str) -> Iterator[Action]:
    """What one step does on a rank, where the grid is split along these of the kernel's axes."""
    mode = _MODES[mpi_mode]
    for item in loop.body:
        if not isinstance(item, Stage | Fetch):
            yield item
            continue
        rounds = mode.rounds(item.reads, split_axes)
        if isinstance(item, Stage) and rounds and mode.overlaps:
            (messages,) = rounds
            yield Start(messages)
            yield Compute(item, "core", messages if mode.polls else None)
            yield Finish(messages)
            yield Compute(item, "rims")
            continue
        for messages in rounds:
            yield from (Start(messages), Finish(messages))
        if isinstance(item, Stage):
            yield Compute(item, "whole")
