"""How a step graph is carried out. Every schedule gives the same answer, so a tuner may try any."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from seisbench.case import Case
from seisbench.errors import InputError

Block = tuple[int, ...]
"""Sizes as `-bs` takes them."""
Choice = int | Block


@dataclass(frozen=True)
class Schedule:
    blocks: Mapping[str, Block]
    """The block shape of each stage that has one, in the order of the stages."""
    choices: Mapping[str, int] = field(default_factory=dict)
    """What holds for the whole step. Each back end offers its own keys."""

    def entries(self) -> dict[str, Choice]:
        """Flat, as `--schedule` and the record have it."""
        return {**self.choices, **self.blocks}

    def changed(self, changes: Mapping[str, Choice]) -> Self:
        blocks, choices = dict(self.blocks), dict(self.choices)
        for key, value in changes.items():
            if key in choices and isinstance(value, int):
                choices[key] = value
            elif key in blocks and not isinstance(value, int):
                blocks[key] = value
            else:
                known = ", ".join(self.entries())
                raise InputError(
                    f"--schedule has no stage {key!r:.60} here", f"choose from {known}"
                )
        return type(self)(blocks, choices)


@dataclass(frozen=True)
class Candidates:
    """What is worth timing, the likeliest first, as the time may run out."""

    blocks: Sequence[Block]
    choices: Mapping[str, Sequence[int]] = field(default_factory=dict)
    blocks_are_compiled: bool = False
    """Whether each block shape is code of its own, as each value of a choice is."""
    by_stage: Callable[[], Mapping[str, Mapping[Block, str | None]]] | None = None
    """In place of `blocks`: each stage's own, with any reason not to time one. It may compile."""
    together: Sequence[Mapping[str, Choice]] = ()
    """In place of `blocks`: changes of several keys that bear on each other, as in a time tile."""


def blocks_asked_for(case: Case, stages: Sequence[str]) -> dict[str, Block]:
    """What `-bs` gives each of these stages."""
    shapes = case.block_shape
    if not (shapes and stages):
        return {}
    if len(shapes) not in (1, len(stages)):
        raise InputError(
            f"--block-shape was given {len(shapes)} times, but the stages are {', '.join(stages)}",
            "give it once, or once for each",
        )
    return dict(zip(stages, shapes * len(stages), strict=False))
