"""How a step graph is carried out. Every schedule gives the same answer, so a tuner may try any."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from seisbench.case import Case
from seisbench.compiler.graph import StepGraph
from seisbench.errors import InputError

Block = tuple[int, ...]
"""Sizes as `-bs` takes them."""
Choice = int | Block


@dataclass(frozen=True)
class Schedule:
    blocks: Mapping[str, Block]
    """The block shape of each stage that has one, in the order of the stages."""
    choices: Mapping[str, int] = field(default_factory=dict)
    """The settings that apply to all stages. Each back end offers its own keys."""

    def entries(self) -> dict[str, Choice]:
        """The choices and block shapes in one mapping, as `--schedule` and the record have them."""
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
    """The schedules for the tuner to time. The likeliest come first, as its time may run out."""

    blocks: Sequence[Block]
    choices: Mapping[str, Sequence[int]] = field(default_factory=dict)
    blocks_are_compiled: bool = False
    """Whether each block shape needs a compilation of its own, as each value of a choice does."""
    by_stage: Callable[[], Mapping[str, Mapping[Block, str | None]]] | None = None
    """Replaces `blocks` with each stage's own shapes.

    Each comes with the reason not to time it, or None. Calling it may compile.
    """
    together: Sequence[Mapping[str, Choice]] = ()
    """Replaces `blocks`: sets of keys that must change together, as those of a time tile do."""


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


def asked_for(case: Case, stages: Sequence[str], graph: StepGraph | None) -> dict[str, Choice]:
    """The entries of a schedule that `-bs` and `--schedule` fix.

    They may count what is folded into other stages: faces, which are stages on other back ends,
    and an image's illumination, which stored cases list after the stages of `reverse`.
    """
    parts = [part.name for stage in graph.stages for part in stage.parts] if graph else [*stages]
    stored = [*parts]
    if case.task == "rtm" and "illumination" not in parts:
        stored.insert(sum(not name.startswith("backward") for name in parts), "illumination")
    listed = {len(names): names for names in (stored, parts)}.get(len(case.block_shape or ()))
    asked = {**blocks_asked_for(case, listed or stages), **(case.schedule or {})}
    return {key: value for key, value in asked.items() if key in stages or key not in stored}
